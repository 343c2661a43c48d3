//! The leaves of a large set, reachable by number and by member.
//!
//! A member's bytes are stored once, in its leaf, and the index says which leaf that is. Every change to a leaf
//! goes through here, which keeps the two in step.

use std::ops::Range;

use triomphe::Arc;

use super::Entry;
use super::index::{Index, Slot};
use super::leaf::{Leaf, View};
use crate::hashing::KeyedHash;
use crate::types::stagger::stagger;

pub type LeafId = u32;

/// The size of a full leaf. Only a leaf with one entry is ever larger.
pub const LEAF_BYTES: usize = 2048;
/// The part of a leaf that a search by member goes through.
const USUAL_SLOT_BYTES: usize = 320;
/// How many leaves a clone shares, and a later change copies, as one.
const CHUNK: usize = 16;

/// Where a member is.
#[derive(Clone, Copy)]
pub struct Place {
    pub leaf: LeafId,
    pub position: usize,
    pub score: f64,
}

#[derive(Clone)]
pub struct Leaves {
    arena: Arena,
    index: Index,
    /// Each set has its own keys. Otherwise, copying one in the order of a scan would crowd the other's index.
    hasher: KeyedHash,
}

impl Leaves {
    /// Fills leaves to the brim, and returns how many: their numbers ascend from 0.
    pub fn from_sorted<'a>(entries: impl ExactSizeIterator<Item = Entry<'a>>) -> (Self, LeafId) {
        let (hasher, mut arena) = (KeyedHash::random(), Arena::default());
        let mut slots = Vec::with_capacity(entries.len());
        let mut entries = entries.peekable();
        let mut batch = Vec::new();
        while entries.peek().is_some() {
            let id = arena.allocate();
            let mut used = View::default().used_bytes();
            while let Some(entry) =
                entries.next_if(|entry| batch.is_empty() || used + Leaf::cost(entry.member) <= LEAF_BYTES)
            {
                let hash = hash_with(&hasher, entry.member);
                slots.push(Slot::new(hash, id));
                batch.push((hash as u8, entry));
                used += Leaf::cost(entry.member);
            }
            arena.edit(id, |leaf| leaf.insert(0, batch.iter().copied()));
            batch.clear();
        }
        let count = arena.next;
        (Self { arena, index: Index::from_slots(slots), hasher }, count)
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn leaf_count(&self) -> usize {
        self.arena.next as usize - self.arena.free.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.arena.heap_bytes() + self.index.heap_bytes()
    }

    #[inline]
    pub fn view(&self, id: LeafId) -> View<'_> {
        self.arena.get(id).view()
    }

    /// A view of a leaf that is about to be searched, walked or shifted.
    #[inline]
    pub fn fetch(&self, id: LeafId) -> View<'_> {
        self.prefetch(id);
        self.view(id)
    }

    #[inline]
    pub fn prefetch(&self, id: LeafId) {
        self.arena.get(id).prefetch(LEAF_BYTES);
    }

    #[inline]
    fn hash(&self, member: &[u8]) -> u32 {
        hash_with(&self.hasher, member)
    }

    #[inline]
    pub fn find(&self, member: &[u8]) -> Option<Place> {
        let hash = self.hash(member);
        self.index.leaves_of(hash).find_map(|leaf| {
            self.arena.get(leaf).prefetch(USUAL_SLOT_BYTES);
            let (position, score) = self.view(leaf).find(hash as u8, |entry| entry.member == member)?;
            Some(Place { leaf, position, score })
        })
    }

    pub fn scan<'a>(&'a self, cursor: u32, count: usize, mut visit: impl FnMut(Entry<'a>)) -> u32 {
        let (mut slots, next) = self.index.scan(cursor, count);
        // Two members of one leaf can share a hash, and one visit finds both.
        slots.sort_unstable();
        slots.dedup();
        for slot in slots {
            self.view(slot.leaf()).find(slot.hash() as u8, |entry| {
                if self.hash(entry.member) == slot.hash() {
                    visit(entry);
                }
                false
            });
        }
        next
    }

    /// An empty leaf, which the caller fills. A leaf's number is released when its last entry leaves.
    pub fn allocate(&mut self) -> LeafId {
        self.arena.allocate()
    }

    pub fn insert(&mut self, id: LeafId, position: usize, entry: Entry) {
        let hash = self.hash(entry.member);
        self.index.insert(Slot::new(hash, id));
        self.arena.edit(id, |leaf| leaf.insert(position, std::iter::once((hash as u8, entry))));
    }

    pub fn set_score(&mut self, place: Place, score: f64) {
        self.arena.edit(place.leaf, |leaf| leaf.set_score(place.position, score));
    }

    pub fn remove(&mut self, id: LeafId, positions: Range<usize>) {
        let view = self.arena.get(id).view();
        for position in positions.clone() {
            self.index.remove(Slot::new(self.hash(view.get(position).member), id));
        }
        self.arena.edit(id, |leaf| leaf.remove(positions));
    }

    /// Moves entries from one leaf to `position` in another.
    pub fn transfer(&mut self, from: LeafId, positions: Range<usize>, to: LeafId, position: usize) {
        let source = self.arena.get(from).clone();
        let entries = source.view().tagged(positions.clone());
        for (_, entry) in entries.clone() {
            self.index.relocate(Slot::new(self.hash(entry.member), from), to);
        }
        self.arena.edit(to, |leaf| leaf.insert(position, entries));
        self.arena.edit(from, |leaf| leaf.remove(positions));
    }
}

#[inline]
fn hash_with(hasher: &KeyedHash, member: &[u8]) -> u32 {
    (stagger(hasher.hash(member)) >> 32) as u32
}

#[derive(Clone, Default)]
struct Arena {
    chunks: Vec<Arc<[Leaf; CHUNK]>>,
    free: Vec<LeafId>,
    /// The lowest number that was never used.
    next: LeafId,
    leaf_bytes: usize,
}

impl Arena {
    fn heap_bytes(&self) -> usize {
        let chunk = size_of::<[Leaf; CHUNK]>() + 2 * size_of::<usize>();
        self.leaf_bytes + self.chunks.len() * chunk + self.free.capacity() * size_of::<LeafId>()
    }

    #[inline]
    fn get(&self, id: LeafId) -> &Leaf {
        &self.chunks[id as usize / CHUNK][id as usize % CHUNK]
    }

    fn allocate(&mut self) -> LeafId {
        self.free.pop().unwrap_or_else(|| {
            if self.next as usize == self.chunks.len() * CHUNK {
                self.chunks.push(Arc::default());
            }
            self.next += 1;
            self.next - 1
        })
    }

    #[inline]
    fn edit(&mut self, id: LeafId, change: impl FnOnce(&mut Leaf)) {
        let leaf = &mut Arc::make_mut(&mut self.chunks[id as usize / CHUNK])[id as usize % CHUNK];
        self.leaf_bytes -= leaf.heap_bytes();
        change(leaf);
        self.leaf_bytes += leaf.heap_bytes();
        if leaf.heap_bytes() == 0 {
            self.free.push(id);
        }
    }
}
