//! This user's directory of short names: a socket's path has only about a hundred bytes.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

const LONGEST_DIRECTORY: usize = 90;

/// Whether a socket in `directory` can be reached, and named in a URL as it is.
pub fn is_plain(directory: &Path) -> bool {
    let bytes = directory.as_os_str().as_encoded_bytes();
    bytes.len() <= LONGEST_DIRECTORY
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte))
}

fn directory() -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let mut path = std::env::temp_dir().join(format!("kermes-{user}"));
    if !path.is_absolute() || !is_plain(&path.join("0".repeat(24))) {
        path = PathBuf::from(format!("/tmp/kermes-{user}"));
    }
    _ = DirBuilder::new().mode(0o700).create(&path);
    let found = fs::symlink_metadata(&path)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        let reason = format!("{} is not private to this user", path.display());
        return Err(io::Error::new(ErrorKind::PermissionDenied, reason));
    }
    Ok(path)
}

/// An unused path. It first removes what killed processes have left.
pub fn new_socket() -> io::Result<PathBuf> {
    let directory = directory()?;
    for path in fs::read_dir(&directory)?.flatten().map(|entry| entry.path()) {
        let maker = path
            .extension()
            .and_then(|process| rustix::process::Pid::from_raw(process.to_str()?.parse().ok()?));
        let is_dead = maker.is_some_and(|maker| rustix::process::test_kill_process(maker).is_err())
            && UnixStream::connect(&path).is_err();
        if is_dead || !path.exists() {
            _ = fs::remove_file(path);
        }
    }
    Ok(directory.join(format!("{}.{}", unique_name(), std::process::id())))
}

/// The generator's state is copied by a fork, so the time goes in too.
pub fn unique_name() -> String {
    format!("{:016x}", ahash::RandomState::new().hash_one((std::time::Instant::now(), std::process::id())))
}

fn link_to(target: &Path) -> io::Result<PathBuf> {
    Ok(directory()?
        .join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(target.as_os_str().as_encoded_bytes()))))
}

/// A plain name for a directory, which is the same in every process.
pub fn shorten(target: &Path) -> io::Result<PathBuf> {
    if is_plain(target) {
        return Ok(target.to_owned());
    }
    let link = link_to(target)?;
    symlink(target, &link).or_else(|error| if link.is_symlink() { Ok(()) } else { Err(error) })?;
    Ok(link)
}

pub fn forget(target: &Path) {
    if !is_plain(target) {
        _ = link_to(target).and_then(fs::remove_file);
    }
}
