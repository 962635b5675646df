//! Reading the model's name and the tokens from a reply, in any of the vendors' protocols, as it streams past.

use base64::Engine;
use serde_json::Value;
use testbay_runs::journal::{Lines, Usage};

const MAX_BUFFERED_BYTES: usize = 32 << 20;
/// For a reply that does not give its tokens.
const BYTES_PER_TOKEN: u64 = 4;
/// The objects that hold `usage` and `model`, where those are not at the top.
const ENVELOPES: [&str; 2] = ["message", "response"];
const TEXT_KEYS: [&str; 6] = ["text", "thinking", "partial_json", "delta", "content", "arguments"];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Tokens {
    /// With those that were read from the cache or written to it.
    pub input: u64,
    pub cached: u64,
    /// Written to the cache for five minutes, and for an hour.
    pub cache_writes: [u64; 2],
    pub output: u64,
}

impl Tokens {
    pub fn of_usage(usage: Usage) -> Option<Self> {
        usage.input_tokens.or(usage.output_tokens)?;
        let [input, cached, output] =
            [usage.input_tokens, usage.cached_tokens, usage.output_tokens]
                .map(Option::unwrap_or_default);
        Some(Self { input, cached, output, ..Self::default() })
    }
}

#[derive(Default)]
enum Framing {
    #[default]
    Unknown,
    /// One JSON value.
    Whole(Vec<u8>),
    ServerSentEvents(Lines),
    /// Amazon's binary event stream.
    Frames(Vec<u8>),
}

#[derive(Default)]
pub(super) struct Reply {
    framing: Framing,
    pub model: Option<String>,
    /// The latest value of each count. A stream repeats its counts as they grow, and may leave some out.
    usage: serde_json::Map<String, Value>,
    text_bytes: u64,
    /// An error that came in place of the answer, or in the middle of it.
    pub error: Option<Value>,
    /// Whether the service has said that this is all.
    pub is_complete: bool,
}

impl Reply {
    /// Returns whether these bytes had content, and not only a keep-alive.
    pub fn feed(&mut self, bytes: &[u8]) -> bool {
        let mut framing =
            match (std::mem::take(&mut self.framing), bytes.trim_ascii_start().first()) {
                (Framing::Unknown, None) => return false,
                (Framing::Unknown, Some(b'{' | b'[')) => Framing::Whole(Vec::new()),
                (Framing::Unknown, Some(0)) => Framing::Frames(Vec::new()),
                (Framing::Unknown, Some(_)) => Framing::ServerSentEvents(Lines::default()),
                (known, _) => known,
            };
        let mut has_content = false;
        match &mut framing {
            Framing::ServerSentEvents(lines) => lines.feed(bytes, |line| {
                has_content |= line.strip_prefix(b"data:").is_some_and(|data| self.read(data));
            }),
            Framing::Whole(buffer) if buffer.len() < MAX_BUFFERED_BYTES => {
                buffer.extend_from_slice(bytes);
                has_content = !bytes.trim_ascii().is_empty();
            }
            Framing::Frames(buffer) if buffer.len() < MAX_BUFFERED_BYTES => {
                buffer.extend_from_slice(bytes);
                while let Some(payload) = take_frame(buffer) {
                    has_content |= self.read(&payload);
                }
            }
            _ => {}
        }
        self.framing = framing;
        has_content
    }

    pub fn end(&mut self) {
        if let Framing::Whole(buffer) = &mut self.framing {
            let buffer = std::mem::take(buffer);
            self.read(&buffer);
        }
        self.feed(b"\n");
        self.is_complete = true;
    }

    /// Reads one JSON text. Returns whether it had content, and was not a keep-alive.
    pub fn read(&mut self, json: &[u8]) -> bool {
        match serde_json::from_slice(json) {
            Ok(Value::Array(events)) => events.iter().for_each(|event| self.read_event(event)),
            Ok(event) if !matches!(event["type"].as_str(), Some("ping" | "keepalive")) => {
                self.read_event(&event)
            }
            _ => return false,
        }
        true
    }

    fn read_event(&mut self, event: &Value) {
        // Bedrock wraps each of Anthropic's events.
        let decode = |text| base64::engine::general_purpose::STANDARD.decode(text).ok();
        if let Some(inner) = event["bytes"].as_str().and_then(decode) {
            self.read(&inner);
            return;
        }
        for part in ENVELOPES.iter().map(|key| &event[key]).chain([event]) {
            let model = part["model"].as_str().or(part["modelVersion"].as_str());
            if let Some(model) = model.filter(|model| !model.is_empty()) {
                self.model = Some(format!("{model:.200}"));
            }
            let counts = part["usage"].as_object().or(part["usageMetadata"].as_object());
            let known =
                counts.into_iter().flatten().filter(|(_, count)| !count.is_null() && *count != 0);
            self.usage.extend(known.map(|(name, count)| (name.clone(), count.clone())));
            if part["error"].is_object() {
                self.error = Some(part.clone());
            }
        }
        self.text_bytes += text_bytes(event);
        self.is_complete |= matches!(
            event["type"].as_str(),
            Some(
                "message_stop"
                    | "response.completed"
                    | "response.incomplete"
                    | "response.failed"
                    | "error"
            )
        );
    }

    pub fn has_usage(&self) -> bool {
        !self.usage.is_empty()
    }

    pub fn has_begun(&self) -> bool {
        self.has_usage() || self.text_bytes > 0
    }

    /// What a router such as OpenRouter says that it charged.
    pub fn cost_usd(&self) -> Option<f64> {
        self.usage.get("cost")?.as_f64()
    }

