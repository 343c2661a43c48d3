//! A segment's entries, end to end in at most 64 pages, so that 16 bits address one.
//!
//! Pages all have one size. Arenas that grew by reallocation would leave the allocator holding nearly as much
//! again, in sizes that no segment asks for any more.
//!
//! An entry is its key's length, then its value's length if `HAS_VALUE` is set, then both, all within one page.
//! One too long for that lives in an allocation of its own, which copies of the arena share, and leaves `SPILLED`
//! and its number here. Every other byte is `PADDING`.

use triomphe::Arc;

use crate::prefetch::prefetch;

const PAGE: usize = 1024;
const LAST_PAGE: usize = 63 * PAGE;

/// Entries of this many bytes, and one more entry, stay short of the last page in whatever order they are pushed.
pub const MAX_BYTES: usize = 38_000;

const HAS_VALUE: u8 = 0x80;
const SPILLED: u8 = 0x7f;
const PADDING: u8 = 0xff;
const SPILLED_SIZE: usize = 3;

/// A key and its value.
pub type Entry<'a> = (&'a [u8], &'a [u8]);

type Page = Box<[u8; PAGE]>;

struct Spilled {
    key_length: usize,
    bytes: Box<[u8]>,
}

impl Spilled {
    fn heap_bytes(&self) -> usize {
        size_of::<usize>() + size_of::<Self>() + self.bytes.len()
    }
}

#[derive(Clone, Default)]
pub struct Arena {
    pages: Vec<Page>,
    spilled: Vec<Option<Arc<Spilled>>>,
    /// Those of the pages and of the spilled entries.
    allocated_bytes: usize,
    /// The offset after the last entry.
    end: u16,
    live_bytes: u16,
    freed_bytes: u16,
}

impl Arena {
    #[inline]
    pub fn live_bytes(&self) -> usize {
        self.live_bytes.into()
    }

