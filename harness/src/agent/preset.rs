//! The vendors' command-line agents: how each starts headless, and what it needs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::attempt::{Arena, Enclosure, Halt, Site};
use crate::manifest::{Agent, Preset, Reach, StreamFormat};
use crate::sandbox::HostPattern;
use crate::workspace::SESSION;

pub(super) struct Vendor {
    pub program: &'static str,
    arguments: &'static str,
    pub stream: StreamFormat,
    pub skills_dir: &'static str,
    /// The variables that hold its credentials.
    pub keys: &'static [&'static str],
    base_url_variable: &'static str,
    host: &'static str,
    /// The variable that names its state folder, and that folder in the attempt's home.
    state: (&'static str, &'static str),
    /// These turn telemetry and updates off.
    variables: &'static [(&'static str, &'static str)],
    settings: Option<(&'static str, &'static str)>,
}

const CLAUDE: Vendor = Vendor {
    program: "claude",
    arguments: "-p --verbose --output-format stream-json --permission-mode bypassPermissions",
    stream: StreamFormat::Claude,
    skills_dir: ".claude/skills",
    keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
    base_url_variable: "ANTHROPIC_BASE_URL",
    host: "api.anthropic.com",
    state: ("CLAUDE_CONFIG_DIR", ".claude"),
    variables: &[
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_TELEMETRY", "1"),
    ],
    settings: None,
};

const CODEX: Vendor = Vendor {
    program: "codex",
    arguments: "exec --json --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox",
    stream: StreamFormat::Codex,
    skills_dir: ".agents/skills",
    keys: &["CODEX_API_KEY", "OPENAI_API_KEY"],
    base_url_variable: "OPENAI_BASE_URL",
    host: "api.openai.com",
    state: ("CODEX_HOME", ".codex"),
    variables: &[],
    settings: Some((
        ".codex/config.toml",
        "check_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\nfeatures.plugins = false\n",
    )),
};

const GEMINI: Vendor = Vendor {
    program: "gemini",
    // The prompt is on standard input, to which the empty one is appended.
    arguments: "--prompt= --output-format stream-json --approval-mode=yolo --skip-trust",
    stream: StreamFormat::Gemini,
    skills_dir: ".agents/skills",
    keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    base_url_variable: "GOOGLE_GEMINI_BASE_URL",
    host: "generativelanguage.googleapis.com",
    state: ("GEMINI_CLI_HOME", ""),
    variables: &[("GEMINI_TELEMETRY_ENABLED", "false")],
    settings: Some((
        ".gemini/settings.json",
        r#"{"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
 "privacy": {"usageStatisticsEnabled": false},
 "security": {"auth": {"selectedType": "gemini-api-key"}}}"#,
    )),
};

/// A vendor's agent, as it is on this machine.
pub(super) struct Launcher {
    pub vendor: &'static Vendor,
    preset: Preset,
    base_url: Option<String>,
    /// Its program, and the installation that this is a link into.
    pub installation: Vec<PathBuf>,
}

impl Launcher {
    pub fn new(preset: Preset, arena: &Arena) -> Self {
        let vendor = match preset {
            Preset::Claude => &CLAUDE,
            Preset::Codex => &CODEX,
            Preset::Gemini => &GEMINI,
        };
        let base_url = arena
            .passed_on([vendor.base_url_variable])
            .pop()
            .and_then(|(_, url)| url.into_string().ok());
        let found = arena
            .host
            .search_path()
            .map(|folder| folder.join(vendor.program))
            .find(|path| path.is_file());
        let real = found.as_ref().and_then(|path| path.canonicalize().ok());
        let packages = real.as_ref().and_then(|real| {
            real.ancestors().filter(|folder| folder.ends_with("node_modules")).last()
        });
        let installation = packages.map(Path::to_owned).into_iter().chain(found).collect();
        Self {
            vendor,
            preset,
            base_url: base_url.filter(|url| !url.trim().is_empty()),
            installation,
        }
    }

    pub fn command(&self, agent: &Agent) -> Vec<String> {
        let mut words = vec![self.vendor.program.to_owned()];
        words.extend(self.vendor.arguments.split(' ').map(str::to_owned));
        words.extend(agent.model.iter().flat_map(|model| ["--model".to_owned(), model.clone()]));
        if let (Preset::Codex, Some(url)) = (self.preset, &self.base_url) {
            words.extend([
                "--config".to_owned(),
                format!("openai_base_url={}", toml::Value::from(url.as_str())),
            ]);
        }
        words.extend(agent.args.iter().cloned());
        words.extend((self.preset == Preset::Codex).then(|| "-".to_owned()));
        words
    }

    /// Its service and nothing else. The error says why the base URL is of no use.
    pub fn reach(&self) -> Result<Reach, String> {
        let host = match &self.base_url {
            Some(url) => HostPattern::of_url(url),
            None => self.vendor.host.parse().ok(),
        };
        let unusable = || {
            format!(
                "{} is not a URL such as https://example.com; correct or unset it",
                self.vendor.base_url_variable
            )
        };
        Ok(Reach::Hosts(vec![host.ok_or_else(unusable)?]))
    }

    /// The caller's credentials for this vendor, and for no other.
    pub fn secrets(&self, arena: &Arena) -> Vec<(OsString, OsString)> {
        let has_password = self.base_url.as_ref().is_some_and(|url| url.contains('@'));
        let mut found = arena.passed_on(
            self.vendor
                .keys
                .iter()
                .copied()
                .chain(has_password.then_some(self.vendor.base_url_variable)),
        );
        // Headless, Codex reads only the first of its two names.
        if let (Preset::Codex, [(name, key)]) = (self.preset, &found.clone()[..])
            && name == "OPENAI_API_KEY"
        {
            found.push(("CODEX_API_KEY".into(), key.clone()));
        }
        found
    }

    /// Makes its fresh state folder.
    pub fn equip(&self, site: &Site<'_>) -> Result<(), Halt> {
        let home = site.root.enter(SESSION.as_ref())?;
        home.force_folder(self.vendor.state.1.as_ref())?;
        home.force_folder("tmp".as_ref())?;
        if let Some((path, content)) = self.vendor.settings {
            let (parent, name) = home.vacate(path.as_ref())?;
            parent.write_new(&name.to_string_lossy(), content.as_bytes())?;
        }
        Ok(())
    }

    pub fn configure(&self, enclosure: &mut Enclosure<'_, '_>) {
        let (variable, folder) = self.vendor.state;
        enclosure.set(variable, enclosure.inside.1.join(folder).components().as_path());
        self.vendor.variables.iter().for_each(|(name, value)| enclosure.set(name, value));
        self.base_url.iter().for_each(|url| enclosure.set(self.vendor.base_url_variable, url));
        // It goes without its helper programs when its state is beneath the temp folder.
        if self.preset == Preset::Codex && enclosure.inside.1.starts_with(enclosure.temp_folder()) {
            enclosure.set("TMPDIR", enclosure.inside.1.join("tmp"));
        }
        if self.preset == Preset::Claude {
            enclosure.set("CLAUDE_CODE_TMPDIR", enclosure.temp_folder());
            // Without this it refuses to skip its permission prompts as uid 0.
            if enclosure.is_confined() {
                enclosure.set("IS_SANDBOX", "1");
            }
        }
    }
}
