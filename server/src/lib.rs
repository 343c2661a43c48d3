//! A server for the Redis protocol, on the Kermes engine.
//!
//! The main thread accepts connections and deals them out to one event loop per core. A connection stays on its
//! loop, and any loop can reach any key.

mod acceptor;
mod arguments;
mod cluster;
mod control;
mod courier;
mod event_loop;
mod inbox;
mod lifecycle;
mod listener;
mod logging;
mod metrics;
mod peer;
mod process;
/// The benchmarks' load generator uses it too.
#[doc(hidden)]
pub mod ring;
mod stream;
mod tls;

use std::ffi::OsString;

use arguments::Invocation;

/// Runs `kermes-server` with `arguments`, which do not include the program's name, and returns its exit status.
///
/// It takes over the process's signals and working directory, and forks if `daemonize` is set.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let result = arguments::parse(arguments).and_then(|invocation| match invocation {
        Invocation::Print(text) => {
            println!("{text}");
            Ok(())
        }
        Invocation::Check { directory, destination, settings } => {
            lifecycle::check(&directory, destination.as_deref(), *settings)
        }
        Invocation::Serve { settings, file } => lifecycle::serve(*settings, file),
    });
    result.inspect_err(|reason| eprintln!("kermes-server: {reason}")).is_err().into()
}
