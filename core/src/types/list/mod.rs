//! The `List` type.

#[derive(Clone, Default)]
pub struct List;

impl super::Collection for List {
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
