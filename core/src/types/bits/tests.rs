use fastrand::Rng;

use super::*;

fn random_bytes(random: &mut Rng, len: usize) -> Vec<u8> {
    (0..len).map(|_| random.u8(..)).collect()
}

#[test]
fn counts_and_positions_agree_with_reading_each_bit() {
    let mut random = Rng::with_seed(1);
    for _ in 0..200 {
        let len = random.choice([1, 2, 40, 1200]).unwrap();
        let mut bytes = vec![if random.bool() { 0 } else { 0xff }; len as usize];
        for _ in 0..3 {
            set(&mut bytes, random.u64(0..len * 8), random.bool());
        }
        let last = random.u64(len * 4..len * 8);
        let first = random.u64(0..=last.min(99));
        assert_eq!(count(&bytes, first, last), (first..=last).filter(|&bit| get(&bytes, bit)).count() as u64);
        for value in [false, true] {
            assert_eq!(
                position(&bytes, value, first, last),
                (first..=last).find(|&bit| get(&bytes, bit) == value)
            );
        }
    }
}

#[test]
fn operators_agree_with_their_definitions() {
    use Operator::{And, AndOr, Diff, Diff1, Not, One, Or, Xor};
    let mut random = Rng::with_seed(2);
    for operator in [And, Or, Xor, Not, Diff, Diff1, AndOr, One].repeat(8) {
        let lengths =
            random.choose_multiple([0, 3, 4096, 4100, 9000, 9001], if operator == Not { 1 } else { 3 });
        let mut sources: Vec<_> = lengths.iter().map(|&len| random_bytes(&mut random, len)).collect();
        random.shuffle(&mut sources);
        let result = operator.apply(&sources.iter().map(Vec::as_slice).collect::<Vec<_>>());
        assert_eq!(Some(&result.len()), lengths.iter().max());
        for bit in (0..result.len() as u64 * 8).step_by(13) {
            let first = get(&sources[0], bit);
            let ones = sources.iter().filter(|source| get(source, bit)).count();
            let expected = match operator {
                And => ones == sources.len(),
                Or => ones > 0,
                Xor => ones % 2 == 1,
                Not => !first,
                Diff => first && ones == 1,
                Diff1 => !first && ones > 0,
                AndOr => first && ones > 1,
                One => ones == 1,
            };
            assert_eq!(get(&result, bit), expected, "{operator:?} at bit {bit}");
        }
    }
}

#[test]
fn a_field_changes_only_its_own_bits_and_reads_back_wrapped() {
    let mut random = Rng::with_seed(3);
    for _ in 0..500 {
        let Some(encoding) = Encoding::new(random.bool(), random.i64(1..=64)) else { continue };
        let (start, value) = (random.u64(0..=32), random.i64(..));
        let mut bytes = random_bytes(&mut random, 12);
        let mut expected = bytes.clone();
        for place in 0..encoding.width() {
            set(&mut expected, start + encoding.width() - 1 - place, value >> place & 1 == 1);
        }
        encoding.set(&mut bytes, start, value);
        assert_eq!(bytes, expected);
        assert_eq!(Some(encoding.get(&bytes, start)), encoding.fit(value.into(), Overflow::Wrap));
    }
}

#[test]
fn a_value_out_of_range_wraps_saturates_or_fails() {
    for (signed, width, value, expected) in [
        (true, 8, 128, [Some(-128), Some(127), None]),
        (true, 8, -128, [Some(-128); 3]),
        (false, 8, -1, [Some(255), Some(0), None]),
        (true, 64, -(1 << 63) - 1, [Some(i64::MAX), Some(i64::MIN), None]),
    ] {
        let encoding = Encoding::new(signed, width).unwrap();
        assert_eq!(
            [Overflow::Wrap, Overflow::Saturate, Overflow::Fail].map(|rule| encoding.fit(value, rule)),
            expected
        );
    }
}
