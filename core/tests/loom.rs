//! Models of the shipped engine under loom, through the same sessions that users have. `scripts/loom` runs them.
//!
//! Under loom a store has two shards, a bucket is full with one entry, every retired entry goes to the collector at
//! once, and a freed entry keeps a canary that fails any later read.
#![cfg(loom)]

use std::time::Duration;

use kermes::client::Client;
use kermes::keyspace::{Content, Plan};
use kermes::reply::{Encoding, Protocol, Reply};
use kermes::session::{Outcome, Worker};
use kermes::share::{Side, Slot, Versions};
use kermes::{Session, Settings, Store, Value, commands};
use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;
use loom::thread::{Builder, JoinHandle};

/// Keys whose shards are known.
struct World {
    store: Store,
    /// In the first shard, as `near` is.
    a: String,
    near: String,
    /// In the second shard.
    b: String,
}

impl World {
    fn spawn<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session, &str, &str) -> R + Send + 'static,
    ) -> JoinHandle<(R, Session)> {
        let (mut session, a, b) = (self.store.session(), self.a.clone(), self.b.clone());
        // The session comes back, so that dropping it adds no interleavings.
        spawn(move || (work(&mut session, &a, &b), session))
    }
}

fn spawn<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> JoinHandle<R> {
    Builder::new().stack_size(1 << 17).spawn(work).unwrap()
}

fn model(test: impl Fn(&World, &mut Session) + Copy + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 100_000;
    builder.check(move || {
        let run = move || {
            let settings = Settings::default();
            settings.set("databases", b"1").unwrap();
            let store = Store::with_settings(settings);
            let keys_in = |shard| {
                let keyspace = &store.engine().keyspace;
                (0..)
                    .map(|number| format!("key{number}"))
                    .filter(move |name| keyspace.key(name.as_bytes()).shard() == shard)
            };
            let [a, near, b] = [(0, 0), (0, 1), (1, 0)].map(|(shard, nth)| keys_in(shard).nth(nth).unwrap());
            let mut session = store.session();
            test(&World { store, a, near, b }, &mut session);
        };
        spawn(run).join().unwrap();
    });
}

