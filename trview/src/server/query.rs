//! The parameters of a request, checked against the trace.

use super::session::Span;
use crate::timeline::Window;
use crate::trace::Trace;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::str::FromStr;

/// A window has at most this many grains, whatever it asks for.
const MAX_GRAINS: u64 = 1 << 14;

#[derive(Debug)]
pub struct Query(BTreeMap<String, String>);

impl Query {
    pub fn parse(text: &str) -> Self {
        Self(
            form_urlencoded::parse(text.as_bytes())
                .into_owned()
                .collect(),
        )
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |text| text.trim())
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<T> {
        (self.text(name).parse().ok()).with_context(|| format!("`{name}` must be a whole number"))
    }

    pub fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.0
            .contains_key(name)
            .then(|| self.number(name))
            .transpose()
    }

    pub fn span(&self) -> Result<Span> {
        let span = self.optional("from")?.zip(self.optional("to")?);
        ensure!(
            span.is_none_or(|(from, to)| from <= to),
            "`from` is later than `to`"
        );
        Ok(span.map(|(from, to)| [from, to]))
    }

    pub fn function(&self, trace: &Trace) -> Result<u32> {
        let function: u32 = self.number("function")?;
        let is_known = (function as usize) < trace.catalog().functions.len();
        ensure!(is_known, "this trace has no such function");
        Ok(function)
    }

    /// `lanes` is a list like `0:0:20,3:100:140`, of tracks with their first rows and the rows after their last.
    pub fn window(&self, trace: &Trace) -> Result<Window> {
        let [from, to] = self.span()?.context("a window needs `from` and `to`")?;
        let mut rows = vec![0..0; trace.catalog().threads.len()];
        for lane in self.text("lanes").split(',').filter(|it| !it.is_empty()) {
            let numbers: Result<Vec<u32>, _> = lane.split(':').map(str::parse).collect();
            let Ok(&[track, first, end]) = numbers.as_deref() else {
                anyhow::bail!("a lane must be TRACK:ROW:ROW");
            };
            *rows
                .get_mut(track as usize)
                .context("this trace has no such thread")? = first..end;
        }
        Ok(Window {
            times: from..=to,
            grain: self.number::<u64>("grain")?.max((to - from) / MAX_GRAINS),
            rows,
            call: self.optional("call")?,
        })
    }
}
