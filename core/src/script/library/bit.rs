//! The `bit` library: operations on numbers taken as 32-bit integers. Results are signed.

use crate::script::lua::{Done, Native, Result, Slot, Stack, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("tobit", |stack| unary(stack, |word| word)),
    ("bnot", |stack| unary(stack, |word| !word)),
    ("bswap", |stack| unary(stack, u32::swap_bytes)),
    ("band", |stack| fold(stack, |left, right| left & right)),
    ("bor", |stack| fold(stack, |left, right| left | right)),
    ("bxor", |stack| fold(stack, |left, right| left ^ right)),
    ("lshift", |stack| shift(stack, u32::wrapping_shl)),
    ("rshift", |stack| shift(stack, u32::wrapping_shr)),
    ("arshift", |stack| shift(stack, |word, by| (word as i32).wrapping_shr(by) as u32)),
    ("rol", |stack| shift(stack, u32::rotate_left)),
    ("ror", |stack| shift(stack, u32::rotate_right)),
    ("tohex", to_hex),
];

/// Adding 2^52 + 2^51 rounds a number to the nearest integer, and leaves that in the low bits of the sum.
fn word(stack: &Stack, slot: Slot) -> Result<u32> {
    Ok((stack.number_argument(slot)? + 6_755_399_441_055_744.0).to_bits() as u32)
}

fn give(stack: &mut Stack, word: u32) -> Result<Done> {
    stack.give(Value::Number(f64::from(word as i32)))
}

fn unary(stack: &mut Stack, operation: fn(u32) -> u32) -> Result<Done> {
    give(stack, operation(word(stack, 1)?))
}

fn shift(stack: &mut Stack, operation: fn(u32, u32) -> u32) -> Result<Done> {
    give(stack, operation(word(stack, 1)?, word(stack, 2)?))
}

fn fold(stack: &mut Stack, operation: fn(u32, u32) -> u32) -> Result<Done> {
    let mut total = word(stack, 1)?;
    for slot in 2..=stack.argument_count() {
        total = operation(total, word(stack, slot)?);
    }
    give(stack, total)
}

/// A negative count of digits asks for capitals.
fn to_hex(stack: &mut Stack) -> Result<Done> {
    let value = word(stack, 1)?;
    let digits = if stack.argument_count() < 2 { 8 } else { word(stack, 2)? as i32 };
    let text = if digits < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    stack.give(Value::String(&text.as_bytes()[8 - digits.unsigned_abs().min(8) as usize..]))
}
