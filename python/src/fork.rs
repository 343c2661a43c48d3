//! What a forked child inherits: memory whose threads are gone and whose locks may be held for ever.

use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pyo3::exceptions::PyBrokenPipeError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

/// How many forks lie between this process and the one that loaded the module. It changes only in a child
/// that has one thread.
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub fn watch(module: &Bound<'_, PyModule>) -> PyResult<()> {
    #[pyfunction]
    fn forked() {
        GENERATION.fetch_add(1, Relaxed);
    }
    let hooks = [("after_in_child", wrap_pyfunction!(forked, module)?)].into_py_dict(module.py())?;
    module.py().import("os")?.call_method("register_at_fork", (), Some(&hooks)).map(drop)
}

/// The process that something was made in.
#[derive(Clone, Copy)]
pub struct Origin(u32);

impl Origin {
    pub fn here() -> Self {
        Self(GENERATION.load(Relaxed))
    }

    #[inline(always)]
    pub fn is_here(self) -> bool {
        self.0 == GENERATION.load(Relaxed)
    }

    pub fn check(self) -> PyResult<()> {
        let refusal = || PyBrokenPipeError::new_err((libc::EPIPE, "The connection was made before a fork"));
        self.is_here().then_some(()).ok_or_else(refusal)
    }
}

/// A value that a child leaks, because dropping it would take locks or wait for threads.
pub struct Unforked<T> {
    value: Option<T>,
    pub origin: Origin,
}

impl<T> Unforked<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), origin: Origin::here() }
    }
}

impl<T> Deref for Unforked<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.value.as_ref().expect("it is taken only when dropped")
    }
}

impl<T> DerefMut for Unforked<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("it is taken only when dropped")
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if !self.origin.is_here() {
            mem::forget(self.value.take());
        }
    }
}
