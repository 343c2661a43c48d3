//! The arithmetic of `INCRBYFLOAT`: x86's 80-bit `long double`, in software so that every processor agrees.

use std::io::Write;
use std::ops::{Add, Sub};

use rustc_apfloat::ieee::{Double, X87DoubleExtended as Extended};
use rustc_apfloat::{Float, FloatConvert, Status};

use super::float::{has_nonzero_digit, parse_hexadecimal, unsigned};

/// Redis reads no longer text than this.
const LONGEST_TEXT: usize = 5 * 1024 - 1;
const PLACES: usize = 17;
const ONE_IN_PLACES: u128 = 10_u128.pow(PLACES as u32);
/// What the exponent's bits hold when the significand, read as an integer, is the value.
const INTEGER_EXPONENT: i32 = 16_383 + 63;

/// A float with a 64-bit significand.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(Extended);

impl LongDouble {
    pub const ZERO: Self = Self(Extended::ZERO);

    /// Reads the grammar of [`parse_float`](super::parse_float), with the wider range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        parse_short_decimal(text).or_else(|| parse_any(text)).map(Self)
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The value rounded to 17 places, with no exponent and no trailing zeros. It must be finite.
    pub fn to_text(self) -> Vec<u8> {
        debug_assert!(self.is_finite());
        let bits = self.0.to_bits();
        let significand = bits as u64;
        let exponent = ((bits >> 64) & 0x7fff) as i32 - INTEGER_EXPONENT;
        let mut text = Vec::with_capacity(40);
        if self.0.is_negative() {
            text.push(b'-');
        }
        if exponent > 0 {
            push_large(&mut text, significand, exponent.unsigned_abs());
        } else {
            push_rounded(&mut text, significand, exponent.unsigned_abs());
        }
        if text == b"-0" {
            text.remove(0);
        }
        text
    }

    /// The value without its fraction, if it lies within the range of `i64`.
    pub fn truncate(self) -> Option<i64> {
        let whole = self.0.to_i128(64);
        (!whole.status.contains(Status::INVALID_OP)
            && (Self::from(i64::MIN)..=Self::from(i64::MAX)).contains(&self))
        .then_some(whole.value as i64)
    }

    /// The value rounded to 17 significant digits, as by C's `%.17Lg`.
    pub fn to_significant_text(self) -> String {
        let sign = if self.0.is_negative() && !self.0.is_nan() { "-" } else { "" };
        if !self.0.is_finite_non_zero() {
            return format!(
                "{sign}{}",
                if self.0.is_zero() {
                    "0"
                } else if self.0.is_nan() {
                    "nan"
                } else {
                    "inf"
                }
            );
        }
        let (digits, exponent) = significant_digits(self.0.abs());
        lay_out(sign, &digits, exponent)
    }
}

/// A double rounded to 17 significant digits, as by C's `%.17g`.
pub fn significant_text(value: f64) -> String {
    let text = format!("{:.16e}", value.abs());
    let Some((mantissa, exponent)) = text.split_once('e') else { return value.to_string() };
    let sign = if value.is_sign_negative() { "-" } else { "" };
    lay_out(sign, &mantissa.replace('.', ""), exponent.parse().unwrap_or(0))
}

/// Places the point or an exponent as `%g` does. `exponent` is the first digit's power of ten.
fn lay_out(sign: &str, digits: &str, exponent: i32) -> String {
    let digits = digits.trim_end_matches('0');
    let with_point = |whole: usize| match digits.split_at_checked(whole) {
        Some((whole, fraction)) if !fraction.is_empty() => format!("{sign}{whole}.{fraction}"),
        _ => format!("{sign}{digits:0<whole$}"),
    };
    match exponent {
        -4..0 => format!("{sign}0.{}{digits}", "0".repeat(!exponent as usize)),
        0..17 => with_point(exponent as usize + 1),
        _ => format!("{}e{exponent:+03}", with_point(1)),
    }
}

