//! One transaction's effects in the form in which replicas get them: as a client would send them.

use crate::keyspace::Database;
use crate::reply::{Encoding, Protocol, Reply};

/// A thread writes it under its own locks, so that the feed's one lock is held only for a copy.
pub struct Outgoing {
    commands: Reply,
    count: usize,
    /// The databases of the first command and of the last.
    databases: (Database, Database),
}

impl Default for Outgoing {
    fn default() -> Self {
        Self { commands: Reply::new(Encoding::Resp, Protocol::Resp2), count: 0, databases: (0, 0) }
    }
}

impl Outgoing {
    #[inline]
    pub fn push(&mut self, database: Database, command: &[&[u8]]) {
        if self.count == 0 {
            self.databases.0 = database;
        } else if database != self.databases.1 {
            self.commands.buffer().extend(select(database));
        }
        (self.count, self.databases.1) = (self.count + 1, database);
        _ = self.commands.bulks(command);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub fn clear(&mut self) {
        self.commands.clear();
        self.count = 0;
    }

    /// Continues a stream whose commands go to the `selected` database, if that is known.
    #[inline]
    pub(super) fn write(&self, selected: Option<Database>, mut write: impl FnMut(&[u8])) -> Database {
        if selected != Some(self.databases.0) {
            write(&select(self.databases.0));
        }
        if self.count == 1 {
            write(self.commands.as_bytes());
        } else {
            [b"*1\r\n$5\r\nMULTI\r\n", self.commands.as_bytes(), b"*1\r\n$4\r\nEXEC\r\n"]
                .into_iter()
                .for_each(write);
        }
        self.databases.1
    }
}

#[cold]
fn select(database: Database) -> Vec<u8> {
    request(&["SELECT", itoa::Buffer::new().format(database)])
}

pub(super) fn request(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = Reply::new(Encoding::Resp, Protocol::Resp2);
    _ = request.bulks(words);
    std::mem::take(request.buffer())
}
