//! A small hash: each field and its value, packed in order of insertion.
//!
//! From the first deadline on, a third element follows each value: the deadline, or nothing. Fields that have
//! one come first, earliest first, which is Redis's order too.

use std::ops::Range;

use super::Field;
use crate::types::packed::{Elements, Packed};

/// A field and the bytes that its elements take.
pub struct Found<'a> {
    pub field: Field<'a>,
    pub span: Range<usize>,
}

/// Where a field goes among those with the same deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ties {
    Before,
    After,
}

#[inline]
pub fn stride(timed: bool) -> usize {
    2 + usize::from(timed)
}

#[inline(always)]
pub fn next_field<'a>(elements: &mut Elements<'a>, timed: bool) -> Option<Field<'a>> {
    let (name, value) = elements.next_pair()?;
    let deadline = if timed { elements.next()?.try_into().ok().map(i64::from_le_bytes) } else { None };
    Some(Field { name, value, deadline })
}

#[inline]
pub fn find<'a>(packed: &'a Packed, timed: bool, name: &[u8]) -> Option<Found<'a>> {
    let start = packed.find(name, stride(timed))?.start;
    let mut elements = packed.iter_from(start);
    Some(Found { field: next_field(&mut elements, timed)?, span: start..elements.offset() })
}

/// Writes a field over the one at `span`, or else at the end.
#[inline]
pub fn write(packed: &mut Packed, timed: bool, span: Option<Range<usize>>, field: Field) {
    let removed = if span.is_some() { stride(timed) } else { 0 };
    splice(packed, timed, span.unwrap_or(packed.end()..packed.end()), removed, field);
}

/// Takes away the field at `span`, if any, and writes this one where its deadline puts it.
pub fn write_in_order(packed: &mut Packed, span: Option<Range<usize>>, field: Field, ties: Ties) {
    if let Some(span) = span {
        packed.splice(span, stride(true), &[]);
    }
    let mut offset = packed.end();
    if let Some(deadline) = field.deadline {
        let (mut elements, deadline) = (packed.iter(), deadline + i64::from(ties == Ties::After));
        offset = 0;
        while next_field(&mut elements, true)
            .and_then(|next| next.deadline)
            .is_some_and(|next| next < deadline)
        {
            offset = elements.offset();
        }
    }
    splice(packed, true, offset..offset, 0, field);
}

#[inline]
fn splice(packed: &mut Packed, timed: bool, span: Range<usize>, removed: usize, field: Field) {
    let deadline = field.deadline.map(i64::to_le_bytes);
    let elements = [field.name, field.value, deadline.as_ref().map_or(&[], |bytes| &bytes[..])];
    packed.splice(span, removed, &elements[..stride(timed)]);
}
