//! Printing a double as Redis prints a score.

use super::grisu::decimal_digits;

/// The text of a double, held inline.
#[derive(Clone, Copy)]
pub struct FloatText {
    bytes: [u8; 31],
    length: u8,
}

/// Whole numbers up to here print with every digit.
const LARGEST_EXACT: f64 = (1_u64 << 62) as f64;

impl FloatText {
    /// Negative zero prints as `-0`.
    #[inline]
    pub fn new(value: f64) -> Self {
        let mut text = Self { bytes: [0; 31], length: 0 };
        if value.is_nan() {
            text.push(b"nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push(b"-");
        }
        let magnitude = value.abs();
        let whole = magnitude as i64;
        if magnitude <= LARGEST_EXACT && whole as f64 == magnitude {
            text.push(itoa::Buffer::new().format(whole).as_bytes());
        } else if magnitude.is_infinite() {
            text.push(b"inf");
        } else {
            text.push_finite(magnitude);
        }
        text
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        self.bytes[usize::from(self.length)..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len() as u8;
    }

    fn push_zeros(&mut self, count: i32) {
        (0..count).for_each(|_| self.push(b"0"));
    }

    fn push_finite(&mut self, magnitude: f64) {
        let (digits, scale) = decimal_digits(magnitude);
        let mut printer = itoa::Buffer::new();
        let digits = printer.format(digits).as_bytes();
        let before_point = digits.len() as i32 + scale;
        let exponent = before_point - 1;
        if (0..8).contains(&scale) {
            self.push(digits);
            self.push_zeros(scale);
        } else if scale < 0 && (scale > -7 || exponent.abs() < 4) {
            let (whole, fraction) = digits.split_at(before_point.max(0) as usize);
            self.push(if whole.is_empty() { b"0" } else { whole });
            self.push(b".");
            self.push_zeros(-before_point);
            self.push(fraction);
        } else {
            let (first, rest) = digits.split_at(1);
            self.push(first);
            if !rest.is_empty() {
                self.push(b".");
                self.push(rest);
            }
            self.push(if exponent < 0 { b"e-" } else { b"e+" });
            self.push(itoa::Buffer::new().format(exponent.abs()).as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FloatText;
    use crate::text::parse_float;

    #[test]
    fn the_layout_changes_where_it_does_in_redis() {
        let texts = "0 -0 inf -inf 1.5 100000000000000000 4611686018427387904 4611686018427389000 4.7e+18 1e+19 \
            123456789012345670000000 1.2345678901234568e+24 0.000001 1e-7 1.5e-6 0.001234567 1.234567e-4 \
            81.5122 0.34835700000000003 1234567890123.4568 1.2345678912345e+4 5e-324 -1.7976931348623157e+308";
        for text in texts.split(' ') {
            assert_eq!(str::from_utf8(FloatText::new(text.parse().unwrap()).as_bytes()), Ok(text));
        }
    }

    #[test]
    fn every_double_reads_back_the_same() {
        let mut random = fastrand::Rng::with_seed(1);
        for value in (0..20_000).map(|_| f64::from_bits(random.u64(..))).filter(|value| !value.is_nan()) {
            assert_eq!(parse_float(FloatText::new(value).as_bytes()), Some(value));
        }
    }
}
