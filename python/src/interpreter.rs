//! The few things that PyO3 does not offer, or offers too slowly for a call that has 70 ns in all.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::{hint, mem, ptr, slice, thread};

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};
use pyo3::{Borrowed, ffi};

pub type Object<'py> = Bound<'py, PyAny>;
pub type Argument<'a, 'py> = Borrowed<'a, 'py, PyAny>;

type Pointer = *mut ffi::PyObject;
type CallMethod = unsafe extern "C-unwind" fn(Pointer, *const Pointer, usize, Pointer) -> Pointer;

unsafe extern "C-unwind" {
    /// PyO3 declares this as never unwinding, which [`call`] explains is not so.
    fn PyObject_VectorcallMethod(
        name: Pointer,
        arguments: *const Pointer,
        count: usize,
        keywords: Pointer,
    ) -> Pointer;
}

/// Calls a method of `arguments[0]`. The last arguments go with the names in `keywords`.
///
/// All Python code that this crate runs goes through here. Before 3.14, a daemon thread that wants the
/// interpreter after it has shut down is ended by unwinding its stack, which would abort the process at the
/// first Rust frame. Such a thread is parked instead, as 3.14 does.
pub fn call<'py>(
    method: &Object<'py>,
    arguments: &[Argument<'_, 'py>],
    keywords: Option<Borrowed<'_, 'py, PyTuple>>,
) -> PyResult<Object<'py>> {
    struct ParkIfUnwound;
    impl Drop for ParkIfUnwound {
        fn drop(&mut self) {
            loop {
                thread::park();
            }
        }
    }

    let positional = arguments.len() - keywords.map_or(0, |names| names.len());
    assert!((1..=arguments.len()).contains(&positional));
    let keywords = keywords.map_or(ptr::null_mut(), Borrowed::as_ptr);
    // Link-time optimization would merge the two declarations, believe PyO3's, and remove the guard.
    let call_method = hint::black_box::<CallMethod>(PyObject_VectorcallMethod);
    let guard = ParkIfUnwound;
    // SAFETY: `Borrowed` is a transparent pointer to a live object, and the counts were checked above.
    let result = unsafe { call_method(method.as_ptr(), arguments.as_ptr().cast(), positional, keywords) };
    mem::forget(guard);
    // SAFETY: a call gives a new reference, or null and an exception.
    unsafe { Bound::from_owned_ptr_or_err(method.py(), result) }
}

/// A number that changes whenever the object's class or any of its bases does. Zero means that there is none.
#[inline(always)]
pub fn class_version(object: &Object<'_>) -> u32 {
    // SAFETY: the object keeps its class alive, and free-threaded CPython writes this field atomically.
    unsafe { AtomicU32::from_ptr(&raw mut (*ffi::Py_TYPE(object.as_ptr())).tp_version_tag) }.load(Relaxed)
}

/// The UTF-8 of a `str`, which lasts as long as the object does. `None` for other types and lone surrogates.
#[inline(always)]
pub fn text_of<'a>(object: Argument<'a, '_>) -> Option<&'a [u8]> {
    let pointer = object.as_ptr();
    // SAFETY: the type is checked first, and a string never changes or frees either form of its text.
    unsafe {
        if ffi::PyUnicode_Check(pointer) == 0 {
            return None;
        }
        #[cfg(not(Py_3_14))]
        if ffi::PyUnicode_IS_COMPACT_ASCII(pointer) != 0 {
            let text = pointer.cast::<ffi::PyASCIIObject>();
            return Some(slice::from_raw_parts(text.add(1).cast(), (*text).length as usize));
        }
        let mut length = 0;
        let text = ffi::PyUnicode_AsUTF8AndSize(pointer, &raw mut length);
        if text.is_null() {
            ffi::PyErr_Clear();
            return None;
        }
        Some(slice::from_raw_parts(text.cast(), length as usize))
    }
}

