//! The one switch between the real primitives and loom's, so that the models run the shipped code.

#[cfg(loom)]
pub use model::*;
#[cfg(not(loom))]
pub use real::*;

#[cfg(not(loom))]
mod real {
    pub use std::hint::spin_loop;
    pub use std::sync::atomic;

    pub use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard};

    pub use crate::lock::{Condvar, Mutex, MutexGuard, RawLock};

    /// Stands for the plain bytes of an allocation, which loom cannot see. It is empty outside the models.
    #[derive(Default)]
    pub struct Canary(());

    #[allow(clippy::unused_self)]
    impl Canary {
        #[inline]
        pub fn read(&self) {}

        #[inline]
        pub fn free(&self) {}
    }

    /// Whether freed entries go back to the allocator. The models keep them, so that a late read finds the canary.
    pub const FREES_MEMORY: bool = true;
}

#[cfg(loom)]
mod model {
    // No model has a cluster, whose lock this is.
    pub use std::sync::{RwLock as ShardedLock, RwLockReadGuard as ShardedLockReadGuard};
    use std::time::Duration;

    pub use loom::hint::spin_loop;
    pub use loom::sync::{MutexGuard, atomic};

    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    #[derive(Default)]
    pub struct Condvar(loom::sync::Condvar);

    impl Condvar {
        /// loom has no time: a limit runs out at once.
        pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>, limit: Option<Duration>) -> MutexGuard<'a, T> {
            if limit.is_some() { guard } else { self.0.wait(guard).unwrap() }
        }

        pub fn notify_all(&self) {
            self.0.notify_all();
        }
    }

    #[derive(Default)]
    pub struct RawLock {
        held: Mutex<bool>,
        released: Condvar,
    }

    impl RawLock {
        pub fn new() -> Self {
            Self::default()
        }

        pub fn try_lock(&self) -> bool {
            !std::mem::replace(&mut *self.held.lock(), true)
        }

        pub fn lock(&self) {
            let mut held = self.held.lock();
            while *held {
                held = self.released.wait(held, None);
            }
            *held = true;
        }

        /// Waits without end, so that loom reports a deadlock that a time limit would hide.
        pub fn lock_within(&self, _: Duration) -> bool {
            self.lock();
            true
        }

        #[allow(unsafe_code)]
        pub unsafe fn unlock(&self) {
            *self.held.lock() = false;
            self.released.notify_all();
        }
    }

    pub struct Canary(loom::cell::Cell<bool>);

    impl Default for Canary {
        fn default() -> Self {
            Self(loom::cell::Cell::new(true))
        }
    }

    impl Canary {
        pub fn read(&self) {
            assert!(self.0.get(), "an entry was read after it was freed");
        }

        pub fn free(&self) {
            self.0.set(false);
        }
    }

    pub const FREES_MEMORY: bool = false;
}
