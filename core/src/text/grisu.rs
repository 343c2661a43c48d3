//! A double's decimal digits by Grisu2 (Loitsch, "Printing floating-point numbers quickly and accurately with
//! integers", 2010), which is how Redis gets them.
//!
//! The shortest-float libraries give other digits for about one double in a thousand, and so do the Grisu2
//! libraries, which skip the last rounding step for long fractions.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended;

/// A positive, finite number as `digits * 10^scale`.
pub(super) fn decimal_digits(value: f64) -> (u64, i32) {
    let (stored, biased) = (value.to_bits() & ((1 << 52) - 1), (value.to_bits() >> 52) as i32);
    let (significand, exponent) =
        if biased == 0 { (stored, -1074) } else { (stored | 1 << 52, biased - 1075) };

    // The number and the midpoints to its neighbours, over one exponent. Below a power of two the gap is halved.
    let shift = significand.leading_zeros();
    let (middle, half_gap) = (significand << shift, 1 << (shift - 1));
    let (lower, upper) = (middle - (half_gap >> u32::from(significand == 1 << 52)), middle + half_gap);

    let (power, power_of_ten, point) = scaling(exponent - shift as i32);
    let scaled = |number: u64| ((u128::from(number) * u128::from(power) + (1 << 63)) >> 64) as u64;
    let (lower, middle, upper) = (scaled(lower) + 1, scaled(middle), scaled(upper) - 1);
    let (digits, scale) = shortest_between(upper, upper - lower, upper - middle, point);
    (digits, scale - power_of_ten)
}

/// The first of every eighth power of ten that leaves a number with this exponent at most 60 fraction bits:
/// the power's significand, its decimal exponent, and that count of bits.
fn scaling(exponent: i32) -> (u64, i32, u32) {
    const LOWEST: i32 = -348;
    // Zero until it is first needed. A forked child could find a `OnceLock` half set, and wait for ever.
    static SIGNIFICANDS: [AtomicU64; 87] = [const { AtomicU64::new(0) }; 87];

    let least = (f64::from(-61 - exponent) * std::f64::consts::LOG10_2).ceil() as i32;
    let index = (least - LOWEST + 7) / 8;
    let power_of_ten = LOWEST + 8 * index;
    let significand = &SIGNIFICANDS[index as usize];
    if significand.load(Relaxed) == 0 {
        let power: X87DoubleExtended = format!("1e{power_of_ten}").parse().expect("the text is a number");
        significand.store(power.to_bits() as u64, Relaxed);
    }
    let power_of_two = (f64::from(power_of_ten) * std::f64::consts::LOG2_10).floor() as i32;
    (significand.load(Relaxed), power_of_ten, (-1 - exponent - power_of_two) as u32)
}

/// Cuts `upper`, a number with `point` fraction bits, to the fewest digits that stay within `width` below it.
/// The true value is `distance` below it.
fn shortest_between(upper: u64, mut width: u64, mut distance: u64, point: u32) -> (u64, i32) {
    let one = 1 << point;
    let (mut digits, mut rest, mut unit, mut scale) = (upper >> point, upper & (one - 1), one, 0);
    while rest <= width && digits >= 10 && rest + digits % 10 * unit <= width {
        (digits, rest, unit, scale) = (digits / 10, rest + digits % 10 * unit, unit * 10, scale + 1);
    }
    // The interval's lower end counts as inside it only among the whole digits.
    while rest > width || (scale < 0 && rest == width) {
        (rest, width, distance) = (rest * 10, width * 10, distance * 10);
        (digits, rest, scale) = (digits * 10 + (rest >> point), rest & (one - 1), scale - 1);
    }
    // Of the numbers of this length in the interval, step down to the nearest.
    while rest < distance && width - rest >= unit && (rest + unit).abs_diff(distance) < distance - rest {
        (digits, rest) = (digits - 1, rest + unit);
    }
    (digits, scale)
}
