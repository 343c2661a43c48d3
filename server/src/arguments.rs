//! The command line, which is redis-server's: a configuration file, then flags that override it.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};

use kermes::settings::{Directives, Settings};

const USAGE: &str = "\
Usage: kermes-server [FILE] [--SETTING VALUE...]... [-]
       kermes-server --check DIRECTORY [--salvage NEW] [--SETTING VALUE...]...
       kermes-server --version | --help

FILE is a redis.conf, and each flag is one of its directives. A lone dash reads more of them from standard input.

  --port 6379                 the TCP port; 0 for none
  --bind 127.0.0.1 -::1       the addresses to listen on
  --dir .                     where the data is kept
  --threads N                 one for each core by default
  --save \"\" --appendonly no   keep the data in memory only";

pub enum Invocation {
    Print(String),
    Check { directory: PathBuf, destination: Option<PathBuf>, settings: Box<Settings> },
    Serve { settings: Box<Settings>, file: Option<PathBuf> },
}

pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Invocation, String> {
    let mut words: Vec<_> = arguments.into_iter().map(OsString::into_vec).collect();
    let directory = take_path("--check", &mut words);
    let destination = directory.as_ref().and_then(|_| take_path("--salvage", &mut words));
    let file = match words.first().map(Vec::as_slice) {
        Some(b"-h" | b"--help") => return Ok(Invocation::Print(USAGE.into())),
        Some(b"-v" | b"--version") => {
            let (own, redis) = (env!("CARGO_PKG_VERSION"), kermes::REDIS_VERSION);
            return Ok(Invocation::Print(format!("Kermes server v={own} redis={redis}")));
        }
        Some(word) if !word.starts_with(b"-") => {
            let path = Path::new(OsStr::from_bytes(word));
            Some(path::absolute(path).map_err(|error| format!("'{}': {error}", path.display()))?)
        }
        _ => None,
    };
    let starts_with_dash = words.first().is_some_and(|word| word == b"-");
    words.drain(..usize::from(file.is_some() || starts_with_dash));
    let reads_input = words.pop_if(|word| word == b"-").is_some() || starts_with_dash;

    let settings = Box::new(Settings::default());
    let mut directives = Directives::new(&settings);
    if let Some(file) = &file {
        directives.read_file(file).map_err(|error| error.to_string())?;
    }
    if reads_input {
        let mut text = Vec::new();
        io::stdin().read_to_end(&mut text).map_err(|error| format!("standard input: {error}"))?;
        directives.read_text("standard input", &text).map_err(|error| error.to_string())?;
    }
    directives.read_flags(&words).map_err(|error| error.to_string())?;
    Ok(match directory {
        Some(directory) => Invocation::Check { directory, destination, settings },
        None => Invocation::Serve { settings, file },
    })
}

/// Takes `flag` and the path after it, if they come first.
fn take_path(flag: &str, words: &mut Vec<Vec<u8>>) -> Option<PathBuf> {
    let is_given = words.len() > 1 && words[0] == flag.as_bytes();
    is_given.then(|| words.drain(..2).nth(1)).flatten().map(|path| OsString::from_vec(path).into())
}
