//! Logging in, and what a change to a user does to its clients.

use std::time::Duration;

use kermes::{Store, Value};

use crate::{answer, block, refusal, run, succeed, user};

#[test]
fn a_password_locks_out_only_new_and_reset_clients() {
    let store = Store::new();
    let mut earlier = store.session();
    succeed(&mut earlier, &["CONFIG SET requirepass secret", "SET k v"]);
    let mut later = store.session();
    for wrong in ["AUTH secre", "AUTH secret2", "AUTH nobody secret", "HELLO 3 AUTH default ''"] {
        assert!(refusal(&mut later, wrong).starts_with("WRONGPASS"));
        assert!(refusal(&mut later, "GET k").starts_with("NOAUTH"));
    }
    succeed(&mut later, &["HELLO 3 AUTH default secret", "GET k", "RESET"]);
    assert!(refusal(&mut later, "GET k").starts_with("NOAUTH"));
    succeed(&mut earlier, &["CONFIG SET requirepass ''"]);
    succeed(&mut later, &["GET k"]);
}

#[test]
fn reading_and_writing_are_granted_apart() {
    let mut ann = user(&Store::new(), "+@all %R~r* %W~w*");
    succeed(&mut ann, &["GET r", "SET w v", "COPY r w2", "BITFIELD r GET u8 0", "EXISTS w"]);
    for call in ["GET w", "SET r v", "SET w v GET", "COPY w r", "BITFIELD r GET u8 0 SET u8 0 1", "INCR w"] {
        assert_eq!(refusal(&mut ann, call), "NOPERM No permissions to access a key");
    }
    assert!(ann.get("w").is_err());
}

#[test]
fn one_selector_has_to_allow_the_whole_command() {
    let mut ann = user(&Store::new(), "(+mget ~a) (+mget ~b) +select|1");
    succeed(&mut ann, &["MGET a", "MGET b", "SELECT 1"]);
    assert!(refusal(&mut ann, "MGET a b").starts_with("NOPERM"));
    assert!(refusal(&mut ann, "SELECT 2").starts_with("NOPERM"));
}

#[test]
fn a_refused_rule_leaves_the_user_as_it_was() {
    let mut operator = Store::new().session();
    let before = run(&mut operator, "ACL LIST");
    assert!(refusal(&mut operator, "ACL SETUSER default off +nonsense").contains("'+nonsense'"));
    assert!(refusal(&mut operator, "ACL SETUSER new on (+get").contains("Unmatched"));
    assert_eq!(run(&mut operator, "ACL LIST"), before);
}

#[test]
fn a_queued_command_is_checked_again() {
    let store = Store::new();
    let (mut ann, mut operator) = (user(&store, "~* &* +@all"), store.session());
    succeed(&mut ann, &["MULTI", "SET a 1", "SET b 1"]);
    succeed(&mut operator, &["ACL SETUSER ann resetkeys ~a"]);
    assert!(format!("{:?}", run(&mut ann, "EXEC")).contains("no permission to touch the specified keys"));
    assert_eq!(run(&mut operator, "KEYS *"), Value::from(["a"]));
}

#[test]
fn a_blocked_client_that_lost_the_right_takes_nothing() {
    let store = Store::new();
    let (mut ann, mut operator) = (user(&store, "~* &* +@all"), store.session());
    block(&mut ann, "BLPOP jobs 0");
    succeed(&mut operator, &["ACL SETUSER ann resetkeys", "RPUSH jobs one"]);
    assert_eq!(answer(&mut ann), "-NOPERM No permissions to access a key\r\n");
    assert_eq!(run(&mut operator, "LLEN jobs"), 1.into());
}

#[test]
fn a_subscriber_is_cut_off_only_when_it_loses_its_channel() {
    let store = Store::new();
    let (mut ann, mut operator) = (user(&store, "+@all &news* &sport"), store.session());
    assert!(refusal(&mut ann, "PSUBSCRIBE news.*").starts_with("NOPERM"));
    succeed(&mut ann, &["SUBSCRIBE news.local"]);
    succeed(&mut operator, &["ACL SETUSER ann resetchannels &news*", "PUBLISH news.local first"]);
    assert!(ann.next_message(Some(Duration::ZERO)).unwrap().is_some());
    succeed(&mut operator, &["ACL SETUSER ann resetchannels", "PUBLISH news.local second"]);
    assert!(ann.next_message(Some(Duration::ZERO)).is_err());
}

#[test]
fn a_new_user_with_a_deleted_name_does_not_inherit_its_clients() {
    let store = Store::new();
    let mut ann = user(&store, "~* &* +@all");
    succeed(&mut store.session(), &["ACL DELUSER ann", "ACL SETUSER ann on nopass ~* &* +@all"]);
    assert!(ann.mailbox().is_closed());
    assert!(refusal(&mut ann, "GET k").starts_with("NOPERM"));
}

#[test]
fn a_script_can_ask_what_its_user_may_do() {
    let mut ann = user(&Store::new(), "+@all ~a");
    let script = "EVAL \"return redis.acl_check_cmd('get', ARGV[1]) and 1 or 0\" 0";
    assert_eq!(["a", "b"].map(|key| run(&mut ann, &format!("{script} {key}"))), [1.into(), 0.into()]);
}

#[test]
fn commands_are_checked_only_while_some_client_is_restricted() {
    let store = Store::new();
    let is_checking = || store.engine().features().contains(kermes::engine::Features::RESTRICTED);
    let mut operator = store.session();
    succeed(&mut operator, &["CONFIG SET requirepass secret", "AUTH secret", "ACL SETUSER bob on nopass"]);
    assert!(!is_checking());
    succeed(&mut store.session(), &["AUTH bob any"]);
    assert!(is_checking());
    succeed(&mut operator, &["ACL DELUSER bob"]);
    assert!(!is_checking());
}
