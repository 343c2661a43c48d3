//! One connection of the server: its socket, its protocol state and its client.

use std::io::{ErrorKind, IoSlice};
use std::sync::Arc;

use kermes::client::{Client, Origin};
use kermes::context::Door;
use kermes::engine::Engine;
use kermes::resp::{Connection, Scratch, Status, Turn};
use kermes::session::Worker;

use crate::stream::Stream;

const READ_BYTES: usize = 64 << 10;
/// From this length, copying a value costs more than handing the kernel three pieces.
const LEAST_LOAN: usize = 16 << 10;

/// A connection on its way from the listener to an event loop.
pub struct Arrival {
    pub stream: Stream,
    pub origin: Origin,
    /// Its place under `maxclients`, which is the count of this `Arc`.
    pub seat: Arc<()>,
    /// The error to answer with, in place of serving it.
    pub refusal: Option<&'static str>,
}

/// What one thread needs to give any connection a turn.
pub struct Bench {
    pub worker: Worker,
    scratch: Scratch,
    buffer: Box<[u8]>,
}

impl Bench {
    pub fn new(engine: &Arc<Engine>) -> Self {
        Self {
            worker: Worker::new(engine),
            scratch: Scratch::new(engine, LEAST_LOAN),
            buffer: vec![0; READ_BYTES].into(),
        }
    }
}

/// What has happened to a connection since its last turn.
#[derive(Clone, Copy, Default)]
pub struct News {
    pub is_readable: bool,
    /// The end of the input follows what can be read, so even a short read must be followed by another.
    pub has_hung_up: bool,
    pub has_rung: bool,
}

pub struct Peer {
    // The client leaves the store, and gives up its seat, before its peer sees the socket close.
    pub client: Client,
    _seat: Arc<()>,
    pub stream: Stream,
    pub connection: Connection,
    pub status: Status,
    /// Whether bytes wait for room in the socket.
    pub needs_room: bool,
    /// Its replies wait until the writes that they acknowledge are on the disk.
    pub is_held: bool,
    refusal: Option<&'static str>,
}

impl Peer {
    pub fn new(engine: &Arc<Engine>, Arrival { stream, origin, seat, refusal }: Arrival) -> Self {
        let client = if refusal.is_some() { Client::internal(engine) } else { Client::new(engine) };
        _ = client.handle.profile.origin.set(origin);
        let connection = Connection::new(&client);
        Self {
            client,
            _seat: seat,
            stream,
            connection,
            status: Status::Waiting,
            needs_room: false,
            is_held: false,
            refusal,
        }
    }

    /// Reads once, runs what has arrived, and writes. Returns whether there may be more to read.
    pub fn take_turn(&mut self, news: News, bench: &mut Bench, door: &mut dyn Door) -> bool {
        let (mut length, mut is_readable) = (0, news.is_readable);
        // A backlog of input is worked off first, so the kernel holds back a client that sends without end.
        if is_readable && self.status != Status::Ready {
            let in_place = self.connection.read_in_place(|input| self.stream.append_to(input)).flatten();
            let received = in_place.unwrap_or_else(|| self.stream.read(&mut bench.buffer));
            length = received.length;
            is_readable = !received.has_ended && (received.may_have_more || news.has_hung_up);
            if received.has_ended {
                self.connection.end_input();
            }
        }
        if let Some(refusal) = self.refusal.take_if(|_| !self.stream.is_handshaking()) {
            _ = self.stream.write(&[IoSlice::new(refusal.as_bytes())]);
            self.connection.stop_running();
        }
        let mut turn =
            Turn { worker: &mut bench.worker, client: &mut self.client, scratch: &mut bench.scratch, door };
        self.connection.advance(&bench.buffer[..length], news.has_rung, &mut turn);
        self.is_held |= turn.worker.has_unsynced();
        self.write(bench);
        is_readable
    }

    /// Sends what may be sent, and notes what the connection needs next.
    pub fn write(&mut self, bench: &mut Bench) {
        let (worker, scratch) = (&mut bench.worker, &mut bench.scratch);
        let mut turn = Turn { worker, client: &mut self.client, scratch, door: &mut () };
        if self.is_held {
            return self.connection.send(&mut turn, |_| Err(ErrorKind::WouldBlock.into()));
        }
        self.connection.send(&mut turn, |slices| self.stream.write(slices));
        let is_flushing = self.stream.flush().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.needs_room = is_flushing || self.connection.has_output();
        self.status = match self.connection.status(&self.client) {
            Status::Closed if is_flushing && !self.connection.is_aborted() => Status::Waiting,
            status => status,
        };
    }
}
