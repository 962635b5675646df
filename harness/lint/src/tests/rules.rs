//! Each rule against its own manual.

use super::findings;
use crate::{Rule, Scope};

fn example(manual: &str, label: &str) -> Option<String> {
    let fence = manual.split_once(label)?.1.split_once("```sh\n")?.1;
    Some(fence.split_once("```")?.0.to_owned())
}

#[test]
fn bad_examples_are_found_and_good_ones_are_not() {
    // The others need settings or files around them, and are tested end to end.
    let configured = [Rule::HelperCopy, Rule::Contract, Rule::LostVariable];
    for rule in
        Rule::ALL.iter().filter(|rule| Scope::TempFiles.has(**rule) && !configured.contains(rule))
    {
        let manual = rule.manual();
        let found = |label: &str| {
            findings("a.sh", &example(&manual, label).unwrap())
                .into_iter()
                .map(|f| f.rule)
                .collect::<Vec<_>>()
        };
        assert_eq!(found("\nBad"), [*rule]);
        assert_eq!(found("\nGood"), [], "{rule}");
    }
}
