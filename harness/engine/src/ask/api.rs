//! A model behind OpenAI's Chat Completions or Anthropic's Messages.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde_json::Value;
use testbay_base::error::Error;
use testbay_base::sync::locked;
use testbay_base::tree::Checksum;
use testbay_runs::journal::SecretVariables;
use testbay_sandbox::{Host, Meter as _, crypto_provider, is_loopback};
use testbay_tasks::model::{JudgeApi, Program};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::api_format::{self, Dialect, Protocol};
use super::{AskContext, Backend, Failure, Medium, Reply, Request, Retry};
use crate::attempt::{AttemptError, last_lines};
use crate::environment::SandboxContext;
use crate::models::{Meter, refusal_event, retry_after};

const MAX_RESPONSE_BYTES: u64 = 4 << 20;

pub(super) struct ApiModel {
    dialect: Mutex<Dialect>,
    model: String,
    base_url: String,
    /// Unlike other servers, a vendor's own service never cuts a long question short without an error.
    is_vendors_own: bool,
    headers: Vec<(&'static str, String)>,
    secrets: SecretVariables,
    client: ureq::Agent,
}

impl ApiModel {
    pub fn new(
        api: JudgeApi,
        program: &Program,
        role: &str,
        sandbox: &SandboxContext,
    ) -> Result<Self, Error> {
        let host = &sandbox.host;
        let (url_variable, default_url, key_variables): (_, _, &[&str]) = match api {
            JudgeApi::OpenAi => {
                ("OPENAI_BASE_URL", "https://api.openai.com/v1", &["OPENAI_API_KEY"])
            }
            JudgeApi::Anthropic => (
                "ANTHROPIC_BASE_URL",
                "https://api.anthropic.com",
                &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            ),
        };
        let base_url = host.text_variable(url_variable);
        let key =
            key_variables.iter().find_map(|name| Some((*name, host.text_variable(name)?.trim())));
        // A server of the user's own may need no key.
        if key.is_none() && base_url.is_none() {
            return Err(Error::usage(format!(
                "the {role} has no key; set {}, or {url_variable} for a server that needs none",
                key_variables[0]
            )));
        }
        let base_url = base_url.unwrap_or(default_url).trim().trim_end_matches('/');
        let uri = base_url
            .parse::<ureq::http::Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let Some(uri) = uri else {
            return Err(Error::usage(format!(
                "{url_variable} is not a URL such as https://example.com; correct or unset it"
            )));
        };
        let mut headers = Vec::from_iter(key.map(|(name, key)| match name {
            "ANTHROPIC_API_KEY" => ("x-api-key", key.to_owned()),
            _ => ("authorization", format!("Bearer {key}")),
        }));
        let protocol = match api {
            JudgeApi::OpenAi => Protocol::ChatCompletions,
            JudgeApi::Anthropic => {
                headers.push(("anthropic-version", "2023-06-01".to_owned()));
                Protocol::Messages
            }
        };
        let mut secrets = host.variables_named(key_variables.iter().copied());
        if base_url.contains('@') {
            secrets.extend(host.variables_named([url_variable]));
        }
        let is_local = uri.host().is_some_and(is_loopback);
        // Claude Code's users often name their company's authority only in this variable.
        let bundle =
            host.variable("NODE_EXTRA_CA_CERTS").and_then(|_| sandbox.services.tls(host).ok());
        let certificate = |item| {
            if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None }
        };
        let roots = bundle.map_or(RootCerts::PlatformVerifier, |tls| {
            parse_pem(tls.whole_bundle.as_bytes()).filter_map(certificate).into()
        });
        Ok(Self {
            dialect: Mutex::new(Dialect::new(protocol)),
            model: program.model.clone().unwrap_or_default(),
            base_url: base_url.to_owned(),
            is_vendors_own: base_url == default_url,
            headers,
            secrets: SecretVariables { given: Vec::new(), withheld: secrets },
            client: client(is_local, roots),
        })
    }

