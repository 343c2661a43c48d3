//! Bytes in one allocation with no header, behind a handle of 14 bytes.
//!
//! The capacity is a function of the length, so it is not stored, and a collection's own tag fits beside the
//! handle in 16 bytes. `pointer` owns `capacity_for(length)` bytes, of which the first `length` are initialised;
//! it dangles when `length` is zero.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;

/// A byte string that also remembers how many elements its owner keeps in it.
#[repr(C, packed(2))]
pub struct Buffer {
    pointer: NonNull<u8>,
    length: u32,
    pub count: u16,
}

// SAFETY: a buffer is the only owner of its bytes, like a `Vec<u8>`.
unsafe impl Send for Buffer {}
// SAFETY: a shared reference can only read them.
unsafe impl Sync for Buffer {}

/// Rounds up in eight steps for each doubling, so that growth is amortised and little is wasted.
#[inline]
pub fn capacity_for(length: usize) -> usize {
    let step = (1_usize << (length | 64).ilog2()) >> 3;
    (length + step - 1) & !(step - 1)
}

fn layout(capacity: usize) -> Layout {
    Layout::array::<u8>(capacity).expect("a buffer is smaller than the address space")
}

impl Buffer {
    pub const fn new() -> Self {
        Self { pointer: NonNull::dangling(), length: 0, count: 0 }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the first `length` bytes are initialised and ours.
        unsafe { slice::from_raw_parts(self.pointer.as_ptr(), self.length as usize) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.pointer.as_ptr(), self.length as usize) }
    }

    pub fn heap_bytes(&self) -> usize {
        capacity_for(self.length as usize)
    }

    /// Replaces `range` with `size` bytes for the caller to overwrite. The result must be under 4 GB.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, size: usize) -> &mut [u8] {
        let (start, end, old_length) = (range.start, range.end, self.length as usize);
        assert!(start <= end && end <= old_length);
        let removed = end - start;
        if size > removed {
            self.resize(old_length.saturating_add(size - removed));
        }
        if size != removed && end < old_length {
            self.bytes_mut().copy_within(end..old_length, start + size);
        }
        if size < removed {
            self.resize(old_length - (removed - size));
        }
        &mut self.bytes_mut()[start..start + size]
    }

    /// Truncates, or extends with zeros.
    fn resize(&mut self, length: usize) {
        let new_length = u32::try_from(length).expect("a packed collection is under 4 GB");
        let (old_length, old, new) = (self.length as usize, self.heap_bytes(), capacity_for(length));
        if old != new {
            // SAFETY: `pointer` came from this allocator with `layout(old)` unless `old` is zero, and no
            // allocation of zero bytes is asked for.
            let pointer = unsafe {
                if new == 0 {
                    alloc::dealloc(self.pointer.as_ptr(), layout(old));
                    ptr::dangling_mut()
                } else if old == 0 {
                    alloc::alloc(layout(new))
                } else {
                    alloc::realloc(self.pointer.as_ptr(), layout(old), layout(new).size())
                }
            };
            self.pointer = NonNull::new(pointer).unwrap_or_else(|| alloc::handle_alloc_error(layout(new)));
        }
        if length > old_length {
            // SAFETY: the allocation holds `new` bytes, which is at least `length`.
            unsafe { self.pointer.add(old_length).write_bytes(0, length - old_length) };
        }
        self.length = new_length;
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::new();
        copy.splice(0..0, self.bytes().len()).copy_from_slice(self.bytes());
        copy.count = self.count;
        copy
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.resize(0);
    }
}
