//! Reading a model service's error message: whose doing it is, and when to try again.

use std::sync::LazyLock;
use std::time::Duration;

use hyper::HeaderMap;
use jiff::Timestamp;
use regex::Regex;
use testbay_runs::journal::{Cause, Event, Limit};

/// A limit that lasts longer than this is not worth waiting for during a run.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(10 * 60);

const NO_CREDIT: &[&str] = &["insufficient_quota", "credit balance"];
const QUOTA: &[&str] = &["usage limit", "usage_limit", "per day", "per-day", "monthly quota"];
const RATE_LIMIT: &[&str] = &[
    "rate limit",
    "rate_limit",
    "resource_exhausted",
    "too many requests",
    "retry in",
    "tokens per min",
    "quota increase",
    "throttl",
];
const TOO_LARGE: &[&str] = &[
    "context window",
    "context length",
    "context size",
    "context_length",
    "contextoverflow",
    "prompt is too long",
    "input is too long",
    "input token count",
    "request too large",
    "request_too_large",
    "payload too large",
    "entity too large",
    "payload size exceeds",
];
const LOGIN: &[&str] = &[
    "api key",
    "api_key",
    "unauthorized",
    "authentication",
    "auth method",
    "not logged in",
    "billing",
];

/// A refusal with these words is about one request's content, and says nothing of the next.
const MODERATION: &[&str] =
    &["moderation", "flagged", "policy", "content_filter", "content filter", "safety"];

/// What Anthropic and OpenAI say when their filter stops a request or a reply.
const FILTERED: &[&str] = &[
    "content filtering policy",
    "content_filter",
    "content_policy",
    "cyber_policy",
    "usage policy",
    "was flagged",
];

fn is_filtered(message: &str) -> bool {
    FILTERED.iter().any(|phrase| message.to_lowercase().contains(phrase))
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// The cause that a model service's error message names. A request that is too large or is filtered has none, because
/// that is the agent's doing and is graded.
pub(crate) fn classify_failure(message: &str) -> Option<Cause> {
    // This status leads to a verdict, so the number alone is not enough.
    static STATUS_413: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(^|status|error|http|details)\W{0,3}413\b"));
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if says(NO_CREDIT) {
        Some(Cause::Login)
    } else if says(&["daily quota"]) {
        // Google suggests a wait of some seconds even then.
        Some(Cause::Quota)
    } else if says(QUOTA) || says(RATE_LIMIT) || has_status(&message, &["429"]) {
        let is_long = reset_time(&message).map_or(says(QUOTA), is_far_off);
        Some(if is_long { Cause::Quota } else { Cause::RateLimit })
    } else if says(TOO_LARGE) || is_filtered(&message) || STATUS_413.is_match(&message) {
        None
    } else if says(LOGIN) || has_status(&message, &["400", "401", "402", "403", "404"]) {
        Some(Cause::Login)
    } else {
        Some(Cause::Api)
    }
}

/// Whether every later request would be refused too: for the key, the account, the address or the model's name.
pub(crate) fn will_last(cause: Cause, message: &str, has_answered: bool) -> bool {
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let is_about_account = says(NO_CREDIT) || says(LOGIN) || has_status(&message, &["401", "402"]);
    let is_about_set_up = says(&["model", "certificate"]) || has_status(&message, &["403", "404"]);
    cause == Cause::Login
        && (is_about_account || (is_about_set_up && !has_answered && !says(MODERATION)))
}

/// The wait that a reply asks for, in seconds or as a date.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(hyper::header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(date.duration_since(Timestamp::now()).as_secs_f64())
    };
    Duration::try_from_secs_f64(text.parse().ok().or_else(until_date)?.min(1e9)).ok()
}

/// The event for a reply with an error status. The status outranks any number or word in the body.
pub(crate) fn refusal_event(status: u16, body: &str, retry_after: Option<Duration>) -> Event {
    let message =
        format!("status {status}: {}", body.split_whitespace().collect::<Vec<_>>().join(" "));
    let resets_at = retry_after.and_then(|wait| Timestamp::now().checked_add(wait).ok());
    match (status, classify_failure(&message)) {
        (401 | 402, _) => service_failure(Cause::Login, message),
        (429 | 500.., _) if resets_at.is_some_and(is_far_off) => quota_event(message, resets_at),
        (408 | 500.., Some(Cause::Login)) => service_failure(Cause::Api, message),
        _ => failure_event(message),
    }
}

