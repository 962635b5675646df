use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A file of evals that does not parse, or that names an input which is missing.
    ///
    /// It covers `evals.json`, trigger sets and plugin cases. `testbay run --dry-run` also lists what else would keep
    /// a case from running.
    ///
    /// Bad:
    ///
    /// ```json
    /// {"evals": [{"id": 1, "prompt": "Fill it in.", "expectations": ["It is filled."], "files": ["gone.pdf"]}]}
    /// ```
    ///
    /// Good:
    ///
    /// ```json
    /// {"evals": [{"id": 1, "prompt": "Fill it in.", "expectations": ["It is filled."], "files": ["evals/form.pdf"]}]}
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for fault in &facts.skill.suite_faults {
        found.push(Violation::new(Rule::BrokenEvals, &fault.span, &fault.message, fault.help));
    }
}
