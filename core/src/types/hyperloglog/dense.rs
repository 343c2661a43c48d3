//! The dense body: six bits a register, lowest bits first, which is four registers in three bytes.
//!
//! Whole bodies are converted in fixed blocks with no branches, which the compiler turns into vector instructions.

use multiversion::multiversion;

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

/// Raises `registers`, which take a byte each, to the levels in `body`.
#[multiversion(targets("x86_64+avx2"))]
pub fn merge(body: &[u8], registers: &mut [u8; REGISTERS]) {
    let blocks = registers.as_chunks_mut::<BLOCK_REGISTERS>().0;
    for (registers, bytes) in blocks.iter_mut().zip(body.as_chunks::<BLOCK_BYTES>().0) {
        // Unpacking and comparing vectorize as two loops, but not as one.
        let mut levels = [0; BLOCK_REGISTERS];
        for (group, &[first, second, third]) in levels.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0) {
            *group =
                [first & 63, (first >> 6 | second << 2) & 63, (second >> 4 | third << 4) & 63, third >> 2];
        }
        for (register, level) in registers.iter_mut().zip(levels) {
            *register = (*register).max(level);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn pack(registers: &[u8; REGISTERS], body: &mut [u8]) {
    for (bytes, &[first, second, third, fourth]) in
        body.as_chunks_mut().0.iter_mut().zip(registers.as_chunks().0)
    {
        *bytes = [first | second << 6, second >> 2 | third << 4, third >> 4 | fourth << 2];
    }
}
