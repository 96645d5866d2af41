//! A recording's shared memory, and its draining.
