//! Putting the results of a search in order of distance.
//!
//! Members at one address are equally far, and with a count their order decides which of them a program gets. In
//! Redis that order falls out of the quicksort of Bentley and `McIlroy` ("Engineering a Sort Function", 1993), stopped
//! early, so that is the algorithm here.

use std::cmp::Ordering;

use super::Found;
use crate::types::sorted_set::Direction;

/// Keeps the first `count` results by distance, in order.
pub fn keep_first(found: &mut Vec<Found>, direction: Direction, count: usize) {
    // Distances are not negative, so their bits are in order.
    let flip = if direction == Direction::Ascending { 0 } else { u64::MAX };
    let key = move |found: &Found| found.distance.to_bits() ^ flip;
    if count < found.len() {
        let depth = 4 * found.len().ilog2();
        sort_start(found, count, depth, key);
        found.truncate(count);
    } else {
        found.sort_by_key(key);
    }
}

/// Puts the first `count` items in place. Input that is made to defeat the pivots runs out of `depth`.
fn sort_start<T>(items: &mut [T], count: usize, depth: u32, key: impl Fn(&T) -> u64 + Copy) {
    if items.len() < 7 || depth == 0 {
        return items.sort_by_key(key);
    }
    items.swap(0, choose_pivot(items.len(), |index| key(&items[index])));
    let (less, first_greater) = partition(items, key);
    sort_start(&mut items[..less], count, depth - 1, key);
    if count > first_greater {
        sort_start(&mut items[first_greater..], count - first_greater, depth - 1, key);
    }
}

fn choose_pivot(len: usize, key: impl Fn(usize) -> u64) -> usize {
    let median = |indexes: [usize; 3]| {
        let [first, second, third] = indexes.map(&key);
        let is_second = if first < second { second < third } else { second > third };
        indexes[if is_second { 1 } else { 2 * usize::from((first < second) == (first < third)) }]
    };
    let (middle, last, step) = (len / 2, len - 1, len / 8);
    match len {
        ..=7 => middle,
        8..=40 => median([0, middle, last]),
        _ => median([step, middle, last - step].map(|index| median([index - step, index, index + step]))),
    }
}

/// Splits around the first item. Returns how many are less than it, and where the greater ones start.
fn partition<T>(items: &mut [T], key: impl Fn(&T) -> u64) -> (usize, usize) {
    let (pivot, len) = (key(&items[0]), items.len());
    // Equal items gather at both ends, outside `unequal`, and move to the middle afterwards.
    let (mut unequal, mut unseen) = (1..len, 1..len);
    while !unseen.is_empty() {
        match key(&items[unseen.start]).cmp(&pivot) {
            Ordering::Less => unseen.start += 1,
            Ordering::Equal => {
                items.swap(unequal.start, unseen.start);
                (unequal.start, unseen.start) = (unequal.start + 1, unseen.start + 1);
            }
            Ordering::Greater => {
                while let Some(last) = unseen.next_back() {
                    match key(&items[last]).cmp(&pivot) {
                        Ordering::Greater => {}
                        Ordering::Equal => {
                            unequal.end -= 1;
                            items.swap(last, unequal.end);
                        }
                        Ordering::Less => {
                            items.swap(unseen.start, last);
                            unseen.start += 1;
                            break;
                        }
                    }
                }
            }
        }
    }
    let (low, high) = items.split_at_mut(unseen.start);
    let (less, greater) = (low.len() - unequal.start, unequal.end - low.len());
    exchange_ends(low, less);
    exchange_ends(high, greater);
    (less, len - greater)
}

/// Makes a block of `size` items at one end trade places with the rest, moving as few as it can.
fn exchange_ends<T>(items: &mut [T], size: usize) {
    let moved = size.min(items.len() - size);
    let (front, back) = items.split_at_mut(items.len() - moved);
    front[..moved].swap_with_slice(back);
}

#[cfg(test)]
mod tests {
    use super::sort_start;

    #[test]
    fn the_start_is_sorted_and_nothing_is_lost() {
        let mut rng = fastrand::Rng::with_seed(5);
        for len in 1..200 {
            let (count, spread) = (rng.usize(1..=len), rng.u64(1..60));
            let mut items: Vec<_> = (0..len).map(|_| rng.u64(..spread)).collect();
            let mut sorted = items.clone();
            sorted.sort_unstable();
            sort_start(&mut items, count, rng.u32(..9), |item| *item);
            items[count..].sort_unstable();
            assert_eq!(items, sorted);
        }
    }
}
