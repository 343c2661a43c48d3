use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::algebra::{self, Aggregate, Operand, Source};
use super::{Direction, Entry, LexBound, ScoreBound, SortedSet};
use crate::types::{Collection, PackedLimits};

const LIMITS: PackedLimits = PackedLimits { entries: 128, value: 64 };

#[derive(Clone, Default)]
struct Model(BTreeMap<Vec<u8>, f64>);

impl Model {
    fn sorted(&self) -> Vec<Entry<'_>> {
        let mut entries: Vec<_> = self.0.iter().map(|(member, &score)| Entry { score, member }).collect();
        entries.sort_by(Entry::order);
        entries
    }

    fn assert_matches(&self, set: &SortedSet, rng: &mut Rng) {
        let sorted = self.sorted();
        assert_eq!(set.iter().collect::<Vec<_>>(), sorted);
        for (rank, entry) in sorted.iter().enumerate() {
            assert_eq!(set.rank(entry.member), Some((rank, entry.score)));
        }
        for _ in 0..10 {
            let start = rng.usize(..=sorted.len());
            let ranks = start..rng.usize(start..=sorted.len());
            assert!(set.range(ranks.clone(), Direction::Descending).eq(sorted[ranks].iter().rev().copied()));

            let [min, max] =
                [(); 2].map(|()| ScoreBound { score: f64::from(rng.i8(-9..9)), inclusive: rng.bool() });
            let expected =
                sorted.iter().filter(|entry| !min.starts_after(entry.score) && max.reaches(entry.score));
            assert!(set.range(set.ranks_by_score(min, max), Direction::Ascending).eq(expected.copied()));
        }
    }
}

fn member(number: usize, longest: usize) -> Vec<u8> {
    let width = if number.is_multiple_of(7) { number * 31 % longest } else { number % longest.min(60) };
    format!("{number:0width$}").into_bytes()
}

/// Grows a set and then drains it, while a clone from each round must stay as it was.
fn follow_the_model(seed: u64, members: usize, longest: usize, scores: i32) {
    let mut rng = Rng::with_seed(seed);
    let (mut set, mut model) = (SortedSet::default(), Model::default());
    for round in 0..12 {
        let (snapshot, snapshot_model) = (set.clone(), model.clone());
        for _ in 0..members / 2 {
            let member = member(rng.usize(..members), longest);
            if rng.usize(..12) >= round {
                let score = f64::from(rng.i32(-scores..=scores));
                assert_eq!(set.insert(&member, score, LIMITS), model.0.insert(member, score));
            } else {
                assert_eq!(set.remove(&member), model.0.remove(&member).is_some());
            }
        }
        let start = rng.usize(..=set.len());
        let ranks = start..rng.usize(start..=set.len());
        let removed: Vec<_> =
            model.sorted()[ranks.clone()].iter().map(|entry| entry.member.to_vec()).collect();
        set.remove_ranks(ranks);
        for member in removed {
            model.0.remove(&member);
            assert_eq!(set.score(&member), None);
        }
        model.assert_matches(&set, &mut rng);
        assert_eq!(snapshot.iter().collect::<Vec<_>>(), snapshot_model.sorted());
        if round == 5 {
            set = SortedSet::from_sorted(model.sorted().into_iter(), LIMITS);
        }
    }
}

#[test]
fn a_small_set_follows_the_model() {
    for seed in 0..20 {
        follow_the_model(seed, 10 + seed as usize * 12, 60, 5);
    }
}

#[test]
fn a_large_set_follows_the_model() {
    for (seed, scores) in [(1, 0), (2, 8), (3, 100_000)] {
        follow_the_model(seed, 5000, 200, scores);
    }
}

#[test]
fn members_larger_than_a_leaf_follow_the_model() {
    for seed in 0..4 {
        follow_the_model(seed, 600, 5000, seed as i32);
    }
}

#[test]
fn ranges_of_members_match_a_filter() {
    let mut rng = Rng::with_seed(7);
    for size in [0, 1, 50, 3000] {
        let mut set = SortedSet::default();
        for _ in 0..size {
            set.insert(&member(rng.usize(..4000), 20), 0.0, LIMITS);
        }
        for _ in 0..50 {
            let ends = [(); 2].map(|()| member(rng.usize(..4000), 20));
            let [min, max] = ends.each_ref().map(|end| {
                let bounds =
                    [LexBound::Lowest, LexBound::Highest, LexBound::Inclusive(end), LexBound::Exclusive(end)];
                bounds[rng.usize(..4)]
            });
            let expected =
                set.iter().filter(|entry| !min.starts_after(entry.member) && max.reaches(entry.member));
            let ranks = set.ranks_by_member(min, max, Direction::Ascending);
            assert!(set.range(ranks, Direction::Ascending).eq(expected));
        }
    }
}

