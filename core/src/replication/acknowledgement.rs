//! What replicas have confirmed, and the clients that wait for that.

use std::sync::Arc;

use super::Replication;
use super::feed::Feed;
use super::replica::Stage;
use crate::client::Waiter;
use crate::engine::{Engine, Features};
use crate::reply::Reply;
use crate::settings::Id;

/// What `WAIT` or `WAITAOF` waits for.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub offset: u64,
    pub replicas: usize,
    /// For `WAITAOF`, which counts only what is on a replica's disk: whether this store's own log is synced.
    pub own_disk: Option<bool>,
}

impl Awaited {
    fn count(self, engine: &Engine) -> usize {
        let feed = engine.replication.feed.lock();
        // The client may have written to a stream that this store has left since.
        let offset = Some(self.offset.min(feed.offset()));
        let reached =
            feed.replicas.iter().map(|it| if self.own_disk.is_some() { it.synced } else { it.acknowledged });
        reached.filter(|&reached| reached >= offset).count()
    }

    pub fn is_met(self, engine: &Engine) -> bool {
        self.count(engine) >= self.replicas
    }

    /// The reply as things stand.
    pub fn answer(self, engine: &Engine, reply: &mut Reply) {
        if let Some(is_synced) = self.own_disk {
            _ = reply.array(2).and(reply.integer(is_synced));
        }
        _ = reply.integer(self.count(engine));
    }
}

impl Replication {
    /// Has a waiter answered once enough replicas have acknowledged.
    pub(crate) fn enlist(&self, engine: &Engine, waiter: &Arc<Waiter>) {
        let mut waiters = self.waiters.lock();
        // Those that have timed out are otherwise removed only when a replica acknowledges.
        if waiters.len() == waiters.capacity() {
            waiters.retain(|waiter| waiter.is_waiting());
        }
        waiters.push(Arc::clone(waiter));
        drop(waiters);
        self.feed.lock().ask_for_acknowledgements(&engine.settings);
        answer_if_met(engine, waiter);
    }

    /// Takes a `REPLCONF ACK`.
    pub(crate) fn acknowledge(&self, engine: &Engine, client: u64, offset: u64, synced: Option<u64>) {
        let mut feed = self.feed.lock();
        let Some(replica) = feed.replica_mut(client) else { return };
        replica.acknowledge(offset, synced);
        feed.judge_replicas(engine);
        drop(feed);
        self.waiters.lock().retain(|waiter| {
            answer_if_met(engine, waiter);
            waiter.is_waiting()
        });
    }
}

fn answer_if_met(engine: &Engine, waiter: &Waiter) {
    if waiter.wait.for_replicas.is_some_and(|awaited| awaited.is_met(engine)) {
        waiter.end(engine, None);
    }
}

impl Feed {
    /// How many replicas count towards `min-replicas-to-write`, if that is in force.
    pub fn good_replicas(&self, engine: &Engine) -> Option<usize> {
        let longest_lag = engine.settings.number(const { Id::of("min-replicas-max-lag") }) as u64;
        let online = self.replicas.iter().filter(|replica| replica.stage == Stage::Online);
        (longest_lag != 0 && engine.settings.is_on(const { Id::of("min-replicas-to-write") }))
            .then(|| online.filter(|replica| replica.lag().as_secs() <= longest_lag).count())
    }

    /// Refuses writes while there are too few good replicas.
    pub fn judge_replicas(&self, engine: &Engine) {
        let wanted = engine.settings.number(const { Id::of("min-replicas-to-write") }) as usize;
        let lacks = !engine.features().contains(Features::REPLICA)
            && self.good_replicas(engine).is_some_and(|good| good < wanted);
        if lacks != engine.features().contains(Features::LACKS_REPLICAS) {
            engine.set_feature(Features::LACKS_REPLICAS, lacks);
        }
    }
}
