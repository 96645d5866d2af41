//! Values beside those that gdb shows.
