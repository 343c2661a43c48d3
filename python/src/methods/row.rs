//! One of redis-py's methods as data: its parameters, the command it sends, and the shape of its result.
//!
//! A row need not cover all that its method accepts. Any call that it cannot match is left to redis-py, which
//! is also how a bad call gets redis-py's own error.

use std::sync::OnceLock;

use kermes::commands::{self, Command};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyTuple};

use crate::interpreter::{Argument, integer_of, text_of};
use crate::objects::Shape;
use crate::words::Words;

const MOST_PARAMETERS: usize = 10;

#[derive(Clone, Copy)]
pub enum Kind {
    /// A string or a number that must be given.
    Value,
    /// A value with a default word.
    Default(&'static str),
    /// A value, or `None` for no word.
    Optional,
    /// A value that must be given if, and only if, the parameter before it was.
    Partner,
    /// A word to send for `True`.
    Flag(&'static str),
    /// An `int` to send after a word.
    Labelled(&'static str),
    /// `0`, `1` or a `bool`.
    Bit,
    /// A list, a tuple or one value.
    List,
    /// A `dict`, whose keys and values are sent last.
    Pairs,
    /// The same, with each value before its key.
    ScoredPairs,
    /// A `dict` or `None`.
    OptionalPairs,
    /// Covered only when it is `None` or `False`. It keeps later parameters in their places.
    Uncovered,
    /// `*args`.
    Rest,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    kind: Kind,
    /// Parameters that share a bit may not be used together.
    conflicts: u8,
    /// The shape that using this parameter gives the result.
    shape: Option<Shape>,
}

impl Parameter {
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, conflicts: 0, shape: None }
    }

    pub const fn conflicts(self, conflicts: u8) -> Self {
        Self { conflicts, ..self }
    }

    pub const fn returns(self, shape: Shape) -> Self {
        Self { shape: Some(shape), ..self }
    }

    const fn is_simple(&self) -> bool {
        matches!(self.kind, Kind::Value) && self.conflicts == 0 && self.shape.is_none()
    }
}

pub struct Row {
    pub method: &'static str,
    name: &'static str,
    command: OnceLock<Option<&'static Command>>,
    pub parameters: &'static [Parameter],
    pub shape: Shape,
    /// How many parameters can be given by position, before `*args`.
    named: usize,
    /// How many parameters have to be looked at even when they are not given.
    needed: usize,
    /// How many parameters at the start are nothing but values.
    simple: usize,
    /// See [`plain_counts`].
    plain: u32,
}

impl Row {
    pub const fn new(
        method: &'static str,
        name: &'static str,
        parameters: &'static [Parameter],
        shape: Shape,
    ) -> Self {
        assert!(parameters.len() <= MOST_PARAMETERS);
        let (mut named, mut needed, mut place) = (parameters.len(), 0, 0);
        while place < parameters.len() {
            match parameters[place].kind {
                Kind::Rest => named = place,
                Kind::Value | Kind::Default(_) | Kind::Bit | Kind::List | Kind::Pairs | Kind::ScoredPairs => {
                    needed = place + 1;
                }
                _ => {}
            }
            place += 1;
        }
        let mut simple = 0;
        while simple < parameters.len() && parameters[simple].is_simple() {
            simple += 1;
        }
        let plain = plain_counts(parameters, needed);
        Self { method, name, command: OnceLock::new(), parameters, shape, named, needed, simple, plain }
    }

    /// Writes the command's words and says which shape its result has, if the row covers this call.
    #[inline(always)]
    pub fn spell<'a, 'py>(
        &self,
        arguments: &[Argument<'a, 'py>],
        keywords: Option<Borrowed<'a, 'py, PyTuple>>,
        words: &mut Words<'a, 'py>,
    ) -> Option<(&'static Command, Shape)> {
        let command = (*self.command.get_or_init(|| commands::find(self.name.as_bytes())))?;
        words.push(self.name.as_bytes());
        let shape = if keywords.is_none() && self.spell_plainly(arguments, words).is_some() {
            self.shape
        } else {
            words.keep_name();
            self.spell_in_full(arguments, keywords, words)?
        };
        command.takes(words.as_slices().len()).then_some((command, shape))
    }

    #[inline(always)]
    fn spell_plainly<'a, 'py>(
        &self,
        arguments: &[Argument<'a, 'py>],
        words: &mut Words<'a, 'py>,
    ) -> Option<()> {
        if self.plain >> arguments.len().min(31) & 1 == 0 {
            return None;
        }
        for &value in arguments {
            words.push_value(value)?;
        }
        if arguments.len() < self.needed
            && let Kind::Default(word) = self.parameters[arguments.len()].kind
        {
            words.push(word.as_bytes());
        }
        Some(())
    }

