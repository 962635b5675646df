use crate::facts::Facts;
use crate::rule::Rule;
use crate::violation::Violation;

manual! {
    /// A path in one person's home folder.
    ///
    /// It exists on its author's machine alone. Names that stand for anyone, such as `/Users/you`, service
    /// accounts such as `/home/runner`, comments and sample output are not reported.
    ///
    /// Bad:
    ///
    /// ```sh
    /// cd /Users/mreyes/code/notes
    /// ```
    ///
    /// Good:
    ///
    /// ```sh
    /// cd ~/code/notes
    /// ```
}

pub(super) fn check(facts: &Facts, found: &mut Vec<Violation>) {
    for home in &facts.skill.home_folders {
        let message = format!("`{}` is one person's home folder", home.name);
        let help = "start from `~` or the skill's own folder, or take the path from a variable";
        found.push(Violation {
            cause: Some(home.name.clone()),
            ..Violation::new(Rule::HomeFolder, &home.span, message, help)
        });
    }
}