/// The contents of a `bytes`.
#[inline(always)]
pub fn bytes_of<'a>(object: Argument<'a, '_>) -> Option<&'a [u8]> {
    let pointer = object.as_ptr();
    // SAFETY: the type is checked first, and `bytes` never change.
    unsafe {
        (ffi::PyBytes_Check(pointer) != 0).then(|| {
            slice::from_raw_parts(ffi::PyBytes_AS_STRING(pointer).cast(), ffi::Py_SIZE(pointer) as usize)
        })
    }
}

/// The value of an `int` that fits. A subclass, `bool` above all, does not count.
#[inline(always)]
pub fn integer_of(object: Argument<'_, '_>) -> Option<i64> {
    let mut overflow = 0;
    // SAFETY: the type is checked first, and for an `int` the conversion raises nothing.
    let value = unsafe {
        if ffi::PyLong_CheckExact(object.as_ptr()) == 0 {
            return None;
        }
        ffi::PyLong_AsLongLongAndOverflow(object.as_ptr(), &raw mut overflow)
    };
    (overflow == 0).then_some(value)
}

/// The text of an `int` from -1 to 9. Indexes, counts and steps mostly are.
#[inline(always)]
pub fn digit_of(object: Argument<'_, '_>) -> Option<&'static [u8]> {
    const TEXTS: [&[u8]; 11] = [b"-1", b"0", b"1", b"2", b"3", b"4", b"5", b"6", b"7", b"8", b"9"];
    let offset = object.as_ptr().addr().wrapping_sub(MINUS_ONE.load(Relaxed));
    TEXTS.get(offset.rotate_right(SMALL_INTEGER_BYTES.ilog2())).copied()
}

/// The address of the object -1, if [`find_digits`] has seen the others follow it. No object lies near zero.
static MINUS_ONE: AtomicUsize = AtomicUsize::new(0);
/// Free-threaded Python has larger ones, and does without.
const SMALL_INTEGER_BYTES: usize = 32;

/// CPython keeps its small integers in one array, for ever. This checks that, for [`digit_of`].
pub fn find_digits(py: Python<'_>) {
    let digits = || (-1..=9).map(|number| PyInt::new(py, number)).collect::<Vec<_>>();
    let (once, again) = (digits(), digits());
    let places = (once[0].as_ptr().addr()..).step_by(SMALL_INTEGER_BYTES);
    if once
        .iter()
        .zip(&again)
        .zip(places)
        .all(|((one, other), place)| one.is(other) && one.as_ptr().addr() == place)
    {
        MINUS_ONE.store(once[0].as_ptr().addr(), Relaxed);
        mem::forget(once);
    }
}

/// `bytes`, or `None` with `MemoryError` raised. It runs no Python code, not even the garbage collector.
#[inline(always)]
pub fn new_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> Option<Object<'py>> {
    // SAFETY: the pointer and length are a slice's, and the result is a new reference or null.
    unsafe {
        Bound::from_owned_ptr_or_opt(
            py,
            ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as isize),
        )
    }
}

/// `str`, or `None` with an exception raised. Valid UTF-8 runs no Python code.
#[inline(always)]
pub fn new_text<'py>(py: Python<'py>, bytes: &[u8], errors: &CStr) -> Option<Object<'py>> {
    let (start, length) = (bytes.as_ptr().cast(), bytes.len() as isize);
    // SAFETY: the pointer and length are a slice's, and the result is a new reference or null.
    unsafe { Bound::from_owned_ptr_or_opt(py, ffi::PyUnicode_DecodeUTF8(start, length, errors.as_ptr())) }
}

/// A list of `length` items from `next`, which gives `None` once it has raised an exception.
#[inline(always)]
pub fn new_list<'py>(
    py: Python<'py>,
    length: usize,
    mut next: impl FnMut() -> Option<Object<'py>>,
) -> Option<Object<'py>> {
    // SAFETY: each slot of the new list is filled once, with a reference that it takes over. A list that is
    // dropped early may have empty slots.
    unsafe {
        let list = Bound::from_owned_ptr_or_opt(py, ffi::PyList_New(length as isize))?;
        for place in 0..length {
            ffi::PyList_SET_ITEM(list.as_ptr(), place as isize, next()?.into_ptr());
        }
        Some(list)
    }
}

