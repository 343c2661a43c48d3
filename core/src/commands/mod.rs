//! Every command, written once: a row of the table and a handler, in a module for each family.
//!
//! The same row and handler serve every door, `EXEC`, scripts and replay. A handler runs with its keys locked. It
//! checks everything before it changes anything, because a change is not taken back when it returns an error.
#![allow(clippy::needless_pass_by_value, clippy::wildcard_imports)]

mod args;
mod category;
mod keys;
mod row;
mod table;

pub use args::{Args, Keyword, timeout_in_milliseconds, timeout_in_seconds};
pub use category::CATEGORIES;
pub use connection::listing::describe as describe_client;
pub use keys::*;
pub use row::*;
pub use server::info::info_text;
pub use table::{COUNT, all, find, resolve};

/// What a family needs: `use crate::commands::prelude::*`.
pub(crate) mod prelude {
    pub use super::args::*;
    pub use super::keys::*;
    pub use super::row::*;
    pub use crate::context::{Audience, Context};
    pub use crate::reply::Reply;
    pub use crate::settings::Class;
    pub use crate::{Error, Result};

    /// The reply to a `HELP` subcommand: `lines`, between a heading and the entry for `HELP` itself.
    pub fn help(command: &str, lines: &[&str], reply: &mut Reply) -> Result<()> {
        reply.array(lines.len() + 3)?;
        reply.status(format!("{command} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"))?;
        lines.iter().chain(&["HELP", "    Print this help."]).try_for_each(|line| reply.status(line))
    }
}

mod acl;
mod array;
mod bitmap;
mod cluster;
mod connection;
mod database;
mod dump;
mod elements;
mod expire;
mod generic;
mod geo;
mod hash;
mod hyperloglog;
mod list;
mod memory;
mod persistence;
mod pubsub;
mod replication;
mod script;
mod server;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod transaction;

const FAMILIES: &[(Group, &[Command])] = &[
    (Group::String, string::COMMANDS),
    (Group::Bitmap, bitmap::COMMANDS),
    (Group::Generic, generic::COMMANDS),
    (Group::Generic, expire::COMMANDS),
    (Group::Generic, sort::COMMANDS),
    (Group::Generic, dump::COMMANDS),
    (Group::List, list::COMMANDS),
    (Group::Hash, hash::COMMANDS),
    (Group::Set, set::COMMANDS),
    (Group::SortedSet, sorted_set::COMMANDS),
    (Group::Geo, geo::COMMANDS),
    (Group::HyperLogLog, hyperloglog::COMMANDS),
    (Group::Stream, stream::COMMANDS),
    (Group::Array, array::COMMANDS),
    (Group::Transactions, transaction::COMMANDS),
    (Group::PubSub, pubsub::COMMANDS),
    (Group::Connection, connection::COMMANDS),
    (Group::Connection, connection::client::COMMANDS),
    (Group::Server, server::COMMANDS),
    (Group::Server, server::config::COMMANDS),
    (Group::Server, server::introspection::COMMANDS),
    (Group::Server, server::hot_keys::COMMANDS),
    (Group::Server, server::latency::COMMANDS),
    (Group::Server, database::COMMANDS),
    (Group::Server, memory::COMMANDS),
    (Group::Server, dump::SERVER_COMMANDS),
    (Group::Scripting, script::COMMANDS),
    (Group::Scripting, script::FUNCTION_COMMANDS),
    (Group::Scripting, dump::FUNCTION_COMMANDS),
    (Group::Server, persistence::COMMANDS),
    (Group::Server, acl::COMMANDS),
    (Group::Server, replication::COMMANDS),
    (Group::Generic, replication::WAITING_COMMANDS),
    (Group::Cluster, cluster::COMMANDS),
];
