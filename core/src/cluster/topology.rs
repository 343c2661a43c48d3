//! The nodes of a cluster, and what each of them serves.

use std::collections::BTreeMap;

use super::{Slot, Slots};

/// Forty hexadecimal digits.
pub type NodeId = String;

/// Where clients reach a node. A port that it lacks is zero, and an unknown name is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub ip: String,
    pub hostname: String,
    pub port: u16,
    pub tls_port: u16,
}

impl Endpoint {
    /// The port of the wanted kind, or else the other one.
    pub fn port(&self, wants_tls: bool) -> u16 {
        if self.port == 0 || (wants_tls && self.tls_port != 0) { self.tls_port } else { self.port }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub id: NodeId,
    /// A primary and its replicas share this, through failovers.
    pub shard: String,
    pub endpoint: Endpoint,
    /// A replica has no slots of its own. Its primary may have been forgotten.
    pub primary: Option<NodeId>,
    pub epoch: u64,
    pub slots: Slots,
    /// Slots of its own that are on their way to another node.
    pub migrating: BTreeMap<Slot, NodeId>,
    pub importing: BTreeMap<Slot, NodeId>,
}

impl Node {
    /// The slots in which it may take a write.
    pub fn writable(&self) -> Slots {
        self.slots.union(&self.importing.keys().copied().collect())
    }
}

/// No slot is in two nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// No node has had a later one.
    pub epoch: u64,
    pub nodes: BTreeMap<NodeId, Node>,
}

impl Topology {
    pub fn of_one(node: Node) -> Self {
        Self { epoch: node.epoch, nodes: [(node.id.clone(), node)].into() }
    }

    pub fn owner(&self, slot: Slot) -> Option<&Node> {
        self.nodes.values().find(|node| node.slots.contains(slot))
    }

    pub fn primary_of(&self, node: &Node) -> Option<&Node> {
        self.nodes.get(node.primary.as_ref()?)
    }

    pub fn replicas_of<'a>(&'a self, primary: &'a str) -> impl Iterator<Item = &'a Node> {
        self.nodes.values().filter(move |node| node.primary.as_deref() == Some(primary))
    }
}

/// What a node that holds a lease says of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// It is a replica, and does not have its primary's data yet.
    pub is_loading: bool,
}

/// The cluster as one node sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routes {
    /// It is in `topology`.
    pub myself: NodeId,
    pub topology: Topology,
    /// Of the nodes that are alive.
    pub health: BTreeMap<NodeId, Health>,
    /// Slots that are changing hands. Commands for them wait, so that no client is sent to and fro.
    pub unsettled: Slots,
    /// Whether every slot has an owner that is alive, or is about to be replaced.
    pub is_covered: bool,
}

impl Routes {
    pub fn alone(node: Node) -> Self {
        Self { myself: node.id.clone(), topology: Topology::of_one(node), ..Self::default() }
    }

    pub fn own(&self) -> &Node {
        &self.topology.nodes[&self.myself]
    }

    /// Whether this node is alone, and has no slots.
    pub fn is_blank(&self) -> bool {
        self.topology.nodes.len() == 1 && self.own().slots.is_empty()
    }

    /// The slots of this node, or of its primary.
    pub fn shard_slots(&self) -> &Slots {
        &self.topology.primary_of(self.own()).unwrap_or(self.own()).slots
    }

    pub fn is_alive(&self, node: &Node) -> bool {
        node.id == self.myself || self.health.contains_key(&node.id)
    }

    pub fn is_loading(&self, node: &Node) -> bool {
        self.health.get(&node.id).is_some_and(|health| health.is_loading)
    }
}
