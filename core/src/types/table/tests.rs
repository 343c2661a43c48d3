use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::Table;

fn key(number: usize) -> Vec<u8> {
    format!("member:{number:09}").into_bytes()
}

fn filled(count: usize, value: &[u8]) -> Table {
    let mut table = Table::default();
    (0..count).for_each(|number| assert!(table.insert(&key(number), value)));
    table
}

fn contents(table: &Table) -> HashMap<Vec<u8>, Vec<u8>> {
    assert_eq!(table.iter().count(), table.len());
    assert_eq!(table.segment_bytes, table.segments.iter().map(|segment| segment.heap_bytes()).sum());
    table.iter().map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

#[test]
fn changes_match_a_map_and_leave_clones_alone() {
    let mut random = Rng::with_seed(1);
    let (mut table, mut model) = (Table::default(), HashMap::new());
    for inserts_in_ten in [9, 5, 0, 8, 1] {
        let snapshot = (table.clone(), model.clone());
        for _ in 0..12_000 {
            let number = random.usize(..4000);
            let key = key(number).repeat([1, 1, 1, 7, 8, 0][number % 6]);
            if random.u8(..10) < inserts_in_ten {
                let value = vec![random.u8(..); random.choice([0, 1, 8, 8, 100, 255, 256]).unwrap()];
                assert_eq!(table.insert(&key, &value), model.insert(key.clone(), value).is_none());
            } else {
                assert_eq!(table.remove(&key), model.remove(&key).is_some());
            }
            assert_eq!(table.get(&key), model.get(&key).map(Vec::as_slice));
        }
        assert_eq!(contents(&table), model);
        assert_eq!(contents(&snapshot.0), snapshot.1);
    }
}

#[test]
fn a_scan_meets_every_lasting_entry_while_the_table_grows_and_shrinks() {
    let mut table = filled(1500, b"");
    let (mut seen, mut cursor, mut round) = (HashSet::new(), 0, 0);
    loop {
        cursor = table.scan(cursor, 200, |(key, _)| seen.extend([key.to_vec()]));
        assert!(cursor < 1 << 53);
        if cursor == 0 {
            break;
        }
        for number in 1500..5000 {
            assert!(if round % 2 == 0 {
                table.insert(&key(number), b"")
            } else {
                table.remove(&key(number))
            });
        }
        round += 1;
    }
    assert!((0..1500).all(|number| seen.contains(&key(number))));
}

#[test]
fn deleting_in_scan_order_empties_the_table_and_frees_its_memory() {
    let (mut table, mut cursor) = (filled(10_000, b"value"), 0);
    while !table.is_empty() {
        let mut keys = Vec::new();
        cursor = table.scan(cursor, 10, |(key, _)| keys.push(key.to_vec()));
        assert!(keys.iter().all(|key| table.remove(key)));
    }
    assert_eq!(cursor, 0);
    assert!(table.heap_bytes() < 1500, "{}", table.heap_bytes());
}

#[test]
fn random_entries_are_fair_and_popping_yields_each_once() {
    let (mut table, mut random) = (filled(2050, b""), Rng::with_seed(2));
    let mut draws = HashMap::new();
    for _ in 0..2050 * 30 {
        *draws.entry(table.random(&mut random).unwrap().0).or_insert(0.0) += 1.0;
    }
    let chi_squared: f64 = draws.values().map(|count| (count - 30.0_f64).powi(2) / 30.0).sum();
    assert!(chi_squared < 2500.0, "{chi_squared}");
    let popped = std::iter::from_fn(|| table.pop_random(&mut random, |(key, _)| key.to_vec()));
    assert_eq!(popped.collect::<HashSet<_>>().len(), 2050);
}

#[test]
fn an_entry_costs_under_ten_bytes_beyond_its_own() {
    assert!(filled(20_000, b"").heap_bytes() < 20_000 * 26);
}
