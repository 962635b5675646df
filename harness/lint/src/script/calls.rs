//! What well-known functions give back, and what they do with the paths that they are given.

use tree_sitter::Node;

use super::evaluator::{Evaluated, Evaluator, choose};
use super::format_string;
use super::names::{
    JOINING, MAKING_TEMP, MENTIONING, PASSING_THROUGH, RACY, REMOTE, RUNNING, UNIQUE,
    only_inspects, usage_by_key,
};
use super::nodes::{Call, operands};
use crate::facts::{Mktemp, TmpdirProblem, Usage};
use crate::shell::writes_no_local_path;
use crate::syntax::{Language, TooComplex};
use crate::value::{Naming, Part, Value};

impl<'t> Evaluator<'_, 't> {
    pub(super) fn call(&mut self, node: Node<'t>) -> Evaluated {
        let Some(call) = Call::of(node, &self.code.text) else {
            return self.mention_all(node).map(|()| self.unknown(node));
        };
        let name = call.name.as_str();
        let receiver =
            call.receiver.map(|receiver| self.visit(receiver)).transpose()?.unwrap_or_default();
        if name == "expect" || name.starts_with("assert") {
            self.reader.facts.exempt.push(self.code.span(node.byte_range()));
        }
        let receiver_text = call.receiver.map_or("", |receiver| self.text(receiver));
        let is_on_path = receiver.temp().is_some();
        let is_on_environment =
            receiver_text.ends_with("environ") || receiver_text.ends_with("env");

        if JOINING.contains(&name) || PASSING_THROUGH.contains(&name) {
            let mut values = self.visit_all(&call.arguments)?.into_iter();
            let keeps_receiver =
                is_on_path || matches!(receiver.parts(), [Part::Unique | Part::User]);
            let Some(mut value) = (if keeps_receiver { Some(receiver) } else { values.next() })
            else {
                return Ok(self.unknown(node));
            };
            values.filter(|_| JOINING.contains(&name)).for_each(|next| value.join(next));
            return Ok(value);
        } else if name == "format" {
            let items = call
                .arguments
                .iter()
                .map(|item| item.child_by_field_name("value").unwrap_or(*item));
            return Ok(format_string::fill(
                &receiver,
                '{',
                self.visit_all(&items.collect::<Vec<_>>())?,
            ));
        } else if name == "getenv" || (name == "get" && is_on_environment) {
            let values = self.visit_all(&call.arguments)?;
            return Ok(match values.first().and_then(Value::literal).map(str::to_owned) {
                Some(variable) if variable == "TMPDIR" => Part::Tmpdir.into(),
                variable => choose(values).unwrap_or_else(|| {
                    Value::named(&variable.unwrap_or_default(), &self.unknown(node).to_string())
                }),
            });
        } else if MAKING_TEMP.iter().any(|maker| name.contains(maker)) || RACY.contains(&name) {
            return self.make_temp(node, &call, receiver_text);
        }

        if let Some(on) = call.receiver {
            self.record_use(
                receiver.clone(),
                on.byte_range(),
                usage_of_receiver(&call, &self.code.text),
            );
        }
        let first = self.arguments(&call)?;
        let folder =
            if is_on_path { receiver.temp() } else { first.and_then(|value| value.temp()) };
        if call.makes_folder()
            && folder
                .is_some_and(|temp| temp.naming() == Some(Naming::PerUser) && temp.names.len() > 1)
        {
            self.made_folders.push(node);
        }
        let function =
            node.child_by_field_name("function").map_or("", |function| self.text(function));
        Ok(match name {
            "gettempdir" | "tmpdir" => Part::Tmpdir.into(),
            "getuid" | "geteuid" | "getuser" | "getlogin" | "userinfo" | "getpwuid" => {
                Part::User.into()
            }
            _ if UNIQUE.contains(&name) || receiver.parts() == [Part::Unique] => {
                Part::Unique.into()
            }
            _ if function.len() > 64 => self.unknown(node),
            _ => (self.names.get(&format!("{function}()")).cloned())
                .unwrap_or_else(|| Value::named(name, &self.unknown(node).to_string())),
        })
    }

    /// Notes what the call does with each argument, and gives the value of the first.
    fn arguments(&mut self, call: &Call<'t>) -> Result<Option<Value>, TooComplex> {
        let name = call.name.as_str();
        let program = call
            .arguments
            .first()
            .map(|first| first.named_child(0).filter(|_| is_list(*first)).unwrap_or(*first));
        let runs = RUNNING.contains(&name)
            || name.starts_with("exec")
            || (name == "split" && call.receiver.is_some_and(|r| self.text(r) == "shlex"));
        let is_remote = is_remote(call, &self.code.text);
        // A path in an object is otherwise judged by its key.
        let objects = call.arguments.iter().filter(|argument| {
            is_remote && matches!(argument.kind(), "object" | "dictionary" | "array" | "list")
        });
        self.reader.facts.exempt.extend(objects.map(|object| self.code.span(object.byte_range())));
        let usage = match name {
            _ if is_remote => Usage::Mention,
            _ if call.makes_folder() => Usage::MakeFolder,
            "split" if runs => Usage::Write,
            _ if runs
                && program.is_some_and(|p| {
                    writes_no_local_path(self.text(p).trim_matches(['"', '\'']))
                }) =>
            {
                Usage::Probe
            }
            "open" if opens_to_write(&call.arguments, &self.code.text) => Usage::Write,
            _ if only_inspects(name) => Usage::Probe,
            // `os.replace` and `Bun.write` take a path where their namesakes take text.
            "replace" | "write"
                if call.receiver.is_some_and(|r| matches!(self.text(r), "os" | "Bun")) =>
            {
                Usage::Write
            }
            _ if MENTIONING.contains(&name)
                || name.ends_with("error")
                || name.starts_with("assert") =>
            {
                Usage::Mention
            }
            _ => Usage::Write,
        };
        let mut first = None;
        for (index, argument) in call.arguments.iter().enumerate() {
            let is_copied_from = index == 0
                && ["copy", "move", "rename", "replace", "cp"]
                    .iter()
                    .any(|verb| name.starts_with(verb));
            let usage = if is_copied_from && usage == Usage::Write { Usage::Probe } else { usage };
            if runs && !is_remote && index == 0 && self.text(*argument).contains(' ') {
                self.read_string_as(Language::Shell, *argument)?;
            }
            let value =
                match (argument.child_by_field_name("name"), argument.child_by_field_name("value"))
                {
                    (Some(key), Some(value)) if usage != Usage::Mention => {
                        self.consume(value, usage_by_key(self.text(key)).unwrap_or(usage))?
                    }
                    _ if is_list(*argument) && runs => {
                        self.command_words(*argument, usage)?;
                        Value::default()
                    }
                    _ => self.consume(*argument, usage)?,
                };
            first.get_or_insert(value);
        }
        Ok(first)
    }

    fn command_words(&mut self, list: Node<'t>, usage: Usage) -> Result<(), TooComplex> {
        for item in operands(list) {
            let value = self.visit(item)?.operand();
            self.record_use(value, item.byte_range(), usage);
        }
        Ok(())
    }

    /// Reads a command line that is stored, as a list or a string, to be run later.
    pub(super) fn stored_command(&mut self, value: Node<'t>) -> Result<(), TooComplex> {
        match value.named_child(0).filter(|_| is_list(value)) {
            Some(program) if writes_no_local_path(self.text(program).trim_matches(['"', '\''])) => {
                Ok(())
            }
            Some(_) => self.command_words(value, Usage::Write),
            None => self.read_string_as(Language::Shell, value),
        }
    }

    fn make_temp(&mut self, node: Node<'t>, call: &Call<'t>, receiver: &str) -> Evaluated {
        let mut ignores_tmpdir = None;
        for argument in &call.arguments {
            let place = self.visit(argument.child_by_field_name("value").unwrap_or(*argument))?;
            if let Some(base) = place.literal_base() {
                ignores_tmpdir = Some(TmpdirProblem::Literal(base));
            } else {
                // Only a folder above the prefix is shared; the prefix itself gets a random ending.
                let is_in_folder = place.temp().is_some_and(|temp| {
                    temp.names.len() > 1 || self.text(*argument).starts_with("dir")
                });
                self.record_use(
                    place,
                    argument.byte_range(),
                    if is_in_folder { Usage::MakeFolder } else { Usage::Probe },
                );
            }
        }
        // pytest's `tmp_path_factory.mktemp` makes a folder, safely; so may a script's own helper.
        let is_library = matches!(receiver, "tempfile" | "os" | "tmp") || self.imports_tempfile;
        let racy =
            RACY.contains(&call.name.as_str()) && is_library && !receiver.contains("factory");
        if racy || ignores_tmpdir.is_some() {
            let span = self.code.span(node.byte_range());
            self.reader.facts.mktemps.push(Mktemp {
                span,
                ignores_tmpdir,
                racy,
                ..Mktemp::default()
            });
        }
        Ok(Part::Unique.into())
    }
}

