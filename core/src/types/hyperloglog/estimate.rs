//! The improved raw estimator of Otmar Ertl, "New cardinality estimation algorithms for `HyperLogLog` sketches"
//! (2017), algorithm 6. It needs only the number of registers at each level.

use super::{INDEX_BITS, REGISTERS};

/// The level of a hash with no set bit left.
const SATURATED: usize = 65 - INDEX_BITS as usize;
/// Neighbouring registers often have one level, and a single counter would make each wait for the one before.
const LANES: usize = 8;

pub struct Histogram([[u32; 64]; LANES]);

impl Default for Histogram {
    fn default() -> Self {
        Self([[0; 64]; LANES])
    }
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, level: u8, registers: usize) {
        self.0[0][usize::from(level & 63)] += registers as u32;
    }

    /// Takes a multiple of eight registers.
    #[inline]
    pub fn add_all(&mut self, levels: &[u8]) {
        for group in levels.as_chunks::<LANES>().0 {
            if *group == [0; LANES] {
                self.add(0, LANES);
                continue;
            }
            for (lane, level) in self.0.iter_mut().zip(group) {
                lane[usize::from(level & 63)] += 1;
            }
        }
    }

    pub fn estimate(&self) -> u64 {
        const ALPHA: f64 = 0.5 / std::f64::consts::LN_2;
        let registers = REGISTERS as f64;
        let at = |level: usize| f64::from(self.0.iter().map(|lane| lane[level]).sum::<u32>());
        let saturated = registers * tau(1.0 - at(SATURATED) / registers);
        let raised = (1..SATURATED).rfold(saturated, |sum, level| f64::midpoint(sum, at(level)));
        let estimate =
            (ALPHA * registers * registers / (raised + registers * sigma(at(0) / registers))).round();
        // Only a hand-made value gets past `i64`, and Redis then reports the top bit alone.
        (estimate as u64).min(1 << 63)
    }
}

/// Adds terms to `sum` until they no longer change it.
fn converge(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}

/// The correction for the share of registers that are zero.
fn sigma(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (share, 0.5);
    converge(share, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// The correction for the share of registers that are not saturated.
fn tau(share: f64) -> f64 {
    let (mut root, mut weight) = (share, 1.0);
    let sum = converge(1.0 - share, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -(1.0 - root) * (1.0 - root) * weight
    });
    if share == 0.0 { 0.0 } else { sum / 3.0 }
}
