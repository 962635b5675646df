//! What holds for a file in any language: suppressions, encodings, fixes and limits.

use super::{check, findings, lint_bytes};

#[test]
fn suppressions() {
    check(
        "a.sh",
        "",
        &[
            "date > /tmp/a # testbay: ignore[predictable-path] the kiosk reads it",
            "# testbay: ignore[predictable-path, mktemp-ignores-tmpdir]\nmktemp \\\n  > /tmp/a",
            "date > /tmp/a\n# testbay: ignore-file[predictable-path]\ndate > /tmp/b",
        ],
    );
    check("a.js", "", &["// testbay: ignore[predictable-path]\nsave('/tmp/a.txt')"]);
    check(
        "a.md",
        "",
        &[
            "<!-- testbay: ignore[predictable-path] -->\n\n```sh\ntrue\ndate > /tmp/a\n```",
            "Write `# testbay: ignore[shared-root]` after it.",
        ],
    );
    check("a.sh", "predictable-path", &["echo '# testbay: ignore[predictable-path]' > /tmp/a"]);
    check(
        "a.sh",
        "predictable-path unused-suppression",
        &[
            "date > /tmp/a # testbay: ignore[shared-root]",
            "date > /tmp/a # testbay: ignore",
            "date > /tmp/a # testbay: ignore[predictable-paht]",
        ],
    );
}

#[test]
fn every_encoding_gives_the_same_place_and_only_utf8_is_fixed() {
    let document = |call: &str| format!("é\r\n\r\n- ```sh\r\n  é=1; d=$({call})\r\n  ```\r\n");
    let encodings: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| text.replace("\r\n", "\r").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.chars().map(|latin1| latin1 as u8).collect(),
    ];
    for (index, encode) in encodings.into_iter().enumerate() {
        let (found, fixed) = lint_bytes("a.md", &encode(&document("mktemp -d"))).unwrap();
        assert_eq!(found.iter().map(|f| (f.line, f.column)).collect::<Vec<_>>(), [(4, 12)]);
        let is_utf8 = index < 3;
        assert_eq!((found[0].fixable, found[0].help.contains("as UTF-8")), (is_utf8, !is_utf8));
        let call = if is_utf8 { "mktemp -d \"${TMPDIR:-/tmp}/tmp.XXXXXX\"" } else { "mktemp -d" };
        assert_eq!(fixed, encode(&document(call)));
    }
}

#[test]
fn only_safe_rewrites_are_offered() {
    for call in [
        "mktemp -t h-XXXXXX.md",
        "TMPDIR=$PWD mktemp -d",
        "mktemp /tmp/job.XXXXXX; rm /tmp/job.*",
        "mktemp /tmp/tool/a.XXXXXX",
        "mktemp /var/tmp/a.XXXXXX",
        "sh -c \"mktemp -d\"",
        "install -d -m 755 /tmp/a-$$",
    ] {
        let found = findings("a.sh", call);
        assert!(!found.is_empty() && found.iter().all(|finding| !finding.fixable), "{call}");
    }
}

#[test]
fn deep_nesting_is_skipped_and_long_chains_are_not() {
    let nested = |open: &str, inner: &str, close: &str| {
        format!("{}{inner}{}", open.repeat(5000), close.repeat(5000))
    };
    for (name, text) in [
        ("a.sh", nested("echo $(", "mktemp", ")")),
        ("a.sh", nested("{ ", "mktemp;", " };")),
        ("a.py", nested("f(", "'/tmp/a'", ")")),
        ("a.js", nested("[", "'/tmp/a'", "]")),
    ] {
        assert!(lint_bytes(name, text.as_bytes()).unwrap_err().contains("limit"), "{name}");
    }
    check("a.sh", "predictable-path", &[&format!("{} date > /tmp/a", "true &&".repeat(5000))]);
    check("a.md", "predictable-path", &[&nested("> ", "Write `/tmp/a.md`.", "")]);
}

#[test]
fn a_value_that_doubles_stays_small() {
    let doubled = findings("a.sh", &format!("a=/tmp/x\n{}mkdir $a", "a=$a$a\n".repeat(1000)));
    assert_eq!(doubled.len(), 1);
}

#[test]
fn a_guard_too_complex_to_follow_is_reported_as_skipped() {
    let script: String =
        (0..400).map(|n| format!("r{n}=/tmp/x{n}-$(id -u); mkdir $r{n}\n")).collect();
    assert!(lint_bytes("a.sh", script.as_bytes()).unwrap_err().contains("limit"));
}
