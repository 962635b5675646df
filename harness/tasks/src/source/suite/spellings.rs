//! The exact spellings that JSON suites use. No one program reads these files, so each key has several.
//!
//! A spelling is here only if it means one thing wherever it is used. Nothing is guessed from the words in a name.

// The file.
#[rustfmt::skip]
pub(super) const LIST: &[&str] = &[
    "evals", "cases", "test_cases", "testCases", "tests", "scenarios", "evaluations", "queries",
    "prompts", "eval_cases", "evalCases", "behavior_evals", "trigger_evals",
];
pub(super) const SKILL: &[&str] = &["skill_name", "skill", "skillName"];
/// These describe the file to people, or set a target for the whole suite, and cannot change the verdict on a case.
#[rustfmt::skip]
pub(super) const FILE_LABELS: &[&str] = &[
    "schema", "schema_version", "schemaVersion", "version", "description", "scope",
    "scope_note", "notes", "note", "comment", "name", "title", "metadata", "purpose", "summary",
    "created", "created_at", "updated", "updated_at", "last_updated", "last_reviewed", "date",
    "generated_by", "generated_on", "generated_at", "owner", "author", "maintainer", "license",
    "suite", "suite_name", "test_suite", "scenario_name", "eval_name", "eval_type",
    "eval_version", "skill_version", "skill_description", "skill_path", "skill_number",
    "source", "source_book", "source_language", "language", "category", "tags",
    "projection_files", "pass_threshold", "minimum_pass_rate", "ship_threshold_note",
    "status", "pass_rate", "pass_summary", "pass_rate_breakdown", "benchmark_summary",
    "benchmark_history", "self_evaluation_note", "darwin_compatible", "discipline", "changelog",
    "groups", "decision_labels", "backlink", "review_policy", "adapter_contract", "eval_contract",
    "minimum_scenarios", "routing_test_ids", "source_manifest_sha256",
];

// A case.
pub(super) const ID: &[&str] = &["id", "eval_id", "name", "eval_name", "slug", "case_id"];
pub(super) const TITLE: &[&str] = &["eval_name", "name", "title"];
/// `input` is the prompt only where no other of these is.
#[rustfmt::skip]
pub(super) const PROMPT: &[&str] = &[
    "prompt", "question", "task", "query", "user_prompt", "user_message", "user_input",
    "user_request", "user_query", "input",
];
pub(super) const FOLLOW_UPS: &[&str] = &["follow_ups", "follow_up_prompts", "follow_up"];
pub(super) const FILES: &[&str] = &["files", "input_files"];
pub(super) const FIXTURE: &[&str] = &["fixture", "fixtures", "fixture_dir", "fixture_path"];
pub(super) const SETUP: &[&str] = &["setup", "setup_script", "setup_command", "setup_commands"];
pub(super) const VARIABLES: &[&str] = &["variables", "env", "env_vars"];
/// These, and the three above, say what a case is supplied with.
pub(super) const SUPPLIES: &[&str] =
    &["git", "git_init", "network", "commands", "user", "user_turns", "invoke"];
/// A description of a good result.
#[rustfmt::skip]
pub(super) const REFERENCE: &[&str] = &[
    "expected_output", "ground_truth", "expectedOutput", "expected", "expected_outcome",
    "expected_result", "expected_answer", "reference_answer", "expected_outputs",
    "expected_response",
];
#[rustfmt::skip]
pub(super) const ASSERTIONS: &[&str] = &[
    "assertions", "expectations", "expected_behavior", "expected_behaviors",
    "expected_behaviour", "expected_behaviours", "expectedBehavior", "expectation", "criteria",
    "success_criteria", "acceptance_criteria", "evaluation_criteria", "grading_criteria",
    "pass_criteria", "checks", "manual_checks", "rubric", "judge", "must", "must_have",
];
/// Things that must not happen.
#[rustfmt::skip]
pub(super) const PROHIBITIONS: &[&str] = &[
    "must_not", "should_not", "forbidden", "forbidden_behavior", "forbidden_behaviors",
    "anti_patterns", "negative_assertions", "anti_expectations", "must_not_have",
];
/// Lists that the reply is held to, each with the type of its items.
pub(super) const REPLY_LISTS: [(&str, &str); 7] = [
    ("must_contain", "contains"),
    ("should_contain", "contains"),
    ("expected_output_contains", "contains"),
    ("must_not_contain", "not_contains"),
    ("should_not_contain", "not_contains"),
    ("required_regex", "regex"),
    ("forbidden_regex", "not_regex"),
];

