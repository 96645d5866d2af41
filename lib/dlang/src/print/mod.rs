//! Values as text, in DTrace's layouts.

mod data;
mod float;
mod flow;
mod format;
mod histogram;
mod printf;

pub use data::{Datum, hex_dump, print_column, print_traced};
pub use flow::{Line, Page};
pub use format::{Format, Wants};
pub use histogram::{Buckets, Scale};
pub use printf::Figure;

/// `write!` to a `Vec<u8>`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {
        std::io::Write::write_fmt($out, format_args!($($format)*)).expect("a Vec takes any write")
    };
}
pub(crate) use put;

/// Appends `text`, padded with blanks to `width` bytes.
fn pad(out: &mut Vec<u8>, text: &[u8], width: usize, to_the_left: bool) {
    let blanks = std::iter::repeat_n(b' ', width.saturating_sub(text.len()));
    if to_the_left {
        out.extend(text);
        out.extend(blanks);
    } else {
        out.extend(blanks);
        out.extend(text);
    }
}
