//! The account of one agent's or one judge's calls.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use regex::Regex;
use testbay_base::sync::locked;
use testbay_runs::bill::Bill;
use testbay_runs::journal::{Cause, Event, Usage};
use testbay_runs::result::Answered;
use testbay_sandbox as sandbox;
use testbay_tasks::skill::Skill;

use super::Services;
use super::failure::{failure_event, refusal_event, retry_after, service_failure};
use super::health::Health;
use super::prices::Prices;
use super::reply::{Reply, Tokens};

const MAX_ERROR_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    Agent,
    /// The budget never stops a judge, because the work that it judges has been paid for.
    Judge,
}

/// Where a model runs. A local model is free. If its name has a price, the local server is taken for a relay.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Local,
    Hosted,
}

pub(crate) struct Meter {
    services: Arc<Services>,
    bill: Arc<Bill>,
    caller: Caller,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    usage: Usage,
    answered: Answered,
    /// Once a model has answered through the gateway, the program's own figures are ignored.
    is_metering: bool,
    health: Health,
    /// The model and the size of the largest request. Smaller ones to other models write titles and summaries.
    main_call: (String, usize),
    /// Ends the program that is running.
    stop: Option<Arc<AtomicBool>>,
    stopped_for: Option<Event>,
    /// A skill's name and a stretch of its description, until a request has listed the skill.
    awaited_skill: Option<(String, String)>,
}

impl State {
    fn stop(&mut self, reason: Option<Event>) {
        if self.stop.as_ref().is_some_and(|stop| !stop.swap(true, Ordering::Relaxed)) {
            self.stopped_for = reason;
        }
    }
}

impl Meter {
    pub fn new(services: &Arc<Services>, bill: &Arc<Bill>, caller: Caller) -> Arc<Self> {
        let (services, bill) = (Arc::clone(services), Arc::clone(bill));
        Arc::new(Self { services, bill, caller, state: Mutex::default() })
    }

    /// A flag for the next run of the program. The meter may set it, and sends no request once it is set.
    pub fn new_stop_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(locked(&self.state).stop.insert(Arc::default()))
    }

    /// Makes the meter stop the program, before anything is paid, if a request names this skill without its description.
    pub fn require_description(&self, skill: &Skill) {
        locked(&self.state).awaited_skill = skill
            .description_sample()
            .map(|sample| (skill.declared_name.clone(), sample.to_owned()));
    }

    /// Takes the running total that a program reports, unless its calls pass the gateway. `name` is used if `model` is
    /// unknown.
    pub fn report(&self, usage: Usage, model: Option<&str>, name: &str, place: Place) {
        let state = &mut *locked(&self.state);
        if state.is_metering {
            return;
        }
        if let Some(model) = model {
            state.answered.add(name, &format!("{model:.200}"));
        }
        let names = [model.unwrap_or(name), name];
        let cost_usd = match Tokens::of_usage(usage) {
            Some(tokens) => Some(self.cost(tokens, usage.cost_usd, names, place, state)),
            None => usage.cost_usd,
        };
        self.bill.charge(cost_usd.unwrap_or(0.0) - state.usage.cost_usd.unwrap_or(0.0));
        let cost_usd = cost_usd.into_iter().chain(state.usage.cost_usd).reduce(f64::max);
        state.usage = Usage { cost_usd, ..usage };
    }

    fn cost(
        &self,
        tokens: Tokens,
        stated: Option<f64>,
        names: [&str; 2],
        place: Place,
        state: &mut State,
    ) -> f64 {
        let prices = &self.services.prices;
        let own = prices.own(&names).map(|rate| rate.cost(tokens));
        let known = own.or(stated).or_else(|| Some(prices.built_in(&names)?.cost(tokens)));
        match (known, place) {
            (Some(cost), _) => cost,
            (None, Place::Local) => 0.0,
            (None, Place::Hosted) => {
                Answered::add_name(&mut state.answered.unpriced, &format!("{:.200}", names[0]));
                Prices::highest().cost(tokens)
            }
        }
    }

    pub fn reading(&self) -> (Usage, Answered) {
        let state = locked(&self.state);
        (state.usage, state.answered.clone())
    }

    /// Why the meter ended the program, if it did.
    pub fn stopped_for(&self) -> Option<Event> {
        locked(&self.state).stopped_for.clone()
    }

    /// The service's last refusal, unless the model has answered since.
    pub fn standing_refusal(&self) -> Option<Event> {
        locked(&self.state).health.standing_refusal()
    }

    /// The service's failure, if that is why the program ran out of `time_limit` at `end`.
    pub fn blame(&self, time_limit: Duration, end: Instant) -> Option<Event> {
        locked(&self.state).health.blame(time_limit, end)
    }
}

