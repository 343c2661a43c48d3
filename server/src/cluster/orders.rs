//! Carrying out the `CLUSTER` commands that change something.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use kermes::Result;
use kermes::cluster::{Endpoint, Node, Order, Slot, SlotChange, Slots, Topology};

use super::address;
use super::draft::{Draft, refusal};
use super::keeper::Keeper;
use super::node_file::Standing;
use super::records::random_id;

impl Keeper {
    /// Returns the status to answer with.
    pub fn carry_out(&mut self, order: &Order, is_from_peer: bool) -> Result<String> {
        match order {
            Order::AddSlots(slots) => self.commit(|_, draft| draft.add_slots(slots)),
            Order::DeleteSlots(slots) => {
                self.commit(|keeper, draft| draft.delete_slots(&keeper.deletable(slots)))
            }
            Order::FlushSlots => self.commit(|keeper, draft| {
                if keeper.has_keys(None) {
                    return Err(refusal("DB must be empty to perform CLUSTER FLUSHSLOTS."));
                }
                draft.delete_slots(&keeper.standing.own().slots)
            }),
            Order::SetSlot(slot, change) => self.set_slot(*slot, change, is_from_peer),
            Order::Meet(address) => self.meet(*address),
            Order::Join(ip) => self.join(*ip),
            Order::Forget(id) => self.commit(|keeper, draft| {
                let has_left = keeper.departed.contains(id) && !draft.topology.nodes.contains_key(id);
                if has_left { Ok(()) } else { draft.forget(id) }
            }),
            Order::Replicate(id) => {
                self.commit(|keeper, draft| draft.replicate(id, || keeper.has_keys(None)))
            }
            Order::Reset { is_hard } => self.reset(*is_hard),
            Order::SetEpoch(epoch) => self.commit(|keeper, draft| {
                if keeper.standing.membership.is_some() {
                    return Err(refusal(
                        "The user can assign a config epoch only when the node does not know any other node.",
                    ));
                } else if draft.own().epoch != 0 {
                    return Err(refusal("Node config epoch is already non-zero"));
                }
                (draft.own().epoch, draft.topology.epoch) = (*epoch, *epoch);
                Ok(())
            }),
            Order::BumpEpoch => {
                return self.commit(|keeper, draft| match keeper.standing.own().epoch {
                    epoch @ 1.. if epoch == draft.topology.epoch => Ok(format!("STILL {epoch}")),
                    _ => draft.advance(&keeper.standing.myself).map(|epoch| format!("BUMPED {epoch}")),
                });
            }
            Order::Save => self.save().map_err(refusal),
            Order::Failover(kind) => self.fail_over(*kind),
            Order::Hold => return Ok(self.hold().to_string()),
            Order::Yield { successor, offset } => self.give_way(successor, *offset),
        }?;
        Ok("OK".into())
    }

    /// In Redis, too, deleting the slots of another live node comes to nothing, since that one claims them again.
    fn deletable(&self, slots: &Slots) -> Slots {
        let others = self.standing.topology.nodes.values().filter(|node| node.id != self.standing.myself);
        others
            .filter(|node| self.is_alive(&node.id))
            .fold(slots.clone(), |rest, node| rest.without(&node.slots))
    }

    /// `DELSLOTS` and `ADDSLOTS` in one transaction, as `redis-cli` sends them. The slots never lack an owner.
    pub fn reclaim(&mut self, slots: &Slots) -> Result<String> {
        self.commit(|keeper, draft| {
            _ = draft.delete_slots(&keeper.deletable(slots));
            draft.add_slots(slots).map(|()| "OK".into())
        })
    }

    fn has_keys(&mut self, slot: Option<Slot>) -> bool {
        self.console.count_keys(slot) > 0
    }

