//! Counters that each thread keeps for itself, and that are added up when someone asks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Error;
use crate::commands::{self, Command};
use crate::lock::Mutex;

#[derive(Clone, Copy)]
pub enum Counter {
    Hits,
    Misses,
    /// Changes to keys.
    Changes,
    ExpiredKeys,
    ExpiredFields,
    EvictedKeys,
    Errors,
    EvictedScripts,
    Connections,
    RejectedConnections,
    InputBytes,
    OutputBytes,
    InputLimitDisconnections,
    OutputLimitDisconnections,
    Calls(&'static Command),
    /// Calls that ran and failed.
    Failed(&'static Command),
    /// Calls that were refused before they ran.
    Rejected(&'static Command),
}

const GENERAL_COUNTERS: usize = 14;
const COUNTERS_PER_COMMAND: usize = 3;
/// A fixed number, so that counting checks no length.
const COUNTERS: usize = GENERAL_COUNTERS + commands::COUNT * COUNTERS_PER_COMMAND;

impl Counter {
    #[inline(always)]
    fn index(self) -> usize {
        let of =
            |command: &Command, counter| GENERAL_COUNTERS + command.id() * COUNTERS_PER_COMMAND + counter;
        match self {
            Self::Hits => 0,
            Self::Misses => 1,
            Self::Changes => 2,
            Self::ExpiredKeys => 3,
            Self::ExpiredFields => 4,
            Self::EvictedKeys => 5,
            Self::Errors => 6,
            Self::EvictedScripts => 7,
            Self::Connections => 8,
            Self::RejectedConnections => 9,
            Self::InputBytes => 10,
            Self::OutputBytes => 11,
            Self::InputLimitDisconnections => 12,
            Self::OutputLimitDisconnections => 13,
            Self::Calls(command) => of(command, 0),
            Self::Failed(command) => of(command, 1),
            Self::Rejected(command) => of(command, 2),
        }
    }
}

/// One thread's counters. Only that thread writes them, so adding needs no locked instruction.
pub struct Counters {
    values: Arc<[AtomicU64; COUNTERS]>,
    statistics: Arc<Statistics>,
}

impl Counters {
    #[inline(always)]
    pub fn add(&self, counter: Counter, amount: u64) {
        let value = &self.values[counter.index()];
        value.store(value.load(Relaxed) + amount, Relaxed);
    }

    /// Counts an error reply, in all and by its code.
    #[cold]
    pub fn add_error(&self, error: &Error) {
        // Scripts can make up codes without end.
        const MOST_CODES: usize = 128;
        self.add(Counter::Errors, 1);
        let text = error.as_bytes();
        let code =
            text.iter().take(31).position(|&byte| byte == b' ').map_or(&b"ERR"[..], |end| &text[..end]);
        // It becomes the name of a field of `INFO`.
        let code: Vec<_> =
            code.iter().map(|byte| if b"#:\r\n".contains(byte) { b'_' } else { *byte }).collect();
        let errors = &mut self.statistics.0.lock().errors;
        if let Some(count) = errors.get_mut(&code) {
            *count += 1;
        } else if errors.len() < MOST_CODES {
            errors.insert(code, 1);
        }
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        let mut state = self.statistics.0.lock();
        state.live.retain(|values| !Arc::ptr_eq(values, &self.values));
        state.base.add(&self.values);
    }
}

/// The counters of a store, added up.
#[derive(Clone, Default)]
pub struct Sums(Vec<u64>);

impl Sums {
    pub fn get(&self, counter: Counter) -> u64 {
        self.0.get(counter.index()).copied().unwrap_or(0)
    }

    /// The calls of all commands.
    pub fn commands(&self) -> u64 {
        commands::all().iter().map(|command| self.get(Counter::Calls(command))).sum()
    }

    fn add(&mut self, values: &[AtomicU64; COUNTERS]) {
        self.0.resize(values.len(), 0);
        self.0.iter_mut().zip(values).for_each(|(sum, value)| *sum = sum.wrapping_add(value.load(Relaxed)));
    }
}

#[derive(Default)]
pub struct Statistics(Mutex<State>);

#[derive(Default)]
struct State {
    live: Vec<Arc<[AtomicU64; COUNTERS]>>,
    /// What finished threads counted, less everything before the last reset.
    base: Sums,
    errors: BTreeMap<Vec<u8>, u64>,
}

impl Statistics {
    pub fn register(self: &Arc<Self>) -> Counters {
        let values = Arc::new([const { AtomicU64::new(0) }; COUNTERS]);
        self.0.lock().live.push(Arc::clone(&values));
        Counters { values, statistics: Arc::clone(self) }
    }

    /// Counts something rare, on a thread that may have no counters.
    pub fn add_one(&self, counter: Counter) {
        let base = &mut self.0.lock().base.0;
        base.resize(COUNTERS, 0);
        base[counter.index()] = base[counter.index()].wrapping_add(1);
    }

    pub fn sums(&self) -> Sums {
        let state = self.0.lock();
        let mut sums = state.base.clone();
        state.live.iter().for_each(|values| sums.add(values));
        sums
    }

    /// The number of error replies with each code.
    pub fn errors(&self) -> BTreeMap<Vec<u8>, u64> {
        self.0.lock().errors.clone()
    }

    /// Starts again from zero. `Changes` goes on, because saving depends on it.
    pub fn reset(&self) {
        let mut state = self.0.lock();
        state.errors.clear();
        let mut live = Sums::default();
        state.live.iter().for_each(|values| live.add(values));
        let changes = state.base.get(Counter::Changes);
        live.0.resize(COUNTERS, 0);
        state.base.0 = live.0.iter().map(|sum| sum.wrapping_neg()).collect();
        state.base.0[Counter::Changes.index()] = changes;
    }
}
