//! The data structures behind Redis's types. They know nothing of locks, keys or the protocol.

pub mod array;
pub mod bits;
pub mod geo;
pub mod hash;
pub mod hyperloglog;
pub mod list;
pub mod packed;
pub mod set;
pub mod sorted_set;
mod stagger;
pub mod stream;
pub mod table;

pub use array::Array;
pub use hash::Hash;
pub use list::List;
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stream::Stream;

/// What the keyspace needs from a value that is touched only under its shard's lock.
///
/// A collection lies inside its key's entry, so it is at most 16 bytes, and `default` is cheap. `clone` shares
/// the chunks of a large one: a snapshot holds the clone, and a later change copies only the chunk it touches.
pub trait Collection: Clone + Default + Send + Sync + 'static {
    /// Whether the key outlives the last element, as a stream's does.
    const KEPT_WHEN_EMPTY: bool = false;

    fn len(&self) -> usize;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes allocated for this value, in constant time.
    fn heap_bytes(&self) -> usize;

    /// The reply to `OBJECT ENCODING`.
    fn encoding(&self) -> &'static str;

    /// The earliest deadline of an element, in Unix milliseconds and in constant time.
    fn next_deadline(&self) -> Option<u64> {
        None
    }
}

/// How large a collection may grow in its packed form, from settings such as `hash-max-listpack-entries`.
#[derive(Clone, Copy, Debug)]
pub struct PackedLimits {
    pub entries: usize,
    /// The longest field, member or value, in bytes.
    pub value: usize,
}
