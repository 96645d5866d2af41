//! `trpid` on real programs. Those in `programs/` check themselves, and print `ok`.

mod dbus;
mod language;
