//! A session, and running one command on it natively.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use kermes::Store;
use kermes::client::Origin;
use kermes::commands::{ADMIN, Command, Group, WHILE_SUBSCRIBED};
use kermes::context::Door;
use kermes::reply::{Encoding, Protocol, Reply};
use kermes::resp::Pipe;
use kermes::session::Outcome;
use pyo3::prelude::*;

use crate::bell::Bell;
use crate::doors::{Detaching, Signals};
use crate::fork::Unforked;
use crate::interpreter::Object;
use crate::loans::Loan;
use crate::objects::{Objects, Scalar, Shape, Style};
use crate::words::{Recording, Slices};

/// How long a command waits for a lock with the interpreter's lock held. After that Python does the waiting.
const PATIENCE: Duration = Duration::from_micros(200);

pub struct Line {
    pub pipe: Unforked<Pipe>,
    pub reply: Reply,
    pub style: Style,
    /// It rings for anything that the native path would not notice, such as being killed.
    pub bell: Arc<Bell>,
    /// Whether another process owned the store at the last call.
    pub is_remote: bool,
    /// The words of a call to that process.
    copy: Recording,
}

/// What became of a native call.
pub enum Attempt<'py> {
    /// The result, or `None` with an exception raised.
    Made(Option<Object<'py>>),
    /// Nothing was done.
    Declined,
}

impl Line {
    pub fn new(store: &Store, timeout: Option<Duration>) -> Box<Self> {
        let (mut session, bell) = (store.session(), Arc::<Bell>::default());
        session.set_patience(PATIENCE);
        if let Some(timeout) = timeout {
            session.set_owner_timeout(timeout);
        }
        let handle = &session.client().handle;
        // `CLIENT KILL` picks its victims by address, so each line has one of its own.
        let (address, local_address) = (format!("embedded:{}", handle.id), "embedded:0".into());
        let origin =
            Origin { address, local_address, descriptor: -1, is_unix: false, is_local: true, thread: 0 };
        _ = handle.profile.origin.set(origin);
        session.mailbox().set_waker(Some(Arc::clone(&bell).into()));
        let reply = Reply::new(Encoding::Packed, Protocol::Resp2);
        let (pipe, is_remote) = (Unforked::new(Pipe::new(session)), !store.is_owner());
        Box::new(Self { pipe, reply, style: Style::default(), bell, is_remote, copy: Recording::default() })
    }

    #[inline(always)]
    pub fn is_usable(&self) -> bool {
        !self.bell.has_rung() && self.pipe.origin.is_here()
    }

    /// Lets other threads run during `work`, and Ctrl-C stop a script in it.
    pub fn detached<R: Send>(
        &mut self,
        py: Python<'_>,
        work: impl Send + FnOnce(&mut Self, &mut dyn Door) -> R,
    ) -> PyResult<R> {
        let mut signals = Signals::new(self);
        let result = py.detach(|| work(self, &mut signals));
        signals.raised.map_or(Ok(result), Err)
    }

    /// Returns whether `reply` holds the command's result. If not, nothing was done.
    #[inline(always)]
    fn start(&mut self, command: &'static Command, words: &[&[u8]], door: &mut dyn Door) -> bool {
        self.reply.clear();
        match self.pipe.session.start_with(command, words, &mut self.reply, door) {
            Outcome::Done => true,
            Outcome::Stalled => false,
            Outcome::Blocked => !self.give_up(door),
        }
    }

    #[cold]
    fn give_up(&mut self, door: &mut dyn Door) -> bool {
        door.waiting(|| self.pipe.session.give_up(&mut self.reply))
    }

    /// Other threads run during a wait for the owner, and could change a list that the words came from.
    fn start_remote(&mut self, py: Python<'_>, command: &'static Command, words: &[&[u8]]) -> bool {
        let (mut copy, mut slices) = (mem::take(&mut self.copy), Slices::new());
        let place = copy.add(words);
        copy.read(&place, &mut slices);
        let is_done = self.start(command, &slices, &mut Detaching(py));
        drop(slices);
        copy.clear();
        (self.copy, self.is_remote) = (copy, !self.pipe.session.store().is_owner());
        is_done
    }
}

/// Runs a command, unless it would have to wait. An error reply is raised.
#[inline(always)]
pub fn run<'py>(
    py: Python<'py>,
    mut loan: Loan<'_>,
    command: &'static Command,
    words: &[&[u8]],
    shape: Shape,
    raw: bool,
) -> Attempt<'py> {
    let line = loan.line();
    let is_done = if may_take_long(command) | line.is_remote {
        match run_aside(py, line, command, words) {
            Some(is_done) => is_done,
            None => return Attempt::Made(None),
        }
    } else {
        line.start(command, words, &mut ())
    };
    if !is_done {
        return Attempt::Declined;
    }
    let style = if raw { line.style.undecoded() } else { line.style };
    if line.reply.reader().next_array().is_none()
        && let Some(item) = line.reply.reader().next()
        && let Scalar::Made(object) = style.scalar(py, item, shape)
    {
        if line.reply.len() > 1 << 20 {
            line.reply.clear();
        }
        return Attempt::Made(object);
    }
    Attempt::Made(read_reply(py, loan, style, |objects| objects.result(shape)))
}

/// Runs a command that may let other threads in.
#[inline(never)]
fn run_aside(py: Python<'_>, line: &mut Line, command: &'static Command, words: &[&[u8]]) -> Option<bool> {
    if !may_take_long(command) {
        return Some(line.start_remote(py, command, words));
    }
    crate::interpreter::raised(py, line.detached(py, |line, door| line.start(command, words, door)))
}

/// Gives the line back before `read` makes objects: that can run finalizers, which may want the line
/// themselves.
#[inline(never)]
pub fn read_reply<'py, R>(
    py: Python<'py>,
    mut loan: Loan<'_>,
    style: Style,
    read: impl FnOnce(&mut Objects<'_, 'py>) -> R,
) -> R {
    let line = loan.line();
    let empty = line.reply.like();
    let mut reply = mem::replace(&mut line.reply, empty);
    let slot = loan.end();
    let result = read(&mut Objects::new(py, reply.reader(), style));
    if let Some(Some(line)) = slot.enter(py).as_deref_mut() {
        reply.clear();
        mem::swap(line.reply.buffer(), reply.buffer());
    }
    result
}

#[inline(always)]
pub fn may_take_long(command: &Command) -> bool {
    command.group == Group::Scripting || command.is(ADMIN)
}

/// Whether a command has to go to a connection that the pool has handed out: it may change what the connection is or
/// whether it can be lent, or it waits for the network.
pub fn needs_connection(command: &Command) -> bool {
    match command.name {
        "ping" | "echo" | "client|id" | "client|getname" => false,
        "acl|setuser" | "acl|deluser" | "acl|load" | "config|set" | "monitor" | "shutdown" | "sync"
        | "psync" | "replconf" | "readonly" | "readwrite" | "asking" | "migrate" => true,
        _ => matches!(command.group, Group::Connection | Group::Transactions) || command.is(WHILE_SUBSCRIBED),
    }
}
