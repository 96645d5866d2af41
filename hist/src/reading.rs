//! What one pass over the input tells, besides an observer's findings.

use crate::report::with_totals;
use anyhow::{Result, bail};
use serde_json::{Value, json};
use std::sync::Arc;
use trtools_analysis::{Gaps, Input, Observer, Totals, advise_hiding};
use trtools_format::events::Catalog;
use trtools_format::pattern::Matcher;
use trtools_format::trace::Origin;

/// The names in an input, and what was missing from it.
pub struct Reading {
    pub catalog: Catalog,
    pub origin: Arc<Origin>,
    pub gaps: Gaps,
    pub totals: Totals,
}

impl Reading {
    /// Shows `observer` all the calls.
    pub fn new<O: Observer>(input: Input, observer: O) -> Result<(O, Self)> {
        let origin = input.origin().clone();
        let (observer, catalog, gaps, totals) = input.observe_and_total(observer)?;
        let reading = Self {
            catalog,
            origin,
            gaps,
            totals,
        };
        Ok((observer, reading))
    }

    /// Fails if a pattern of `--func` matches nothing here.
    pub fn expect(&self, matcher: &Matcher, patterns: &[String]) -> Result<()> {
        if let Some(complaint) = matcher.unmatched(&self.catalog).pop() {
            bail!("{complaint}");
        }
        advise_hiding(patterns, &self.catalog, &self.origin);
        Ok(())
    }

    /// The members that every JSON object has.
    pub fn summary(&self) -> Value {
        let counts = json!({"unpaired": self.gaps.unpaired(), "lost": self.gaps.lost});
        with_totals(counts, &self.totals)
    }
}
