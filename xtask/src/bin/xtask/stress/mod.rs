//! Fault injection: kills at random moments, machine faults, and misbehaving agents.

mod agents;
mod environments;
mod evals;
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
}

impl Stress {
    pub fn run(&self) -> anyhow::Result<()> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let is_full = self.kills >= 1000;
        let result = kills::run(self.kills, &mut random)
            .and_then(|()| machine::run(self.kills.div_ceil(50), &mut random))
            .and_then(|()| agents::run(is_full));
        result.map_err(|error| error.context(format!("with --seed {}", self.seed)))
    }
}
