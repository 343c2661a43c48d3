use std::collections::BTreeMap;

use fastrand::Rng;

use super::Hash;
use crate::types::{Collection, List, PackedLimits, Set};

const LIMITS: PackedLimits = PackedLimits { entries: 12, value: 20 };

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

fn change(hash: &mut Hash, model: &mut Model, random: &mut Rng, name: &[u8]) {
    let value = vec![random.u8(..); if random.u8(..) == 0 { 300 } else { random.usize(..10) }];
    let old_deadline = model.get(name).and_then(|(_, deadline)| *deadline);
    match random.u8(..12) {
        0 => assert_eq!(hash.remove(name), model.remove(name).is_some()),
        1 => {
            let (due, before) = (random.i64(..30).max(5), model.len());
            let is_due = |(_, deadline): &&(_, Option<i64>)| deadline.is_some_and(|deadline| deadline <= due);
            assert_eq!(hash.count_due(due), model.values().filter(is_due).count());
            let removed =
                hash.remove_due(due, 3, &mut |name| assert!(model.remove(name).unwrap().1.unwrap() <= due));
            assert_eq!(removed, before - model.len());
            assert!(removed == 3 || hash.next_deadline().is_none_or(|deadline| deadline > due));
        }
        2..6 if model.contains_key(name) => {
            let deadline = Some(random.i64(0..40)).filter(|deadline| *deadline < 35);
            hash.set_deadline(name, deadline);
            model.get_mut(name).unwrap().1 = deadline;
        }
        6 | 7 => {
            let added = hash.insert_keeping_deadline(name, &value, LIMITS);
            assert_eq!(added, model.insert(name.to_vec(), (value, old_deadline)).is_none());
        }
        _ => assert_eq!(
            hash.insert(name, &value, LIMITS),
            model.insert(name.to_vec(), (value, None)).is_none()
        ),
    }
}

#[test]
fn changes_and_deadlines_match_a_map_in_every_form() {
    let mut random = Rng::with_seed(1);
    for names in [4, 10, 14, 60].repeat(8) {
        let (mut hash, mut model) = (Hash::default(), Model::new());
        for _ in 0..200 {
            let name = [random.u8(..names)];
            change(&mut hash, &mut model, &mut random, &name);
            assert_eq!(hash.len(), model.len());
            assert_eq!(hash.get(&name), model.get(&name[..]).map(|(value, _)| &value[..]));
            assert_eq!(hash.next_deadline(), model.values().filter_map(|(_, deadline)| *deadline).min());
        }
        let fields = hash.fields().map(|field| (field.name.to_vec(), (field.value.to_vec(), field.deadline)));
        assert_eq!(fields.collect::<Model>(), model);
    }
}

#[test]
fn a_small_hash_lists_deadlines_earliest_first_and_then_the_order_of_insertion() {
    let mut hash = Hash::default();
    b"edcba".iter().for_each(|&name| assert!(hash.insert(&[name], b"", LIMITS)));
    hash.set_deadline(b"c", Some(2));
    hash.set_deadline(b"a", Some(1));
    assert_eq!(hash.iter().map(|(name, _)| name[0]).collect::<Vec<_>>(), b"acedb");
}

#[test]
fn collections_fit_in_an_entry() {
    assert_eq!([size_of::<Hash>(), size_of::<List>(), size_of::<Set>()], [16; 3]);
}

#[test]
fn a_few_long_values_stay_packed_under_the_encoding_that_redis_reports() {
    let mut hash = Hash::default();
    hash.insert(b"page", &[0; 100], LIMITS);
    hash.set_deadline(b"page", Some(1));
    assert_eq!(hash.clone().encoding(), "hashtable");
    assert!(hash.heap_bytes() <= 128);
}
