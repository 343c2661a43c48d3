//! The patterns of `BY` and `GET`, which lead from an element to a string or to a field of a hash.

use crate::cluster::{Slot, hash_tag, slot_of};
use crate::context::{Context, Fields};
use crate::keyspace::View;

pub enum Pattern<'a> {
    /// `#`
    Element,
    /// It has no star.
    Nothing,
    /// `before*after`, or `before*after->field`.
    Key { before: &'a [u8], after: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    /// As in Redis, nothing has a special meaning after a NUL.
    pub fn new(text: &'a [u8]) -> Self {
        let searched = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        let Some(star) = memchr::memchr(b'*', searched) else {
            return if searched == b"#" { Self::Element } else { Self::Nothing };
        };
        let (before, after) = (&text[..star], &text[star + 1..]);
        match memchr::memmem::find(&searched[star + 1..], b"->")
            .filter(|arrow| star + arrow + 3 < searched.len())
        {
            Some(arrow) => Self::Key { before, after: &after[..arrow], field: Some(&after[arrow + 2..]) },
            None => Self::Key { before, after, field: None },
        }
    }

    /// Whether every key that it leads to is in this slot of a cluster.
    pub fn stays_in(&self, slot: Slot) -> bool {
        match self {
            Self::Key { before, .. } => hash_tag(before).is_some() && slot_of(before) == slot,
            Self::Element | Self::Nothing => true,
        }
    }

    /// Shows `visit` what the pattern leads to from `element`. A key of another type counts as missing. `name` is
    /// a buffer to reuse.
    pub fn read<R>(
        &self,
        cx: &mut Context,
        element: &[u8],
        name: &mut Vec<u8>,
        visit: impl FnOnce(Option<&[u8]>) -> R,
    ) -> R {
        let (before, after, field) = match *self {
            Self::Element => return visit(Some(element)),
            Self::Nothing => return visit(None),
            Self::Key { before, after, field } => (before, after, field),
        };
        name.clear();
        for part in [before, element, after] {
            name.extend_from_slice(part);
        }
        match field {
            Some(field) => {
                let hash = cx.read_hash(name, Fields::Named(&[field])).ok().flatten();
                visit(hash.and_then(|hash| hash.get(field)))
            }
            None => visit(cx.view(name).and_then(View::text).as_deref()),
        }
    }
}
