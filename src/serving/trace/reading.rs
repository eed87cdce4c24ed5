//! What was read, so that a user can see that it is their traffic.

use serde_json::{Value, json};

use super::Trace;
use super::times::TimeUnit;
use crate::text::{figure, grouped, percent, significant};

/// How a trace's files were understood.
#[derive(Default)]
pub struct Reading {
    pub(super) format: &'static str,
    /// The format and syntax, in words.
    pub(super) title: String,
    pub(super) files: usize,
    pub(super) time_unit: Option<TimeUnit>,
    /// Of the file's own hashes.
    pub(super) block_tokens: Option<u32>,
    /// Sentences.
    pub(super) times: String,
    pub(super) prefixes: String,
    /// Where the file could mean something else.
    pub(super) doubts: Vec<String>,
}

impl Trace {
    fn span(&self) -> Option<f64> {
        let last = self.rows.last().filter(|_| self.is_timed);
        last.map(|row| row.time.0)
    }

    pub(super) fn conversations(&self) -> u32 {
        let numbers = self.rows.iter().map(|row| row.conversation + 1);
        numbers.max().unwrap_or(0)
    }

    /// The share of prompt tokens that a cache of unlimited size would hold.
    pub fn reusable_share(&self) -> f64 {
        self.moments.reused / self.moments.input
    }

    /// Labelled sentences.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let (reading, moments) = (&self.reading, &self.moments);
        let files =
            (reading.files > 1).then(|| format!(", in {} files", grouped(reading.files as f64)));
        let timing = self.span().map(|span| {
            let units = [(86400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
            let unit = units.into_iter().find(|(seconds, _)| span >= 2.0 * seconds);
            let (seconds, unit) = unit.unwrap_or((1.0, "s"));
            let (span, rate) = (figure(span / seconds), figure(self.rate().0));
            format!(" over {span} {unit}, or {rate} requests/s")
        });
        let read = format!(
            "{}{}: {} requests{}. {}",
            reading.title,
            files.unwrap_or_default(),
            grouped(self.rows.len() as f64),
            timing.unwrap_or_default(),
            reading.times
        );
        let lengths = format!(
            "A mean of {} tokens in and {} out. The longest request has {}.",
            grouped(moments.input),
            grouped(moments.output),
            grouped(self.longest_context)
        );
        let reuse = match self.reusable_share() {
            0.0 if reading.prefixes.is_empty() => {
                "It has no hashes, conversation ids or shared prefixes, so nothing is reused."
                    .into()
            }
            share => {
                let count = self.conversations();
                let plural = if count == 1 { "" } else { "s" };
                let among = ((count as usize) < self.rows.len())
                    .then(|| format!(", in {} conversation{plural}", grouped(count)));
                format!(
                    "{} of prompt tokens are reusable{}. {}",
                    percent(share),
                    among.unwrap_or_default(),
                    reading.prefixes
                )
            }
        };
        let reuse = reuse.trim_end().to_owned();
        vec![("Read as", read), ("Lengths", lengths), ("Reuse", reuse)]
    }

    /// The same, for programs.
    pub fn summary_json(&self) -> Value {
        let (reading, rounded) = (&self.reading, |value: f64| significant(value, 6));
        let sentences = self.summary().into_iter().map(|(_, text)| text);
        json!({
            "trace": self.source.path.to_string_lossy(),
            "format": reading.format,
            "files": reading.files,
            "requests": self.rows.len(),
            "conversations": self.conversations(),
            "span_s": self.span().map(rounded),
            "request_rate": self.recorded_rate().ok().map(|rate| rounded(rate.0)),
            "time_unit": reading.time_unit,
            "block_tokens": reading.block_tokens,
            "mean_input_tokens": rounded(self.moments.input),
            "mean_output_tokens": rounded(self.moments.output),
            "reusable_share": rounded(self.reusable_share()),
            "summary": Vec::from_iter(sentences).join(" "),
        })
    }
}
