//! `GEOSEARCH` and the older `GEORADIUS` commands: one query with two grammars.

use std::ops::Range;

use super::{parse_position, parse_unit, position_of, write_distance, write_position};
use crate::commands::prelude::*;
use crate::text::parse_float;
use crate::types::geo::{Area, Found, Position, Shape, keep_first};
use crate::types::sorted_set::{Direction, Entry};
use crate::types::{Collection, PackedLimits, SortedSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Search,
    SearchAndStore,
    /// The center and the radius come first, without keywords.
    Radius(Center),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Center {
    Position,
    Member,
}

/// The key after the last `STORE` or `STOREDIST` of a `GEORADIUS` command.
pub fn find_destination(arguments: &[&[u8]]) -> Range<usize> {
    let (mut destination, mut position) = (0..0, 5);
    while position + 1 < arguments.len() {
        if matches!(&*Keyword::new(arguments[position]), b"store" | b"storedist") {
            position += 1;
            destination = position..position + 1;
        }
        position += 1;
    }
    destination
}

/// What a reply tells of each member, besides its name.
#[derive(Default)]
struct Details {
    distance: bool,
    score: bool,
    position: bool,
}

impl Details {
    fn count(&self) -> usize {
        usize::from(self.distance) + usize::from(self.score) + usize::from(self.position)
    }
}

#[derive(Default)]
struct Query<'a> {
    given_center: Option<Center>,
    /// A member of a missing key has no position.
    center: Option<Position>,
    shape: Option<Shape>,
    metres_per_unit: f64,
    order: Option<Direction>,
    count: Option<usize>,
    /// Stop at the first `count` members that are found, rather than the nearest.
    any: bool,
    details: Details,
    destination: Option<&'a [u8]>,
    stores_distances: bool,
}

fn parse_length(args: &mut Args, error: &'static str) -> Result<f64> {
    parse_float(args.bytes()?).ok_or(Error::new(error))
}

impl<'a> Query<'a> {
    fn parse_center(&mut self, args: &mut Args, center: Center, set: Option<&SortedSet>) -> Result<()> {
        self.given_center = Some(center);
        self.center = match center {
            Center::Position => Some(parse_position(args)?),
            Center::Member => position_of(set, args.bytes()?),
        };
        if set.is_some() && self.center.is_none() {
            return Err(Error::new("ERR could not decode requested zset member"));
        }
        Ok(())
    }

    fn parse_circle(&mut self, args: &mut Args) -> Result<()> {
        let radius = parse_length(args, "ERR need numeric radius")?;
        if radius < 0.0 {
            return Err(Error::new("ERR radius cannot be negative"));
        }
        (self.shape, self.metres_per_unit) = (Some(Shape::Circle { radius }), parse_unit(args)?);
        Ok(())
    }

    fn parse_box(&mut self, args: &mut Args) -> Result<()> {
        let width = parse_length(args, "ERR need numeric width")?;
        let height = parse_length(args, "ERR need numeric height")?;
        if width < 0.0 || height < 0.0 {
            return Err(Error::new("ERR height or width cannot be negative"));
        }
        (self.shape, self.metres_per_unit) = (Some(Shape::Box { width, height }), parse_unit(args)?);
        Ok(())
    }

