//! Fetching keys into the cache ahead of their use, so that the misses overlap.
//!
//! A search misses twice: for its bucket, and then for its entry. Each key's bucket is asked for at once, and its entry
//! some keys later, so whatever the caller does between two keys hides the wait. The distance also paces the
//! requests, for a processor drops them when too many are under way.

use super::segment::Approach;
use super::{Database, Key, Reader};

/// About as many requests as can be parsed during one miss.
const DISTANCE: usize = 8;

/// Dropping it asks for the last entries.
pub struct Lookahead<'a> {
    reader: &'a Reader<'a>,
    database: Database,
    under_way: [Option<Approach<'a>>; DISTANCE],
    added: usize,
}

impl Reader<'_> {
    #[inline(always)]
    pub fn lookahead(&self, database: Database) -> Lookahead<'_> {
        Lookahead { reader: self, database, under_way: [None; DISTANCE], added: 0 }
    }

    /// Fetches keys with no other work between them.
    #[inline]
    pub fn prefetch<'k>(&self, database: Database, keys: impl Iterator<Item = Key<'k>>) {
        let mut lookahead = self.lookahead(database);
        keys.for_each(|key| lookahead.add(key));
    }
}

impl<'a> Lookahead<'a> {
    #[inline(always)]
    pub fn add(&mut self, key: Key<'_>) {
        let mut next = self.reader.segment(self.database, key.hash).map(|segment| segment.approach(key.hash));
        // A search that has passed a bucket joins the queue again.
        while let Some(approach) = next {
            next = self.rotate(Some(approach)).and_then(Approach::go_on);
        }
    }

    #[inline(always)]
    fn rotate(&mut self, newest: Option<Approach<'a>>) -> Option<Approach<'a>> {
        self.added += 1;
        std::mem::replace(&mut self.under_way[(self.added - 1) % DISTANCE], newest)
    }
}

impl Drop for Lookahead<'_> {
    #[inline]
    fn drop(&mut self) {
        for turn in self.added.saturating_sub(DISTANCE)..self.added {
            self.under_way[turn % DISTANCE].and_then(Approach::go_on);
        }
    }
}
