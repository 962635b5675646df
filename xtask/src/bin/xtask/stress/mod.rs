//! Fault injection: kills at random moments, machine faults, and misbehaving agents.

mod agents;
mod environments;
mod evals;
mod keys;
mod kills;
mod machine;

#[derive(clap::Args)]
pub struct Stress {
    /// Decides every random choice
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many kills must land; the other faults scale with it
    #[arg(long, default_value_t = 1000)]
    kills: usize,
    /// Instead, run this skill's evals through four vendors' agents, stop them 50 times, and look for secrets
    #[arg(long, value_name = "SKILL")]
    keys: Option<std::path::PathBuf>,
}

impl Stress {
    pub fn run(&self) -> anyhow::Result<()> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        if let Some(skill) = &self.keys {
            return keys::run(skill, &mut random);
        }
        let is_full = self.kills >= 1000;
        let result = kills::run(self.kills, &mut random)
            .and_then(|()| machine::run(self.kills.div_ceil(50), &mut random))
            .and_then(|()| agents::run(is_full));
        result.map_err(|error| error.context(format!("with --seed {}", self.seed)))
    }
}
