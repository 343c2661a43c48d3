//! Numbers and patterns, read and written as Redis does.

mod integer;

pub use integer::parse_integer;
