//! Strings read as bits. Bit 0 is the highest bit of the first byte, and bits past the end are zero.

mod combine;
mod field;
#[cfg(test)]
mod tests;

pub use combine::Operator;
pub use field::{Encoding, Overflow};

pub fn get(bytes: &[u8], bit: u64) -> bool {
    bytes.get((bit / 8) as usize).is_some_and(|byte| byte & mask(bit) != 0)
}

/// Returns what the bit was. It must lie within `bytes`.
pub fn set(bytes: &mut [u8], bit: u64, value: bool) -> bool {
    let was = get(bytes, bit);
    if was != value {
        bytes[(bit / 8) as usize] ^= mask(bit);
    }
    was
}

fn mask(bit: u64) -> u8 {
    0x80 >> (bit % 8)
}

/// The bytes that hold the bits from `first` to `last`, and the other bits of the first and the last of them.
fn cover(bytes: &[u8], first: u64, last: u64) -> (&[u8], u8, u8) {
    (&bytes[(first / 8) as usize..=(last / 8) as usize], !(0xff >> (first % 8)), 0x7f >> (last % 8))
}

/// The number of ones from bit `first` to bit `last`, which lie in that order within `bytes`.
pub fn count(bytes: &[u8], first: u64, last: u64) -> u64 {
    let (bytes, before, after) = cover(bytes, first, last);
    let outside = (bytes[0] & before).count_ones() + (bytes[bytes.len() - 1] & after).count_ones();
    simd_popcnt::popcnt(bytes) - u64::from(outside)
}

/// The first bit with `value` from bit `first` to bit `last`, which lie in that order within `bytes`.
pub fn position(bytes: &[u8], value: bool, first: u64, last: u64) -> Option<u64> {
    let (bytes, before, _) = cover(bytes, first, last);
    let unwanted = if value { 0 } else { 0xff };
    let (index, found) = match (bytes[0] ^ unwanted) & !before {
        0 => first_other_than(unwanted, &bytes[1..]).map(|index| (index + 1, bytes[index + 1] ^ unwanted))?,
        found => (0, found),
    };
    Some((first / 8 + index as u64) * 8 + u64::from(found.leading_zeros())).filter(|&bit| bit <= last)
}

fn first_other_than(unwanted: u8, bytes: &[u8]) -> Option<usize> {
    // Comparing slices is the C library's `memcmp`, which uses the widest vectors that the processor has.
    const BLOCK: usize = 1024;
    let block: &[u8] = if unwanted == 0 { &[0; BLOCK] } else { &[0xff; BLOCK] };
    let mut start = 0;
    for size in [BLOCK, 32] {
        start +=
            size * bytes[start..].chunks_exact(size).take_while(|chunk| **chunk == block[..size]).count();
    }
    bytes[start..].iter().position(|&byte| byte != unwanted).map(|index| start + index)
}
