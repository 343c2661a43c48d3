//! Comparing and copying short strings, for which a call to the C library costs more than the work.
//!
//! Each covers a string with two pieces of a fixed size, which may overlap.
#![allow(unsafe_code)]

/// The longest body for [`append_framed`].
pub const SHORT: usize = 64;
/// The spare capacity that it needs.
pub const ROOM: usize = 16 + SHORT + 8;

/// A long string is copied in pieces of this size. glibc copies more with `rep movsb`, which AMD's Zen 3 runs ten times
/// slower when the target lies a few bytes further into its page than the source, as strings behind headers do.
pub const PIECE: usize = 2048;

#[inline(always)]
pub fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
    }
    #[inline(always)]
    fn same_middles(left: &[u8], right: &[u8]) -> bool {
        let mut pieces =
            left[16..left.len() - 1].as_chunks::<16>().0.iter().zip(right[16..].as_chunks::<16>().0);
        pieces.all(|(left, right)| left == right)
    }
    left.len() == right.len()
        && match left.len() {
            8..=16 => same_ends::<8>(left, right),
            17.. => same_ends::<16>(left, right) && same_middles(left, right),
            4..8 => same_ends::<4>(left, right),
            2..4 => same_ends::<2>(left, right),
            _ => same_ends::<1>(left, right),
        }
}

/// # Safety
/// `body` has at most [`SHORT`] bytes, and `target` has room for them apart from it.
#[inline(always)]
pub unsafe fn copy_short(body: &[u8], target: *mut u8) {
    /// # Safety
    /// `body` has from `N` to twice `N` bytes, and `target` has room for them.
    #[inline(always)]
    unsafe fn copy_ends<const N: usize>(body: &[u8], target: *mut u8) {
        for offset in [0, body.len() - N] {
            // SAFETY: both pieces lie within the body's length.
            unsafe { target.add(offset).copy_from_nonoverlapping(body.as_ptr().add(offset), N) }
        }
    }

    // SAFETY: each size of piece is used for the lengths that it covers.
    unsafe {
        match body.len() {
            8..=16 => copy_ends::<8>(body, target),
            length if length > 32 => copy_ends::<32>(body, target),
            length if length > 16 => copy_ends::<16>(body, target),
            length if length >= 4 => copy_ends::<4>(body, target),
            length if length >= 2 => copy_ends::<2>(body, target),
            1 => target.write(body[0]),
            _ => {}
        }
    }
}

/// Appends `head`, and each part after a byte of its length. False, with nothing appended, if one is longer than
/// [`SHORT`] or the buffer might have to grow.
#[inline(always)]
pub fn append_counted(buffer: &mut Vec<u8>, head: [u8; 2], parts: &[&[u8]]) -> bool {
    if buffer.capacity() - buffer.len() < counted_room(parts) {
        return false;
    }
    // SAFETY: the writes follow one another within `counted_room`, and the new length ends where they do.
    unsafe {
        let mut target = buffer.as_mut_ptr().add(buffer.len());
        target.cast::<[u8; 2]>().write(head);
        target = target.add(head.len());
        for part in parts {
            if part.len() > SHORT {
                return false;
            }
            target.write(part.len() as u8);
            copy_short(part, target.add(1));
            target = target.add(1 + part.len());
        }
        buffer.set_len(target.offset_from_unsigned(buffer.as_ptr()));
    }
    true
}

/// The spare capacity that [`append_counted`] asks for.
#[inline(always)]
pub fn counted_room(parts: &[&[u8]]) -> usize {
    parts.len().saturating_mul(1 + SHORT).saturating_add(2)
}

/// Up to 16 bytes that go before or after a body: a little-endian word and then zeros.
#[derive(Clone, Copy)]
pub struct Edge {
    pub word: u64,
    pub length: u8,
}

/// Whether [`append_framed`] can take `body`. It makes no call, not even to grow the buffer.
#[inline(always)]
pub fn can_frame(buffer: &Vec<u8>, body: &[u8]) -> bool {
    body.len() <= SHORT && buffer.capacity() - buffer.len() >= ROOM
}

/// Appends `head`, `body` and `tail`.
#[inline(always)]
pub fn append_framed(buffer: &mut Vec<u8>, head: Edge, body: &[u8], tail: Edge) {
    assert!(head.length <= 16 && can_frame(buffer, body) && tail.length <= 8);
    let (start, head_length) = (buffer.len(), usize::from(head.length));
    // SAFETY: all writes are within `ROOM`, and together they cover the bytes that are added.
    unsafe {
        let target = buffer.as_mut_ptr().add(start);
        target.cast::<[u8; 8]>().write(head.word.to_le_bytes());
        if head_length > 8 {
            target.add(8).cast::<[u8; 8]>().write([0; 8]);
        }
        let target = target.add(head_length);
        copy_short(body, target);
        if tail.length != 0 {
            target.add(body.len()).cast::<[u8; 8]>().write(tail.word.to_le_bytes());
        }
        buffer.set_len(start + head_length + body.len() + usize::from(tail.length));
    }
}

#[cfg(test)]
mod tests {
    use super::{Edge, ROOM, SHORT, append_framed, same_bytes};

    #[test]
    fn strings_that_differ_in_any_byte_are_not_the_same() {
        for length in 0..70 {
            let string: Vec<u8> = (0..length).collect();
            assert!(same_bytes(&string, &string.clone()));
            for place in 0..string.len() {
                let mut other = string.clone();
                other[place] ^= 0x80;
                assert!(!same_bytes(&string, &other) && !same_bytes(&string, &string[..place]));
            }
        }
    }

    #[test]
    fn a_body_of_any_length_lands_between_its_edges() {
        let (head, tail) = (Edge { word: 7, length: 9 }, Edge { word: 0x0201, length: 2 });
        for length in 0..=SHORT as u8 {
            let (mut buffer, body) = (vec![9], (100..100 + length).collect::<Vec<_>>());
            buffer.reserve(ROOM);
            append_framed(&mut buffer, head, &body, tail);
            assert_eq!(buffer, [&[9, 7, 0, 0, 0, 0, 0, 0, 0, 0], &body[..], &[1, 2]].concat());
        }
    }
}
