//! The text of a task's tests, which tells whose a test is, and whether its author expects it to fail.

use std::collections::HashSet;

use testbay_tasks::workspace::Part;

use super::CheckContext;
use crate::attempt::AttemptError;
use crate::grade::source_text::{self, SourceFile, words};

pub(super) struct TestSources {
    /// The check's hidden files, or if it has none, those that the task starts with.
    task_files: Vec<SourceFile>,
    /// What the solution adds or changes, and its `solve`.
    solution_files: Vec<SourceFile>,
}

impl TestSources {
    pub fn read(context: CheckContext<'_>) -> Result<Self, AttemptError> {
        let (task, attempt) = (context.attempt.task, context.attempt);
        let hidden = task.part(Part::Check(context.index)).filter(|files| !files.tree().is_empty());
        let task_files = source_text::read(
            hidden.unwrap_or(task.workspace()),
            |_| true,
            attempt.folders,
            attempt.monitor,
        )?;
        let mut solution_files = Vec::new();
        if let Some(solution) = task.part(Part::Solution) {
            let is_changed =
                |path: &str| task.workspace().tree().get(path) != solution.tree().get(path);
            solution_files =
                source_text::read(solution, is_changed, attempt.folders, attempt.monitor)?;
        }
        solution_files.extend(
            task.config.solve.iter().map(|script| SourceFile::new(String::new(), script.clone())),
        );
        Ok(Self { task_files, solution_files })
    }

    /// Whether only the solution has this test, so that other right answers need not.
    pub fn is_solutions_own(&self, test: &str) -> bool {
        let test = test.split('[').next().unwrap_or(test);
        let is_task_file =
            |file: &SourceFile| self.task_files.iter().any(|other| other.path == file.path);
        // A doctest's name starts with its file, and a pytest case's with its module.
        let is_named_after = |file: &SourceFile| {
            let module =
                file.path.strip_suffix(".py").map(|path| format!("{}::", path.replace('/', ".")));
            test.starts_with(&format!("{} - ", file.path))
                || (!is_task_file(file) && module.is_some_and(|module| test.starts_with(&module)))
        };
        if self.solution_files.iter().any(is_named_after) {
            return true;
        }
        // `node --test` gives every case the class `test`.
        let wanted: HashSet<&str> = words(test.strip_prefix("test::").unwrap_or(test)).collect();
        let defines = |file: &SourceFile| wanted.iter().all(|word| file.has_word(word));
        self.solution_files.iter().any(defines) && !self.task_files.iter().any(defines)
    }

    /// Whether a Python test is marked as an expected failure, between its `def` and the one before.
    pub fn is_expected_to_fail(&self, test: &str) -> bool {
        let name = test.split('[').next().unwrap_or(test).rsplit("::").next().unwrap_or(test);
        let definition = format!("def {name}(");
        self.task_files.iter().filter_map(|file| file.text.split_once(&definition)).any(
            |(before, _)| {
                let markers = before.rsplit("def ").next().unwrap_or(before);
                markers.contains("mark.xfail") || markers.contains("expectedFailure")
            },
        )
    }

    /// Node counts any file in a `test` folder as a test.
    pub fn solution_may_add_tests(&self) -> bool {
        let is_test =
            |file: &SourceFile| file.path.contains("test") || file.text.contains("node:test");
        self.solution_files.iter().any(is_test)
    }

    /// Whether the file of this name has tests for Node's runner, and is not a plain script or a helper.
    pub fn declares_node_tests(&self, name: &str) -> bool {
        self.task_files.iter().any(|file| {
            file.path.rsplit('/').next() == Some(name) && file.text.contains("node:test")
        })
    }
}
