//! Replies that a connection's peer has not taken yet.

use std::collections::VecDeque;
use std::io;

/// Shorter replies are copied to the end of the last chunk, and longer ones keep their buffer.
const CHUNK: usize = 256 << 10;

/// It holds no memory while it is empty, and gives memory back chunk by chunk as it is sent.
#[derive(Default)]
pub struct Output {
    chunks: VecDeque<Vec<u8>>,
    /// How much of the first chunk has been sent.
    sent: usize,
    length: usize,
}

impl Output {
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Sends what is held and then `fresh`, which it empties, until `write` fails. What remains is held.
    #[inline]
    pub fn send(
        &mut self,
        fresh: &mut Vec<u8>,
        mut write: impl FnMut(&[u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        if self.length == 0 {
            if fresh.is_empty() {
                return Ok(());
            }
            // After an error the loop below asks again, and reports it.
            let sent = write(fresh).unwrap_or(0);
            if sent == fresh.len() {
                fresh.clear();
                return Ok(());
            }
            self.hold(fresh);
            self.advance(sent);
        } else {
            self.hold(fresh);
        }
        while let Some(chunk) = self.chunks.front() {
            match write(&chunk[self.sent..])? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                sent => self.advance(sent),
            }
        }
        self.chunks = VecDeque::new();
        Ok(())
    }

    fn hold(&mut self, fresh: &mut Vec<u8>) {
        self.length += fresh.len();
        match self.chunks.back_mut() {
            _ if fresh.is_empty() => {}
            _ if fresh.len() >= CHUNK => self.chunks.push_back(std::mem::take(fresh)),
            Some(last) if last.len() < CHUNK => last.extend_from_slice(fresh),
            _ => self.chunks.push_back(fresh.clone()),
        }
        fresh.clear();
    }

    fn advance(&mut self, sent: usize) {
        self.length -= sent;
        self.sent += sent;
        if self.chunks.pop_front_if(|chunk| chunk.len() == self.sent).is_some() {
            self.sent = 0;
        }
    }
}
