//! Raw access to tables: no metamethod runs.

use mlua_sys as ffi;

use super::Stack;
use crate::script::lua::{Error, Result, Slot, Value};

/// The bytes of a table's array slot and of its hash node.
const ITEM_BYTES: usize = 16;
const FIELD_BYTES: usize = 40;

impl Stack<'_> {
    #[inline]
    pub fn push_table(&mut self, items: usize, fields: usize) -> Result<Slot> {
        self.afford(items.saturating_mul(ITEM_BYTES).saturating_add(fields.saturating_mul(FIELD_BYTES)))?;
        let slot = self.claim()?;
        // SAFETY: a slot is claimed, and sizes within the memory limit cannot overflow a table.
        unsafe { ffi::lua_createtable(self.state, items as i32, fields as i32) };
        Ok(slot)
    }

    #[inline]
    pub(super) fn expect_table(&self, slot: Slot) {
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
}