/// Matched as a whole word, so that a request id or a port is not mistaken for a status.
fn has_status(message: &str, codes: &[&str]) -> bool {
    message.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| codes.contains(&word))
}

fn is_far_off(time: Timestamp) -> bool {
    time.duration_since(Timestamp::now()).as_secs_f64() > LONGEST_RATE_LIMIT.as_secs_f64()
}

/// The time in `"resets_at": 1798296045`, `try again in 2 hours` or `reset after 3h5m10s`.
fn reset_time(message: &str) -> Option<Timestamp> {
    static AT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)resets_?at\W{1,4}(\d{10})\b"));
    static AFTER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)(?:retry|try again|resets?) (?:in|after) ((?:\d+(?:\.\d+)? ?[a-z]+ ?)+)")
    });
    if let Some(found) = AT.captures(message) {
        return Timestamp::from_second(found[1].parse().ok()?).ok();
    }
    let wait = humantime::parse_duration(AFTER.captures(message)?[1].to_lowercase().trim()).ok()?;
    Timestamp::now().checked_add(wait).ok()
}

/// The event for a model service's error message.
pub(crate) fn failure_event(message: String) -> Event {
    match classify_failure(&message) {
        None if is_filtered(&message) => Event::LimitReached { limit: Limit::Policy, message },
        None => Event::LimitReached { limit: Limit::RequestSize, message },
        Some(Cause::Quota) => {
            let resets_at = reset_time(&message).filter(|time| is_far_off(*time));
            quota_event(message, resets_at)
        }
        Some(cause) => service_failure(cause, message),
    }
}

pub(crate) fn service_failure(cause: Cause, message: String) -> Event {
    Event::ServiceFailure { cause, message, resets_at: None }
}

/// The event for a limit on use, which ends at `resets_at` if that is known.
pub(crate) fn quota_event(message: String, resets_at: Option<Timestamp>) -> Event {
    if resets_at.is_some_and(|time| !is_far_off(time)) {
        return service_failure(Cause::RateLimit, message);
    }
    let resets_at = resets_at.map(|time| format!("{time:.0}"));
    Event::ServiceFailure { cause: Cause::Quota, message, resets_at }
}

/// The failure that a line of standard error reports, if it is about a request that will be repeated.
pub(crate) fn retry_notice(line: &str) -> Option<Event> {
    let message = match line.split_once(" error.error=") {
        // OpenCode's log. A small model only writes titles and summaries.
        Some((fields, error)) if fields.contains("\"stream error\"") => {
            Some(error).filter(|_| !fields.contains("small=true"))?
        }
        _ => {
            let lower = line.to_lowercase();
            let is_refusal = has_status(&lower, &["429", "500", "502", "503", "504", "529"])
                || ["rate limit", "overloaded"].iter().any(|phrase| lower.contains(phrase))
                || (lower.starts_with("attempt ") && lower.contains(" failed"));
            Some(line).filter(|_| is_refusal && lower.contains("retrying"))?
        }
    };
    Some(failure_event(format!("{message:.2000}")))
        .filter(|event| matches!(event, Event::ServiceFailure { .. }))
}

#[test]
fn a_refusal_lasts_if_it_is_about_the_account_or_the_model_and_not_about_one_request() {
    for (status, body, has_answered, lasts) in [
        (401, "", true, true),
        (400, "Your credit balance is too low", true, true),
        (429, "insufficient_quota", true, true),
        (400, "API key not valid", false, true),
        (404, "model: typo", false, true),
        (400, "The requested model does not exist", false, true),
        (400, "This model cannot read images", true, false),
        (403, "Your input was flagged by moderation", false, false),
        (400, "prompt is too long for this model", false, false),
        (503, "the authentication service is down", false, false),
        (429, "", false, false),
    ] {
        let found = match refusal_event(status, body, None) {
            Event::ServiceFailure { cause, message, .. } => {
                will_last(cause, &message, has_answered)
            }
            _ => false,
        };
        assert_eq!(found, lasts, "{status} {body}");
    }
}
