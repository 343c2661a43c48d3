use std::time::Duration;

use kermes::keyspace::Kind;
use kermes::reply::{Encoding, Protocol, Reply};
use kermes::session::Outcome;
use kermes::statistics::Counter;
use kermes::{Session, Store, Value, commands};

use crate::run;

fn blocked(store: &Store, line: &str) -> Session {
    let (mut session, arguments) = (store.session(), line.split(' ').map(str::as_bytes).collect::<Vec<_>>());
    let mut reply = Reply::new(Encoding::Packed, Protocol::Resp3);
    // The sweep may lose its core while it holds a shard.
    session.set_patience(Duration::from_mins(1));
    assert_eq!(
        session.start(commands::resolve(&arguments).unwrap(), &arguments, &mut reply),
        Outcome::Blocked
    );
    session
}

fn answer(session: &mut Session, within: Duration) -> Option<Value> {
    let mut reply = Reply::new(Encoding::Packed, Protocol::Resp3);
    session.wait_for_answer(Some(within), &mut reply).then(|| Value::read(&mut reply.reader()).unwrap())
}

#[test]
fn clients_are_served_in_the_order_they_blocked_and_before_the_pusher_goes_on() {
    let store = Store::new();
    let mut waiters = ["BLPOP a b c 0", "BLPOP c 0", "BLPOP d c 0"].map(|line| blocked(&store, line));
    let mut pusher = store.session();
    run(&mut pusher, "RPUSH c 1 2");
    assert_eq!(run(&mut pusher, "LPOP c"), Value::Null);
    let answers = waiters.each_mut().map(|waiter| answer(waiter, Duration::ZERO));
    assert_eq!(answers, [Some(["c", "1"].into()), Some(["c", "2"].into()), None]);
}

#[test]
fn one_push_feeds_a_chain_of_moves_across_shards() {
    let store = Store::new();
    let _movers = (0..100)
        .map(|step| blocked(&store, &format!("BRPOPLPUSH {step} {} 0", step + 1)))
        .collect::<Vec<_>>();
    let mut session = store.session();
    run(&mut session, "LPUSH 0 job");
    assert_eq!(run(&mut session, "LPOP 100"), "job".into());
}

#[test]
fn a_client_that_went_away_takes_no_element() {
    let store = Store::new();
    drop(blocked(&store, "BLPOP queue 0"));
    let mut session = store.session();
    run(&mut session, "RPUSH queue job");
    assert_eq!(run(&mut session, "LLEN queue"), 1.into());
}

#[test]
fn a_transaction_that_pushes_and_pops_wakes_nobody() {
    let store = Store::new();
    let (mut waiter, mut session) = (blocked(&store, "BLPOP queue other 0"), store.session());
    for line in ["MULTI", "RPUSH queue job", "LPOP queue", "EXEC"] {
        run(&mut session, line);
    }
    assert_eq!(answer(&mut waiter, Duration::ZERO), None);
}

#[test]
fn a_group_reader_of_several_streams_hears_that_one_has_expired() {
    let store = Store::new();
    let mut session = store.session();
    for line in ["XGROUP CREATE a group $ MKSTREAM", "XGROUP CREATE b group $ MKSTREAM", "EXPIRE a 10"] {
        run(&mut session, line);
    }
    let mut waiter = blocked(&store, "XREADGROUP GROUP group reader BLOCK 0 STREAMS a b > >");
    store.advance_clock(Duration::from_secs(20));
    assert!(
        matches!(answer(&mut waiter, Duration::from_secs(30)), Some(Value::Error(error)) if error.code() == "NOGROUP")
    );
}

#[test]
fn a_chain_of_moves_is_atomic_even_when_its_first_move_stays_in_one_shard() {
    let store = Store::new();
    let mut pusher = store.session();
    for number in 0..2000 {
        let lines =
            [format!("BLMOVE first {number} LEFT LEFT 0"), format!("BLMOVE {number} last LEFT LEFT 0")];
        let _movers = lines.map(|line| blocked(&store, &line));
        run(&mut pusher, "RPUSH first job");
        assert_eq!(run(&mut pusher, "LPOP last"), "job".into());
    }
}

#[test]
fn a_waiter_runs_again_once_however_often_a_transaction_writes_its_key() {
    let look_ups = |writes| {
        let store = Store::new();
        let _waiters = ["a", "b"].map(|key| blocked(&store, &format!("XREAD BLOCK 0 STREAMS {key} 9-0")));
        let mut session = store.session();
        run(&mut session, "MULTI");
        for number in 1..=writes {
            run(&mut session, &format!("XADD a 1-{number} field value"));
            run(&mut session, &format!("XADD b 1-{number} field value"));
        }
        run(&mut session, "EXEC");
        store.engine().statistics.sums().get(Counter::Hits)
    };
    assert!(look_ups(1) > 0);
    assert_eq!(look_ups(50), look_ups(1));
}

#[test]
fn an_emptied_queue_offers_none_of_its_remaining_waiters() {
    let store = Store::new();
    let _waiters = ["BLPOP queue 0"; 2].map(|line| blocked(&store, line));
    run(&mut store.session(), "RPUSH queue job");
    let (observers, key) = (&store.engine().observers, store.engine().keyspace.key(b"queue"));
    let offers = [None, Some(Kind::Set), Some(Kind::List)]
        .map(|kind| observers.waiter_after(0, key, kind, 0).is_some());
    assert_eq!(offers, [false, false, true]);
}

#[test]
fn a_client_that_was_cut_off_just_before_it_blocked_takes_no_element() {
    let store = Store::new();
    let victim = blocked(&store, "BLPOP queue 0");
    // All that `CLIENT KILL` does while there is no waiter yet.
    victim.client().handle.mailbox.close();
    let mut session = store.session();
    run(&mut session, "RPUSH queue job");
    assert_eq!(run(&mut session, "LLEN queue"), 1.into());
}

#[test]
fn a_stream_reader_looks_again_only_when_it_may_find_something() {
    let store = Store::new();
    let mut session = store.session();
    for line in ["XADD stream 1 f v", "XADD stream 2 f v"] {
        run(&mut session, line);
    }
    let mut reader = blocked(&store, "XREAD BLOCK 0 STREAMS stream other $ $");
    for line in
        ["SET other text", "XDEL stream 1", "XTRIM stream MAXLEN 0", "EXPIRE stream 99", "PERSIST stream"]
    {
        run(&mut session, line);
        assert_eq!(answer(&mut reader, Duration::ZERO), None, "{line}");
    }
    run(&mut session, "XADD stream 3 f v");
    assert_eq!(answer(&mut reader, Duration::ZERO), Some(Value::Error(kermes::Error::WRONG_TYPE)));
}

#[test]
fn a_blocked_command_counts_as_called_once_it_is_answered() {
    let store = Store::new();
    let calls = || store.engine().statistics.sums().get(Counter::Calls(commands::find(b"blpop").unwrap()));
    let _served = blocked(&store, "BLPOP queue 0");
    assert_eq!(calls(), 0);
    run(&mut store.session(), "RPUSH queue job");
    assert_eq!(calls(), 1);
    run(&mut store.session(), "BLPOP queue 0.001");
    assert_eq!(calls(), 2);
}
