//! `ARINFO`. Its figures on layout are this engine's own, in Redis's terms: every slice is in one directory with
//! no spare places, and a slice counts as dense when it has more values than Redis would keep in a sparse one.

use crate::commands::prelude::*;
use crate::types::array::{MAX_INDEX, SLICE_SIZE};
use crate::types::{Array, Collection};

const MOST_IN_SPARSE_SLICE: usize = 10;

pub fn arinfo(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, is_full) = (args.bytes()?, args.accept("full"));
    args.end()?;
    let array = cx.read::<Array>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    let slices = array.slices().len() as u64;
    reply.map(if is_full { 12 } else { 7 })?;
    for (name, figure) in [
        ("count", array.len() as u64),
        ("len", array.span()),
        ("next-insert-index", if array.cursor() > MAX_INDEX { 0 } else { array.cursor() }),
        ("slices", slices),
        ("directory-size", slices),
        ("super-dir-entries", 0),
        ("slice-size", SLICE_SIZE),
    ] {
        reply.bulk(name)?;
        super::reply_index(figure, reply)?;
    }
    if is_full { reply_slices(array, reply) } else { Ok(()) }
}

fn reply_slices(array: &Array, reply: &mut Reply) -> Result<()> {
    let (mut dense, mut dense_values, mut dense_places) = (0, 0, 0);
    for first in array.slices().map(|number| number * SLICE_SIZE) {
        let last = first + (SLICE_SIZE - 1);
        let values = array.count(first, last);
        let mut indices = array.range(first, last).map(|(index, _)| index as usize);
        if values > MOST_IN_SPARSE_SLICE
            && let (Some(low), Some(high)) = (indices.next(), indices.next_back())
        {
            dense += 1;
            dense_values += values;
            dense_places += high - low + 1;
        }
    }
    let sparse = array.slices().len() - dense;
    for (name, count) in [("dense-slices", dense), ("sparse-slices", sparse)] {
        reply.bulk(name)?;
        reply.integer(count)?;
    }
    for (name, total, count) in [
        ("avg-dense-size", dense_places, dense),
        ("avg-dense-fill", dense_values, dense_places),
        ("avg-sparse-size", array.len() - dense_values, sparse),
    ] {
        reply.bulk(name)?;
        reply.double(total as f64 / count.max(1) as f64)?;
    }
    Ok(())
}
