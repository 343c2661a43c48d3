//! Sending `tracing` events to standard output or to `logfile`, at the current `loglevel`.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kermes::settings::{Id, Settings};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

/// By the position of `debug`, `verbose`, `notice`, `warning` and `nothing`.
const LEVELS: [LevelFilter; 5] =
    [LevelFilter::TRACE, LevelFilter::DEBUG, LevelFilter::INFO, LevelFilter::WARN, LevelFilter::OFF];

static LEVEL: AtomicUsize = AtomicUsize::new(0);

pub fn start(settings: &Settings) -> Result<(), String> {
    let path = settings.path(const { Id::of("logfile") });
    if let Some(path) = &path {
        open(path).map_err(|error| format!("Can't open the log file {}: {error}", path.display()))?;
    }
    // The file is opened for each line, as in Redis, so that rotating it needs no signal.
    let writer = move || -> Box<dyn Write> {
        match path.as_deref().map(open) {
            Some(Ok(file)) => Box::new(file),
            _ => Box::new(io::stdout()),
        }
    };
    follow_level(settings);
    let filter = dynamic_filter_fn(|event, _| *event.level() <= LEVELS[LEVEL.load(Relaxed)]);
    let layer =
        fmt::layer().with_target(false).with_writer(writer).log_internal_errors(false).with_filter(filter);
    // A program that embeds the server may have a subscriber of its own, which then stays.
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer));
    Ok(())
}

pub fn follow_level(settings: &Settings) {
    LEVEL.store(settings.number(const { Id::of("loglevel") }) as usize, Relaxed);
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}
