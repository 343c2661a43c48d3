//! The rules by which an order changes a topology. Nothing here touches the network or the store.

use kermes::cluster::{Node, NodeId, Slot, SlotChange, Slots, Topology};
use kermes::{Error, Result};

/// A topology that one of its nodes is changing.
pub struct Draft {
    pub topology: Topology,
    pub myself: NodeId,
}

pub fn refusal(text: impl std::fmt::Display) -> Error {
    Error::from_text(format!("ERR {text}"))
}

impl Draft {
    pub fn own(&mut self) -> &mut Node {
        self.topology.nodes.get_mut(&self.myself).expect("a node is in its own topology")
    }

    fn node(&mut self, id: &str) -> Result<&mut Node> {
        self.topology.nodes.get_mut(id).ok_or_else(|| refusal(format_args!("Unknown node {id}")))
    }

    /// Gives a node an epoch that is later than any other.
    pub fn advance(&mut self, id: &str) -> Result<u64> {
        let epoch = self.topology.epoch + 1;
        (self.node(id)?.epoch, self.topology.epoch) = (epoch, epoch);
        Ok(epoch)
    }

    fn assigned(&self) -> Slots {
        self.topology.nodes.values().fold(Slots::default(), |all, node| all.union(&node.slots))
    }

    pub fn add_slots(&mut self, slots: &Slots) -> Result<()> {
        if let Some(slot) = self.assigned().intersection(slots).iter().next() {
            return Err(refusal(format_args!("Slot {slot} is already busy")));
        } else if self.own().primary.is_some() {
            return Err(refusal("A replica cannot have slots"));
        }
        let own = self.own();
        own.slots = own.slots.union(slots);
        own.importing.retain(|&slot, _| !slots.contains(slot));
        Ok(())
    }

    pub fn delete_slots(&mut self, slots: &Slots) -> Result<()> {
        if let Some(slot) = slots.without(&self.assigned()).iter().next() {
            return Err(refusal(format_args!("Slot {slot} is already unassigned")));
        }
        for node in self.topology.nodes.values_mut() {
            node.slots = node.slots.without(slots);
            node.migrating.retain(|&slot, _| !slots.contains(slot));
        }
        Ok(())
    }

    /// `has_keys` says whether this node has any in the slot.
    pub fn set_slot(
        &mut self,
        slot: Slot,
        change: &SlotChange,
        has_keys: impl FnOnce() -> bool,
    ) -> Result<()> {
        let is_own = self.own().slots.contains(slot);
        let other = |id: &NodeId| match self.topology.nodes.get(id) {
            None => Err(refusal(format_args!("I don't know about node {id}"))),
            Some(node) if node.primary.is_some() => Err(refusal("Target node is not a master")),
            Some(_) if *id == self.myself => Err(refusal("A slot cannot move from a node to itself")),
            Some(_) => Ok(id.clone()),
        };
        match change {
            _ if self.topology.nodes[&self.myself].primary.is_some() => {
                return Err(refusal("Please use SETSLOT only with masters."));
            }
            SlotChange::Migrating(_) if !is_own => {
                return Err(refusal(format_args!("I'm not the owner of hash slot {slot}")));
            }
            SlotChange::Importing(_) if is_own => {
                return Err(refusal(format_args!("I'm already the owner of hash slot {slot}")));
            }
            SlotChange::Migrating(id) => other(id).map(|id| self.own().migrating.insert(slot, id))?,
            SlotChange::Importing(id) => other(id).map(|id| self.own().importing.insert(slot, id))?,
            SlotChange::Stable => self.own().migrating.remove(&slot).or(self.own().importing.remove(&slot)),
            SlotChange::Owner(id) => return self.assign(slot, id, is_own && has_keys()),
        };
        Ok(())
    }

    fn assign(&mut self, slot: Slot, id: &str, has_keys: bool) -> Result<()> {
        if self.node(id)?.primary.is_some() {
            return Err(refusal("Target node is not a master"));
        } else if has_keys && id != self.myself {
            return Err(refusal(format_args!(
                "Can't assign hashslot {slot} to a different node while I still hold keys for this hash slot."
            )));
        } else if !has_keys {
            self.own().migrating.remove(&slot);
        }
        if !self.node(id)?.slots.contains(slot) {
            _ = self.delete_slots(&Slots::from_iter([slot]));
            let (latest, owner) = (self.topology.epoch, self.node(id)?);
            owner.slots.insert(slot);
            owner.importing.remove(&slot);
            if owner.epoch < latest {
                self.advance(id)?;
            }
        }
        Ok(())
    }

    pub fn join(&mut self, node: Node) -> Result<()> {
        if let Some(slot) = self.assigned().intersection(&node.slots).iter().next() {
            return Err(refusal(format_args!(
                "Slot {slot} has an owner already in the cluster of this name; a new cluster needs a cluster-name of its own"
            )));
        }
        let is_epoch_taken = self.topology.nodes.values().any(|other| other.epoch == node.epoch);
        self.topology.epoch = self.topology.epoch.max(node.epoch);
        self.topology.nodes.insert(node.id.clone(), node);
        if is_epoch_taken {
            self.advance(&self.myself.clone())?;
        }
        Ok(())
    }

