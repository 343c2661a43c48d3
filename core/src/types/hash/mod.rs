//! The `Hash` type.

#[derive(Clone, Default)]
pub struct Hash;

impl super::Collection for Hash {
    fn len(&self) -> usize {
        0
    }

    fn heap_bytes(&self) -> usize {
        0
    }

    fn encoding(&self) -> &'static str {
        "listpack"
    }
}
