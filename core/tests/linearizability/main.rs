//! Records what many threads see of one store, and checks that one Redis could have given those replies.
//!
//! `KERMES_SOAK_SECONDS` keeps it going for that long. A deadlock shows as a test that never ends.

mod checker;
mod load;
mod model;

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use checker::{Operation, is_linearizable};
use fastrand::Rng;
use kermes::{Store, Value};
use model::Action;

const THREADS: u64 = 8;
const ACTIONS: usize = 60;
const ROUNDS: u64 = 60;

fn record(seed: u64) -> Vec<Vec<Operation>> {
    record_on(seed, &[Store::new()], |_| {})
}

/// The threads divide themselves among `stores`. `meanwhile` can see how far they are.
fn record_on(seed: u64, stores: &[Store], meanwhile: impl FnOnce(&AtomicU64)) -> Vec<Vec<Operation>> {
    let (start, time) = (Barrier::new(THREADS as usize), AtomicU64::new(0));
    let client = |number| {
        let store = &stores[number as usize % stores.len()];
        let (mut session, mut rng) = (store.session(), Rng::with_seed(seed * THREADS + number));
        let mut history = Vec::new();
        start.wait();
        for _ in 0..ACTIONS {
            let (mut action, called) = (load::random_action(&mut rng), time.fetch_add(1, SeqCst));
            if let Some(reply) = load::perform(&mut session, &mut action) {
                history.push(Operation { called, returned: time.fetch_add(1, SeqCst), action, reply });
            }
        }
        history
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|number| scope.spawn(move || client(number))).collect();
        meanwhile(&time);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn the_checker_rejects_half_an_mset() {
    let operation = |called, returned, action, reply| Operation { called, returned, action, reply };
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
    read.unwrap().reply = "never written".into();
    assert!(!is_linearizable(&history));
}

#[test]
fn mixed_load_is_linearizable() {
    let soak = std::env::var("KERMES_SOAK_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (end, mut round) = (Instant::now() + Duration::from_secs(soak), 0);
    while round < ROUNDS || Instant::now() < end {
        let history = record(round);
        assert!(is_linearizable(&history), "round {round}: {history:?}");
        round += 1;
    }
    println!("{round} histories of {THREADS} threads were linearizable");
}

/// Each opener has its own engine, channels and cache, as a process has.
#[test]
fn attached_stores_are_linearizable_through_a_takeover() {
    for round in 0..ROUNDS / 4 {
        let directory = tempfile::tempdir().unwrap();
        let [owner, stores @ ..] = [(); 4].map(|()| Store::open(&directory).unwrap());
        let history = record_on(round, &stores, |time| {
            while time.load(SeqCst) < THREADS * ACTIONS as u64 {
                thread::sleep(Duration::from_micros(200));
            }
            drop(owner);
        });
        assert!(is_linearizable(&history), "round {round}: {history:?}");
    }
}
