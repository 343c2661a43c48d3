//! The stream: an append-only log of entries, with the consumer groups that read it and the producers that feed it.
//!
//! Everything about a stream can be read from outside, and a copy can be built from it: append the entries, set
//! their [`History`], create each group, its consumers and its deliveries, and record the producers' tokens.

mod entries;
mod group;
mod id;
mod node;
mod ordered;
mod producers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

pub use entries::{Entries, History, Threshold, Trim, Trimmed};
pub use group::{Consumer, ConsumerId, Delivery, Group};
pub use id::{IdText, StreamId};
pub use node::{Entry, Fields, MAX_ENTRY_BYTES, Node, NodeLimits};
pub use producers::{Producers, Window};

/// What removing an entry does about the groups that still refer to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// `KEEPREF`: it stays in their pending lists.
    #[default]
    Keep,
    /// `DELREF`: it leaves their pending lists.
    Delete,
    /// `ACKED`: it is not removed until every group has read and acknowledged it.
    Respect,
}

#[derive(Clone, Default)]
pub struct Stream(Box<Parts>);

#[derive(Clone, Default)]
struct Parts {
    entries: Entries,
    groups: Groups,
    producers: Producers,
}

#[derive(Clone, Default)]
struct Groups {
    /// Boxed, because a tree node has room for eleven values and most streams have one group.
    by_name: BTreeMap<Box<[u8]>, Box<Group>>,
    bytes: usize,
}

impl Groups {
    fn release(&mut self, id: StreamId, references: References) -> bool {
        match references {
            References::Keep => true,
            References::Delete => {
                for group in self.by_name.values_mut() {
                    GroupMut::new(group, &mut self.bytes).acknowledge(id);
                }
                true
            }
            References::Respect => {
                self.by_name.values().all(|group| id <= group.last_id && group.pending(id).is_none())
            }
        }
    }
}

impl Stream {
    pub fn entries(&self) -> &Entries {
        &self.0.entries
    }

    pub fn entries_mut(&mut self) -> &mut Entries {
        &mut self.0.entries
    }

    pub fn producers(&self) -> &Producers {
        &self.0.producers
    }

    pub fn producers_mut(&mut self) -> &mut Producers {
        &mut self.0.producers
    }

    /// Deals with the groups' references to `id`, and says whether the entry may now be deleted.
    pub fn release(&mut self, id: StreamId, references: References) -> bool {
        self.0.groups.release(id, references)
    }

    pub fn trim(&mut self, trim: Trim, references: References) -> Trimmed {
        let Parts { entries, groups, .. } = &mut *self.0;
        if references == References::Keep {
            entries.trim(trim, None)
        } else {
            entries.trim(trim, Some(&mut |id| groups.release(id, references)))
        }
    }

    /// The groups in the order of their names.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&[u8], &Group)> {
        self.0.groups.by_name.iter().map(|(name, group)| (&**name, &**group))
    }

    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.0.groups.by_name.get(name).map(|group| &**group)
    }

    /// A group to change, beside the entries that it reads.
    pub fn group_mut(&mut self, name: &[u8]) -> Option<(GroupMut<'_>, &Entries)> {
        let Parts { entries, groups, .. } = &mut *self.0;
        Some((GroupMut::new(groups.by_name.get_mut(name)?, &mut groups.bytes), entries))
    }

    /// Returns `None` if the name is taken.
    pub fn create_group(
        &mut self,
        name: &[u8],
        last_id: StreamId,
        entries_read: Option<u64>,
    ) -> Option<GroupMut<'_>> {
        let Groups { by_name, bytes } = &mut self.0.groups;
        if by_name.contains_key(name) {
            return None;
        }
        let group = by_name.entry(name.into()).or_default();
        (group.last_id, group.entries_read) = (last_id, entries_read);
        *bytes += name.len() + group.heap_bytes();
        Some(GroupMut::new(group, bytes))
    }

    /// Says whether the group existed.
    pub fn destroy_group(&mut self, name: &[u8]) -> bool {
        let Some(group) = self.0.groups.by_name.remove(name) else { return false };
        self.0.groups.bytes -= name.len() + group.heap_bytes();
        true
    }
}

/// A group being changed. It keeps its stream's count of bytes right.
pub struct GroupMut<'a> {
    group: &'a mut Group,
    stream_bytes: &'a mut usize,
}

impl<'a> GroupMut<'a> {
    fn new(group: &'a mut Group, stream_bytes: &'a mut usize) -> Self {
        *stream_bytes -= group.heap_bytes();
        Self { group, stream_bytes }
    }
}

impl Drop for GroupMut<'_> {
    fn drop(&mut self) {
        *self.stream_bytes += self.group.heap_bytes();
    }
}

impl Deref for GroupMut<'_> {
    type Target = Group;

    fn deref(&self) -> &Group {
        self.group
    }
}

impl DerefMut for GroupMut<'_> {
    fn deref_mut(&mut self) -> &mut Group {
        self.group
    }
}

impl super::Collection for Stream {
    const KEPT_WHEN_EMPTY: bool = true;

    fn len(&self) -> usize {
        self.0.entries.len()
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Parts>() + self.0.entries.heap_bytes() + self.0.groups.bytes + self.0.producers.heap_bytes()
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }
}