impl sandbox::Meter for Meter {
    fn begin(
        self: Arc<Self>,
        host: &str,
        path: &str,
        body: &[u8],
    ) -> Option<Box<dyn sandbox::Call>> {
        let (asked, is_to_model) =
            (asked_model(path, body), !body.is_empty() && is_model_path(path));
        let mut state = locked(&self.state);
        if is_to_model && self.caller == Caller::Agent && !self.bill.may_go_on() {
            state
                .stop(Some(service_failure(Cause::Budget, "the run's budget is spent".to_owned())));
        }
        let has = |text: &str| memchr::memmem::find(body, text.as_bytes()).is_some();
        if let Some((name, sample)) =
            state.awaited_skill.take_if(|(name, _)| is_to_model && has(name) && has("\"tools\""))
            && !has(&sample)
        {
            let message = format!(
                "the agent shows its model the name of `{name}` but not its description, so a query cannot test that; for Codex, set `features.omit_skill_descriptions=false`"
            );
            state.stop(Some(service_failure(Cause::Unsupported, message)));
        }
        if state.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed)) {
            return None;
        }
        if is_to_model {
            state.health.call_began(Instant::now());
            if body.len() > state.main_call.1 {
                state.main_call = (asked.clone(), body.len());
            }
        }
        drop(state);
        Some(Box::new(Call {
            meter: self,
            place: if sandbox::is_loopback(host) { Place::Local } else { Place::Hosted },
            asked,
            is_to_model,
            request_bytes: body.len(),
            status: None,
            retry_after: None,
            reply: Reply::default(),
            error_body: Vec::new(),
            failure: None,
        }))
    }

    fn distrusted(&self, host: &str) {
        let mut state = locked(&self.state);
        if !state.is_metering {
            let message = format!(
                "it does not trust the certificate that testbay shows for {host}; have it read SSL_CERT_FILE, or give it its key through `env` and not `key_variables`"
            );
            state.health.refused(service_failure(Cause::AgentStart, message), Instant::now());
        }
    }
}

fn is_model_path(path: &str) -> bool {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        let ends = r"(?i)(/messages|/responses(/compact)?|/completions|generateContent|rawPredict|/(invoke|converse)[\w-]*)/?$";
        Regex::new(ends).expect("the pattern is valid")
    });
    PATH.is_match(path) && !path.contains("count-tokens")
}

/// Google and Amazon name the model in the path, and the others in the body.
fn asked_model(path: &str, body: &[u8]) -> String {
    #[derive(serde::Deserialize)]
    struct Request {
        model: String,
    }

    let in_path = || {
        let (_, rest) = path.split_once("/models/").or(path.split_once("/model/"))?;
        let (model, _) = rest.rsplit_once(['/', ':'])?;
        Some(percent_encoding::percent_decode_str(model).decode_utf8_lossy().into_owned())
    };
    let in_body = serde_json::from_slice(body).ok().map(|request: Request| request.model);
    format!("{:.200}", in_body.or_else(in_path).unwrap_or_default())
}

/// A call is counted when it is dropped, so that one that was cut off is paid for too.
struct Call {
    meter: Arc<Meter>,
    place: Place,
    asked: String,
    is_to_model: bool,
    request_bytes: usize,
    status: Option<u16>,
    retry_after: Option<Duration>,
    reply: Reply,
    error_body: Vec<u8>,
    /// Why the request did not reach the service.
    failure: Option<Event>,
}

