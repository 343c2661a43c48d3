//! Which of the 16,384 slots a key lies in, and sets of slots.

use std::fmt;
use std::ops::RangeInclusive;

use crc::{CRC_16_XMODEM, Crc, Table};

pub type Slot = u16;

pub const SLOTS: usize = 1 << 14;

const STRIDE: usize = 16;

/// What each byte adds to the checksum, by its distance from the end of a stride. An opening brace also sets a bit
/// of the upper half, another for each distance, so that one pass tells whether a key may have a hash tag.
static TERMS: [[u32; 256]; STRIDE] = {
    let crc = Crc::<u16, Table<STRIDE>>::new(&CRC_16_XMODEM);
    let (mut terms, mut index) = ([[0; 256]; STRIDE], 0);
    while index < STRIDE * 256 {
        let (distance, byte) = (index / 256, index % 256);
        let brace = ((byte == b'{' as usize) as u32) << (16 + distance);
        terms[distance][byte] = crc.table()[distance][byte] as u32 | brace;
        index += 1;
    }
    terms
};

/// The checksum, and whether there is an opening brace. No term waits for another, unlike in `Crc::checksum`,
/// which would cost a fifth of a pipelined `GET`.
#[inline(always)]
fn checksum(bytes: &[u8]) -> (u16, bool) {
    let sum = |bytes: &[u8]| {
        bytes.iter().rev().zip(&TERMS).fold(0, |sum, (&byte, terms)| sum ^ terms[usize::from(byte)])
    };
    let (head, strides) = bytes.as_rchunks::<STRIDE>();
    let mut total = sum(head);
    let mut braces = total;
    for stride in strides {
        let own = sum(stride);
        braces |= own;
        total = own
            ^ TERMS[STRIDE - 1][usize::from((total >> 8) as u8)]
            ^ TERMS[STRIDE - 2][usize::from(total as u8)];
    }
    (total as u16, braces >> 16 != 0)
}

/// The part between the first `{` and the next `}`, unless that is empty.
pub fn hash_tag(name: &[u8]) -> Option<&[u8]> {
    let rest = &name[name.iter().position(|&byte| byte == b'{')? + 1..];
    Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
}

#[inline(always)]
pub fn slot_of(name: &[u8]) -> Slot {
    #[inline(never)]
    fn of_tag(name: &[u8]) -> Option<u16> {
        hash_tag(name).map(|tag| checksum(tag).0)
    }
    let (whole, has_brace) = checksum(name);
    (if has_brace { of_tag(name).unwrap_or(whole) } else { whole }) % SLOTS as Slot
}

/// A set of slots. Its text is like `0-5460 7000`.
#[derive(Clone, PartialEq, Eq)]
pub struct Slots(Box<[u64; SLOTS / 64]>);

impl Default for Slots {
    fn default() -> Self {
        Self(Box::new([0; SLOTS / 64]))
    }
}

impl Slots {
    #[inline(always)]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[usize::from(slot) % SLOTS / 64] >> (slot % 64) & 1 != 0
    }

    pub fn insert(&mut self, slot: Slot) {
        self.0[usize::from(slot) / 64] |= 1 << (slot % 64);
    }

    pub fn remove(&mut self, slot: Slot) {
        self.0[usize::from(slot) / 64] &= !(1 << (slot % 64));
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    fn combined(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(Box::new(std::array::from_fn(|index| combine(self.0[index], other.0[index]))))
    }

    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.combined(other, |own, other| own | other)
    }

    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.combined(other, |own, other| own & other)
    }

    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        self.combined(other, |own, other| own & !other)
    }

    /// Lowest first.
    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        let words = (0..).step_by(64).zip(self.0.iter()).filter(|(_, word)| **word != 0);
        words.flat_map(|(first, _)| first..first + 64).filter(|&slot| self.contains(slot))
    }

    pub fn ranges(&self) -> Vec<RangeInclusive<Slot>> {
        let mut ranges: Vec<RangeInclusive<Slot>> = Vec::new();
        for slot in self.iter() {
            match ranges.last_mut() {
                Some(last) if last.end() + 1 == slot => *last = *last.start()..=slot,
                _ => ranges.push(slot..=slot),
            }
        }
        ranges
    }

    pub fn parse(text: &str) -> Option<Self> {
        let slot = |text: &str| text.parse().ok().filter(|&slot| usize::from(slot) < SLOTS);
        let mut slots = Self::default();
        for range in text.split_whitespace() {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            (slot(first)?..=slot(last)?).for_each(|slot| slots.insert(slot));
        }
        Some(slots)
    }
}

impl FromIterator<Slot> for Slots {
    fn from_iter<I: IntoIterator<Item = Slot>>(members: I) -> Self {
        let mut slots = Self::default();
        members.into_iter().for_each(|slot| slots.insert(slot));
        slots
    }
}

impl fmt::Display for Slots {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |range: RangeInclusive<Slot>| match range.into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        out.write_str(&self.ranges().into_iter().map(word).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "[{self}]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_the_checksum_of_the_tag_or_else_of_the_key() {
        let (crc, mut random) = (Crc::<u16>::new(&CRC_16_XMODEM), fastrand::Rng::with_seed(1));
        for length in (0..70).cycle().take(20_000) {
            let byte = |_| if random.u8(..16) == 0 { b"{}"[random.usize(..2)] } else { random.u8(..) };
            let name: Vec<_> = (0..length).map(byte).collect();
            assert_eq!(slot_of(&name), crc.checksum(hash_tag(&name).unwrap_or(&name)) % 16_384, "{name:?}");
        }
        assert_eq!([&b"foo"[..], b"{foo}{bar}"].map(slot_of), [12_182; 2]);
        assert_eq!([&b"x{}{foo}"[..], b"{{foo}}", b"{foo"].map(hash_tag), [None, Some(&b"{foo"[..]), None]);
    }

    #[test]
    fn a_set_reads_back_from_its_text() {
        let slots = Slots::parse("16383 0-64 66 65 100").unwrap();
        assert_eq!((slots.to_string(), slots.len()), ("0-66 100 16383".into(), 69));
        assert_eq!(["16384", "1-", "x"].map(Slots::parse), [None, None, None]);
    }
}
