//! Passing published messages on to the other nodes.
//!
//! Each node that there is something to send to has an outbox and a thread, so a slow one delays nobody else. As in
//! Redis, a message arrives at most once, and in the order in which its client published it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kermes::client::Topic;
use kermes::clock::Timestamp;
use kermes::cluster::{Link, NodeId};
use kermes::settings::Id;
use parking_lot::{Condvar, Mutex};

use super::Shared;
use super::peer::{Peer, request};

/// The most that waits for one node, unless `cluster-link-sendbuf-limit` says otherwise.
const DEFAULT_LIMIT: usize = 64 << 20;
const IDLE: Duration = Duration::from_mins(1);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Outboxes(Mutex<BTreeMap<NodeId, Outbox>>);

struct Outbox {
    requests: Vec<u8>,
    bell: Arc<Condvar>,
    created: Timestamp,
    is_overflowing: bool,
}

impl Outboxes {
    pub fn links(&self) -> Vec<Link> {
        let link = |(node, outbox): (&NodeId, &Outbox)| Link {
            node: node.clone(),
            created: outbox.created,
            waiting_bytes: outbox.requests.len(),
        };
        self.0.lock().iter().map(link).collect()
    }
}

pub fn post(shared: &Arc<Shared>, topic: Topic, channel: &[u8], message: &[u8]) {
    let is_for_shard = topic == Topic::ShardChannel;
    let request = request(&[if is_for_shard { b"SPUBLISH" } else { b"PUBLISH" }, channel, message]);
    let limit = match shared.engine.settings.number(const { Id::of("cluster-link-sendbuf-limit") }) {
        0 => DEFAULT_LIMIT,
        limit => limit as usize,
    };
    let (routes, mut outboxes) = (shared.cluster.routes(), shared.outboxes.0.lock());
    for id in routes.health.keys().filter(|&id| *id != routes.myself) {
        if routes.topology.nodes.get(id).is_none_or(|node| is_for_shard && node.shard != routes.own().shard) {
            continue;
        }
        if !outboxes.contains_key(id) {
            let (bell, created) = (Arc::<Condvar>::default(), shared.engine.clock.now());
            let own = (Arc::clone(shared), id.clone(), Arc::clone(&bell));
            match super::spawn("kermes-relay", move || deliver(&own.0, &own.1, &own.2)) {
                Ok(()) => {
                    let outbox = Outbox { requests: Vec::new(), bell, created, is_overflowing: false };
                    outboxes.insert(id.clone(), outbox);
                }
                Err(reason) => tracing::warn!("A message for node {id} is lost: {reason}"),
            }
        }
        let Some(outbox) = outboxes.get_mut(id) else { continue };
        if outbox.requests.len() < limit {
            outbox.requests.extend_from_slice(request.as_bytes());
            outbox.bell.notify_one();
        } else if !std::mem::replace(&mut outbox.is_overflowing, true) {
            tracing::warn!("Messages for node {id} are being dropped, because it does not take them in time");
        }
    }
}

/// The next requests for a node. After a long while without any, its outbox is closed.
fn take(shared: &Shared, id: &NodeId, bell: &Condvar) -> Option<Vec<u8>> {
    let (mut outboxes, mut is_idle) = (shared.outboxes.0.lock(), false);
    loop {
        let outbox = outboxes.get_mut(id)?;
        if !outbox.requests.is_empty() {
            outbox.is_overflowing = false;
            return Some(std::mem::take(&mut outbox.requests));
        } else if is_idle {
            outboxes.remove(id);
            return None;
        }
        is_idle = bell.wait_for(&mut outboxes, IDLE).timed_out();
    }
}

fn deliver(shared: &Shared, id: &NodeId, bell: &Condvar) {
    let mut kept: Option<Peer> = None;
    while let Some(requests) = take(shared, id, bell) {
        let connect = || {
            let mut peer = shared.connect(id)?;
            peer.send(request(&[b"CLIENT", b"REPLY", b"OFF"]).as_bytes()).map(|()| peer)
        };
        let peer = kept.take().filter(|peer| !peer.has_ended()).map_or_else(connect, Ok);
        match peer.and_then(|mut peer| peer.send(&requests).map(|()| peer)) {
            Ok(peer) => kept = Some(peer),
            Err(error) => {
                tracing::debug!("Messages for node {id} are lost: {error}");
                std::thread::sleep(PAUSE);
            }
        }
    }
}
