//! Long work in the background, on a core that commands may need.
//!
//! The system takes a core from a busy thread only every few milliseconds, and most likely while it holds a lock. So
//! such a thread offers its core itself, at moments when it holds none.

use std::time::{Duration, Instant};

const TURN: Duration = Duration::from_micros(700);

pub struct Pace {
    turn_began: Instant,
    earlier_turns: Duration,
}

impl Pace {
    pub fn new() -> Self {
        Self { turn_began: Instant::now(), earlier_turns: Duration::ZERO }
    }

    /// Lets other threads run if this one has had its turn. Returns how long it has worked, without their time.
    pub fn breathe(&mut self) -> Duration {
        let turn = self.turn_began.elapsed();
        let worked = self.earlier_turns + turn;
        if turn >= TURN {
            std::thread::yield_now();
            *self = Self { turn_began: Instant::now(), earlier_turns: worked };
        }
        worked
    }
}
