//! How `improve` divides a skill's cases and its trials between searching and confirming.

use testbay_base::tree::Checksum;

/// With fewer, a gain would rest on one or two cases.
pub const LEAST_CASES: usize = 6;
/// The search only ranks edits, so it may be wrong cheaply.
pub const SEARCH_REPETITIONS: u32 = 2;
/// For each arm. That confirms a gain from 30% to 80% nearly always, and still does after an earlier try.
const CONFIRMING_TRIALS: usize = 48;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Split {
    /// Positions among the cases.
    pub training: Vec<usize>,
    pub held_out: Vec<usize>,
}

impl Split {
    /// Each case is given as its prompt and a flag, and the halves get equally many cases with either flag. The order
    /// comes from the prompts' checksums, so only new cases change the split. Cases with the same prompt stay together.
    pub fn new(cases: &[(&str, bool)]) -> Self {
        let mut order = Vec::from_iter(0..cases.len());
        order.sort_by_cached_key(|case| {
            (cases[*case].1, Checksum::of(cases[*case].0.as_bytes()).hex())
        });
        let mut split = Self::default();
        for same in order.chunk_by(|a, b| cases[*a].0 == cases[*b].0) {
            let size = |half: &[usize]| {
                (half.iter().filter(|case| cases[**case].1 == cases[same[0]].1).count(), half.len())
            };
            let is_held_out = size(&split.held_out) <= size(&split.training);
            if is_held_out { &mut split.held_out } else { &mut split.training }.extend(same);
        }
        split
    }

    pub fn confirming_repetitions(&self) -> u32 {
        CONFIRMING_TRIALS.div_ceil(self.held_out.len().max(1)).clamp(3, 10) as u32
    }

    /// The most trials of a search of so many rounds, and those of the confirmation.
    pub fn trials(&self, rounds: u32) -> [usize; 2] {
        [
            self.training.len() * ((1 + rounds) * SEARCH_REPETITIONS) as usize,
            2 * self.held_out.len() * self.confirming_repetitions() as usize,
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::super::Verdict;
    use super::super::finding::{ErrorRates, Finding, Pair, Side};
    use super::super::simulation::Simulation;
    use super::super::stratified::extension_share;
    use super::*;

    const ROUNDS: u32 = 3;
    /// A case's chance of passing after an edit, from its chance before and whether the editor was shown it.
    type Editor = fn(f64, bool) -> f64;

    fn split(cases: usize) -> Split {
        let prompts = Vec::from_iter((0..cases).map(|case| case.to_string()));
        Split::new(&Vec::from_iter(prompts.iter().map(|prompt| (prompt.as_str(), false))))
    }

    fn is_confirmed(
        simulation: &mut Simulation,
        chances: &[f64],
        editor: Editor,
        tries: u32,
    ) -> bool {
        let (split, mut earlier_looks) = (split(chances.len()), 0);
        (0..tries).any(|_| {
            let mut passes = |editor: Editor| -> u32 {
                split
                    .training
                    .iter()
                    .map(|case| {
                        simulation
                            .count(editor(chances[*case], true), SEARCH_REPETITIONS, 0.0)
                            .passed
                    })
                    .sum()
            };
            let original = passes(|chance, _| chance);
            if (0..ROUNDS).all(|_| passes(editor) <= original) {
                return false;
            }
            let mut side = |chance: f64| {
                let passes =
                    (0..split.confirming_repetitions()).map(|_| simulation.uniform() < chance);
                Side { scored: passes.map(|passed| (passed, passed.into())).collect(), unscored: 0 }
            };
            let pairs = Vec::from_iter(split.held_out.iter().map(|case| Pair {
                baseline: side(chances[*case]),
                agent: side(editor(chances[*case], false)),
            }));
            let rates = ErrorRates::of_comparison(extension_share(earlier_looks), 1, pairs.iter());
            earlier_looks += 1;
            Finding::new(&Vec::from_iter(&pairs), rates).verdict == Verdict::Better
        })
    }

    /// skill-creator tries five versions three times on each case, and keeps the best on the held-out 40%.
    fn skill_creator_reports_a_gain(
        simulation: &mut Simulation,
        chances: &[f64],
        editor: Editor,
    ) -> bool {
        let held_out = &chances[..chances.len() * 2 / 5];
        let mut score = |editor: Editor| {
            held_out
                .iter()
                .filter(|chance| simulation.count(editor(**chance, false), 3, 0.0).passed >= 2)
                .count()
        };
        let original = score(|chance, _| chance);
        (0..4).any(|_| score(editor) > original)
    }

    #[test]
    fn only_a_true_gain_is_confirmed_however_often_it_is_tried() {
        let mut simulation = Simulation::new();
        let editors: [(&str, Editor, u32); 4] = [
            ("no change", |chance, _| chance, 1),
            ("learns the answers", |chance, is_shown| if is_shown { 1.0 } else { chance }, 1),
            ("no change, tried 10 times", |chance, _| chance, 10),
            ("30% to 80%", |_, _| 0.8, 1),
        ];
        for (name, editor, tries) in editors {
            let ours =
                simulation.share(|simulation| is_confirmed(simulation, &[0.3; 16], editor, tries));
            let theirs = simulation.share(|simulation| {
                (0..tries).any(|_| skill_creator_reports_a_gain(simulation, &[0.3; 16], editor))
            });
            println!("{name}: {ours}, and by skill-creator's rule {theirs}");
            assert!(
                if editor(0.3, false) > 0.3 { ours >= 0.9 } else { ours <= 0.05 },
                "{name}: {ours}"
            );
        }
        assert!(split(16).trials(ROUNDS).iter().sum::<usize>() <= 300);
    }

    #[test]
    fn both_halves_get_each_kind_and_no_prompt_is_in_both() {
        let cases =
            [("a", true), ("b", true), ("c", false), ("d", false), ("e", false), ("e", false)];
        let Split { training, held_out } = Split::new(&cases);
        assert!(
            [&training, &held_out].iter().all(|half| half.iter().any(|case| cases[*case].1)
                && half.contains(&4) == half.contains(&5))
        );
        assert_eq!(training.len() + held_out.len(), cases.len());
    }
}
