//! Read-only tables, so that no script can change what the next one sees.
//!
//! Lua has no such thing, so a script gets a *view*: an empty table whose hidden metatable reads from the contents
//! and refuses writes. The few library functions that bypass metatables are wrapped to [refuse](refuse_views) a view
//! or to [look through](look_through) it.

use crate::script::lua::{Done, Error, Result, Slot, Stack, Value};

const REFUSAL: &str = "Attempt to modify a readonly table";

/// The item of a view's metatable that holds a mark which scripts cannot forge.
const MARK: i32 = 1;

/// Pushes a view of the table in `contents`.
pub fn push_view(stack: &mut Stack, contents: Slot) -> Result<Slot> {
    let view = stack.push_table(0, 0)?;
    let metatable = stack.push_table(1, 3)?;
    stack.push(Value::Private)?;
    stack.set_item(metatable, MARK)?;
    stack.put_functions(metatable, &[("__newindex", |_| Err(Error::located(REFUSAL)))], 0)?;
    stack.put(metatable, "__metatable", Value::Boolean(false))?;
    stack.set_metatable(view);
    show(stack, view, contents)?;
    Ok(view)
}

/// Makes an existing view show another table.
pub fn show(stack: &mut Stack, view: Slot, contents: Slot) -> Result<()> {
    let metatable = stack.push_metatable(view)?.expect("a view has a metatable");
    stack.push_copy(contents)?;
    stack.set_field(metatable, "__index")?;
    stack.pop(1);
    Ok(())
}

/// Makes `getmetatable(value)` give a view of the table in `shown`.
pub fn show_as_metatable(stack: &mut Stack, value: Slot, shown: Slot) -> Result<()> {
    let metatable = stack.push_metatable(value)?.expect("the value has a metatable");
    push_view(stack, shown)?;
    stack.set_field(metatable, "__metatable")?;
    stack.pop(1);
    Ok(())
}

/// Makes reading a name that `table` lacks an error, as it is for globals. Pushes the new metatable.
pub fn refuse_unknown_names(stack: &mut Stack, table: Slot) -> Result<Slot> {
    let metatable = stack.push_library(&[("__index", unknown_name)])?;
    stack.push_copy(metatable)?;
    stack.set_metatable(table);
    Ok(metatable)
}

fn unknown_name(stack: &mut Stack) -> Result<Done> {
    Err(match stack.argument_text(2).map(String::from_utf8_lossy) {
        Some(name) => {
            Error::located(format!("Script attempted to access nonexistent global variable '{name}'"))
        }
        None => Error::located("Second argument to luaProtectedTableError must be a string or number"),
    })
}

/// The slot of what `table` holds: its own, or for a view one that this pushes. Scripts must never get that value.
#[inline]
pub fn contents(stack: &mut Stack, table: Slot) -> Result<Slot> {
    let Some(metatable) = stack.push_metatable(table)? else { return Ok(table) };
    let mark = stack.push_item(metatable, MARK)?;
    if stack.get(mark) != Value::Private {
        stack.pop_from(metatable);
        return Ok(table);
    }
    stack.push_field(metatable, "__index")?;
    stack.settle_at(metatable);
    Ok(metatable)
}

/// Wraps a function that writes to its first argument.
pub fn refuse_views(stack: &mut Stack) -> Result<Done> {
    if contents(stack, 1)? == 1 { Ok(Done::Original) } else { Err(Error::Plain(REFUSAL)) }
}

/// Wraps a function that only reads its first argument.
pub fn look_through(stack: &mut Stack) -> Result<Done> {
    Ok(match contents(stack, 1)? {
        1 => Done::Original,
        contents => Done::OriginalOn(contents),
    })
}
