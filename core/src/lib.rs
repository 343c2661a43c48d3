//! Redis as a library.

pub mod hashing;
mod prefetch;
pub mod settings;
pub mod text;
pub mod types;
