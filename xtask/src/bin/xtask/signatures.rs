//! A library's public items as text, read from rustdoc's JSON. The text names types by their public
//! paths, so it stays the same when an item moves or is renamed behind a re-export.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde_json::Value;

/// The version of rustdoc's JSON that this was written for. In another, a key that moved would read
/// as null on both sides, and hide a break.
const FORMAT_VERSION: u64 = 57;
/// Traits that the compiler implements and stable code cannot name.
const UNSTABLE_TRAITS: [&str; 4] = ["Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"];

pub struct Library<'a> {
    json: &'a Value,
    /// Each item, under every path that reaches it.
    items: BTreeMap<String, &'a Value>,
}

impl<'a> Library<'a> {
    pub fn new(json: &'a Value) -> anyhow::Result<Self> {
        let version = &json["format_version"];
        ensure!(
            version == FORMAT_VERSION,
            "this rustdoc writes version {version} of its JSON, and {} reads {FORMAT_VERSION}; use Rust {}",
            file!(),
            env!("CARGO_PKG_RUST_VERSION")
        );
        let mut library = Self { json, items: BTreeMap::new() };
        let root = library.item(&json["root"]);
        library.add_children(root["name"].as_str().context("the crate has no name")?, root);
        Ok(library)
    }

    /// The signature of each item, member and trait implementation. Where a type has several paths,
    /// it goes by the first that `released` has too.
    pub fn signatures(&self, released: &Library<'_>) -> BTreeMap<String, String> {
        let mut paths: Vec<_> = self.items.iter().collect();
        paths.sort_by_key(|(path, _)| !released.items.contains_key(*path));
        let mut writer = Writer { library: self, names: BTreeMap::new(), found: BTreeMap::new() };
        for (path, item) in paths {
            writer.names.entry(item["id"].to_string()).or_insert(path);
        }
        for (path, item) in &self.items {
            writer.add(path, item);
        }
        writer.found
    }

    /// Null for an item that is hidden, or of another crate.
    fn item(&self, id: &Value) -> &'a Value {
        &self.json["index"][id.to_string()]
    }

    fn add_children(&mut self, path: &str, parent: &'a Value) {
        let inner = &parent["inner"];
        for id in list(&inner["module"]["items"]).iter().chain(list(&inner["enum"]["variants"])) {
            let child = self.item(id);
            let import = &child["inner"]["use"];
            let (name, item) = match self.item(&import["id"]) {
                Value::Null if import.is_null() => (name_of(child), child),
                Value::Null => (name_of(import), child),
                target => (name_of(import), target),
            };
            if import["is_glob"] == true {
                self.add_children(path, item);
            } else if !item.is_null() {
                let path = format!("{path}::{name}");
                if kind_of(item).0 == "module" {
                    self.add_children(&path, item);
                }
                self.items.insert(path, item);
            }
        }
    }
}

struct Writer<'a> {
    library: &'a Library<'a>,
    /// The path that each public item goes by, by its id.
    names: BTreeMap<String, &'a str>,
    found: BTreeMap<String, String>,
}

