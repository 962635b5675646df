//! A model behind OpenAI's Chat Completions or Anthropic's Messages.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use base64::Engine;
use serde_json::{Value, json};
use testbay_base::error::Error;
use testbay_base::tree::Checksum;
use testbay_runs::journal::SecretVariables;
use testbay_sandbox::{Host, Meter as _, crypto_provider, is_loopback};
use testbay_tasks::model::{JudgeApi, Program};
use ureq::tls::{RootCerts, TlsConfig};

use super::{AskContext, Backend, Failure, Medium, Reply, Request, Retry};
use crate::attempt::{AttemptError, last_lines};
use crate::models::Meter;

const MAX_RESPONSE_BYTES: u64 = 4 << 20;
/// Anthropic's protocol requires a limit on the answer.
const MAX_ANSWER_TOKENS: u32 = 8192;

pub(super) struct ApiModel {
    api: JudgeApi,
    model: String,
    url: String,
    headers: Vec<(&'static str, String)>,
    secrets: SecretVariables,
    client: ureq::Agent,
}

impl ApiModel {
    pub fn new(api: JudgeApi, program: &Program, role: &str, host: &Host) -> Result<Self, Error> {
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
        let url = match api {
            JudgeApi::OpenAi => format!("{base_url}/chat/completions"),
            JudgeApi::Anthropic => {
                headers.push(("anthropic-version", "2023-06-01".to_owned()));
                format!("{base_url}/v1/messages")
            }
        };
        let mut secrets = host.variables_named(key_variables.iter().copied());
        if base_url.contains('@') {
            secrets.extend(host.variables_named([url_variable]));
        }
        let is_local = uri.host().is_some_and(is_loopback);
        Ok(Self {
            api,
            model: program.model.clone().unwrap_or_default(),
            url,
            headers,
            secrets: SecretVariables { given: Vec::new(), withheld: secrets },
            client: client(is_local),
        })
    }

    fn body(&self, Request { text, images, .. }: &Request<'_>) -> Value {
        let mut parts = vec![json!({ "type": "text", "text": text })];
        for (media_type, bytes) in images {
            let data = base64::engine::general_purpose::STANDARD.encode(bytes);
            parts.push(match self.api {
                JudgeApi::OpenAi => json!({ "type": "image_url", "image_url": { "url": format!("data:{media_type};base64,{data}") } }),
                JudgeApi::Anthropic => json!({ "type": "image", "source": { "type": "base64", "media_type": media_type, "data": data } }),
            });
        }
        // A plain string is what the most servers accept. No temperature is sent, as reasoning models refuse one.
        let content = if parts.len() == 1 { json!(text) } else { json!(parts) };
        let mut body =
            json!({ "model": self.model, "messages": [{ "role": "user", "content": content }] });
        if self.api == JudgeApi::Anthropic {
            body["max_tokens"] = MAX_ANSWER_TOKENS.into();
        }
        body
    }

    /// The request runs on a thread of its own, so that Ctrl-C need not wait for it.
    fn post(
        &self,
        body: String,
        timeout: Duration,
        context: AskContext<'_>,
    ) -> Result<Result<ureq::http::Response<String>, String>, AttemptError> {
        let mut request = self
            .client
            .post(&self.url)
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

    fn message(&self, response: &Value) -> Option<String> {
        match self.api {
            JudgeApi::OpenAi => {
                response["choices"][0]["message"]["content"].as_str().map(str::to_owned)
            }
            JudgeApi::Anthropic => {
                let blocks = response["content"].as_array()?;
                Some(blocks.iter().filter_map(|block| block["text"].as_str()).collect())
            }
        }
    }
}

/// It trusts the machine's own certificates, and follows no redirect, which would send the key elsewhere.
fn client(is_local: bool) -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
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
        let (timeout, request) = (request.timeout, self.body(request).to_string());
        let uri: ureq::http::Uri = self.url.parse().unwrap_or_default();
        let call =
            Arc::clone(meter).begin(uri.host().unwrap_or_default(), uri.path(), request.as_bytes());
        let (head, body) = match self.post(request, timeout, context)? {
            Ok(answer) => answer.into_parts(),
            Err(cause) => {
                let message = format!("could not be reached at {}: {cause}", self.url);
                return Ok(Err(Failure { message, retry: Retry::AfterWait }));
            }
        };
        let status = head.status.as_u16();
        if let Some(mut call) = call {
            call.status(status, &head.headers);
            call.data(body.as_bytes());
            call.end();
        }
        let response: Value = serde_json::from_str(&body).unwrap_or_default();
        if !head.status.is_success() {
            let said = response["error"]["message"].as_str().unwrap_or(&body);
            let message =
                format!("answered with status {status} at {}: {}", self.url, last_lines(said));
            let retry = match meter.standing_refusal() {
                _ if head.status.is_redirection() => Retry::AfterCorrection,
                refusal => refusal.as_ref().map_or(Retry::Never, Retry::after),
            };
            return Ok(Err(Failure { message, retry }));
        }
        Ok(self.message(&response).ok_or_else(|| Failure {
            message: format!("sent no message at {}\n{}", self.url, last_lines(&body)),
            retry: Retry::AtOnce,
        }))
    }

    fn medium(&self) -> Medium {
        Medium::Message
    }

    fn inputs(&self, _: &Host) -> Checksum {
        Checksum::of_settings(&self.url)
    }

    fn secrets(&self) -> &SecretVariables {
        &self.secrets
    }
}
