//! Where C meets Rust: statuses, the one panic boundary, and the checks on the caller's pointers.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{self, AssertUnwindSafe};

/// What became of a call. Failures are negative, and kermes_error describes them.
pub type kermes_status = c_int;

pub const KERMES_OK: kermes_status = 0;
/// There is no such key, or no message came in time.
pub const KERMES_MISSING: kermes_status = 1;
/// The command answered with an error, such as WRONGTYPE.
pub const KERMES_COMMAND_FAILED: kermes_status = -1;
/// A null pointer, an impossible length or a bad setting. Nothing was done.
pub const KERMES_INVALID_ARGUMENT: kermes_status = -2;
/// The store's directory could not be opened or synced.
pub const KERMES_STORAGE_FAILED: kermes_status = -3;
/// The handle was made before fork, and belongs to the parent.
pub const KERMES_FORKED: kermes_status = -4;
/// A bug in Kermes.
pub const KERMES_INTERNAL_ERROR: kermes_status = -5;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// A failed call, whose message is already where [`kermes_error`] finds it.
pub struct Failure(kermes_status);

pub type Result<T = kermes_status> = std::result::Result<T, Failure>;

impl Failure {
    #[cold]
    pub fn new(status: kermes_status, message: impl AsRef<[u8]>) -> Self {
        let text: Vec<u8> =
            message.as_ref().iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect();
        // A thread that is exiting has no place for it.
        _ = MESSAGE.try_with(|message| message.replace(CString::new(text).unwrap_or_default()));
        Self(status)
    }

    #[cold]
    pub fn invalid(name: &str, fault: &str) -> Self {
        Self::new(KERMES_INVALID_ARGUMENT, format!("'{name}' {fault}"))
    }
}

impl From<kermes_core::Error> for Failure {
    #[cold]
    fn from(error: kermes_core::Error) -> Self {
        Self::new(KERMES_COMMAND_FAILED, error.as_bytes())
    }
}

impl From<kermes_core::StorageError> for Failure {
    fn from(error: kermes_core::StorageError) -> Self {
        Self::new(KERMES_STORAGE_FAILED, error.to_string())
    }
}

#[inline(always)]
pub fn guard(body: impl FnOnce() -> Result) -> kermes_status {
    panic::catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|_| Err(Failure::new(KERMES_INTERNAL_ERROR, "internal error: the call panicked")))
        .unwrap_or_else(|failure| failure.0)
}

#[inline(always)]
pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Failure::invalid(name, "is a null pointer"))
}

/// `start` is null, or points to `length` items that do not change during `'a`.
#[inline(always)]
pub unsafe fn items<'a, T>(start: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    if start.is_null() {
        return required((length == 0).then_some(&[][..]), name);
    }
    // No address space holds this much, so it is a negative number or a stray word.
    if length.saturating_mul(size_of::<T>()) as u64 > (isize::MAX as u64).min(1 << 47) {
        return Err(Failure::invalid(name, "has an impossible length"));
    }
    // SAFETY: it is not null, its size fits an `isize`, and the caller vouches for the rest.
    Ok(unsafe { std::slice::from_raw_parts(start, length) })
}

/// As for [`items`].
#[inline(always)]
pub unsafe fn bytes<'a>(start: *const c_char, length: usize, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the contract is the same.
    unsafe { items(start.cast(), length, name) }
}

/// `start` is null, or points to a NUL-terminated string that does not change during `'a`.
pub unsafe fn text<'a>(start: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: it is not null, and the caller vouches for the rest.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_bytes())
}

/// The message of this thread's latest failure, or "". It is the library's, and lasts until the thread's next
/// failure. Any thread may call it.
#[unsafe(no_mangle)]
pub extern "C" fn kermes_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The library's version, such as "0.1.0". The string is static. Any thread may call it.
#[unsafe(no_mangle)]
pub extern "C" fn kermes_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