    fn parse(&mut self, args: &mut Args<'a>, form: Form, set: Option<&SortedSet>) -> Result<()> {
        if let Form::Radius(center) = form {
            self.parse_center(args, center, set)?;
            // With no center there is nothing to search, and Redis does not read the radius.
            if self.center.is_some() { self.parse_circle(args)? } else { _ = args.several(2)? }
        }
        let is_search = !matches!(form, Form::Radius(_));
        while let Some(keyword) = args.keyword() {
            let is_box = self.shape.map(|shape| matches!(shape, Shape::Box { .. }));
            match (&*keyword, args.len()) {
                (b"withdist", _) => self.details.distance = true,
                (b"withhash", _) => self.details.score = true,
                (b"withcoord", _) => self.details.position = true,
                (b"any", _) => self.any = true,
                (b"asc", _) => self.order = Some(Direction::Ascending),
                (b"desc", _) => self.order = Some(Direction::Descending),
                (b"count", _) => match args.integer()? {
                    ..=0 => return Err(Error::new("ERR COUNT must be > 0")),
                    count => self.count = Some(count as usize),
                },
                (name @ (b"store" | b"storedist"), _) if !is_search && args.command().is(WRITE) => {
                    (self.destination, self.stores_distances) = (Some(args.bytes()?), name == b"storedist");
                }
                (b"storedist", _) if form == Form::SearchAndStore => self.stores_distances = true,
                (b"frommember", _) if is_search && self.given_center != Some(Center::Position) => {
                    self.parse_center(args, Center::Member, set)?;
                }
                (b"fromlonlat", 2..) if is_search && self.given_center != Some(Center::Member) => {
                    self.parse_center(args, Center::Position, set)?;
                }
                (b"byradius", 2..) if is_search && is_box != Some(true) => self.parse_circle(args)?,
                (b"bybox", 3..) if is_search && is_box != Some(false) => self.parse_box(args)?,
                _ => return Err(Error::SYNTAX),
            }
        }
        self.check(is_search, args.whole()[0])
    }

    fn check(&self, is_search: bool, command: &[u8]) -> Result<()> {
        if self.destination.is_some() && self.details.count() > 0 {
            let subject = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(Error::from_text(format!(
                "ERR {subject} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )))
        } else if self.given_center.is_none() {
            Err(Error::quoting(
                "ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for ",
                command,
                "",
            ))
        } else if is_search && self.shape.is_none() {
            Err(Error::quoting("ERR exactly one of BYRADIUS and BYBOX can be specified for ", command, ""))
        } else if self.any && self.count.is_none() {
            Err(Error::new("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }

    fn find<'set>(&self, set: Option<&'set SortedSet>) -> Vec<Found<'set>> {
        let (Some(set), Some(center), Some(shape)) = (set, self.center, self.shape) else {
            return Vec::new();
        };
        let area = Area { center, shape, metres_per_unit: self.metres_per_unit };
        let count = self.count.unwrap_or(usize::MAX);
        let mut found = area.search(set).take(if self.any { count } else { usize::MAX }).collect();
        if let Some(order) =
            self.order.or((self.count.is_some() && !self.any).then_some(Direction::Ascending))
        {
            keep_first(&mut found, order, count);
        }
        found
    }

    fn write(&self, found: &[Found], reply: &mut Reply) -> Result<()> {
        reply.array(found.len())?;
        for Found { entry, distance } in found {
            if self.details.count() > 0 {
                reply.array(1 + self.details.count())?;
            }
            reply.bulk(entry.member)?;
            if self.details.distance {
                write_distance(distance / self.metres_per_unit, reply)?;
            }
            if self.details.score {
                reply.integer(entry.score as i64)?;
            }
            if self.details.position {
                write_position(Position::from_score(entry.score), reply)?;
            }
        }
        Ok(())
    }

    fn collect(&self, found: &[Found], limits: PackedLimits) -> SortedSet {
        let stored = |&Found { entry, distance }| {
            if self.stores_distances {
                Entry { score: distance / self.metres_per_unit, ..entry }
            } else {
                entry
            }
        };
        let mut entries: Vec<_> = found.iter().map(stored).collect();
        entries.sort_unstable_by(Entry::order);
        SortedSet::from_sorted(entries.iter().copied(), limits)
    }
}

pub fn run(cx: &mut Context, mut args: Args, reply: &mut Reply, form: Form) -> Result<()> {
    let destination = if form == Form::SearchAndStore { args.next() } else { None };
    let limits = cx.settings().sorted_set_limits();
    let set = cx.read::<SortedSet>(args.bytes()?)?;
    let mut query = Query { destination, ..Query::default() };
    query.parse(&mut args, form, set)?;
    let found = query.find(set);
    let Some(destination) = query.destination else { return query.write(&found, reply) };
    let result = query.collect(&found, limits);
    reply.integer(result.len())?;
    let event = if form == Form::SearchAndStore { "geosearchstore" } else { "georadiusstore" };
    cx.store(destination, result, Class::SORTED_SET, event);
    Ok(())
}
