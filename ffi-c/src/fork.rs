//! Tells a process's own handles from those it inherited, whose threads are gone and whose locks may be held.

use kermes_core::fork::Process;

use crate::boundary::{Failure, KERMES_FORKED, Result};

/// The process that a handle was made in.
#[derive(Clone, Copy)]
pub struct Birthplace(Process);

impl Birthplace {
    pub fn here() -> Self {
        Self(Process::current())
    }

    #[inline(always)]
    pub fn is_here(self) -> bool {
        self.0.is_current()
    }

    #[inline(always)]
    pub fn check(self) -> Result<()> {
        if self.is_here() {
            return Ok(());
        }
        Err(Failure::new(
            KERMES_FORKED,
            "this belongs to the parent process: open the store again after fork",
        ))
    }

    /// Drops what was made here, and leaks what was inherited.
    pub fn dispose<T>(self, value: T) {
        if !self.is_here() {
            std::mem::forget(value);
        }
    }
}
