use proptest::prelude::*;
use testbay_base::fs::Dir;

use super::*;

fn secrets(value: &str) -> Secrets {
    Secrets::new(&[("KEY".into(), value.into())])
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
        let secrets = Secrets::new(&[("A".into(), "abab".into()), ("B".into(), "ababba".into())]);
        let (mut pending, mut written) = (Vec::new(), Vec::new());
        for piece in &pieces {
            pending.extend(piece.bytes());
            written.extend(secrets.release(&mut pending));
        }
        written.extend(secrets.redact(pending));
        prop_assert_eq!(written, secrets.redact(pieces.concat().into_bytes()));
    }
}
