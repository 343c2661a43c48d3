//! Redis as a library.

pub mod hashing;
pub mod text;
pub mod types;
