//! One frame of Lua's stack, with every index, type and capacity checked, so that no operation can raise.
//!
//! The slots that were there when the frame was entered (a function's arguments) are never popped or overwritten,
//! so their strings can be borrowed for the whole call.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr;

use mlua_sys as ffi;

use super::callbacks::{self, CAPTURED, ERROR_HANDLER};
use super::state::Shared;
use super::{Error, Location, Native, Result, Slot, Value};
use crate::script::Host;

/// How much of the thread's own stack a script may use, through nested calls and nested data.
const NATIVE_STACK_LIMIT: usize = 1 << 20;

/// The bytes of a table's array slot and of its hash node.
const ITEM_BYTES: usize = 16;
const FIELD_BYTES: usize = 40;

/// A value kept alive in the interpreter's registry until it is [released](Stack::release).
#[derive(Clone, Copy)]
pub struct Anchor(i32);

pub struct Stack<'a> {
    state: *mut ffi::lua_State,
    shared: &'a Shared,
    arguments: Slot,
    top: Slot,
    /// The highest slot that may be filled. Lua's own helpers need [`Self::SPARE`] more.
    capacity: Slot,
}

impl<'a> Stack<'a> {
    const SPARE: Slot = 2;

    /// # Safety
    /// `state` belongs to a [`super::Lua`], and its current frame has `LUA_MINSTACK - 1` free slots, outlives `'a`
    /// and is used through nothing else meanwhile.
    #[inline]
    pub(super) unsafe fn new(state: *mut ffi::lua_State) -> Self {
        // SAFETY: the allocator's user data is the interpreter's `Shared`.
        unsafe {
            let mut shared = ptr::null_mut();
            ffi::lua_getallocf(state, &raw mut shared);
            let top = ffi::lua_gettop(state);
            let capacity = top + ffi::LUA_MINSTACK - 1 - Self::SPARE;
            Self { state, shared: &*shared.cast(), arguments: top, top, capacity }
        }
    }