/// A tuple of two, or `None` with `MemoryError` raised.
#[inline(always)]
pub fn new_pair<'py>(first: Object<'py>, second: Object<'py>) -> Option<Object<'py>> {
    // SAFETY: both slots of the new tuple are filled, with references that it takes over.
    unsafe {
        let pair = Bound::from_owned_ptr_or_opt(first.py(), ffi::PyTuple_New(2))?;
        ffi::PyTuple_SET_ITEM(pair.as_ptr(), 0, first.into_ptr());
        ffi::PyTuple_SET_ITEM(pair.as_ptr(), 1, second.into_ptr());
        Some(pair)
    }
}

/// Turns an error into the raised state in which hot paths carry it, since a `PyErr` is large to pass around.
#[inline(always)]
pub fn raised<T>(py: Python<'_>, result: PyResult<T>) -> Option<T> {
    result.map_err(|error| error.restore(py)).ok()
}

/// The other way round.
#[inline]
pub fn fetched<T>(py: Python<'_>, value: Option<T>) -> PyResult<T> {
    value.ok_or_else(|| PyErr::fetch(py))
}

/// What `object.__setattr__` does, or `object.__delattr__` if there is no value.
pub fn set_attribute(object: &Object<'_>, name: &Object<'_>, value: Option<&Object<'_>>) -> PyResult<()> {
    let value = value.map_or(ptr::null_mut(), Bound::as_ptr);
    // SAFETY: all are live objects, and a null value means deletion.
    let status = unsafe { ffi::PyObject_GenericSetAttr(object.as_ptr(), name.as_ptr(), value) };
    fetched(object.py(), (status == 0).then_some(()))
}

/// Lets free-threaded Python use an object without counting its references. Only the garbage collector frees it then.
#[pyfunction]
pub fn defer_counting(shared: &Object<'_>) {
    #[cfg(all(Py_GIL_DISABLED, Py_3_14))]
    {
        unsafe extern "C" {
            fn PyUnstable_Object_EnableDeferredRefcount(object: Pointer) -> std::ffi::c_int;
        }
        // SAFETY: the thread is attached and the object is alive. Any thread may ask, any number of times.
        unsafe { PyUnstable_Object_EnableDeferredRefcount(shared.as_ptr()) };
    }
    _ = shared;
}

/// Has `handler` called once the interpreter has run its last Python code.
pub fn after_exit(_attached: Python<'_>, handler: extern "C" fn()) -> PyResult<()> {
    // SAFETY: the thread is attached, and Python never unloads a module.
    let is_registered = unsafe { ffi::Py_AtExit(Some(handler)) } == 0;
    let refusal =
        || pyo3::exceptions::PyImportError::new_err("the interpreter has no room for an exit handler");
    is_registered.then_some(()).ok_or_else(refusal)
}

/// Whether this is the process's first thread, which is where Python handles signals.
pub fn is_main_thread() -> bool {
    // SAFETY: neither call has any effect.
    unsafe { libc::gettid() == libc::getpid() }
}

/// Whether Ctrl-C has been pressed, if this is the main thread. Its handler will then not run for it.
pub fn take_interrupt(_attached: Python<'_>) -> bool {
    // SAFETY: the thread is attached.
    unsafe { ffi::PyOS_InterruptOccurred() != 0 }
}

/// Makes Ctrl-C come again, if it was what ended a call whose errors are otherwise ignored.
pub fn keep_interrupt(py: Python<'_>, error: &PyErr) {
    if error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
        // SAFETY: this may be called at any time.
        unsafe { ffi::PyErr_SetInterrupt() }
    }
}
