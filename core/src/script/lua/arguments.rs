//! Reading a native function's arguments and giving its results, with the complaints of Lua's own library.

use super::{Done, Error, Native, Result, Slot, Stack, Value, truncate};

impl<'a> Stack<'a> {
    pub fn wrong_type(&self, slot: Slot, expected: &str) -> Error {
        Error::argument(slot, format!("{expected} expected, got {}", self.argument(slot).type_name()))
    }

    pub fn is_given(&self, slot: Slot) -> bool {
        !matches!(self.argument(slot), Value::Absent | Value::Nil)
    }

    pub fn string_argument(&mut self, slot: Slot) -> Result<&'a [u8]> {
        self.argument_text(slot).ok_or_else(|| self.wrong_type(slot, "string"))
    }

    pub fn number_argument(&self, slot: Slot) -> Result<f64> {
        self.number(slot)
            .filter(|_| slot <= self.argument_count())
            .ok_or_else(|| self.wrong_type(slot, "number"))
    }

    /// A number narrowed to a C `int`, as Lua's library does it.
    pub fn integer_argument(&self, slot: Slot) -> Result<i32> {
        Ok(truncate(self.number_argument(slot)?) as i32)
    }

    pub fn optional_integer(&self, slot: Slot) -> Result<Option<i32>> {
        self.is_given(slot).then(|| self.integer_argument(slot)).transpose()
    }

    pub fn table_argument(&self, slot: Slot) -> Result<Slot> {
        if self.get(slot) == Value::Table { Ok(slot) } else { Err(self.wrong_type(slot, "table")) }
    }

    /// Ends a native function with one result.
    pub fn give(&mut self, value: Value) -> Result<Done> {
        self.push(value)?;
        Ok(Done::Values(1))
    }

    /// Sets `table[name]` to a plain value.
    pub fn put(&mut self, table: Slot, name: &str, value: Value) -> Result<()> {
        self.push(value)?;
        self.set_field(table, name)
    }

    /// Adds functions to `table`, each of which captures the value in `captured`.
    pub fn put_functions(&mut self, table: Slot, functions: &[(&str, Native)], captured: Slot) -> Result<()> {
        functions.iter().try_for_each(|&(name, function)| {
            self.push_closure(function, captured)?;
            self.set_field(table, name)
        })
    }

    /// Pushes a new table of functions.
    pub fn push_library(&mut self, functions: &[(&str, Native)]) -> Result<Slot> {
        let library = self.push_table(0, functions.len())?;
        self.put_functions(library, functions, 0)?;
        Ok(library)
    }
}
