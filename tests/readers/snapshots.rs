//! `hist --snapshots`.
