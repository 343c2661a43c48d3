//! A run of consecutive entries, packed into one buffer.
//!
//! The buffer opens with the field names of the first entry. Each entry is then its time as a distance from the
//! first entry's, its sequence number, a count of strings, and the strings. A count of zero means that the entry
//! has the first entry's names and stores only its values. Numbers and lengths are LEB128.
//!
//! A deleted entry keeps its slot until the whole node goes, as in Redis. `MAXLEN ~` removes whole nodes, so a node
//! also ends exactly where Redis would end it.

use super::StreamId;
use crate::text::parse_integer;

/// The most bytes in one entry, and in one node unless the settings say less.
pub const MAX_ENTRY_BYTES: usize = 1 << 30;

/// Marks the offset of a deleted entry.
const DELETED: u32 = 1 << 31;

/// The settings `stream-node-max-entries` and `stream-node-max-bytes`. Zero means no limit.
#[derive(Clone, Copy, Debug)]
pub struct NodeLimits {
    pub entries: usize,
    pub bytes: usize,
}

impl Default for NodeLimits {
    fn default() -> Self {
        Self { entries: 100, bytes: 4096 }
    }
}

#[derive(Clone)]
pub struct Node {
    bytes: Vec<u8>,
    offsets: Vec<u32>,
    first_time: u64,
    first_sequence: u64,
    name_count: usize,
    live: usize,
    /// The size of Redis's listpack for this node, without its counts of live and deleted entries.
    listpack_bytes: usize,
}

impl Node {
    /// An empty node for an entry with this ID and these names. It expects to grow as `previous` did.
    pub(super) fn new<'a>(
        id: StreamId,
        names: impl Iterator<Item = &'a [u8]>,
        previous: Option<&Self>,
    ) -> Self {
        let (bytes, entries) = previous.map_or((0, 0), |node| (node.bytes.len(), node.offsets.len()));
        let mut node = Self {
            bytes: Vec::with_capacity(bytes.min(NodeLimits::default().bytes)),
            offsets: Vec::with_capacity(entries.min(NodeLimits::default().entries)),
            first_time: id.time,
            first_sequence: id.sequence,
            name_count: 0,
            live: 0,
            listpack_bytes: 0,
        };
        names.for_each(|name| {
            node.push_string(name);
            node.name_count += 1;
        });
        // The listpack's header and terminator, the count of names, and the zero after the names.
        node.listpack_bytes += 7 + listpack_integer(node.name_count as i64) + listpack_integer(0);
        node
    }

    /// Whether an entry whose strings add up to `entry_bytes` belongs in this node.
    pub(super) fn has_room(&self, entry_bytes: usize, limits: NodeLimits) -> bool {
        let most_bytes = if limits.bytes == 0 { MAX_ENTRY_BYTES } else { limits.bytes.min(MAX_ENTRY_BYTES) };
        let counts = listpack_integer(self.live as i64) + listpack_integer((self.slots() - self.live) as i64);
        self.listpack_bytes + counts + entry_bytes < most_bytes
            && (limits.entries == 0 || self.slots() < limits.entries)
    }

    /// Appends an entry of `count` strings, which are names and values in turn.
    pub(super) fn push<'a>(
        &mut self,
        id: StreamId,
        strings: impl Iterator<Item = &'a [u8]> + Clone,
        count: usize,
    ) {
        let mut names = Reader(&self.bytes);
        let same_names =
            count == 2 * self.name_count && strings.clone().step_by(2).all(|name| name == names.string());
        let distance = id.time - self.first_time;
        self.offsets.push(self.bytes.len() as u32);
        self.live += 1;
        self.push_number(distance);
        self.push_number(id.sequence);
        let stored = if same_names {
            self.push_number(0);
            strings.skip(1).step_by(2).for_each(|value| self.push_string(value));
            count / 2
        } else {
            self.push_number(count as u64);
            self.listpack_bytes += listpack_integer(count as i64 / 2);
            strings.for_each(|string| self.push_string(string));
            count + 1
        };
        // Redis's flags, the two halves of the ID as differences, and the count of the entry's elements.
        self.listpack_bytes += listpack_integer(0)
            + listpack_integer(distance as i64)
            + listpack_integer(id.sequence.wrapping_sub(self.first_sequence) as i64)
            + listpack_integer(stored as i64 + 3);
    }

    fn push_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    fn push_string(&mut self, string: &[u8]) {
        self.push_number(string.len() as u64);
        self.bytes.extend_from_slice(string);
        self.listpack_bytes += listpack_string(string);
    }

    /// Gives back the room that a full node will never use.
    pub(super) fn seal(&mut self) {
        self.bytes.shrink_to_fit();
        self.offsets.shrink_to_fit();
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + size_of::<usize>()
            + self.bytes.capacity()
            + self.offsets.capacity() * size_of::<u32>()
    }

    /// The number of entries that are not deleted.
    pub fn live(&self) -> usize {
        self.live
    }

    /// The entries that are not deleted.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        (0..self.slots()).filter_map(|slot| self.entry(slot))
    }

    /// The number of entries, deleted ones included. It is never zero after the first `push`.
    pub(super) fn slots(&self) -> usize {
        self.offsets.len()
    }

    /// The number of slots whose ID is less than `id`.
    pub(super) fn slots_before(&self, id: StreamId) -> usize {
        self.offsets.partition_point(|&offset| self.open(offset).0 < id)
    }

    pub(super) fn id(&self, slot: usize) -> StreamId {
        self.open(self.offsets[slot]).0
    }

    pub(super) fn is_live(&self, slot: usize) -> bool {
        self.offsets[slot] & DELETED == 0
    }

    #[inline]
    pub(super) fn entry(&self, slot: usize) -> Option<Entry<'_>> {
        self.is_live(slot).then(|| {
            let (id, mut values) = self.open(self.offsets[slot]);
            let fields = match values.number() as usize {
                0 => Fields { names: Some(Reader(&self.bytes)), values, left: self.name_count },
                count => Fields { names: None, values, left: count / 2 },
            };
            Entry { id, fields }
        })
    }

    /// Deletes the live entry in `slot`.
    pub(super) fn delete(&mut self, slot: usize) {
        self.offsets[slot] |= DELETED;
        self.live -= 1;
    }

    /// Drops the bytes of deleted entries, each time that the live ones have come down to a quarter.
    ///
    /// The first and last slots keep their IDs. Any other deleted one takes that of the slot before, so IDs still rise.
    pub(super) fn squeeze(&mut self) {
        if ![4, 16, 64].iter().any(|share| self.live == self.slots() / share) {
            return;
        }
        let mut bytes = self.bytes[..(self.offsets[0] & !DELETED) as usize].to_vec();
        let mut offsets = Vec::<u32>::with_capacity(self.slots());
        for (slot, &offset) in self.offsets.iter().enumerate() {
            let rest = match self.entry(slot) {
                Some(Entry { mut fields, .. }) => {
                    fields.by_ref().count();
                    fields.values
                }
                None if slot == 0 || slot + 1 == self.slots() => self.open(offset).1,
                None => {
                    offsets.push(offsets[slot - 1] | DELETED);
                    continue;
                }
            };
            offsets.push(bytes.len() as u32 | offset & DELETED);
            bytes.extend_from_slice(
                &self.bytes[(offset & !DELETED) as usize..self.bytes.len() - rest.0.len()],
            );
        }
        self.offsets.copy_from_slice(&offsets);
        self.bytes = bytes.as_slice().into();
    }

    #[inline]
    fn open(&self, offset: u32) -> (StreamId, Reader<'_>) {
        let mut reader = Reader(&self.bytes[(offset & !DELETED) as usize..]);
        (StreamId::new(self.first_time + reader.number(), reader.number()), reader)
    }
}

