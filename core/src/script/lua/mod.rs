//! A safe face on the Lua 5.1 interpreter.
//!
//! Lua reports errors with `longjmp`, which must never cross a Rust frame that owns anything. Three rules see to it:
//!
//! - Rust uses only raw table access and protected calls, so no operation of [`Stack`] runs a metamethod.
//! - The allocator refuses memory only to Lua's own C code. [`Stack`] checks the limit itself and returns an error.
//! - A [`Native`] function returns its [`Error`], which is raised after the function's frames are gone.
//!
//! Scripts cannot make userdata, so a collection never runs a finaliser.

mod arguments;
mod callbacks;
mod stack;
mod state;

use std::borrow::Cow;

pub use stack::{Anchor, Stack};
pub use state::Lua;

/// A position on the stack, counted from 1. A function's arguments come first.
pub type Slot = i32;

pub type Result<T> = std::result::Result<T, Error>;

/// A Rust function that Lua can call.
pub type Native = fn(&mut Stack) -> Result<Done>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Past the top of the stack, as an argument that was not given.
    Absent,
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table,
    Function,
    Thread,
    /// `cjson.null`.
    Null,
    /// A value that scripts can neither make nor reach.
    Private,
}

impl Value<'_> {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Absent => "no value",
            Self::Nil => "nil",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
            Self::Null | Self::Private => "userdata",
        }
    }

    pub fn is_true(self) -> bool {
        !matches!(self, Self::Absent | Self::Nil | Self::Boolean(false))
    }
}

/// How a [`Native`] function ends. "The original" is the function of Lua's library that it was made to wrap.
#[derive(Clone, Copy)]
pub enum Done {
    /// Returns this many values from the top of the stack.
    Values(i32),
    /// Hands the arguments to the original.
    Original,
    /// Hands the arguments to the original, with this slot's value in place of the first.
    OriginalOn(Slot),
    /// Calls the first argument as `pcall` does, or with a handler as `xpcall` does. If that fails, `on_failure`
    /// takes over, with the error as its last argument.
    Attempt { has_handler: bool, on_failure: Native },
}

/// Why a [`Native`] function failed.
#[derive(Debug)]
pub enum Error {
    /// A message, to which Lua adds the caller's line.
    Located(Cow<'static, str>),
    /// A message as it is.
    Plain(&'static str),
    /// A complaint about one argument.
    Argument(Slot, Cow<'static, str>),
    /// The value on top of the stack.
    Thrown,
    StackOverflow,
    OutOfMemory,
    /// The host wants the script to end.
    Stopped,
}

impl Error {
    pub fn located(message: impl Into<Cow<'static, str>>) -> Self {
        Self::Located(message.into())
    }

    pub fn argument(slot: Slot, message: impl Into<Cow<'static, str>>) -> Self {
        Self::Argument(slot, message.into())
    }
}

/// A line of a script.
pub struct Location {
    pub source: Vec<u8>,
    pub line: i32,
}

/// A number as C casts it on x86-64, where Redis gives the lowest integer for whatever does not fit.
pub fn truncate(number: f64) -> i64 {
    if number < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}
