//! The commands that take no lock: those that read strings, `DBSIZE`, and `KEYS` in a small database.
//!
//! They give up, having done nothing, at anything unusual: an expired key, a value that is an object, or a shard that
//! keeps changing. The command's handler then runs under the lock.

use super::Worker;
use crate::client::Client;
use crate::clock::Timestamp;
use crate::commands::{Args, Command, LockFree, StringView};
use crate::context::Workspace;
use crate::engine::{Engine, Features};
use crate::keyspace::{Database, Key, Scratch, Seen, Sequences};
use crate::reply::{Loans, Reply};
use crate::statistics::Counter;
use crate::text::glob_matcher;

/// How often a read starts because of writers, before it takes the lock.
const TRIES: usize = if cfg!(loom) { 1 } else { 8 };

/// The value that a read may answer with, or `None` if it needs the lock.
#[inline(always)]
#[allow(clippy::option_option)]
fn usable<'s>(seen: Seen<'s>, engine: &Engine, workspace: &mut Workspace) -> Option<Option<&'s [u8]>> {
    match seen {
        Seen::String(bytes, deadline)
            if deadline.is_none_or(|deadline| deadline >= workspace.now(engine)) =>
        {
            Some(Some(bytes))
        }
        Seen::Missing if !engine.features().contains(Features::NOTIFY_MISSES) => Some(None),
        _ => None,
    }
}

/// A read of several keys asks this last, so that none is shown alive beside a value written after its deadline.
#[inline]
fn is_ahead(engine: &Engine, earliest_deadline: Timestamp) -> bool {
    earliest_deadline == Timestamp::MAX || earliest_deadline >= engine.clock.now()
}

#[inline]
fn count_reads(workspace: &Workspace, command: &'static Command, calls: u64, hits: u64, misses: u64) {
    workspace.counters.add(Counter::Calls(command), calls);
    workspace.counters.add(Counter::Hits, hits);
    workspace.counters.add(Counter::Misses, misses);
}

impl Worker {
    /// Reads one string for `command`, which counts as called unless the result is `None`.
    #[inline(always)]
    fn read_string<R>(
        &mut self,
        command: &'static Command,
        database: Database,
        name: &[u8],
        tries: usize,
        answer: impl FnOnce(Option<&[u8]>) -> R,
    ) -> Option<R> {
        let Self { engine, participant, workspace, .. } = self;
        let key = engine.keyspace.key(name);
        engine.keyspace.reader(participant).read(database, key, tries, |seen| {
            let value = usable(seen, engine, workspace)?;
            workspace.counters.add(Counter::Calls(command), 1);
            workspace.counters.add(if value.is_some() { Counter::Hits } else { Counter::Misses }, 1);
            Some(answer(value))
        })
    }

    /// `GET` without a reply in between. `answer` runs with no lock held, and should only copy the value.
    ///
    /// `None` means that nothing was done, and the command has to be started in the usual way.
    #[inline(always)]
    pub fn try_get<R>(
        &mut self,
        client: &Client,
        name: &[u8],
        answer: impl FnOnce(Option<&[u8]>) -> R,
    ) -> Option<R> {
        if self.is_guarded(client) {
            return None;
        }
        let result = self.read_string(self.get, client.database, name, 1, answer);
        self.workspace.now = 0;
        result
    }

