//! An interpreter's lifetime, its allocator, and what its callbacks share.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use super::{Location, Stack, callbacks};
use crate::script::Host;

/// The most that one interpreter may hold. Below 2 GiB no table can reach the size at which Lua raises
/// "table overflow", so raw table access cannot fail.
const MEMORY_LIMIT: usize = 1 << 30;

/// How much garbage may pile up, beyond the size of what is live.
const GARBAGE_ALLOWANCE: usize = 4 << 20;

/// Every Lua object is made of pointers and doubles.
const ALIGNMENT: usize = 8;

/// Reached from any of the interpreter's coroutines as the allocator's user data.
#[derive(Default)]
pub(super) struct Shared {
    pub used: Cell<usize>,
    limit: Cell<usize>,
    /// The use at which a full collection is due. It is never above the limit.
    collect_at: Cell<usize>,
    /// The main coroutine, once it exists.
    main: Cell<*mut ffi::lua_State>,
    /// Whether Lua's C code is the innermost frame, so that an allocation may fail.
    pub in_lua: Cell<bool>,
    /// Set for the length of [`Lua::enter`], and taken out while it is borrowed.
    pub host: Cell<Option<NonNull<dyn Host>>>,
    /// An address on the thread's stack at which the interpreter was entered.
    pub entry_address: Cell<usize>,
    pub stopped: Cell<bool>,
    pub failure: Cell<Option<Location>>,
    pub panic: Cell<Option<Box<dyn Any + Send>>>,
}

impl Shared {
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used.get().saturating_add(bytes) <= self.limit.get()
    }

    /// Lua's own collector takes a small step for each object, however large, and none while it is idle. That
    /// would let garbage count against the limit, and stay after its script.
    #[inline]
    pub fn collect_if_due(&self) {
        if self.used.get() > self.collect_at.get() {
            assert!(!self.in_lua.get(), "the collector must not be refused memory");
            // SAFETY: `Lua::new` has set `main`, and with no finalisers and no refusals a collection cannot raise.
            unsafe { ffi::lua_gc(self.main.get(), ffi::LUA_GCCOLLECT, 0) };
            self.plan_collection();
        }
    }

    fn plan_collection(&self) {
        let (live, limit) = (self.used.get(), self.limit.get());
        self.collect_at.set((2 * live + GARBAGE_ALLOWANCE).min(live.midpoint(limit)).min(limit));
    }

    /// Whether an allocation that makes a collection due may go ahead.
    #[cold]
    fn allows(&self, bytes: usize) -> bool {
        if !self.main.get().is_null() && self.in_lua.get() {
            // SAFETY: setting the hook only stores a few fields, so it may happen in the middle of anything.
            unsafe { callbacks::set_hook(self.main.get(), 1) };
        }
        !self.in_lua.get() || self.has_room_for(bytes)
    }
}

pub struct Lua {
    state: *mut ffi::lua_State,
    shared: NonNull<Shared>,
    /// `collect_at` as it was when the last script ended.
    settled_collect_at: usize,
}

// SAFETY: the interpreter has no tie to a thread, and `Lua` owns it and `Shared` alone. The host pointer is
// set only while `enter` runs.
unsafe impl Send for Lua {}

impl Lua {
    /// An interpreter with Lua's base, coroutine, table, string, math and os libraries, none of them restricted yet.
    pub fn new() -> Self {
        let shared =
            NonNull::from(Box::leak(Box::new(Shared { limit: MEMORY_LIMIT.into(), ..Shared::default() })));
        let libraries =
            [ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string, ffi::luaopen_math, ffi::luaopen_os];
        // SAFETY: `shared` outlives the state. The allocator does not fail while `in_lua` is false, so the state
        // is not null, and opening a library raises nothing.
        let state = unsafe {
            let state = ffi::lua_newstate(allocate, shared.as_ptr().cast());
            for open in libraries {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            callbacks::install(state);
            state
        };
        let mut lua = Self { state, shared, settled_collect_at: 0 };
        lua.shared().main.set(state);
        lua.shared().plan_collection();
        lua.settled_collect_at = lua.shared().collect_at.get();
        lua
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it is freed only in `drop`, and never borrowed mutably.
        unsafe { self.shared.as_ref() }
    }

    pub fn used_memory(&self) -> usize {
        self.shared().used.get()
    }

    #[cfg(test)]
    pub fn lower_memory_limit(&mut self, bytes: usize) {
        self.shared().limit.set(bytes.min(MEMORY_LIMIT));
        self.shared().plan_collection();
    }

    /// Gives `work` an empty stack. Scripts that it calls reach `host`.
    pub fn enter<T>(&mut self, host: &mut dyn Host, work: impl FnOnce(&mut Stack) -> T) -> T {
        // SAFETY: only the lifetime is erased. The pointer is read only through a `Stack`, and none outlives this
        // call; every later call replaces the pointer first.
        let host = unsafe { std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(host.into()) };
        let shared = self.shared();
        shared.host.set(Some(host));
        shared.entry_address.set((&raw const shared).addr());
        // SAFETY: no Lua code is running, so this is the main thread's outermost frame, whose first slot holds
        // the error handler. Whatever a panic left above it is dropped.
        let mut stack = unsafe {
            ffi::lua_settop(self.state, callbacks::ERROR_HANDLER);
            Stack::new(self.state)
        };
        let outcome = work(&mut stack);
        self.tidy();
        outcome
    }

    fn tidy(&mut self) {
        // SAFETY: no `Stack` is alive, and `in_lua` is false, so none of these raises.
        unsafe {
            ffi::lua_settop(self.state, callbacks::ERROR_HANDLER);
            if self.shared().stopped.replace(false) {
                callbacks::set_hook(self.state, callbacks::POLL_INTERVAL);
            }
        }
        // What was live at a collection in the middle of the script is mostly garbage now.
        let shared = self.shared();
        if shared.collect_at.get() != self.settled_collect_at {
            shared.collect_at.set(0);
        }
        shared.collect_if_due();
        self.settled_collect_at = shared.collect_at.get();
    }
}

impl Drop for Lua {
    fn drop(&mut self) {
        // SAFETY: both were made in `new`, and the state, which uses `shared`, goes first.
        unsafe {
            ffi::lua_close(self.state);
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: `shared` is the pointer given to `lua_newstate`. Lua passes a block's size exactly as it was
    // allocated, and zero with a null block. A size is either within the limit or was checked by `Stack`.
    unsafe {
        let shared = &*shared.cast::<Shared>();
        if new > old
            && shared.used.get().saturating_add(new - old) > shared.collect_at.get()
            && !shared.allows(new - old)
        {
            return ptr::null_mut();
        }
        let layout = |size| Layout::from_size_align_unchecked(size, ALIGNMENT);
        let moved = match (old, new) {
            (0, 0) => return ptr::null_mut(),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old));
                ptr::null_mut()
            }
            (0, _) => alloc::alloc(layout(new)),
            _ => alloc::realloc(block.cast(), layout(old), new),
        };
        if moved.is_null() && new != 0 {
            if !shared.in_lua.get() {
                alloc::handle_alloc_error(layout(new));
            }
        } else {
            shared.used.set(shared.used.get() - old + new);
        }
        moved.cast()
    }
}
