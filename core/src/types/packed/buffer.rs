//! Bytes in one allocation with no header, behind a handle of 15 bytes.
//!
//! A collection's own tag fits beside the handle in 16. `pointer` owns `heap_bytes()` bytes, of which the
//! first `length` are initialised; it dangles when that is zero.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;

const MARK: u8 = 0x80;

/// A byte string that also remembers, for its owner, a count of elements and one mark.
#[repr(C, packed)]
pub struct Buffer {
    pointer: NonNull<u8>,
    length: u32,
    pub count: u16,
    /// The class of the capacity, and `MARK`.
    class: u8,
}

// SAFETY: a buffer is the only owner of its bytes, like a `Vec<u8>`.
unsafe impl Send for Buffer {}
// SAFETY: a shared reference can only read them.
unsafe impl Sync for Buffer {}

/// Multiples of 8 up to 64, and then four sizes for each doubling: those that allocators round to.
#[inline]
fn capacity(class: u8) -> usize {
    let class = usize::from(class);
    if class <= 4 { 8 * class } else { (4 + class % 4) << (class / 4 + 2) }
}

/// The smallest class that holds `length` bytes.
fn class_for(length: usize) -> u8 {
    let step = (length.saturating_sub(1) | 32).ilog2() - 2;
    (length.div_ceil(1 << step) + 4 * (step as usize - 3)) as u8
}

fn layout(capacity: usize) -> Layout {
    Layout::array::<u8>(capacity).expect("a buffer is smaller than the address space")
}

impl Buffer {
    pub const fn new() -> Self {
        Self { pointer: NonNull::dangling(), length: 0, count: 0, class: 0 }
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

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        capacity(self.class & !MARK)
    }

    #[inline]
    pub fn is_marked(&self) -> bool {
        self.class & MARK != 0
    }

    pub fn mark(&mut self) {
        self.class |= MARK;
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

    /// Makes room for `size` more bytes and, if that takes a new allocation, for half as many again as it has.
    #[inline]
    pub fn reserve_ahead(&mut self, size: usize) {
        let length = self.length as usize;
        if length + size > self.heap_bytes() {
            self.reallocate(class_for(length + length / 2 + size));
        }
    }

    /// Truncates, or extends with zeros.
    #[inline]
    fn resize(&mut self, length: usize) {
        let old_length = self.length as usize;
        let new_length = u32::try_from(length).expect("a packed collection is under 4 GB");
        if length > self.heap_bytes() || (length < old_length && length < self.heap_bytes() / 2) {
            self.reallocate(class_for(length));
        }
        if length > old_length {
            // SAFETY: the allocation holds at least `length` bytes by now.
            unsafe { self.pointer.add(old_length).write_bytes(0, length - old_length) };
        }
        self.length = new_length;
    }

    /// The caller then brings `length` within the new capacity.
    fn reallocate(&mut self, class: u8) {
        let (old, new) = (layout(self.heap_bytes()), layout(capacity(class)));
        // SAFETY: `pointer` came from this allocator with `old` unless that is empty, and no allocation of zero
        // bytes is asked for.
        let pointer = unsafe {
            match (old.size(), new.size()) {
                (0, 0) => return,
                (0, _) => alloc::alloc(new),
                (_, 0) => {
                    alloc::dealloc(self.pointer.as_ptr(), old);
                    ptr::dangling_mut()
                }
                _ => alloc::realloc(self.pointer.as_ptr(), old, new.size()),
            }
        };
        self.pointer = NonNull::new(pointer).unwrap_or_else(|| alloc::handle_alloc_error(new));
        self.class = class | self.class & MARK;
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
        copy.class |= self.class & MARK;
        copy
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.reallocate(0);
    }
}

#[cfg(test)]
mod tests {
    use super::{MARK, capacity, class_for};

    #[test]
    fn a_length_gets_the_smallest_class_that_holds_it() {
        let edges = (10..32).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for length in (1..3000).chain(edges).chain([u32::MAX as usize]) {
            let class = class_for(length);
            assert!(class < MARK && capacity(class - 1) < length && length <= capacity(class), "{length}");
        }
    }
}
