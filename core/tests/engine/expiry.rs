use std::time::Duration;

use kermes::{Store, Value};

use crate::{eventually, run};

const MINUTE: Duration = Duration::from_mins(1);

#[test]
fn a_key_is_gone_once_the_clock_passes_its_deadline() {
    let store = Store::new();
    let mut session = store.session();
    session.set_ex("key", "value", MINUTE).unwrap();
    store.advance_clock(MINUTE / 2);
    assert!(session.get("key").unwrap().is_some());
    store.advance_clock(MINUTE);
    assert_eq!(run(&mut session, "DBSIZE"), 0.into());
}

#[test]
fn keys_and_fields_that_nobody_asks_for_expire_in_the_background() {
    let store = Store::new();
    let mut session = store.session();
    (0..5000).for_each(|number| session.set_ex(number.to_string(), "", MINUTE).unwrap());
    for line in ["HSET hash a 1 b 2", "HEXPIRE hash 60 FIELDS 1 a", "EXPIRE hash 200", "SET lasting 1"] {
        run(&mut session, line);
    }
    store.engine().clock.advance(MINUTE * 2);
    eventually(|| run(&mut session, "DBSIZE") == 2.into());
    store.engine().clock.advance(MINUTE * 2);
    eventually(|| run(&mut session, "DBSIZE") == 1.into());
}

#[test]
fn rename_keeps_the_deadline() {
    let store = Store::new();
    let mut session = store.session();
    session.set_ex("old", "value", MINUTE).unwrap();
    run(&mut session, "RENAME old new");
    assert_eq!(session.get("new").unwrap().unwrap(), b"value");
    store.advance_clock(MINUTE * 2);
    assert_eq!(run(&mut session, "DBSIZE"), 0.into());
}

#[test]
fn a_watched_key_that_expires_fails_the_transaction() {
    let store = Store::new();
    let mut session = store.session();
    for line in ["SET key 1 EX 60", "WATCH key", "MULTI", "SET other 1"] {
        run(&mut session, line);
    }
    store.engine().clock.advance(MINUTE * 2);
    assert_eq!(run(&mut session, "EXEC"), Value::Null);
}
