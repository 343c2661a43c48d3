use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Set, SetLimits};
use crate::types::{Collection, PackedLimits};

const LIMITS: SetLimits = SetLimits { integers: 24, packed: PackedLimits { entries: 12, value: 20 } };

type Model = BTreeSet<Vec<u8>>;

fn contents(set: &Set) -> Model {
    assert_eq!(set.iter().count(), set.len());
    set.iter().map(|member| member.to_vec()).collect()
}

fn random_set(random: &mut Rng) -> (Set, Model) {
    let (mut set, mut model) = (Set::default(), Model::new());
    let (kinds, spread) = (random.u8(1..6), random.choice([3, 8, 40]).unwrap());
    for _ in 0..random.usize(..150) {
        let number = random.i64(-spread..spread);
        let member = match random.u8(..kinds) {
            kind @ 0..3 => (number << (kind * 20)).to_string(),
            3 => format!("{number:03}"),
            _ => format!("{number:030}"),
        }
        .into_bytes();
        assert_eq!(set.contains(&member), model.contains(&member));
        match random.u8(..8) {
            0 => assert_eq!(set.remove(&member), model.remove(&member)),
            1 => assert_ne!(set.pop_random(random, |popped| model.remove(popped)), Some(false)),
            _ => assert_eq!(set.insert(&member, LIMITS), model.insert(member)),
        }
    }
    assert_eq!(contents(&set), model);
    (set, model)
}

#[test]
fn changes_and_algebra_match_a_model_in_every_form() {
    let mut random = Rng::with_seed(1);
    for _ in 0..200 {
        let (sets, models): (Vec<_>, Vec<_>) =
            (0..random.usize(1..6)).map(|_| random_set(&mut random)).unzip();
        let mut sets: Vec<_> = sets.iter().collect();
        let fold = |combine: fn(&Model, &Model) -> Model| {
            models[1..].iter().fold(models[0].clone(), |result, next| combine(&result, next))
        };
        assert_eq!(contents(&Set::union(&sets, LIMITS)), fold(|left, right| left | right));
        assert_eq!(contents(&sets[0].difference(&sets[1..], LIMITS)), fold(|left, right| left - right));
        assert_eq!(contents(&Set::intersection(&mut sets, LIMITS)), fold(|left, right| left & right));
    }
}

#[test]
fn integers_are_sorted_and_other_members_follow_in_order_of_insertion() {
    let mut set = Set::default();
    set.insert_each(&["3", "-70000", "2", "b", "1", "a"], LIMITS);
    assert_eq!(set.iter().map(|member| member.to_vec()).collect::<Vec<_>>().join(&b' '), b"-70000 2 3 b 1 a");
}
