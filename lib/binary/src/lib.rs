//! What an executable or library says of itself.
