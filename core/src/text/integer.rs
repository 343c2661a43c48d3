//! Redis's integers: decimal, and in the one form that prints back the same.

/// Refuses a plus sign, spaces, leading zeros, `-0` and anything outside `i64`.
#[inline(always)]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        [digit @ b'0'..=b'9'] => Some((digit - b'0').into()),
        b"-1" => Some(-1),
        _ => parse_nonzero(text),
    }
}

#[inline(never)]
fn parse_nonzero(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if digits.len() > 19 || !matches!(digits.first(), Some(b'1'..=b'9')) {
        return None;
    }
    let mut magnitude = 0_u64;
    for digit in digits {
        let digit = digit.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit);
    }
    if negative { 0_i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Reads half of a stream ID, an array index or a cursor. A negative integer is refused; any other text is read as
/// by C's `strtoull`, which skips leading spaces, stops at a NUL, and wraps around after a minus sign.
#[inline]
pub fn parse_unsigned(text: &[u8]) -> Option<u64> {
    if let Some(value) = parse_integer(text) {
        return value.try_into().ok();
    }
    let text = str::from_utf8(super::skip_spaces(super::before_nul(text))).ok()?;
    match text.strip_prefix('-') {
        Some(digits) if !digits.starts_with('+') => digits.parse().ok().map(u64::wrapping_neg),
        _ => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::{parse_integer, parse_unsigned};

    #[test]
    fn an_unsigned_number_may_be_padded_but_not_negative() {
        for (text, value) in [(" +07", Some(7)), ("-0", Some(0)), ("18446744073709551615", Some(u64::MAX))] {
            assert_eq!(parse_unsigned(text.as_bytes()), value);
        }
        for text in ["", "-1", "1 ", "-+0", "18446744073709551616"] {
            assert_eq!(parse_unsigned(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn only_the_canonical_form_is_an_integer() {
        for value in [0, 7, -7, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(value.to_string().as_bytes()), Some(value));
        }
        for text in
            ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808", "-9223372036854775809"]
        {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text}");
        }
    }
}