    pub fn forget(&mut self, id: &str) -> Result<()> {
        if id == self.myself {
            return Err(refusal("I tried hard but I can't forget myself..."));
        } else if self.own().primary.as_deref() == Some(id) {
            return Err(refusal("Can't forget my master!"));
        }
        self.node(id)?;
        self.remove(id);
        Ok(())
    }

    pub fn remove(&mut self, id: &str) {
        self.topology.nodes.remove(id);
        for node in self.topology.nodes.values_mut() {
            node.migrating.retain(|_, other| other != id);
        }
    }

    /// This node's own replicas come along.
    pub fn replicate(&mut self, id: &str, has_keys: impl FnOnce() -> bool) -> Result<()> {
        let (primary, myself) = (self.node(id)?.clone(), self.myself.clone());
        if id == myself {
            return Err(refusal("Can't replicate myself"));
        } else if primary.primary.is_some() {
            return Err(refusal("I can only replicate a master, not a replica."));
        } else if self.own().primary.is_none() && (!self.own().slots.is_empty() || has_keys()) {
            return Err(refusal("To set a master the node must be empty and without assigned slots."));
        }
        self.own().importing.clear();
        self.hand_down(&myself, id, &primary.shard);
        Ok(())
    }

    /// Makes `former` and its replicas the replicas of `primary`.
    fn hand_down(&mut self, former: &str, primary: &str, shard: &str) {
        for node in self.topology.nodes.values_mut().filter(|node| node.id != primary) {
            if node.id == former || node.primary.as_deref() == Some(former) {
                (node.primary, node.shard) = (Some(primary.into()), shard.into());
            }
        }
    }

    /// Puts a replica in the place of its primary, also in every move of a slot that is under way.
    pub fn promote(&mut self, successor: &str, primary: &str) -> Result<()> {
        if self.node(successor)?.primary.as_deref() != Some(primary) {
            return Err(refusal(format_args!("{successor} is no longer a replica of {primary}")));
        }
        let old = self.node(primary)?;
        let (slots, shard) = (std::mem::take(&mut old.slots), old.shard.clone());
        let (migrating, importing) = (std::mem::take(&mut old.migrating), std::mem::take(&mut old.importing));
        let new = self.node(successor)?;
        (new.primary, new.slots, new.migrating, new.importing) = (None, slots, migrating, importing);
        self.hand_down(primary, successor, &shard);
        for node in self.topology.nodes.values_mut() {
            let partners = node.migrating.values_mut().chain(node.importing.values_mut());
            partners.filter(|id| *id == primary).for_each(|id| *id = successor.into());
        }
        self.advance(successor).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::super::records::Record;
    use super::*;

    #[test]
    fn any_orders_leave_each_slot_with_at_most_one_primary() {
        let (mut random, ids) = (fastrand::Rng::with_seed(12), ["a", "b", "c", "d", "e"].map(String::from));
        let mut topology = Topology::default();
        for _ in 0..3000 {
            let [myself, other] = [(); 2].map(|()| ids[random.usize(..ids.len())].clone());
            let (slot, mut draft) =
                (random.u16(..4), Draft { topology: topology.clone(), myself: myself.clone() });
            let (slots, primary) =
                (Slots::from_iter([slot]), topology.nodes.get(&myself).map(|own| own.primary.clone()));
            let outcome = match (primary, random.u8(..12)) {
                (None, _) => draft.join(Node { id: myself, slots, ..Node::default() }),
                (_, 0 | 1) => draft.add_slots(&slots),
                (_, 2 | 3) => draft.delete_slots(&slots),
                (_, 4) => draft.set_slot(slot, &SlotChange::Migrating(other), || false),
                (_, 5) => draft.set_slot(slot, &SlotChange::Importing(other), || false),
                (_, 6 | 7) => draft.set_slot(slot, &SlotChange::Owner(other), || random.bool()),
                (_, 8) => draft.replicate(&other, || false),
                (_, 9) => draft.forget(&other),
                (Some(primary), _) => draft.promote(&myself, &primary.unwrap_or(other)),
            };
            if outcome.is_ok() {
                topology = draft.topology;
            }
            assert!((0..4).all(|slot| topology.nodes.values().filter(|node| node.slots.contains(slot)).count() <= 1));
            for node in topology.nodes.values() {
                assert!(
                    node.primary.is_none() || (node.slots.is_empty() && node.importing.is_empty()),
                    "{node:?}"
                );
                assert!(node.migrating.keys().all(|&slot| node.slots.contains(slot)), "{node:?}");
                assert!(node.importing.keys().all(|&slot| !node.slots.contains(slot)), "{node:?}");
                assert!(node.epoch <= topology.epoch);
                assert_eq!(Node::from_json(&node.to_json()).as_ref(), Some(node));
            }
        }
    }
}