/// Every key of a case that holds things to check.
pub(super) fn check_lists() -> Vec<&'static str> {
    [ASSERTIONS, PROHIBITIONS, &REPLY_LISTS.map(|(key, _)| key)].concat()
}

#[rustfmt::skip]
pub(super) const SHOULD_TRIGGER: &[&str] = &[
    "should_trigger", "shouldTrigger", "should_activate", "should_fire", "should_invoke",
    "expected_activation", "expected_trigger", "expect_trigger",
];
pub(super) const TRIGGERING_QUERIES: &[&str] =
    &["should_trigger", "should_trigger_queries", "should_trigger_prompts"];
pub(super) const OTHER_QUERIES: &[&str] =
    &["should_not_trigger", "should_not_trigger_queries", "should_not_trigger_prompts"];
/// These describe a case to people. `trap` gives the answer away, so not even the judge sees it.
#[rustfmt::skip]
pub(super) const CASE_LABELS: &[&str] = &[
    "description", "trap", "case_set", "category", "categories", "tags", "labels", "notes",
    "note", "comment", "reason", "reasoning", "rationale", "why", "why_this_one", "purpose",
    "intent", "focus", "summary", "difficulty", "complexity", "priority", "severity",
    "critical", "type", "kind", "case_type", "test_type", "prompt_type", "scenario_type",
    "query_mode", "failure_mode", "edge_case_dimensions", "trigger_keywords", "triggers", "ambiguity_level",
    "area", "topic", "domain", "subject", "group", "suite", "scope", "split", "lang",
    "language", "locale", "rule_id", "source", "owner", "author", "metadata",
    "boundary_with", "competing_skill", "explanation", "golden", "pair_id", "source_id",
];
/// A file whose cases have one of these holds an earlier run's results.
pub(super) const RESULTS: &[&str] =
    &["trigger_rate", "triggered", "passed", "actual", "actual_output"];

// An assertion.
#[rustfmt::skip]
pub(super) const SENTENCE: &[&str] = &[
    "text", "assertion", "criterion", "criteria", "expectation", "statement", "rubric", "check",
    "description",
];
pub(super) const TYPE: &[&str] = &["type", "kind", "check", "method"];
pub(super) const PATTERN: &[&str] = &["pattern", "regex", "patterns", "content_pattern"];
#[rustfmt::skip]
pub(super) const VALUE: &[&str] = &[
    "value", "values", "phrase", "phrases", "substring", "needle", "keywords", "expected",
    "contains",
];
pub(super) const PATH: &[&str] = &["path", "paths", "file", "file_path", "filename", "glob"];
#[rustfmt::skip]
pub(super) const ASSERTION_LABELS: &[&str] = &[
    "id", "name", "label", "trap", "category", "tags", "note", "notes", "comment", "reason",
    "rationale", "why", "severity", "priority", "critical", "passed", "evidence",
];
/// With one of these, a sentence says what must not happen.
pub(super) const PROHIBITION_TYPES: &[&str] =
    &["forbidden", "prohibited", "prohibition", "anti_pattern"];

