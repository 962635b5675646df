//! The requests and replies of the model services' APIs.

use serde_json::{Value, json};

use super::{Failure, Reply, Request, Retry};

/// Anthropic's protocol requires a limit on the answer, and thinking counts towards it.
const MAX_ANSWER_TOKENS: u32 = 8192;
const RAISED_ANSWER_TOKENS: u32 = 32_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Messages,
    ChatCompletions,
    /// Some of OpenAI's models have only this.
    Responses,
}

/// The features that a request uses. The first request uses all, and the server's errors show which to drop.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Dialect {
    protocol: Protocol,
    has_schemas: bool,
    has_vision: bool,
    answer_tokens: u32,
}

impl Dialect {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, has_schemas: true, has_vision: true, answer_tokens: MAX_ANSWER_TOKENS }
    }

    /// The dialect to keep for later questions. A server may have refused only this question's pictures, such as a
    /// damaged one, and other trials must not be judged without theirs.
    pub fn for_later_questions(self) -> Self {
        Self { has_vision: true, ..self }
    }

    pub fn path(self) -> &'static str {
        match self.protocol {
            Protocol::Messages => "/v1/messages",
            Protocol::ChatCompletions => "/chat/completions",
            Protocol::Responses => "/responses",
        }
    }

    /// No temperature is sent, as reasoning models refuse one.
    pub fn body(self, model: &str, request: &Request<'_>) -> Value {
        let lacks_vision = !self.has_vision && !request.images.is_empty();
        let text = if lacks_vision {
            format!("{}\nNone of the pictures could be attached.\n", request.text)
        } else {
            request.text.clone()
        };
        let text_type = if self.protocol == Protocol::Responses { "input_text" } else { "text" };
        let mut parts = vec![json!({ "type": text_type, "text": text })];
        for (media_type, data) in request.images.iter().filter(|_| self.has_vision) {
            let url = format!("data:{media_type};base64,{data}");
            parts.push(match self.protocol {
                Protocol::Messages => json!({ "type": "image", "source": { "type": "base64", "media_type": media_type, "data": data } }),
                Protocol::ChatCompletions => json!({ "type": "image_url", "image_url": { "url": url } }),
                Protocol::Responses => json!({ "type": "input_image", "image_url": url }),
            });
        }
        // A plain string is what the most servers accept.
        let messages = json!([{ "role": "user", "content": if parts.len() == 1 { json!(text) } else { json!(parts) } }]);
        let named = json!({ "name": "answer", "strict": true, "schema": request.schema });
        let (mut body, key, format) = match self.protocol {
            Protocol::Messages => {
                let format = json!({ "format": { "type": "json_schema", "schema": request.schema.clone().map(without_lengths) } });
                (
                    json!({ "model": model, "messages": messages, "max_tokens": self.answer_tokens }),
                    "output_config",
                    format,
                )
            }
            Protocol::ChatCompletions => (
                json!({ "model": model, "messages": messages }),
                "response_format",
                json!({ "type": "json_schema", "json_schema": named }),
            ),
            Protocol::Responses => {
                let mut format = named;
                format["type"] = "json_schema".into();
                (json!({ "model": model, "input": messages }), "text", json!({ "format": format }))
            }
        };
        if self.has_schemas && request.schema.is_some() {
            body[key] = format;
        }
        body
    }

    /// How to ask after this reply, which is the same way unless the reply shows what to change.
    pub fn after(self, status: u16, body: &str, reply: &Value) -> Self {
        let says = |words: &[&str]| {
            status >= 400 && words.iter().any(|word| body.to_lowercase().contains(word))
        };
        match self.protocol {
            Protocol::ChatCompletions if says(&["v1/responses"]) => {
                Self { protocol: Protocol::Responses, ..self }
            }
            Protocol::Messages if reply["stop_reason"] == "max_tokens" => {
                Self { answer_tokens: RAISED_ANSWER_TOKENS, ..self }
            }
            _ if says(&["response_format", "output_config", "schema", "structured output"]) => {
                Self { has_schemas: false, ..self }
            }
            _ if says(&["image", "vision", "multimodal"])
                && says(&["support", "only", "unknown", "cannot"]) =>
            {
                Self { has_vision: false, ..self }
            }
            _ => self,
        }
    }
}

/// Anthropic refuses a schema that gives a list's length.
fn without_lengths(mut schema: Value) -> Value {
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|key, _| key != "minItems" && key != "maxItems");
        fields.values_mut().for_each(|field| *field = without_lengths(field.take()));
    }
    schema
}