    /// The request runs on a thread of its own, so that Ctrl-C need not wait for it.
    fn post(
        &self,
        url: &str,
        body: String,
        timeout: Duration,
        context: AskContext<'_>,
    ) -> Result<Result<ureq::http::Response<String>, String>, AttemptError> {
        let mut request = self
            .client
            .post(url)
            .config()
            .timeout_global(Some(timeout))
            .build()
            .content_type("application/json");
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let (sender, receiver) = mpsc::channel();
        let send = move || {
            let answer = request.send(body).and_then(|mut response| {
                let text = response
                    .body_mut()
                    .with_config()
                    .limit(MAX_RESPONSE_BYTES)
                    .lossy_utf8(true)
                    .read_to_string()?;
                Ok(response.map(|_| text))
            });
            let _ = sender.send(answer.map_err(|error| error.to_string()));
        };
        if let Err(error) = std::thread::Builder::new().spawn(send) {
            return Ok(Err(error.to_string()));
        }
        loop {
            context.monitor.check()?;
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Ok(answer) => return Ok(answer),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(error) => return Ok(Err(error.to_string())),
            }
        }
    }

    fn ask_in(
        &self,
        dialect: Dialect,
        request: &Request<'_>,
        meter: &Arc<Meter>,
        context: AskContext<'_>,
    ) -> Result<Reply, AttemptError> {
        let (url, sent) = (
            format!("{}{}", self.base_url, dialect.path()),
            dialect.body(&self.model, request).to_string(),
        );
        let uri: ureq::http::Uri = url.parse().unwrap_or_default();
        let call =
            Arc::clone(meter).begin(uri.host().unwrap_or_default(), uri.path(), sent.as_bytes());
        let (head, body) = match self.post(&url, sent, request.timeout, context)? {
            Ok(answer) => answer.into_parts(),
            Err(cause) => {
                let message = format!("could not be reached at {url}: {cause}");
                return Ok(Err(Failure { message, retry: Retry::AfterWait }));
            }
        };
        let (status, response) =
            (head.status.as_u16(), serde_json::from_str::<Value>(&body).unwrap_or_default());
        let next = dialect.after(status, &body, &response);
        // A refusal that only leads to another dialect says nothing about the service's health.
        if let Some(mut call) = call.filter(|_| next == dialect || head.status.is_success()) {
            call.status(status, &head.headers);
            call.data(body.as_bytes());
            call.end();
        }
        if next != dialect {
            *locked(&self.dialect) = next.for_later_questions();
            return self.ask_in(next, request, meter, context);
        }
        if !head.status.is_success() {
            let said = response["error"]["message"].as_str().unwrap_or(&body);
            let message = format!("answered with status {status} at {url}: {}", last_lines(said));
            let refusal = refusal_event(status, &body, retry_after(&head.headers));
            let retry = if head.status.is_redirection() {
                Retry::AfterCorrection
            } else {
                Retry::after(&refusal)
            };
            return Ok(Err(Failure { message, retry }));
        }
        Ok(api_format::answer(&response, (!self.is_vendors_own).then_some(request.text.as_str())))
    }
}

/// The client follows no redirect, which would send the key elsewhere.
fn client(is_local: bool, roots: RootCerts) -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(roots)
        .unversioned_rustls_crypto_provider(crypto_provider())
        .build();
    let config =
        ureq::Agent::config_builder().tls_config(tls).http_status_as_error(false).max_redirects(0);
    // A company's proxy cannot reach a server on this machine.
    if is_local { config.proxy(None).build().into() } else { config.build().into() }
}

impl Backend for ApiModel {
    fn ask(
        &self,
        request: &Request<'_>,
        meter: &Arc<Meter>,
        context: AskContext<'_>,
    ) -> Result<Reply, AttemptError> {
        let dialect = *locked(&self.dialect);
        self.ask_in(dialect, request, meter, context)
    }

    fn medium(&self) -> Medium {
        Medium::Message
    }

    fn inputs(&self, _: &Host) -> Option<Checksum> {
        Some(Checksum::of_settings(&self.base_url))
    }

    fn secrets(&self) -> &SecretVariables {
        &self.secrets
    }
}