/// Beside an exact test, one of these may negate it.
pub(super) const NEGATIVE_LABELS: &[&str] =
    &["negative", "negative_assertion", "absent", "absence", "not"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Type(pub Subject, pub Operand, pub Sense);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Reply,
    /// That a file exists, and has some content if any is given.
    File,
    FileText,
    Tool,
    Command,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Text,
    /// Text in any letter case.
    Caseless,
    Pattern,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Sense {
    /// Every value.
    Wanted,
    AnyOf,
    /// No value.
    Forbidden,
}

use {Operand::*, Sense::*, Subject::*};

#[rustfmt::skip]
const TYPES: &[(Type, &[&str])] = &[
    (Type(Reply, Text, Wanted), &[
        "contains", "contain", "includes", "include", "contains_phrase", "contains_text",
        "contains_string", "content_contains", "output_contains", "response_contains",
        "text_contains", "string_contains", "stdout_contains", "must_contain", "should_contain",
        "must_include", "output_includes", "substring", "phrase", "keyword", "keywords",
        "contains_all", "includes_all",
    ]),
    (Type(Reply, Text, AnyOf), &[
        "contains_any", "includes_any", "contains_one_of", "output_contains_any",
    ]),
    (Type(Reply, Text, Forbidden), &[
        "not_contains", "not_contain", "does_not_contain", "not_contains_phrase",
        "not_contains_text", "content_not_contains", "output_not_contains",
        "response_not_contains", "text_not_contains", "must_not_contain", "should_not_contain",
        "must_not_include", "not_includes", "does_not_include", "excludes", "contains_none",
        "not_contains_any",
    ]),
    (Type(Reply, Caseless, Wanted), &[
        "icontains", "icontains_all",
    ]),
    (Type(Reply, Caseless, AnyOf), &[
        "icontains_any",
    ]),
    (Type(Reply, Caseless, Forbidden), &[
        "not_icontains",
    ]),
    (Type(Reply, Pattern, Wanted), &[
        "regex", "regexp", "pattern", "match", "matches", "content", "regex_match",
        "matches_regex", "matches_pattern", "pattern_match", "contains_pattern",
        "contains_regex", "content_regex", "output_regex", "output_matches", "response_matches",
        "must_match",
    ]),
    (Type(Reply, Pattern, AnyOf), &[
        "matches_any", "regex_any",
    ]),
    (Type(Reply, Pattern, Forbidden), &[
        "not_regex", "not_pattern", "not_match", "not_matches", "regex_not_match",
        "regex_absent", "not_contains_pattern", "not_contains_regex", "output_not_matches",
        "must_not_match", "must_not", "should_not", "not_content",
    ]),
    (Type(File, Text, Wanted), &[
        "file", "file_exists", "files_exist", "file_created", "file_present", "path_exists",
        "dir_exists", "directory_exists", "folder_exists", "file_matches_glob", "glob_exists",
    ]),
    (Type(File, Text, AnyOf), &[
        "file_exists_any", "any_file_exists",
    ]),
    (Type(File, Text, Forbidden), &[
        "file_not_exists", "file_not_exist", "not_file_exists", "file_does_not_exist",
        "file_not_created", "file_absent", "no_file", "not_file", "path_not_exists",
        "dir_not_exists",
    ]),
    (Type(FileText, Text, Wanted), &[
        "file_contains", "file_includes", "file_content", "file_content_contains",
        "file_contains_all",
    ]),
    (Type(FileText, Text, AnyOf), &[
        "file_contains_any",
    ]),
    (Type(FileText, Text, Forbidden), &[
        "file_not_contains", "not_file_contains", "file_does_not_contain",
    ]),
    (Type(FileText, Pattern, Wanted), &[
        "file_matches", "file_regex", "file_pattern", "file_contains_pattern",
        "file_contains_regex",
    ]),
    (Type(FileText, Pattern, Forbidden), &[
        "file_not_matches", "file_not_regex",
    ]),
    (Type(Tool, Pattern, Wanted), &[
        "tool", "tool_use", "tool_used", "tool_call", "tool_called",
    ]),
    (Type(Tool, Pattern, Forbidden), &[
        "tool_not_used", "tool_not_called", "not_tool", "not_tool_use", "not_tool_used",
        "no_tool_call", "no_tool_use",
    ]),
    (Type(Command, Text, Wanted), &[
        "command", "cmd", "shell", "command_succeeds", "command_passes", "command_success",
        "command_exit_code",
    ]),
];

/// `file-exists`, `fileExists` and `File Exists` are all `file_exists`.
pub(super) fn normal(name: &str) -> String {
    heck::ToSnakeCase::to_snake_case(name)
}

impl Type {
    pub fn named(name: &str) -> Option<Self> {
        let name = normal(name);
        TYPES.iter().find(|(_, names)| names.contains(&&*name)).map(|(found, _)| *found)
    }
}
