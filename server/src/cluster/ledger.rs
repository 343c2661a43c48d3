//! A copy of what etcd holds for one cluster, and the transactions that change it.
//!
//! | Key under `/kermes/NAME/` | |
//! |---|---|
//! | `identity` | Written once. |
//! | `nodes/ID` | A member: its address, role and slots. |
//! | `epoch` | Every change to the members writes it, on condition that nobody else has since the change was planned. |
//! | `alive/ID` | It goes with the member's lease. |

use std::collections::BTreeMap;
use std::sync::Arc;

use kermes::cluster::{Node, NodeId, Topology};
use serde_json::{Value, json};

use super::etcd::{Etcd, PATIENCE, decode, encode, everything_under, number};
use super::records::{Identity, Presence, Record, random_id};

pub struct Ledger {
    pub etcd: Arc<Etcd>,
    pub prefix: String,
    pub contents: Contents,
    /// False while a change may have been missed.
    pub is_current: bool,
}

#[derive(Default)]
pub struct Contents {
    /// etcd's, at which these are its contents.
    pub revision: i64,
    /// The revision of the latest change to the topology.
    pub version: i64,
    pub identity: Option<Identity>,
    pub topology: Topology,
    pub alive: BTreeMap<NodeId, Alive>,
}

pub struct Alive {
    pub presence: Presence,
    pub lease: i64,
    revision: i64,
}

impl Contents {
    /// Takes in one key. `None` if its value cannot be read.
    fn put(&mut self, name: &str, pair: &Value) -> Option<()> {
        let (value, revision) =
            (serde_json::from_slice::<Value>(&decode(&pair["value"])), number(&pair["mod_revision"]));
        match name.split_once('/').unwrap_or((name, "")) {
            ("identity", "") => self.identity = Some(Identity::from_json(&value.ok()?)?),
            ("epoch", "") => (self.topology.epoch, self.version) = (value.ok()?.as_u64()?, revision),
            ("nodes", id) => {
                self.topology
                    .nodes
                    .insert(id.into(), Node::from_json(&value.ok()?).filter(|node| node.id == id)?);
            }
            ("alive", id) => {
                let presence = Presence::from_json(&value.ok()?)?;
                self.alive.insert(id.into(), Alive { presence, lease: number(&pair["lease"]), revision });
            }
            _ => {}
        }
        Some(())
    }

    fn delete(&mut self, name: &str) {
        match name.split_once('/').unwrap_or((name, "")) {
            ("identity", "") => self.identity = None,
            ("nodes", id) => _ = self.topology.nodes.remove(id),
            ("alive", id) => _ = self.alive.remove(id),
            _ => {}
        }
    }
}

impl Ledger {
    pub fn new(etcd: Arc<Etcd>, name: &str) -> Self {
        Self { etcd, prefix: format!("/kermes/{name}/"), contents: Contents::default(), is_current: false }
    }

    fn key(&self, name: &str) -> String {
        encode(format!("{}{name}", self.prefix))
    }

    fn name_of(&self, pair: &Value) -> String {
        String::from_utf8_lossy(decode(&pair["key"]).get(self.prefix.len()..).unwrap_or_default())
            .into_owned()
    }

    /// The condition that a key was last written at `revision`. Zero says that it does not exist.
    fn written_at(&self, name: &str, revision: i64) -> Value {
        json!({"key": self.key(name), "target": "MOD", "result": "EQUAL", "mod_revision": revision.to_string()})
    }

    fn put(&self, name: &str, value: &Value, lease: i64) -> Value {
        json!({"request_put": {"key": self.key(name), "value": encode(value.to_string()), "lease": lease.to_string()}})
    }

