//! The functions of Lua's own library that are wrapped or replaced, for safety or to act as they do in Redis.

use super::read_only::{self, look_through, refuse_views};
use crate::script::lua::{Done, Error, Native, Result, Slot, Stack, Value};

/// Lua's matcher recurses, without a check, once for each repetition and twice for each capture of a pattern.
const PATTERN_DEPTH_LIMIT: usize = 1000;

/// Replaces functions of `table` by wrappers, each of which captures its original.
fn wrap(stack: &mut Stack, table: Slot, wrappers: &[(&str, Native)]) -> Result<Slot> {
    for &wrapper in wrappers {
        let original = stack.push_field(table, wrapper.0)?;
        stack.put_functions(table, &[wrapper], original)?;
        stack.pop(1);
    }
    Ok(table)
}

pub fn restrict(stack: &mut Stack, globals: Slot) -> Result<()> {
    let next = stack.push_field(globals, "next")?;
    let functions: &[(&str, Native)] = &[
        ("load", load),
        ("loadstring", load_string),
        ("pairs", pairs),
        ("pcall", pcall),
        ("unpack", unpack),
        ("xpcall", xpcall),
    ];
    stack.put_functions(globals, functions, next)?;
    stack.pop(1);
    let wrappers: &[(&str, Native)] = &[
        ("next", look_through),
        ("rawget", look_through),
        ("rawset", refuse_views),
        ("setmetatable", refuse_views),
    ];
    wrap(stack, globals, wrappers).map(drop)
}

pub fn open_table(stack: &mut Stack, standard: Slot) -> Result<Slot> {
    let table = stack.push_field(standard, "table")?;
    // A view is empty, so `remove` and `sort` find nothing to change in it.
    wrap(stack, table, &[("foreach", look_through), ("insert", refuse_views)])
}

pub fn open_coroutine(stack: &mut Stack, standard: Slot) -> Result<Slot> {
    // Each coroutine counts instructions for itself, so a tree of short-lived ones would never meet the hook.
    let poll: Native = |stack| stack.poll().map(|()| Done::Original);
    let coroutine = stack.push_field(standard, "coroutine")?;
    wrap(stack, coroutine, &[("create", poll), ("wrap", poll)])
}

pub fn open_string(stack: &mut Stack, standard: Slot) -> Result<Slot> {
    let string = stack.push_field(standard, "string")?;
    let find: Native = |stack| if stack.get(4).is_true() { Ok(Done::Original) } else { check_pattern(stack) };
    wrap(stack, string, &[("find", find), ("gsub", check_pattern), ("match", check_pattern)])?;
    wrap(stack, string, &[("gfind", check_pattern), ("gmatch", check_pattern)])?;

    // Methods of strings come straight from the library; scripts see only a view of that metatable.
    let sample = stack.push(Value::String(b""))?;
    let shown = stack.push_table(0, 1)?;
    read_only::push_view(stack, string)?;
    stack.set_field(shown, "__index")?;
    read_only::show_as_metatable(stack, sample, shown)?;
    Ok(string)
}

fn check_pattern(stack: &mut Stack) -> Result<Done> {
    // `gsub` calls back into Lua with a large buffer on the thread's stack.
    stack.descend()?;
    if let Value::String(pattern) = stack.get(2)
        && pattern.len() > PATTERN_DEPTH_LIMIT
        && recursion_of(pattern) > PATTERN_DEPTH_LIMIT
    {
        return Err(Error::located("pattern too complex"));
    }
    Ok(Done::Original)
}

fn recursion_of(pattern: &[u8]) -> usize {
    let mut escaped = false;
    let recurses = |byte: &&u8| {
        let literal = escaped;
        escaped = !literal && **byte == b'%';
        !literal && b"?*+-()".contains(byte)
    };
    pattern.iter().filter(recurses).count()
}

fn pcall(_: &mut Stack) -> Result<Done> {
    // An error reply comes as its text, which scripts written before Redis 7 expect.
    let on_failure: Native = |stack| {
        let error = stack.top();
        if stack.get(error) == Value::Table {
            let text = stack.push_field(error, "err")?;
            if stack.text(text).is_none() {
                stack.pop(1);
            }
        }
        give_before_top(stack, Value::Boolean(false))
    };
    Ok(Done::Attempt { has_handler: false, on_failure })
}

fn xpcall(stack: &mut Stack) -> Result<Done> {
    if stack.argument_count() < 2 {
        return Err(Error::argument(2, "value expected"));
    }
    Ok(Done::Attempt { has_handler: true, on_failure: |stack| give_before_top(stack, Value::Boolean(false)) })
}

/// Gives `first`, and then the value that is on top.
fn give_before_top(stack: &mut Stack, first: Value) -> Result<Done> {
    let second = stack.top();
    stack.push(first)?;
    stack.push_copy(second)?;
    Ok(Done::Values(2))
}

fn pairs(stack: &mut Stack) -> Result<Done> {
    let table = stack.table_argument(1)?;
    let is_view = read_only::contents(stack, table)? != table;
    let next = stack.push_captured()?;
    if is_view {
        stack.push_closure(look_through, next)?;
    }
    stack.push_copy(table)?;
    stack.push(Value::Nil)?;
    Ok(Done::Values(3))
}

/// Lua 5.1.5 counts the range in an `int`, which overflows (CVE-2025-46817).
fn unpack(stack: &mut Stack) -> Result<Done> {
    let table = stack.table_argument(1)?;
    let first = stack.optional_integer(2)?.unwrap_or(1);
    let last = stack.optional_integer(3)?.unwrap_or_else(|| stack.length(table) as i32);
    let count = i32::try_from((i64::from(last) - i64::from(first) + 1).max(0)).unwrap_or(i32::MAX);
    stack.reserve(count).map_err(|_| Error::located("too many results to unpack"))?;
    for index in first..=last {
        stack.push_item(table, index)?;
    }
    Ok(Done::Values(count))
}

fn load_string(stack: &mut Stack) -> Result<Done> {
    let source = stack.string_argument(1)?;
    let name = if stack.is_given(2) { stack.string_argument(2)? } else { source };
    let compiled = stack.compile(source, name);
    function_or_message(stack, compiled)
}

/// Reads every piece first, so that no script runs, or starts a collection, in the middle of a parse.
fn load(stack: &mut Stack) -> Result<Done> {
    let name = if stack.is_given(2) { stack.string_argument(2)? } else { b"=(load)" };
    if stack.get(1) != Value::Function {
        return Err(stack.wrong_type(1, "function"));
    }
    let compiled = read_pieces(stack).and_then(|source| stack.compile(&source, name));
    function_or_message(stack, compiled)
}

fn read_pieces(stack: &mut Stack) -> Result<Vec<u8>> {
    let mut source = Vec::new();
    loop {
        // The reader may be a C function, which never meets the hook.
        stack.poll()?;
        stack.push_copy(1)?;
        let piece = stack.call(0)?;
        let is_nil = stack.get(piece) == Value::Nil;
        match stack.text(piece) {
            Some([]) => return Ok(source),
            Some(piece) => source.extend_from_slice(piece),
            None if is_nil => return Ok(source),
            None => {
                stack.push(Value::String(b"reader function must return a string"))?;
                return Err(Error::Thrown);
            }
        }
        stack.pop(1);
        stack.afford(source.len())?;
    }
}

fn function_or_message(stack: &mut Stack, compiled: Result<Slot>) -> Result<Done> {
    match compiled {
        Err(Error::Thrown) => give_before_top(stack, Value::Nil),
        other => other.map(|_| Done::Values(1)),
    }
}
