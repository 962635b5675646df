//! Putting the stand-ins' scripts in an agent's sandbox, where it finds them and not the real programs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Map, Value, json};
use testbay_base::fs::Dir;
use testbay_base::text::shell_word;

use super::bridge::{Bridge, script};
use super::{Scene, StandIns};
use crate::agent::{PLUGINS_DIR, append_to_file};
use crate::attempt::AttemptError;
use crate::environment::SandboxCommand;

/// The server through which an agent's own tool for questions reaches the simulated user.
pub(super) const USER_SERVER: &str = "prompts";
pub(crate) const QUESTION_TOOL: &str = "mcp__prompts__answer";
const SCRIPTS_AT: &str = "/.local/share";
const BRIDGE_AT: &str = "/.local/run";
const CONFIG: &str = "mcp.json";
/// A login shell, such as Codex starts, sets PATH anew and then reads one of these.
const PROFILES: [&str; 2] = [".profile", ".zprofile"];

/// The MCP servers that an agent is to start.
pub(crate) struct McpConfig {
    /// The `command`, `args` and `env` of each, by its name.
    pub servers: Map<String, Value>,
    /// A file that has them under `mcpServers`, as the agent sees it.
    pub file: String,
    /// Whether a plugin declares any, which the agent must then not start by itself.
    pub replaces_plugins: bool,
    pub has_user: bool,
}

pub(super) struct Installed {
    pub bridge: Bridge,
    scripts: Dir,
    /// The folder of mocks that answers for each server.
    pub mock_folders: BTreeMap<String, String>,
    pub has_mocks: bool,
    config: Option<McpConfig>,
}

/// The servers of one attempt, by the names that its agent knows them by.
#[derive(Default)]
struct Servers {
    mocked: BTreeMap<String, String>,
    real: Map<String, Value>,
    has_declared: bool,
}

impl<'a> StandIns<'a> {
    /// `takes_questions` says whether the agent has a tool for questions that can reach the user.
    pub fn install(
        &'a self,
        command: &mut SandboxCommand<'a>,
        takes_questions: bool,
    ) -> Result<(), AttemptError> {
        if self.installed.get().is_none() {
            let _ = self.installed.set(self.write_scripts(command, takes_questions)?);
        }
        let Some(installed) = self.installed() else { return Ok(()) };
        command.mount_for_output(&installed.bridge.folder, Path::new(BRIDGE_AT))?;
        let scripts = command.mount_read_only(installed.scripts.path(), Path::new(SCRIPTS_AT));
        for program in self.programs() {
            command
                .replace_program(program, &installed.scripts.path().join("bin").join(program))?;
        }
        command.put_first_on_path(&scripts.join("bin"));
        installed.config.iter().for_each(|config| command.env("TESTBAY_MCP_CONFIG", &config.file));
        command.stand_ins = Some(self);
        Ok(())
    }

    /// `None` before [`Self::install`], and for an attempt without MCP servers.
    pub fn mcp_config(&self) -> Option<&McpConfig> {
        self.installed()?.config.as_ref()
    }

    fn programs(&self) -> BTreeSet<&str> {
        self.scene.task.config.commands.iter().map(|mock| mock.program.as_str()).collect()
    }

