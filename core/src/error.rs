//! An error reply, in Redis's words.

use std::borrow::Cow;
use std::fmt;

/// What a command answers when it fails: a code such as `ERR` or `WRONGTYPE`, a space and a message.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const NOT_POSITIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NOT_FINITE: Self = Self::new("ERR increment would produce NaN or Infinity");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const NO_SUCH_DATABASE: Self = Self::new("ERR DB index is out of range");
    pub const OUT_OF_MEMORY: Self = Self::new("OOM command not allowed when used memory > 'maxmemory'.");
    pub const READ_ONLY: Self = Self::new("READONLY You can't write against a read only replica.");
    pub const PRIMARY_DOWN: Self =
        Self::new("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
    pub const NO_REPLICAS: Self = Self::new("NOREPLICAS Not enough good replicas to write.");
    pub const STRING_TOO_LONG: Self =
        Self::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)");

    /// `text` starts with the code.
    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// An error made at run time. It may quote a client's bytes: line breaks become spaces, as in Redis.
    #[cold]
    pub fn from_text(text: impl Into<Vec<u8>>) -> Self {
        let mut text = text.into();
        text.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
        Self(Cow::Owned(text))
    }

    /// `before`, a client's argument and `after`. As in Redis, the argument ends at its first NUL.
    #[cold]
    pub fn quoting(before: &str, argument: &[u8], after: &str) -> Self {
        let argument = argument.split(|&byte| byte == 0).next().unwrap_or_default();
        Self::from_text([before.as_bytes(), argument, after.as_bytes()].concat())
    }

    #[cold]
    pub fn wrong_arity(command: &str) -> Self {
        Self::from_text(format!("ERR wrong number of arguments for '{command}' command"))
    }

    #[cold]
    pub fn invalid_expire_time(command: &str) -> Self {
        Self::from_text(format!("ERR invalid expire time in '{command}' command"))
    }

    /// What `EXEC` answers when it is refused for this reason.
    pub(crate) fn discarding_transaction(&self) -> Self {
        // A client of a cluster has to see these, to send the transaction elsewhere.
        if matches!(self.code(), "MOVED" | "ASK" | "TRYAGAIN" | "CROSSSLOT" | "CLUSTERDOWN") {
            return self.clone();
        }
        let reason = self.0.strip_prefix(b"ERR ").unwrap_or(&self.0);
        Self::quoting("EXECABORT Transaction discarded because of: ", reason, "")
    }

    /// The first word, such as `WRONGTYPE`.
    pub fn code(&self) -> &str {
        let word = self.0.split(|&byte| byte == b' ').next().unwrap_or_default();
        str::from_utf8(word).unwrap_or("ERR")
    }

    /// The whole text, with its code.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(formatter)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Error({self})")
    }
}

impl std::error::Error for Error {}
