//! Formats numbers at tens of millions a second, which `std::fmt` is far from.

/// A buffer that fields are appended to. A copy of a fixed size is fastest, so a field
/// may write spare bytes past its own end, which the next field overwrites.
pub struct Columns<'a> {
    pub(super) bytes: &'a mut [u8],
    /// How many bytes hold text.
    pub length: usize,
}

impl<'a> Columns<'a> {
    /// The room that a line's numbers and those spare bytes need.
    pub const SLACK: usize = 256;

    /// Continues after the first `length` bytes.
    pub fn new(bytes: &'a mut [u8], length: usize) -> Self {
        Self { bytes, length }
    }

    /// Appends the first `used` of `bytes`.
    #[inline(always)]
    pub fn put<const N: usize>(&mut self, bytes: &[u8; N], used: usize) {
        self.bytes[self.length..][..N].copy_from_slice(bytes);
        self.length += used;
    }

    /// Appends any bytes.
    #[inline(always)]
    pub fn text(&mut self, text: &[u8]) {
        self.bytes[self.length..][..text.len()].copy_from_slice(text);
        self.length += text.len();
    }

    /// Appends a number, right-aligned in `width` columns (16 at most).
    #[inline(always)]
    pub fn number(&mut self, value: u64, width: usize) {
        if value < 100_000_000 {
            let digits = eight_digits(value);
            let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
            self.put(&[b' '; 16], (width + zeros).saturating_sub(8));
            self.put(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes(), 8 - zeros);
        } else {
            self.length = long_number(self.bytes, self.length, value, width);
        }
    }

    /// Appends nanoseconds as microseconds, right-aligned in `width` columns.
    #[inline(always)]
    pub fn micros(&mut self, nanoseconds: u64, width: usize) {
        match nanoseconds / 1000 {
            digit @ ..10 => {
                self.put(&[b' '; 16], width.saturating_sub(5));
                self.put(&[b'0' + digit as u8], 1);
            }
            whole => self.number(whole, width - 4),
        }
        self.put(&FRACTIONS[(nanoseconds % 1000) as usize], 4);
    }
}

/// Nanoseconds as microseconds, right-aligned in eight bytes, if they are under 10,000.
#[inline(always)]
pub fn short_micros(nanoseconds: u64) -> Option<[u8; 8]> {
    static TEXTS: [[u8; 8]; 10_000] = {
        let mut texts = [[0; 8]; 10_000];
        let mut value = 0;
        while value < texts.len() {
            let [point, a, b, c] = FRACTIONS[value % 1000];
            texts[value] = [
                b' ',
                b' ',
                b' ',
                b'0' + (value / 1000) as u8,
                point,
                a,
                b,
                c,
            ];
            value += 1;
        }
        texts
    };
    TEXTS.get(usize::try_from(nanoseconds).ok()?).copied()
}

fn long_number(bytes: &mut [u8], length: usize, value: u64, width: usize) -> usize {
    let mut line = Columns::new(bytes, length);
    line.number(value / 100_000_000, width.saturating_sub(8));
    line.put(
        &(eight_digits(value % 100_000_000) | ZEROS).to_le_bytes(),
        8,
    );
    line.length
}

const ZEROS: u64 = u64::from_le_bytes(*b"00000000");

static FRACTIONS: [[u8; 4]; 1000] = {
    let mut table = [*b".000"; 1000];
    let mut value = 0;
    while value < 1000 {
        table[value][1] += (value / 100) as u8;
        table[value][2] += (value / 10 % 10) as u8;
        table[value][3] += (value % 10) as u8;
        value += 1;
    }
    table
};

/// The decimal digits of a number below 10^8, the first in the lowest byte. It splits the
/// number into groups of four digits, then two, then one. Each step divides all the
/// groups in the word at once, by multiplying and shifting.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let high = u64::from(value as u32 / 10_000);
    let fours = high | (value - high * 10_000) << 32;
    let high = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = high | (fours - high * 100) << 16;
    let high = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    high | (twos - high * 10) << 8
}
