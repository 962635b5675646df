use serde_json::json;
use testbay_base::text::printable;
use testbay_sandbox as sandbox;
use testbay_sandbox::{Backend, Host, Network};

use super::policy::PolicyFlags;
use crate::exit::{Exit, Outcome};
use crate::options::confinement::BackendName;
use crate::ui::{BAD, Ui};

/// Print the resolved policy
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  testbay sandbox explain --profile remote\n  testbay sandbox explain --backend landlock"
)]
pub(crate) struct Explain {
    #[command(flatten)]
    flags: PolicyFlags,
    /// Print what this back end would be given instead
    #[arg(long, value_enum)]
    backend: Option<BackendName>,
}

impl Explain {
    pub fn run(self, host: &Host, ui: &Ui) -> Outcome {
        let backend = self
            .backend
            .map_or_else(|| Backend::detect(host).unwrap_or(Backend::preferred()), Backend::from);
        let plan = self.flags.policy(host, ui)?.resolve(host, backend)?;
        let description = plan.describe()?;
        let notes = [plan.notes(), &description.notes].concat();
        let result = json!({
            "backend": backend,
            "workspace": plan.workspace().to_string_lossy(),
            "network": plan.network(),
            "rules": plan.rules().collect::<Vec<_>>(),
            "backend_input": description.lines,
            "not_enforced": description.gaps,
            "notes": notes,
        });
        ui.result(&result, || {
            let mut lines = description.lines.clone();
            if self.backend.is_none() {
                lines = vec![
                    format!("back end   {backend}"),
                    format!(
                        "network    {}\n",
                        if plan.network() == Network::All { "all" } else { "none" }
                    ),
                ];
                let rules = plan.rules().filter(|rule| rule.origin != sandbox::Origin::Device);
                lines.extend(rules.map(|rule| {
                    format!(
                        "{:<10} {}  ({})",
                        rule.access,
                        printable(&rule.path.to_string_lossy()),
                        rule.origin.reason()
                    )
                }));
            }
            lines.push(String::new());
            lines.extend(
                description.gaps.iter().map(|gap| format!("{BAD}not enforced{BAD:#}: {gap}")),
            );
            lines.extend(notes.iter().map(|note| format!("note: {}", printable(note))));
            lines.join("\n") + "\n"
        })?;
        Ok(Exit::SUCCESS)
    }
}
