//! Lua scripts and functions.
//!
//! A script holds the store's gate, so one runs at a time, and its commands are part of its transaction. A store has
//! one interpreter for `EVAL` and one for `FCALL`, each made on first use.
//!
//! The layers, from the bottom: [`lua`] makes the C interpreter safe to use; [`library`] and [`api`] are what a script
//! can reach; [`cache`] and [`libraries`] keep compiled code; [`run`] ties one call to its transaction.

mod api;
mod cache;
mod convert;
mod digest;
mod host;
mod invoke;
mod libraries;
mod library;
mod lua;
mod run;
mod shebang;
mod slow;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use cache::{Cache, Cached};
pub use digest::Digest;
use host::Host;
pub use invoke::Parameters;
pub use libraries::{LOAD_TIME_LIMIT, Libraries, Library, Policy};
use run::Run;
pub use slow::{Kind, Slow, SlowScript};

use crate::commands::{Args, Command};
use crate::context::Context;
use crate::lock::Mutex;
use crate::reply::{Encoding, Protocol, Reply};
use crate::{Error, Result};

/// A store's scripts and functions.
#[derive(Default)]
pub struct Scripts {
    /// Held while a script runs. Commands take the gate first, so they never wait here.
    interpreters: Mutex<Interpreters>,
    pub slow: Slow,
    pub gauges: Gauges,
}

struct Interpreters {
    cache: Option<Box<Cache>>,
    libraries: Option<Box<Libraries>>,
    /// The reply to a script's latest command.
    nested: Reply,
}

impl Default for Interpreters {
    fn default() -> Self {
        Self { cache: None, libraries: None, nested: Reply::new(Encoding::Packed, Protocol::Resp2) }
    }
}

/// A figure that can be read while a script runs.
#[derive(Default)]
pub struct Gauge(AtomicUsize);

impl Gauge {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }
}

/// The figures for `INFO` and `FUNCTION STATS`, as of the last script command.
#[derive(Default)]
pub struct Gauges {
    pub scripts: Gauge,
    pub script_source_bytes: Gauge,
    pub script_interpreter_bytes: Gauge,
    pub libraries: Gauge,
    pub functions: Gauge,
    pub library_source_bytes: Gauge,
    pub function_interpreter_bytes: Gauge,
}

impl Gauges {
    fn measure_cache(&self, cache: Option<&Cache>) {
        self.scripts.set(cache.map_or(0, Cache::script_count));
        self.script_source_bytes.set(cache.map_or(0, Cache::source_bytes));
        self.script_interpreter_bytes.set(cache.map_or(0, Cache::interpreter_bytes));
    }

    fn measure_libraries(&self, libraries: Option<&Libraries>) {
        self.libraries.set(libraries.map_or(0, |libraries| libraries.iter().len()));
        self.functions.set(libraries.map_or(0, Libraries::function_count));
        self.library_source_bytes.set(libraries.map_or(0, Libraries::source_bytes));
        self.function_interpreter_bytes.set(libraries.map_or(0, Libraries::interpreter_bytes));
    }
}

impl Scripts {
    /// Reads or changes the script cache, which is `None` until it is needed.
    pub fn with_cache<T>(&self, work: impl FnOnce(&mut Option<Box<Cache>>) -> T) -> T {
        let cache = &mut self.interpreters.lock().cache;
        let outcome = work(cache);
        self.gauges.measure_cache(cache.as_deref());
        outcome
    }

    /// Reads or changes the libraries, which are `None` until they are needed. It waits for a running script.
    pub fn with_libraries<T>(&self, work: impl FnOnce(&mut Option<Box<Libraries>>) -> T) -> T {
        let libraries = &mut self.interpreters.lock().libraries;
        let outcome = work(libraries);
        self.gauges.measure_libraries(libraries.as_deref());
        outcome
    }

    /// The source of every library, for a snapshot.
    pub fn library_sources(&self) -> Vec<Vec<u8>> {
        self.with_libraries(|libraries| {
            libraries
                .iter()
                .flat_map(|libraries| libraries.iter())
                .map(|library| library.source.clone())
                .collect()
        })
    }

    /// Loads all of `sources` or none, and gives their names. Trusted ones, which loaded before, have no time limit.
    pub fn load_libraries(&self, sources: &[&[u8]], policy: Policy, trusted: bool) -> Result<Vec<String>> {
        let time_limit = (!trusted).then_some(LOAD_TIME_LIMIT);
        self.with_libraries(|libraries| libraries.get_or_insert_default().load(sources, policy, time_limit))
    }

    /// Whether `arguments` call a script or function that has the flag `no-writes`. False while another one runs.
    pub fn declares_no_writes(&self, command: &Command, arguments: &[&[u8]]) -> bool {
        let flags = || match (command.name, *arguments.get(1)?) {
            ("eval", source) => shebang::of_script(source).ok()?.0,
            ("evalsha", digest) => {
                let interpreters = self.interpreters.try_lock()?;
                let cache = interpreters.cache.as_ref()?;
                cache.flags(cache.find(&Digest::parse(digest)?)?)
            }
            ("fcall", name) => {
                Some(self.interpreters.try_lock()?.libraries.as_mut()?.find(name)?.function.flags)
            }
            _ => None,
        };
        flags().is_some_and(|flags| flags.contains(shebang::Flags::NO_WRITES))
    }

    /// Runs the script that `choose` picks from the cache.
    #[inline]
    pub fn evaluate(
        &self,
        cx: &mut Context,
        args: &Args,
        parameters: Parameters,
        choose: impl FnOnce(&mut Cache) -> Result<Cached>,
        reply: &mut Reply,
    ) -> Result<()> {
        let Interpreters { cache, nested, .. } = &mut *self.interpreters.lock();
        let cache = cache.get_or_insert_default();
        let outcome = choose(cache).and_then(|script| {
            let mut run = Run::start(cx, Kind::Script, cache.flags(script), args, nested)?;
            let outcome = cache.run(script, parameters, &mut run, reply);
            run.finish(outcome)
        });
        self.gauges.measure_cache(Some(cache));
        outcome
    }

    /// Runs the function called `name`. A missing function is reported before bad `parameters`.
    pub fn call_function(
        &self,
        cx: &mut Context,
        args: &Args,
        name: &[u8],
        parameters: Result<Parameters>,
        reply: &mut Reply,
    ) -> Result<()> {
        let Interpreters { libraries, nested, .. } = &mut *self.interpreters.lock();
        let callable = libraries.as_mut().and_then(|libraries| libraries.find(name));
        let (callable, parameters) = (callable.ok_or(Error::new("ERR Function not found"))?, parameters?);
        let mut run = Run::start(cx, Kind::Function, Some(callable.function.flags), args, nested)?;
        let outcome = callable.run(parameters, &mut run, reply);
        self.gauges.measure_libraries(libraries.as_deref());
        run.finish(outcome)
    }
}
