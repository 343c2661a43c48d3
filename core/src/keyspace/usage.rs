//! When each key was last used: the stamp in its entry.
//!
//! A stamp is stored only when it changes, so readers of a hot key leave its cache line shared.

use std::sync::atomic as plain;

use crate::clock::Timestamp;
use crate::sync::atomic::{AtomicU32, Ordering::Relaxed};

const TICK_MILLISECONDS: u64 = 100;

/// A coarse clock, which the background thread winds.
#[derive(Default)]
pub struct Usage {
    tick: plain::AtomicU32,
}

impl Usage {
    pub fn set_time(&self, now: Timestamp) {
        self.tick.store((now / TICK_MILLISECONDS) as u32, Relaxed);
    }

    /// The stamp of a new key.
    #[inline(always)]
    pub fn fresh(&self) -> u32 {
        self.tick.load(Relaxed)
    }

    #[inline(always)]
    pub fn touch(&self, stamp: &AtomicU32) {
        let tick = self.fresh();
        if stamp.load(Relaxed) != tick {
            stamp.store(tick, Relaxed);
        }
    }

    /// The stamp that `RESTORE` gives a key.
    pub fn restored(&self, idle_seconds: Option<u64>, _frequency: Option<u8>) -> u32 {
        let ticks = idle_seconds.unwrap_or(0).saturating_mul(1000 / TICK_MILLISECONDS);
        self.fresh().wrapping_sub(ticks.min(1 << 30) as u32)
    }

    pub fn idle_milliseconds(&self, stamp: u32) -> u64 {
        (self.fresh().wrapping_sub(stamp) as i32).max(0) as u64 * TICK_MILLISECONDS
    }
}
