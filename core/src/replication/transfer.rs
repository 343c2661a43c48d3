//! Sending a snapshot to the replicas that cannot continue from the backlog.
//!
//! The snapshot and each replica's place in the stream are fixed at one instant, with every shard locked. The
//! snapshot is then made only as fast as its slowest replica takes it, and never touches the disk.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::feed::{Feed, Source, random_id};
use super::replica::{PIECE, Replica, Stage};
use super::seconds;
use crate::engine::{Engine, Features};
use crate::keyspace::Database;
use crate::persist;
use crate::settings::{ClientClass, Id};

/// How far the snapshot may run ahead of a replica.
const LEAD: usize = 16 * PIECE;
const PAUSE: Duration = Duration::from_millis(20);

fn waiting(feed: &Feed) -> impl Iterator<Item = &Replica> {
    feed.replicas.iter().filter(|replica| replica.stage == Stage::Waiting)
}

fn recipients(feed: &mut Feed) -> impl Iterator<Item = &mut Replica> {
    feed.replicas.iter_mut().filter(|replica| replica.stage == Stage::Snapshot)
}

/// Makes sure that a thread sees to the replicas that wait.
pub fn arrange(engine: &Arc<Engine>, feed: &mut Feed) {
    if feed.has_sender || waiting(feed).next().is_none() {
        return;
    }
    let shared = Arc::clone(engine);
    feed.has_sender = persist::spawn(engine, "kermes-transfer", move || serve(&shared)).is_ok();
    if !feed.has_sender {
        feed.drop_replicas(|replica| {
            (replica.stage == Stage::Waiting).then_some("no snapshot can be started")
        });
    }
}

fn serve(engine: &Engine) {
    let (replication, settings) = (&engine.replication, &engine.settings);
    loop {
        let mut feed = replication.feed.lock();
        let Some(waited) = waiting(&feed).map(|replica| replica.arrived.elapsed()).max() else {
            feed.has_sender = false;
            return;
        };
        let enough = settings.number(const { Id::of("repl-diskless-sync-max-replicas") }) as usize;
        let is_due = waited >= seconds(settings, const { Id::of("repl-diskless-sync-delay") })
            || (enough != 0 && waiting(&feed).count() >= enough);
        drop(feed);
        if is_due {
            send(engine);
        } else if !engine.persistence.rest(PAUSE) {
            return;
        }
    }
}

fn send(engine: &Engine) {
    let transfer = Transfer { engine, end_mark: random_id(), whole: RefCell::default() };
    let mut has_begun = false;
    let mut at_instant = || {
        has_begun = true;
        transfer.begin()
    };
    match persist::send(engine, &mut at_instant, &mut |bytes| transfer.write(bytes)) {
        Ok(()) => transfer.finish(),
        Err(error) => {
            tracing::warn!("A snapshot for replicas was given up: {error}");
            let failed = if has_begun { Stage::Snapshot } else { Stage::Waiting };
            let mut feed = engine.replication.feed.lock();
            feed.drop_replicas(|replica| (replica.stage == failed).then_some("its snapshot failed"));
        }
    }
}

struct Transfer<'a> {
    engine: &'a Engine,
    end_mark: String,
    /// The snapshot so far and its length, if some replica has to be told that length first.
    whole: RefCell<(Vec<Arc<[u8]>>, usize)>,
}

impl Transfer<'_> {
    /// Every shard is locked. Returns the database that the stream has selected.
    fn begin(&self) -> Database {
        let replication = &self.engine.replication;
        let (_applying, mut feed) = (replication.applying.lock(), replication.feed.lock());
        if !self.engine.features().contains(Features::REPLICA) {
            if feed.source == Source::None {
                let offset = feed.offset();
                feed.restart(Source::Own, random_id(), offset);
                self.engine.set_feature(Features::FEEDING, true);
            }
            feed.database = None;
        } else if feed.source == Source::None {
            feed.drop_replicas(|_| Some("this replica has lost its own place"));
        }
        let (answer, offset) = (format!("+FULLRESYNC {} {}\r\n", feed.id, feed.offset()), feed.offset());
        for replica in feed.replicas.iter_mut().filter(|replica| replica.stage == Stage::Waiting) {
            (replica.stage, replica.sent) = (Stage::Snapshot, offset);
            if replica.introduction.counts_offsets {
                replica.enqueue(answer.as_bytes().into());
            }
            if replica.introduction.takes_end_mark {
                replica.enqueue(format!("$EOF:{}\r\n", self.end_mark).as_bytes().into());
            }
        }
        feed.database.unwrap_or(0)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(PIECE).try_for_each(|piece| self.write_piece(piece.into()))
    }

    fn write_piece(&self, piece: Arc<[u8]>) -> io::Result<()> {
        let (replication, (pieces, length)) = (&self.engine.replication, &mut *self.whole.borrow_mut());
        let mut feed = replication.feed.lock();
        while recipients(&mut feed).any(|replica| replica.queued_bytes > LEAD) {
            // Whoever waits may be the very thread that has to make room.
            if self.engine.persistence.is_awaited() {
                return Err(io::Error::other("the store is saving or closing"));
            }
            feed = replication.room.wait(feed, Some(PAUSE));
        }
        *length += piece.len();
        let needs_length =
            |replica: &Replica| replica.stage == Stage::Snapshot && !replica.introduction.takes_end_mark;
        if (1..*length).contains(&self.engine.settings.output_limit(ClientClass::Replica).hard) {
            let reason = "without `capa eof`, its snapshot has to fit client-output-buffer-limit";
            feed.drop_replicas(|replica| needs_length(replica).then_some(reason));
        }
        if recipients(&mut feed).next().is_none() {
            return Err(io::Error::other("no replica is left"));
        }
        for replica in recipients(&mut feed).filter(|replica| replica.introduction.takes_end_mark) {
            replica.enqueue(Arc::clone(&piece));
        }
        if feed.replicas.iter().any(needs_length) {
            pieces.push(piece);
        }
        Ok(())
    }

    fn finish(&self) {
        let (pieces, length) = &*self.whole.borrow();
        for replica in recipients(&mut self.engine.replication.feed.lock()) {
            if replica.introduction.takes_end_mark {
                replica.enqueue(self.end_mark.as_bytes().into());
                replica.stage = Stage::Loading;
            } else {
                replica.enqueue(format!("${length}\r\n").as_bytes().into());
                for piece in pieces {
                    replica.enqueue(Arc::clone(piece));
                }
                replica.stage = Stage::Online;
            }
        }
    }
}