    pub(super) fn shared(&self) -> &'a Shared {
        self.shared
    }

    pub fn argument_count(&self) -> Slot {
        self.arguments
    }

    pub fn top(&self) -> Slot {
        self.top
    }

    #[inline]
    fn kind(&self, slot: Slot) -> i32 {
        if slot >= 1 && slot <= self.top {
            // SAFETY: the slot exists.
            unsafe { ffi::lua_type(self.state, slot) }
        } else {
            ffi::LUA_TNONE
        }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Value<'_> {
        // SAFETY: the slot holds the type that is read. A string lives while its slot does, and popping needs
        // `&mut self`.
        unsafe {
            match self.kind(slot) {
                ffi::LUA_TNONE => Value::Absent,
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, slot) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, slot)),
                ffi::LUA_TSTRING => Value::String(self.string_at(slot).unwrap_or_default()),
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TTHREAD => Value::Thread,
                _ if ffi::lua_touserdata(self.state, slot).is_null() => Value::Null,
                _ => Value::Private,
            }
        }
    }

    /// As [`Self::get`], for an argument, which lasts as long as the call.
    #[inline]
    pub fn argument(&self, slot: Slot) -> Value<'a> {
        let value = if slot <= self.arguments { self.get(slot) } else { Value::Absent };
        // SAFETY: only the lifetime changes, and arguments are never popped or overwritten.
        unsafe { std::mem::transmute::<Value<'_>, Value<'a>>(value) }
    }

    /// # Safety
    /// The slot exists, and keeps its value for `'s`.
    #[inline]
    unsafe fn string_at<'s>(&self, slot: Slot) -> Option<&'s [u8]> {
        let mut length = 0;
        // SAFETY: Lua returns null or `length` bytes, which never move.
        unsafe {
            let bytes = ffi::lua_tolstring(self.state, slot, &raw mut length);
            (!bytes.is_null()).then(|| std::slice::from_raw_parts(bytes.cast(), length))
        }
    }

    /// A string, or a number, which is replaced by its text.
    pub fn text(&mut self, slot: Slot) -> Option<&[u8]> {
        // SAFETY: the slot exists, and popping needs `&mut self`.
        if self.kind(slot) == ffi::LUA_TNONE { None } else { unsafe { self.string_at(slot) } }
    }

    /// As [`Self::text`], for an argument, which lasts as long as the call.
    #[inline]
    pub fn argument_text(&mut self, slot: Slot) -> Option<&'a [u8]> {
        // SAFETY: arguments are never popped or overwritten.
        if slot >= 1 && slot <= self.arguments { unsafe { self.string_at(slot) } } else { None }
    }

    /// A number, or a string that reads as one.
    pub fn number(&self, slot: Slot) -> Option<f64> {
        match self.get(slot) {
            Value::Number(number) => Some(number),
            // SAFETY: the slot exists.
            Value::String(_) => unsafe {
                (ffi::lua_isnumber(self.state, slot) != 0).then(|| ffi::lua_tonumber(self.state, slot))
            },
            _ => None,
        }
    }

    /// Makes room for one more value, and returns the slot that the caller must now fill.
    #[inline]
    fn claim(&mut self) -> Result<Slot> {
        if self.top >= self.capacity {
            self.reserve(1)?;
        }
        self.top += 1;
        Ok(self.top)
    }

    pub fn reserve(&mut self, slots: Slot) -> Result<()> {
        // SAFETY: Lua refuses a size past its limit, and the allocator does not fail.
        if slots < 0 || unsafe { ffi::lua_checkstack(self.state, slots.saturating_add(Self::SPARE)) } == 0 {
            return Err(Error::StackOverflow);
        }
        self.capacity = self.capacity.max(self.top + slots);
        Ok(())
    }

    /// Fails unless the interpreter may grow by this much. Buffers that become Lua strings are held to it too.
    #[inline]
    pub fn afford(&self, bytes: usize) -> Result<()> {
        if self.shared.has_room_for(bytes) { Ok(()) } else { Err(Error::OutOfMemory) }
    }

    /// Fails once recursion has used up the script's share of the thread's stack.
    pub fn descend(&self) -> Result<()> {
        let here = 0u8;
        let depth = self.shared.entry_address.get().abs_diff((&raw const here).addr());
        if depth > NATIVE_STACK_LIMIT { Err(Error::StackOverflow) } else { Ok(()) }
    }

    /// Pushes a plain value. Tables, functions and threads have no content in a [`Value`], and become nil.
    #[inline(always)]
    pub fn push(&mut self, value: Value) -> Result<Slot> {
        if let Value::String(bytes) = value {
            self.afford(bytes.len())?;
        }
        let slot = self.claim()?;
        // SAFETY: a slot is claimed.
        unsafe {
            match value {
                Value::Boolean(truth) => ffi::lua_pushboolean(self.state, truth.into()),
                Value::Number(number) => ffi::lua_pushnumber(self.state, number),
                Value::String(bytes) => ffi::lua_pushlstring_(self.state, bytes.as_ptr().cast(), bytes.len()),
                Value::Null => ffi::lua_pushlightuserdata(self.state, ptr::null_mut()),
                Value::Private => ffi::lua_pushlightuserdata(self.state, ptr::dangling_mut()),
                _ => ffi::lua_pushnil(self.state),
            }
        }
        Ok(slot)
    }

    #[inline]
    fn push_index(&mut self, index: i32) -> Result<Slot> {
        let slot = self.claim()?;
        // SAFETY: a slot is claimed, and the callers pass an existing slot or a pseudo-index.
        unsafe { ffi::lua_pushvalue(self.state, index) };
        Ok(slot)
    }

    pub fn push_copy(&mut self, slot: Slot) -> Result<Slot> {
        if self.kind(slot) == ffi::LUA_TNONE { self.push(Value::Nil) } else { self.push_index(slot) }
    }

    pub fn push_globals(&mut self) -> Result<Slot> {
        self.push_index(ffi::LUA_GLOBALSINDEX)
    }

    /// Pops a table, which becomes the globals of whatever is compiled from now on.
    pub fn set_globals(&mut self) {
        self.expect_table(self.top);
        self.consume(1);
        // SAFETY: the top is a table.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) };
    }

    #[inline]
    pub fn push_table(&mut self, items: usize, fields: usize) -> Result<Slot> {
        self.afford(items.saturating_mul(ITEM_BYTES).saturating_add(fields.saturating_mul(FIELD_BYTES)))?;
        let slot = self.claim()?;
        // SAFETY: a slot is claimed, and sizes within the memory limit cannot overflow a table.
        unsafe { ffi::lua_createtable(self.state, items as i32, fields as i32) };
        Ok(slot)
    }

    /// Pushes `function`, which captures the value in `captured`.
    pub fn push_closure(&mut self, function: Native, captured: Slot) -> Result<Slot> {
        let slot = self.claim()?;
        // SAFETY: a slot is claimed. The closure then takes the place of its two upvalues.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, function as *mut c_void);
            self.push_copy(captured)?;
            ffi::lua_pushcclosure(self.state, callbacks::trampoline, 2);
        }
        self.top = slot;
        Ok(slot)
    }

    /// Pushes what the running native function captured.
    pub fn push_captured(&mut self) -> Result<Slot> {
        let mut frame = Self::blank_frame();
        // SAFETY: asking for a level has no effect. Outside a function there are no upvalues to read.
        assert!(unsafe { ffi::lua_getstack(self.state, 0, &raw mut frame) } != 0, "no function is running");
        self.push_index(CAPTURED)
    }

    /// Accounts for `count` values that the caller is about to take off the top.
    #[inline]
    fn consume(&mut self, count: Slot) {
        assert!(count >= 0 && self.top - count >= self.arguments, "arguments stay on the stack");
        self.top -= count;
    }

    #[inline]
    pub fn pop(&mut self, count: Slot) {
        self.consume(count);
        // SAFETY: the new top is an existing slot, or zero.
        unsafe { ffi::lua_settop(self.state, self.top) };
    }

    /// Pops `slot` and everything above it.
    #[inline]
    pub fn pop_from(&mut self, slot: Slot) {
        self.pop(self.top + 1 - slot);
    }

    /// Pops the top value into a lower slot, and drops everything between them.
    pub fn settle_at(&mut self, slot: Slot) {
        assert!(slot > self.arguments && slot <= self.top, "arguments stay on the stack");
        // SAFETY: the slot exists.
        unsafe { ffi::lua_insert(self.state, slot) };
        self.pop(self.top - slot);
    }

    #[inline]
    fn expect_table(&self, slot: Slot) {
        assert!(self.kind(slot) == ffi::LUA_TTABLE, "raw access needs a table");
    }

    pub fn length(&self, table: Slot) -> usize {
        self.expect_table(table);
        // SAFETY: the slot holds a table.
        unsafe { ffi::lua_objlen(self.state, table) }
    }

    #[inline]
    pub fn push_item(&mut self, table: Slot, index: i32) -> Result<Slot> {
        self.expect_table(table);
        let slot = self.claim()?;
        // SAFETY: a slot is claimed, and `table` holds a table.
        unsafe { ffi::lua_rawgeti_(self.state, table, index) };
        Ok(slot)
    }

    pub fn push_field(&mut self, table: Slot, name: &str) -> Result<Slot> {
        self.expect_table(table);
        let slot = self.push(Value::String(name.as_bytes()))?;
        // SAFETY: `table` holds a table; the value replaces the key.
        unsafe { ffi::lua_rawget_(self.state, table) };
        Ok(slot)
    }

    /// Pops a value into `table[index]`.
    #[inline]
    pub fn set_item(&mut self, table: Slot, index: i32) -> Result<()> {
        self.consume(1);
        self.expect_table(table);
        // SAFETY: `table` holds a table, below the value.
        unsafe { ffi::lua_rawseti_(self.state, table, index) };
        self.afford(0)
    }

    /// Pops a value into `table[name]`.
    pub fn set_field(&mut self, table: Slot, name: &str) -> Result<()> {
        self.push(Value::String(name.as_bytes()))?;
        self.consume(2);
        self.expect_table(table);
        // SAFETY: `table` holds a table, below the value and the key, which change places.
        unsafe {
            ffi::lua_insert(self.state, -2);
            ffi::lua_rawset(self.state, table);
        }
        self.afford(0)
    }

    /// Pops a value and the key below it into `table`.
    pub fn set_pair(&mut self, table: Slot) -> Result<()> {
        match self.get(self.top - 1) {
            Value::Nil => return Err(Error::Plain("table index is nil")),
            Value::Number(number) if number.is_nan() => return Err(Error::Plain("table index is NaN")),
            _ => self.consume(2),
        }
        self.expect_table(table);
        // SAFETY: `table` holds a table, below a valid key and its value.
        unsafe { ffi::lua_rawset(self.state, table) };
        self.afford(0)
    }

    /// Shows `visit` the slots of a copy of each key and of its value. It must not add to the table.
    pub fn for_each_pair(
        &mut self,
        table: Slot,
        visit: &mut dyn FnMut(&mut Self, Slot, Slot) -> Result<()>,
    ) -> Result<()> {
        self.expect_table(table);
        self.reserve(3)?;
        let cursor = self.push(Value::Nil)?;
        // SAFETY: there is room for a pair. `visit` works on a copy, so the cursor is still a key of the table,
        // which is all that `lua_next` could complain about.
        while unsafe { ffi::lua_next(self.state, table) } != 0 {
            self.top += 1;
            let key = self.push_copy(cursor)?;
            visit(self, key, cursor + 1)?;
            self.pop_from(cursor + 1);
        }
        self.top -= 1;
        Ok(())
    }

    /// Pushes the metatable of the value in `slot`, if it has one.
    #[inline]
    pub fn push_metatable(&mut self, slot: Slot) -> Result<Option<Slot>> {
        let exists = self.kind(slot) != ffi::LUA_TNONE;
        let metatable = self.claim()?;
        // SAFETY: a slot is claimed, and `slot` exists.
        if exists && unsafe { ffi::lua_getmetatable(self.state, slot) } != 0 {
            return Ok(Some(metatable));
        }
        self.top -= 1;
        Ok(None)
    }

    /// Pops a table, which becomes the metatable of `table`.
    pub fn set_metatable(&mut self, table: Slot) {
        self.expect_table(self.top);
        self.consume(1);
        self.expect_table(table);
        // SAFETY: both are tables.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }

    /// Pops a value into the registry.
    pub fn anchor(&mut self) -> Anchor {
        self.consume(1);
        // SAFETY: there is a value to pop, and the spare slots cover what `luaL_ref` pushes.
        Anchor(unsafe { ffi::luaL_ref(self.state, ffi::LUA_REGISTRYINDEX) })
    }

    #[inline]
    pub fn push_anchored(&mut self, anchor: Anchor) -> Result<Slot> {
        let slot = self.claim()?;
        // SAFETY: a slot is claimed. A stale anchor reads some other value, which is wrong but harmless.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, anchor.0) };
        Ok(slot)
    }

    pub fn release(&mut self, anchor: Anchor) {
        // SAFETY: the spare slots cover what `luaL_unref` pushes.
        unsafe { ffi::luaL_unref(self.state, ffi::LUA_REGISTRYINDEX, anchor.0) };
    }

    /// Compiles source text, never bytecode, and pushes the function. [`Error::Thrown`] leaves the message instead.
    pub fn compile(&mut self, source: &[u8], name: &[u8]) -> Result<Slot> {
        // Lua takes a chunk that opens with this byte for bytecode. After a space it is a syntax error.
        if source.first() == Some(&0x1b) {
            return self.compile(&[b" ", source].concat(), name);
        }
        // The parser of Lua 5.1.5 does not protect the chunk's name from the collector (CVE-2025-49844). Strings
        // are interned, so the copy on the stack is that very string; and the collector rests during the parse.
        let slot = self.push(Value::String(name.split(|&byte| byte == 0).next().unwrap_or_default()))?;
        self.claim()?;
        // SAFETY: a slot is claimed for the result. Loading is protected, and Lua ends its strings with a NUL.
        let status = unsafe {
            let name = ffi::lua_tostring(self.state, slot);
            ffi::lua_gc(self.state, ffi::LUA_GCSTOP, 0);
            self.shared.in_lua.set(true);
            let status = ffi::luaL_loadbuffer(self.state, source.as_ptr().cast(), source.len(), name);
            self.shared.in_lua.set(false);
            ffi::lua_gc(self.state, ffi::LUA_GCRESTART, 0);
            status
        };
        self.settle_at(slot);
        if status == 0 { Ok(slot) } else { Err(Error::Thrown) }
    }

    /// Calls the function below the top `arguments` values, and leaves its first result in their place.
    /// [`Error::Thrown`] leaves the error there instead.
    pub fn call(&mut self, arguments: Slot) -> Result<Slot> {
        self.protected_call(arguments, 0)
    }

    /// As [`Self::call`], from the stack that [`super::Lua::enter`] gives. [`Self::take_failure`] then tells
    /// where the script failed.
    #[inline]
    pub fn run(&mut self, arguments: Slot) -> Result<Slot> {
        let outcome = self.protected_call(arguments, ERROR_HANDLER.min(self.arguments));
        if let Some(panic) = self.shared.panic.take() {
            self.shared.stopped.set(false);
            std::panic::resume_unwind(panic);
        }
        outcome
    }

    #[inline]
    fn protected_call(&mut self, arguments: Slot, handler: Slot) -> Result<Slot> {
        assert!(arguments >= 0, "a count is not negative");
        self.consume(arguments + 1);
        self.shared.in_lua.set(true);
        // SAFETY: the function and its arguments are on top, and one value replaces them. An error lands inside
        // `lua_pcall`.
        let status = unsafe { ffi::lua_pcall(self.state, arguments, 1, handler) };
        self.shared.in_lua.set(false);
        self.top += 1;
        match status {
            _ if self.shared.stopped.get() => Err(Error::Stopped),
            0 => Ok(self.top),
            ffi::LUA_ERRMEM => Err(Error::OutOfMemory),
            _ => Err(Error::Thrown),
        }
    }

    pub fn take_failure(&mut self) -> Option<Location> {
        self.shared.failure.take()
    }

    fn blank_frame() -> ffi::lua_Debug {
        // SAFETY: it is a C struct of integers and pointers.
        unsafe { std::mem::zeroed() }
    }

    /// Remembers the line that runs at `level`, or its caller's if that is a C function.
    #[cold]
    pub(super) fn record_failure(&self, level: i32) {
        let mut frame = Self::blank_frame();
        for level in [level, level + 1] {
            // SAFETY: `lua_getinfo` gets a frame that `lua_getstack` filled, and gives NUL-terminated strings.
            unsafe {
                if ffi::lua_getstack(self.state, level, &raw mut frame) == 0 {
                    return;
                }
                ffi::lua_getinfo(self.state, c"Sl".as_ptr(), &raw mut frame);
                let source = CStr::from_ptr(frame.source).to_bytes().to_vec();
                self.shared.failure.set(Some(Location { source, line: frame.currentline }));
                if CStr::from_ptr(frame.what) != c"C" {
                    return;
                }
            }
        }
    }

    /// Lends the host to `work`, unless the script has been stopped.
    #[inline]
    pub fn with_host<T>(&mut self, work: impl FnOnce(&mut Self, &mut dyn Host) -> Result<T>) -> Result<T> {
        if self.shared.stopped.get() {
            return Err(Error::Stopped);
        }
        let mut host = self.shared.host.take().expect("the host is lent once at a time");
        // SAFETY: `Lua::enter` borrows the host for longer than any stack lives, and the pointer is out of its
        // cell, so this is the only reference.
        let outcome = work(self, unsafe { host.as_mut() });
        self.shared.host.set(Some(host));
        outcome
    }

    /// Asks the host whether the script may go on.
    pub fn poll(&mut self) -> Result<()> {
        if self.with_host(|_, host| Ok(host.may_continue()))? {
            return Ok(());
        }
        self.shared.stopped.set(true);
        self.record_failure(0);
        Err(Error::Stopped)
    }
}
