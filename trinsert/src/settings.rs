//! All the options that `trinsert` and `trcc` share.

use crate::Options;
use std::ops::{Deref, DerefMut};

// `Options` is public, and a new field would break the code that builds one.
#[derive(Clone, clap::Args)]
pub struct Settings {
    #[command(flatten)]
    options: Options,
    /// The code is part of a kernel's loadable module
    #[arg(long)]
    pub module: bool,
}

impl Settings {
    pub fn is_for_kernel(&self) -> bool {
        self.kernel || self.module
    }
}

impl From<Options> for Settings {
    fn from(options: Options) -> Self {
        let module = false;
        Self { options, module }
    }
}

impl Deref for Settings {
    type Target = Options;

    fn deref(&self) -> &Options {
        &self.options
    }
}

impl DerefMut for Settings {
    fn deref_mut(&mut self) -> &mut Options {
        &mut self.options
    }
}
