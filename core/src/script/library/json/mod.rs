//! The `cjson` library and its options. Each instance keeps its options in a Lua table that its functions capture.

mod decode;
mod encode;

use super::read_only;
use crate::script::lua::{Done, Error, Native, Result, Slot, Stack, Value};

/// A field of the metatable that keeps a table, even an empty one, an array.
const ARRAY_MARK: &str = "__is_cjson_array";

/// An option's index in the captured table.
#[derive(Clone, Copy)]
enum Setting {
    ConvertSparse = 1,
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    KeepBuffer,
    EncodeInvalidNumbers,
    DecodeInvalidNumbers,
    MarkArrays,
}

/// The index of the metatable for marked arrays, after the options.
const ARRAY_METATABLE: i32 = Setting::MarkArrays as i32 + 1;

/// A switch is stored as its position among these words.
const WORDS: [&[u8]; 3] = [b"off", b"on", b"null"];
const OFF: i32 = 0;
const ON: i32 = 1;
const AS_NULL: i32 = 2;

const DEFAULTS: [(Setting, i32); 10] = [
    (Setting::ConvertSparse, OFF),
    (Setting::SparseRatio, 2),
    (Setting::SparseSafe, 10),
    (Setting::EncodeDepth, 1000),
    (Setting::DecodeDepth, 1000),
    (Setting::Precision, 14),
    (Setting::KeepBuffer, ON),
    (Setting::EncodeInvalidNumbers, OFF),
    (Setting::DecodeInvalidNumbers, ON),
    (Setting::MarkArrays, OFF),
];

const FUNCTIONS: &[(&str, Native)] = &[
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("encode_sparse_array", |stack| {
        configure(stack, &[Setting::ConvertSparse, Setting::SparseRatio, Setting::SparseSafe])
    }),
    ("encode_max_depth", |stack| configure(stack, &[Setting::EncodeDepth])),
    ("decode_max_depth", |stack| configure(stack, &[Setting::DecodeDepth])),
    ("encode_number_precision", |stack| configure(stack, &[Setting::Precision])),
    ("encode_keep_buffer", |stack| configure(stack, &[Setting::KeepBuffer])),
    ("encode_invalid_numbers", |stack| configure(stack, &[Setting::EncodeInvalidNumbers])),
    ("decode_invalid_numbers", |stack| configure(stack, &[Setting::DecodeInvalidNumbers])),
    ("decode_array_with_array_mt", |stack| configure(stack, &[Setting::MarkArrays])),
    ("new", |stack| open(stack).map(|_| Done::Values(1))),
];

/// Pushes a new instance.
pub fn open(stack: &mut Stack) -> Result<Slot> {
    let options = stack.push_table(ARRAY_METATABLE as usize, 0)?;
    for (setting, default) in DEFAULTS {
        setting.set(stack, options, default)?;
    }
    let metatable = stack.push_table(0, 1)?;
    stack.put(metatable, ARRAY_MARK, Value::Boolean(true))?;
    read_only::push_view(stack, metatable)?;
    stack.set_item(options, ARRAY_METATABLE)?;

    let library = stack.push_table(0, 0)?;
    stack.put_functions(library, FUNCTIONS, options)?;
    stack.put(library, "null", Value::Null)?;
    stack.put(library, "_NAME", Value::String(b"cjson"))?;
    stack.put(library, "_VERSION", Value::String(b"2.1.0"))?;
    Ok(library)
}

pub fn is_marked_as_array(stack: &mut Stack, table: Slot) -> Result<bool> {
    let Some(metatable) = stack.push_metatable(table)? else { return Ok(false) };
    let fields = read_only::contents(stack, metatable)?;
    let mark = stack.push_field(fields, ARRAY_MARK)?;
    let marked = stack.get(mark).is_true();
    stack.pop_from(metatable);
    Ok(marked)
}

impl Setting {
    fn get(self, stack: &mut Stack, options: Slot) -> Result<i32> {
        let slot = stack.push_item(options, self as i32)?;
        let value = stack.number(slot).unwrap_or_default();
        stack.pop(1);
        Ok(value as i32)
    }

    fn set(self, stack: &mut Stack, options: Slot, value: i32) -> Result<()> {
        stack.push(Value::Number(value.into()))?;
        stack.set_item(options, self as i32)
    }

    /// The lowest and highest value of a number; `None` for a switch.
    fn range(self) -> Option<(i32, i32)> {
        match self {
            Self::SparseRatio | Self::SparseSafe => Some((0, i32::MAX)),
            Self::EncodeDepth | Self::DecodeDepth => Some((1, i32::MAX)),
            Self::Precision => Some((1, 14)),
            _ => None,
        }
    }

    fn parse(self, stack: &mut Stack, slot: Slot) -> Result<i32> {
        if let Some((lowest, highest)) = self.range() {
            let number =
                Some(stack.integer_argument(slot)?).filter(|number| (lowest..=highest).contains(number));
            return number.ok_or_else(|| {
                Error::argument(1, format!("expected integer between {lowest} and {highest}"))
            });
        }
        if let Value::Boolean(truth) = stack.get(slot) {
            return Ok(truth.into());
        }
        let word = stack.string_argument(slot)?;
        let words = if matches!(self, Self::EncodeInvalidNumbers) { &WORDS[..] } else { &WORDS[..2] };
        let position = words.iter().position(|&known| known == word).map(|position| position as i32);
        position.ok_or_else(|| {
            Error::argument(slot, format!("invalid option '{}'", String::from_utf8_lossy(word)))
        })
    }
}

/// Changes each setting for which an argument is given, and gives all of their values.
fn configure(stack: &mut Stack, settings: &[Setting]) -> Result<Done> {
    let count = settings.len() as i32;
    if stack.argument_count() > count {
        return Err(Error::argument(count + 1, "found too many arguments"));
    }
    let options = stack.push_captured()?;
    for (slot, setting) in (1..).zip(settings) {
        if stack.is_given(slot) {
            let value = setting.parse(stack, slot)?;
            setting.set(stack, options, value)?;
        }
        let value = match setting.get(stack, options)? {
            number if setting.range().is_some() => Value::Number(number.into()),
            AS_NULL => Value::String(b"null"),
            switch => Value::Boolean(switch == ON),
        };
        stack.push(value)?;
    }
    Ok(Done::Values(count))
}

/// Checks that there is exactly one argument, and pushes the options.
fn begin(stack: &mut Stack) -> Result<Slot> {
    if stack.argument_count() == 1 {
        stack.push_captured()
    } else {
        Err(Error::argument(1, "expected 1 argument"))
    }
}
