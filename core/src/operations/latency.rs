//! The latency monitor: for each kind of event, the seconds in which one passed `latency-monitor-threshold`.

use std::collections::{BTreeMap, VecDeque};

const KEPT: usize = 160;

#[derive(Clone, Copy)]
pub struct Spike {
    /// In seconds since 1970.
    pub time: u64,
    pub milliseconds: u64,
}

#[derive(Default)]
pub struct History {
    /// Oldest first, and never empty.
    pub spikes: VecDeque<Spike>,
    /// The longest ever, even if it is no longer kept.
    pub worst: u64,
}

#[derive(Default)]
pub struct Spikes(pub BTreeMap<&'static [u8], History>);

impl Spikes {
    pub fn add(&mut self, event: &'static str, time: u64, milliseconds: u64) {
        let history = self.0.entry(event.as_bytes()).or_default();
        history.worst = history.worst.max(milliseconds);
        let earlier =
            history.spikes.pop_back_if(|last| last.time == time).map_or(0, |last| last.milliseconds);
        history.spikes.push_back(Spike { time, milliseconds: milliseconds.max(earlier) });
        if history.spikes.len() > KEPT {
            history.spikes.pop_front();
        }
    }
}
