//! The latest bytes of the stream, which all replicas share.
//!
//! A byte's offset is the number of bytes before it in the whole stream. The bytes lie in chunks of one size, so
//! that neither growing nor trimming ever moves one.

use std::collections::VecDeque;

const CHUNK: usize = 64 << 10;

pub struct Backlog {
    /// All but the last are full.
    chunks: VecDeque<Vec<u8>>,
    start: u64,
    end: u64,
}

impl Backlog {
    /// An empty one, at the point of the stream that has `offset` bytes before it.
    pub fn at(offset: u64) -> Self {
        Self { chunks: VecDeque::new(), start: offset, end: offset }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    /// Returns whether it has taken more memory.
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) -> bool {
        self.end += bytes.len() as u64;
        match self.chunks.back_mut() {
            Some(last) if last.len() + bytes.len() <= CHUNK => {
                last.extend_from_slice(bytes);
                false
            }
            _ => {
                self.spill(bytes);
                true
            }
        }
    }

    #[cold]
    fn spill(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let Some(last) = self.chunks.back_mut().filter(|last| last.len() < CHUNK) else {
                self.chunks.push_back(Vec::with_capacity(CHUNK));
                continue;
            };
            let (fitting, rest) = bytes.split_at(bytes.len().min(CHUNK - last.len()));
            last.extend_from_slice(fitting);
            bytes = rest;
        }
    }

    /// The bytes from `offset` to the end of their chunk. `offset` lies between the start and the end.
    pub fn piece(&self, offset: u64) -> &[u8] {
        let distance = (offset - self.start) as usize;
        self.chunks.get(distance / CHUNK).map_or(&[], |chunk| &chunk[distance % CHUNK..])
    }

    /// Frees the chunks that lie wholly before `offset`.
    pub fn forget_before(&mut self, offset: u64) {
        while self.start + CHUNK as u64 <= offset.min(self.end) {
            self.chunks.pop_front();
            self.start += CHUNK as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Backlog;

    #[test]
    fn it_gives_back_what_was_appended_from_any_offset_that_it_keeps() {
        const FIRST: u64 = 1000;
        let (mut random, mut backlog, mut model) = (fastrand::Rng::with_seed(1), Backlog::at(FIRST), vec![]);
        for _ in 0..300 {
            let length = random.choice([0, 1, 50, 1 << 15, 1 << 16, 200_000]).unwrap();
            let bytes = vec![random.u8(..); length];
            backlog.append(&bytes);
            model.extend(bytes);
            let kept = random.u64(backlog.start()..=backlog.end());
            backlog.forget_before(kept);
            let mut read = Vec::new();
            while let piece @ [_, ..] = backlog.piece(kept + read.len() as u64) {
                read.extend_from_slice(piece);
            }
            assert!(read == model[(kept - FIRST) as usize..]);
            assert!(kept - backlog.start() < 1 << 16);
        }
    }
}
