//! The longest wait for replies, with and without the moments when the machine itself stood still.
//!
//! A hypervisor may stop a virtual core for many milliseconds. Linux counts that as stolen time, in hundredths of a
//! second and a little late, so a window is disturbed if the count rose in it or in the next. A load generator that
//! oversleeps has been stopped too, and adds to the count.

use std::time::{Duration, Instant};

use crate::Result;

const WINDOW: Duration = Duration::from_millis(8);
/// The longest that the load generator asks to sleep.
pub const NAP: Duration = Duration::from_millis(1);

pub struct Waits {
    /// Each window's longest wait, and the count at its start.
    windows: Vec<(Duration, u64)>,
    began: Instant,
    last_look: Instant,
    oversleeps: u64,
}

fn stolen_time() -> Result<u64> {
    let report = std::fs::read_to_string("/proc/stat")?;
    Ok(report.split_whitespace().nth(8).ok_or("/proc/stat has no stolen time")?.parse()?)
}

impl Waits {
    pub fn new() -> Result<Self> {
        let (windows, now) = (vec![(Duration::ZERO, stolen_time()?)], Instant::now());
        Ok(Self { windows, began: now, last_look: now, oversleeps: 0 })
    }

    /// The generator calls this in each of its rounds.
    pub fn look(&mut self) -> Instant {
        let now = Instant::now();
        self.oversleeps += u64::from(now - std::mem::replace(&mut self.last_look, now) > 4 * NAP);
        now
    }

    pub fn add(&mut self, began: Instant, now: Instant) -> Result<()> {
        let (longest, _) = self.windows.last_mut().expect("there is always a window");
        *longest = (now - began).max(*longest);
        if now - self.began >= WINDOW {
            self.windows.push((Duration::ZERO, stolen_time()? + self.oversleeps));
            self.began = now;
        }
        Ok(())
    }

    /// The longest in an undisturbed window, and the longest of all.
    pub fn finish(mut self) -> Result<[Duration; 2]> {
        std::thread::sleep(WINDOW);
        self.windows.extend([(Duration::ZERO, stolen_time()? + self.oversleeps); 2]);
        let calm = self.windows.array_windows().filter(|[first, _, third]| first.1 == third.1);
        let longest = [calm.map(|[first, ..]| first.0).max(), self.windows.iter().map(|it| it.0).max()];
        Ok(longest.map(Option::unwrap_or_default))
    }
}
