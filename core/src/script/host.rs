//! What Lua code can ask of whoever runs it.

use super::libraries::Function;
use crate::reply::{Protocol, Reader};
use crate::{Error, Result};

const NO_INVOCATION: Error = Error::new("ERR redis.call/pcall can only be called inside a script invocation");

/// The defaults suit code that is only being compiled.
pub trait Host {
    /// Asked every few thousand instructions. After a `false` the script is stopped.
    fn may_continue(&mut self) -> bool {
        true
    }

    /// Runs a command, and gives its reply.
    fn call(&mut self, _arguments: &[&[u8]]) -> Result<Reader<'_>> {
        Err(NO_INVOCATION)
    }

    /// Whether the calling user may run a command.
    fn is_permitted(&mut self, _arguments: &[&[u8]]) -> Result<bool> {
        Err(NO_INVOCATION)
    }

    /// The protocol in which the script sees replies.
    fn protocol(&self) -> Protocol {
        Protocol::Resp2
    }

    fn set_protocol(&mut self, _protocol: Protocol) {}

    /// The functions that the library has registered so far, while one is being loaded.
    fn registered(&mut self) -> Option<&mut Vec<Function>> {
        None
    }
}

/// The host while no script runs.
pub struct Idle;

impl Host for Idle {}
