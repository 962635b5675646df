//! The record of an agent's work, and reading it in parts when it does not fit in one question.

use serde::Serialize;
use serde_json::Value;

use super::budget::{LEAST_BYTES, cut, cut_list, fair_share};

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item {
    User {
        text: String,
    },
    Agent {
        text: String,
    },
    SubAgent {
        text: String,
    },
    ToolCall {
        name: String,
        input: Value,
        output: String,
        is_error: bool,
    },
    /// A call that a stand-in for a program or an MCP server answered, as testbay logged it.
    MockCall {
        name: String,
        input: Value,
        output: String,
        is_error: bool,
    },
    FinalReply {
        text: String,
    },
    /// What testbay says of the record, such as that something is missing here.
    Note {
        text: String,
    },
    File {
        path: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        #[serde(skip_serializing_if = "String::is_empty")]
        content: String,
    },
    RemovedFile {
        path: String,
    },
}

impl Item {
    pub fn is_file(&self) -> bool {
        matches!(self, Self::File { .. } | Self::RemovedFile { .. })
    }

    pub fn size(&self) -> usize {
        serde_json::json!(self).to_string().len()
    }

    /// Its text, which may be of any length.
    pub fn body(&mut self) -> &mut String {
        match self {
            Self::User { text }
            | Self::Agent { text }
            | Self::SubAgent { text }
            | Self::FinalReply { text }
            | Self::Note { text } => text,
            Self::ToolCall { output, .. } | Self::MockCall { output, .. } => output,
            Self::File { content, .. } => content,
            Self::RemovedFile { path } => path,
        }
    }

    /// A call whose input is long becomes one whose only long text is its body.
    fn with_input_in_body(mut self, most: usize) -> Self {
        if let Self::ToolCall { input, output, .. } | Self::MockCall { input, output, .. } =
            &mut self
            && input.to_string().len() > most
        {
            *output = format!(
                "Input: {}\nOutput: {output}",
                std::mem::replace(input, "given with the output".into())
            );
        }
        self
    }

    /// Pieces overlap, so that a short text is whole in one of them.
    fn pieces(self, most: usize) -> Vec<Self> {
        let mut empty = self.with_input_in_body(most / 4);
        let (body, mut start, mut pieces) = (std::mem::take(empty.body()), 0, Vec::new());
        loop {
            let end = body.floor_char_boundary(start + most.max(2 * LEAST_BYTES));
            let mark = |is_cut: bool| if is_cut { "[…]" } else { "" };
            let mut piece = empty.clone();
            *piece.body() =
                format!("{}{}{}", mark(start > 0), &body[start..end], mark(end < body.len()));
            pieces.push(piece);
            if end == body.len() {
                return pieces;
            }
            start = body.floor_char_boundary(end - LEAST_BYTES / 2);
        }
    }
}

/// All of the items, in order, in lists of about `max_bytes` at most.
pub(super) fn parts(items: &[Item], max_bytes: usize) -> Vec<Vec<Item>> {
    let (mut parts, mut room) = (Vec::<Vec<Item>>::new(), 0_usize);
    for piece in items.iter().cloned().flat_map(|item| item.pieces(max_bytes / 3)) {
        let size = piece.size();
        match parts.last_mut() {
            Some(part) if size <= room => part.push(piece),
            _ => {
                room = max_bytes;
                parts.push(vec![piece]);
            }
        }
        room = room.saturating_sub(size);
    }
    parts
}

/// The start and the end of each item, for a judge that has also read them whole.
pub(super) fn outline(items: &[Item], max_bytes: usize) -> Vec<Item> {
    let mut items = items.to_vec();
    cut_list(&mut items, (max_bytes / (2 * LEAST_BYTES)).max(2));
    let share = fair_share(items.iter().map(Item::size), max_bytes);
    let shorten = |item: Item| {
        let mut item = item.with_input_in_body(share / 2);
        cut(item.body(), share);
        item
    };
    items.into_iter().map(shorten).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testbay_base::testkit::seeded(100))]

        #[test]
        fn a_short_text_is_whole_in_one_part_wherever_it_is(before in 0..9000_usize, max_bytes in 1500..6000_usize, is_input: bool) {
            let text = format!("{}password=hunter2{}", "é".repeat(before), "x".repeat(3000));
            let (input, output) = if is_input { (text.into(), String::new()) } else { (Value::Null, text) };
            let parts = parts(&[Item::ToolCall { name: "shell".into(), input, output, is_error: false }], max_bytes);
            prop_assert!(parts.iter().any(|part| serde_json::json!(part).to_string().contains("password=hunter2")));
            prop_assert!(parts.iter().all(|part| part.iter().map(Item::size).sum::<usize>() <= max_bytes));
        }
    }
}