/// Whether the call works on another machine's files, through an SDK.
fn is_remote(call: &Call<'_>, source: &str) -> bool {
    let receiver = call
        .receiver
        .and_then(|receiver| source.get(receiver.byte_range()))
        .unwrap_or_default()
        .to_ascii_lowercase();
    // The local file system is a module, as in `fs.readFile`, and not a client's member, as in `vm.fs.readFile`.
    let is_clients_file_system = receiver.rsplit_once('.').is_some_and(|(owner, member)| {
        matches!(member, "fs" | "files" | "filesystem") && !matches!(owner, "this" | "self")
    });
    is_clients_file_system
        || matches!(call.name.as_str(), "writefiles" | "calltool")
        || REMOTE.iter().any(|word| receiver.ends_with(word))
}

fn is_list(node: Node<'_>) -> bool {
    matches!(node.kind(), "list" | "array" | "tuple")
}

/// What a method does with the path that it is called on.
fn usage_of_receiver(call: &Call<'_>, source: &str) -> Usage {
    match call.name.as_str() {
        "mkdir" => Usage::MakeFolder,
        "write_text" | "write_bytes" | "touch" | "symlink_to" => Usage::Write,
        "open" if opens_to_write(&call.arguments, source) => Usage::Write,
        name if only_inspects(name) => Usage::Probe,
        _ => Usage::Mention,
    }
}

fn opens_to_write(arguments: &[Node<'_>], source: &str) -> bool {
    arguments.iter().filter_map(|argument| source.get(argument.byte_range())).any(|text| {
        let mode = text.trim_start_matches("mode=");
        let is_mode = mode.len() <= 6 && mode.starts_with(['"', '\'']);
        (is_mode && mode.contains(['w', 'a', 'x', '+']))
            || ["O_CREAT", "O_WRONLY", "O_RDWR"].iter().any(|flag| text.contains(flag))
    })
}
