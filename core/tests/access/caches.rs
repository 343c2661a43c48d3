//! `CLIENT TRACKING`.

use std::collections::BTreeMap;
use std::time::Duration;

use kermes::{Session, Store, Value};

use crate::{answer, block, run, succeed, user};

fn tracking(store: &Store, options: &str) -> Session {
    let mut session = store.session();
    succeed(&mut session, &[&format!("CLIENT TRACKING ON {options}")]);
    session
}

/// The keys that the session has been told of, with `*` for all.
fn told(session: &mut Session) -> Vec<String> {
    let mut names = Vec::new();
    while let Some(message) = session.next_message(Some(Duration::ZERO)).unwrap() {
        let Value::Array(parts) = message else { panic!("{message:?}") };
        match &parts[..] {
            [_, Value::Null] => names.push("*".into()),
            [_, Value::Array(keys)] => names.extend(keys.iter().map(|key| match key {
                Value::Bytes(name) => String::from_utf8(name.clone()).unwrap(),
                other => panic!("{other:?}"),
            })),
            other => panic!("{other:?}"),
        }
    }
    names
}

#[test]
fn a_reader_is_told_once_of_each_key_that_it_read() {
    let store = Store::new();
    let (mut reader, mut writer) = (tracking(&store, ""), store.session());
    succeed(&mut reader, &["GET a", "EVAL \"return redis.call('hget', 'b', 'f')\" 1 c"]);
    succeed(&mut writer, &["SET a 1", "SET a 2", "HSET b f 1", "SET c 1"]);
    assert_eq!(told(&mut reader), ["a", "b"]);
}

#[test]
fn caching_makes_an_exception_of_one_command_or_transaction() {
    for (options, choice, expected) in
        [("OPTIN", "YES", &["b", "d", "e"][..]), ("OPTOUT", "NO", &["a", "c", "f"])]
    {
        let store = Store::new();
        let (mut reader, choose) = (tracking(&store, options), &format!("CLIENT CACHING {choice}"));
        succeed(
            &mut reader,
            &["GET a", choose, "GET b", "GET c", choose, "MULTI", "GET d", "GET e", "EXEC", "GET f"],
        );
        succeed(&mut store.session(), &["MSET a 1 b 1 c 1 d 1 e 1 f 1"]);
        assert_eq!(told(&mut reader), expected);
    }
}

#[test]
fn a_broadcast_names_the_keys_under_its_prefixes_that_the_user_has_a_right_to() {
    let store = Store::new();
    let mut ann = user(&store, "+@all ~*public");
    succeed(&mut ann, &["CLIENT TRACKING ON BCAST PREFIX a: PREFIX b: NOLOOP", "SET a:own-public 1"]);
    succeed(&mut store.session(), &["MSET a:public 1 b:public 1 c:public 1 a:private 1"]);
    assert_eq!(told(&mut ann), ["a:public", "b:public"]);
}

#[test]
fn what_was_read_before_a_broadcast_began_is_forgotten() {
    let store = Store::new();
    let (mut reader, _another) = (tracking(&store, ""), tracking(&store, ""));
    succeed(&mut reader, &["GET a", "CLIENT TRACKING OFF", "CLIENT TRACKING ON BCAST PREFIX b"]);
    succeed(&mut store.session(), &["MSET a 1 b 1"]);
    assert_eq!(told(&mut reader), ["b"]);
}

#[test]
fn noloop_spares_a_client_only_what_it_knows_of() {
    let store = Store::new();
    let (mut reader, mut other) = (tracking(&store, "NOLOOP"), store.session());
    succeed(&mut reader, &["MULTI", "SET a 1", "GET a", "LLEN done", "EXEC"]);
    assert_eq!(told(&mut reader), [""; 0]);
    succeed(&mut other, &["SET a 2"]);
    block(&mut other, "BLMOVE jobs done LEFT LEFT 0");
    succeed(&mut reader, &["RPUSH jobs one"]);
    assert_eq!(told(&mut reader), ["a", "done"]);
}

#[test]
fn the_answer_to_a_blocked_read_is_tracked() {
    let store = Store::new();
    let (mut reader, mut writer) = (tracking(&store, ""), store.session());
    block(&mut reader, "XREAD BLOCK 0 STREAMS s 0");
    succeed(&mut writer, &["XADD s * f 1"]);
    told(&mut reader);
    answer(&mut reader);
    succeed(&mut writer, &["XADD s * f 2"]);
    assert_eq!(told(&mut reader), ["s"]);
}

#[test]
fn a_cache_never_disagrees_with_the_store_and_the_table_stays_small() {
    let (store, mut random) = (Store::new(), fastrand::Rng::with_seed(3));
    let (mut reader, mut writer) = (tracking(&store, ""), store.session());
    succeed(&mut writer, &["CONFIG SET tracking-table-max-keys 5"]);
    let (mut cache, mut hits) = (BTreeMap::new(), 0);
    for step in 0..3000 {
        let (key, other) = (format!("k{}", random.u8(..8)), random.u8(..8));
        match random.u8(..40) {
            0 => _ = run(&mut writer, random.choice(["FLUSHDB", "SWAPDB 0 1"]).unwrap()),
            1 => store.advance_clock(Duration::from_secs(1000)),
            2..5 => _ = run(&mut writer, &format!("RENAME {key} k{other}")),
            5..8 => _ = run(&mut writer, &format!("SET {key} {step} EX 900")),
            8..12 => _ = run(&mut reader, &format!("APPEND {key} x")),
            12 => _ = run(&mut writer, &format!("MOVE {key} 1")),
            _ => _ = cache.entry(key.clone()).or_insert_with(|| reader.get(&key).unwrap()),
        }
        for name in told(&mut reader) {
            cache.retain(|key, _| name != "*" && *key != name);
        }
        for (key, value) in &cache {
            assert_eq!(writer.get(key).unwrap(), *value, "{key} at step {step}");
            hits += 1;
        }
        assert!(store.engine().tracking.counts()[0].1 <= 5);
    }
    assert!(hits > 3000);
}

#[test]
fn the_last_value_of_a_racing_writer_reaches_the_cache() {
    let store = Store::new();
    for round in 0..200 {
        let (mut writer, key) = (store.session(), format!("k{round}"));
        let (mut reader, mut cached) = std::thread::scope(|scope| {
            scope.spawn(|| (0..20).for_each(|_| succeed(&mut writer, &[&format!("INCR {key}")])));
            let mut reader = tracking(&store, "");
            let mut cached = reader.get(&key).unwrap();
            for _ in 0..20 {
                if !told(&mut reader).is_empty() {
                    cached = reader.get(&key).unwrap();
                }
            }
            (reader, cached)
        });
        if !told(&mut reader).is_empty() {
            cached = reader.get(&key).unwrap();
        }
        assert_eq!(cached, writer.get(&key).unwrap());
    }
}
