//! The Rust API as a contestant for `turns.py`. Like `kermes_get`, a read copies its value into a buffer.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

use kermes::Store;

/// Runs each file on a thread of its own, and returns the elapsed nanoseconds for each command of them all.
fn replay(store: &Store, passes: usize, paths: &str) -> f64 {
    let texts: Vec<_> = paths.split(' ').map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let barrier = Barrier::new(texts.len());
    let run = |text: &str| {
        let commands: Vec<Vec<_>> = text.lines().map(|line| line.split(' ').collect()).collect();
        let mut session = store.session();
        barrier.wait();
        let started = Instant::now();
        for command in (0..passes).flat_map(|_| &commands) {
            black_box(session.call(command).unwrap());
        }
        (started, Instant::now())
    };
    let (starts, ends): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let threads: Vec<_> = texts.iter().map(|text| scope.spawn(|| run(text))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
    });
    let elapsed = *ends.iter().max().unwrap() - *starts.iter().min().unwrap();
    elapsed.as_secs_f64() * 1e9 / (passes * texts.iter().flat_map(|text| text.lines()).count()) as f64
}

fn main() {
    let passes: usize =
        std::env::args().nth(1).and_then(|word| word.parse().ok()).expect("a number of passes");
    let keys: Vec<_> = (0..1000).map(|number| format!("key:{number:012}").into_bytes()).collect();
    let store = Store::new();
    let (mut session, mut buffer) = (store.session(), Vec::new());
    for work in std::io::stdin().lines().map(Result::unwrap) {
        if let Some((passes, paths)) = work.split_once(' ') {
            println!("{}", replay(&store, passes.parse().unwrap(), paths));
            continue;
        }
        let (writes, started) = (work == "set", Instant::now());
        for key in (0..passes).flat_map(|_| &keys) {
            if writes {
                session.set(key, key).unwrap();
            } else {
                buffer.clear();
                session.get_with(key, |value| buffer.extend_from_slice(value.unwrap())).unwrap();
                assert_eq!(black_box(&buffer)[15], key[15]);
            }
        }
        println!("{}", started.elapsed().as_secs_f64() * 1e9 / (passes * keys.len()) as f64);
    }
}
