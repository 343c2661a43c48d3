//! Reading or writing many sockets in one system call, through Linux's io_uring.
//!
//! Entering the kernel costs a fifth of what a short read or write does. Every operation here is told not to wait, and
//! has ended when its call returns, so the kernel never holds a buffer.
#![allow(unsafe_code)]

use std::io::{self, ErrorKind};
use std::os::fd::RawFd;

use io_uring::{IoUring, opcode, squeue, types::Fd};

/// The most operations in one call.
pub const CAPACITY: usize = 32;

pub struct Ring(IoUring);

impl Ring {
    /// For use on this thread. It fails before Linux 6.1, and where a sandbox forbids `io_uring`, as Docker's does.
    pub fn new() -> io::Result<Self> {
        IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(CAPACITY as u32).map(Self)
    }

    /// Replaces each buffer's contents by what its socket has, up to the buffer's capacity.
    pub fn receive<T>(
        &mut self,
        reads: &mut [(T, RawFd, Vec<u8>)],
        mut done: impl FnMut(&T, Vec<u8>, io::Result<usize>),
    ) {
        let operations = reads.iter_mut().map(|(_, socket, buffer)| {
            let room = u32::try_from(buffer.capacity()).unwrap_or(u32::MAX);
            opcode::Recv::new(Fd(*socket), buffer.as_mut_ptr(), room).flags(libc::MSG_DONTWAIT).build()
        });
        // SAFETY: the buffers stay borrowed until the call returns.
        let results = unsafe { self.run(operations) };
        for ((owner, _, buffer), result) in reads.iter_mut().zip(results) {
            // SAFETY: the kernel has written that many bytes, within the capacity.
            unsafe { buffer.set_len(*result.as_ref().unwrap_or(&0)) };
            done(owner, std::mem::take(buffer), result);
        }
    }

    /// Gives how much of each write was taken.
    pub fn send<'a>(&mut self, writes: impl Iterator<Item = (RawFd, &'a [u8])>) -> Results {
        let operations = writes.map(|(socket, bytes)| {
            let length = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
            opcode::Send::new(Fd(socket), bytes.as_ptr(), length)
                .flags(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL)
                .build()
        });
        // SAFETY: the bytes outlive the call.
        unsafe { self.run(operations) }
    }

    /// # Safety
    /// The memory that the operations name is theirs to use until this returns.
    unsafe fn run(&mut self, operations: impl Iterator<Item = squeue::Entry>) -> Results {
        let (mut queue, mut count) = (self.0.submission(), 0);
        for operation in operations {
            // SAFETY: the loop below does not end before the operation has.
            unsafe { queue.push(&operation.user_data(count as u64)) }.expect("a batch fits the ring");
            count += 1;
        }
        drop(queue);
        while self.0.completion().len() < count {
            match self.0.submit_and_wait(count).map_err(|error| error.kind()) {
                Ok(_) | Err(ErrorKind::Interrupted | ErrorKind::WouldBlock | ErrorKind::OutOfMemory) => {}
                Err(error) => {
                    // Unwinding would free memory that an operation may still name.
                    tracing::error!("io_uring failed: {error}");
                    std::process::abort();
                }
            }
        }
        let mut results = [0; CAPACITY];
        self.0
            .completion()
            .for_each(|completion| results[completion.user_data() as usize] = completion.result());
        Results(results.into_iter().take(count))
    }
}

/// How many bytes each operation moved, in their order.
pub struct Results(std::iter::Take<std::array::IntoIter<i32, CAPACITY>>);

impl Iterator for Results {
    type Item = io::Result<usize>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|result| usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result)))
    }
}
