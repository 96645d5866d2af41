//! The progress bar, and warnings that don't collide with it.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::fs::File;
use std::time::{Duration, Instant};

/// Work that ends sooner shows no bar.
const DELAY: Duration = Duration::from_millis(400);
/// A badly damaged file could otherwise draw a warning for every chunk.
const MAX_WARNINGS: usize = 20;

/// A bar on standard error, if that is a terminal. Dropping it erases it.
pub struct Progress {
    bar: ProgressBar,
    show_at: Option<Instant>,
    warnings: usize,
}

impl Progress {
    /// For work on `size` bytes, if that is known.
    pub fn new(size: Option<u64>) -> Self {
        let template = match size {
            Some(_) => "reading [{wide_bar}] {percent:>3}%, {eta} left",
            None => "reading: {bytes} so far",
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        Self {
            bar: ProgressBar::with_draw_target(size, ProgressDrawTarget::hidden())
                .with_style(style.progress_chars("=> ")),
            show_at: Some(Instant::now() + DELAY),
            warnings: 0,
        }
    }

    /// Shows no bar unless `out` is a regular file. Output to a terminal or a pipe
    /// may be on the screen while the work goes on.
    pub fn yield_to(&mut self, out: &File) {
        if !out.metadata().is_ok_and(|found| found.is_file()) {
            self.show_at = None;
        }
    }

    /// Shows no bar.
    pub fn hide(&mut self) {
        self.show_at = None;
    }

    /// Moves the bar, and prints warnings.
    pub fn update(&mut self, bytes_read: u64, warnings: &mut Vec<String>) {
        if self.show_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(bytes_read);
        for warning in warnings.drain(..) {
            self.warnings += 1;
            if self.warnings <= MAX_WARNINGS {
                self.bar.suspend(|| trtools_cli::warn(warning));
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        if let more @ 1.. = self.warnings.saturating_sub(MAX_WARNINGS) {
            trtools_cli::warn(format_args!("and {more} more places are damaged"));
        }
    }
}
