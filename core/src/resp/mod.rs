//! The Redis protocol: reading requests, and one connection's state machine. Nothing here does I/O.

mod connection;
mod output;
mod pipe;
mod request;
mod turn;

pub use connection::{Connection, Status};
pub use pipe::Pipe;
pub(crate) use request::{Limits, Request, Scanner, take_whole};
pub use turn::{Scratch, Turn, look_ahead};
