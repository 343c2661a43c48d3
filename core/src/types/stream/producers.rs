//! What makes `XADD IDMP` idempotent: the messages that each producer added lately, by their tokens.
//!
//! Redis calls a token an "iid". It is forgotten when its entry's ID is older than the window's duration, or when
//! its producer has a full window of newer ones. Reads skip what is too old, and writes sweep it away.

use std::collections::{BTreeMap, HashMap, VecDeque};

use triomphe::Arc;

use super::StreamId;

/// How long tokens are remembered, and how many for each producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub seconds: u64,
    pub size: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self { seconds: 100, size: 100 }
    }
}

impl Window {
    fn has_passed(self, id: StreamId, now: u64) -> bool {
        id.time.saturating_add(self.seconds.saturating_mul(1000)) <= now
    }
}

#[derive(Clone, Default)]
struct Producer {
    /// Oldest first.
    tokens: VecDeque<(Arc<[u8]>, StreamId)>,
    ids: HashMap<Arc<[u8]>, StreamId, ahash::RandomState>,
}

impl Producer {
    fn token_bytes(token: &[u8]) -> usize {
        2 * size_of::<(Arc<[u8]>, StreamId)>() + size_of::<usize>() + token.len()
    }

    /// Returns the bytes freed.
    fn forget(&mut self, position: usize) -> usize {
        self.tokens.remove(position).map_or(0, |(token, _)| {
            self.ids.remove(&token);
            Self::token_bytes(&token)
        })
    }
}

#[derive(Clone, Default)]
pub struct Producers {
    window: Window,
    /// How many tokens have ever been recorded.
    pub added: u64,
    /// How many additions have ever been refused as repeats.
    pub duplicates: u64,
    by_name: BTreeMap<Box<[u8]>, Arc<Producer>>,
    bytes: usize,
    /// When to look for old tokens again, in Unix milliseconds.
    next_sweep: u64,
}

impl Producers {
    pub(super) fn heap_bytes(&self) -> usize {
        self.bytes
    }

    fn producer_bytes(name: &[u8]) -> usize {
        size_of::<Producer>() + size_of::<(Box<[u8]>, Arc<Producer>)>() + name.len()
    }

    pub fn window(&self) -> Window {
        self.window
    }

    /// Forgets every token if the window changes, and says whether it did.
    pub fn set_window(&mut self, window: Window) -> bool {
        let changed = window != self.window;
        if changed {
            *self = Self { window, added: self.added, duplicates: self.duplicates, ..Self::default() };
        }
        changed
    }

    /// The entry that `producer` added with this token. `now` is in Unix milliseconds.
    pub fn find(&self, producer: &[u8], token: &[u8], now: u64) -> Option<StreamId> {
        self.by_name.get(producer)?.ids.get(token).copied().filter(|&id| !self.window.has_passed(id, now))
    }

    /// Each producer that is remembered at `now`, with its tokens, oldest first.
    pub fn remembered(
        &self,
        now: u64,
    ) -> impl Iterator<Item = (&[u8], impl ExactSizeIterator<Item = (&[u8], StreamId)>)> {
        self.by_name.iter().filter_map(move |(name, producer)| {
            let first = producer.tokens.iter().position(|&(_, id)| !self.window.has_passed(id, now))?;
            Some((&**name, producer.tokens.range(first..).map(|(token, id)| (&**token, *id))))
        })
    }

    /// Remembers the entry that `producer` added with this token, in place of any earlier one.
    pub fn record(&mut self, producer: &[u8], token: &[u8], id: StreamId, now: u64) {
        if now >= self.next_sweep {
            self.sweep(now);
        }
        let producer = if let Some(known) = self.by_name.get_mut(producer) {
            known
        } else {
            self.bytes += Self::producer_bytes(producer);
            self.by_name.entry(producer.into()).or_default()
        };
        let producer = Arc::make_mut(producer);
        if producer.ids.contains_key(token) {
            let position = producer.tokens.iter().position(|(known, _)| **known == *token);
            self.bytes -= position.map_or(0, |position| producer.forget(position));
        }
        self.bytes += Producer::token_bytes(token);
        let token = Arc::<[u8]>::from(token);
        producer.ids.insert(token.clone(), id);
        producer.tokens.push_back((token, id));
        if producer.tokens.len() > self.window.size {
            self.bytes -= producer.forget(0);
        }
        self.added = self.added.wrapping_add(1);
    }

    fn sweep(&mut self, now: u64) {
        // A few sweeps in each window cost a constant for each token that they look at.
        self.next_sweep = now.saturating_add(self.window.seconds.saturating_mul(250));
        self.by_name.retain(|name, producer| {
            while producer.tokens.front().is_some_and(|&(_, id)| self.window.has_passed(id, now)) {
                self.bytes -= Arc::make_mut(producer).forget(0);
            }
            if producer.tokens.is_empty() {
                self.bytes -= Self::producer_bytes(name);
            }
            !producer.tokens.is_empty()
        });
    }
}
