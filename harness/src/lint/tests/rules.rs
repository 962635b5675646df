//! Each rule against its own manual.

use super::findings;
use crate::lint::Rule;

fn example(manual: &str, label: &str) -> Option<String> {
    let fence = manual.split_once(label)?.1.split_once("```sh\n")?.1;
    Some(fence.split_once("```")?.0.to_owned())
}

#[test]
fn bad_examples_are_found_and_good_ones_are_not() {
    let configured = [Rule::HelperCopy, Rule::Contract];
    for rule in Rule::ALL.iter().filter(|rule| !configured.contains(rule)) {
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
