//! The improved raw estimator of Otmar Ertl, "New cardinality estimation algorithms for `HyperLogLog` sketches"
//! (2017), algorithm 6. It needs only the number of registers at each level.

use multiversion::multiversion;

use super::{INDEX_BITS, REGISTERS};

const ALL: f64 = REGISTERS as f64;

/// The level of a hash with no set bit left.
const SATURATED: usize = 65 - INDEX_BITS as usize;

/// Up to this level the estimator's sum is exact in a double, so the order of its terms does not matter. One element
/// in 2^38 goes higher.
const EXACT: u8 = 38;

/// What the estimator needs to know of registers that are all at `EXACT` or below.
#[derive(Default)]
pub struct Tally {
    zeros: u64,
    /// The sum of 2^(`EXACT` - level) over all registers.
    weight: u64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, level: u8, registers: u64) {
        self.zeros += if level == 0 { registers } else { 0 };
        self.weight += registers << (EXACT - level);
    }

    pub fn estimate(&self) -> u64 {
        let raised = (self.weight - (self.zeros << EXACT)) as f64 / (1_u64 << EXACT) as f64;
        estimate_from(self.zeros as f64, raised)
    }
}

pub fn estimate(registers: &[u8; REGISTERS]) -> u64 {
    tally(registers).map_or_else(|| estimate_by_levels(registers), |tally| tally.estimate())
}

/// The loops are apart, and have no closures, so that each becomes vector instructions.
#[multiversion(targets("x86_64+avx2"))]
fn tally(registers: &[u8; REGISTERS]) -> Option<Tally> {
    let (mut highest, mut zeros, mut weight) = (0, 0, 0);
    for &level in registers {
        highest = level.max(highest);
    }
    for run in registers.as_chunks::<128>().0 {
        let mut count = 0_u8;
        for &level in run {
            count += u8::from(level == 0);
        }
        zeros += u64::from(count);
    }
    for &level in registers {
        weight += (1_u64 << EXACT).wrapping_shr(level.into());
    }
    (highest <= EXACT).then_some(Tally { zeros, weight })
}

/// The algorithm as it is published, which rounds as Redis does at any level.
pub fn estimate_by_levels(registers: &[u8; REGISTERS]) -> u64 {
    let mut counts = [0.0; 64];
    for &level in registers {
        counts[usize::from(level & 63)] += 1.0;
    }
    let saturated = ALL * tau(1.0 - counts[SATURATED] / ALL);
    estimate_from(counts[0], counts[1..SATURATED].iter().rfold(saturated, |sum, count| sum.midpoint(*count)))
}

/// `raised` is the sum of 2^-level over the registers that are not zero.
fn estimate_from(zeros: f64, raised: f64) -> u64 {
    const ALPHA: f64 = 0.5 / std::f64::consts::LN_2;
    let estimate = (ALPHA * ALL * ALL / (raised + ALL * sigma(zeros / ALL))).round();
    // Only a hand-made value gets past `i64`, and Redis then reports the top bit alone.
    (estimate as u64).min(1 << 63)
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
