//! Becoming a replica or a primary: when a store opens, and on command.

use std::sync::Arc;
use std::time::Duration;

use super::feed::Source;
use super::link::Link;
use super::{Address, position};
use crate::Error;
use crate::client::{Client, Handle};
use crate::commands::Group;
use crate::context::Context;
use crate::engine::{Engine, Features};
use crate::keyspace::Plan;
use crate::session::Worker;
use crate::settings::Id;

const REPLICAOF: Id = Id::of("replicaof");
const UNBLOCKED: Error = Error::new(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

/// Gives a store that has just been loaded its role, and its place in the stream if it was closed cleanly.
pub fn open(engine: &Engine) {
    let primary = match &engine.settings.words(REPLICAOF)[..] {
        [host, port] => Address::parse(host.as_bytes(), port.as_bytes()).ok().flatten(),
        _ => None,
    };
    position::restore(engine);
    assume(engine, primary);
}

/// Starts following, if the store is a replica. A server calls it once it can say where it listens.
pub fn connect(engine: &Arc<Engine>) {
    let link = engine.replication.link.lock().clone();
    link.filter(|_| !engine.sharing.has_ended()).inspect(|link| link.start(engine));
}

/// Stops following, and notes the store's place in the stream for its next opening.
pub fn close(engine: &Engine) {
    let replication = &engine.replication;
    let link = replication.link.lock().clone();
    link.inspect(|link| link.cancel());
    if engine.features().intersects(Features::FEEDING | Features::REPLICA) {
        at_standstill(engine, || position::save(engine));
    }
}

/// Runs `work` while no transaction is under way and the link has fed all that it has applied. It gives up if a
/// script has made the store busy, since that may never end.
pub(super) fn at_standstill<R>(engine: &Engine, work: impl FnOnce() -> R) -> Option<R> {
    let participant = engine.keyspace.register();
    let mut locked = engine.keyspace.begin(&participant);
    while !locked.acquire(Plan::GATE, Duration::from_millis(50)) {
        if engine.features().contains(Features::BUSY) {
            return None;
        }
    }
    locked.reach_all();
    let _applying = engine.replication.applying.lock();
    (!engine.features().contains(Features::POISONED)).then(work)
}

/// Runs `work` in a transaction that has the gate. `None` if the store refuses all commands, or is closed.
pub(super) fn with_gate<R>(engine: &Arc<Engine>, mut work: impl FnMut(&mut Context) -> R) -> Option<R> {
    let (mut worker, mut client) = (Worker::new(engine), Client::internal(engine));
    while !engine.features().contains(Features::POISONED) && !engine.sharing.has_ended() {
        if let Some(result) = worker.transact(&mut client, Plan::GATE, &mut work) {
            return Some(result);
        }
    }
    None
}

/// `REPLICAOF`, for a thread that holds no lock. Returns whether anything has changed.
pub fn set_primary(engine: &Arc<Engine>, primary: Option<Address>) -> bool {
    with_gate(engine, move |cx| set_primary_in(cx, primary.clone())).unwrap_or(false)
}

/// The same in a transaction that has the gate. From its return, nothing more of an earlier primary is applied.
pub fn set_primary_in(cx: &mut Context, primary: Option<Address>) -> bool {
    let (engine, replication) = (cx.engine, &cx.engine.replication);
    cx.locked.reach_all();
    let applying = replication.applying.lock();
    let old = replication.link.lock().clone();
    let is_halted = old.as_ref().is_some_and(|old| old.is_halted());
    if old.as_ref().map(|old| &old.primary) == primary.as_ref() && !is_halted {
        return false;
    }
    old.as_ref().inspect(|old| old.cancel());
    cx.reveal();
    // What this very transaction has written so far belongs to the stream that ends here.
    cx.feed_replicas();
    let words = primary.as_ref().map(|Address { host, port }| format!("{host} {port}"));
    _ = engine.settings.set("replicaof", words.unwrap_or_default().as_bytes());
    let role = primary.as_ref().map_or("a primary".into(), |primary| format!("a replica of {primary}"));
    tracing::info!("This store is now {role}");
    assume(engine, primary);
    drop(applying);
    cx.changes.features = engine.features();
    engine.sharing.bequeath_settings(engine);
    if old.is_none() {
        // A `CLUSTER` command may be waiting for this very change.
        let awaits_order = |client: &Handle| {
            client.waiter.lock().as_ref().is_some_and(|waiter| waiter.command.group == Group::Cluster)
        };
        for client in engine.clients.all().iter().filter(|client| !awaits_order(client)) {
            client.unblock(engine, Some(&UNBLOCKED));
        }
    }
    connect(cx.client.engine());
    true
}

/// No transaction is under way.
fn assume(engine: &Engine, primary: Option<Address>) {
    let mut feed = engine.replication.feed.lock();
    if primary.is_none() {
        feed.take_over();
    } else if feed.source == Source::Own {
        feed.source = Source::Primary;
    }
    engine.set_feature(Features::FEEDING, feed.source == Source::Own);
    engine.set_feature(Features::REPLICA, primary.is_some());
    drop(feed);
    *engine.replication.link.lock() = primary.map(|primary| Arc::new(Link::new(primary)));
    engine.apply_settings();
}
