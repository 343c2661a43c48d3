use std::collections::VecDeque;

use fastrand::Rng;

use super::{End, List};
use crate::types::Collection;

type Model = VecDeque<Vec<u8>>;

fn assert_same(list: &List, model: &Model) {
    assert!(list.iter().eq(model.iter().map(Vec::as_slice)));
    assert!(list.iter().rev().eq(model.iter().rev().map(Vec::as_slice)));
}

fn change(list: &mut List, model: &mut Model, random: &mut Rng, element: Vec<u8>) {
    let (end, length) = (if random.bool() { End::Left } else { End::Right }, model.len());
    match random.u8(..20) {
        0 => {
            let count = random.usize(..8);
            list.discard(end, count);
            model.drain(end.span(length, count.min(length)));
        }
        1 => {
            let mut copies: Vec<_> = (0..length).filter(|&index| model[index] == element).collect();
            let limit = random.usize(..6);
            let copies: Vec<_> = copies.drain(end.span(copies.len(), limit.min(copies.len()))).collect();
            assert_eq!(list.remove_equal(end, &element, limit), copies.len());
            copies.into_iter().rev().for_each(|index| drop(model.remove(index)));
        }
        2..5 if length > 0 => {
            let index = random.usize(..length);
            list.set(index, &element);
            model[index] = element;
        }
        5..10 => {
            let index = random.usize(..=length);
            list.insert(index, &element);
            model.insert(index, element);
        }
        _ => {
            list.push(end, &element);
            model.insert(end.span(length, 0).start, element);
        }
    }
}

#[test]
fn changes_match_a_deque_and_leave_clones_alone() {
    let mut random = Rng::with_seed(1);
    for sizes in [&[0, 1, 2][..], &[3, 40], &[1, 254, 255, 300], &[1, 1, 1, 20, 20, 30_000]] {
        let (mut list, mut model) = (List::default(), Model::new());
        for _ in 0..10 {
            let snapshot = (list.clone(), model.clone());
            for _ in 0..400 {
                let element = vec![random.u8(..4); *random.choice(sizes).unwrap()];
                change(&mut list, &mut model, &mut random, element);
                assert_eq!(list.len(), model.len());
                let start = random.usize(..=model.len());
                let range = start..model.len().min(start + random.usize(..20));
                assert_eq!(list.get(start), model.get(start).map(Vec::as_slice));
                assert_eq!(list.peek(End::Right), model.back().map(Vec::as_slice));
                let mut folded = Vec::new();
                list.range(range.clone()).for_each(|element| folded.push(element));
                assert!(
                    folded.len() == list.range(range.clone()).len() && list.range(range.clone()).eq(folded)
                );
                assert!(list.range(range.clone()).eq(model.range(range).map(Vec::as_slice)));
            }
            assert_same(&list, &model);
            assert_same(&snapshot.0, &snapshot.1);
        }
        while let Some(element) = model.front().cloned() {
            list.remove_equal(End::Left, &element, usize::MAX);
            model.retain(|other| *other != element);
            assert_same(&list, &model);
        }
        assert!(list.heap_bytes() < 500);
    }
}

#[test]
fn an_element_costs_under_two_bytes_beyond_its_own() {
    for end in [End::Left, End::Right] {
        let mut list = List::default();
        (0..20_000).for_each(|_| list.push(end, &[7; 16]));
        assert!(list.heap_bytes() < 20_000 * 18, "{}", list.heap_bytes());
    }
}