    /// Whether another entry might be out of reach of 16 bits.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        usize::from(self.end) > LAST_PAGE
    }

    /// Whether enough has been freed to pay for a rebuild.
    #[inline]
    pub fn is_wasteful(&self) -> bool {
        self.freed_bytes > 64 + self.live_bytes / 2
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.allocated_bytes + size_of_val(&*self.pages) + size_of_val(&*self.spilled)
    }

    #[inline]
    pub fn address(&self, offset: usize) -> *const u8 {
        self.pages
            .get(offset / PAGE)
            .map_or(std::ptr::null(), |page| page.as_ptr().wrapping_add(offset % PAGE))
    }

    /// A search needs it next after a slot, and the two cache misses can overlap.
    #[inline]
    pub fn prefetch_page_list(&self) {
        self.pages.chunks(8).for_each(|line| prefetch(line.as_ptr()));
    }

    /// The rest of the page from `offset` on.
    #[inline(always)]
    fn rest(&self, offset: usize) -> &[u8] {
        &self.pages[offset / PAGE][offset % PAGE..]
    }

    #[inline(always)]
    fn rest_mut(&mut self, offset: usize) -> &mut [u8] {
        &mut self.pages[offset / PAGE][offset % PAGE..]
    }

    #[inline(always)]
    pub fn get(&self, offset: usize) -> Entry<'_> {
        self.decode(self.rest(offset)).0
    }

    /// The entry that `bytes` start with, and its size there.
    #[inline(always)]
    fn decode<'a>(&'a self, bytes: &'a [u8]) -> (Entry<'a>, usize) {
        let first = bytes[0];
        if first < SPILLED {
            let size = 1 + usize::from(first);
            ((&bytes[1..size], &[]), size)
        } else if first & HAS_VALUE == 0 {
            let spilled = self.spilled(bytes);
            (spilled.bytes.split_at(spilled.key_length), SPILLED_SIZE)
        } else {
            let key_length = usize::from(first & !HAS_VALUE);
            let size = 2 + key_length + usize::from(bytes[1]);
            (bytes[2..size].split_at(key_length), size)
        }
    }

    pub fn walk(&self) -> Walk<'_> {
        Walk { arena: self, page: &[], pages: &self.pages }
    }

    /// Returns the entry's offset.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> u16 {
        if key.len() >= SPILLED.into() || value.len() > u8::MAX.into() {
            let bytes = [key, value].concat().into_boxed_slice();
            return self.push_spilled(Arc::new(Spilled { key_length: key.len(), bytes }));
        }
        let header = 1 + usize::from(!value.is_empty());
        let (offset, bytes) = self.claim(header + key.len() + value.len());
        bytes[0] = key.len() as u8;
        bytes[header..][..key.len()].copy_from_slice(key);
        if !value.is_empty() {
            bytes[0] |= HAS_VALUE;
            bytes[1] = value.len() as u8;
            bytes[header + key.len()..].copy_from_slice(value);
        }
        offset
    }

    /// Pushes the entry that `source` has at `offset`, and returns its offset here.
    #[inline]
    pub fn push_from(&mut self, source: &Self, offset: usize) -> u16 {
        let entry = source.rest(offset);
        if entry[0] == SPILLED {
            return self.push_spilled(source.spilled(entry).clone());
        }
        let (offset, bytes) = self.claim(source.decode(entry).1);
        bytes.copy_from_slice(&entry[..bytes.len()]);
        offset
    }

    /// Changes a value where it lies, if the new one fits there.
    #[inline]
    pub fn overwrite(&mut self, offset: usize, value: &[u8]) -> bool {
        let entry = self.rest(offset);
        let ((_, old), size) = self.decode(entry);
        if entry[0] < HAS_VALUE || value.len() > old.len() {
            return old.is_empty() && value.is_empty();
        }
        let (start, spare) = (size - old.len(), old.len() - value.len());
        let entry = self.rest_mut(offset);
        entry[1] = value.len() as u8;
        entry[start..size - spare].copy_from_slice(value);
        if spare > 0 {
            self.free(offset + size - spare, spare);
        }
        true
    }

    #[inline]
    pub fn remove(&mut self, offset: usize) {
        let entry = self.rest(offset);
        let size = self.decode(entry).1;
        if entry[0] == SPILLED {
            let (number, bytes) = (spilled_number(entry), self.spilled(entry).heap_bytes());
            self.allocated_bytes -= bytes;
            self.spilled[number] = None;
        }
        self.free(offset, size);
    }

    fn free(&mut self, offset: usize, size: usize) {
        self.rest_mut(offset)[..size].fill(PADDING);
        self.live_bytes -= size as u16;
        self.freed_bytes += size as u16;
    }

    /// The offset and the bytes for a new entry.
    #[inline]
    fn claim(&mut self, size: usize) -> (u16, &mut [u8]) {
        let mut offset = usize::from(self.end);
        if offset + size > self.pages.len() * PAGE {
            offset = self.add_page();
        }
        self.end = (offset + size) as u16;
        self.live_bytes += size as u16;
        (offset as u16, &mut self.rest_mut(offset)[..size])
    }

    /// Returns the page's offset.
    #[cold]
    fn add_page(&mut self) -> usize {
        self.pages.push(Box::new([PADDING; PAGE]));
        self.allocated_bytes += PAGE;
        (self.pages.len() - 1) * PAGE
    }

    fn push_spilled(&mut self, spilled: Arc<Spilled>) -> u16 {
        let [low, high] = (self.spilled.len() as u16).to_le_bytes();
        self.allocated_bytes += spilled.heap_bytes();
        self.spilled.push(Some(spilled));
        let (offset, bytes) = self.claim(SPILLED_SIZE);
        bytes.copy_from_slice(&[SPILLED, low, high]);
        offset
    }

    fn spilled(&self, entry: &[u8]) -> &Arc<Spilled> {
        self.spilled[spilled_number(entry)].as_ref().expect("a live entry keeps its allocation")
    }
}

fn spilled_number(entry: &[u8]) -> usize {
    u16::from_le_bytes([entry[1], entry[2]]).into()
}

/// An arena's entries, in the order of memory.
#[derive(Clone)]
pub struct Walk<'a> {
    arena: &'a Arena,
    page: &'a [u8],
    pages: &'a [Page],
}

impl<'a> Iterator for Walk<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        loop {
            match self.page {
                [] => self.page = &**self.pages.split_off_first()?,
                [PADDING, rest @ ..] => self.page = rest,
                bytes => {
                    let (entry, size) = self.arena.decode(bytes);
                    self.page = &bytes[size..];
                    return Some(entry);
                }
            }
        }
    }
}
