//! `ARINFO`. Its figures on layout describe Redis's structures, so they are worked out from the contents: they are
//! those of an array that Redis has filled in order and never deleted from.

use crate::commands::prelude::*;
use crate::types::array::{MAX_INDEX, SLICE_SIZE};
use crate::types::{Array, Collection};

const MOST_IN_SPARSE_SLICE: usize = 10;
const SLICES_IN_BLOCK: u64 = 2048;

/// The size of the directory, and how many blocks of slices it lists once the slices outgrow one block.
fn directory(array: &Array) -> (u64, u64) {
    let last = array.slices().next_back().unwrap_or(0);
    if last < SLICES_IN_BLOCK {
        return ((last + 1).next_power_of_two(), 0);
    }
    let mut previous = None;
    let blocks = array.slices().map(|slice| slice / SLICES_IN_BLOCK);
    let count = blocks.filter(|&block| previous.replace(block) != Some(block)).count() as u64;
    (count.next_power_of_two().max(4), count)
}

pub fn arinfo(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, is_full) = (args.bytes()?, args.accept("full"));
    args.end()?;
    let array = cx.read::<Array>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    let (directory_size, blocks) = directory(array);
    reply.map(if is_full { 12 } else { 7 })?;
    for (name, figure) in [
        ("count", array.len() as u64),
        ("len", array.span()),
        ("next-insert-index", if array.cursor() > MAX_INDEX { 0 } else { array.cursor() }),
        ("slices", array.slices().len() as u64),
        ("directory-size", directory_size),
        ("super-dir-entries", blocks),
        ("slice-size", SLICE_SIZE),
    ] {
        reply.bulk(name)?;
        super::reply_index(figure, reply)?;
    }
    if is_full { reply_slices(array, reply) } else { Ok(()) }
}

fn reply_slices(array: &Array, reply: &mut Reply) -> Result<()> {
    let (mut dense, mut dense_values, mut dense_places, mut sparse_places) = (0, 0, 0, 0);
    for first in array.slices().map(|number| number * SLICE_SIZE) {
        let last = first + (SLICE_SIZE - 1);
        let values = array.count(first, last);
        let mut indices = array.range(first, last).map(|(index, _)| index as usize);
        if values > MOST_IN_SPARSE_SLICE
            && let (Some(low), Some(high)) = (indices.next(), indices.next_back())
        {
            dense += 1;
            dense_values += values;
            dense_places += (high - low + 1).next_power_of_two();
        } else {
            sparse_places += values.next_power_of_two().clamp(4, MOST_IN_SPARSE_SLICE);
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
        ("avg-sparse-size", sparse_places, sparse),
    ] {
        reply.bulk(name)?;
        reply.double(total as f64 / count.max(1) as f64)?;
    }
    Ok(())
}
