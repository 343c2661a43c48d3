//! The `Stream` type.

#[derive(Clone, Default)]
pub struct Stream;

impl super::Collection for Stream {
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
