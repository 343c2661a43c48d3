//! One connection of the server: its socket, its protocol state and its client.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::RawFd;
use std::sync::Arc;

use kermes::client::{Client, Origin};
use kermes::context::Door;
use kermes::engine::Engine;
use kermes::resp::{Connection, Scratch, Status, Turn};
use kermes::session::Worker;

use crate::courier::{Courier, Parcel, SHORT_READ};
use crate::stream::{Received, Stream};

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
    /// Its input for the next turn, if the courier has read it.
    pub parcel: Option<Parcel>,
    /// What the courier took and could not deliver. It goes before any later reply.
    pub returned: Vec<u8>,
    /// Its last read was too long for the courier.
    is_bulky: bool,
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
            parcel: None,
            returned: Vec::new(),
            is_bulky: false,
            refusal,
        }
    }

    /// A backlog of input is worked off first, so the kernel holds back a client that sends without end.
    fn wants_input(&self) -> bool {
        self.status != Status::Ready
    }

    /// The socket, if the courier may read it for the next turn.
    pub fn socket_to_fetch(&self) -> Option<RawFd> {
        self.stream
            .plain_descriptor()
            .filter(|_| self.wants_input() && !self.is_bulky && self.parcel.is_none())
    }

    /// Reads once, unless `parcel` has been read, and runs what has arrived. Returns whether there may be more to read.
    ///
    /// [`Self::write`] follows.
    pub fn take_turn(
        &mut self,
        news: News,
        parcel: Option<&Parcel>,
        bench: &mut Bench,
        door: &mut dyn Door,
    ) -> bool {
        let (mut input, mut is_readable) = (&[][..], news.is_readable);
        if let Some(Parcel { bytes, received }) = parcel {
            (input, is_readable) = (bytes, self.note(*received, news) || is_readable);
        } else if is_readable && self.wants_input() {
            let in_place = self.connection.read_in_place(|input| self.stream.append_to(input)).flatten();
            let received = in_place.unwrap_or_else(|| self.stream.read(&mut bench.buffer));
            (input, is_readable) = (&bench.buffer[..received.length], self.note(received, news));
            self.is_bulky |= in_place.is_some();
        }
        if let Some(refusal) = self.refusal.take_if(|_| !self.stream.is_handshaking()) {
            _ = self.stream.write(&[IoSlice::new(refusal.as_bytes())]);
            self.connection.stop_running();
        }
        let mut turn =
            Turn { worker: &mut bench.worker, client: &mut self.client, scratch: &mut bench.scratch, door };
        self.connection.advance(input, news.has_rung, &mut turn);
        self.is_held |= turn.worker.has_unsynced();
        is_readable
    }

    /// Returns whether there may be more to read.
    fn note(&mut self, received: Received, news: News) -> bool {
        self.is_bulky = received.length >= SHORT_READ;
        if received.has_ended {
            self.connection.end_input();
        }
        !received.has_ended && (received.may_have_more || news.has_hung_up)
    }

    /// Sends what may be sent, and notes what the connection needs next. A courier comes with its slot.
    pub fn write(&mut self, bench: &mut Bench, courier: Option<(&mut Courier, usize)>) {
        let (worker, scratch) = (&mut bench.worker, &mut bench.scratch);
        let mut turn = Turn { worker, client: &mut self.client, scratch, door: &mut () };
        if self.is_held {
            return self.connection.send(&mut turn, |_| Err(ErrorKind::WouldBlock.into()));
        }
        let may_stage = !self.needs_room && self.connection.may_send_late(turn.client);
        let mut courier = courier.zip(self.stream.plain_descriptor()).filter(|_| may_stage);
        let (stream, returned) = (&mut self.stream, &mut self.returned);
        self.connection.send(&mut turn, |slices| {
            send_returned(stream, returned)?;
            // A lone slice is the last of the turn.
            if let ([bytes], Some(((courier, slot), socket))) = (slices, &mut courier)
                && courier.stage(*slot, *socket, bytes)
            {
                return Ok(bytes.len());
            }
            stream.write(slices)
        });
        let flushed = send_returned(stream, returned).and_then(|()| stream.flush());
        let is_flushing = flushed.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.needs_room = is_flushing || self.connection.has_output();
        self.status = match self.connection.status(&self.client) {
            Status::Closed if is_flushing && !self.connection.is_aborted() => Status::Waiting,
            status => status,
        };
    }
}

#[inline]
fn send_returned(stream: &mut Stream, returned: &mut Vec<u8>) -> io::Result<()> {
    while !returned.is_empty() {
        let sent = stream.write(&[IoSlice::new(returned)])?;
        *returned = returned.split_off(sent);
    }
    Ok(())
}
