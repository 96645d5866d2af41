//! What the fuzz targets share.

mod memory_file;
pub mod program;
mod reading;

pub use memory_file::MemoryFile;
pub use reading::Reading;
