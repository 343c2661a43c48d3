//! `HyperLogLog`, in the string format of Redis, so that counts agree and values move between the two.
//!
//! ```text
//! "HYLL" | 0 for dense, 1 for sparse | three unused bytes | cached count: u64, stale if its top bit is set | body
//! ```
//!
//! The body holds 16,384 registers. An element's hash picks one, and raises it to the position of the hash's next
//! set bit. Users can write any bytes into a string, so nothing here trusts them.

mod dense;
mod estimate;
mod sparse;
#[cfg(test)]
mod tests;

use self::estimate::{Tally, estimate};

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;

const MAGIC: &[u8] = b"HYLL";
const ENCODING: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const CACHE: usize = 8;
const HEADER: usize = 16;
const STALE: u8 = 0x80;

/// A value that has counted nothing.
pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// The string is something else.
    Foreign,
    /// The header is right, but the body does not add up to the registers.
    Corrupt,
}

type Result<T> = std::result::Result<T, Invalid>;

/// A string whose header was checked.
#[derive(Clone, Copy)]
pub struct HyperLogLog<'a>(&'a [u8]);

impl<'a> HyperLogLog<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let is_valid = bytes.len() >= HEADER
            && bytes.starts_with(MAGIC)
            && (bytes[ENCODING] == SPARSE
                || bytes[ENCODING] == DENSE && bytes.len() == HEADER + dense::BYTES);
        if is_valid { Ok(Self(bytes)) } else { Err(Invalid::Foreign) }
    }

    fn is_dense(self) -> bool {
        self.0[ENCODING] == DENSE
    }

    #[inline]
    pub fn cached_count(self) -> Option<u64> {
        let cache = self.0[CACHE..].first_chunk::<8>()?;
        (cache[7] & STALE == 0).then(|| u64::from_le_bytes(*cache))
    }

    /// Estimates the count afresh.
    pub fn count(self) -> Result<u64> {
        if self.is_dense() {
            return self.count_dense();
        }
        let mut tally = Tally::default();
        sparse::for_each_run(&self.0[HEADER..], |registers, level| tally.add(level, registers.len() as u64))?;
        Ok(tally.estimate())
    }

    /// Not inlined, like `make_dense`: a stack frame of 16 KB costs its caller a probe of each page.
    #[inline(never)]
    fn count_dense(self) -> Result<u64> {
        let mut union = Union::default();
        union.include(self).map(|()| union.count())
    }
}

/// Counts an element, and returns whether a register changed. A sparse value turns dense rather than grow past
/// `sparse_limit` bytes.
#[inline]
pub fn add(value: &mut Vec<u8>, element: &[u8], sparse_limit: usize) -> Result<bool> {
    HyperLogLog::new(value)?;
    let hash = murmur_64a(element);
    let level = (hash >> INDEX_BITS | 1 << (64 - INDEX_BITS)).trailing_zeros() as u8 + 1;
    let is_raised = raise(value, sparse::Cursor::START, hash as usize % REGISTERS, level, sparse_limit)?;
    if is_raised {
        value[HEADER - 1] |= STALE;
    }
    Ok(is_raised)
}

/// Stores the result of [`HyperLogLog::count`] in the value that it came from.
pub fn cache_count(value: &mut [u8], count: u64) {
    value[CACHE..HEADER].copy_from_slice(&count.to_le_bytes());
}

#[inline]
fn raise(
    value: &mut Vec<u8>,
    from: sparse::Cursor,
    register: usize,
    level: u8,
    sparse_limit: usize,
) -> Result<bool> {
    if value[ENCODING] == SPARSE {
        if let Some(is_raised) = sparse::raise(value, from, register, level, sparse_limit)? {
            return Ok(is_raised);
        }
        make_dense(value)?;
    }
    Ok(dense::raise(&mut value[HEADER..], register, level))
}

#[inline(never)]
fn make_dense(value: &mut Vec<u8>) -> Result<()> {
    let mut union = Union::default();
    union.include(HyperLogLog(value))?;
    union.write_dense(value);
    Ok(())
}

/// The highest level of each register among several values, a byte each.
pub struct Union {
    planes: dense::Planes,
    has_dense_part: bool,
}

impl Default for Union {
    fn default() -> Self {
        Self { planes: [[0; _]; _], has_dense_part: false }
    }
}

impl Union {
    pub fn include(&mut self, part: HyperLogLog) -> Result<()> {
        let body = &part.0[HEADER..];
        if part.is_dense() {
            self.has_dense_part = true;
            dense::merge(body, &mut self.planes);
            return Ok(());
        }
        sparse::for_each_run(body, |registers, level| {
            if level > 0 {
                for register in registers {
                    let highest = &mut self.planes[register % 4][register / 4];
                    *highest = level.max(*highest);
                }
            }
        })
    }

    pub fn count(&self) -> u64 {
        estimate(self.planes.as_flattened().as_array().expect("the planes hold every register"))
    }

    /// Raises the registers of `value`, which is [`EMPTY`] or one of the parts, to the union's.
    pub fn store(&self, value: &mut Vec<u8>, sparse_limit: usize) {
        if self.has_dense_part || self.try_store_sparse(value, sparse_limit).is_none() {
            self.write_dense(value);
        }
        value[HEADER - 1] |= STALE;
    }

    /// Goes register by register, because the bytes that Redis ends with depend on that history.
    fn try_store_sparse(&self, value: &mut Vec<u8>, sparse_limit: usize) -> Option<()> {
        let mut from = sparse::Cursor::START;
        for (register, level) in self.raised() {
            from = from.advance_towards(value, register).ok()?;
            sparse::raise(value, from, register, level, sparse_limit).ok()??;
        }
        Some(())
    }

    /// The registers that are not zero, in order, with their levels.
    fn raised(&self) -> impl Iterator<Item = (usize, u8)> {
        const BLOCK: usize = 8;
        let is_raised =
            |&block: &usize| self.planes.iter().any(|plane| plane.as_chunks().0[block] != [0; BLOCK]);
        let registers = (0..dense::GROUPS / BLOCK)
            .filter(is_raised)
            .flat_map(|block| block * 4 * BLOCK..(block + 1) * 4 * BLOCK);
        registers
            .map(|register| (register, self.planes[register % 4][register / 4]))
            .filter(|&(_, level)| level > 0)
    }

    fn write_dense(&self, value: &mut Vec<u8>) {
        value.reserve_exact((HEADER + dense::BYTES).saturating_sub(value.len()));
        value.resize(HEADER + dense::BYTES, 0);
        value[ENCODING] = DENSE;
        dense::pack(&self.planes, &mut value[HEADER..]);
    }
}

/// Austin Appleby's `MurmurHash64A`, with the format's seed.
#[inline]
fn murmur_64a(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
    let scramble = |word: u64| word.wrapping_mul(MULTIPLIER);
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ scramble(bytes.len() as u64), |hash, word| {
        scramble(hash ^ scramble(fold(scramble(u64::from_le_bytes(*word)))))
    });
    if !tail.is_empty() {
        hash = scramble(hash ^ tail.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)));
    }
    fold(scramble(fold(hash)))
}
