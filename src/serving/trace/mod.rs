//! Recorded traffic: when each request came, how long it was, and what it began with.

mod json_lines;
mod sheet;
#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::traffic::Moments;
use crate::error::{Error, Result};
use crate::files::Inputs;
use crate::limits;
use crate::units::{PerSecond, Seconds};

/// The prompt tokens that one prefix hash stands for.
pub(super) const BLOCK_TOKENS: f64 = 512.0;

pub struct Trace {
    pub path: PathBuf,
    /// In order of time, from zero.
    pub(super) rows: Vec<Row>,
    hashes: Vec<u64>,
    /// The prompt tokens that one hash stands for. A prompt's last hash may stand for fewer.
    pub(super) block_tokens: u32,
    /// Built from the hashes when a prediction first needs it.
    pub(super) prefixes: std::sync::OnceLock<super::prefix_tree::PrefixTree>,
    pub(super) moments: Moments,
    pub(super) longest_context: u32,
    /// The variance of the gaps between arrivals over their squared mean.
    pub(super) variability: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Row {
    pub time: Seconds,
    pub input: u32,
    pub output: u32,
    pub shared_prefix: u32,
    /// Counts up in order of first arrival. A request joins the conversation that it continues.
    pub conversation: u32,
    /// The pause since the last answer of its conversation, where the trace records one.
    pub think_time: Option<Seconds>,
    hashes: Range<u32>,
}

impl Trace {
    /// Mooncake's JSON Lines, or a CSV in Azure's or our names. The content decides which.
    pub fn read(path: &Path, inputs: &Inputs) -> Result<Self> {
        Self::parse(path, inputs.text(path, limits::FILE_BYTES)?)
    }

    pub(super) fn parse(path: &Path, text: String) -> Result<Self> {
        let (mut rows, hashes) = if text.trim_start().starts_with(['{', '[']) {
            json_lines::parse(path, &text)?
        } else {
            (sheet::parse(path, text)?, Vec::new())
        };
        rows.sort_by(|a, b| a.time.0.total_cmp(&b.time.0));
        let [Row { time: start, .. }, .., Row { time: end, .. }] = rows[..] else {
            let cause = "needs at least two requests to have a rate";
            return Err(Error::in_file(path, cause));
        };
        let span = (end - start).0;
        if !(1e-6..=1e12).contains(&span) {
            let cause =
                format!("its requests arrive over {span:e} s, which gives them no usable rate");
            return Err(Error::in_file(path, cause));
        }
        for row in &mut rows {
            row.time = row.time - start;
            // A request that failed was still read, and took a step.
            (row.input, row.output) = (row.input.max(1), row.output.max(1));
        }
        let reused = link_conversations(&mut rows, &hashes);
        let gaps = rows.windows(2).map(|pair| (pair[1].time - pair[0].time).0);
        let (gap, gap_variance) = mean_and_variance(gaps);
        let contexts = rows.iter().map(|row| row.input + row.output);
        Ok(Self {
            path: path.to_owned(),
            moments: moments(&rows, reused),
            longest_context: contexts.max().unwrap_or(0),
            variability: gap_variance / (gap * gap),
            rows,
            hashes,
            prefixes: Default::default(),
            block_tokens: BLOCK_TOKENS as u32,
        })
    }

    /// As recorded.
    pub fn rate(&self) -> PerSecond {
        let last = self.rows.len() - 1;
        PerSecond(last as f64 / self.rows[last].time.0)
    }

    /// In order of time, as JSON Lines in Mooncake's format, at this mean rate or with no times.
    pub fn json_lines(&self, rate: Option<PerSecond>) -> impl Iterator<Item = String> {
        let stretch = rate.map(|rate| self.rate() / rate);
        let mut unused_hashes = u64::from(limits::TOKENS)..;
        self.rows.iter().map(move |row| {
            let mut line = serde_json::Map::new();
            if let Some(stretch) = stretch {
                let ms = (row.time * stretch).ms();
                line.insert("timestamp".into(), (ms.round() as u64).into());
            }
            line.insert("input_length".into(), row.input.into());
            line.insert("output_length".into(), row.output.into());
            let blocks = |tokens: u32| f64::from(tokens) / BLOCK_TOKENS;
            let known = row.hashes_in(&self.hashes).iter().copied();
            let shared = known.chain(0..blocks(row.shared_prefix).round() as u64);
            if shared.clone().next().is_some() {
                let all = shared.chain(&mut unused_hashes);
                let hashes = all.take(blocks(row.input).ceil() as usize);
                line.insert("hash_ids".into(), hashes.collect());
            }
            format!("{}\n", serde_json::Value::Object(line))
        })
    }

    pub(super) fn has_hashes(&self) -> bool {
        !self.hashes.is_empty()
    }

    pub(super) fn hashes_of(&self, row: usize) -> &[u64] {
        self.rows[row].hashes_in(&self.hashes)
    }
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Trace")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

impl Row {
    fn hashes_in<'a>(&self, all: &'a [u64]) -> &'a [u64] {
        &all[self.hashes.start as usize..self.hashes.end as usize]
    }
}

fn checked_length(tokens: u32) -> Result<u32> {
    if tokens > limits::TOKENS {
        return Err(Error::input(format!(
            "{tokens} tokens are more than the limit of {}",
            limits::TOKENS
        )));
    }
    Ok(tokens)
}

/// Numbers the conversations, and returns the mean prefix that a cache of unlimited size would hold.
///
/// A request continues the one that first sent its last known block. Each is continued once, so a
/// popular system prompt does not make one conversation of the whole trace.
fn link_conversations(rows: &mut [Row], hashes: &[u64]) -> f64 {
    let mut first_sender = FxHashMap::default();
    let mut continued = vec![false; rows.len()];
    let (mut conversations, mut reused) = (0, 0.0);
    for index in 0..rows.len() {
        let (mut parent, mut known) = (None, 0);
        for (place, &hash) in rows[index].hashes_in(hashes).iter().enumerate() {
            match first_sender.entry(hash) {
                Entry::Occupied(sender) if place == known => {
                    (parent, known) = (Some(*sender.get()), known + 1)
                }
                other => _ = other.or_insert(index),
            }
        }
        rows[index].conversation = match parent {
            Some(parent) if !std::mem::replace(&mut continued[parent], true) => {
                rows[parent].conversation
            }
            _ => {
                conversations += 1;
                conversations - 1
            }
        };
        let row = &rows[index];
        reused += (known as f64 * BLOCK_TOKENS)
            .max(row.shared_prefix.into())
            .min(f64::from(row.input - 1));
    }
    reused / rows.len() as f64
}

fn moments(rows: &[Row], reused: f64) -> Moments {
    let lengths = || {
        rows.iter()
            .map(|row| (f64::from(row.input), f64::from(row.output)))
    };
    let (input, input_variance) = mean_and_variance(lengths().map(|(input, _)| input));
    let (output, output_variance) = mean_and_variance(lengths().map(|(_, output)| output));
    let (attended, _) =
        mean_and_variance(lengths().map(|(input, output)| output * (input + output / 2.0)));
    Moments {
        input,
        input_variance,
        output,
        output_variance,
        context: attended / output,
        reused,
    }
}

fn mean_and_variance(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    use statrs::statistics::Statistics;
    (values.clone().mean(), values.population_variance())
}
