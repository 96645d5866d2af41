//! Protocol buffers, as Perfetto and pprof take them.

use trtools_format::varint;

/// Appends the fields of a message.
pub struct Message<'a>(pub &'a mut Vec<u8>);

impl Message<'_> {
    #[inline]
    pub fn number(&mut self, field: u64, value: u64) {
        varint::put(self.0, field << 3);
        varint::put(self.0, value);
    }

    #[inline]
    pub fn text(&mut self, field: u64, text: &str) {
        varint::put(self.0, field << 3 | 2);
        varint::put_text(self.0, text);
    }

    #[inline]
    pub fn packed(&mut self, field: u64, numbers: impl IntoIterator<Item = u64>) {
        self.nested(field, |list| {
            (numbers.into_iter()).for_each(|number| varint::put(list.0, number));
        });
    }

    /// Most messages are short, so one byte is set aside for the length.
    #[inline]
    pub fn nested(&mut self, field: u64, fill: impl FnOnce(&mut Self)) {
        varint::put(self.0, field << 3 | 2);
        let at = self.0.len();
        self.0.push(0);
        fill(self);
        match self.0.len() - at - 1 {
            short @ ..0x80 => self.0[at] = short as u8,
            long => {
                let mut length = Vec::new();
                varint::put(&mut length, long as u64);
                self.0.splice(at..=at, length);
            }
        }
    }
}