fn text(session: &mut Session, key: &str) -> Option<String> {
    session.get(key).unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_read_never_sees_half_an_overwrite() {
    model(|world, session| {
        session.set(&world.a, "old old old old ").unwrap();
        let writer = world.spawn(|session, a, _| session.set(a, "new new new").unwrap());
        let seen = text(session, &world.a).unwrap();
        assert!(seen == "old old old old " || seen == "new new new", "{seen}");
        writer.join().unwrap();
    });
}

#[test]
fn a_visitor_never_sees_half_an_overwrite() {
    model(|world, session| {
        // `DUMP` has no lock-free form, and a second read in a row opens the shard.
        let whole = ["new new new", "old old old old "].map(|value| {
            session.set(&world.a, value).unwrap();
            session.call(&["DUMP", &world.a]).unwrap();
            session.call(&["DUMP", &world.a]).unwrap()
        });
        let writer = world.spawn(|session, a, _| session.set(a, "new new new").unwrap());
        assert!(whole.contains(&session.call(&["DUMP", &world.a]).unwrap()));
        writer.join().unwrap();
    });
}

#[test]
fn a_deleted_entry_is_not_freed_under_its_reader() {
    model(|world, session| {
        session.set(&world.a, "x".repeat(100)).unwrap();
        let writer = world.spawn(|session, a, _| assert!(session.del(a).unwrap()));
        assert!(text(session, &world.a).is_none_or(|seen| seen == "x".repeat(100)));
        writer.join().unwrap();
    });
}

#[test]
fn a_read_finds_its_key_during_a_resize() {
    model(|world, session| {
        session.set(&world.a, "here").unwrap();
        let near = world.near.clone();
        let writer = world.spawn(move |session, _, _| session.set(near, "too").unwrap());
        assert_eq!(text(session, &world.a).as_deref(), Some("here"));
        writer.join().unwrap();
    });
}

#[test]
fn mget_sees_all_of_an_mset_or_none() {
    model(|world, session| {
        session.mset(&[(&world.a, "0"), (&world.b, "0")]).unwrap();
        let writer = world.spawn(|session, a, b| session.mset(&[(a, "1"), (b, "1")]).unwrap());
        let values = session.mget(&[&world.a, &world.b]).unwrap();
        assert_eq!(values[0], values[1]);
        writer.join().unwrap();
    });
}

#[test]
fn dbsize_sees_all_of_a_rename_or_none() {
    model(|world, session| {
        session.set(&world.a, "0").unwrap();
        let writer = world.spawn(|session, a, b| session.call(&["RENAME", a, b]).unwrap());
        assert_eq!(session.call(&["DBSIZE"]).unwrap(), Value::Integer(1));
        writer.join().unwrap();
    });
}

#[test]
fn keys_sees_all_of_a_rename_or_none() {
    model(|world, session| {
        session.set(&world.a, "0").unwrap();
        let writer = world.spawn(|session, a, b| session.call(&["RENAME", a, b]).unwrap());
        let names = session.call(&["KEYS", "*"]).unwrap();
        assert!([&world.a, &world.b].iter().any(|name| names == Value::from([name.as_str()])), "{names:?}");
        writer.join().unwrap();
    });
}

#[test]
fn a_second_get_sees_the_mset_that_the_first_saw() {
    model(|world, session| {
        session.mset(&[(&world.a, "0"), (&world.b, "0")]).unwrap();
        let writer = world.spawn(|session, a, b| session.mset(&[(a, "1"), (b, "1")]).unwrap());
        let (first, second) = (text(session, &world.a), text(session, &world.b));
        assert!(first <= second, "{first:?} then {second:?}");
        writer.join().unwrap();
    });
}

#[test]
fn no_increment_is_lost() {
    model(|world, session| {
        session.set(&world.a, "0").unwrap();
        let other = world.spawn(|session, a, _| session.incr_by(a, 1).unwrap());
        let own = session.incr_by(&world.a, 1).unwrap();
        assert_eq!(own + other.join().unwrap().0, 1 + 2);
    });
}

#[test]
fn set_nx_has_one_winner() {
    model(|world, session| {
        let other = world.spawn(|session, a, _| session.set_nx(a, "other", None).unwrap());
        let won = session.set_nx(&world.a, "own", None).unwrap();
        assert_ne!(won, other.join().unwrap().0);
        assert_eq!(text(session, &world.a).unwrap(), if won { "own" } else { "other" });
    });
}

#[test]
fn expiry_does_not_take_a_new_value_with_it() {
    model(|world, session| {
        session.set_ex(&world.a, "old", Duration::from_secs(1)).unwrap();
        world.store.engine().clock.advance(Duration::from_secs(2));
        let writer = world.spawn(|session, a, _| session.set(a, "new").unwrap());
        assert!(text(session, &world.a).is_none_or(|seen| seen == "new"));
        writer.join().unwrap();
        assert_eq!(text(session, &world.a).as_deref(), Some("new"));
    });
}

/// Writes to two keys as a script does: with the gate, locking each shard when it gets there.
fn write_undeclared(store: &Store, keys: [&str; 2], value: &str) {
    let (mut worker, mut client) = (Worker::new(store.engine()), Client::internal(store.engine()));
    let write = worker.transact(&mut client, Plan::GATE, |cx| {
        keys.map(|key| cx.open(key.as_bytes()).set(Content::Bytes(value.as_bytes()), None))
    });
    write.unwrap();
}

#[test]
fn opposite_lock_orders_do_not_deadlock() {
    model(|world, session| {
        session.mset(&[(&world.a, "0"), (&world.b, "0")]).unwrap();
        let other = world.spawn(|session, a, b| write_undeclared(session.store(), [b, a], "1"));
        session.mset(&[(&world.a, "2"), (&world.b, "2")]).unwrap();
        other.join().unwrap();
        assert_eq!(text(session, &world.a), text(session, &world.b));
    });
}

#[test]
fn the_gate_lets_one_transaction_at_a_time_wait_with_locks_held() {
    model(|world, session| {
        session.mset(&[(&world.a, "0"), (&world.b, "0")]).unwrap();
        let other = world.spawn(|session, a, b| write_undeclared(session.store(), [b, a], "1"));
        write_undeclared(&world.store, [&world.a, &world.b], "2");
        other.join().unwrap();
        assert_eq!(text(session, &world.a), text(session, &world.b));
    });
}

#[test]
fn a_push_reaches_a_client_that_is_about_to_block() {
    model(|world, session| {
        let pusher = world.spawn(|session, a, _| session.lpush(a, "job").unwrap());
        assert_eq!(session.call(&["BRPOPLPUSH", &world.a, &world.b, "0"]).unwrap(), "job".into());
        pusher.join().unwrap();
        assert_eq!(session.lrange(&world.b, 0, -1).unwrap(), [b"job"]);
    });
}

#[test]
fn an_element_goes_to_a_client_that_is_timing_out_or_stays() {
    model(|world, session| {
        let mut reply = Reply::new(Encoding::Packed, Protocol::Resp3);
        let blpop = commands::find(b"blpop").unwrap();
        assert_eq!(session.start(blpop, &[b"blpop", world.a.as_bytes(), b"0"], &mut reply), Outcome::Blocked);
        let pusher = world.spawn(|session, a, _| session.lpush(a, "job").unwrap());
        session.give_up(&mut reply);
        pusher.join().unwrap();
        let served = Value::read(&mut reply.reader()).unwrap() != Value::Null;
        assert_ne!(served, session.exists(&world.a).unwrap());
    });
}

#[test]
fn a_watched_transaction_loses_no_concurrent_write() {
    model(|world, session| {
        session.set(&world.a, "0").unwrap();
        let other = world.spawn(|session, a, _| session.incr_by(a, 10).unwrap());
        session.call(&["WATCH", &world.a]).unwrap();
        let next = text(session, &world.a).unwrap().parse::<i64>().unwrap() + 1;
        session.call(&["MULTI"]).unwrap();
        session.call(&["SET", &world.a, &next.to_string()]).unwrap();
        let ran = session.call(&["EXEC"]).unwrap() != Value::Null;
        other.join().unwrap();
        assert_eq!(text(session, &world.a).unwrap(), if ran { "11" } else { "10" });
    });
}

#[test]
fn whoever_has_seen_a_write_sees_its_version() {
    for write in ["SET", "FLUSHALL"] {
        let change = move |session: &mut Session, a: &str, _: &str| match write {
            "SET" => session.set(a, "2").unwrap(),
            _ => _ = session.call(&[write]).unwrap(),
        };
        model(move |world, session| {
            let engine = world.store.engine();
            let versions = engine.sharing.versions.get_or_init(|| Versions::create().unwrap());
            session.set(&world.a, "1").unwrap();
            let counter = Versions::counter_of(engine.keyspace.key(world.a.as_bytes()));
            let (kept, writer) = (versions.version(counter), world.spawn(change));
            if session.get(&world.a).unwrap() != Some(b"1".into()) {
                assert_ne!(versions.version(counter), kept);
            }
            writer.join().unwrap();
        });
    }
}

fn slot_words() -> Arc<[AtomicU64; 6]> {
    Arc::default()
}

#[test]
fn a_slot_passes_whole_messages_and_rings_exactly_those_who_sleep() {
    /// Returns whether it slept, and what came.
    fn receive(slot: Slot, side: Side) -> (bool, Vec<u8>) {
        let (has_slept, mut message) = (slot.fall_asleep(side), Vec::new());
        while !slot.is_due(side) {
            loom::thread::yield_now();
        }
        assert!(side == Side::Caller || slot.take());
        assert_eq!(slot.get(&mut message), None);
        (has_slept, message)
    }
    loom::model(|| {
        let words = slot_words();
        let shared = Arc::clone(&words);
        let owner = spawn(move || {
            (receive(Slot(&*shared), Side::Owner), Slot(&*shared).put(Side::Owner, b"the reply"))
        });
        let rings_owner = Slot(&*words).put(Side::Caller, b"one request");
        let response = receive(Slot(&*words), Side::Caller);
        let (request, rings_caller) = owner.join().unwrap();
        assert_eq!(request, (rings_owner, b"one request".into()));
        assert_eq!(response, (rings_caller, b"the reply".into()));
    });
}

#[test]
fn a_request_is_taken_or_withdrawn_but_never_both() {
    loom::model(|| {
        let words = slot_words();
        let shared = Arc::clone(&words);
        let owner = spawn(move || Slot(&*shared).take());
        _ = Slot(&*words).put(Side::Caller, b"request");
        _ = Slot(&*words).fall_asleep(Side::Caller);
        assert_ne!(Slot(&*words).withdraw(), owner.join().unwrap());
    });
}