impl Writer<'_> {
    fn add(&mut self, path: &str, item: &Value) {
        let (kind, inner) = kind_of(item);
        let is_exhaustive = !list(&item["attrs"]).contains(&"non_exhaustive".into());
        let signature = match kind {
            "module" => String::new(),
            "use" => self.name(&inner["id"]),
            "function" => self.add_function(path, inner),
            "struct" | "variant" => {
                let (shape, body) = variant_of(&inner["kind"]);
                let fields = if body.is_array() { body } else { &body["fields"] };
                let is_whole = body["has_stripped_fields"] != true
                    && !list(fields).contains(&Value::Null)
                    && is_exhaustive;
                let mut names = self.add_members(path, ".", fields);
                names.sort();
                // A program may build it, or match it without `..`, so no field can be added.
                if is_whole {
                    self.insert(format!("{path} {{ all fields }}"), format!("{shape} {names:?}"));
                }
                self.text(&inner["generics"])
            }
            "enum" => {
                // In their order, which casts and a derived `Ord` show.
                let names = self.add_members(path, "::", &inner["variants"]);
                if is_exhaustive && inner["has_stripped_variants"] != true {
                    self.insert(format!("{path} {{ all variants }}"), format!("{names:?}"));
                }
                self.text(&inner["generics"])
            }
            "trait" => self.add_trait(path, inner),
            "constant" | "assoc_const" => self.text(&inner["type"]),
            "static" => self.keys(inner, &["type", "is_mutable"]),
            _ => self.text(inner),
        };
        self.insert(path.to_owned(), format!("{kind} {signature}"));
        for id in list(&inner["impls"]).iter().chain(list(&inner["implementations"])) {
            self.add_impl(path, &self.library.item(id)["inner"]["impl"]);
        }
    }

    fn add_function(&mut self, path: &str, function: &Value) -> String {
        // Apart from the rest, as a function may become `const`.
        if function["header"]["is_const"] == true {
            self.insert(format!("{path} as a const fn"), String::new());
        }
        let parameter = |pair: &Value| {
            let receiver = if pair[0] == "self" { "self: " } else { "" };
            format!("{receiver}{}", self.text(&pair[1]))
        };
        let parameters: Vec<_> = list(&function["sig"]["inputs"]).iter().map(parameter).collect();
        format!(
            "{}({}) -> {} {}",
            self.keys(&function["header"], &["is_unsafe", "is_async"]),
            parameters.join(", "),
            self.text(&function["sig"]["output"]),
            self.text(&function["generics"])
        )
    }

    fn add_trait(&mut self, path: &str, inner: &Value) -> String {
        self.add_members(path, "::", &inner["items"]);
        let is_required = |item: &&Value| match kind_of(item) {
            ("function", inner) => inner["has_body"] == false,
            ("assoc_const", inner) => inner["value"].is_null(),
            (_, inner) => inner["type"].is_null(),
        };
        let members = list(&inner["items"]).iter().map(|id| self.library.item(id));
        let mut required: Vec<_> = members.filter(is_required).map(name_of).collect();
        required.sort_unstable();
        let header = self.keys(inner, &["is_unsafe", "is_dyn_compatible", "generics", "bounds"]);
        format!("{header} requires {required:?}")
    }

    fn add_impl(&mut self, path: &str, block: &Value) {
        if block["trait"].is_null() {
            self.add_members(path, "::", &block["items"]);
            return;
        }
        let name = block["trait"]["path"].as_str().unwrap_or_default();
        let is_private = block["trait"]["id"].is_null() || self.is_private(&block["trait"]["id"]);
        if is_private
            || block["is_negative"] == true
            || !block["blanket_impl"].is_null()
            || UNSTABLE_TRAITS.contains(&name)
        {
            return;
        }
        let header =
            format!("impl {} for {}", self.text(&block["trait"]), self.text(&block["for"]));
        for member in list(&block["items"]).iter().map(|id| self.library.item(id)) {
            if let ("assoc_type", inner) = kind_of(member) {
                self.insert(format!("{header}: type {}", name_of(member)), self.text(inner));
            }
        }
        self.insert(header, self.text(&block["generics"]));
    }

    /// Adds the documented ones of these items, and gives their names.
    fn add_members(&mut self, path: &str, separator: &str, ids: &Value) -> Vec<String> {
        let mut names = Vec::new();
        for member in list(ids).iter().map(|id| self.library.item(id)) {
            if !member.is_null() {
                self.add(&format!("{path}{separator}{}", name_of(member)), member);
                names.push(name_of(member).to_owned());
            }
        }
        names
    }

    fn insert(&mut self, name: String, signature: String) {
        self.found.insert(name, signature.trim().to_owned());
    }

    /// A type, a bound or a list of generics. It takes in every key, so no kind of type is overlooked.
    fn text(&self, value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(values) => {
                values.iter().map(|value| self.text(value)).collect::<Vec<_>>().join(", ")
            }
            Value::Object(object) if object.contains_key("id") => {
                match self.text(&value["args"]).as_str() {
                    "" => self.name(&value["id"]),
                    arguments => format!("{}<{arguments}>", self.name(&value["id"])),
                }
            }
            // The name of an `impl Trait` parameter is its source text, with the paths written there.
            Value::Object(_) if value["kind"]["type"]["is_synthetic"] == true => String::new(),
            Value::Object(object) => {
                self.keys(value, &object.keys().map(String::as_str).collect::<Vec<_>>())
            }
            other => other.to_string(),
        }
    }

    fn keys(&self, object: &Value, keys: &[&str]) -> String {
        let entry = |key: &&str| match (*key, &object[key], self.text(&object[key])) {
            (_, Value::Bool(is_set), _) => is_set.then(|| (*key).to_owned()),
            (_, _, text) if text.is_empty() => None,
            // These only say what kind of thing follows.
            ("resolved_path" | "angle_bracketed" | "args" | "type" | "primitive", _, text) => {
                Some(text)
            }
            (_, _, text) => Some(format!("{key}({text})")),
        };
        keys.iter().filter_map(entry).collect::<Vec<_>>().join(" ")
    }

    fn is_private(&self, id: &Value) -> bool {
        let crate_id = &self.library.json["paths"][id.to_string()]["crate_id"];
        (crate_id.is_null() || crate_id == 0) && !self.names.contains_key(&id.to_string())
    }

    /// An item without a public path here goes by its crate and name, as its module may be private.
    fn name(&self, id: &Value) -> String {
        if let Some(path) = self.names.get(&id.to_string()) {
            return (*path).to_owned();
        }
        match list(&self.library.json["paths"][id.to_string()]["path"]) {
            [first, .., last] => format!("{}::{}", self.text(first), self.text(last)),
            _ => "(private)".to_owned(),
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name_of(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}

fn kind_of(item: &Value) -> (&str, &Value) {
    variant_of(&item["inner"])
}

/// The name and the content of an enum's variant, as serde writes it.
fn variant_of(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|object| object.iter().next()) {
        Some((name, content)) => (name, content),
        None => (value.as_str().unwrap_or_default(), &Value::Null),
    }
}
