//! Tells a process's own handles from those it inherited, whose threads are gone and whose locks may be held.

#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::boundary::{Failure, KERMES_FORKED, Result};

/// It changes only in a child that has one thread.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that a handle was made in.
#[derive(Clone, Copy)]
pub struct Birthplace(u32);

impl Birthplace {
    pub fn here() -> Self {
        extern "C" fn count() {
            FORKS.fetch_add(1, Relaxed);
        }
        static WATCH: Once = Once::new();
        // SAFETY: the handler is async-signal-safe, and the library is never unloaded.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count)) });
        Self(FORKS.load(Relaxed))
    }

    #[inline(always)]
    pub fn is_here(self) -> bool {
        self.0 == FORKS.load(Relaxed)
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
