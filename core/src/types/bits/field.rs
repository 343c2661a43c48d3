//! Integers of any width at any bit offset, for `BITFIELD`.

/// The type of a field: up to 64 bits with a sign, or 63 without.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    signed: bool,
    width: u32,
}

/// What becomes of a value that does not fit its field.
#[derive(Clone, Copy, Debug)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

impl Encoding {
    pub fn new(signed: bool, width: i64) -> Option<Self> {
        (1..=63 + i64::from(signed)).contains(&width).then_some(Self { signed, width: width as u32 })
    }

    pub fn is_signed(self) -> bool {
        self.signed
    }

    pub fn width(self) -> u64 {
        self.width.into()
    }

    /// The value to store for `value`, or `None` if it fails.
    pub fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let wrapped = self.leading_field((value as u64) << (64 - self.width));
        let greatest = (1_i128 << (self.width - u32::from(self.signed))) - 1;
        match overflow {
            Overflow::Wrap => Some(wrapped),
            Overflow::Saturate => Some(value.clamp(if self.signed { !greatest } else { 0 }, greatest) as i64),
            Overflow::Fail => (value == wrapped.into()).then_some(wrapped),
        }
    }

    /// Reads the highest bits of `bits`.
    fn leading_field(self, bits: u64) -> i64 {
        let shift = 64 - self.width;
        if self.signed { bits as i64 >> shift } else { (bits >> shift) as i64 }
    }

    pub fn get(self, bytes: &[u8], bit: u64) -> i64 {
        let bytes = bytes.get((bit / 8) as usize..).unwrap_or_default();
        self.leading_field((window(bytes) << (bit % 8) >> 64) as u64)
    }

    /// Stores the lowest bits of `value`. The field must lie within `bytes`.
    pub fn set(self, bytes: &mut [u8], bit: u64, value: i64) {
        let bytes = &mut bytes[(bit / 8) as usize..(bit + self.width()).div_ceil(8) as usize];
        let place = |bits: i64| (bits as u128) << (128 - self.width) >> (bit % 8);
        let changed = window(bytes) & !place(-1) | place(value);
        bytes.copy_from_slice(&changed.to_be_bytes()[..bytes.len()]);
    }
}

/// The first 128 bits of `bytes`.
fn window(bytes: &[u8]) -> u128 {
    let (mut window, len) = ([0; 16], bytes.len().min(16));
    window[..len].copy_from_slice(&bytes[..len]);
    u128::from_be_bytes(window)
}
