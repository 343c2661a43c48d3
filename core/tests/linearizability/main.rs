//! Records what many threads or processes see of one store, and checks that one Redis could have given those replies.
//!
//! `KERMES_SOAK_SECONDS` keeps it going for that long. A deadlock shows as a test that never ends.

mod checker;
mod load;
mod model;
mod processes;

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use checker::{Operation, Told, is_linearizable};
use fastrand::Rng;
use kermes::{Store, Value};
use model::Action;

const THREADS: u64 = 8;
const ACTIONS: usize = 60;
const ROUNDS: u64 = 60;

fn record(seed: u64) -> Vec<Vec<Operation>> {
    let (store, start, time) = (Store::new(), Barrier::new(THREADS as usize), AtomicU64::new(0));
    let client = |number| {
        let (mut session, mut rng) = (store.session(), Rng::with_seed(seed * THREADS + number));
        let mut history = Vec::new();
        start.wait();
        for _ in 0..ACTIONS {
            let (action, called) = (load::random_action(&mut rng), time.fetch_add(1, SeqCst));
            if let Some(reply) = load::perform(&mut session, &action) {
                history.push(Operation {
                    called,
                    returned: time.fetch_add(1, SeqCst),
                    action,
                    told: Told::Reply(reply),
                });
            }
        }
        history
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|number| scope.spawn(move || client(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Runs `least` rounds, and more until the soak is over. Returns how many.
fn for_each_round(least: u64, mut run: impl FnMut(u64)) -> u64 {
    let soak = std::env::var("KERMES_SOAK_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (end, mut round) = (Instant::now() + Duration::from_secs(soak), 0);
    while round < least || Instant::now() < end {
        run(round);
        round += 1;
    }
    round
}

#[test]
fn the_checker_lets_a_write_in_doubt_happen_once_or_never() {
    let history = |reads: [Value; 2]| {
        let write =
            Operation { called: 0, returned: u64::MAX, action: Action::Increment(0), told: Told::Nothing };
        let read = |(time, reply)| Operation {
            called: time,
            returned: time,
            action: Action::Get(0),
            told: Told::Reply(reply),
        };
        [vec![write], (1..).zip(reads).map(read).collect()]
    };
    assert!(is_linearizable(&history([Value::Null, Value::Null])));
    assert!(is_linearizable(&history([Value::Null, "1".into()])));
    assert!(!is_linearizable(&history(["1".into(), Value::Null])));
    assert!(!is_linearizable(&history(["1".into(), "2".into()])));
}

#[test]
fn the_checker_rejects_half_an_mset() {
    let operation =
        |called, returned, action, reply| Operation { called, returned, action, told: Told::Reply(reply) };
    let history = |second_get: Value| {
        [
            vec![operation(0, 9, Action::SetMany(vec![0, 1], 7), Value::ok())],
            vec![operation(1, 2, Action::Get(0), "7".into())],
            vec![operation(3, 4, Action::Get(1), second_get)],
        ]
    };
    assert!(is_linearizable(&history("7".into())));
    assert!(!is_linearizable(&history(Value::Null)));
}

#[test]
fn the_checker_rejects_a_recorded_history_with_one_reply_changed() {
    let mut history = record(0);
    let read = history[0].iter_mut().find(|operation| matches!(operation.action, Action::Get(_)));
    read.unwrap().told = Told::Reply("never written".into());
    assert!(!is_linearizable(&history));
}

#[test]
fn mixed_load_is_linearizable() {
    let rounds = for_each_round(ROUNDS, |round| {
        let history = record(round);
        assert!(is_linearizable(&history), "round {round}: {history:?}");
    });
    println!("{rounds} histories of {THREADS} threads were linearizable");
}
