//! The Rust API as a contestant for `turns.py`. Like `kermes_get`, a read copies its value into a buffer.

use std::hint::black_box;
use std::time::Instant;

fn main() {
    let passes: usize =
        std::env::args().nth(1).and_then(|word| word.parse().ok()).expect("a number of passes");
    let keys: Vec<_> = (0..1000).map(|number| format!("key:{number:012}").into_bytes()).collect();
    let (mut session, mut buffer) = (kermes::Store::new().session(), Vec::new());
    for work in std::io::stdin().lines() {
        let (writes, started) = (work.unwrap() == "set", Instant::now());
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
