//! What several families share when they pick elements: ranges, pops from several keys, scans and samples.

pub mod sample;
pub mod scan;

use std::ops::Range;

use crate::commands::prelude::*;

/// Inclusive indexes, which count from the end if they are negative.
pub fn index_range(start: i64, stop: i64, length: usize) -> Range<usize> {
    let resolve = |index: i64| if index < 0 { index + length as i64 } else { index };
    let end = resolve(stop).saturating_add(1).clamp(0, length as i64);
    resolve(start).clamp(0, end) as usize..end as usize
}

/// The arguments of `LMPOP` and `ZMPOP`: `numkeys key... end [COUNT count]`.
pub struct MultiPop<'a, End> {
    pub keys: &'a [&'a [u8]],
    pub end: End,
    pub count: usize,
}

impl<'a, End> MultiPop<'a, End> {
    pub fn parse(mut args: Args<'a>, parse_end: fn(&[u8]) -> Result<End>) -> Result<Self> {
        let keys = args.count_or(1, Error::new("ERR numkeys should be greater than 0"))?;
        let (keys, end, mut count) = (args.several(keys)?, parse_end(args.bytes()?)?, 1);
        if args.accept("count") {
            count = args.count_or(1, Error::new("ERR count should be greater than 0"))?;
        }
        args.end()?;
        Ok(Self { keys, end, count })
    }
}
