//! The thread that hears of a cluster's changes from etcd.

use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Event;
use super::etcd::{Etcd, everything_under, number};

/// A stream that has silently died looks like a quiet one, so each is replaced after this long.
const LENGTH: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(250);

/// Runs until nobody takes its events.
pub fn run(etcd: &Etcd, prefix: &str, events: &Sender<Event>) -> Option<()> {
    // The first revision that has not been passed on, or zero after a gap.
    let mut next = 0;
    loop {
        let (mut watch, started) = (everything_under(prefix), Instant::now());
        watch["start_revision"] = next.to_string().into();
        let messages = etcd.stream("watch", &json!({"create_request": watch}), LENGTH);
        for mut message in messages.into_iter().flatten() {
            let (result, revision) = (&message["result"], number(&message["result"]["header"]["revision"]));
            if result["canceled"] == true || revision == 0 || revision + 1 < next {
                break;
            } else if next == 0 {
                next = revision + 1;
                events.send(Event::Gap).ok()?;
            }
            if let Value::Array(changes) = message["result"]["events"].take() {
                next = changes.last().map_or(next, |last| number(&last["kv"]["mod_revision"]) + 1);
                events.send(Event::Changes(changes)).ok()?;
            }
        }
        if started.elapsed() < LENGTH {
            next = 0;
            // Reading again also tells what is wrong, and renews a token.
            events.send(Event::Gap).ok()?;
            thread::sleep(PAUSE);
        }
    }
}
