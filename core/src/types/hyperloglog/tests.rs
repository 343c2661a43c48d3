use std::ops::Range;

use super::estimate::{estimate, estimate_by_levels};
use super::{EMPTY, HEADER, HyperLogLog, Invalid, Union, add, cache_count, raise, sparse};

const SPARSE_LIMIT: usize = 3000;

fn counting(numbers: Range<u32>, sparse_limit: usize) -> Vec<u8> {
    let mut value = EMPTY.to_vec();
    for number in numbers {
        add(&mut value, format!("element {number}").as_bytes(), sparse_limit).unwrap();
    }
    value
}

fn union_of(values: &[&[u8]]) -> Union {
    let mut union = Union::default();
    for value in values {
        union.include(HyperLogLog::new(value).unwrap()).unwrap();
    }
    union
}

#[test]
fn counts_and_sizes_are_those_of_redis() {
    for (elements, count, size) in
        [(0, 0, 18), (3, 3, 27), (100, 100, 287), (1000, 1003, 1910), (100_000, 99_652, 12_304)]
    {
        let value = counting(0..elements, SPARSE_LIMIT);
        assert_eq!((HyperLogLog::new(&value).unwrap().count(), value.len()), (Ok(count), size));
    }
}

#[test]
fn the_sparse_and_dense_forms_hold_the_same_registers() {
    for elements in [1, 30, 700, 6000] {
        let [sparse, dense] = [usize::MAX, 0].map(|limit| counting(0..elements, limit));
        assert!(sparse.len() < dense.len());
        assert_eq!(union_of(&[&sparse]).planes, union_of(&[&dense]).planes);
    }
}

#[test]
fn a_union_is_like_counting_every_element_in_one_value() {
    for (split, end) in [(10, 20), (500, 1400), (1400, 2800), (100, 9000)] {
        let (mut low, high) = (counting(0..split, SPARSE_LIMIT), counting(split / 2..end, SPARSE_LIMIT));
        let (union, whole) = (union_of(&[&low, &high]), counting(0..end, SPARSE_LIMIT));
        assert_eq!(Ok(union.count()), HyperLogLog::new(&whole).unwrap().count());

        let mut one_by_one = low.clone();
        for (register, level) in union.raised() {
            raise(&mut one_by_one, sparse::Cursor::START, register, level, SPARSE_LIMIT).unwrap();
        }
        union.store(&mut low, SPARSE_LIMIT);
        assert_eq!(low, one_by_one);
    }
}

#[test]
fn the_quick_estimate_is_the_published_one() {
    let mut rng = fastrand::Rng::with_seed(4);
    for highest in 0..64 {
        for lowest in [0, highest / 2, highest] {
            let registers = std::array::from_fn(|_| rng.u8(lowest..=highest));
            assert_eq!(estimate(&registers), estimate_by_levels(&registers));
        }
    }
}

#[test]
fn a_cached_count_lasts_until_a_register_changes() {
    let mut value = counting(0..5, SPARSE_LIMIT);
    cache_count(&mut value, 5);
    assert_eq!(add(&mut value, b"element 1", SPARSE_LIMIT), Ok(false));
    assert_eq!(HyperLogLog::new(&value).unwrap().cached_count(), Some(5));
    assert_eq!(add(&mut value, b"new", SPARSE_LIMIT), Ok(true));
    assert_eq!(HyperLogLog::new(&value).unwrap().cached_count(), None);
}

#[test]
fn damaged_values_are_refused() {
    for foreign in [&b"text"[..], &EMPTY[..HEADER - 1], b"HYLL\0...........short", b"HYLL\x02............."] {
        assert_eq!(HyperLogLog::new(foreign).err(), Some(Invalid::Foreign));
    }
    for corrupt in [[EMPTY, b"\0"].concat(), EMPTY[..HEADER].to_vec(), EMPTY[..=HEADER].to_vec()] {
        assert_eq!(HyperLogLog::new(&corrupt).unwrap().count(), Err(Invalid::Corrupt));
    }
}

#[test]
fn counting_and_merging_agree_on_any_damage() {
    let mut rng = fastrand::Rng::with_seed(3);
    let intact = counting(0..60, SPARSE_LIMIT);
    for round in 0..300_u32 {
        let mut value = intact.clone();
        value[rng.usize(HEADER..intact.len())] = rng.u8(..);
        value.truncate(rng.usize(HEADER..intact.len() * 3));
        let added = add(&mut value, &round.to_le_bytes(), rng.usize(..300));
        let (value, mut union) = (HyperLogLog::new(&value).unwrap(), Union::default());
        assert_eq!(union.include(value).map(|()| union.count()), value.count());
        assert!(added.is_ok() || value.count().is_err());
    }
}
