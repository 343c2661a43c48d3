//! Finding the members inside a circle or a box.
//!
//! A search reads the cell of its center and those of the eight neighbours that it may reach. Programs see the
//! order of an unsorted search, so the size of the cells and the order of the visits are Redis's.

use super::grid::{Axis, Cell, FINEST, LATITUDES, LONGITUDES};
use super::{EARTH_RADIUS, Position, RADIANS_PER_DEGREE, cosine};
use crate::types::SortedSet;
use crate::types::sorted_set::{Direction, Entry, ScoreBound};

/// In metres, on the Mercator map.
const HALF_THE_EQUATOR: f64 = 20_037_726.37;

/// Steps east and north from the center's cell.
const VISITS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub center: Position,
    pub shape: Shape,
    pub metres_per_unit: f64,
}

#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub entry: Entry<'a>,
    /// From the center, in metres.
    pub distance: f64,
}

impl Area {
    pub fn search(self, set: &SortedSet) -> impl Iterator<Item = Found<'_>> {
        let candidates = self.cells().flat_map(|cell| {
            let [first, end] = cell.scores();
            let ranks = set.ranks_by_score(
                ScoreBound { score: first, inclusive: true },
                ScoreBound { score: end, inclusive: false },
            );
            set.range(ranks, Direction::Ascending)
        });
        candidates.filter_map(move |entry| {
            Some(Found { entry, distance: self.distance_to(Position::from_score(entry.score))? })
        })
    }

    /// The distance from the center to a place, if the place is inside.
    #[inline]
    pub(super) fn distance_to(&self, place: Position) -> Option<f64> {
        let (half_width, half_height) = self.half_sizes();
        let northing = self.center.distance_north_or_south(place);
        match self.shape {
            // Trigonometry is most of a search's time, and latitude alone rules out many places. The slack is
            // more than the formula's rounding error.
            Shape::Circle { .. } if northing > half_height + 1.0 => None,
            Shape::Circle { .. } => {
                Some(self.center.distance(place)).filter(|distance| *distance <= half_width)
            }
            Shape::Box { .. } => {
                let is_outside = northing > half_height
                    || place.distance(Position { latitude: place.latitude, ..self.center }) > half_width;
                (!is_outside).then(|| self.center.distance(place))
            }
        }
    }

    /// How far the shape goes to the east and to the north, in metres.
    fn half_sizes(&self) -> (f64, f64) {
        let (east, north) = match self.shape {
            Shape::Circle { radius } => (radius, radius),
            Shape::Box { width, height } => (width / 2.0, height / 2.0),
        };
        (east * self.metres_per_unit, north * self.metres_per_unit)
    }

    /// The longitudes and the latitudes between which the shape lies.
    fn bounds(&self) -> [[f64; 2]; 2] {
        let Position { longitude, latitude } = self.center;
        let (half_width, half_height) = self.half_sizes();
        let north = half_height / EARTH_RADIUS / RADIANS_PER_DEGREE;
        // A metre spans the most longitude on the edge that is nearer to a pole.
        let polar_edge = if latitude < 0.0 { latitude - north } else { latitude + north };
        let east = half_width / EARTH_RADIUS / cosine(polar_edge) / RADIANS_PER_DEGREE;
        [[longitude - east, longitude + east], [latitude - north, latitude + north]]
    }

    /// The grid whose cells are about as large as the shape. Cells are narrower near the poles.
    fn likely_level(&self) -> u32 {
        let reach = self.metres_per_unit
            * match self.shape {
                Shape::Circle { radius } => radius,
                Shape::Box { width, height } => {
                    (width / 2.0 * (width / 2.0) + height / 2.0 * (height / 2.0)).sqrt()
                }
            };
        let doublings =
            (0..FINEST + 3).take_while(|times| reach * f64::from(1 << times) < HALF_THE_EQUATOR).count();
        let coarser = 1 + [66.0, 80.0].iter().filter(|limit| self.center.latitude.abs() > **limit).count();
        (doublings.saturating_sub(coarser) as u32).clamp(1, FINEST)
    }

    fn cells(&self) -> impl Iterator<Item = Cell> + use<> {
        let [longitudes, latitudes] = self.bounds();
        let mut home = Cell::around(self.center, self.likely_level());
        let (south_west, north_east) = (home.step(-1, -1), home.step(1, 1));
        let falls_short = |axis: Axis, first, last, [low, high]: [f64; 2]| {
            axis.edges(first, home.level)[0] > low || axis.edges(last, home.level)[1] < high
        };
        if home.level > 1
            && (falls_short(LONGITUDES, south_west.column, north_east.column, longitudes)
                || falls_short(LATITUDES, south_west.row, north_east.row, latitudes))
        {
            home = Cell::around(self.center, home.level - 1);
        }
        let is_needless = move |axis: Axis, index, [low, high]: [f64; 2], step| {
            let [start, end] = axis.edges(index, home.level);
            home.level > 1 && (step < 0 && start < low || step > 0 && end > high)
        };
        // On the coarsest grid, opposite neighbours are the same cell.
        let mut previous = None;
        VISITS
            .into_iter()
            .filter(move |&(east, north)| {
                !is_needless(LONGITUDES, home.column, longitudes, east)
                    && !is_needless(LATITUDES, home.row, latitudes, north)
            })
            .map(move |(east, north)| home.step(east, north))
            .filter(move |cell| previous.replace(*cell) != Some(*cell))
    }
}
