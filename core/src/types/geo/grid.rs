//! The grids that divide the map, and the numbering of their cells.

use super::Position;

/// A grid of level `n` has 2^n columns and 2^n rows. Scores are cells of this level.
pub const FINEST: u32 = 26;

pub const LONGITUDES: Axis = Axis { limit: 180.0 };
pub const LATITUDES: Axis = Axis { limit: 85.051_128_78 };

/// The degrees from `-limit` to `limit`.
#[derive(Clone, Copy)]
pub struct Axis {
    pub limit: f64,
}

impl Axis {
    /// `limit` itself lies one past the last column or row.
    pub fn index(self, degrees: f64, level: u32) -> u32 {
        ((degrees + self.limit) / (2.0 * self.limit) * f64::from(1 << level)) as u32
    }

    /// The degrees at which a column or row begins and ends.
    pub fn edges(self, index: u32, level: u32) -> [f64; 2] {
        [index, index.wrapping_add(1)]
            .map(|edge| f64::from(edge) / f64::from(1 << level) * (2.0 * self.limit) - self.limit)
    }

    fn middle(self, index: u32, level: u32) -> f64 {
        let [low, high] = self.edges(index, level);
        f64::midpoint(low, high).clamp(-self.limit, self.limit)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    pub column: u32,
    pub row: u32,
    pub level: u32,
}

impl Cell {
    pub fn around(position: Position, level: u32) -> Self {
        Self {
            column: LONGITUDES.index(position.longitude, level),
            row: LATITUDES.index(position.latitude, level),
            level,
        }
    }

    pub fn from_interleaved(bits: u64) -> Self {
        Self { column: gather_even_bits(bits >> 1), row: gather_even_bits(bits), level: FINEST }
    }

    pub fn interleaved(self) -> u64 {
        spread_to_even_bits(self.column) << 1 | spread_to_even_bits(self.row)
    }

    pub fn middle(self) -> Position {
        Position {
            longitude: LONGITUDES.middle(self.column, self.level),
            latitude: LATITUDES.middle(self.row, self.level),
        }
    }

    /// The first score in this cell, and the first after it.
    pub fn scores(self) -> [f64; 2] {
        [0, 1].map(|next| ((self.interleaved() + next) << (2 * (FINEST - self.level))) as f64)
    }

    /// Steps wrap around the map.
    pub fn step(self, east: i32, north: i32) -> Self {
        let shifted =
            |index: u32, by| if by == 0 { index } else { index.wrapping_add_signed(by) % (1 << self.level) };
        Self { column: shifted(self.column, east), row: shifted(self.row, north), ..self }
    }
}

/// Mask `n` keeps alternate runs of 2^n bits.
const RUNS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

fn spread_to_even_bits(value: u32) -> u64 {
    (0..5).rev().fold(value.into(), |bits, run| (bits | bits << (1 << run)) & RUNS[run])
}

fn gather_even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, run| (bits | bits >> (1 << run)) & RUNS[run + 1]) as u32
}
