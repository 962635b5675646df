//! Stand-ins for MCP servers: a `mocks/` folder in the format of `claude plugin eval`.

mod expect;
mod template;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use testbay_base::text::split_front_matter;

use crate::model::Note;
use crate::source::suite::fields::{Fields, parse_yaml, text_of};
use expect::Expectation;

pub const FOLDER: &str = "mocks";
/// Holds answers that a model gave earlier, in a folder for each server or program.
pub const REPLAY: &str = ".replay";
const WHOLE_SERVER: &str = "_server";

#[derive(Debug, Default)]
pub struct Mocks {
    /// The tools of each server, by the name of its folder.
    pub servers: BTreeMap<String, BTreeMap<String, MockTool>>,
    files: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub struct MockTool {
    /// Its entry in a reply to `tools/list`.
    pub listing: Value,
    pub responder: Responder,
    body: String,
    expectations: Vec<Expectation>,
}

#[derive(Debug, Clone)]
pub enum Responder {
    Fixed {
        is_error: bool,
    },
    /// A model plays the server, and the body is its instructions.
    Model {
        abort_when: Option<String>,
    },
}

impl Mocks {
    /// `files` are the folder's, by their paths in it.
    pub fn parse(files: BTreeMap<String, String>) -> Result<Self, Note> {
        let mut servers: BTreeMap<String, BTreeMap<String, MockTool>> = BTreeMap::new();
        for (path, text) in &files {
            let Some((server, name)) =
                path.strip_suffix(".md").and_then(|stem| stem.split_once('/'))
            else {
                continue;
            };
            if name.contains('/') || server == REPLAY {
                continue;
            }
            let within = |note: Note| note.within(&format!("{FOLDER}/{path:.200}"));
            let (tool, names) = MockTool::parse(name, text).map_err(within)?;
            if !names.iter().map(String::as_str).chain([server]).all(is_name) {
                return Err(within(
                    "a server's or a tool's name may have only letters, digits, `_` and `-`".into(),
                ));
            }
            let saved = saved_listing(&files, server)?;
            let tools = servers.entry(server.to_owned()).or_default();
            for own in names {
                let listing = saved.iter().find(|entry| entry["name"] == own).cloned();
                let mut listing = listing.unwrap_or_else(|| json!({ "name": own }));
                if !listing["inputSchema"].is_object() {
                    listing["inputSchema"] =
                        json!({ "type": "object", "additionalProperties": true });
                }
                if name != WHOLE_SERVER || !tools.contains_key(&own) {
                    tools.insert(own, MockTool { listing, ..tool.clone() });
                }
            }
        }
        Ok(Self { servers, files })
    }

    pub fn needs_model(&self) -> bool {
        self.servers
            .values()
            .flat_map(BTreeMap::values)
            .any(|tool| matches!(tool.responder, Responder::Model { .. }))
    }

    /// The tool's body for this input. The error is for the agent.
    pub fn fill(&self, server: &str, tool: &MockTool, input: &Value) -> Result<String, String> {
        template::fill(&tool.body, input, |path| {
            self.files.get(&format!("{server}/{path}")).map(String::as_str)
        })
    }

