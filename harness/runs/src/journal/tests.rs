use proptest::prelude::*;
use testbay_base::fs::Dir;

use super::*;

fn secrets(value: &str) -> Secrets {
    Secrets::new(&SecretVariables {
        given: vec![("KEY".into(), value.into())],
        withheld: Vec::new(),
    })
}

fn message(text: &str) -> Event {
    Event::Message { text: text.to_owned() }
}

#[test]
fn old_unknown_and_torn_records_load_and_appending_goes_on() {
    let attempt = tempfile::tempdir().unwrap();
    let stored = "{\"type\":\"tool_finished\"}\n{\"version\":1,\"type\":\"later\",\"x\":1}\n{\"type\":\"mess";
    std::fs::write(attempt.path().join(FILE_NAME), stored).unwrap();

    Journal::open(attempt.path(), Secrets::default()).unwrap().add(&message("hi"), None).unwrap();

    let events: Vec<_> = read(&attempt).unwrap().into_iter().map(|record| record.event).collect();
    let old = Event::ToolFinished { id: String::new(), output: String::new(), is_error: false };
    assert_eq!(events, [old, Event::Unknown, message("hi")]);
}

#[test]
fn display_only_events_are_shown_and_not_stored() {
    let (attempt, shown) = (tempfile::tempdir().unwrap(), std::cell::RefCell::new(Vec::new()));
    let listener = |event: &Event| shown.borrow_mut().push(event.clone());
    let mut journal = Journal::open(attempt.path(), secrets("message")).unwrap();

    journal.add(&Event::TextDelta { text: "a".to_owned() }, Some(&listener)).unwrap();
    journal.add(&message("a message"), Some(&listener)).unwrap();

    assert_eq!(shown.borrow().len(), 2);
    assert_eq!(read(&attempt).unwrap()[0].event, message("a [redacted KEY]"));
    assert_eq!(read(&attempt).unwrap().len(), 1);
}

#[test]
fn a_secret_is_redacted_in_base64_at_any_alignment_and_over_several_lines() {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE};

    let key = "sk-~~~???>>>".repeat(9);
    let redact = |text: &str| secrets(&key).redact_text(text);
    for user in ["", "a:", "me:", "you:"] {
        for alphabet in [&STANDARD, &URL_SAFE] {
            let redacted = redact(&alphabet.encode(format!("{user}{key}\n")));
            assert!(redacted.replace("[redacted KEY]", "").len() <= 10, "{redacted}");
        }
    }
    let mut wrapped = STANDARD.encode(&key);
    wrapped.insert(76, '\n');
    assert_eq!(redact(&wrapped), "[redacted KEY]\n[redacted KEY]");
    assert_eq!(secrets("true").redact_text("dHJ1ZQ=="), "dHJ1ZQ==");
}

#[test]
fn a_secret_is_redacted_in_a_url_and_in_json() {
    for spelling in [
        "a%2Fb%20%22%C3%A9%26",
        "a/b%20%22%C3%A9%26",
        "a%2Fb+%22%C3%A9%26",
        r#"a/b \"é&"#,
        r#"a/b \"\u00e9&"#,
        r#"a\/b \"\u00e9&"#,
        r#"a/b \"é\u0026"#,
        r#"a/b \\\"\\u00e9&"#,
    ] {
        assert_eq!(secrets("a/b \"é&").redact_text(spelling), "[redacted KEY]", "{spelling}");
    }
}

#[test]
fn a_flood_keeps_its_start_and_its_end() {
    let attempt = tempfile::tempdir().unwrap();
    let dir = Dir::open(attempt.path()).unwrap();
    let mut log = Log::new(&dir, "out", &Secrets::default()).unwrap();
    log.add(b"first");
    (0..200).for_each(|_| drop(log.add(&[b'.'; 1 << 16])));
    log.add(b"last");

    assert!(log.finish().unwrap().ends_with(".last"));
    let kept = std::fs::read_to_string(attempt.path().join("logs/out")).unwrap();
    assert!(kept.starts_with("first.") && kept.ends_with(".last") && kept.len() < 5 << 20);
    assert!(kept.contains("[8650761 bytes left out]"));
}

proptest! {
    #![proptest_config(testbay_base::testkit::seeded(300))]

    #[test]
    fn damage_costs_a_journal_only_the_damaged_lines(text in testbay_base::testkit::mutated(r#"{"type":"plan","steps":[{"text":"a"}]}"#)) {
        let attempt = tempfile::tempdir().unwrap();
        std::fs::write(attempt.path().join(FILE_NAME), format!("{text}\n{{\"type\":\"truncated\"}}")).unwrap();
        prop_assert_eq!(read(&attempt).unwrap().pop().unwrap().event, Event::Truncated);
    }

    #[test]
    fn where_output_is_split_makes_no_difference(pieces in prop::collection::vec("[ab]{0,7}", 0..12)) {
        let given = vec![("A".into(), "abab".into()), ("B".into(), "ababba".into())];
        let secrets = Secrets::new(&SecretVariables { given, withheld: Vec::new() });
        let (mut pending, mut written) = (Vec::new(), Vec::new());
        for piece in &pieces {
            pending.extend(piece.bytes());
            written.extend(secrets.release(&mut pending));
        }
        written.extend(secrets.redact(pending));
        prop_assert_eq!(written, secrets.redact(pieces.concat().into_bytes()));
    }
}

#[test]
fn a_key_that_stayed_outside_is_masked_only_as_it_is_written() {
    let withheld = vec![("KEY".into(), "placeholder".into())];
    let secrets = Secrets::new(&SecretVariables { given: Vec::new(), withheld });
    assert_eq!(
        secrets.redact_text("placeholder cGxhY2Vob2xkZXI="),
        "[redacted KEY] cGxhY2Vob2xkZXI="
    );
}
