//! Corners of commands in which Redis's answer is not the obvious one.

use kermes::{Store, Value};

/// The reply to the last of these commands, on a new store.
fn last_reply(lines: &[&str]) -> Value {
    let mut session = Store::new().session();
    let replies = lines.iter().map(|line| session.call(&line.split(' ').collect::<Vec<_>>()));
    replies.fold(Value::Null, |_, reply| reply.unwrap_or_else(Value::Error))
}

fn error(text: &'static str) -> Value {
    Value::Error(kermes::Error::new(text))
}

#[test]
fn nx_and_xx_may_follow_a_comparison_but_not_come_before_one() {
    assert_eq!(last_reply(&["SET k a", "SET k b IFEQ a XX"]), Value::Status("OK".into()));
    assert_eq!(last_reply(&["SET k a", "SET k b IFEQ a NX"]), Value::Null);
    assert_eq!(last_reply(&["SET k a", "SET k b IFNE a XX"]), Value::Null);
    assert_eq!(last_reply(&["SET k b XX IFEQ a"]), error("ERR syntax error"));
}

#[test]
fn increx_reports_a_bad_increment_before_a_later_syntax_error() {
    assert_eq!(last_reply(&["INCREX k BYFLOAT LBOUND 2.5"]), error("ERR Increment is not a valid float"));
}

#[test]
fn increx_refuses_what_would_leave_the_finite_numbers() {
    for bound in ["LBOUND inf", "UBOUND -inf"] {
        let reply = last_reply(&[&format!("INCREX k BYFLOAT 1 {bound}")]);
        assert_eq!(reply, error("ERR LBOUND can't be greater than UBOUND"));
    }
    let saturated = last_reply(&["INCREX k BYFLOAT 1 LBOUND inf UBOUND inf SATURATE"]);
    assert_eq!(saturated, error("ERR applied increment would be Infinity"));
    assert_eq!(last_reply(&["SET k inf", "INCREX k BYFLOAT 1"]), error("ERR value cannot be Infinity"));
}

#[test]
fn a_timeout_has_the_range_of_a_long_double() {
    assert_eq!(last_reply(&["BLPOP k 1e400"]), error("ERR timeout is out of range"));
    assert_eq!(last_reply(&["BLPOP k -1e400"]), error("ERR timeout is negative"));
    assert_eq!(last_reply(&["BLPOP k 1e5000"]), error("ERR timeout is not a float or out of range"));
    assert_eq!(last_reply(&["BLPOP k 1e-400"]), Value::Null);
}

#[test]
fn no_star_of_argrep_matches_an_empty_value() {
    let found = last_reply(&["ARSET k 0  a", "ARGREP k - + GLOB *"]);
    assert_eq!(found, Value::Array(vec![Value::Integer(1)]));
}

#[test]
fn a_refused_command_misses_the_keys_that_it_would_in_redis() {
    let refused =
        ["ZINTER 3 before k after", "XAUTOCLAIM s g c x 0", "BITOP OR d before set after", "LCS set after"];
    let reply = last_reply(&[&["SET k a", "SADD set a"], &refused[..], &["INFO stats"]].concat());
    let Value::Bytes(statistics) = reply else { panic!("{reply:?} is no text") };
    assert!(String::from_utf8(statistics).unwrap().contains("keyspace_misses:4\r\n"));
}

#[test]
fn a_bitfield_that_only_pads_its_string_does_not_break_a_watch() {
    let lines = ["SET k a", "WATCH k", "BITFIELD k OVERFLOW FAIL SET u1 100 5", "MULTI", "STRLEN k", "EXEC"];
    assert_eq!(last_reply(&lines), Value::Array(vec![Value::Integer(13)]));
}

#[test]
fn info_counts_the_hashes_that_have_fields_with_deadlines() {
    let mut lines = vec!["SET other value"];
    for (line, count) in [
        ("HSETEX a EX 99 FIELDS 2 f v g v", 1),
        ("HSET b f v g v", 1),
        ("HEXPIRE b 99 FIELDS 1 f", 2),
        ("COPY a c", 3),
        ("EXPIRE c 99", 3),
        ("RENAME c a", 2),
        ("HDEL b f", 1),
        ("HDEL a f g", 0),
        ("HEXPIRE b 99 FIELDS 1 g", 1),
        ("FLUSHALL", 0),
    ] {
        lines.push(line);
        let reply = last_reply(&[&lines[..], &["SET other value", "INFO keyspace"]].concat());
        let Value::Bytes(report) = reply else { panic!("{reply:?} is no text") };
        assert!(report.ends_with(format!(",subexpiry={count}\r\n").as_bytes()), "{line}");
    }
}

#[test]
fn the_number_of_ids_in_xnack_has_32_bits() {
    let reply = last_reply(&["XGROUP CREATE s g 0 MKSTREAM", "XNACK s g FAIL IDS 2147483648 1"]);
    assert_eq!(reply, error("ERR numids must be a positive integer"));
}

#[test]
fn no_star_matches_a_channel_whose_name_is_empty() {
    assert_eq!(last_reply(&["PSUBSCRIBE *", "PUBLISH  message"]), Value::Integer(0));
}
