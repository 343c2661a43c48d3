//! The objects of recent field names. Hashes that stand for records have the same few, and a name that is used again
//! needs no allocation and knows its hash.

use pyo3::prelude::*;

use crate::cell::TryCell;
use crate::interpreter::{Object, bytes_of, text_of};
use crate::objects::Style;

/// A larger hash is more likely a table, whose names would only push the useful ones out.
pub const MOST_FIELDS: usize = 32;
const LONGEST: usize = 32;
const PLACE_BITS: u32 = 9;

static RECENT: TryCell<[Option<Py<PyAny>>; 1 << PLACE_BITS]> = TryCell::new([const { None }; _]);

/// What [`Style::string`] would make.
#[inline(always)]
pub fn object<'py>(py: Python<'py>, style: Style, name: &[u8]) -> Option<Object<'py>> {
    // Free threads would contend for the names' reference counts.
    let is_suitable = !cfg!(Py_GIL_DISABLED) && name.len() <= LONGEST && name.is_ascii();
    let Some(mut recent) = is_suitable.then(|| RECENT.enter(py)).flatten() else {
        return style.string(py, name);
    };
    let place = &mut recent[place_of(name)];
    let spelling = if style.decodes() { text_of } else { bytes_of };
    match place {
        Some(known) if spelling(known.bind_borrowed(py)) == Some(name) => Some(known.bind(py).clone()),
        _ => {
            let new = style.string(py, name)?;
            // PyO3 does not know that this thread is attached, and would put off dropping a `Py`.
            drop(place.replace(new.clone().unbind()).map(|old| old.into_bound(py)));
            Some(new)
        }
    }
}

/// Names that collide only miss.
#[inline(always)]
fn place_of(name: &[u8]) -> usize {
    let byte = |place: usize| name.get(place).map_or(0, |&byte| byte);
    let sample = [0, 1, name.len() / 2, name.len().wrapping_sub(2), name.len().wrapping_sub(1)].map(byte);
    let mixed = sample.into_iter().fold(name.len() as u64, |word, byte| word << 8 | u64::from(byte));
    (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACE_BITS)) as usize
}
