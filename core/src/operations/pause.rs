//! `CLIENT PAUSE`: holding back writes, or all commands, for a while.

use std::time::{Duration, Instant};

use crate::client::{Client, Modes};
use crate::commands::{Command, MAY_REPLICATE, RUNS_QUEUE, WRITE};
use crate::engine::{Engine, Features};
use crate::lock::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Writes,
    All,
}

/// `Features::PAUSED` changes only under this lock. The first to ask after the end clears it.
#[derive(Default)]
pub struct Pause(Mutex<Option<(Scope, Instant)>>);

impl Pause {
    /// A second pause can only widen and lengthen the first.
    pub fn start(engine: &Engine, scope: Scope, length: Duration) {
        const A_CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
        let (now, mut pause) = (Instant::now(), engine.operations.pause.0.lock());
        let (old_scope, old_end) = pause.filter(|&(_, end)| end > now).unwrap_or((scope, now));
        *pause = Some((scope.max(old_scope), old_end.max(now + length.min(A_CENTURY))));
        engine.set_feature(Features::PAUSED, true);
    }

    pub fn end(engine: &Engine) {
        let mut pause = engine.operations.pause.0.lock();
        *pause = None;
        engine.set_feature(Features::PAUSED, false);
    }

    /// The pause in force, and how long it has left.
    pub fn current(engine: &Engine) -> Option<(Scope, Duration)> {
        if !engine.features().contains(Features::PAUSED) {
            return None;
        }
        let (now, mut pause) = (Instant::now(), engine.operations.pause.0.lock());
        if pause.take_if(|&mut (_, end)| end <= now).is_some() {
            engine.set_feature(Features::PAUSED, false);
        }
        pause.map(|(scope, end)| (scope, end - now))
    }

    /// How much longer `command` has to wait, if it has to.
    pub fn holds_back(client: &Client, command: &Command, arguments: &[&[u8]]) -> Option<Duration> {
        let (scope, left) = Self::current(client.engine())?;
        let writes = |command: &Command, arguments: &[&[u8]]| {
            command.is(WRITE | MAY_REPLICATE)
                && !client.engine().scripts.declares_no_writes(command, arguments)
        };
        let mut is_held = scope == Scope::All || writes(command, arguments);
        if command.is(RUNS_QUEUE) {
            client.queue.for_each(|command, arguments| is_held |= writes(command, arguments));
        }
        (is_held && !client.modes.contains(Modes::REPLAYING)).then_some(left)
    }
}
