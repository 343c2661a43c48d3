//! Reading floats with the grammar of C's `strtod`: decimal or hexadecimal, with `inf` and `infinity`.
//! NaN is never a result.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::{before_nul, skip_spaces};

/// Reads a score, weight, coordinate or timeout. Refuses spaces, and numbers that overflow or round to zero.
#[inline]
pub fn parse_float(text: &[u8]) -> Option<f64> {
    let value = parse_saturating(text)?;
    let out_of_range = (value == 0.0 || value.is_infinite()) && has_nonzero_digit(text);
    (!out_of_range).then_some(value)
}

/// Reads one end of a score range, after any `(`. Unlike [`parse_float`] it skips leading spaces, stops at a
/// NUL, reads nothing as zero, and lets a number overflow or round to zero.
pub fn parse_float_bound(text: &[u8]) -> Option<f64> {
    match before_nul(text) {
        [] => Some(0.0),
        text => parse_saturating(skip_spaces(text)),
    }
}

#[inline]
fn parse_saturating(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    match text.parse::<f64>() {
        Ok(value) => (!value.is_nan()).then_some(value),
        Err(_) => parse_hexadecimal::<Double>(text).map(|value| f64::from_bits(value.to_bits() as u64)),
    }
}

#[cold]
pub(super) fn parse_hexadecimal<F: Float>(text: &str) -> Option<F> {
    let digits = hexadecimal_digits(text.as_bytes())?;
    match digits.iter().position(|byte| matches!(byte, b'p' | b'P')) {
        Some(marker) => {
            let exponent = unsigned(&digits[marker + 1..]);
            let well_formed = !exponent.is_empty() && exponent.iter().all(u8::is_ascii_digit);
            well_formed.then(|| text.parse().ok())?
        }
        // C lets the exponent be left out; the library does not.
        None => format!("{text}p0").parse().ok(),
    }
}

/// Whether a well-formed number is, before rounding, neither zero nor a spelling of infinity.
pub(super) fn has_nonzero_digit(text: &[u8]) -> bool {
    let (digits, marker, radix) =
        hexadecimal_digits(text).map_or((text, b'e', 10), |digits| (digits, b'p', 16));
    let mut significand = digits.iter().take_while(|byte| byte.to_ascii_lowercase() != marker);
    significand.any(|&byte| byte != b'0' && char::from(byte).is_digit(radix))
}

fn hexadecimal_digits(text: &[u8]) -> Option<&[u8]> {
    match unsigned(text) {
        [b'0', b'x' | b'X', digits @ ..] => Some(digits),
        _ => None,
    }
}

pub(super) fn unsigned(text: &[u8]) -> &[u8] {
    match text {
        [b'+' | b'-', rest @ ..] => rest,
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::{parse_float, parse_float_bound};

    const INFINITY: f64 = f64::INFINITY;

    #[test]
    fn both_forms_read_what_strtod_reads() {
        let decimal =
            [("+1", 1.0), ("1.", 1.0), ("-.5", -0.5), ("1E5", 1e5), ("0e999", 0.0), ("1e-320", 1e-320)];
        let other =
            [("0x10", 16.0), ("-0X1.8p1", -3.0), ("0x0", 0.0), ("-INF", -INFINITY), ("infinity", INFINITY)];
        for (text, value) in decimal.into_iter().chain(other) {
            assert_eq!(parse_float(text.as_bytes()), Some(value), "{text}");
            assert_eq!(parse_float_bound(text.as_bytes()), Some(value), "{text}");
        }
    }

    #[test]
    fn both_forms_refuse_what_is_not_a_number() {
        for text in
            [" ", "1 ", "+-1", ".", "1e", "0x", "0x.", "0xp1", "0x1p", "0x1g", "infinit", "nan", "1_0"]
        {
            assert_eq!(parse_float(text.as_bytes()), None, "{text}");
            assert_eq!(parse_float_bound(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn only_a_bound_may_be_padded_empty_or_out_of_range() {
        let padded = [("", 0.0), ("\t 1", 1.0), ("1\0x", 1.0)];
        let out_of_range = [("-1e400", -INFINITY), ("1e-400", 0.0), ("0xep99999999999", INFINITY)];
        for (text, value) in padded.into_iter().chain(out_of_range) {
            assert_eq!(parse_float(text.as_bytes()), None, "{text}");
            assert_eq!(parse_float_bound(text.as_bytes()), Some(value), "{text}");
        }
    }
}
