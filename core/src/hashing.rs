//! The one keyed hash for keys, fields and members.
//!
//! They come from the network and `SCAN` shows their order, so the hash has secret random keys.

use std::hash::{BuildHasher, Hasher};

/// A hash function with its own secret keys.
#[derive(Clone, Debug)]
pub struct KeyedHash(ahash::RandomState);

impl KeyedHash {
    /// Draws new keys. loom replays a model many times and needs the same ones each time.
    pub fn random() -> Self {
        Self(if cfg!(loom) { ahash::RandomState::with_seeds(1, 2, 3, 4) } else { ahash::RandomState::new() })
    }

    #[inline]
    pub fn hash(&self, bytes: &[u8]) -> u64 {
        let mut hasher = self.0.build_hasher();
        hasher.write(bytes);
        hasher.finish()
    }
}
