//! Places on Earth, stored as the scores of a sorted set.
//!
//! A score interleaves the column and row of a place in a grid of 2^26 by 2^26 cells, so each cell of any coarser
//! grid is one range of scores. Replies must match Redis's to the last digit, which fixes the constants and the
//! order of the floating-point operations.

mod grid;
mod ranking;
mod search;

use self::grid::{Axis, Cell, FINEST, LATITUDES, LONGITUDES};
pub use self::ranking::keep_first;
pub use self::search::{Area, Found, Shape};

/// In metres.
const EARTH_RADIUS: f64 = 6_372_797.560_856;
const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;

/// A place, in degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub longitude: f64,
    pub latitude: f64,
}

impl Position {
    /// Whether the grid covers this place. Like a web map, it stops short of the poles.
    pub fn is_on_the_grid(self) -> bool {
        self.longitude.abs() <= LONGITUDES.limit && self.latitude.abs() <= LATITUDES.limit
    }

    pub fn score(self) -> f64 {
        Cell::around(self, FINEST).interleaved() as f64
    }

    /// The middle of a score's cell. Any score names some place, though only [`Self::score`] makes useful ones.
    pub fn from_score(score: f64) -> Self {
        let bits = match score {
            ..0.0 => score as i64 as u64,
            _ if score < u64::MAX as f64 => score as u64,
            _ => 0,
        };
        Cell::from_interleaved(bits).middle()
    }

    /// The standard geohash, whose grid reaches the poles. Scores have the bits for ten of its eleven letters.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let row = Axis { limit: 90.0 }.index(self.latitude, FINEST);
        let bits = Cell { row, ..Cell::around(self, FINEST) }.interleaved();
        std::array::from_fn(
            |place| if place < 10 { LETTERS[(bits >> (47 - 5 * place) & 31) as usize] } else { b'0' },
        )
    }

    /// The great-circle distance in metres, by the haversine formula.
    pub fn distance(self, other: Self) -> f64 {
        let half_sine = |from, to| (angle(from, to) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.distance_north_or_south(other);
        }
        let along = half_sine(self.latitude, other.latitude);
        let haversine = along * along + cosine(self.latitude) * cosine(other.latitude) * across * across;
        2.0 * EARTH_RADIUS * haversine.sqrt().asin()
    }

    fn distance_north_or_south(self, other: Self) -> f64 {
        EARTH_RADIUS * angle(self.latitude, other.latitude).abs()
    }
}

/// From degrees to degrees, in radians.
fn angle(from: f64, to: f64) -> f64 {
    to * RADIANS_PER_DEGREE - from * RADIANS_PER_DEGREE
}

fn cosine(degrees: f64) -> f64 {
    (degrees * RADIANS_PER_DEGREE).cos()
}

#[cfg(test)]
mod tests {
    use super::{Area, Position, Shape};
    use crate::types::{PackedLimits, SortedSet};

    #[test]
    fn scores_hashes_and_distances_are_those_of_redis() {
        let oslo = Position { longitude: 10.7522, latitude: 59.9139 };
        let lima = Position { longitude: -77.0428, latitude: -12.0464 };
        assert_eq!([oslo.score(), lima.score()], [3_684_363_714_920_782.0, 929_318_042_540_339.0]);
        let [oslo, lima] = [oslo, lima].map(|place| Position::from_score(place.score()));
        assert_eq!(oslo, Position { longitude: 10.752_200_782_299_042, latitude: 59.913_899_824_253_02 });
        assert_eq!(&lima.geohash(), b"6mc5qz50ss0");
        assert_eq!(format!("{:.4}", oslo.distance(lima)), "11045540.6664");
    }

    #[test]
    fn a_search_finds_what_measuring_every_place_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut anywhere =
            || Position { longitude: rng.f64() * 360.0 - 180.0, latitude: rng.f64() * 120.0 - 60.0 };
        let mut set = SortedSet::default();
        for number in 0..2000_u32 {
            set.insert(&number.to_be_bytes(), anywhere().score(), PackedLimits { entries: 128, value: 64 });
        }
        for round in 1..40 {
            let size = f64::from(round) * 40.0;
            for shape in [Shape::Circle { radius: size }, Shape::Box { width: size * 2.0, height: size }] {
                let area = Area { center: anywhere(), shape, metres_per_unit: 1000.0 };
                let mut found: Vec<_> = area.search(&set).map(|found| found.entry.member).collect();
                let inside =
                    set.iter().filter(|entry| area.distance_to(Position::from_score(entry.score)).is_some());
                let mut expected: Vec<_> = inside.map(|entry| entry.member).collect();
                found.sort_unstable();
                expected.sort_unstable();
                assert_eq!(found, expected, "{area:?}");
            }
        }
    }
}
