//! The `Set` type.

#[derive(Clone, Default)]
pub struct Set;

impl super::Collection for Set {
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