    /// `None` if the task needs no stand-in.
    fn write_scripts(
        &self,
        command: &SandboxCommand<'_>,
        takes_questions: bool,
    ) -> Result<Option<Installed>, AttemptError> {
        let Scene { task, folders, monitor, .. } = self.scene;
        let (Servers { mocked, real: mut servers, has_declared }, mocks) =
            (self.servers(&command.home_inside)?, task.mocks(monitor)?);
        let listing = |(name, folder): (&String, &String)| {
            (
                name.clone(),
                mocks.servers[folder].values().map(|tool| tool.listing.clone()).collect(),
            )
        };
        let mut listings: BTreeMap<String, Vec<Value>> = mocked.iter().map(listing).collect();
        let has_user = takes_questions && task.config.user.is_some();
        if has_user {
            listings.insert(USER_SERVER.to_owned(), vec![json!({ "name": "answer", "inputSchema": { "type": "object", "additionalProperties": true } })]);
        }
        let (programs, has_servers) = (self.programs(), has_declared || !listings.is_empty());
        if programs.is_empty() && !has_servers {
            return Ok(None);
        }
        let (scripts, bridge) = (folders.temp_dir()?, folders.temp_dir()?);
        let inside = |real: &Dir, at: &str| {
            if command.remaps_paths() { at.to_owned() } else { real.path().display().to_string() }
        };
        let (scripts_at, bridge_at) = (inside(&scripts, SCRIPTS_AT), inside(&bridge, BRIDGE_AT));
        let (bin, server_scripts) = (scripts.subfolder("bin")?, scripts.subfolder("servers")?);
        for program in &programs {
            bin.write_new(program, script("program", program, &bridge_at).as_bytes())?;
        }
        for name in listings.keys() {
            server_scripts.write_new(name, script("server", name, &bridge_at).as_bytes())?;
            let command = format!("{scripts_at}/servers/{name}");
            servers.insert(name.clone(), json!({ "command": command, "args": [], "env": {} }));
        }
        scripts.write_new(CONFIG, json!({ "mcpServers": servers }).to_string().as_bytes())?;
        // Any user of an image must be able to run them, whatever the umask.
        for folder in [&bin, &server_scripts, &scripts] {
            folder.entries()?.iter().try_for_each(|(name, _)| folder.set_mode(name, 0o755))?;
        }
        scripts.set_mode(".", 0o755)?;
        let home = folders.home()?;
        for profile in PROFILES.iter().filter(|_| !programs.is_empty()) {
            append_to_file(
                &home,
                profile,
                &format!("\nPATH={}/bin:$PATH\n", shell_word(&scripts_at)),
            )?;
        }
        let config = McpConfig {
            servers,
            file: format!("{scripts_at}/{CONFIG}"),
            replaces_plugins: has_declared,
            has_user,
        };
        Ok(Some(Installed {
            bridge: Bridge { folder: bridge, listings: listings.into() },
            scripts,
            has_mocks: !programs.is_empty() || !mocked.is_empty(),
            mock_folders: mocked,
            config: has_servers.then_some(config),
        }))
    }

    /// A mock of a plugin's own server is only in an arm that has the plugin. Any other is in every arm.
    fn servers(&self, home: &Path) -> Result<Servers, AttemptError> {
        let Scene { task, skills, monitor, .. } = self.scene;
        let (mocks, mut servers) = (task.mocks(monitor)?, Servers::default());
        let mut loose: BTreeSet<&str> = mocks.servers.keys().map(String::as_str).collect();
        for server in task
            .skills
            .all_plugins()
            .chain(skills.all_plugins())
            .flat_map(|plugin| plugin.servers())
        {
            if let Some(folder) = server.mock(mocks) {
                loose.remove(folder);
            }
        }
        servers.mocked.extend(loose.into_iter().map(|name| (name.to_owned(), name.to_owned())));
        for plugin in skills.all_plugins() {
            // The user chose the agent's own plugins, so their real servers may run.
            let is_own = task.skills.all_plugins().all(|other| other.name != plugin.name);
            let root = home.join(PLUGINS_DIR).join(&plugin.name).display().to_string();
            for server in plugin.servers() {
                servers.has_declared |= !is_own || server.mock(mocks).is_some();
                if let Some(folder) = server.mock(mocks) {
                    servers.mocked.insert(server.full_name.clone(), folder.to_owned());
                } else if server.settings["command"].is_string()
                    && (is_own || task.config.real_servers)
                {
                    let mut settings = json!({ "command": server.settings["command"], "args": server.settings.get("args").unwrap_or(&json!([])), "env": server.settings.get("env").unwrap_or(&json!({})) });
                    fill_in_root(&mut settings, &root);
                    servers.real.insert(server.full_name, settings);
                }
            }
        }
        if !servers.has_declared {
            servers.real.clear();
        }
        Ok(servers)
    }
}

fn fill_in_root(settings: &mut Value, root: &str) {
    match settings {
        Value::String(text) => *text = text.replace("${CLAUDE_PLUGIN_ROOT}", root),
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in_root(item, root)),
        Value::Object(fields) => fields.values_mut().for_each(|field| fill_in_root(field, root)),
        _ => {}
    }
}
