//! Tells the process that opened a store from its forked children, which inherit its files and mappings but must
//! leave them alone.
#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How many forks lie between this process and the first. It changes only while a child has one thread.
static DEPTH: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    pub fn current() -> Self {
        extern "C" fn in_child() {
            DEPTH.fetch_add(1, Relaxed);
        }
        static REGISTER: Once = Once::new();
        // SAFETY: the handler touches one atomic, which is safe between a fork and an exec.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(DEPTH.load(Relaxed))
    }

    /// Unlike `getpid`, it takes no system call.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == DEPTH.load(Relaxed)
    }
}
