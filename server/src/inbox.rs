//! How other threads reach an event loop: with new connections, with the bells of its clients, and to stop it.

use std::sync::Arc;
use std::task::Wake;

use parking_lot::Mutex;

use crate::peer::Arrival;

#[derive(Default)]
pub struct Mail {
    pub arrivals: Vec<Arrival>,
    /// The slots of the clients whose mailboxes have rung.
    pub rung: Vec<usize>,
    pub must_stop: bool,
}

#[derive(Default)]
struct State {
    mail: Mail,
    has_mail: bool,
    /// Waking costs a system call, and a loop that is awake looks here anyway before it sleeps.
    is_asleep: bool,
}

pub struct Inbox {
    state: Mutex<State>,
    waker: mio::Waker,
}

impl Inbox {
    pub fn new(waker: mio::Waker) -> Self {
        Self { state: Mutex::default(), waker }
    }

    pub fn post(&self, write: impl FnOnce(&mut Mail)) {
        let mut state = self.state.lock();
        write(&mut state.mail);
        state.has_mail = true;
        if std::mem::take(&mut state.is_asleep) {
            drop(state);
            self.waker.wake().expect("an event loop can be woken");
        }
    }

    /// Returns false if there is mail. Otherwise the next post wakes the loop.
    pub fn may_sleep(&self) -> bool {
        let mut state = self.state.lock();
        state.is_asleep = !state.has_mail;
        state.is_asleep
    }

    /// Call it on waking.
    pub fn take(&self) -> Option<Mail> {
        let mut state = self.state.lock();
        state.is_asleep = false;
        std::mem::take(&mut state.has_mail).then(|| std::mem::take(&mut state.mail))
    }
}

/// The waker of one client's mailbox.
pub struct Bell {
    pub inbox: Arc<Inbox>,
    pub slot: usize,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.inbox.post(|mail| mail.rung.push(self.slot));
    }
}
