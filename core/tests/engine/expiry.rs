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

/// A hash with 5,000 fields that have just fallen due, and maybe one that has not.
fn overdue_hash(store: &Store, has_lasting_field: bool) -> kermes::Session {
    let mut session = store.session();
    let pairs: Vec<_> = (0..5000).map(|number| format!("f{number} 7")).collect();
    run(&mut session, &format!("HSETEX h EX 60 FIELDS 5000 {}", pairs.join(" ")));
    if has_lasting_field {
        run(&mut session, "HSET h lasting 1");
    }
    store.engine().clock.advance(MINUTE * 2);
    session
}

#[test]
fn no_command_sees_a_due_field_while_a_large_hash_expires_in_steps() {
    let commands = "HGET h f999; HEXISTS h f999; HSTRLEN h f999; HMGET h f999 lasting; HLEN h; HGETALL h; HKEYS h; \
        HVALS h; HRANDFIELD h; HRANDFIELD h 9; HSCAN h 0 COUNT 9999; HSET h f999 1; HSETNX h f999 1; \
        HINCRBY h f999 1; HINCRBYFLOAT h f999 1; HDEL h f999; HGETDEL h FIELDS 1 f999; HGETEX h FIELDS 1 f999; \
        HSETEX h FXX FIELDS 1 f999 1; HPERSIST h FIELDS 1 f999; HEXPIRE h 9 FIELDS 1 f999; HTTL h FIELDS 1 f999; \
        SORT l ALPHA GET *->f999; EXISTS h";
    for (command, has_lasting_field) in
        commands.split("; ").map(|line| (line, true)).chain([("EXISTS h", false)])
    {
        let [mut overdue, mut swept] =
            [overdue_hash(&Store::new(), has_lasting_field), Store::new().session()];
        if has_lasting_field {
            run(&mut swept, "HSET h lasting 1");
        }
        let [found, expected] = [&mut overdue, &mut swept].map(|session| {
            run(session, "RPUSH l h");
            [run(session, command), run(session, "HLEN h")]
        });
        assert_eq!(found, expected, "{command}");
    }
}

#[test]
fn the_sweep_goes_on_until_a_large_hash_has_lost_all_its_due_fields() {
    let mut session = overdue_hash(&Store::new(), true);
    eventually(|| crate::text(run(&mut session, "INFO stats")).contains("expired_subkeys:5000"));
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