    /// Answers a pipeline's run of `GET`s with one pin and one admission.
    ///
    /// It stops before anything unusual, or once the replies have `enough` bytes, and returns how many it has answered.
    #[inline(never)]
    pub fn get_each<'a>(
        &mut self,
        client: &Client,
        keys: impl Iterator<Item = Key<'a>>,
        reply: &mut Reply,
        loans: &mut Loans,
        enough: usize,
    ) -> usize {
        if self.is_guarded(client) {
            return 0;
        }
        let Self { engine, participant, workspace, get, .. } = self;
        let (reader, mut answered, mut hits) = (engine.keyspace.reader(participant), 0, 0);
        for key in keys {
            let answer = |seen: Seen<'_>| {
                let value = usable(seen, engine, workspace)?;
                let long = value.filter(|value| loans.wants(value));
                match long.and_then(|long| reader.share(client.database, key, long)) {
                    Some(string) => loans.add(reply, string),
                    None => reply.bulk_or_null(value).ok()?,
                }
                Some(value.is_some())
            };
            let Some(is_hit) = reader.read(client.database, key, 1, answer) else { break };
            (answered, hits) = (answered + 1, hits + u64::from(is_hit));
            if reply.len() + loans.len() >= enough {
                break;
            }
        }
        count_reads(workspace, get, answered, hits, answered - hits);
        answered as usize
    }

    /// Returns whether the command has been answered.
    #[inline(never)]
    pub(super) fn read_without_lock(
        &mut self,
        client: &Client,
        command: &'static Command,
        arguments: &[&[u8]],
        reply: &mut Reply,
    ) -> bool {
        let start = reply.len();
        let answered = match command.lock_free {
            LockFree::View(view) => {
                self.read_view(client.database, view, Args::new(command, arguments), reply)
            }
            LockFree::Strings => {
                self.read_strings(command, client.database, &arguments[1..], reply).is_some()
            }
            LockFree::Count if client.database == 0 => self.count_keys(command, reply).is_some(),
            LockFree::Names => self.list_keys(command, client.database, arguments[1], reply).is_some(),
            LockFree::Count | LockFree::Never => false,
        };
        if !answered {
            reply.truncate(start);
        }
        answered
    }

    #[inline(always)]
    fn read_view(&mut self, database: Database, view: StringView, mut args: Args, reply: &mut Reply) -> bool {
        let (command, start) = (args.command(), reply.len());
        let Some(name) = args.next() else { return false };
        let Some(result) = self.read_string(command, database, name, TRIES, |value| view(value, args, reply))
        else {
            return false;
        };
        if let Err(error) = result {
            self.workspace.counters.add(Counter::Failed(command), 1);
            self.workspace.counters.add_error(&error);
            reply.truncate(start);
            _ = reply.error(&error);
        }
        true
    }

    #[inline(never)]
    fn count_keys(&self, command: &'static Command, reply: &mut Reply) -> Option<()> {
        let keys = self.engine.keyspace.count_first_keys()?;
        self.count(Counter::Calls(command), 1);
        reply.integer(keys).ok()
    }

    #[inline(never)]
    fn list_keys(
        &self,
        command: &'static Command,
        database: Database,
        pattern: &[u8],
        reply: &mut Reply,
    ) -> Option<()> {
        let (matches, place, mut count, mut earliest) =
            (glob_matcher(pattern), reply.defer(), 0, Timestamp::MAX);
        let is_whole = self.reader().visit_few(database, |name, deadline| {
            if matches(name) {
                (count, earliest) = (count + 1, earliest.min(deadline.unwrap_or(earliest)));
                _ = reply.bulk(name);
            }
        });
        (is_whole && is_ahead(&self.engine, earliest)).then(|| self.count(Counter::Calls(command), 1))?;
        reply.finish(place, Reply::array, count).ok()
    }

    #[inline(never)]
    fn read_strings(
        &mut self,
        command: &'static Command,
        database: Database,
        names: &[&[u8]],
        reply: &mut Reply,
    ) -> Option<()> {
        const AT_ONCE: usize = 16;
        let Self { engine, participant, workspace, .. } = self;
        let reader = engine.keyspace.reader(participant);
        let (mut sequences, mut scratch, mut hits) = (Sequences::default(), Scratch::default(), 0);
        let (mut earliest, mut keys) = (Timestamp::MAX, [None; AT_ONCE]);
        reply.array(names.len()).ok()?;
        for names in names.chunks(AT_ONCE) {
            let mut lookahead = reader.lookahead(database);
            for (key, name) in keys.iter_mut().zip(names) {
                *key = Some(engine.keyspace.key(name)).inspect(|&key| lookahead.add(key));
            }
            drop(lookahead);
            for &key in keys[..names.len()].iter().flatten() {
                let value = match reader.read_among(&mut sequences, database, key, &mut scratch) {
                    Seen::String(bytes, deadline) => {
                        earliest = earliest.min(deadline.unwrap_or(earliest));
                        Some(bytes)
                    }
                    other => usable(other, engine, workspace)?,
                };
                hits += u64::from(value.is_some());
                reply.bulk_or_null(value).ok()?;
            }
        }
        (is_ahead(engine, earliest) && reader.confirm(&sequences))
            .then(|| count_reads(workspace, command, 1, hits, names.len() as u64 - hits))
    }
}
