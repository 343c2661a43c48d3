//! Where a command's keys stand among its arguments, and what it does to them.
//!
//! Locking, ACL checks and `COMMAND GETKEYS` all go by this. A command that uses a key it has not declared panics,
//! unless it has the `GATE` flag.

use std::iter::StepBy;
use std::ops::Range;

use super::Keyword;
use crate::text::parse_integer;

/// Redis's key flags. Zero stands for the usual: `RO | ACCESS` in a read, `RW | ACCESS | UPDATE` in a write.
pub type Access = u16;

pub const RO: Access = 1;
pub const RW: Access = 1 << 1;
pub const OW: Access = 1 << 2;
pub const RM: Access = 1 << 3;
pub const ACCESS: Access = 1 << 4;
pub const UPDATE: Access = 1 << 5;
pub const INSERT: Access = 1 << 6;
pub const DELETE: Access = 1 << 7;
/// A shard channel: routed like a key, but not one.
pub const NOT_KEY: Access = 1 << 8;

#[derive(Clone, Copy)]
pub enum Find {
    /// From `first` to `last`, which counts from the end if it is negative.
    Range { first: u8, last: i8, step: u8 },
    /// The argument `at` is the number of keys, which follow it.
    Counted { at: u8, step: u8 },
    /// The function returns their positions.
    Search(fn(&[&[u8]]) -> Range<usize>),
}

#[derive(Clone, Copy)]
pub struct Span {
    pub find: Find,
    pub access: Access,
}

/// Up to two spans of keys: `Keys::FIRST.with(OW | UPDATE).and(Keys::counted(2, 1).with(RO | ACCESS))`.
#[derive(Clone, Copy)]
pub struct Keys {
    pub spans: [Option<Span>; 2],
    /// With fewer words than this, the first argument is the only key.
    only_first_until: usize,
}

impl Keys {
    pub const NONE: Self = Self { spans: [None; 2], only_first_until: 0 };
    pub const FIRST: Self = Self::at(1);
    /// Every argument.
    pub const ALL: Self = Self::range(1, -1, 1);

    const fn new(find: Find) -> Self {
        let only_first_until = match find {
            Find::Range { first: 1, last: 1, .. } => usize::MAX,
            Find::Range { first: 1, last: last @ ..=-1, step } => {
                step as usize + last.unsigned_abs() as usize + 1
            }
            _ => 0,
        };
        Self { spans: [Some(Span { find, access: 0 }), None], only_first_until }
    }

    pub const fn at(position: u8) -> Self {
        Self::range(position, position as i8, 1)
    }

    pub const fn range(first: u8, last: i8, step: u8) -> Self {
        Self::new(Find::Range { first, last, step })
    }

    pub const fn counted(at: u8, step: u8) -> Self {
        Self::new(Find::Counted { at, step })
    }

    pub const fn search(find: fn(&[&[u8]]) -> Range<usize>) -> Self {
        Self::new(Find::Search(find))
    }

    #[must_use]
    pub const fn with(mut self, access: Access) -> Self {
        if let Some(span) = &mut self.spans[0] {
            span.access = access;
        }
        if access & NOT_KEY != 0 {
            self.only_first_until = 0;
        }
        self
    }

    #[must_use]
    pub const fn and(self, second: Self) -> Self {
        Self { spans: [self.spans[0], second.spans[0]], only_first_until: 0 }
    }

    /// The first argument, if it is plain to see that there is no other key. That is so for nearly every call.
    #[inline(always)]
    pub fn only<'a>(&self, arguments: &[&'a [u8]]) -> Option<&'a [u8]> {
        arguments.get(1).copied().filter(|_| arguments.len() < self.only_first_until)
    }

    /// Whether a number of keys is not a positive one, or is more than there are.
    pub fn is_miscounted(&self, arguments: &[&[u8]]) -> bool {
        self.spans.iter().flatten().any(|span| {
            let Find::Counted { at, .. } = span.find else { return false };
            let count = arguments.get(usize::from(at)).and_then(|count| parse_integer(count));
            count.is_none_or(|count| count < 1 || count as usize > span.find.positions(arguments).len())
        })
    }

    /// The position of each key, with its span's access.
    pub fn positions(&self, arguments: &[&[u8]]) -> impl Iterator<Item = (usize, Access)> {
        let spans = self.spans.iter().flatten().filter(|span| span.access & NOT_KEY == 0);
        spans.flat_map(|span| span.find.positions(arguments).map(|position| (position, span.access)))
    }
}

/// What the few commands whose options decide it do to their key. Where it is in doubt, they need the more.
pub(super) fn access_by_options(name: &str, arguments: &[&[u8]]) -> Option<Access> {
    let options = |first| arguments.iter().skip(first).map(|argument| Keyword::new(argument));
    Some(match name {
        "set" if options(3).any(|option| &*option == b"get") => RW | ACCESS | UPDATE,
        "set" if options(3).any(|option| matches!(&*option, b"ifeq" | b"ifne" | b"ifdeq" | b"ifdne")) => {
            RW | UPDATE
        }
        "set" => OW | UPDATE,
        "delex" if arguments.len() == 2 => RM | DELETE,
        "bitfield" => {
            let mut position = 2;
            while let Some(option) = arguments.get(position) {
                position += match &*Keyword::new(option) {
                    b"get" => 3,
                    b"overflow" => 2,
                    _ => return None,
                };
            }
            RO | ACCESS
        }
        _ => return None,
    })
}

impl Find {
    pub fn positions(self, arguments: &[&[u8]]) -> StepBy<Range<usize>> {
        let (range, step) = match self {
            Self::Range { first, last, step } => {
                let end = usize::try_from(last)
                    .map_or(arguments.len().saturating_add_signed(isize::from(last) + 1), |last| last + 1);
                (first.into()..end, step)
            }
            Self::Counted { at, step } => {
                let first = usize::from(at) + 1;
                let count =
                    arguments.get(first - 1).and_then(|count| usize::try_from(parse_integer(count)?).ok());
                (first..count.unwrap_or(0).saturating_mul(step.into()).saturating_add(first), step)
            }
            Self::Search(find) => (find(arguments), 1),
        };
        (range.start..range.end.min(arguments.len())).step_by(step.into())
    }
}