    /// Returns whether the conditions held. The contents are read anew, unless they held and `rereads` is false.
    fn transact(
        &mut self,
        conditions: &[Value],
        mut writes: Vec<Value>,
        rereads: bool,
    ) -> Result<bool, String> {
        let read = json!({"request_range": everything_under(&self.prefix)});
        writes.extend(rereads.then(|| read.clone()));
        let request = json!({"compare": conditions, "success": writes, "failure": [read]});
        let was_current = std::mem::take(&mut self.is_current);
        let answer = self.etcd.call("kv/txn", &request, PATIENCE)?;
        let has_succeeded = answer["succeeded"] == true;
        if rereads || !has_succeeded {
            let last = answer["responses"].as_array().and_then(|responses| responses.last());
            let pairs = last.and_then(|last| last["response_range"]["kvs"].as_array());
            let mut contents =
                Contents { revision: number(&answer["header"]["revision"]), ..Contents::default() };
            for pair in pairs.into_iter().flatten() {
                let name = self.name_of(pair);
                let unreadable = || {
                    format!(
                        "etcd's key {:?} is not one that this Kermes can read",
                        self.prefix.clone() + &name
                    )
                };
                contents.put(&name, pair).ok_or_else(unreadable)?;
            }
            self.contents = contents;
        }
        self.is_current = was_current || rereads || !has_succeeded;
        Ok(has_succeeded)
    }

    pub fn refresh(&mut self) -> Result<(), String> {
        self.transact(&[], Vec::new(), true).map(drop)
    }

    /// Takes in the events of one message of a watch, which holds whole transactions.
    pub fn follow(&mut self, events: &[Value]) {
        let known = self.contents.revision;
        for event in events {
            let (name, revision) = (self.name_of(&event["kv"]), number(&event["kv"]["mod_revision"]));
            if revision <= known || !self.is_current {
                continue;
            }
            if event["type"] == "DELETE" {
                self.contents.delete(&name);
            } else {
                self.is_current = self.contents.put(&name, &event["kv"]).is_some();
            }
            self.contents.revision = revision;
        }
    }

    /// Gives the name an identity, unless it has one.
    pub fn found(&mut self) -> Result<(), String> {
        let identity = Identity { id: random_id(), secret: random_id() };
        let write = self.put("identity", &identity.to_json(), 0);
        self.transact(&[self.written_at("identity", 0)], vec![write], true).map(drop)
    }

    /// Whether the topology is still as it is here, and these nodes are still as alive or dead.
    pub fn confirm(&mut self, nodes: &[NodeId]) -> Result<bool, String> {
        self.transact(&self.conditions(nodes), Vec::new(), false)
    }

    fn conditions(&self, nodes: &[NodeId]) -> Vec<Value> {
        let revision = |id| self.contents.alive.get(id).map_or(0, |alive| alive.revision);
        let presences = nodes.iter().map(|id| self.written_at(&format!("alive/{id}"), revision(id)));
        presences.chain([self.written_at("epoch", self.contents.version)]).collect()
    }

    /// Replaces the topology, on the conditions of [`Self::confirm`].
    pub fn propose(&mut self, next: &Topology, nodes: &[NodeId]) -> Result<bool, String> {
        let old = &self.contents.topology.nodes;
        let changed = next.nodes.values().filter(|node| old.get(&node.id) != Some(node));
        let mut writes: Vec<_> =
            changed.map(|node| self.put(&format!("nodes/{}", node.id), &node.to_json(), 0)).collect();
        let gone = old.keys().filter(|id| !next.nodes.contains_key(*id));
        writes.extend(
            gone.map(|id| json!({"request_delete_range": {"key": self.key(&format!("nodes/{id}"))}})),
        );
        writes.push(self.put("epoch", &next.epoch.into(), 0));
        self.transact(&self.conditions(nodes), writes, true)
    }

    /// Writes a node's presence, on condition that it is as it is here.
    pub fn announce(&mut self, id: &str, presence: &Presence, lease: i64) -> Result<bool, String> {
        let (name, revision) =
            (format!("alive/{id}"), self.contents.alive.get(id).map_or(0, |alive| alive.revision));
        self.transact(
            &[self.written_at(&name, revision)],
            vec![self.put(&name, &presence.to_json(), lease)],
            true,
        )
    }
}
