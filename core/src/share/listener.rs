//! Accepting connections on a Unix socket, each onto a thread of its own.

use std::io::{self, Read};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::{greeting, host, stock};
use crate::engine::Engine;
use crate::fork::{self, Private, Socket};

/// Scripts run on these threads.
const STACK: usize = 8 << 20;

/// Dropping it stops the accepting, and removes the socket's file.
pub struct Listener {
    stop: Socket,
    thread: Option<JoinHandle<()>>,
    path: Option<PathBuf>,
}

impl Listener {
    /// For both stock clients and attaching processes. Only this user can enter the directory of `path`.
    pub fn for_store(engine: &Arc<Engine>, path: &Path) -> io::Result<Self> {
        let engine = Arc::clone(engine);
        let serve = move |first, socket| match first {
            greeting::MARK => host::serve(socket, &|_| Some(Arc::clone(&engine))),
            _ => stock::serve(&engine, socket, first),
        };
        Self::start(Private::open(|| UnixListener::bind(path))?, Some(path.to_owned()), Arc::new(serve))
    }

    /// `serve` gets a connection with its first byte.
    pub fn start(
        listener: Private<UnixListener>,
        path: Option<PathBuf>,
        serve: Arc<dyn Fn(u8, Socket) -> io::Result<()> + Send + Sync>,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (stop, stopped) = fork::socket_pair()?;
        let admit = move |socket: Socket| {
            let (serve, mut first) = (Arc::clone(&serve), [0]);
            socket.set_nonblocking(false)?;
            let converse = move || (&*socket).read_exact(&mut first).and_then(|()| serve(first[0], socket));
            thread::Builder::new().name("kermes-guest".into()).stack_size(STACK).spawn(converse)
        };
        let accept = move || {
            loop {
                let mut ready =
                    [PollFd::new(&*listener, PollFlags::IN), PollFd::new(&*stopped, PollFlags::IN)];
                _ = rustix::event::poll(&mut ready, None);
                if !ready[1].revents().is_empty() {
                    return;
                }
                if let Err(error) = Private::open(|| Ok(listener.accept()?.0)).and_then(&admit)
                    && error.kind() != io::ErrorKind::WouldBlock
                {
                    tracing::warn!("cannot accept a connection: {error}");
                    thread::sleep(Duration::from_millis(100));
                }
            }
        };
        let thread = thread::Builder::new().name("kermes-accept".into()).spawn(accept)?;
        Ok(Self { stop, thread: Some(thread), path })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if !self.stop.is_inherited() {
            self.path.as_ref().map(std::fs::remove_file);
            self.stop.hang_up();
            self.thread.take().map(JoinHandle::join);
        }
        // In a forked child there is no such thread to detach.
        std::mem::forget(self.thread.take());
    }
}
