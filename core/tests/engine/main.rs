//! The engine through its Rust API.

mod blocking;
mod collections;
mod eviction;
mod expiry;
mod keyspace;
mod panics;
mod pipelines;
mod pubsub;
mod routing;
mod sorted;
mod stress;
mod typed;

use kermes::{Session, Value};

/// Runs a command that is given as words with spaces between.
fn run(session: &mut Session, line: &str) -> Value {
    session.call(&line.split(' ').collect::<Vec<_>>()).unwrap_or_else(Value::Error)
}

fn elements(value: Value) -> Vec<Value> {
    let Value::Array(elements) = value else { panic!("{value:?} is no array") };
    elements
}

fn text(value: Value) -> String {
    let Value::Bytes(bytes) = value else { panic!("{value:?} is no string") };
    String::from_utf8(bytes).unwrap()
}

/// Waits for the background thread.
fn eventually(mut holds: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("it never came true");
}