#[test]
fn a_scan_visits_each_lasting_member_once_while_the_set_grows_and_shrinks() {
    let mut set = SortedSet::default();
    for number in 0..1000 {
        set.insert(format!("lasting {number}").as_bytes(), f64::from(number), LIMITS);
    }
    let (mut cursor, mut seen, mut step) = (0, BTreeSet::new(), 0);
    loop {
        cursor = set.scan(cursor, 40, |entry| {
            assert!(!entry.member.starts_with(b"lasting") || seen.insert(entry.member.to_vec()));
        });
        if cursor == 0 {
            break;
        }
        step += 1;
        if step % 8 == 0 {
            set.remove_ranks(1000..set.len());
        } else {
            for number in 0..600 {
                set.insert(format!("{step} {number}").as_bytes(), 1e6, LIMITS);
            }
        }
    }
    assert_eq!(seen.len(), 1000);
}

#[test]
fn a_set_is_packed_up_to_its_limits() {
    let mut set = SortedSet::default();
    for number in 0..128 {
        set.insert(&[number; 64], 1.0, LIMITS);
    }
    assert_eq!(set.encoding(), "listpack");
    set.insert(b"one more", 1.0, LIMITS);
    assert_eq!(set.encoding(), "skiplist");

    let mut set = SortedSet::default();
    set.insert(&[0; 65], 1.0, LIMITS);
    assert_eq!(set.encoding(), "skiplist");
}

#[test]
fn a_member_of_sixteen_bytes_costs_under_forty_seven_in_any_order_and_removal_frees_it() {
    const COUNT: u32 = 20_000;
    let orders: [fn(u32) -> f64; 3] =
        [f64::from, |number| -f64::from(number), |number| Rng::with_seed(number.into()).f64()];
    for score in orders {
        let mut set = SortedSet::default();
        for number in 0..COUNT {
            set.insert(format!("{number:016}").as_bytes(), score(number), LIMITS);
        }
        assert!(set.heap_bytes() < 47 * set.len(), "{}", set.heap_bytes() / set.len());
        for number in (0..COUNT).filter(|number| number % 50 != 0) {
            set.remove(format!("{number:016}").as_bytes());
        }
        assert!(set.heap_bytes() < 110 * set.len(), "{}", set.heap_bytes() / set.len());
    }
}

#[test]
fn set_algebra_matches_scoring_each_member_by_hand() {
    let mut rng = Rng::with_seed(11);
    for round in 0..40 {
        let mut sets = vec![SortedSet::default(); 1 + round % 8];
        for (index, set) in sets.iter_mut().enumerate() {
            for _ in 0..if index == 0 || round % 3 == 0 { 400 } else { rng.usize(..20) } {
                set.insert(&[rng.u8(..)], rng.i8(..).into(), LIMITS);
            }
        }
        let mut operands: Vec<_> = sets.iter().map(|set| Operand::new(Source::Sorted(set))).collect();
        operands[0].weight = 3.0;
        let [mut sums, mut lowest, mut only_first] = [(); 3].map(|()| Model::default());
        for member in (0..=u8::MAX).map(|byte| vec![byte]) {
            let weighted = sets
                .iter()
                .zip(&operands)
                .filter_map(|(set, operand)| Some(set.score(&member)? * operand.weight));
            let scores: Vec<_> = weighted.collect();
            if !scores.is_empty() {
                sums.0.insert(member.clone(), scores.iter().sum());
            }
            if scores.len() == sets.len() {
                lowest.0.insert(member.clone(), scores.iter().copied().fold(f64::INFINITY, f64::min));
            }
            if let (Some(score), 1) = (sets[0].score(&member), scores.len()) {
                only_first.0.insert(member, score);
            }
        }
        assert_eq!(algebra::union(&operands, Aggregate::Sum), sums.sorted());
        assert_eq!(algebra::intersection(&operands, Aggregate::Min), lowest.sorted());
        assert_eq!(algebra::intersection_len(&operands, 50), lowest.0.len().min(50));
        assert_eq!(algebra::difference(&operands), only_first.sorted());
    }
}
