//! Compiling and calling Lua code, always in protected mode, and reaching the host from it.

use std::ffi::CStr;

use mlua_sys as ffi;

use super::Stack;
use crate::script::Host;
use crate::script::lua::callbacks::ERROR_HANDLER;
use crate::script::lua::{Error, Location, Result, Slot, Value};

impl Stack<'_> {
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
        let used_before = self.shared.used.get();
        // SAFETY: a slot is claimed for the result. Loading is protected, and Lua ends its strings with a NUL.
        let status = unsafe {
            let name = ffi::lua_tostring(self.state, slot);
            ffi::lua_gc(self.state, ffi::LUA_GCSTOP, 0);
            self.shared.in_lua.set(true);
            let status = ffi::luaL_loadbuffer(self.state, source.as_ptr().cast(), source.len(), name);
            self.shared.in_lua.set(false);
            // The collector starts again, and makes up for what it missed.
            let kilobytes = self.shared.used.get().saturating_sub(used_before).div_ceil(1024);
            ffi::lua_gc(self.state, ffi::LUA_GCSTEP, kilobytes as i32);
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

    /// As [`Self::call`], from the stack that `Lua::enter` gives. [`Self::take_failure`] then tells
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

    pub(super) fn blank_frame() -> ffi::lua_Debug {
        // SAFETY: it is a C struct of integers and pointers.
        unsafe { std::mem::zeroed() }
    }

    /// Remembers the line that runs at `level`, or its caller's if that is a C function.
    #[cold]
    pub(in crate::script::lua) fn record_failure(&self, level: i32) {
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
