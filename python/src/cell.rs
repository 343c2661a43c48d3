//! A cell that one caller at a time may enter, and that nobody waits for.
//!
//! Waiting could deadlock: a finalizer or a signal handler may come back to a cell that its own thread is in.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pyo3::Python;

#[derive(Default)]
pub struct TryCell<T> {
    entered: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `entered` lets one thread at a time reach the value, as a mutex would.
unsafe impl<T: Send> Sync for TryCell<T> {}

impl<T> TryCell<T> {
    pub const fn new(value: T) -> Self {
        Self { entered: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    /// Acquire pairs with the release in `Entered::drop`.
    #[inline(always)]
    pub fn enter(&self, _attached: Python<'_>) -> Option<Entered<'_, T>> {
        if self.entered.load(Acquire) {
            return None;
        }
        if cfg!(Py_GIL_DISABLED) {
            self.entered.compare_exchange(false, true, Acquire, Relaxed).ok()?;
        } else {
            // The interpreter's lock keeps every other caller out between the load and this store.
            self.entered.store(true, Relaxed);
        }
        Some(Entered(self, PhantomData))
    }
}

pub struct Entered<'a, T>(&'a TryCell<T>, PhantomData<&'a mut T>);

impl<T> Deref for Entered<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the cell's only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Entered<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the cell's only guard.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Entered<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.entered.store(false, Release);
    }
}
