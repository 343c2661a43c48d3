//! The `Array` type.

#[derive(Clone, Default)]
pub struct Array;

impl super::Collection for Array {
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
