//! Keeping the parts of a large collection out of step.
//!
//! Parts that get equal shares all outgrow one size of allocation at once. The allocator is then left with
//! half-empty pages of a size that nobody asks for any more. With unequal shares, what one part frees the next takes.

/// Bends uniform hashes, keeping their order, so that the lowest are twice as dense as the highest.
#[inline]
pub fn stagger(hash: u64) -> u64 {
    hash - (hash >> 32) * (!hash >> 32) / 3
}
