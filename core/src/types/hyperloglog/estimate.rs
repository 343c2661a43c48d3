//! The improved raw estimator of Otmar Ertl, "New cardinality estimation algorithms for `HyperLogLog` sketches"
//! (2017), algorithm 6. It needs only the number of registers at each level.

use multiversion::multiversion;

use super::{INDEX_BITS, REGISTERS};

/// The level of a hash with no set bit left.
const SATURATED: usize = 65 - INDEX_BITS as usize;

/// The number of registers at each level.
pub struct Histogram([u32; 64]);

impl Default for Histogram {
    fn default() -> Self {
        Self([0; 64])
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn histogram_of(registers: &[u8; REGISTERS]) -> Histogram {
    count_levels(registers)
}

/// Levels lie close together, so a vector pass for each beats one increment for each register.
/// Closures written inside a multiversioned function would not be inlined into their iterators.
#[inline(always)]
fn count_levels(registers: &[u8; REGISTERS]) -> Histogram {
    let mut histogram = Histogram::default();
    for block in registers.as_chunks::<2048>().0 {
        let (lowest, highest) =
            block.iter().fold((u8::MAX, 0), |(low, high), &level| (level.min(low), level.max(high)));
        for level in lowest..=highest {
            // A run this short can be counted in a byte.
            let count_in =
                |run: &[u8; 128]| u32::from(run.iter().map(|&other| u8::from(other == level)).sum::<u8>());
            histogram.add(level, block.as_chunks().0.iter().map(count_in).sum());
        }
    }
    histogram
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, level: u8, registers: u32) {
        self.0[usize::from(level & 63)] += registers;
    }

    pub fn estimate(&self) -> u64 {
        const ALPHA: f64 = 0.5 / std::f64::consts::LN_2;
        let registers = REGISTERS as f64;
        let at = |level: usize| f64::from(self.0[level]);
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
