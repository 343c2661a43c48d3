//! The name of a script: the SHA-1 of its source, in lower-case hexadecimal.

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; Self::LENGTH]);

impl Digest {
    pub const LENGTH: usize = 40;

    pub fn of(source: &[u8]) -> Self {
        let bytes = sha1_smol::Sha1::from(source).digest().bytes();
        let nibble = |at: usize| if at.is_multiple_of(2) { bytes[at / 2] >> 4 } else { bytes[at / 2] & 0xF };
        Self(std::array::from_fn(|at| b"0123456789abcdef"[usize::from(nibble(at))]))
    }

    /// Takes any text of the right length, in either case. What is no SHA-1 simply names no script.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut digest = Self(text.try_into().ok()?);
        digest.0.make_ascii_lowercase();
        Some(digest)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
