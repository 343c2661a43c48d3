use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::types::Collection;

type Model = BTreeMap<u64, Vec<u8>>;

fn assert_holds(array: &Array, model: &Model, first: u64, last: u64) {
    let expected = || model.range(first..=last).map(|(index, bytes)| (*index, &bytes[..]));
    assert!(array.range(first, last).eq(expected()));
    assert!(array.range(first, last).rev().eq(expected().rev()));
    assert_eq!(array.count(first, last), expected().count());
    assert_eq!(array.get(first), model.get(&first).map(Vec::as_slice));
    assert_eq!(array.len(), model.len());
    assert_eq!(array.span(), model.keys().next_back().map_or(0, |index| index + 1));
}

#[test]
fn an_array_behaves_as_a_sorted_map_and_clones_stay_as_they_were() {
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let (mut array, mut model) = (Array::default(), Model::new());
        let mut snapshot = (array.clone(), model.clone());
        for _ in 0..300 {
            let first =
                random.choice([0, SLICE_SIZE - 100, 1 << 40, MAX_INDEX - 199]).unwrap() + random.u64(0..200);
            let width = random.choice([0, 0, 5, 130]).unwrap();
            let last = first.saturating_add(width).min(MAX_INDEX);
            match random.u8(0..10) {
                0..5 => {
                    let bytes = vec![
                        random.u8(..);
                        random.usize(INLINE - 2..INLINE + 3) * usize::from(random.bool())
                    ];
                    for index in first..=last {
                        assert_eq!(array.set(index, &bytes), model.insert(index, bytes.clone()).is_none());
                    }
                }
                5..9 => {
                    assert_eq!(
                        array.remove(first, last),
                        model.extract_if(first..=last, |_, _| true).count()
                    );
                }
                _ => {
                    assert_holds(&snapshot.0, &snapshot.1, 0, MAX_INDEX);
                    snapshot = (array.clone(), model.clone());
                }
            }
            assert_holds(&array, &model, first.saturating_sub(random.u64(0..70)), last);
        }
        assert_eq!(array.remove(0, MAX_INDEX), model.len());
        assert_eq!(array.heap_bytes(), Array::default().heap_bytes());
    }
}

#[test]
fn a_ring_keeps_its_newest_values_through_changes_of_size() {
    let mut random = Rng::with_seed(1);
    let (mut array, mut model, mut size) = (Array::default(), Vec::new(), 5);
    for number in 0..500_u16 {
        if random.u8(0..8) == 0 {
            size = random.u64(1..12);
        }
        array.fit_ring(size);
        array.push_ring(size, &number.to_le_bytes());
        model.insert(0, number.to_le_bytes());
        model.truncate(size as usize);
        let value = |steps| array.get(Array::step_back(array.newest(), steps, array.span())).unwrap();
        assert!((0..array.len() as u64).map(value).eq(&model));
    }
}
