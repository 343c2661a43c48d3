//! Sixty-four places that take memory only when they are filled.

pub(super) const SLOTS: u64 = 64;

/// The items lie in the order of their places, one for each bit of `filled`.
#[derive(Clone)]
pub(super) struct Slots<T> {
    filled: u64,
    items: Vec<T>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { filled: 0, items: Vec::new() }
    }
}

impl<T> Slots<T> {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Where the item of `place` is in `items`, or where it would go.
    #[inline]
    fn find(&self, place: u64) -> Result<usize, usize> {
        if self.filled == u64::MAX {
            return Ok(place as usize);
        }
        let position = (self.filled & ((1 << place) - 1)).count_ones() as usize;
        if self.filled >> place & 1 == 1 { Ok(position) } else { Err(position) }
    }

    #[inline]
    pub fn get(&self, place: u64) -> Option<&T> {
        self.find(place).ok().map(|position| &self.items[position])
    }

    pub fn get_mut(&mut self, place: u64) -> Option<&mut T> {
        self.find(place).ok().map(|position| &mut self.items[position])
    }

    /// The item of `place`, and whether it had to be created.
    pub fn get_or_create(&mut self, place: u64) -> (&mut T, bool)
    where
        T: Default,
    {
        match self.find(place) {
            Ok(position) => (&mut self.items[position], false),
            Err(position) => {
                if self.items.is_empty() {
                    // Scattered indices have a `Slots` each, and a vector would start with room for four.
                    self.items.reserve_exact(1);
                }
                self.filled |= 1 << place;
                (self.items.insert_mut(position, T::default()), true)
            }
        }
    }

    pub fn remove(&mut self, place: u64) -> Option<T> {
        let item = self.items.remove(self.find(place).ok()?);
        self.filled &= !(1 << place);
        if (1..self.items.capacity() / 4).contains(&self.items.len()) {
            self.items.shrink_to_fit();
        }
        Some(item)
    }

    /// The items whose numbers lie from `first` to `last`, with those numbers. Place 0 has the number `base`.
    /// The range must reach into these slots.
    pub fn range(&self, base: u64, first: u64, last: u64) -> Range<'_, T> {
        let (first, last) = (first.saturating_sub(base), (last - base).min(SLOTS - 1));
        let places = self.filled & (u64::MAX << first) & (u64::MAX >> (SLOTS - 1 - last));
        let (Ok(start) | Err(start)) = self.find(first);
        Range { base, places, items: self.items[start..][..places.count_ones() as usize].iter() }
    }
}

pub(super) struct Range<'a, T> {
    base: u64,
    places: u64,
    items: std::slice::Iter<'a, T>,
}

impl<'a, T> Range<'a, T> {
    #[inline]
    fn take_place(&mut self, place: u32, item: &'a T) -> (u64, &'a T) {
        self.places &= !(1 << place);
        (self.base + u64::from(place), item)
    }
}

impl<'a, T> Iterator for Range<'a, T> {
    type Item = (u64, &'a T);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let item = self.items.next()?;
        Some(self.take_place(self.places.trailing_zeros(), item))
    }

    fn count(self) -> usize {
        self.items.len()
    }
}

impl<T> DoubleEndedIterator for Range<'_, T> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let item = self.items.next_back()?;
        Some(self.take_place(self.places.ilog2(), item))
    }
}
