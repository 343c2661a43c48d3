//! The store's time: the system's, plus an offset that tests can move.

use std::time::{Duration, SystemTime};

use crate::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Milliseconds since the Unix epoch. A key is alive through the millisecond of its deadline.
pub type Timestamp = u64;

#[derive(Default)]
pub struct Clock {
    offset: AtomicU64,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        let time = self.since_epoch();
        time.as_secs() * 1000 + u64::from(time.subsec_millis())
    }

    #[inline]
    pub fn since_epoch(&self) -> Duration {
        // A model must run the same way each time.
        let system = if cfg!(loom) {
            Duration::from_secs(1)
        } else {
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
        };
        system + Duration::from_millis(self.offset.load(Relaxed))
    }

    /// How far it has been advanced, in milliseconds.
    pub fn offset(&self) -> u64 {
        self.offset.load(Relaxed)
    }

    pub fn advance(&self, by: Duration) {
        const TEN_THOUSAND_YEARS: u64 = 10_000 * 365 * 86_400_000;
        let by = by.as_millis().min(TEN_THOUSAND_YEARS.into()) as u64;
        _ = self.offset.fetch_update(Relaxed, Relaxed, |offset| Some((offset + by).min(TEN_THOUSAND_YEARS)));
    }
}
