//! Puts what was read from a file into a store that nobody uses yet.

use std::sync::Arc;
use std::time::Duration;

use super::rdb::{self, Invalid, Item, Limits, Record};
use crate::client::{Client, Modes};
use crate::clock::Timestamp;
use crate::effects::{Effect, Effects};
use crate::engine::Engine;
use crate::keyspace::{Content, Database, Participant, Plan};
use crate::reply::{self, Encoding, Protocol, Reply};
use crate::script::Policy;
use crate::session::{Outcome, Worker};
use crate::settings::Settings;
use crate::types::set::SetLimits;
use crate::{Error, commands};

pub fn limits(settings: &Settings) -> Limits {
    let set = SetLimits { integers: settings.set_max_intset_entries(), packed: settings.set_limits() };
    Limits { hash: settings.hash_limits(), set, sorted_set: settings.sorted_set_limits() }
}

const PATIENCE: Duration = Duration::from_secs(1);
const BATCH: usize = 64;
const LONGEST_BATCHED: usize = 256;

/// Strings of one database.
#[derive(Default)]
struct Batch {
    database: Database,
    /// The length of each key and value in `bytes`, and the deadline.
    strings: Vec<(usize, usize, Option<Timestamp>)>,
    bytes: Vec<u8>,
}

impl Batch {
    fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut rest = self.bytes.as_slice();
        self.strings.iter().filter_map(move |&(key, value, deadline)| {
            let (key, value) = (rest.split_off(..key)?, Content::Bytes(rest.split_off(..value)?));
            Some(Record { database: self.database, key, deadline, value })
        })
    }
}

/// One thread's means of loading.
pub struct Loader<'a> {
    engine: &'a Engine,
    participant: Participant,
    worker: Worker,
    client: Client,
    reply: Reply,
}

impl Drop for Loader<'_> {
    fn drop(&mut self) {
        self.engine.keyspace.expect_nothing();
    }
}

impl<'a> Loader<'a> {
    pub fn new(engine: &'a Arc<Engine>) -> Self {
        let mut client = Client::internal(engine);
        client.modes.insert(Modes::REPLAYING);
        let reply = Reply::new(Encoding::Packed, Protocol::Resp3);
        Self { engine, participant: engine.keyspace.register(), worker: Worker::new(engine), client, reply }
    }

    /// Loads the items that `read` passes on. Short strings wait in batches, whose places are fetched together.
    pub fn load_all(
        &mut self,
        read: impl FnOnce(&mut dyn FnMut(Item) -> rdb::Result<()>) -> rdb::Result<()>,
    ) -> rdb::Result<()> {
        let mut batch = Batch::default();
        read(&mut |item| match item {
            Item::Key(Record { database, key, deadline, value: Content::Bytes(value) })
                if key.len() + value.len() <= LONGEST_BATCHED
                    && database < self.engine.keyspace.databases() =>
            {
                if batch.strings.len() == BATCH || batch.database != database {
                    self.insert_batch(&mut batch)?;
                    batch.database = database;
                }
                batch.bytes.extend_from_slice(key);
                batch.bytes.extend_from_slice(value);
                batch.strings.push((key.len(), value.len(), deadline));
                Ok(())
            }
            item => self.load(item),
        })?;
        self.insert_batch(&mut batch)
    }

    fn insert_batch(&mut self, batch: &mut Batch) -> rdb::Result<()> {
        let (keyspace, database) = (&self.engine.keyspace, batch.database);
        keyspace.reader(&self.participant).prefetch(database, batch.records().map(|it| keyspace.key(it.key)));
        batch.records().try_for_each(|record| self.insert(record))?;
        batch.strings.clear();
        batch.bytes.clear();
        Ok(())
    }

    pub fn load(&mut self, item: Item) -> rdb::Result<()> {
        match item {
            Item::Key(record) => self.insert(record),
            Item::Size { database, keys } if self.check_database(database).is_ok() => {
                self.engine.keyspace.expect(database, keys);
                Ok(())
            }
            Item::Size { .. } | Item::Property(..) => Ok(()),
            Item::Library(code) => match self.engine.scripts.load_libraries(&[code], Policy::Append, true) {
                Ok(_) => Ok(()),
                Err(error) => Err(Invalid::Unsupported(format!("a library of functions fails: {error}"))),
            },
        }
    }

    fn insert(&mut self, Record { database, key: name, deadline, value }: Record) -> rdb::Result<()> {
        let keyspace = &self.engine.keyspace;
        self.check_database(database).map_err(|error| {
            Invalid::Unsupported(format!("key {:?} cannot be loaded: {error}", String::from_utf8_lossy(name)))
        })?;
        let (key, mut locked) = (keyspace.key(name), keyspace.begin(&self.participant));
        while !(locked.try_shard(key.shard()) || locked.acquire(Plan::shard(key.shard()), PATIENCE)) {}
        let mut place = locked.place(database, key);
        if place.view().is_some() {
            return Err(Invalid::Malformed("a key is repeated"));
        }
        place.set(value, deadline);
        Ok(())
    }

    fn check_database(&self, database: Database) -> Result<(), Error> {
        let databases = self.engine.keyspace.databases();
        if database < databases {
            return Ok(());
        }
        Err(Error::from_text(format!("ERR database {database} is in use, but `databases` is {databases}")))
    }

    /// Repeats one transaction's effects.
    pub fn replay(&mut self, mut effects: &[u8]) -> Result<(), Error> {
        let (mut arguments, mut time) = (Vec::new(), 0);
        while !effects.is_empty() {
            match Effects::read(&mut effects, &mut arguments)
                .ok_or(Error::new("ERR it does not hold whole commands"))?
            {
                Effect::Time(logged) => time = logged,
                Effect::Command(database) => {
                    self.check_database(database)?;
                    self.client.database = database;
                    self.worker.set_time(time);
                    self.run(&arguments)?;
                }
            }
        }
        Ok(())
    }

    pub fn run(&mut self, arguments: &[&[u8]]) -> Result<(), Error> {
        let command = commands::resolve(arguments)?;
        if !command.may_be_replayed() {
            return Err(Error::from_text(format!("ERR '{}' has no place in a log", command.name)));
        }
        self.reply.clear();
        loop {
            match self.worker.start(&mut self.client, command, arguments, &mut self.reply, &mut ()) {
                Outcome::Done => break,
                Outcome::Stalled => {}
                Outcome::Blocked => return Err(Error::new("ERR the command blocks")),
            }
        }
        match self.reply.reader().next() {
            Some(reply::Item::Error(text)) => Err(Error::from_text(text)),
            _ => Ok(()),
        }
    }
}