/// The answer in a reply whose status is 200. `question` is given for a server that might have cut it short.
pub(super) fn answer(reply: &Value, question: Option<&str>) -> Reply {
    let fail = |message: &str, retry| Err(Failure { message: message.to_owned(), retry });
    let choice = &reply["choices"][0];
    let output =
        reply["output"].as_array().into_iter().flatten().find(|item| item["type"] == "message");
    let message = output.or(choice.get("message")).unwrap_or(reply);
    let stop =
        [&reply["stop_reason"], &choice["finish_reason"], &reply["incomplete_details"]["reason"]]
            .into_iter()
            .find_map(Value::as_str);
    let refusal = message["refusal"]
        .as_str()
        .or(message["content"][0]["refusal"].as_str())
        .filter(|refusal| !refusal.is_empty());
    let usage =
        ["prompt_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let tokens_read: u64 = usage.iter().filter_map(|key| reply["usage"][key].as_u64()).sum();
    if let Some(error) =
        [&reply["error"], &choice["error"]].into_iter().find(|error| !error.is_null())
    {
        return fail(
            &format!("failed while it answered: {:.500}", error.to_string()),
            Retry::AfterWait,
        );
    } else if refusal.is_some() || matches!(stop, Some("refusal" | "content_filter")) {
        return fail(
            &format!(
                "refused to read this work; choose another model with --judge-model. {:.300}",
                refusal.unwrap_or_default()
            ),
            Retry::Never,
        );
    } else if question.is_some_and(|question| was_cut(question, tokens_read))
        || stop == Some("model_context_window_exceeded")
    {
        return fail(
            &format!(
                "read only {tokens_read} tokens of the question; give its model a larger context window"
            ),
            Retry::WithLess,
        );
    } else if matches!(stop, Some("max_tokens" | "length" | "max_output_tokens")) {
        return fail(
            "used up its limit of tokens before it had answered; raise that limit, or choose a model that thinks less",
            Retry::Never,
        );
    }
    match &message["content"] {
        Value::String(text) => Ok(text.clone()),
        Value::Array(parts) => Ok(parts
            .iter()
            .filter(|part| part["type"] != "thinking")
            .filter_map(|part| part["text"].as_str())
            .collect()),
        _ => fail(&format!("sent no message\n{:.500}", reply.to_string()), Retry::AtOnce),
    }
}

/// Ollama drops the start of a prompt that is longer than its window, and answers all the same. A word is at least
/// one token, and a window is a power of two.
fn was_cut(question: &str, tokens_read: u64) -> bool {
    let words =
        question.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).count()
            as u64;
    let fills_window =
        tokens_read >= 2047 && (tokens_read..=tokens_read + 1).any(u64::is_power_of_two);
    match tokens_read {
        0 => false,
        // No model has so small a window, so this is a server that counts only what it had not cached.
        1..512 => words > 5000,
        _ => fills_window || tokens_read < words * 4 / 5,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_picture_does_not_cost_later_questions_theirs() {
        let first = Dialect::new(Protocol::Messages);
        let retry = first.after(400, "cannot decode the image", &Value::Null);
        assert!(!retry.has_vision && retry.for_later_questions() == first);
    }

    #[test]
    fn a_vendors_own_service_may_read_a_round_number_of_tokens() {
        let reply = json!({ "content": "a", "usage": { "input_tokens": 4096 } });
        assert!(answer(&reply, None).is_ok() && answer(&reply, Some("")).is_err());
    }

    #[test]
    fn each_kind_of_reply_is_an_answer_or_says_what_to_do() {
        let chat = |message: Value, stop: &str| json!({ "choices": [{ "message": message, "finish_reason": stop }] });
        let long = "word ".repeat(9000);
        for (reply, question, expected) in [
            (chat(json!({ "content": "a" }), "stop"), "", Ok("a")),
            (chat(json!({ "content": [{ "type": "text", "text": "a" }] }), "stop"), "", Ok("a")),
            (
                json!({ "content": [{ "type": "thinking", "thinking": "b" }, { "type": "text", "text": "a" }] }),
                "",
                Ok("a"),
            ),
            (
                json!({ "error": null, "output": [{ "type": "reasoning" }, { "type": "message", "content": [{ "text": "a" }] }] }),
                "",
                Ok("a"),
            ),
            (
                json!({ "content": [{ "text": "a" }], "usage": { "input_tokens": 9, "cache_read_input_tokens": 9500 } }),
                &long,
                Ok("a"),
            ),
            (
                json!({ "content": [], "usage": { "input_tokens": 4096 } }),
                &long,
                Err(Retry::WithLess),
            ),
            (
                json!({ "content": [], "usage": { "prompt_tokens": 100 } }),
                &long,
                Err(Retry::WithLess),
            ),
            (json!({ "content": [], "stop_reason": "refusal" }), "", Err(Retry::Never)),
            (chat(json!({ "content": null, "refusal": "No." }), "stop"), "", Err(Retry::Never)),
            (chat(json!({ "content": "{" }), "length"), "", Err(Retry::Never)),
            (json!({ "error": { "message": "Provider disconnected" } }), "", Err(Retry::AfterWait)),
        ] {
            assert!(
                answer(&reply, Some(question)).map_err(|failure| failure.retry)
                    == expected.map(str::to_owned),
                "{reply}"
            );
        }
    }
}
