//! The MCP servers that a plugin declares.

use serde_json::Value;

use super::{PLUGIN_MANIFESTS, Plugin};
use crate::mocks::Mocks;
use crate::source::suite::fields::as_list;

pub struct DeclaredServer {
    pub name: String,
    /// What Claude Code calls it, and so what the names of its tools start with.
    pub full_name: String,
    pub settings: Value,
}

impl DeclaredServer {
    /// The folder of its mocks, if it has any.
    pub fn mock<'a>(&'a self, mocks: &Mocks) -> Option<&'a str> {
        [&self.full_name, &self.name]
            .into_iter()
            .find(|name| mocks.servers.contains_key(*name))
            .map(String::as_str)
    }
}

/// `read` gives the text of one of the plugin's files.
pub(crate) fn declared(plugin: &str, read: impl Fn(&str) -> Option<String>) -> Vec<DeclaredServer> {
    let json = |path: &str| {
        read(path.trim_start_matches("./")).and_then(|text| text.parse::<Value>().ok())
    };
    let manifest = PLUGIN_MANIFESTS.iter().find_map(|path| json(path)).unwrap_or_default();
    let listed = as_list(&manifest["mcpServers"])
        .iter()
        .filter_map(|entry| entry.as_str().map_or(Some(entry.clone()), json));
    let mut all = serde_json::Map::new();
    for table in json(".mcp.json").into_iter().chain(listed) {
        all.extend(
            table.get("mcpServers").unwrap_or(&table).as_object().cloned().unwrap_or_default(),
        );
    }
    let plugin = manifest["name"].as_str().unwrap_or(plugin);
    let server = |(name, settings): (String, Value)| {
        let full_name = format!("plugin_{plugin}_{name}")
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        DeclaredServer { name, full_name, settings }
    };
    all.into_iter().filter(|(_, settings)| settings.is_object()).map(server).collect()
}

impl Plugin {
    pub fn servers(&self) -> Vec<DeclaredServer> {
        declared(&self.name, |path| self.files.read_text(path))
    }
}

/// For a plugin that is not pinned yet.
pub(crate) fn declared_in(folder: &std::path::Path) -> Vec<DeclaredServer> {
    let read = |path: &str| {
        crate::source::suite::fields::read_text(&folder.join(path))
            .ok()
            .filter(|_| !path.contains("..") && !path.starts_with('/'))
    };
    declared(&crate::repository::folder_name(folder), read)
}
