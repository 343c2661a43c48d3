//! How long commands take. Each thread keeps its own histograms, and they are added up when someone asks.

use std::sync::Arc;

use crate::client::Client;
use crate::commands::{Command, FAST, SKIP_SLOWLOG};
use crate::engine::Engine;
use crate::lock::Mutex;
use crate::settings::Id;

/// Each doubling of the time has `1 << FINE_BITS` buckets, so a percentile is at most an eighth too high.
const FINE_BITS: u32 = 3;
/// Enough for 18 minutes in nanoseconds. Longer calls count in the last one.
const BUCKETS: usize = 38 << FINE_BITS;

/// With a threshold below this many microseconds, the slow log has every command timed on its own.
const SHARED_LAP_MICROSECONDS: u64 = 1000;

const SLOW_LOG_THRESHOLD: Id = Id::of("slowlog-log-slower-than");
const SPIKE_THRESHOLD: Id = Id::of("latency-monitor-threshold");

#[derive(Clone)]
pub struct Histogram {
    pub nanoseconds: u64,
    counts: [u64; BUCKETS],
}

impl Histogram {
    const EMPTY: Self = Self { nanoseconds: 0, counts: [0; BUCKETS] };

    #[inline]
    fn add(&mut self, nanoseconds: u64, calls: u64) {
        let shift = (nanoseconds | 1 << FINE_BITS).ilog2() - FINE_BITS;
        let bucket = ((shift as usize) << FINE_BITS) + (nanoseconds >> shift) as usize;
        self.counts[bucket.min(BUCKETS - 1)] += calls;
        self.nanoseconds += nanoseconds * calls;
    }

    pub fn calls(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// For each bucket, its longest time in nanoseconds and the number of calls that took no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (u64, u64)> {
        self.counts.iter().enumerate().scan(0, |calls, (bucket, count)| {
            let shift = (bucket >> FINE_BITS).saturating_sub(1);
            *calls += count;
            Some(((((bucket - (shift << FINE_BITS)) as u64 + 1) << shift) - 1, *calls))
        })
    }

    /// In nanoseconds.
    pub fn percentile(&self, percent: f64) -> u64 {
        let rank = ((self.calls() as f64 * percent / 100.0).ceil() as u64).max(1);
        self.cumulative().find(|&(_, calls)| calls >= rank).map_or(0, |(time, _)| time)
    }
}

/// By command id.
#[derive(Clone, Default)]
pub struct Histograms(Vec<Option<Box<Histogram>>>);

impl Histograms {
    pub fn get(&self, command: &Command) -> Option<&Histogram> {
        self.0.get(command.id())?.as_deref()
    }

    #[inline]
    fn entry(&mut self, id: usize) -> &mut Histogram {
        if id >= self.0.len() {
            self.0.resize(id + 1, None);
        }
        self.0[id].get_or_insert_with(|| Box::new(Histogram::EMPTY))
    }

    fn add(&mut self, other: &Self) {
        for (id, part) in other.0.iter().enumerate().filter_map(|(id, part)| Some((id, part.as_ref()?))) {
            let sum = self.entry(id);
            sum.nanoseconds += part.nanoseconds;
            sum.counts.iter_mut().zip(part.counts).for_each(|(sum, count)| *sum += count);
        }
    }
}

#[derive(Default)]
pub struct Timings(Mutex<State>);

#[derive(Default)]
struct State {
    live: Vec<Arc<Mutex<Histograms>>>,
    /// What finished threads measured.
    finished: Histograms,
}

impl Timings {
    pub fn sums(&self) -> Histograms {
        let state = self.0.lock();
        let mut sums = state.finished.clone();
        state.live.iter().for_each(|part| sums.add(&part.lock()));
        sums
    }

    pub fn reset(&self) {
        let mut state = self.0.lock();
        state.finished = Histograms::default();
        state.live.iter().for_each(|part| *part.lock() = Histograms::default());
    }
}

/// One thread's means of recording times, which are all in nanoseconds.
pub struct Stopwatch {
    own: Arc<Mutex<Histograms>>,
    timings: Arc<Timings>,
}

impl Stopwatch {
    pub fn new(engine: &Engine) -> Self {
        let stopwatch = Self { own: Arc::default(), timings: Arc::clone(&engine.operations.timings) };
        stopwatch.timings.0.lock().live.push(Arc::clone(&stopwatch.own));
        stopwatch
    }

    /// Counts so many calls of each command, which took `each`.
    #[inline]
    pub fn record(&self, calls: impl Iterator<Item = (&'static Command, usize)>, each: u64) {
        let mut own = self.own.lock();
        calls.for_each(|(command, count)| own.entry(command.id()).add(each, count as u64));
    }

    /// Whether the settings ask for more than the average time of a run of short commands.
    #[inline]
    pub fn is_exact(engine: &Engine) -> bool {
        (engine.settings.number(SLOW_LOG_THRESHOLD) as u64) < SHARED_LAP_MICROSECONDS
            || engine.settings.is_on(SPIKE_THRESHOLD)
    }

    /// Whether [`Self::report`] may have a use for a call that took so long.
    #[inline]
    pub fn is_slow(engine: &Engine, time: u64) -> bool {
        time / 1000 >= (engine.settings.number(SLOW_LOG_THRESHOLD) as u64).min(SHARED_LAP_MICROSECONDS)
    }

    /// Tells the slow log and the latency monitor, if the time passes their thresholds.
    #[cold]
    pub fn report(client: &Client, command: &Command, arguments: &[&[u8]], time: u64) {
        let engine = client.engine();
        // A threshold of -1 is off, and as an unsigned number it is never reached.
        if time / 1000 >= engine.settings.number(SLOW_LOG_THRESHOLD) as u64 && !command.is(SKIP_SLOWLOG) {
            engine.operations.slow_log.lock().add(client, &super::redacted(command, arguments), time / 1000);
        }
        if (1..=time / 1_000_000).contains(&(engine.settings.number(SPIKE_THRESHOLD) as u64)) {
            let event = if command.is(FAST) { "fast-command" } else { "command" };
            engine.operations.spikes.lock().add(event, engine.clock.now() / 1000, time / 1_000_000);
        }
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let mut state = self.timings.0.lock();
        state.live.retain(|part| !Arc::ptr_eq(part, &self.own));
        state.finished.add(&self.own.lock());
    }
}

#[cfg(test)]
mod tests {
    use super::Histogram;

    #[test]
    fn a_percentile_is_at_most_an_eighth_above_the_time() {
        for time in (0..300).chain((8..39).flat_map(|power| [(1 << power) - 1, 1 << power, 3 << (power - 1)]))
        {
            let mut histogram = Histogram::EMPTY;
            histogram.add(time, 3);
            assert!((time..=time + time / 8).contains(&histogram.percentile(50.0)), "{time}");
        }
    }
}