    fn spell_in_full<'a, 'py>(
        &self,
        arguments: &[Argument<'a, 'py>],
        keywords: Option<Borrowed<'a, 'py, PyTuple>>,
        words: &mut Words<'a, 'py>,
    ) -> Option<Shape> {
        let names = keywords.as_ref().map_or(&[][..], |names| names.as_slice());
        let (positional, by_name) = arguments.split_at(arguments.len() - names.len());
        let (positional, rest) = positional.split_at(positional.len().min(self.named));
        if !rest.is_empty() && self.named == self.parameters.len() {
            return None;
        }

        let mut given = [None; MOST_PARAMETERS];
        let mut count = positional.len().max(self.needed);
        let spelt = positional.len().min(self.simple);
        for (place, &value) in positional.iter().enumerate() {
            if place < spelt {
                words.push_value(value)?;
            } else {
                given[place] = Some(value);
            }
        }
        for (name, &value) in names.iter().zip(by_name) {
            let name = text_of(name.as_borrowed())?;
            let unfilled = &self.parameters[positional.len()..self.named];
            let place = positional.len() + unfilled.iter().position(|known| known.name.as_bytes() == name)?;
            given[place] = Some(value);
            count = count.max(place + 1);
        }

        let (mut shape, mut conflicts, mut pairs, mut last_was_used) = (self.shape, 0, None, spelt > 0);
        // One more than were given, since that may be a missing partner.
        let unspelt = spelt..self.parameters.len().min(count + 1);
        for (parameter, &value) in self.parameters[unspelt.clone()].iter().zip(&given[unspelt]) {
            let present = value.filter(|value| !value.is_none());
            let used = match parameter.kind {
                Kind::Pairs | Kind::ScoredPairs | Kind::OptionalPairs if present.is_some() => {
                    pairs = present.zip(Some(matches!(parameter.kind, Kind::ScoredPairs)));
                    true
                }
                Kind::Partner if present.is_some() != last_was_used => return None,
                kind => spell_one(kind, value, words)?,
            };
            last_was_used = used;
            if used {
                if conflicts & parameter.conflicts != 0 {
                    return None;
                }
                conflicts |= parameter.conflicts;
                shape = parameter.shape.unwrap_or(shape);
            }
        }
        rest.iter().try_for_each(|&value| words.push_value(value))?;
        if let Some((mapping, value_first)) = pairs {
            words.push_pairs(mapping, value_first)?;
        }
        Some(shape)
    }
}

/// A bit for each number of arguments that can be sent just as they come, with at most one default after them.
const fn plain_counts(parameters: &[Parameter], needed: usize) -> u32 {
    let (mut counts, mut count) = (0, 0);
    while count < parameters.len() {
        match parameters[count].kind {
            Kind::Rest => return counts | u32::MAX << count,
            Kind::Default(_) | Kind::Optional if count + 1 >= needed => counts |= 1 << count,
            Kind::Value | Kind::Partner | Kind::Default(_) => {}
            _ if count < needed => return counts,
            _ => break,
        }
        count += 1;
    }
    counts | 1 << count
}

/// Says whether the parameter was used.
#[inline(always)]
fn spell_one<'a, 'py>(
    kind: Kind,
    value: Option<Argument<'a, 'py>>,
    words: &mut Words<'a, 'py>,
) -> Option<bool> {
    let truth = |value: Argument<'_, '_>| value.cast_exact::<PyBool>().ok().map(|truth| truth.is_true());
    match (kind, value) {
        (Kind::Default(word), None) => words.push(word.as_bytes()),
        (Kind::Value | Kind::Default(_), _) => words.push_value(value?)?,
        (Kind::List, _) => words.push_list(value?)?,
        (Kind::Bit, _) => {
            let bit = truth(value?).or_else(|| Some(integer_of(value?)? != 0))?;
            words.push(if bit { b"1" } else { b"0" });
        }
        (Kind::Pairs | Kind::ScoredPairs, _) => return None,
        (_, None) => return Some(false),
        (_, Some(value)) if value.is_none() => return Some(false),
        (Kind::Optional | Kind::Partner, Some(value)) => words.push_value(value)?,
        (Kind::Labelled(label), Some(value)) => {
            words.push(label.as_bytes());
            words.push_integer(value.py(), integer_of(value)?)?;
        }
        (Kind::Flag(word), Some(value)) if truth(value)? => words.push(word.as_bytes()),
        (_, Some(value)) => return (!truth(value)?).then_some(false),
    }
    Some(true)
}
