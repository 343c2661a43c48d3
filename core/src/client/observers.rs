//! Who watches or waits for which keys.
//!
//! Observers are added under their key's shard lock, so a writer that holds it and finds the shard's count at zero
//! has nobody to tell. They leave without that lock, so that a timeout or a disconnection never waits for a script.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::{Handle, Wait, Waiter};
use crate::engine::{Engine, Features};
use crate::keyspace::{Database, Key, Kind, SHARDS};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// The observers of one name, in all databases.
#[derive(Default)]
struct Observed {
    watchers: Vec<(Database, Arc<Handle>)>,
    /// By ticket.
    waiters: BTreeMap<u64, Arc<Waiter>>,
    /// How many of them span shards, and how many run again even when the key is gone.
    spanning: usize,
    on_any_change: usize,
}

type Names = HashMap<Box<[u8]>, Observed>;

/// A bit of a shard's count: every key is of interest, to clients that keep caches.
const ALL_KEYS: u32 = 1 << 31;

pub struct Observers {
    /// The number of observed names in each shard, and `ALL_KEYS`. Only the holder of its names writes it.
    counts: [AtomicU32; SHARDS],
    /// The number of waiters that span shards. Its holder keeps [`Features::SPANNING`] in step.
    spanning: Mutex<usize>,
    shards: Box<[Mutex<Names>; SHARDS]>,
    tickets: CachePadded<AtomicU64>,
    /// Keys whose waiters wait for the gate, or for time to pass. The background thread serves them.
    owed: Mutex<BTreeSet<(Database, Box<[u8]>)>>,
}

impl Default for Observers {
    fn default() -> Self {
        Self {
            counts: std::array::from_fn(|_| 0.into()),
            spanning: Mutex::default(),
            shards: Box::new(std::array::from_fn(|_| Mutex::default())),
            tickets: CachePadded::new(0.into()),
            owed: Mutex::default(),
        }
    }
}

impl Observers {
    /// Whether anyone may observe `key`. The caller holds its shard.
    #[inline(always)]
    pub fn may_observe(&self, key: Key<'_>) -> bool {
        self.counts[key.shard()].load(Relaxed) != 0
    }

    /// Whether a write to `key` may have to serve a waiter that has keys in other shards.
    pub fn needs_gate(&self, key: Key<'_>) -> bool {
        self.may_observe(key)
            && self.shards[key.shard()].lock().get(key.name).is_some_and(|name| name.spanning > 0)
    }

    fn change<R>(&self, key: Key<'_>, change: impl FnOnce(&mut Observed) -> R) -> R {
        let mut names = self.shards[key.shard()].lock();
        let observed = names.entry(key.name.into()).or_default();
        let result = change(observed);
        if observed.watchers.is_empty() && observed.waiters.is_empty() {
            names.remove(key.name);
        }
        let count = &self.counts[key.shard()];
        count.store(count.load(Relaxed) & ALL_KEYS | names.len() as u32, Relaxed);
        result
    }

    pub fn observe_all_keys(&self, is_on: bool) {
        for (names, count) in self.shards.iter().zip(&self.counts) {
            let names = names.lock();
            count.store(names.len() as u32 | if is_on { ALL_KEYS } else { 0 }, Relaxed);
        }
    }

    /// Returns false if `client` watches the key already.
    pub fn watch(&self, database: Database, key: Key<'_>, client: &Arc<Handle>) -> bool {
        self.change(key, |observed| {
            let new = !observed
                .watchers
                .iter()
                .any(|(of, watcher)| *of == database && Arc::ptr_eq(watcher, client));
            observed.watchers.extend(new.then(|| (database, Arc::clone(client))));
            new
        })
    }

    pub fn unwatch(&self, key: Key<'_>, client: &Arc<Handle>) {
        self.change(key, |observed| observed.watchers.retain(|(_, watcher)| !Arc::ptr_eq(watcher, client)));
    }

    /// Breaks the watches on a key that has changed, and returns whether anyone may be waiting for it.
    pub fn signal(&self, database: Database, key: Key<'_>) -> bool {
        let names = self.shards[key.shard()].lock();
        let Some(observed) = names.get(key.name) else { return false };
        for (_, watcher) in observed.watchers.iter().filter(|(of, _)| *of == database) {
            watcher.watch_broken.store(true, Relaxed);
        }
        !observed.waiters.is_empty()
    }

    pub fn next_ticket(&self) -> u64 {
        self.tickets.fetch_add(1, Relaxed) + 1
    }

    pub fn enqueue(&self, engine: &Engine, waiter: &Arc<Waiter>) {
        for name in &waiter.wait.keys {
            self.change(engine.keyspace.key(name), |observed| {
                if observed.waiters.insert(waiter.ticket, Arc::clone(waiter)).is_none() {
                    observed.spanning += usize::from(waiter.spans_shards);
                    observed.on_any_change += usize::from(waiter.wait.on_any_change);
                }
            });
        }
        if waiter.spans_shards {
            self.count_spanning(engine, 1);
        }
    }

    pub fn dequeue(&self, engine: &Engine, waiter: &Waiter) {
        for name in &waiter.wait.keys {
            self.change(engine.keyspace.key(name), |observed| {
                if observed.waiters.remove(&waiter.ticket).is_some() {
                    observed.spanning -= usize::from(waiter.spans_shards);
                    observed.on_any_change -= usize::from(waiter.wait.on_any_change);
                }
            });
        }
        if waiter.spans_shards {
            self.count_spanning(engine, -1);
        }
    }

    fn count_spanning(&self, engine: &Engine, change: isize) {
        let mut count = self.spanning.lock();
        let before = *count;
        *count = before.wrapping_add_signed(change);
        // Every command reads the features, so their line is left alone where possible.
        if before == 0 || *count == 0 {
            engine.set_feature(Features::SPANNING, *count != 0);
        }
    }

    /// The first waiter for a key whose ticket comes after `ticket`, and that runs again now that the key holds `kind`.
    pub fn waiter_after(
        &self,
        database: Database,
        key: Key<'_>,
        kind: Option<Kind>,
        ticket: u64,
    ) -> Option<Arc<Waiter>> {
        let names = self.shards[key.shard()].lock();
        // Each pop that empties a queue comes here, and must not go through all who still wait for it.
        let observed = names.get(key.name).filter(|observed| kind.is_some() || observed.on_any_change > 0)?;
        let is_fed = |wait: &Wait| kind == Some(wait.kind) || wait.on_any_change;
        let mut later = observed.waiters.range(ticket + 1..).map(|(_, waiter)| waiter);
        later.find(|waiter| waiter.database == database && is_fed(&waiter.wait)).cloned()
    }

    /// Every observed name.
    pub fn names(&self) -> Vec<Box<[u8]>> {
        self.shards.iter().flat_map(|names| names.lock().keys().cloned().collect::<Vec<_>>()).collect()
    }

    /// The numbers of names that are watched, and that are waited for.
    pub fn count_names(&self) -> (usize, usize) {
        let count = |chosen: fn(&&Observed) -> bool| {
            self.shards.iter().map(|names| names.lock().values().filter(chosen).count()).sum()
        };
        (count(|name| !name.watchers.is_empty()), count(|name| !name.waiters.is_empty()))
    }

    pub fn owe(&self, database: Database, name: &[u8]) {
        self.owed.lock().insert((database, name.into()));
    }

    pub fn take_owed(&self) -> BTreeSet<(Database, Box<[u8]>)> {
        std::mem::take(&mut self.owed.lock())
    }
}
