//! `math.random` from POSIX's 48-bit generator, as in Redis: a seed gives the same numbers on every platform.
//! The state belongs to the interpreter, and carries over from one script to the next.

use crate::script::lua::{Done, Error, Result, Slot, Stack, Value};

const MULTIPLIER: u64 = 0x5_DEEC_E66D;
const INCREMENT: u64 = 0xB;
const UNSEEDED: u64 = 0x1234_ABCD_330E;

pub fn open_math(stack: &mut Stack, standard: Slot) -> Result<Slot> {
    let math = stack.push_field(standard, "math")?;
    let generator = stack.push_table(1, 0)?;
    store(stack, generator, UNSEEDED)?;
    stack.put_functions(math, &[("random", random), ("randomseed", seed)], generator)?;
    Ok(math)
}

/// 48 bits fit in a Lua number.
fn store(stack: &mut Stack, generator: Slot, state: u64) -> Result<()> {
    stack.push(Value::Number(state as f64))?;
    stack.set_item(generator, 1)
}

fn seed(stack: &mut Stack) -> Result<Done> {
    let seed = stack.integer_argument(1)? as u32;
    let generator = stack.push_captured()?;
    store(stack, generator, u64::from(seed) << 16 | UNSEEDED & 0xFFFF)?;
    Ok(Done::Values(0))
}

fn random(stack: &mut Stack) -> Result<Done> {
    let generator = stack.push_captured()?;
    let state = stack.push_item(generator, 1)?;
    let state = stack.number(state).unwrap_or_default() as u64;
    let state = state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT) & ((1 << 48) - 1);
    store(stack, generator, state)?;

    let fraction = f64::from((state >> 17) as i32 % i32::MAX) / f64::from(i32::MAX);
    let (low, high) = match stack.argument_count() {
        0 => return stack.give(Value::Number(fraction)),
        1 => (1, stack.integer_argument(1)?),
        2 => (stack.integer_argument(1)?, stack.integer_argument(2)?),
        _ => return Err(Error::located("wrong number of arguments")),
    };
    if low > high {
        return Err(Error::argument(stack.argument_count(), "interval is empty"));
    }
    let (low, high) = (f64::from(low), f64::from(high));
    stack.give(Value::Number((fraction * (high - low + 1.0)).floor() + low))
}
