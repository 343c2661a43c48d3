//! `BITOP`'s operators. They work a block at a time, so that the result stays in the cache while every source
//! passes over it, in loops that the compiler turns into vector instructions: AVX2 where the processor has it.

use multiversion::multiversion;

const BLOCK: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and in no other.
    Diff,
    /// In some other source and not in the first.
    Diff1,
    /// In the first source and in some other.
    AndOr,
    /// In exactly one source.
    One,
}

impl Operator {
    /// The result is as long as the longest source. There must be at least one.
    pub fn apply(self, sources: &[&[u8]]) -> Vec<u8> {
        #[multiversion(targets("x86_64+avx2"))]
        fn vectorized(operator: Operator, sources: &[&[u8]]) -> Vec<u8> {
            operator.apply_in_blocks(sources)
        }
        vectorized(self, sources)
    }

    #[inline(always)]
    fn apply_in_blocks(self, sources: &[&[u8]]) -> Vec<u8> {
        let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
        let mut result = Vec::with_capacity(len);
        // Which bits two sources have had.
        let mut repeated = vec![0; if self == Self::One { len.min(BLOCK) } else { 0 }];
        let mut others = sources[1..].to_vec();
        for start in (0..len).step_by(BLOCK) {
            let end = len.min(start + BLOCK);
            let first = part(sources[0], start, end);
            if !matches!(self, Self::Diff1 | Self::AndOr) {
                result.extend_from_slice(first);
            }
            result.resize(end, 0);
            let block = &mut result[start..];
            repeated.fill(0);
            for other in &others {
                let other = part(other, start, end);
                match self {
                    Self::And => intersect(block, other),
                    Self::Xor => merge(block, other, |bits, other| bits ^ other),
                    Self::Diff => merge(block, other, |bits, other| bits & !other),
                    Self::One => {
                        for ((bits, repeated), other) in block.iter_mut().zip(&mut repeated).zip(other) {
                            *repeated |= *bits & other;
                            *bits |= other;
                        }
                    }
                    _ => merge(block, other, |bits, other| bits | other),
                }
            }
            match self {
                Self::Not => merge(block, first, |_, first| !first),
                Self::Diff1 => merge(block, first, |bits, first| bits & !first),
                Self::AndOr => intersect(block, first),
                Self::One => merge(block, &repeated, |bits, repeated| bits & !repeated),
                _ => {}
            }
            // A source that has ended is all zeros, which matter only to AND, and there they end the work.
            others.retain(|other| other.len() > end);
            if self == Self::And && others.len() + 1 < sources.len() {
                break;
            }
        }
        result.resize(len, 0);
        result
    }
}

#[inline(always)]
fn part(source: &[u8], start: usize, end: usize) -> &[u8] {
    source.get(start..end.min(source.len())).unwrap_or_default()
}

#[inline(always)]
fn merge(block: &mut [u8], other: &[u8], operation: impl Fn(u8, u8) -> u8) {
    for (bits, other) in block.iter_mut().zip(other) {
        *bits = operation(*bits, *other);
    }
}

#[inline(always)]
fn intersect(block: &mut [u8], other: &[u8]) {
    merge(block, other, |bits, other| bits & other);
    block[other.len()..].fill(0);
}
