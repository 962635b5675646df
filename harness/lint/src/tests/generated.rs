//! Properties that hold for any input. Set `PROPTEST_CASES` and `PROPTEST_RNG_SEED` to fuzz.

use proptest::prelude::*;
use testbay_base::testkit::seeded;
use testbay_base::text::Decoded;

use super::lint_bytes;
use crate::rules;
use crate::source::{facts, facts_of_excerpt, facts_of_whole};
use crate::syntax::{Dialect, Language};

const TOKENS: &[&str] = &[
    "```",
    "```sh\n",
    "```python\n",
    "```js\n",
    "````md\n",
    "~~~\n",
    "`",
    "``",
    "\n",
    "\n",
    "\n\n",
    "\r\n",
    "\r",
    "\t",
    " ",
    " ",
    "    ",
    "> ",
    "- ",
    "1. ",
    "# ",
    "---\n",
    "|",
    "|-|\n",
    "hooks:\n",
    "command: ",
    "!",
    "$ ",
    "\\",
    "\\\n",
    "<a b>",
    "<",
    ">",
    "<!--",
    "-->",
    "{a}",
    "{{",
    "}}",
    "\"",
    "'",
    "'''",
    "(",
    ")",
    "$(",
    "${",
    "}",
    "[ ",
    " ]",
    ";",
    " && ",
    " || ",
    "<<E\n",
    "\nE\n",
    "é",
    "😀",
    "\u{202e}",
    "\0",
    "mktemp",
    "mktemp -d",
    " -t ",
    "a.XXX",
    "XXXXXX",
    "/tmp/",
    "/tmp/a",
    "${TMPDIR:-/tmp}/",
    "-$(id -u)",
    "$$",
    "r=",
    "$r",
    "mkdir -p ",
    "install -d -m 700 ",
    "cd ",
    "sh -c ",
    "if ",
    "then ",
    "fi",
    "f() { ",
    "Write it to ",
    "open(",
    ", 'w')",
    "os.tmpdir()",
    " + ",
    "//",
    "# testbay: ignore[",
    "shared-root]",
];

fn documents() -> impl Strategy<Value = Vec<u8>> {
    let token = prop_oneof![30 => prop::sample::select(TOKENS).prop_map(Vec::from), 1 => any::<[u8; 1]>().prop_map(Vec::from)];
    prop::collection::vec(token, 0..60).prop_map(|tokens| tokens.concat())
}

/// Whole statements, so that scripts made of them parse.
fn statements(language: Language) -> &'static [&'static str] {
    match language {
        Language::Shell => &[
            "set -e",
            "T=$(mktemp -d a.XXXXXX)",
            "T=$(mktemp) || stop",
            "stop() {\n  exit 1\n}",
            "U=$T/x",
            "cd \"$U\"",
            "[ -n \"$T\" ] || exit",
            "B=/tmp",
            "if x; then\n  id=$(uuidgen)\nfi",
            "echo > $B/a-$id",
            "cat <<E\nmktemp\nE",
            "echo 'a\nmktemp\n'",
            "# mktemp",
            "other=1",
            "if [ -z \"$T\" ]; then\n  stop\nfi",
            "cat \"$T\"",
            "enter() {\n  cd \"$1\"\n}",
            "enter \"$T\"",
            "[ $? = 0 ] || exit",
            "case $1 in\n  a)\n    x\n    cd \"$T\"\n    ;;\n  *) y ;;\nesac",
            "if [ -z \"$T\" ]; then\n  x\n  exit\nfi",
            "if x; then\nmktemp\nfi",
            "P=/tmp/p.txt",
            "cat $P",
        ],
        Language::Python => &[
            "B = tempfile.gettempdir()",
            "def base():\n    return B",
            "def f():\n    open(base() + '/a.txt', 'w')",
            "n = uuid.uuid4()",
            "P = (\n    f'{B}/{n}.txt'\n)",
            "os.stat(P)",
            "X = '''\nsave('/tmp/a.txt')\n'''",
            "# /tmp/a",
            "def g():\n    return 1",
        ],
        _ => &[
            "const B = os.tmpdir();",
            "function base() {\n  return B;\n}",
            "save(`${base()}/a.txt`);",
            "const n = randomUUID();",
            "const P = join(\n  B,\n  n,\n);",
            "readFileSync(P);",
            "const X = `\nsave('/tmp/a.txt')\n`;",
            "/*\nsave('/tmp/b')\n*/",
            "x = /['`]/;",
        ],
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn every_span_is_inside_its_file(bytes in documents(), language in prop::sample::select(&[
        Language::Markdown, Language::Markdown, Language::Shell, Language::Python, Language::TypeScript,
    ][..])) {
        let text = Decoded::new(&bytes).text;
        let dialect = Dialect { language, is_template: false };
        for facts in facts(&text, dialect).into_iter().chain(facts_of_excerpt(&text, dialect)) {
            for violation in rules::check(&facts) {
                prop_assert!(text.get(violation.span.clone()).is_some(), "{violation:?}");
            }
        }
    }

    #[test]
    fn fixing_keeps_the_lines_and_is_idempotent(bytes in documents(), name in prop::sample::select(&["a.md", "a.sh"][..])) {
        if let Ok((_, once)) = lint_bytes(name, &bytes) {
            let line_ends = |bytes: &[u8]| bytes.iter().filter(|byte| b"\r\n".contains(byte)).count();
            prop_assert_eq!(line_ends(&once), line_ends(&bytes));
            let twice = lint_bytes(name, &once).map_or(once.clone(), |(_, fixed)| fixed);
            prop_assert_eq!(String::from_utf8_lossy(&twice), String::from_utf8_lossy(&once));
        }
    }

    #[test]
    fn an_excerpt_gives_the_same_findings_as_the_whole(
        (language, chosen) in prop::sample::select(&[Language::Shell, Language::Python, Language::JavaScript][..])
            .prop_flat_map(|language| (Just(language), prop::collection::vec(prop::sample::select(statements(language)), 0..12)))
    ) {
        let (text, dialect) = (chosen.join("\n"), Dialect { language, is_template: false });
        let summary = |facts| rules::check(&facts).into_iter().map(|v| (v.rule, v.span, v.message)).collect::<Vec<_>>();
        if let Some(excerpted) = facts_of_excerpt(&text, dialect) {
            prop_assert_eq!(summary(excerpted), summary(facts_of_whole(&text, dialect).unwrap()), "{}", text);
        }
    }
}