    /// What the reply does not give is estimated from the sizes of the request and of its own text.
    pub fn tokens(&self, request_bytes: usize) -> Tokens {
        let usage = Value::Object(self.usage.clone());
        let count = |names: &[&str]| names.iter().find_map(|name| usage.pointer(name)?.as_u64());
        let sum =
            |counts: &[Option<u64>]| counts.iter().flatten().copied().reduce(u64::saturating_add);
        let read_apart = count(&["/cache_read_input_tokens", "/cacheReadInputTokens"]);
        let written = count(&["/cache_creation_input_tokens", "/cacheWriteInputTokens"]);
        let for_an_hour = count(&["/cache_creation/ephemeral_1h_input_tokens"]).unwrap_or(0);
        // Anthropic and Bedrock leave the cache out of their input, and the others include it.
        let input = sum(&[
            count(&["/prompt_tokens", "/promptTokenCount"]),
            count(&["/toolUsePromptTokenCount"]),
        ])
        .or(sum(&[count(&["/input_tokens", "/inputTokens"]), read_apart, written]));
        let read_within = count(&[
            "/prompt_tokens_details/cached_tokens",
            "/input_tokens_details/cached_tokens",
            "/cachedContentTokenCount",
        ]);
        let output = sum(&[
            count(&[
                "/output_tokens",
                "/completion_tokens",
                "/outputTokens",
                "/candidatesTokenCount",
            ]),
            count(&["/thoughtsTokenCount"]),
        ]);
        let estimate = |bytes: u64| {
            if self.is_complete && self.has_usage() { 0 } else { bytes / BYTES_PER_TOKEN }
        };
        Tokens {
            input: input.unwrap_or(estimate(request_bytes as u64)),
            cached: read_apart.or(read_within).unwrap_or(0),
            cache_writes: [written.unwrap_or(0).saturating_sub(for_an_hour), for_an_hour],
            output: output.unwrap_or(0).max(estimate(self.text_bytes)),
        }
    }
}

fn text_bytes(value: &Value) -> u64 {
    let of_field = |(key, field): (&String, &Value)| match field {
        Value::String(text) if TEXT_KEYS.contains(&key.as_str()) => text.len() as u64,
        _ => text_bytes(field),
    };
    match value {
        Value::Object(fields) => fields.iter().map(of_field).sum(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        _ => 0,
    }
}

/// A frame is its length, that of its headers, a checksum, the headers, the payload and another checksum.
fn take_frame(buffer: &mut Vec<u8>) -> Option<Vec<u8>> {
    let number =
        |at: usize| Some(u32::from_be_bytes(buffer.get(at..at + 4)?.try_into().ok()?) as usize);
    let (length, headers) = (number(0)?, number(4)?);
    let payload = buffer.get(..length)?.get(12 + headers..length.checked_sub(4)?)?.to_vec();
    buffer.drain(..length);
    Some(payload)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn events(events: &[Value]) -> Vec<u8> {
        events
            .iter()
            .flat_map(|event| format!("event: e\r\ndata: {event}\r\n\r\n").into_bytes())
            .collect()
    }

    fn frame(payload: Value) -> Vec<u8> {
        let payload = payload.to_string().into_bytes();
        let lengths = [payload.len() as u32 + 19, 3, 0].map(u32::to_be_bytes);
        [lengths.as_flattened(), b"abc", &payload, &[0; 4]].concat()
    }

    #[test]
    fn every_protocol_gives_the_same_tokens_however_it_is_split() {
        let start = json!({ "message": { "model": "m", "usage": { "input_tokens": 70, "cache_read_input_tokens": 30, "output_tokens": 1 } } });
        let delta = json!({ "usage": { "input_tokens": 0, "output_tokens": 9 } });
        let google = json!({ "modelVersion": "m", "usageMetadata": { "promptTokenCount": 100, "cachedContentTokenCount": 30, "candidatesTokenCount": 4, "thoughtsTokenCount": 5 } });
        let wrapped = |event: &Value| {
            frame(
                json!({ "bytes": base64::engine::general_purpose::STANDARD.encode(event.to_string()) }),
            )
        };
        for body in [
            events(&[start.clone(), json!({ "type": "ping" }), delta.clone()]),
            [wrapped(&start), wrapped(&delta)].concat(),
            frame(json!({ "model": "m", "usage": { "inputTokens": 70, "cacheReadInputTokens": 30, "outputTokens": 9 } })),
            events(&[json!({ "response": { "model": "m", "usage": { "input_tokens": 100, "input_tokens_details": { "cached_tokens": 30 }, "output_tokens": 9 } } })]),
            format!("\n {:#}", json!({ "model": "m", "usage": { "prompt_tokens": 100, "cache_read_input_tokens": 30, "completion_tokens": 9 } })).into(),
            events(&[google.clone(), google.clone()]),
            json!([google, google]).to_string().into(),
        ] {
            for size in [1, 7, body.len()] {
                let mut reply = Reply::default();
                body.chunks(size).for_each(|chunk| _ = reply.feed(chunk));
                reply.end();
                let expected = Tokens { input: 100, cached: 30, output: 9, ..Tokens::default() };
                assert_eq!((reply.tokens(4000), reply.model.as_deref()), (expected, Some("m")), "{}", body.escape_ascii());
            }
        }
    }

    #[test]
    fn a_reply_that_is_cut_short_is_estimated_and_a_ping_is_no_progress() {
        let mut reply = Reply::default();
        assert!(
            !reply.feed(b": waiting\n\n") && !reply.feed(&events(&[json!({ "type": "ping" })]))
        );
        assert!(reply.feed(&events(&[json!({ "delta": { "text": "word".repeat(50) } })])));
        assert_eq!(reply.tokens(4000), Tokens { input: 1000, output: 50, ..Tokens::default() });
    }
}
