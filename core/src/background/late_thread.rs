//! A thread that starts a moment later, if it is still wanted then.
//!
//! Starting and ending a thread is most of the cost of a store that one test uses and drops. So one thread for the
//! whole process starts the others, and itself ends when none is waiting.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::fork::Process;
use crate::lock::Mutex;

const DELAY: Duration = Duration::from_millis(50);

type Waiting = Vec<Weak<Mutex<State>>>;

/// With the process in which the starter runs. A forked child may find this locked for ever, so only the starter
/// waits for it.
static WAITING: std::sync::Mutex<Option<(Process, Waiting)>> = std::sync::Mutex::new(None);

static MAY_WAIT: AtomicBool = AtomicBool::new(false);

/// Until this is called, each thread starts at once. The starter outlives the last store by a moment, which a C
/// program's leak checker would report, so only Python asks for it.
pub fn start_threads_late() {
    MAY_WAIT.store(true, Relaxed);
}

pub struct LateThread(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    work: Option<Box<dyn FnOnce() + Send>>,
    thread: Option<JoinHandle<()>>,
}

impl LateThread {
    pub fn new(work: Box<dyn FnOnce() + Send>) -> Self {
        let state = Arc::new(Mutex::new(State { work: Some(work), thread: None }));
        assert!((MAY_WAIT.load(Relaxed) && enlist(&state)) || start(&state), "a thread can be started");
        Self(state)
    }

    /// Waits for the work to end, or drops it if it has not begun.
    pub fn join(self) {
        let State { thread, .. } = std::mem::take(&mut *self.0.lock());
        thread.map(JoinHandle::join);
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    thread::Builder::new().name("kermes".into()).spawn(work).ok()
}

fn enlist(state: &Arc<Mutex<State>>) -> bool {
    let Ok(mut waiting) = WAITING.try_lock() else { return false };
    if !waiting.as_ref().is_some_and(|(process, _)| process.is_current()) {
        *waiting = spawn(start_others).map(|_| (Process::current(), Vec::new()));
    }
    waiting.as_mut().map(|(_, waiting)| waiting.push(Arc::downgrade(state))).is_some()
}

fn start(state: &Arc<Mutex<State>>) -> bool {
    let (shared, mut state) = (Arc::clone(state), state.lock());
    if state.work.is_some() {
        state.thread = spawn(move || {
            let work = shared.lock().work.take();
            if let Some(work) = work {
                work();
            }
        });
    }
    state.work.is_none() || state.thread.is_some()
}

fn start_others() {
    // Those for which the system had no thread stay for another try.
    let mut due = Waiting::new();
    loop {
        thread::sleep(DELAY);
        let Ok(mut waiting) = WAITING.lock() else { return };
        due.extend(waiting.iter_mut().flat_map(|(_, waiting)| waiting.drain(..)));
        if due.is_empty() {
            *waiting = None;
            return;
        }
        drop(waiting);
        due.retain(|state| state.upgrade().is_some_and(|state| !start(&state)));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::LateThread;

    #[test]
    fn every_thread_that_is_kept_starts_and_joining_frees_any_work() {
        super::start_threads_late();
        let (sender, receiver) = mpsc::channel();
        let late = |number: usize| {
            let sender = sender.clone();
            LateThread::new(Box::new(move || _ = sender.send(number)))
        };
        for round in 0..3 {
            let kept = late(round);
            late(usize::MAX).join();
            while receiver.recv_timeout(Duration::from_mins(1)).unwrap() != round {}
            kept.join();
            std::thread::sleep(super::DELAY * round as u32);
        }
        drop(sender);
        assert!(receiver.iter().all(|number| number == usize::MAX));
    }
}
