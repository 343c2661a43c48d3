//! `ACL LOG`: the latest refusals, with repeats counted together.

use std::collections::VecDeque;

use super::Scene;
use crate::Result;
use crate::clock::Timestamp;
use crate::reply::Reply;

/// An event repeats one of this many latest entries, if that is no older than `REPEAT_MILLISECONDS`.
const REPEAT_ENTRIES: usize = 10;
const REPEAT_MILLISECONDS: u64 = 60_000;
/// No more of a name is kept, since a client that may do nothing chooses it.
const LONGEST_NAME: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Login,
    Command,
    Key,
    Channel,
}

/// Each reason's word in the log and in `INFO`.
const REASONS: [(&str, &str); 4] =
    [("auth", "auth"), ("command", "cmd"), ("key", "key"), ("channel", "channel")];

#[derive(PartialEq, Eq)]
pub(super) struct Event {
    reason: Reason,
    scene: Scene,
    object: Vec<u8>,
    user: Vec<u8>,
}

impl Event {
    pub fn new(reason: Reason, scene: Scene, object: &[u8], user: &[u8]) -> Self {
        let kept = |name: &[u8]| name[..name.len().min(LONGEST_NAME)].to_vec();
        Self { reason, scene, object: kept(object), user: kept(user) }
    }
}

struct Entry {
    event: Event,
    id: u64,
    count: u64,
    client: String,
    created: Timestamp,
    updated: Timestamp,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: u64,
    totals: [u64; REASONS.len()],
}

impl Log {
    pub(super) fn add(&mut self, event: Event, client: &str, now: Timestamp, longest: usize) {
        self.totals[event.reason as usize] += 1;
        let is_repeated =
            |entry: &Entry| entry.event == event && now.abs_diff(entry.updated) <= REPEAT_MILLISECONDS;
        let place = self.entries.iter().take(REPEAT_ENTRIES).position(is_repeated);
        let (id, count, created) = match place.and_then(|place| self.entries.remove(place)) {
            Some(earlier) => (earlier.id, earlier.count + 1, earlier.created),
            None => (self.next_id, 1, now),
        };
        self.next_id = self.next_id.max(id + 1);
        self.entries.push_front(Entry { event, id, count, client: client.into(), created, updated: now });
        self.entries.truncate(longest);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// The number of refusals for each reason, as `INFO` names it.
    pub fn totals(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        REASONS.into_iter().map(|(_, name)| name).zip(self.totals)
    }

    pub fn reset_totals(&mut self) {
        self.totals.fill(0);
    }

    /// The latest `count` entries.
    pub fn show(&self, count: usize, now: Timestamp, reply: &mut Reply) -> Result<()> {
        reply.array(self.entries.len().min(count))?;
        for entry in self.entries.iter().take(count) {
            let Event { reason, scene, object, user } = &entry.event;
            let scene = match scene {
                Scene::TopLevel => "toplevel",
                Scene::Transaction => "multi",
                Scene::Script => "lua",
            };
            reply.map(10)?;
            reply.bulk("count").and(reply.integer(entry.count))?;
            reply.bulk("reason").and(reply.bulk(REASONS[*reason as usize].0))?;
            reply.bulk("context").and(reply.bulk(scene))?;
            reply.bulk("object").and(reply.bulk(object))?;
            reply.bulk("username").and(reply.bulk(user))?;
            reply.bulk("age-seconds").and(reply.double(now.saturating_sub(entry.updated) as f64 / 1000.0))?;
            reply.bulk("client-info").and(reply.bulk(&entry.client))?;
            reply.bulk("entry-id").and(reply.integer(entry.id))?;
            reply.bulk("timestamp-created").and(reply.integer(entry.created))?;
            reply.bulk("timestamp-last-updated").and(reply.integer(entry.updated))?;
        }
        Ok(())
    }
}
