//! Moving entries out of half-empty pages, so that the allocator can give those back or use them for other sizes.
//!
//! After mass deletion, or in a cache whose values have changed size, a few entries can hold on to many pages. Once much
//! has been freed, one walk over the keys adds up the bytes in each page, by the entries' addresses alone. If enough
//! lies idle, a second walk makes new copies of the entries in the emptiest pages.

use std::collections::HashMap;
use std::time::Duration;

use crate::client::Client;
use crate::context::Context;
use crate::keyspace::{Database, Keyspace, Plan, View, shard_of};
use crate::pace::Pace;
use crate::session::Worker;

/// mimalloc's page for small blocks, and the largest entry that is sure to lie in one.
const PAGE: usize = 64 << 10;
const LARGEST_ENTRY: usize = 8 << 10;
/// A page with fewer bytes of entries is worth emptying.
const SPARSE: usize = PAGE * 5 / 8;
/// Less waste than this, or than a sixteenth of the data, is left alone.
const LEAST_WASTE: usize = 2 << 20;
/// The most time for one turn of each walk. A store that keeps replacing its keys is counted again and again.
const COUNTING_TURN: Duration = Duration::from_millis(4);
const MOVING_TURN: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Compactor {
    /// What the keyspace had freed when the last count began.
    freed: usize,
    walk: Option<Walk>,
}

#[derive(Default)]
struct Walk {
    database: Database,
    first_hash: u64,
    is_moving: bool,
    /// The bytes of entries in each page.
    pages: HashMap<usize, usize, ahash::RandomState>,
}

fn least_waste(keyspace: &Keyspace) -> usize {
    LEAST_WASTE.max(keyspace.memory().0 / 16)
}

impl Compactor {
    /// Does a bounded piece of whatever is due.
    pub fn take_turn(&mut self, worker: &mut Worker, client: &mut Client) {
        let (engine, mut pace) = (worker.engine().clone(), Pace::new());
        let keyspace = &engine.keyspace;
        if self.walk.is_none() && keyspace.freed_bytes() >= self.freed + 4 * least_waste(keyspace) {
            (self.freed, self.walk) = (keyspace.freed_bytes(), Some(Walk::default()));
        }
        while let Some(walk) = &mut self.walk
            && pace.breathe() < if walk.is_moving { MOVING_TURN } else { COUNTING_TURN }
        {
            let plan = Plan::shard(shard_of(walk.first_hash));
            if worker.transact(client, plan, |cx| walk.step(cx)).is_none() {
                return;
            }
            if walk.database == keyspace.databases() {
                let moving = self.walk.take().filter(|walk| !walk.is_moving);
                self.walk = moving.and_then(|count| count.into_moving(least_waste(keyspace)));
                // What the moves free is no reason to count again.
                self.freed += self.walk.as_ref().map_or(0, |walk| walk.pages.values().sum());
            }
        }
    }
}

impl Walk {
    /// Goes through one segment.
    fn step(&mut self, cx: &mut Context) {
        let mut names: Vec<Box<[u8]>> = Vec::new();
        let next = cx.locked.visit_segment(self.database, self.first_hash, |view: View<'_>| {
            let (address, bytes) = view.allocation();
            if self.is_moving && self.pages.contains_key(&(address / PAGE)) && bytes <= LARGEST_ENTRY {
                names.push(view.name().into());
            } else if !self.is_moving && bytes <= LARGEST_ENTRY {
                *self.pages.entry(address / PAGE).or_default() += bytes;
            }
        });
        for name in &names {
            cx.locked.place(self.database, cx.engine.keyspace.key(name)).relocate(LARGEST_ENTRY);
        }
        self.first_hash = next.unwrap_or(0);
        self.database += usize::from(next.is_none());
    }

    fn into_moving(mut self, least_waste: usize) -> Option<Self> {
        self.pages.retain(|_, bytes| *bytes < SPARSE);
        let waste: usize = self.pages.values().map(|bytes| PAGE - bytes).sum();
        (waste >= least_waste).then(|| Self { is_moving: true, pages: self.pages, ..Self::default() })
    }
}
