//! The `SortedSet` type.

#[derive(Clone, Default)]
pub struct SortedSet;

impl super::Collection for SortedSet {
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
