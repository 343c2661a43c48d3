//! What Python does while the engine is busy or waits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kermes::context::Door;
use kermes::engine::{Engine, Features};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::bell::Bell;
use crate::interpreter::{is_main_thread, take_interrupt};
use crate::line::Line;

/// It is imported ahead of time, because importing may run Python code, and with that any signal's handler.
pub fn signal_module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("_signal").map(Bound::unbind))?.bind(py))
}

/// For a call that keeps the interpreter's lock, except while it sleeps for the process that owns the store.
pub struct Detaching<'py>(pub Python<'py>);

impl Door for Detaching<'_> {
    fn while_busy(&mut self) -> bool {
        false
    }

    fn step_aside(&mut self, wait: &mut (dyn FnMut() + Send)) {
        self.0.detach(wait);
    }
}

/// For a call that has let go of the interpreter's lock, and may run a script.
pub struct Signals {
    bell: Arc<Bell>,
    engine: Arc<Engine>,
    looked: Option<Instant>,
    pub raised: Option<PyErr>,
}

impl Signals {
    pub fn new(line: &Line) -> Self {
        let engine = Arc::clone(line.pipe.session.store().engine());
        Self { bell: Arc::clone(&line.bell), engine, looked: None, raised: None }
    }

    /// A handler that used the store would wait for the locks of the script that it interrupts. So handlers are put
    /// off until the script ends, or until the store answers `BUSY` in place of waiting.
    fn look(&self, py: Python<'_>) -> PyResult<()> {
        if self.engine.features().intersects(Features::BUSY | Features::ATTACHED) {
            return py.check_signals();
        }
        let signal = signal_module(py)?;
        let handler = signal.call_method1(intern!(py, "getsignal"), (libc::SIGINT,))?;
        if handler.is(signal.getattr(intern!(py, "default_int_handler"))?) && take_interrupt(py) {
            return Err(PyKeyboardInterrupt::new_err(()));
        }
        Ok(())
    }
}

impl Door for Signals {
    fn while_busy(&mut self) -> bool {
        // Attaching can take a whole switch interval, for which the script stands still.
        const INTERVAL: Duration = Duration::from_millis(50);
        if self.raised.is_none() && self.looked.get_or_insert_with(Instant::now).elapsed() >= INTERVAL {
            // Any other thread would never come back from attaching at exit, and so never release its locks.
            if is_main_thread() {
                self.raised = Python::try_attach(|py| self.look(py).err()).flatten();
            }
            self.looked = None;
        }
        self.raised.is_some() || self.bell.is_cut()
    }
}
