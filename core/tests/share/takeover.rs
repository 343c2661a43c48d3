use std::thread;
use std::time::Duration;

use kermes::{Store, Value};

use crate::{call, next_message, pair, wait_for_a_blocked_client, wait_until};

#[test]
fn the_successor_has_the_data_settings_scripts_and_clock() {
    let (directory, owner, attached) = pair();
    let mut session = attached.session();
    let Value::Bytes(digest) = call(&mut session, "SCRIPT LOAD return(7)") else { panic!() };
    owner.advance_clock(Duration::from_hours(1000));
    for line in ["CONFIG SET maxmemory 9999999", "SELECT 2", "SET key value EX 100", "MULTI", "INCR n"] {
        call(&mut session, line);
    }
    drop(owner);
    wait_until(|| attached.is_owner());
    assert_eq!(call(&mut session, "EXEC"), Value::from([1]));
    assert!(session.ttl("key").unwrap().unwrap() <= Duration::from_secs(100));
    assert_eq!(session.call(&[b"EVALSHA".as_slice(), &digest, b"0"]), Ok(7.into()));
    assert_eq!(attached.engine().settings.maxmemory(), 9_999_999);

    drop((session, attached));
    assert_eq!(Store::open(&directory).unwrap().engine().settings.maxmemory(), 0);
}

/// Of two attached stores, one takes over and the other attaches again.
#[test]
fn watches_fail_and_kept_replies_go() {
    let (directory, owner, attached) = pair();
    let mut sessions = [attached.session(), Store::open(&directory).unwrap().session()];
    for session in &mut sessions {
        call(session, "WATCH key");
        session.get("other").unwrap();
    }
    let mut readers = sessions.each_ref().map(|session| session.store().session());
    for reader in &mut readers {
        reader.get("key").unwrap();
    }
    drop(owner);
    for session in &mut sessions {
        for expected in [Value::Null, Value::Array(vec![Value::ok()])] {
            call(session, "MULTI");
            call(session, "SET key new");
            assert_eq!(call(session, "EXEC"), expected);
        }
    }
    assert_eq!(readers.map(|mut reader| call(&mut reader, "GET key")), ["new".into(), "new".into()]);
}

#[test]
fn blocked_clients_and_subscribers_carry_on() {
    let (directory, owner, first) = pair();
    let stores = [first, Store::open(&directory).unwrap()];
    let mut subscribers = stores.each_ref().map(Store::session);
    for subscriber in &mut subscribers {
        call(subscriber, "SUBSCRIBE news");
    }
    let pop = |store: &Store| {
        let mut session = store.session();
        thread::spawn(move || session.brpop("jobs", Duration::ZERO))
    };
    let early = pop(&stores[0]);
    wait_for_a_blocked_client(&owner);
    let poppers = [early, pop(&stores[1])];
    drop(owner);

    let mut session = stores[0].session();
    wait_until(|| call(&mut session, "PUBSUB NUMSUB news") == Value::Array(vec!["news".into(), 2.into()]));
    assert_eq!(session.publish("news", "hello"), Ok(2));
    call(&mut session, "RPUSH jobs job job");
    assert_eq!(
        poppers.map(|popper| popper.join().unwrap()),
        [Ok(Some(b"job".into())), Ok(Some(b"job".into()))]
    );
    for subscriber in &mut subscribers {
        assert_eq!(next_message(subscriber), Value::from(["message", "news", "hello"]));
    }
}

#[test]
fn owners_that_close_cause_no_error() {
    const WORKERS: i64 = 4;
    const LIVES: i64 = 5;
    let directory = tempfile::tempdir().unwrap();
    let work = || {
        for _ in 0..LIVES {
            let mut session = Store::open(&directory).unwrap().session();
            for _ in 0..50 {
                session.incr_by("n", 1).unwrap();
                session.lpush("jobs", "job").unwrap();
                assert_eq!(session.brpop("jobs", Duration::from_mins(1)), Ok(Some(b"job".into())));
            }
        }
    };
    thread::scope(|scope| (0..WORKERS).for_each(|_| _ = scope.spawn(work)));
    assert_eq!(Store::open(&directory).unwrap().session().incr_by("n", 0), Ok(WORKERS * LIVES * 50));
}

#[test]
fn users_and_logins_hold_before_and_after() {
    let (directory, owner, first) = pair();
    let stores = [first, Store::open(&directory).unwrap()];
    call(&mut owner.session(), "ACL SETUSER reader on >secret ~* +get");
    call(&mut owner.session(), "CONFIG SET requirepass other");
    let mut sessions = stores.each_ref().map(|store| [(); 3].map(|()| store.session()));
    let code = |session: &mut kermes::Session| session.set("key", "1").unwrap_err().code().to_owned();
    for [reader, stranger, _] in &mut sessions {
        assert_eq!(call(reader, "AUTH reader secret"), Value::ok());
        assert_eq!([code(reader), code(stranger)], ["NOPERM", "NOAUTH"]);
    }
    drop(owner);
    for [reader, stranger, unused] in &mut sessions {
        assert_eq!(reader.get("key"), Ok(None));
        assert_eq!([code(reader), code(stranger), code(unused)], ["NOPERM", "NOAUTH", "NOAUTH"]);
        assert_eq!(call(stranger, "AUTH other"), Value::ok());
    }
}
