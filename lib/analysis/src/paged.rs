//! An array that takes memory only around the items that are used.

const PAGE: usize = 64;

/// An endless array of default values.
#[derive(Clone, Debug, Default)]
pub struct Paged<T>(Vec<Option<Box<[T; PAGE]>>>);

impl<T: Copy + Default> Paged<T> {
    pub fn is_unused(&self) -> bool {
        self.0.is_empty()
    }

    /// An item, if its page is in use.
    #[inline(always)]
    pub fn existing(&mut self, index: usize) -> Option<&mut T> {
        Some(&mut self.0.get_mut(index / PAGE)?.as_mut()?[index % PAGE])
    }

    /// Puts `value` at `index`, and returns what was there.
    pub fn replace(&mut self, index: usize, value: T) -> T {
        std::mem::replace(self.make(index), value)
    }

    /// An item, whose page is made if need be.
    #[cold]
    pub fn make(&mut self, index: usize) -> &mut T {
        self.0.resize(self.0.len().max(index / PAGE + 1), None);
        &mut self.0[index / PAGE].get_or_insert_with(|| Box::new([T::default(); PAGE]))
            [index % PAGE]
    }

    /// The items of the pages in use, with their indexes.
    pub fn items(&self) -> impl Iterator<Item = (usize, T)> {
        (self.0.iter().enumerate())
            .filter_map(|(index, page)| Some((index * PAGE..).zip(page.as_ref()?.iter().copied())))
            .flatten()
    }
}
