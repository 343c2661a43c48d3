//! The server from start to stop.

use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use kermes::client::Client;
use kermes::engine::{Engine, Features};
use kermes::keyspace::Plan;
use kermes::operations::{Host, Shutdown};
use kermes::session::Worker;
use kermes::settings::{Id, Settings};
use kermes::{Store, replication};
use mio::{Poll, Token, Waker};
use parking_lot::Mutex;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::acceptor::Acceptor;
use crate::cluster::{Candidate, Member};
use crate::control::Control;
use crate::event_loop::EventLoop;
use crate::listener::Listeners;
use crate::{listener, logging, metrics, process};

const POLL: Duration = Duration::from_millis(10);

pub fn serve(settings: Settings, file: Option<PathBuf>) -> Result<(), String> {
    process::enter_directory(&settings)?;
    logging::start(&settings)?;
    let has_log_file = settings.is_on(const { Id::of("logfile") });
    start(settings, file).inspect_err(|reason| {
        if has_log_file {
            tracing::error!("{reason}");
        }
    })
}

/// Whatever is likely to fail comes before going into the background, where only the log could tell of it.
fn start(settings: Settings, file: Option<PathBuf>) -> Result<(), String> {
    let threads = match settings.number(const { Id::of("threads") }) {
        0 => thread::available_parallelism().map_or(1, NonZero::get),
        threads => threads as usize,
    };
    let room = process::make_room_for_clients(&settings, threads);
    if room < settings.maxclients() {
        tracing::warn!("The limit on open files lowers maxclients to {room}");
        settings.set("maxclients", room.to_string().as_bytes()).map_err(|error| error.to_string())?;
    }
    kermes::access::check_settings(&settings)?;
    let listeners = Listeners::open(&settings)?;
    let metrics_listeners = listener::open_port(&settings, const { Id::of("metrics-port") })?;
    let candidate = Candidate::new(&settings)?;
    process::detach(&settings)?;
    let _pid_file = process::write_pid_file(&settings);
    tracing::info!(
        "Kermes {} is starting, with pid {} and {threads} threads",
        env!("CARGO_PKG_VERSION"),
        std::process::id()
    );

    let store = if settings.is_memory_only() {
        Store::from_dump(settings)
    } else {
        Store::own(settings.dir(), settings)
    };
    let store = store.map_err(|error| error.to_string())?;
    for listener in metrics_listeners {
        metrics::serve(store.engine(), listener).map_err(|error| error.to_string())?;
    }
    let shutdown = run(&store, listeners, file, threads, candidate).map_err(|error| error.to_string())?;
    let saved = if is_stuck(store.engine()) { Ok(()) } else { shutdown.finish(store.engine()) };
    store.close().and(saved).map_err(|error| error.to_string())?;
    tracing::info!("Kermes has stopped");
    Ok(())
}

