//! `--why`, and the verdict of `hist --worst`.
