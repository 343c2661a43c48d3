//! A command's ACL categories, which follow from its flags and its group.

use super::{ADMIN, BLOCKING, Command, DANGEROUS, FAST, Group, PUBSUB, READ_ONLY, WRITE};

/// Without their `@`, in the order that Redis lists them.
pub const CATEGORIES: [&str; 22] = [
    "keyspace",
    "read",
    "write",
    "set",
    "sortedset",
    "list",
    "hash",
    "string",
    "array",
    "bitmap",
    "hyperloglog",
    "geo",
    "stream",
    "pubsub",
    "admin",
    "fast",
    "slow",
    "blocking",
    "dangerous",
    "connection",
    "transaction",
    "scripting",
];

impl Command {
    pub fn categories(&self) -> impl Iterator<Item = &'static str> {
        CATEGORIES.into_iter().filter(|category| self.is_in_category(category))
    }

    /// `category` is one of [`CATEGORIES`].
    pub fn is_in_category(&self, category: &str) -> bool {
        match category {
            "read" => self.is(READ_ONLY) && self.group != Group::Scripting,
            "write" => self.is(WRITE),
            "pubsub" => self.is(PUBSUB),
            "admin" => self.is(ADMIN) || matches!(self.name, "role" | "lastsave"),
            "fast" => self.is(FAST),
            "slow" => !self.is(FAST),
            "blocking" => self.is(BLOCKING),
            "dangerous" => self.is(ADMIN | DANGEROUS),
            subject => self.subjects().contains(&subject),
        }
    }

    fn subjects(&self) -> &'static [&'static str] {
        match (self.name.split('|').next().unwrap_or_default(), self.group) {
            _ if self.has_subcommands && self.arity == -2 => &[],
            ("sort" | "sort_ro", _) => &["set", "sortedset", "list"],
            ("command" | "wait" | "waitaof" | "asking" | "readonly" | "readwrite", _)
            | (_, Group::Connection) => &["connection"],
            ("dbsize" | "flushall" | "flushdb" | "swapdb" | "restore-asking", _) | (_, Group::Generic) => {
                &["keyspace"]
            }
            (_, Group::String) => &["string"],
            (_, Group::Bitmap) => &["bitmap"],
            (_, Group::List) => &["list"],
            (_, Group::Hash) => &["hash"],
            (_, Group::Set) => &["set"],
            (_, Group::SortedSet) => &["sortedset"],
            (_, Group::Geo) => &["geo"],
            (_, Group::HyperLogLog) => &["hyperloglog"],
            (_, Group::Stream) => &["stream"],
            (_, Group::Array) => &["array"],
            (_, Group::Transactions) => &["transaction"],
            (_, Group::Scripting) => &["scripting"],
            (_, Group::PubSub | Group::Server | Group::Cluster) => &[],
        }
    }
}

impl Group {
    /// As in `COMMAND DOCS`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Generic => "generic",
            Self::String => "string",
            Self::Bitmap => "bitmap",
            Self::List => "list",
            Self::Hash => "hash",
            Self::Set => "set",
            Self::SortedSet => "sorted-set",
            Self::Geo => "geo",
            Self::HyperLogLog => "hyperloglog",
            Self::Stream => "stream",
            Self::Array => "array",
            Self::Transactions => "transactions",
            Self::PubSub => "pubsub",
            Self::Scripting => "scripting",
            Self::Connection => "connection",
            Self::Server => "server",
            Self::Cluster => "cluster",
        }
    }
}
