//! What a forked child must leave alone, and what it must let go of.
//!
//! A child inherits every descriptor. While it has a copy, the parent's file locks outlast the parent and its sockets
//! never end, so nobody could take over. The child therefore replaces each [`Private`] one by `/dev/null`.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// How many forks lie between this process and the first. It changes only while a child has one thread.
static DEPTH: AtomicU32 = AtomicU32::new(0);

/// Each with its opener's depth. Opening, closing and forking all hold this lock, so a child's list is exact.
static DESCRIPTORS: Mutex<BTreeMap<RawFd, u32>> = Mutex::new(BTreeMap::new());

type Descriptors = MutexGuard<'static, BTreeMap<RawFd, u32>>;

thread_local! {
    static FORKING: Cell<Option<ManuallyDrop<Descriptors>>> = const { Cell::new(None) };
}

fn descriptors() -> Descriptors {
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before() {
    // A child would wait for ever for a lazy static that another thread was making. These are all that there are.
    _ = (crate::commands::find(b"get"), crate::access::User::almighty());
    FORKING.set(Some(ManuallyDrop::new(descriptors())));
}

extern "C" fn in_parent() {
    FORKING.take().map(ManuallyDrop::into_inner);
}

extern "C" fn in_child() {
    let depth = DEPTH.fetch_add(1, Relaxed);
    let Some(descriptors) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    // SAFETY: these calls are allowed after a fork. Each number stays open, as its owner expects.
    unsafe {
        let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        // A child that has closed its descriptors may have given their numbers to others.
        for descriptor in
            descriptors.iter().filter(|(_, opener)| **opener == depth).map(|(number, _)| *number)
        {
            libc::dup2(null, descriptor);
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        libc::close(null);
    }
}

/// Tells the process that made something from its forked children.
#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    pub fn current() -> Self {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            // SAFETY: the child's handler allocates nothing, and the holders of the one lock never fork.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        });
        Self(DEPTH.load(Relaxed))
    }

    /// Unlike `getpid`, it takes no system call.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == DEPTH.load(Relaxed)
    }
}

/// A file or a socket that forked children do not get.
pub(crate) struct Private<T: AsRawFd> {
    inner: ManuallyDrop<T>,
    opener: Process,
}

pub(crate) type Socket = Private<UnixStream>;

impl<T: AsRawFd> Private<T> {
    /// Forks wait for `open`, which should not take long.
    pub fn open(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        let (opener, mut descriptors) = (Process::current(), descriptors());
        Ok(Self::list(open()?, opener, &mut descriptors))
    }

    fn list(inner: T, opener: Process, descriptors: &mut Descriptors) -> Self {
        descriptors.insert(inner.as_raw_fd(), opener.0);
        Self { inner: ManuallyDrop::new(inner), opener }
    }

    pub fn is_inherited(&self) -> bool {
        !self.opener.is_current()
    }
}

impl Socket {
    /// Ends the connection for both sides, and wakes whoever is reading it.
    pub fn hang_up(&self) {
        _ = self.shutdown(std::net::Shutdown::Both);
    }
}

pub(crate) fn socket_pair() -> io::Result<(Socket, Socket)> {
    let (opener, mut descriptors) = (Process::current(), descriptors());
    let (one, other) = UnixStream::pair()?;
    Ok((Private::list(one, opener, &mut descriptors), Private::list(other, opener, &mut descriptors)))
}

impl<T: AsRawFd> Deref for Private<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T: AsRawFd> Drop for Private<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            return;
        }
        let mut descriptors = descriptors();
        descriptors.remove(&self.inner.as_raw_fd());
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut self.inner) }
    }
}
