//! The dense body: six bits a register, lowest bits first, which is four registers in three bytes.
//!
//! Whole bodies are converted with no branches, which the compiler turns into vector instructions.

use multiversion::multiversion;

use super::REGISTERS;

pub const GROUPS: usize = REGISTERS / 4;
pub const BYTES: usize = GROUPS * 3;

/// Registers of a byte each, by their place in a group of four. In that order, converting needs half the shuffling.
pub type Planes = [[u8; GROUPS]; 4];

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

/// Raises the registers to the levels in `body`.
#[multiversion(targets("x86_64+avx2"))]
pub fn merge(body: &[u8], planes: &mut Planes) {
    let groups: &[[u8; 3]; GROUPS] = body.as_chunks().0.first_chunk().expect("the length was checked");
    for (group, &[first, second, third]) in groups.iter().enumerate() {
        planes[0][group] = planes[0][group].max(first & 63);
        planes[1][group] = planes[1][group].max((first >> 6 | second << 2) & 63);
        planes[2][group] = planes[2][group].max((second >> 4 | third << 4) & 63);
        planes[3][group] = planes[3][group].max(third >> 2);
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn pack(planes: &Planes, body: &mut [u8]) {
    let groups: &mut [[u8; 3]; GROUPS] =
        body.as_chunks_mut().0.first_chunk_mut().expect("the body was sized");
    for (group, bytes) in groups.iter_mut().enumerate() {
        let (first, second, third, fourth) =
            (planes[0][group], planes[1][group], planes[2][group], planes[3][group]);
        *bytes = [first | second << 6, second >> 2 | third << 4, third >> 4 | fourth << 2];
    }
}
