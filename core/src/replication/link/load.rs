//! A full resynchronisation.
//!
//! The snapshot is loaded beside the store, which goes on answering from its earlier data. Only when all of it has
//! arrived, passed its checksum and reached the store's directory do the two change places, in one transaction.

use std::sync::Arc;

use super::Fault;
use super::wire::Wire;
use crate::context::Context;
use crate::engine::Engine;
use crate::keyspace::Database;
use crate::persist::{self, Extent, Replacement, StorageError};
use crate::replication::feed::Source;
use crate::replication::role::with_gate;
use crate::script::Policy;

impl From<StorageError> for Fault {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Unsupported { .. } => Self::Lasting(error.to_string()),
            _ => Self::Passing(error.to_string()),
        }
    }
}

pub fn resynchronise(engine: &Arc<Engine>, wire: &mut Wire, id: &str, offset: u64) -> Result<(), Fault> {
    let (replication, link, started) = (&engine.replication, wire.link, wire.last_heard);
    replication.feed.lock().drop_replicas(|_| Some("this store is being resynchronised"));
    let header = wire.line()?;
    let extent = match header.strip_prefix('$').map(|rest| (rest.strip_prefix("EOF:"), rest.parse())) {
        Some((Some(mark), _)) => Extent::UpTo(mark.as_bytes()),
        Some((None, Ok(length))) => Extent::Length(length),
        _ => return Err(Fault::Passing(format!("the primary sent {header} in place of a snapshot"))),
    };
    let mut aside = Arc::new(engine.sibling());
    let database = persist::receive(&aside, wire, extent)?;
    let aside = Arc::get_mut(&mut aside).expect("the loader has let go of it");

    wire.keep_alive_during(|| {
        let mut replacement = Replacement::prepare(engine, aside)?;
        let install = |cx: &mut Context| {
            cx.locked.reach_all();
            let _applying = replication.applying.lock();
            link.check()?;
            replacement.commit()?;
            let mut feed = replication.feed.lock();
            feed.restart(Source::Primary, id.into(), offset);
            feed.database = Some(database);
            drop(feed);
            swap(cx, aside).inspect_err(|_| super::lose_place(engine))
        };
        with_gate(engine, install).unwrap_or(Err(Fault::Lasting("the store refuses all commands".into())))
    })?;
    link.status.lock().current_at = Some(started);
    Ok(())
}

fn swap(cx: &mut Context, aside: &mut Engine) -> Result<(), Fault> {
    let databases: std::ops::Range<Database> = 0..cx.engine.keyspace.databases();
    // A key changes if it is there before or after.
    let signal = |cx: &mut Context| databases.clone().for_each(|database| cx.signal_database(database));
    signal(cx);
    cx.locked.replace_with(&mut aside.keyspace);
    signal(cx);
    cx.changes.count_change();
    let sources = aside.scripts.library_sources();
    if sources.is_empty() && cx.engine.scripts.library_sources().is_empty() {
        return Ok(());
    }
    let sources: Vec<_> = sources.iter().map(Vec::as_slice).collect();
    let loaded = cx.engine.scripts.load_libraries(&sources, Policy::Flush, true);
    loaded.map(drop).map_err(|error| Fault::Lasting(format!("the primary's functions fail: {error}")))
}