/// The first 17 digits of a positive value, with ties going to the even one, and the first one's power of ten.
fn significant_digits(value: Extended) -> (String, i32) {
    // The library rounds its last digit loosely, so ask for many more. A width of zero asks for an exponent.
    let text = format!("{value:width$.38}", width = 0);
    let (mantissa, exponent) = text.split_once('E').unwrap_or((&text, "0"));
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).chain(std::iter::repeat(b'0'));
    let long = digits.take(2 * PLACES).fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
    let (kept, rest) = (long / ONE_IN_PLACES, long % ONE_IN_PLACES);
    let rounded = kept + u128::from(2 * rest + (kept & 1) > ONE_IN_PLACES);
    (rounded.to_string(), exponent.parse().unwrap_or(0) + i32::from(rounded == ONE_IN_PLACES))
}

impl From<i64> for LongDouble {
    fn from(value: i64) -> Self {
        Self(Extended::from_i128(value.into()).value)
    }
}

impl Sub for LongDouble {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).value)
    }
}

impl From<f64> for LongDouble {
    fn from(value: f64) -> Self {
        Self(Double::from_bits(value.to_bits().into()).convert(&mut false).value)
    }
}

impl Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

/// Up to 38 plain digits take one integer division, where the library's parser works on big numbers.
fn parse_short_decimal(text: &[u8]) -> Option<Extended> {
    let digits = unsigned(text);
    let (whole, fraction) = match digits.iter().position(|&byte| byte == b'.') {
        Some(point) => (&digits[..point], &digits[point + 1..]),
        None => (digits, &[][..]),
    };
    if !(1..=38).contains(&(whole.len() + fraction.len())) || fraction.len() > 26 {
        return None;
    }
    let mut digits = whole.iter().chain(fraction);
    let number =
        digits.try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + u128::from(byte - b'0')))?;
    let magnitude = if fraction.is_empty() || number == 0 {
        Extended::from_u128(number).value
    } else {
        // 10^n is 5^n * 2^n. The divisor is below 2^61, so the quotient has at least 66 bits, and its lowest
        // can stand for the remainder without being the bit that decides the rounding.
        let (shift, divisor) = (number.leading_zeros(), 5_u128.pow(fraction.len() as u32));
        let dividend = number << shift;
        let quotient = (dividend / divisor) | u128::from(!dividend.is_multiple_of(divisor));
        Extended::from_u128(quotient).value.scalbn(-(shift as i32 + fraction.len() as i32))
    };
    Some(if text[0] == b'-' { -magnitude } else { magnitude })
}

fn parse_any(bytes: &[u8]) -> Option<Extended> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= LONGEST_TEXT)?;
    // The standard library's grammar is C's; the software float's is not quite.
    let value: Extended = match text.parse::<f64>() {
        Ok(double) if double.is_nan() => return None,
        Ok(double) if !has_nonzero_digit(bytes) => {
            let magnitude = if double == 0.0 { Extended::ZERO } else { Extended::INFINITY };
            return Some(if double.is_sign_negative() { -magnitude } else { magnitude });
        }
        Ok(_) => text.parse().ok()?,
        Err(_) => parse_hexadecimal(text)?,
    };
    let out_of_range = (value.is_zero() || value.is_infinite()) && has_nonzero_digit(bytes);
    (!out_of_range).then_some(value)
}

/// Prints `significand / 2^shift`, with ties going to the even digit.
fn push_rounded(text: &mut Vec<u8>, significand: u64, shift: u32) {
    // The product is below 2^121, so any longer shift gives zero too.
    let shift = shift.min(127);
    let scaled = u128::from(significand) * ONE_IN_PLACES;
    let (mut units, twice_the_rest) = (scaled >> shift, (scaled & ((1 << shift) - 1)) << 1);
    if twice_the_rest + (units & 1) > 1 << shift {
        units += 1;
    }
    let (whole, fraction) = ((units / ONE_IN_PLACES) as u64, (units % ONE_IN_PLACES) as u64);
    let mut printer = itoa::Buffer::new();
    text.extend_from_slice(printer.format(whole).as_bytes());
    if fraction != 0 {
        // A leading 1 keeps the fraction's leading zeros, and the point takes its place.
        let padded = printer.format(ONE_IN_PLACES as u64 + fraction);
        text.push(b'.');
        text.extend_from_slice(&padded.trim_end_matches('0').as_bytes()[1..]);
    }
}

