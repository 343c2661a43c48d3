//! When, or how often, each key is used: the stamp in its entry.
//!
//! A stamp is a reading of a coarse clock, or under an LFU policy a minute and a logarithmic counter. A read stores it only
//! when it changes, so readers of a hot key leave its cache line shared. Racing updates may lose one another.

use std::sync::atomic as plain;

use crate::clock::Timestamp;
use crate::settings::{EvictionPolicy, Settings};
use crate::sync::atomic::{AtomicU32, Ordering::Relaxed};

const TICK_MILLISECONDS: u64 = 100;
/// A new key's counter, which keeps it from being evicted before it has had a chance.
const FIRST_FREQUENCY: u8 = 5;

/// Reads and writes count as uses.
const RECENCY: u8 = 0;
/// Only writes do.
const MODIFICATION: u8 = 1;
const FREQUENCY: u8 = 2;

/// Set for good once a use may need more than storing the tick.
const CAREFUL: u64 = 1 << 63;

#[derive(Default)]
pub struct Usage {
    /// The tick, which the background thread winds, and [`CAREFUL`].
    clock: plain::AtomicU64,
    minute: plain::AtomicU32,
    measure: plain::AtomicU8,
    is_limited: plain::AtomicBool,
    log_factor: plain::AtomicU32,
    decay_minutes: plain::AtomicU32,
}

impl Usage {
    pub fn set_time(&self, now: Timestamp) {
        // Only eviction needs less than a second, and each new tick makes reads write to their entries again.
        let now = if self.is_limited.load(Relaxed) { now } else { now - now % 1000 };
        let tick = (now / TICK_MILLISECONDS) as u32;
        // Lifting the limit must not turn the clock back.
        _ = self.clock.try_update(Relaxed, Relaxed, |clock| {
            ((clock as u32).wrapping_sub(tick) >= 10).then_some(clock & CAREFUL | u64::from(tick))
        });
        self.minute.store((now / 60_000) as u32, Relaxed);
    }

    pub fn apply(&self, settings: &Settings) {
        let measure = match settings.maxmemory_policy() {
            EvictionPolicy::VolatileLfu | EvictionPolicy::AllKeysLfu => FREQUENCY,
            EvictionPolicy::VolatileLrm | EvictionPolicy::AllKeysLrm => MODIFICATION,
            _ => RECENCY,
        };
        self.measure.store(measure, Relaxed);
        if measure != RECENCY {
            self.take_care();
        }
        self.is_limited.store(settings.maxmemory() != 0, Relaxed);
        self.log_factor.store(settings.lfu_log_factor(), Relaxed);
        self.decay_minutes.store(settings.lfu_decay_time(), Relaxed);
    }

    /// From now on, [`Self::touch`] asks whether a use counts.
    pub fn take_care(&self) {
        self.clock.fetch_or(CAREFUL, Relaxed);
    }

    #[inline]
    fn tick(&self) -> u32 {
        self.clock.load(Relaxed) as u32
    }

    #[inline]
    pub fn counts_frequency(&self) -> bool {
        self.measure.load(Relaxed) == FREQUENCY
    }

    /// The stamp of a new key.
    #[inline]
    pub fn fresh(&self) -> u32 {
        if self.counts_frequency() { self.with_frequency(FIRST_FREQUENCY) } else { self.tick() }
    }

    fn with_frequency(&self, frequency: u8) -> u32 {
        self.minute.load(Relaxed) << 8 | u32::from(frequency)
    }

    /// The stamp of a key that comes with its past. Only the figure that the policy measures counts.
    pub fn restored(&self, idle_seconds: Option<u64>, frequency: Option<u8>) -> u32 {
        if self.counts_frequency() {
            return self.with_frequency(frequency.unwrap_or(FIRST_FREQUENCY));
        }
        let ticks = idle_seconds.unwrap_or(0).saturating_mul(1000 / TICK_MILLISECONDS).min(i32::MAX as u64);
        self.fresh().wrapping_sub(ticks as u32)
    }

    /// Records a use. A writer dirties the line anyway, so it does not look first.
    #[inline(always)]
    pub fn touch(&self, stamp: &AtomicU32, writing: bool, counts: impl FnOnce() -> bool) {
        let clock = self.clock.load(Relaxed);
        if writing || stamp.load(Relaxed) != clock as u32 {
            if clock & CAREFUL == 0 {
                return stamp.store(clock as u32, Relaxed);
            }
            std::hint::cold_path();
            if counts() {
                self.touch_with_care(stamp, writing);
            }
        }
    }

    #[inline(never)]
    fn touch_with_care(&self, stamp: &AtomicU32, writing: bool) {
        match self.measure.load(Relaxed) {
            FREQUENCY => self.count_use(stamp),
            MODIFICATION if !writing => {}
            _ => stamp.store(self.tick(), Relaxed),
        }
    }

    fn count_use(&self, stamp: &AtomicU32) {
        let old = stamp.load(Relaxed);
        let frequency = self.frequency(old);
        let odds =
            u64::from(frequency.saturating_sub(FIRST_FREQUENCY)) * u64::from(self.log_factor.load(Relaxed));
        let new = self.with_frequency(frequency.saturating_add(u8::from(fastrand::u64(..=odds) == 0)));
        if new != old {
            stamp.store(new, Relaxed);
        }
    }

    /// The counter, less one for each `lfu-decay-time` minutes without a use.
    pub fn frequency(&self, stamp: u32) -> u8 {
        let minutes = self.with_frequency(u8::MAX).wrapping_sub(stamp) >> 8;
        let decay = minutes.checked_div(self.decay_minutes.load(Relaxed)).unwrap_or(0);
        (stamp as u8).saturating_sub(decay.min(255) as u8)
    }

    pub fn idle_milliseconds(&self, stamp: u32) -> u64 {
        u64::from(self.tick().wrapping_sub(stamp)) * TICK_MILLISECONDS
    }

    /// How little a key is used: higher for a better one to evict.
    pub fn disuse(&self, stamp: u32) -> u64 {
        if self.counts_frequency() {
            u64::from(u8::MAX - self.frequency(stamp))
        } else {
            self.idle_milliseconds(stamp)
        }
    }
}