    fn set_slot(&mut self, slot: Slot, change: &SlotChange, is_from_peer: bool) -> Result<()> {
        let owner = |topology: &Topology| topology.owner(slot).map(|owner| owner.id.clone());
        // The other live nodes that lose and gain the slot.
        let [giver, taker] = self.commit(|keeper, draft| {
            draft.set_slot(slot, change, || keeper.has_keys(Some(slot)))?;
            let (old, new) = (owner(&keeper.standing.topology), owner(&draft.topology));
            let concerns_others = old != new && !is_from_peer;
            let parties = [old, new]
                .map(|id| id.filter(|id| concerns_others && *id != draft.myself && keeper.is_alive(id)));
            if parties[0].is_some() {
                draft.topology = keeper.standing.topology.clone();
            }
            Ok(parties)
        })?;
        let (shared, SlotChange::Owner(id)) = (Arc::clone(&self.shared), change) else { return Ok(()) };
        let pass_on =
            |node: &str| shared.connect(node)?.call(&["CLUSTER", "SETSLOT", &slot.to_string(), "NODE", id]);
        if let Some(giver) = giver {
            // It gives the slot away itself, once it has seen that no key is left.
            self.expect(&Slots::from_iter([slot]), || pass_on(&giver))?;
        }
        // The new owner would soon hear from etcd, but the operator's next command may be sooner.
        _ = taker.map(|taker| pass_on(&taker));
        Ok(())
    }

    /// Has another node give slots away. Their clients wait meanwhile, or would be sent back to it.
    pub fn expect(&mut self, slots: &Slots, ask: impl FnOnce() -> Result<String>) -> Result<()> {
        self.unsettled = self.unsettled.union(slots);
        self.install();
        let answer = ask();
        self.ledger.is_current = false;
        let caught_up = self.catch_up().map_err(refusal);
        self.settle();
        answer.and(caught_up)
    }

    fn meet(&mut self, address: SocketAddr) -> Result<()> {
        self.catch_up().map_err(refusal)?;
        let (ip, port) = (address.ip().to_string(), address.port());
        let mut peer = self.shared.connect_to(&Endpoint { ip: ip.clone(), port, ..Endpoint::default() })?;
        let id = peer.call(&["CLUSTER", "MYID"])?;
        if id == self.standing.myself {
            return Ok(());
        }
        self.join(address::listening(self.settings(), peer.own_ip()?))?;
        if !self.standing.topology.nodes.contains_key(&id) {
            self.expect(&Slots::default(), || peer.call(&["CLUSTER", "MEET", &ip, &port.to_string()]))?;
        }
        Ok(())
    }

    /// Its slots wait while it joins, since from then on it may serve them only under a lease.
    fn join(&mut self, ip: IpAddr) -> Result<()> {
        let outcome = self.try_join(ip);
        self.settle();
        outcome
    }

    fn try_join(&mut self, ip: IpAddr) -> Result<()> {
        self.ledger.is_current = false;
        self.catch_up().map_err(refusal)?;
        while self.standing.membership.is_none() {
            self.ip = Some(ip);
            let own =
                Node { endpoint: address::endpoint(self.settings(), self.ip), ..self.standing.own().clone() };
            self.unsettled = own.slots.clone();
            self.install();
            let mut draft = Draft { topology: self.ledger.contents.topology.clone(), myself: own.id.clone() };
            draft.join(own)?;
            if self.propose(&draft.topology, &[])? {
                tracing::info!("This node has joined the cluster");
                break;
            }
        }
        Ok(())
    }

    fn reset(&mut self, is_hard: bool) -> Result<()> {
        let is_replica = self.commit(|keeper, draft| {
            let is_replica = draft.own().primary.is_some();
            if !is_replica && keeper.has_keys(None) {
                return Err(refusal("CLUSTER RESET can't be called with master nodes containing keys"));
            } else if keeper.standing.membership.is_some() {
                draft.remove(&keeper.standing.myself);
            } else {
                draft.delete_slots(&keeper.standing.own().slots)?;
            }
            Ok(is_replica)
        })?;
        let Node { id, endpoint, epoch, .. } = self.standing.own().clone();
        let (id, epoch) = if is_hard { (random_id(), 0) } else { (id, epoch) };
        self.standing = Standing::alone(Node { id, shard: random_id(), endpoint, epoch, ..Node::default() });
        self.departed.clear();
        self.install();
        if is_replica {
            self.console.flush();
        }
        self.save().map_err(refusal)
    }
}