/// Prints `significand * 2^shift`, which can have 4,933 digits.
fn push_large(text: &mut Vec<u8>, significand: u64, mut shift: u32) {
    const BASE: u128 = 10_u128.pow(19);
    let mut limbs = vec![significand];
    while shift > 0 {
        let step = shift.min(60);
        shift -= step;
        let mut carry = 0;
        for limb in &mut limbs {
            carry += u128::from(*limb) << step;
            (*limb, carry) = ((carry % BASE) as u64, carry / BASE);
        }
        if carry > 0 {
            limbs.push(carry as u64);
        }
    }
    for (index, limb) in limbs.iter().rev().enumerate() {
        let width = if index == 0 { 0 } else { 19 };
        write!(text, "{limb:0width$}").expect("a vector takes every write");
    }
}

#[cfg(test)]
mod tests {
    use super::{LongDouble, parse_any, parse_short_decimal};

    fn parse(text: &str) -> Option<LongDouble> {
        LongDouble::parse(text.as_bytes())
    }

    #[test]
    fn sums_print_as_in_redis() {
        for (left, right, sum) in [
            ("128", "0.1", "128.10000000000000001"),
            ("0.1", "0.2", "0.3"),
            ("5.0e3", "2.0E2", "5200"),
            ("-1.5", "0x1p-2", "-1.25"),
            ("-1e-30", "-0", "0"),
            ("1e-4940", "0e5", "0"),
            ("0x1p-18", "0", "0.00000381469726562"),
            ("0x1p100", "+.0", "1267650600228229401496703205376"),
        ] {
            let text = (parse(left).unwrap() + parse(right).unwrap()).to_text();
            assert_eq!(str::from_utf8(&text), Ok(sum));
        }
        let huge = parse("1e4932").unwrap();
        assert!(huge.to_text().starts_with(b"10000000000000000000060189493879638913"));
        assert!(!(huge + huge).is_finite());
        assert!(!parse("-Infinity").unwrap().is_finite());
    }

    #[test]
    fn significant_digits_print_as_in_c() {
        for (text, printed) in [
            ("1e16", "10000000000000000"),
            ("99999999999999999.5", "1e+17"),
            ("-0.00010", "-0.0001"),
            ("1.5e-7", "1.5e-07"),
            ("12.50", "12.5"),
            ("123456789012345665", "1.2345678901234566e+17"),
            ("1e400", "1e+400"),
            ("-0.0", "-0"),
        ] {
            assert_eq!(parse(text).unwrap().to_significant_text(), printed);
        }
    }

    #[test]
    fn doubles_print_to_seventeen_digits_as_in_c() {
        let values = [0.1, -0.0, 1e17, -2.5e-7, f64::NEG_INFINITY];
        let texts = ["0.10000000000000001", "-0", "1e+17", "-2.4999999999999999e-07", "-inf"];
        assert_eq!(values.map(super::significant_text), texts);
    }

    #[test]
    fn padded_malformed_and_out_of_range_numbers_are_refused() {
        let too_long = format!("1.{}", "0".repeat(5200));
        for text in ["", "-", ".", " 1", "1 ", "1\0", "1e", "1.2.3", "nan", "1.2e4932", "1e-5000", &too_long]
        {
            assert_eq!(parse(text), None, "{text}");
        }
        assert_eq!(parse("1e99999999999999999999"), None);
    }

    #[test]
    fn the_short_path_rounds_like_the_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut digits = |most| (0..random.usize(1..=most)).map(|_| random.digit(10)).collect::<String>();
            let text = format!("-{}.{}", digits(12), digits(26));
            assert_eq!(parse_short_decimal(text.as_bytes()), parse_any(text.as_bytes()), "{text}");
        }
    }
}
