//! What can go wrong with a store's files.

use std::path::{Path, PathBuf};
use std::{fmt, io};

pub(crate) type Result<T> = std::result::Result<T, StorageError>;

/// Why a directory could not be opened, checked or written.
#[derive(Debug)]
#[non_exhaustive]
pub enum StorageError {
    /// The operating system refused a call.
    Io { path: PathBuf, source: io::Error },
    /// Another process has the directory, and it cannot be shared.
    Locked { path: PathBuf, holder: String },
    /// Another process has the store open, with another value for this setting.
    Conflict { setting: &'static str },
    /// A file does not hold what was written to it.
    Damaged { path: PathBuf, offset: u64, reason: String },
    /// A later release wrote the file.
    NewerFormat { path: PathBuf, version: u32 },
    /// A file is sound, but holds something that this store cannot, such as a module's type.
    Unsupported { path: PathBuf, reason: String },
    /// The directory has both of Redis's kinds of file, and no `appendonly` setting chooses between them.
    AmbiguousImport { path: PathBuf },
}

impl StorageError {
    pub(crate) fn damaged(path: &Path, offset: u64, reason: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), offset, reason: reason.into() }
    }

    pub(crate) fn unsupported(path: &Path, reason: impl Into<String>) -> Self {
        Self::Unsupported { path: path.to_owned(), reason: reason.into() }
    }
}

impl fmt::Display for StorageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io { path, source } => write!(f, "{}: {source}", path.display()),
            Self::Locked { path, holder } => write!(f, "{} is in use by {holder}", path.display()),
            Self::Conflict { setting } => write!(f, "the store is open with another '{setting}'"),
            Self::Damaged { path, offset, reason } => {
                write!(f, "{} is damaged at offset {offset}: {reason}", path.display())
            }
            Self::NewerFormat { path, version } => write!(
                f,
                "{} has format version {version}, and Kermes {} reads versions up to {}",
                path.display(),
                env!("CARGO_PKG_VERSION"),
                super::frame::FORMAT_VERSION,
            ),
            Self::Unsupported { path, reason } => write!(f, "cannot load {}: {reason}", path.display()),
            Self::AmbiguousImport { path } => write!(
                f,
                "{} has both a Redis snapshot and append-only files: set appendonly to yes to import the \
                 append-only files, or to no to import the snapshot",
                path.display(),
            ),
        }
    }
}

impl std::error::Error for StorageError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io { source, .. } => Some(source),
            _ => None,
        }
    }
}

/// Names the file in an error from the operating system.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| StorageError::Io { path: path.to_owned(), source })
    }
}
