//! The far end of an embedded connection's socket: bytes go in, commands run, and bytes come out.
//!
//! No method waits. When there is nothing to receive, [`Link::listen`] says what to wait for and how long.
//! Two threads may use a link at once, as a subscriber's do: whichever finds it occupied leaves its bytes
//! behind and rings the bell.

use std::mem;
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyBrokenPipeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bell::Bell;
use crate::cell::TryCell;
use crate::conversation::{self, Conversation};
use crate::engine::Engine;
use crate::line::Line;
use crate::loans::{Absence, Loans};
use crate::objects::Style;

/// How many seconds to wait before asking again for something that another thread has.
pub const RETRY: f64 = 0.001;

#[pyclass(frozen, module = "kermes._native")]
pub struct Link {
    engine: Py<Engine>,
    /// The connection's `socket_timeout`.
    timeout: Option<Duration>,
    /// Nothing detaches or runs Python code while it holds this lock.
    doorstep: Mutex<Doorstep>,
    state: TryCell<State>,
}

/// What any thread can reach, even while another is inside the link.
struct Doorstep {
    input: Vec<u8>,
    bell: Arc<Bell>,
    /// Those of lines that were left with the native methods. They end when the link does.
    abandoned: Vec<Arc<Bell>>,
    may_lend: bool,
}

struct State {
    line: Option<Box<Line>>,
    lent: Option<(Py<Loans>, usize)>,
    conversation: Conversation,
}

#[pymethods]
impl Link {
    #[new]
    fn new(engine: Py<Engine>, timeout: Option<f64>) -> PyResult<Self> {
        let timeout = timeout
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .filter(|time| !time.is_zero());
        let line = engine.get().connect(timeout)?;
        let bell = Arc::clone(&line.bell);
        Ok(Self {
            engine,
            timeout,
            doorstep: Mutex::new(Doorstep { input: Vec::new(), bell, abandoned: Vec::new(), may_lend: true }),
            state: TryCell::new(State {
                conversation: Conversation::default(),
                line: Some(line),
                lent: None,
            }),
        })
    }

    /// Runs as many commands as it can without waiting.
    fn send(&self, py: Python<'_>, data: &[u8]) -> PyResult<()> {
        let bell = self.bell()?;
        if bell.is_cut() {
            return Err(PyBrokenPipeError::new_err((libc::EPIPE, "Connection closed by the store")));
        }
        self.doorstep().input.extend_from_slice(data);
        let result = self.state.enter(py).map_or(Ok(()), |mut state| self.work(py, &mut state, &bell));
        bell.ring();
        result
    }

    /// At most `limit` bytes of replies, none if the link has ended, or `None` if there are none yet.
    fn receive<'py>(&self, py: Python<'py>, limit: usize) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let bell = self.bell()?;
        let Some(mut state) = self.state.enter(py) else { return Ok(None) };
        if !state.conversation.has_output() {
            bell.silence();
            self.work(py, &mut state, &bell)?;
        }
        let is_ready = state.conversation.has_output() || bell.is_cut();
        Ok(is_ready.then(|| state.conversation.take_output(limit, |bytes| PyBytes::new(py, bytes))))
    }

    /// The descriptor to wait on after `receive` has given `None`, and the most seconds to wait.
    fn listen(&self, py: Python<'_>) -> PyResult<(RawFd, f64)> {
        let (descriptor, has_rung) = self.bell()?.listen()?;
        let patience = match self.state.enter(py).as_deref() {
            Some(State { line: Some(_), .. }) if has_rung => 0.0,
            Some(State { line: Some(line), conversation, .. }) => conversation.patience(line),
            _ => RETRY,
        };
        Ok((descriptor, patience))
    }

    /// Ends any loan. If the line cannot come back, the link gets a new one and returns false: it needs a
    /// handshake.
    fn recall(&self, py: Python<'_>) -> PyResult<bool> {
        let bell = self.bell()?;
        let Some(mut state) = self.state.enter(py) else { return Ok(true) };
        let is_reserved = state.lent.as_ref().is_some_and(|(loans, place)| loans.get().is_reserved(*place));
        if bell.is_cut() || (!is_reserved && state.fetch(py, &bell)) {
            return Ok(true);
        }
        let Ok(line) = self.engine.get().connect(self.timeout) else { return Ok(true) };
        bell.abandon();
        let mut doorstep = self.doorstep();
        doorstep.abandoned.retain(|bell| !bell.has_rung());
        doorstep.abandoned.push(bell);
        doorstep.bell = Arc::clone(&line.bell);
        drop(doorstep);
        *state = State { conversation: Conversation::default(), line: Some(line), lent: None };
        Ok(false)
    }

    /// Whether it was made before a fork, so that the connection has to be made again.
    #[getter]
    fn is_inherited(&self) -> bool {
        !self.engine.get().origin().is_here()
    }

    /// Stops the link from lending its line, because a thread is always reading from it.
    fn keep(&self) {
        self.doorstep().may_lend = false;
    }

    fn close(&self, py: Python<'_>) {
        let Ok(bell) = self.bell() else { return };
        bell.cut();
        let abandoned = mem::take(&mut self.doorstep().abandoned);
        for bell in abandoned {
            bell.cut();
        }
        if let Some(mut state) = self.state.enter(py) {
            state.fetch(py, &bell);
            state.hang_up(py);
        }
    }
}

impl Link {
    /// Lends the line, if nothing is under way on it.
    pub fn lend(&self, loans: &Bound<'_, Loans>, style: Style) {
        let (Ok(bell), Some(mut state)) = (self.bell(), self.state.enter(loans.py())) else { return };
        let State { line: place, lent, conversation } = &mut *state;
        let Some(line) = place else { return };
        let is_wanted = |doorstep: &Doorstep| !doorstep.may_lend || !doorstep.input.is_empty();
        bell.silence();
        if is_wanted(&self.doorstep()) || !conversation.hand_over(line) || bell.is_cut() {
            return bell.ring();
        }
        line.style = style;
        *lent = loans.get().accept(loans.py(), place).map(|place| (loans.clone().unbind(), place));
    }

    fn work(&self, py: Python<'_>, state: &mut State, bell: &Arc<Bell>) -> PyResult<()> {
        state.fetch(py, bell);
        let State { line: Some(line), conversation, .. } = state else { return Ok(()) };
        let input = mem::take(&mut self.doorstep().input);
        let is_open = !bell.is_cut() && conversation.work(py, line, &input)?;
        if !is_open || bell.is_cut() {
            bell.cut();
            state.hang_up(py);
        }
        Ok(())
    }

    fn bell(&self) -> PyResult<Arc<Bell>> {
        self.engine.get().origin().check()?;
        Ok(Arc::clone(&self.doorstep().bell))
    }

    fn doorstep(&self) -> MutexGuard<'_, Doorstep> {
        self.doorstep.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Takes a lent line back. Returns false if a native call is using it.
    fn fetch(&mut self, py: Python<'_>, bell: &Arc<Bell>) -> bool {
        let Some((loans, place)) = &self.lent else { return true };
        match loans.get().give_back(py, *place, bell) {
            Ok(line) => self.line = Some(line),
            Err(Absence::InUse) => return false,
            Err(Absence::Gone) => bell.cut(),
        }
        self.lent = None;
        true
    }

    fn hang_up(&mut self, py: Python<'_>) {
        if let Some(line) = self.line.take() {
            conversation::end(py, line);
        }
    }
}
