//! The array as a ring buffer, whose newest value lies just before the cursor.
//!
//! An array does not remember a ring's size. Its span stands for the size so far, as in Redis.

use super::Array;

impl Array {
    /// The index of the newest value. Before any insertion, that is the last.
    pub fn newest(&self) -> u64 {
        self.cursor().checked_sub(1).unwrap_or_else(|| self.span().saturating_sub(1))
    }

    /// The index `steps` before `start`, going on from the end of the span after passing zero.
    pub fn step_back(start: u64, steps: u64, span: u64) -> u64 {
        start.checked_sub(steps).unwrap_or_else(|| span - (steps - start))
    }

    /// Prepares for a ring of `size`. One that must shrink, or grow after it has wrapped, keeps its newest values
    /// back to the first gap, and lays them out from index zero.
    pub fn fit_ring(&mut self, size: u64) {
        let span = self.span();
        let has_wrapped = (1..span).contains(&self.cursor());
        if size == span || (size > span && !has_wrapped) {
            return;
        }
        let old = std::mem::take(self);
        let newest = old.newest() % span;
        let value = |steps| old.get(Self::step_back(newest, steps, span));
        let kept = (0..size.min(span)).map_while(value).count() as u64;
        for (index, bytes) in (0..).zip((0..kept).rev().filter_map(value)) {
            self.set(index, bytes);
        }
        self.seek(kept);
    }

    /// Inserts into a ring of `size`, and returns the index used.
    pub fn push_ring(&mut self, size: u64, bytes: &[u8]) -> u64 {
        let index = self.cursor() % size;
        self.set(index, bytes);
        self.seek(index + 1);
        index
    }
}