impl Call {
    fn error_status(&self) -> Option<u16> {
        self.status.filter(|status| *status >= 300)
    }

    fn progress(&self) {
        if self.is_to_model && self.reply.error.is_none() {
            let (mut state, now) = (locked(&self.meter.state), Instant::now());
            state.is_metering = true;
            state.health.progress(now);
            state.health.answered(now);
        }
    }

    fn refusal(&mut self) -> Option<Event> {
        let in_stream = self.reply.error.as_ref().map(|event| match event["status"].as_u64() {
            Some(status) => format!("status {status}: {}", event["error"]),
            None => event["error"].to_string(),
        });
        let of_status = self.error_status().map(|status| {
            refusal_event(status, &String::from_utf8_lossy(&self.error_body), self.retry_after)
        });
        self.failure.take().or(of_status).or(in_stream.map(failure_event))
    }

    fn count(&self, state: &mut State) {
        let (tokens, answered) =
            (self.reply.tokens(self.request_bytes), self.reply.model.as_deref());
        if let Some(answered) = answered {
            state.answered.add(&self.asked, answered);
        }
        let names = [answered.unwrap_or(&self.asked), &self.asked];
        let cost = self.meter.cost(tokens, self.reply.cost_usd(), names, self.place, state);
        self.meter.bill.charge(cost);
        state.is_metering = true;
        state.usage = state.usage.plus(Usage {
            input_tokens: Some(tokens.input),
            cached_tokens: Some(tokens.cached),
            output_tokens: Some(tokens.output),
            cost_usd: Some(cost),
            turns: None,
        });
    }
}

impl sandbox::Call for Call {
    fn fail(&mut self, error: &io::Error) {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        let failure = match cause {
            Some(rustls::Error::InvalidCertificate(_)) => service_failure(
                Cause::Login,
                format!(
                    "its certificate is not trusted ({error}); name its authority's file in SSL_CERT_FILE"
                ),
            ),
            _ => service_failure(Cause::Api, format!("it cannot be reached: {error}")),
        };
        // Codex opens a WebSocket before it makes any call.
        if !self.is_to_model && cause.is_some() {
            locked(&self.meter.state).health.refused(failure.clone(), Instant::now());
        }
        self.failure = Some(failure);
    }

    fn status(&mut self, status: u16, headers: &HeaderMap) {
        (self.status, self.retry_after) = (Some(status), retry_after(headers));
    }

    fn data(&mut self, bytes: &[u8]) {
        if self.error_status().is_some() {
            self.error_body.extend(bytes.iter().take(MAX_ERROR_BYTES - self.error_body.len()));
        } else if self.request_bytes > 0 && self.reply.feed(bytes) {
            self.progress();
        }
    }

    fn message(&mut self, text: &str) -> bool {
        if self.reply.read(text.as_bytes()) {
            self.progress();
        }
        self.reply.is_complete
    }

    fn end(&mut self) {
        self.reply.end();
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (refusal, now, meter) = (self.refusal(), Instant::now(), Arc::clone(&self.meter));
        let state = &mut *locked(&meter.state);
        if self.reply.has_usage() || (self.is_to_model && self.reply.has_begun()) {
            self.count(state);
        }
        if !self.is_to_model {
            return;
        }
        if refusal.is_some() || self.reply.is_complete {
            state.health.call_ended(now);
        } else {
            state.health.call_abandoned();
        }
        if let Some(Event::ServiceFailure { cause, .. }) = &refusal
            && (*cause == Cause::RateLimit || (*cause == Cause::Api && self.retry_after.is_some()))
        {
            meter.services.slow_down(self.retry_after);
        }
        if let Some(refusal) = refusal.filter(|_| self.asked == state.main_call.0)
            && state.health.refused(refusal.clone(), now)
        {
            state.stop(Some(refusal));
        }
    }
}
