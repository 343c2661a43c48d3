//! A node of a cluster, with routes that no steward would keep for long enough to test.

use std::sync::Arc;
use std::time::Duration;

use kermes::cluster::{Cluster, Console, Node, Routes, SLOTS, Slot, slot_of};
use kermes::settings::{Directives, Settings};
use kermes::{Session, Store, Value};

use crate::run;

/// It has every slot, and a lease.
struct Owner {
    store: Store,
    cluster: Arc<Cluster>,
}

impl Owner {
    fn new() -> Self {
        let settings = Settings::default();
        Directives::new(&settings).read_text("test", b"cluster-enabled yes").unwrap();
        let store = Store::with_settings(settings);
        let owner = Self { cluster: store.engine().cluster.clone().unwrap(), store };
        owner.cluster.set_lease_end(Duration::MAX);
        owner.install(|_| {});
        owner
    }

    fn install(&self, change: impl FnOnce(&mut Routes)) {
        let node = Node { slots: (0..SLOTS as Slot).collect(), ..Node::default() };
        let mut routes = Routes { is_covered: true, ..Routes::alone(node) };
        change(&mut routes);
        Console::new(self.store.engine(), &self.cluster).install(routes);
    }
}

fn refusal(session: &mut Session, call: &[&str]) -> String {
    session.call(call).unwrap_err().to_string()
}

#[test]
fn a_script_cannot_reach_a_slot_that_is_changing_hands() {
    let owner = Owner::new();
    let (mut session, script) = (owner.store.session(), "return redis.call('INCR', 'leaving')");
    owner.install(|routes| routes.unsettled.insert(slot_of(b"leaving")));
    for call in [&["EVAL", script, "0"][..], &["EVAL", script, "1", "staying"]] {
        assert!(refusal(&mut session, call).contains("non local key"));
    }
    owner.install(|_| {});
    assert_eq!(session.call(&["EVAL", script, "0"]), Ok(Value::from(1)));
}

#[test]
fn a_script_needs_the_lease_for_its_first_key_whatever_it_has_done_before() {
    let owner = Owner::new();
    let mut session = owner.store.session();
    owner.cluster.set_lease_end(Duration::ZERO);
    for first in ["'PUBLISH', 'news', 1", "'SPUBLISH', 'news', 1", "'FLUSHALL'"] {
        let script = format!("redis.call({first}) return redis.call('INCR', 'key')");
        assert!(refusal(&mut session, &["EVAL", &script, "0"]).contains("cluster is down"), "{first}");
    }
}

#[test]
fn a_shard_channel_does_not_exempt_the_keys_of_its_transaction() {
    let lose_lease = |owner: &Owner| owner.cluster.set_lease_end(Duration::ZERO);
    let migrate = |owner: &Owner| {
        owner.install(|routes| {
            let own = routes.topology.nodes.get_mut(&routes.myself).unwrap();
            own.migrating.insert(slot_of(b"key"), "target".into());
            routes.topology.nodes.insert("target".into(), Node::default());
        });
    };
    for (event, code) in [(lose_lease as fn(&Owner), "CLUSTERDOWN"), (migrate, "ASK")] {
        let owner = Owner::new();
        let mut session = owner.store.session();
        for line in ["MULTI", "SPUBLISH {key}news 1", "INCR key"] {
            run(&mut session, line);
        }
        event(&owner);
        assert!(refusal(&mut session, &["EXEC"]).contains(code));
        assert_eq!(run(&mut session, "SPUBLISH {key}news 1"), 0.into());
    }
}
