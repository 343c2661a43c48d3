//! A node of a cluster, with routes that no steward would keep for long enough to test.

use std::time::Duration;

use kermes::cluster::{Console, Node, Routes, SLOTS, Slot, Slots, slot_of};
use kermes::settings::{Directives, Settings};
use kermes::{Store, Value};

#[test]
fn a_script_cannot_reach_a_slot_that_is_changing_hands() {
    let settings = Settings::default();
    Directives::new(&settings).read_text("test", b"cluster-enabled yes").unwrap();
    let store = Store::with_settings(settings);
    let cluster = store.engine().cluster.clone().unwrap();
    cluster.set_lease_end(Duration::MAX);
    let (mut console, mut session) = (Console::new(store.engine(), &cluster), store.session());
    let mut close = |unsettled: Slots| {
        let node = Node { slots: (0..SLOTS as Slot).collect(), ..Node::default() };
        console.install(Routes { unsettled, is_covered: true, ..Routes::alone(node) });
    };
    let script = "return redis.call('INCR', 'leaving')";

    close(Slots::from_iter([slot_of(b"leaving")]));
    for call in [&["EVAL", script, "0"][..], &["EVAL", script, "1", "staying"]] {
        assert!(session.call(call).unwrap_err().to_string().contains("non local key"));
    }
    close(Slots::default());
    assert_eq!(session.call(&["EVAL", script, "0"]), Ok(Value::from(1)));
}
