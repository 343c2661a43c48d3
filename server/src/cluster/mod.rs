//! A node's part in a cluster whose membership, slots and leadership live in etcd. docs/cluster.md has the guarantees.
//!
//! Two nodes never serve one slot at the same time, because of three rules:
//!
//! 1. A member serves only within its [`lease`], and by routes that it has read since it announced that lease.
//! 2. A slot is taken from another node only in a transaction that finds that node without a lease.
//! 3. A node that gives a slot away stops serving it first, until it knows what became of the transaction.
//!
//! One thread, the [`keeper`], makes every decision. Others renew the lease, watch etcd and relay messages.

mod address;
mod draft;
mod etcd;
mod failover;
mod keeper;
mod lease;
mod ledger;
mod node_file;
mod orders;
mod peer;
mod records;
mod relay;
mod start;
mod watch;

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use kermes::client::Topic;
use kermes::cluster::{Cluster, Endpoint, Link, Order, Slots, Steward, Ticket};
use kermes::engine::Engine;
use parking_lot::Mutex;
pub use start::Candidate;
use subtle::ConstantTimeEq;

use peer::Peer;

enum Event {
    Order(Order, Ticket),
    Changes(Vec<serde_json::Value>),
    /// The watch may have missed changes.
    Gap,
    /// The sender is dropped once the node has left its post.
    Stop(mpsc::Sender<()>),
}

impl Event {
    fn adds_in_transaction(&self, slots: &Slots) -> bool {
        matches!(self, Self::Order(Order::AddSlots(added), ticket) if added == slots && !ticket.is_awaited())
    }
}

/// What the threads of a node have in common.
struct Shared {
    engine: Arc<Engine>,
    cluster: Arc<Cluster>,
    events: mpsc::Sender<Event>,
    secret: Mutex<Option<String>>,
    problem: Mutex<Option<String>>,
    outboxes: relay::Outboxes,
}

impl Shared {
    fn connect_to(&self, endpoint: &Endpoint) -> kermes::Result<Peer> {
        let secret =
            self.secret.lock().clone().ok_or_else(|| draft::refusal("This node has not reached etcd"))?;
        Peer::connect(&self.engine.settings, endpoint, &secret)
    }

    fn connect(&self, id: &str) -> kermes::Result<Peer> {
        let endpoint = self.cluster.routes().topology.nodes.get(id).map(|node| node.endpoint.clone());
        self.connect_to(&endpoint.ok_or_else(|| draft::refusal(format_args!("Unknown node {id}")))?)
    }
}

/// A node that has started.
#[derive(Clone)]
pub struct Member(Arc<Shared>);

impl Member {
    /// Stops serving, and lets a replica that has every write take over at once.
    pub fn stop(&self) {
        let (done, waiting) = mpsc::channel();
        _ = self.0.events.send(Event::Stop(done));
        _ = waiting.recv_timeout(Duration::from_secs(3));
    }
}

impl Steward for Member {
    fn submit(&self, order: Order, ticket: Ticket) {
        _ = self.0.events.send(Event::Order(order, ticket));
    }

    fn relay(&self, topic: Topic, channel: &[u8], message: &[u8]) {
        relay::post(&self.0, topic, channel, message);
    }

    fn accepts(&self, secret: &[u8]) -> bool {
        self.0.secret.lock().as_ref().is_some_and(|own| own.as_bytes().ct_eq(secret).into())
    }

    fn problem(&self) -> Option<String> {
        self.0.problem.lock().clone()
    }

    fn links(&self) -> Vec<Link> {
        self.0.outboxes.links()
    }
}

/// A node that has lost one of its threads could keep its lease and no longer follow the cluster.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), String> {
    let run = || panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| std::process::abort());
    thread::Builder::new().name(name.into()).spawn(run).map(drop).map_err(|error| error.to_string())
}
