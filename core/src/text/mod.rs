//! Numbers, patterns and quoted lines, read and written as Redis does.

mod arguments;
mod expression;
mod float;
mod float_text;
mod glob;
mod grisu;
mod integer;
mod long_double;

pub use arguments::{quoted, split_arguments};
pub use expression::{Expression, ExpressionError};
pub use float::{parse_float, parse_float_bound};
pub use float_text::FloatText;
pub use glob::{glob_matcher, glob_matches, glob_matches_channel, glob_matches_ignoring_case};
pub use integer::{parse_integer, parse_unsigned};
pub use long_double::{LongDouble, significant_text};

/// C's `isspace`, which unlike `u8::is_ascii_whitespace` includes the vertical tab.
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// What C sees of `text`, for the places where Redis hands its bytes to a string function.
fn before_nul(text: &[u8]) -> &[u8] {
    memchr::memchr(0, text).map_or(text, |end| &text[..end])
}

fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_space(byte)).count()..]
}
