//! The dense body: six bits a register, lowest bits first, which is four registers in three bytes.
//!
//! Whole bodies are converted in fixed blocks with no branches, which the compiler turns into vector instructions.

use super::REGISTERS;

pub const BYTES: usize = REGISTERS / 4 * 3;

const BLOCK_REGISTERS: usize = 512;
const BLOCK_BYTES: usize = BLOCK_REGISTERS / 4 * 3;

/// Returns whether the register was lower.
#[inline]
pub fn raise(body: &mut [u8], register: usize, level: u8) -> bool {
    let [first, second, third] = &mut body.as_chunks_mut().0[register / 4];
    let (group, shift) = (u32::from_le_bytes([*first, *second, *third, 0]), register % 4 * 6);
    let old = (group >> shift & 63) as u8;
    if old < level {
        [*first, *second, *third, _] = (group ^ u32::from(old ^ level) << shift).to_le_bytes();
    }
    old < level
}

/// Calls `visit` with the number of a block's first register, and the block at a byte a register.
#[inline]
pub fn for_each_block(body: &[u8], mut visit: impl FnMut(usize, &[u8; BLOCK_REGISTERS])) {
    // The padding lets every group of six bytes be read as one word.
    let (mut padded, mut block) = ([0; BLOCK_BYTES + 2], [0; BLOCK_REGISTERS]);
    for (number, bytes) in body.as_chunks::<BLOCK_BYTES>().0.iter().enumerate() {
        padded[..BLOCK_BYTES].copy_from_slice(bytes);
        for (group, levels) in block.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            levels.copy_from_slice(&padded[group * 6..][..8]);
            *levels = widen(u64::from_le_bytes(*levels)).to_le_bytes();
        }
        visit(number * BLOCK_REGISTERS, &block);
    }
}

pub fn pack(registers: &[u8; REGISTERS], body: &mut [u8]) {
    for (bytes, levels) in body.as_chunks_mut::<6>().0.iter_mut().zip(registers.as_chunks().0) {
        bytes.copy_from_slice(&narrow(u64::from_le_bytes(*levels)).to_le_bytes()[..6]);
    }
}

/// Eight registers are moved apart in halves, then quarters, then singly: the bits that stay, how many they are
/// in each piece, and how far the others move.
const STAGES: [(u64, u32, u32); 3] =
    [(0x0000_0000_00ff_ffff, 24, 8), (0x0000_0fff_0000_0fff, 12, 4), (0x003f_003f_003f_003f, 6, 2)];

#[inline]
fn widen(word: u64) -> u64 {
    STAGES.iter().fold(word, |word, (stay, width, distance)| word & stay | (word & stay << width) << distance)
}

#[inline]
fn narrow(word: u64) -> u64 {
    STAGES.iter().rfold(word, |word, (stay, width, distance)| word & stay | word >> distance & stay << width)
}