    /// The path and the text of each file of answers that is committed.
    pub fn recordings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().filter_map(|(path, text)| {
            Some((path.strip_prefix(REPLAY)?.strip_prefix('/')?, text.as_str()))
        })
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn saved_listing(files: &BTreeMap<String, String>, server: &str) -> Result<Vec<Value>, String> {
    let path = format!("{server}/_tools.json");
    let Some(text) = files.get(&path) else { return Ok(Vec::new()) };
    let reply: Value = serde_json::from_str(text)
        .map_err(|error| format!("{FOLDER}/{path} is not valid JSON: {error}"))?;
    reply["tools"].as_array().cloned().ok_or_else(|| {
        format!("{FOLDER}/{path} must be a reply to `tools/list`, with a list under `tools`")
    })
}

impl MockTool {
    /// Also gives the names of the tools that the file answers for.
    fn parse(name: &str, text: &str) -> Result<(Self, Vec<String>), Note> {
        let text = testbay_base::text::with_newlines(text).replace("\r\n", "\n");
        let (front_matter, body) = split_front_matter(&text).unwrap_or(("", &text));
        let Value::Object(keys) = parse_yaml(front_matter)? else {
            return Err("its front matter must hold keys and values".into());
        };
        let fields = Fields::new(&keys);
        let responder = match fields.text(&["type"])?.as_deref() {
            None | Some("fixed") if name != WHOLE_SERVER => {
                Responder::Fixed { is_error: fields.flag(&["error"])? == Some(true) }
            }
            Some("agent") => Responder::Model { abort_when: fields.text(&["abort_when"])? },
            _ if name == WHOLE_SERVER => return Err("it needs `type: agent`".into()),
            _ => return Err("`type` must be `fixed` or `agent`".into()),
        };
        let (names, expected) = match name {
            WHOLE_SERVER => (fields.texts(&["tools"])?, None),
            _ => (vec![name.to_owned()], fields.get(&["expect"])?),
        };
        if let Some((key, _)) = fields.unknown().first() {
            return Err(format!("`{key:.80}` is not a key of such a mock; remove it").into());
        } else if names.is_empty() {
            return Err("it needs the `tools` that it answers".into());
        }
        let empty = Map::new();
        let expected = expected
            .map_or(Some(&empty), |(_, table)| table.as_object())
            .ok_or("`expect` must hold paths and values")?;
        let expectations = expected
            .iter()
            .map(|(path, wanted)| Expectation::parse(path, wanted))
            .collect::<Result<_, _>>()?;
        Ok((
            Self { listing: Value::Null, responder, body: body.trim().to_owned(), expectations },
            names,
        ))
    }

    /// How this input breaks its `expect`, if it does.
    pub fn violation(&self, input: &Value) -> Option<String> {
        self.expectations.iter().find_map(|expectation| expectation.violation(input))
    }
}

/// The part of the input at a dotted path, in which a number indexes a list.
fn part<'a>(input: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(input, |value, name| {
        value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(files: &[(&str, &str)]) -> Result<Mocks, String> {
        Mocks::parse(
            files.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())).collect(),
        )
        .map_err(|note| note.message)
    }

    #[test]
    fn a_tools_own_file_wins_over_its_servers() {
        let server = "---\r\ntype: agent\r\ntools: [Get, put]\r\n---\r\nPlay it.";
        let listing = r#"{"tools": [{"name": "put", "description": "Puts", "inputSchema": {"type": "object"}}, {"name": "gone"}]}"#;
        let mocks = parse(&[
            ("README.md", ""),
            ("s/Get.md", "fixed"),
            ("s/_server.md", server),
            ("s/_tools.json", listing),
            ("s/data/a.md", ""),
        ])
        .unwrap();
        let tools = &mocks.servers["s"];
        assert_eq!(Vec::from_iter(tools.keys()), ["Get", "put"]);
        assert!(matches!(
            (&tools["Get"].responder, &tools["put"].responder),
            (Responder::Fixed { .. }, Responder::Model { .. })
        ));
        assert_eq!(tools["put"].listing["description"], "Puts");
    }

    #[test]
    fn a_mistake_is_named_with_its_file() {
        for (path, text, cause) in [
            ("s/a.md", "---\nabort_when: x\n---\n", "`abort_when` is not a key"),
            ("s/a.md", "---\ntype: live\n---\n", "`type` must be"),
            ("s/a.md", "---\nexpect: {a: '/[/'}\n---\n", "not a valid pattern"),
            ("s/a b.md", "", "only letters"),
            ("s/_server.md", "---\ntools: [a]\n---\n", "`type: agent`"),
        ] {
            let error = parse(&[(path, text)]).unwrap_err();
            assert!(error.contains(path) && error.contains(cause), "{error}");
        }
    }
}