fn run(
    store: &Store,
    listeners: Listeners,
    file: Option<PathBuf>,
    threads: usize,
    candidate: Option<Candidate>,
) -> io::Result<Shutdown> {
    let (engine, poll) = (store.engine(), Poll::new()?);
    let loops = (0..threads).map(|_| EventLoop::new(engine)).collect::<io::Result<Vec<_>>>()?;
    let control = Arc::new(Control {
        file,
        inboxes: loops.iter().map(EventLoop::inbox).collect(),
        listeners: Mutex::new(listeners),
        registry: poll.registry().try_clone()?,
        shutdown: Mutex::default(),
        waker: Waker::new(poll.registry(), Token(1))?,
    });
    _ = engine.operations.host.set(control.clone());
    let member = candidate.map(|candidate| candidate.start(engine)).transpose().map_err(io::Error::other)?;
    replication::connect(engine);
    // Nothing is sent: the channel closes when the last loop has ended.
    let (running, all_ended) = mpsc::channel::<()>();
    for (index, event_loop) in loops.into_iter().enumerate() {
        let running = running.clone();
        thread::Builder::new().name(format!("kermes-{index}")).stack_size(8 << 20).spawn(move || {
            // Without this loop a share of the clients would hang for ever, and a supervisor would not notice.
            panic::catch_unwind(AssertUnwindSafe(|| event_loop.run()))
                .unwrap_or_else(|_| std::process::abort());
            drop(running);
        })?;
    }
    drop(running);
    watch_signals(Arc::clone(engine), Arc::clone(&control))?;

    control.listeners.lock().register(poll.registry())?;
    process::tell_supervisor(&engine.settings, NotifyState::Ready);
    let shutdown = Acceptor::new(engine, &control).run(poll)?;

    process::tell_supervisor(&engine.settings, NotifyState::Stopping);
    let hurries = shutdown.now || engine.features().contains(Features::BUSY);
    let patience =
        if hurries { 0 } else { engine.settings.number(const { Id::of("shutdown-timeout") }) as u64 };
    let patience = Duration::from_secs(patience);
    let holds_writes = !hurries && replication::await_replicas(engine, patience);
    // The replicas are still attached, so the node can tell whether one may take over.
    let member = member.filter(|_| !hurries);
    member.iter().filter(|_| holds_writes).for_each(Member::stop);
    control.inboxes.iter().for_each(|inbox| inbox.post(|mail| mail.must_stop = true));
    let started = Instant::now();
    while all_ended.recv_timeout(POLL.min(patience)) == Err(RecvTimeoutError::Timeout)
        && started.elapsed() < patience
    {
        // The writes that are held would reach no replica, so they never run.
        for client in
            engine.clients.all().iter().filter(|it| holds_writes && it.profile.activity().is_stalled)
        {
            client.disconnect(engine);
        }
    }
    member.inspect(Member::stop);
    Ok(shutdown)
}

/// Waits for a running script, unless it is busy: that one may hold its keys for ever, and the log has none of its writes.
fn is_stuck(engine: &Arc<Engine>) -> bool {
    let (mut worker, mut client) = (Worker::new(engine), Client::internal(engine));
    while worker.transact(&mut client, Plan::GATE, |_| ()).is_none() {
        if engine.features().intersects(Features::BUSY | Features::POISONED) {
            return true;
        }
    }
    false
}

/// As in Redis, SIGHUP is ignored.
fn watch_signals(engine: Arc<Engine>, control: Arc<Control>) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let watch = move || {
        for signal in signals.forever().filter(|&signal| signal != SIGHUP) {
            tracing::info!("Received {}, shutting down", if signal == SIGINT { "SIGINT" } else { "SIGTERM" });
            let setting = if signal == SIGINT {
                const { Id::of("shutdown-on-sigint") }
            } else {
                const { Id::of("shutdown-on-sigterm") }
            };
            let mut shutdown = Shutdown::default();
            engine.settings.words(setting).iter().for_each(|word| _ = shutdown.add_option(word.as_bytes()));
            if engine.features().contains(Features::BUSY) || shutdown.prepare(&engine) {
                control.stop(shutdown);
            } else {
                tracing::warn!("Not shutting down, because the data could not be saved");
            }
        }
    };
    thread::Builder::new().name("kermes-signals".into()).spawn(watch).map(drop)
}

/// Reports on the store in `directory`, and copies what can be read of it to `destination` if there is one.
pub fn check(directory: &Path, destination: Option<&Path>, settings: Settings) -> Result<(), String> {
    let report = match destination {
        Some(destination) => kermes::salvage(directory, destination, settings),
        None => kermes::check(directory, settings),
    };
    let report = report.map_err(|error| error.to_string())?;
    println!("{report}");
    if report.problems.is_empty() || destination.is_some() {
        Ok(())
    } else {
        Err("the store is damaged; add --salvage NEW to copy what can be read into a new directory".into())
    }
}
