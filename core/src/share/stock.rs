//! Serving a stock Redis client, on a thread of its own.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::guests::Guests;
use crate::Store;
use crate::engine::{Engine, Features};
use crate::fork::{self, Socket};
use crate::resp::{Pipe, Status};

const PAUSE: Duration = Duration::from_millis(1);

pub fn serve(engine: &Arc<Engine>, socket: Socket, first: u8) -> io::Result<()> {
    let (socket, (bell, ear)) = (Arc::new(socket), fork::socket_pair()?);
    [&*socket, &bell, &ear].iter().try_for_each(|socket| socket.set_nonblocking(true))?;
    let visit = Guests::admit(engine, &socket, bell)
        .inspect_err(|_| _ = (&**socket).write(b"-ERR max number of clients reached\r\n"))?;
    while engine.features() & (Features::LOADING | Features::ATTACHED) == Features::LOADING
        && !engine.sharing.has_ended()
    {
        std::thread::sleep(PAUSE);
    }
    let mut pipe = Pipe::new(Store::borrowed(engine).session());
    pipe.session.mailbox().set_waker(Some(Arc::clone(&visit.guest).into()));
    let (mut input, mut length, mut input_events) = (vec![first; 64 << 10], 1, PollFlags::IN);
    while !engine.sharing.has_ended() {
        let status =
            pipe.exchange(&input[..std::mem::take(&mut length)], &mut (), |bytes| (&**socket).write(bytes));
        let limit = match status {
            Status::Closed => break,
            Status::Ready => continue,
            Status::Stalled => Some(PAUSE),
            Status::Waiting => {
                pipe.deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()))
            }
        };
        let writes = if pipe.connection.has_output() { PollFlags::OUT } else { PollFlags::empty() };
        let mut ready = [PollFd::new(&**socket, input_events | writes), PollFd::new(&*ear, PollFlags::IN)];
        _ = rustix::event::poll(&mut ready, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref());
        if !ready[1].revents().is_empty() {
            _ = (&*ear).read(&mut input);
        }
        match (&**socket).read(&mut input) {
            Ok(count @ 1..) => length = count,
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => {
                pipe.connection.end_input();
                input_events = PollFlags::empty();
            }
        }
    }
    pipe.session.unpop();
    Ok(())
}
