//! The commands for the deadlines of fields. They are logged with absolute times and the fields that they changed.

use super::options::{Condition, Expiry, Options, counted_fields, field_deadline};
use super::{Names, Open, log_with, removed};
use crate::commands::expire::Unit;
use crate::commands::prelude::*;
use crate::context::Fields;
use crate::types::Hash;

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;

/// Changes the deadlines of fields one by one, and then reports them together.
struct Update<'a> {
    action: Action,
    changed: Names<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Nothing,
    Persist,
    Expire(i64),
    /// The new deadline has passed.
    Remove,
}

impl<'a> Update<'a> {
    fn new(hash: &mut Open, expiry: Expiry) -> Self {
        let action = match expiry {
            Expiry::Keep => Action::Nothing,
            Expiry::Persist => Action::Persist,
            Expiry::At(deadline) if hash.changes().is_past(deadline as u64) => Action::Remove,
            Expiry::At(deadline) => Action::Expire(deadline),
        };
        Self { action, changed: Names::new() }
    }

    /// Changes a field that had the deadline `old`, and returns Redis's code for the outcome.
    fn apply(&mut self, hash: &mut Hash, name: &'a [u8], old: Option<i64>) -> i64 {
        match self.action {
            Action::Nothing => return 0,
            Action::Persist if old.is_none() => return NO_DEADLINE,
            Action::Persist => hash.set_deadline(name, None),
            Action::Expire(deadline) => hash.set_deadline(name, Some(deadline)),
            Action::Remove => _ = hash.remove(name),
        }
        self.changed.push(name);
        if self.action == Action::Remove { 2 } else { 1 }
    }

    /// Replies with the outcome for each of `names`.
    fn apply_each(
        &mut self,
        hash: &mut Hash,
        names: &[&'a [u8]],
        allows: impl Fn(Option<i64>) -> bool,
        reply: &mut Reply,
    ) -> Result<()> {
        reply.array(names.len())?;
        names.iter().try_for_each(|name| {
            reply.integer(match hash.field(name).map(|field| field.deadline) {
                None => NO_FIELD,
                Some(old) if allows(old) => self.apply(hash, name, old),
                Some(_) => 0,
            })
        })
    }

    fn report(&self, hash: &mut Open, key: &[u8]) -> Result<()> {
        let (names, mut count) = (self.changed.iter().copied(), itoa::Buffer::new());
        let count = count.format(names.len()).as_bytes();
        match self.action {
            _ if self.changed.is_empty() => {}
            Action::Nothing => {}
            Action::Remove => removed(hash, key, &self.changed),
            Action::Persist => {
                hash.changed_fields("hpersist", names);
                log_with(hash, &[b"HPERSIST", key, b"FIELDS", count], &self.changed);
            }
            Action::Expire(deadline) => {
                hash.changed_fields("hexpire", names);
                let mut time = itoa::Buffer::new();
                log_with(
                    hash,
                    &[b"HPEXPIREAT", key, time.format(deadline).as_bytes(), b"FIELDS", count],
                    &self.changed,
                );
            }
        }
        Ok(())
    }
}

pub fn hexpire(cx: &mut Context, mut args: Args, reply: &mut Reply, unit: Unit) -> Result<()> {
    let (key, now) = (args.bytes()?, cx.now() as i64);
    let mut hash = cx.write_hash(key, args.rest())?;
    let (deadline, (condition, names)) = (field_deadline(unit, &mut args, now)?, Condition::parse(args)?);
    hash.expect_deadlines();
    let mut update = Update::new(&mut hash, Expiry::At(deadline));
    update.apply_each(&mut hash, names, |old| condition.allows(old, deadline), reply)?;
    update.report(&mut hash, key)
}

pub fn hpersist(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.bytes()?;
    let mut hash = cx.write_hash(key, args.rest())?;
    let mut update = Update::new(&mut hash, Expiry::Persist);
    update.apply_each(&mut hash, counted_fields(args)?, |_| true, reply)?;
    update.report(&mut hash, key)
}

pub fn hgetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, now) = (args.bytes()?, cx.now() as i64);
    let mut hash = cx.write_hash(key, args.rest())?;
    let options = Options::parse(args, false, now)?;
    if options.expiry.is_some() {
        hash.expect_deadlines();
    }
    let mut update = Update::new(&mut hash, options.expiry.unwrap_or(Expiry::Keep));
    reply.array(options.fields.len())?;
    for name in options.fields {
        let field = hash.field(name);
        reply.bulk_or_null(field.map(|field| field.value))?;
        if let Some(old) = field.map(|field| field.deadline) {
            update.apply(&mut hash, name, old);
        }
    }
    update.report(&mut hash, key)
}

pub fn hsetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, limits) = (args.bytes()?, cx.settings().hash_limits());
    let options = Options::parse(args, true, cx.now() as i64)?;
    let pairs = options.fields.as_chunks().0;
    let names = || pairs.iter().map(|&[name, _]| name);
    let mut hash = cx.write_hash(key, options.fields)?;
    if options.must_exist.is_some_and(|must_exist| names().any(|name| hash.get(name).is_some() != must_exist))
    {
        return reply.integer(0);
    }
    hash.expect(pairs.len(), limits);
    let insert = if options.expiry.is_some() { Hash::insert_keeping_deadline } else { Hash::insert };
    for [name, value] in pairs {
        insert(&mut hash, name, value, limits);
    }
    hash.changed_fields("hset", names());
    if let Some(expiry @ Expiry::At(_)) = options.expiry {
        log_with(&mut hash, &[b"HSET", key], options.fields);
        hash.expect_deadlines();
        let mut update = Update::new(&mut hash, expiry);
        // The event names a repeated field each time, even if the first time removed it.
        for name in names() {
            update.apply(&mut hash, name, None);
        }
        update.report(&mut hash, key)?;
    }
    reply.integer(1)
}

pub fn httl(cx: &mut Context, mut args: Args, reply: &mut Reply, unit: Unit) -> Result<()> {
    let now = cx.now() as i64;
    let (hash, names) = (cx.read_hash(args.bytes()?, Fields::Named(args.rest()))?, counted_fields(args)?);
    reply.array(names.len())?;
    names.iter().try_for_each(|name| {
        reply.integer(match hash.and_then(|hash| hash.field(name)) {
            None => NO_FIELD,
            Some(field) => field.deadline.map_or(NO_DEADLINE, |deadline| unit.rounded_up(deadline, now)),
        })
    })
}
