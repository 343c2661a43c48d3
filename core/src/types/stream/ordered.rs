//! A sorted map in shared chunks, for pending entries: they arrive at the end and mostly leave from the front.
//!
//! No chunk is empty, except that an emptied map keeps one so that the next delivery does not allocate.

use std::collections::VecDeque;

use triomphe::Arc;

const CHUNK: usize = if cfg!(test) { 4 } else { 128 };

#[derive(Clone)]
struct Chunk<K, V> {
    /// Greater than every key of the chunk before, and at most the first key here. Unused in the first chunk.
    floor: K,
    items: Arc<VecDeque<(K, V)>>,
}

#[derive(Clone)]
pub(super) struct Ordered<K, V> {
    chunks: VecDeque<Chunk<K, V>>,
    len: usize,
}

impl<K, V> Default for Ordered<K, V> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), len: 0 }
    }
}

impl<K: Copy + Ord, V: Copy> Ordered<K, V> {
    /// An estimate of the bytes allocated for each item.
    pub const ITEM_BYTES: usize = size_of::<(K, V)>() * 5 / 4;

    pub fn len(&self) -> usize {
        self.len
    }

    /// The chunk for `key`, and the key's position in it or the position where it belongs.
    fn seek(&self, key: K) -> (usize, Result<usize, usize>) {
        let Some(last) = self.chunks.back() else { return (0, Err(0)) };
        if last.items.back().is_none_or(|item| item.0 < key) {
            return (self.chunks.len() - 1, Err(last.items.len()));
        }
        if self.chunks[0].items[0].0 == key {
            return (0, Ok(0));
        }
        let index = self.chunks.partition_point(|chunk| chunk.floor <= key).saturating_sub(1);
        (index, self.chunks[index].items.binary_search_by_key(&key, |item| item.0))
    }

    pub fn get(&self, key: K) -> Option<V> {
        let (index, position) = self.seek(key);
        position.ok().map(|position| self.chunks[index].items[position].1)
    }

    pub fn last_key(&self) -> Option<K> {
        Some(self.chunks.back()?.items.back()?.0)
    }

    /// The items from `start` on.
    pub fn ascending(&self, start: K) -> impl Iterator<Item = (K, V)> {
        let (index, Ok(mut position) | Err(mut position)) = self.seek(start);
        self.chunks
            .range(index..)
            .flat_map(move |chunk| chunk.items.range(std::mem::take(&mut position)..).copied())
    }

    /// Returns the value that the key had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if self.chunks.is_empty() {
            self.chunks.push_back(Chunk { floor: key, items: Arc::default() });
        }
        let (index, position) = self.seek(key);
        let is_last = index + 1 == self.chunks.len();
        let chunk = &mut self.chunks[index];
        let items = Arc::make_mut(&mut chunk.items);
        let position = match position {
            Ok(position) => return Some(std::mem::replace(&mut items[position].1, value)),
            Err(position) => position,
        };
        self.len += 1;
        chunk.floor = chunk.floor.min(key);
        if items.len() < CHUNK {
            items.insert(position, (key, value));
            return None;
        }
        // Keys that arrive in order leave full chunks behind them.
        let kept = if is_last && position == CHUNK { CHUNK } else { CHUNK / 2 };
        let mut upper = VecDeque::with_capacity(CHUNK);
        upper.extend(items.drain(kept..));
        match position.checked_sub(kept) {
            Some(position) => upper.insert(position, (key, value)),
            None => items.insert(position, (key, value)),
        }
        self.chunks.insert(index + 1, Chunk { floor: upper[0].0, items: Arc::new(upper) });
        None
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let (index, position) = self.seek(key);
        let position = position.ok()?;
        let items = Arc::make_mut(&mut self.chunks[index].items);
        let (_, value) = items.remove(position)?;
        self.len -= 1;
        if items.is_empty() && self.len > 0 {
            self.chunks.remove(index);
        } else if index > 0 && items.len() < items.capacity() / 4 {
            // A few entries that nobody acknowledges must not each hold a whole chunk.
            items.shrink_to_fit();
        }
        Some(value)
    }
}
