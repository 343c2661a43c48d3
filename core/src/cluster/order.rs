//! What a node's commands ask of its steward.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::{NodeId, Slot, Slots};
use crate::client::{Handle, Topic};
use crate::clock::Timestamp;
use crate::commands::Command;

/// Keeps a node in step with its cluster. None of these methods waits for the network.
pub trait Steward: Send + Sync {
    /// Orders are carried out one at a time, as they came.
    fn submit(&self, order: Order, ticket: Ticket);

    /// Sends a message on to the other nodes that may have subscribers for it.
    fn relay(&self, topic: Topic, channel: &[u8], message: &[u8]);

    /// Whether this is the password of [`super::PEER_USER`].
    fn accepts(&self, secret: &[u8]) -> bool;

    /// Why the node is out of touch with its cluster, if it is.
    fn problem(&self) -> Option<String>;

    fn links(&self) -> Vec<Link>;
}

/// A connection on which messages go to another node.
pub struct Link {
    pub node: NodeId,
    pub created: Timestamp,
    pub waiting_bytes: usize,
}

#[derive(Debug)]
pub enum Order {
    AddSlots(Slots),
    DeleteSlots(Slots),
    FlushSlots,
    SetSlot(Slot, SlotChange),
    Meet(SocketAddr),
    Forget(NodeId),
    Replicate(NodeId),
    Reset {
        is_hard: bool,
    },
    SetEpoch(u64),
    BumpEpoch,
    Save,
    Failover(Failover),
    /// From a node that has met this one at that address.
    Join(IpAddr),
    /// From a replica: stop writing for a moment, and tell the replication offset.
    Hold,
    /// From a replica: make it the primary, provided that the offset is still this one.
    Yield {
        successor: NodeId,
        offset: Option<u64>,
    },
}

#[derive(Debug)]
pub enum SlotChange {
    Migrating(NodeId),
    Importing(NodeId),
    Stable,
    Owner(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failover {
    Lossless,
    /// Also without the primary's latest writes, or without the primary.
    Forced,
}

/// Who has given an order.
pub struct Ticket {
    pub is_from_peer: bool,
    pub(crate) command: &'static Command,
    /// The blocked client. A transaction cannot wait, so it has been answered already.
    pub(crate) client: Option<Arc<Handle>>,
}

impl Ticket {
    /// Whether anyone waits for the outcome.
    pub fn is_awaited(&self) -> bool {
        self.client.is_some()
    }
}