/// The bytes that an integer takes in a listpack.
fn listpack_integer(value: i64) -> usize {
    match value {
        0..0x80 => 2,
        -0x1000..0 | 0x80..0x1000 => 3,
        -0x8000..-0x1000 | 0x1000..0x8000 => 4,
        -0x80_0000..-0x8000 | 0x8000..0x80_0000 => 5,
        _ if i32::try_from(value).is_ok() => 6,
        _ => 10,
    }
}

/// The bytes that a string takes in a listpack.
fn listpack_string(string: &[u8]) -> usize {
    if let Some(value) = parse_integer(string) {
        return listpack_integer(value);
    }
    let element = match string.len() {
        len @ 0..64 => 1 + len,
        len @ 64..4096 => 2 + len,
        len => 5 + len,
    };
    // The length follows again, seven bits to a byte, for walking backwards.
    element + element.ilog2() as usize / 7 + 1
}

#[derive(Clone)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn number(&mut self) -> u64 {
        let (mut number, mut shift) = (0, 0);
        while let Some(&byte) = self.0.split_off_first() {
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
            shift += 7;
        }
        number
    }

    #[inline]
    fn string(&mut self) -> &'a [u8] {
        let len = self.number() as usize;
        let (string, rest) = self.0.split_at(len);
        self.0 = rest;
        string
    }
}

/// One entry of a stream, borrowed from its node.
#[derive(Clone)]
pub struct Entry<'a> {
    pub id: StreamId,
    pub fields: Fields<'a>,
}

/// An entry's names and values, in the order in which they were given.
#[derive(Clone)]
pub struct Fields<'a> {
    /// The node's names, when the entry shares them.
    names: Option<Reader<'a>>,
    values: Reader<'a>,
    left: usize,
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let name = self.names.as_mut().unwrap_or(&mut self.values).string();
        Some((name, self.values.string()))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Fields<'_> {}
