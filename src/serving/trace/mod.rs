//! Recorded traffic: when each request came, how long it was, and what it began with.

mod format;
mod json;
mod log;
mod nested;
mod prefixes;
mod reading;
mod sheet;
#[cfg(test)]
mod tests;
mod times;

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

pub use self::format::format_names;
use self::format::{Field, Format};
use self::log::Log;
use self::reading::Reading;
pub use self::times::TimeUnit;
use super::Traffic;
use super::traffic::Moments;
use crate::error::{Error, Result};
use crate::files::{Inputs, excerpt, has_extension};
use crate::limits;
use crate::units::{PerSecond, Seconds};

/// The endings of the files that are read from a folder. The first three are of JSON.
const EXTENSIONS: [&str; 6] = ["json", "jsonl", "ndjson", "csv", "tsv", "gz"];

/// A file or folder, with whatever the user says about how to read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TraceSource {
    pub path: PathBuf,
    pub format: Option<String>,
    pub time_unit: Option<TimeUnit>,
    pub block_tokens: Option<u32>,
    /// Only the requests of this class are read.
    pub class: Option<String>,
}

impl TraceSource {
    pub fn of(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            ..Self::default()
        }
    }
}

pub struct Trace {
    pub source: TraceSource,
    /// The Unix time of the first request, if the file has dates or Unix times.
    pub start: Option<Seconds>,
    /// In order of first mention; empty without a `class` column.
    pub classes: Vec<String>,
    reading: Reading,
    /// Without times in the file, the rows have random ones.
    is_timed: bool,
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
    /// A place in the trace's `classes`.
    pub class: u32,
    hashes: Range<u32>,
}

impl Trace {
    /// The content of each file decides its format, unless the source names one.
    pub fn read(source: &TraceSource, inputs: &Inputs) -> Result<Self> {
        let mut paths = vec![source.path.clone()];
        if inputs.is_folder(&source.path) {
            paths = inputs.list(&source.path)?;
            paths.retain(|path| EXTENSIONS.iter().any(|known| has_extension(path, known)));
        }
        let mut bytes = 0;
        let texts = paths.iter().map(|path| {
            let text = inputs.text(path, limits::FILE_BYTES)?;
            bytes += text.len() as u64;
            if bytes > limits::FILE_BYTES {
                let cause = format!(
                    "holds more than the limit of {} MiB",
                    limits::FILE_BYTES >> 20
                );
                return Err(Error::in_file(&source.path, cause));
            }
            Ok((path.as_path(), text))
        });
        Self::of_texts(source, texts)
    }

    #[cfg(test)]
    pub(super) fn parse(path: &Path, text: String) -> Result<Self> {
        Self::of_texts(&TraceSource::of(path), [Ok((path, text))])
    }

    fn of_texts<'a>(
        source: &TraceSource,
        texts: impl IntoIterator<Item = Result<(&'a Path, String)>>,
    ) -> Result<Self> {
        let given = source.format.as_deref().map(Format::named).transpose()?;
        let mut log = Log::default();
        for file in texts {
            let (path, text) = file?;
            // JSON that a comment leads is then refused as JSON, at the comment.
            let is_json = text.trim_start().starts_with(['{', '['])
                || (EXTENSIONS[..3].iter()).any(|json| has_extension(path, json))
                    && text.contains("\n{");
            match is_json {
                true => json::read(&mut log, path, &text, given)?,
                false => sheet::read(&mut log, path, text, given)?,
            }
        }
        if let Some(class) = &source.class {
            let kept = log.keep_class(class);
            kept.map_err(|error| error.at(source.path.display()))?;
        }
        let Some(columns) = log.columns.clone().filter(|_| log.requests.len() > 1) else {
            let cause = match log.requests.len() {
                0 => "holds no requests",
                _ => "needs at least two requests to have a rate",
            };
            return Err(Error::in_file(&source.path, cause));
        };
        let syntax = if columns.is_json { "JSON" } else { "CSV" };
        let only = source
            .class
            .as_ref()
            .map(|name| format!(", class `{name}`"));
        let mut reading = Reading {
            format: &columns.format.name,
            title: format!(
                "{} {syntax}{}",
                columns.format.title,
                only.unwrap_or_default()
            ),
            files: log.files.len(),
            doubts: Vec::from_iter(log.class_fault.clone()),
            ..Reading::default()
        };
        reading.doubts.extend((log.without_usage > 0).then(|| {
            format!(
                "records with an `error` or a null `usage`, and no token counts, are left out: {}",
                log.without_usage
            )
        }));
        let start = times::settle(&mut log, &columns, source, &mut reading)?;
        let block_tokens = prefixes::settle(&mut log, columns.format, source, &mut reading)?;
        let mut rows = Vec::from_iter(log.requests.iter().map(|request| Row {
            time: Seconds(request.time),
            input: request.input,
            output: request.output,
            shared_prefix: request.shared_prefix,
            conversation: 0,
            think_time: request.think_time.map(Seconds),
            class: request.class,
            hashes: request.hashes.clone(),
        }));
        let reused = prefixes::link_conversations(&mut rows, &log, block_tokens);
        let gaps = rows.windows(2).map(|pair| (pair[1].time - pair[0].time).0);
        let (gap, gap_variance) = mean_and_variance(gaps);
        let contexts = rows.iter().map(|row| row.input + row.output);
        Ok(Self {
            source: source.clone(),
            start,
            classes: log.named_classes(),
            reading,
            is_timed: log.is_timed(),
            moments: moments(&rows, reused),
            longest_context: contexts.max().unwrap_or(0),
            variability: gap_variance / (gap * gap),
            rows,
            hashes: log.hashes,
            prefixes: Default::default(),
            block_tokens,
        })
    }

    /// Of the rows' times, which are made up if the file has none.
    pub(super) fn rate(&self) -> PerSecond {
        let last = self.rows.len() - 1;
        PerSecond(last as f64 / self.rows[last].time.0)
    }

    pub fn recorded_rate(&self) -> Result<PerSecond> {
        self.is_timed.then(|| self.rate()).ok_or_else(|| {
            let cause = format!(
                "has no column of times, and so no rate; give --request-rate or --concurrency, or \
                 name that column one of {}",
                Field::Time.listed_names()
            );
            Error::in_file(&self.source.path, cause)
        })
    }

    /// From the first request's, in order.
    pub fn arrivals(&self) -> impl Iterator<Item = Seconds> {
        self.rows.iter().map(|row| row.time)
    }

    /// The stretch of this length with the most requests, if the trace is a good deal longer.
    pub fn busiest(&self, length: Seconds) -> Option<Self> {
        let all = &self.rows;
        let end = |first: usize| all.partition_point(|row| row.time < all[first].time + length);
        let is_long = all[all.len() - 1].time > length * 1.5;
        let first = (0..all.len())
            .filter(|_| is_long)
            .max_by_key(|&first| end(first) - first)?;
        let mut rows = all[first..end(first)].to_vec();
        rows.iter_mut()
            .for_each(|row| row.time = row.time - all[first].time);
        (rows[rows.len() - 1].time > Seconds::ZERO).then_some(())?;
        let gaps = rows.windows(2).map(|pair| (pair[1].time - pair[0].time).0);
        let (gap, gap_variance) = mean_and_variance(gaps);
        let mut own = moments(&rows, 0.0);
        own.reused = own.input * self.moments.reused / self.moments.input;
        Some(Self {
            source: self.source.clone(),
            classes: self.classes.clone(),
            reading: Reading::default(),
            moments: own,
            variability: gap_variance / (gap * gap),
            rows,
            hashes: self.hashes.clone(),
            prefixes: Default::default(),
            ..*self
        })
    }

    /// Where the file could mean something else than was read.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let path = self.source.path.display();
        (self.reading.doubts.iter()).map(move |doubt| format!("{path}: {doubt}"))
    }

    pub fn block_tokens(&self) -> u32 {
        self.block_tokens
    }

    /// Each class's share of the requests, and their mean lengths.
    pub fn class_means(&self) -> impl Iterator<Item = (f64, Traffic)> {
        let mut sums = vec![[0.0; 3]; self.classes.len().max(1)];
        for row in &self.rows {
            let own = sums[row.class as usize].iter_mut();
            (own.zip([1, row.input, row.output])).for_each(|(sum, more)| *sum += f64::from(more));
        }
        sums.into_iter().map(|[count, input, output]| {
            let [input, output] = [input, output].map(|sum| (sum / count).round() as u32);
            (
                count / self.rows.len() as f64,
                Traffic::fixed(input, output),
            )
        })
    }

    /// In order of time, in Mooncake's format, at this mean rate or with no times. Each comes with
    /// the place of its class. Only whole blocks have hashes, since a hash must stand for one length.
    pub fn records(
        &self,
        rate: Option<PerSecond>,
    ) -> impl Iterator<Item = (Map<String, Value>, usize)> {
        let stretch = rate.map(|rate| self.rate() / rate);
        let has_conversations = (self.conversations() as usize) < self.rows.len();
        let of_shared_prefix = self.hashes.len() as u64;
        self.rows.iter().map(move |row| {
            let known = row.hashes_in(&self.hashes).iter().copied();
            let prefix = (row.shared_prefix + self.block_tokens / 2) / self.block_tokens;
            let shared = known.chain((of_shared_prefix..).take(prefix as usize));
            let hashes = Vec::from_iter(shared.take((row.input / self.block_tokens) as usize));
            let ms = stretch.map(|stretch| (row.time * stretch).ms().round() as u64);
            let fields: [(&str, Value); 7] = [
                ("timestamp", ms.into()),
                ("input_length", row.input.into()),
                ("output_length", row.output.into()),
                ("hash_ids", (!hashes.is_empty()).then_some(hashes).into()),
                (
                    "conversation",
                    has_conversations.then_some(row.conversation).into(),
                ),
                ("think_time_s", row.think_time.map(|pause| pause.0).into()),
                (
                    "class",
                    self.classes.get(row.class as usize).cloned().into(),
                ),
            ];
            let given = fields.into_iter().filter(|(_, value)| !value.is_null());
            let record = given.map(|(name, value)| (name.to_owned(), value));
            (record.collect(), row.class as usize)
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
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}

impl Row {
    fn hashes_in<'a>(&self, all: &'a [u64]) -> &'a [u64] {
        &all[self.hashes.start as usize..self.hashes.end as usize]
    }
}

/// A class's name leads the names of its results, as in `chat.ttft_mean_ms`.
pub fn check_class_name(name: &str) -> Result<()> {
    const LONGEST: usize = 40;
    const ACCENTS: std::ops::RangeInclusive<char> = '\u{300}'..='\u{36f}';
    let is_plain = |letter: char| {
        letter.is_alphanumeric() || "_- ".contains(letter) || ACCENTS.contains(&letter)
    };
    let starts_well = name.starts_with(char::is_alphanumeric);
    if starts_well && name.chars().all(is_plain) && name.chars().count() <= LONGEST {
        return Ok(());
    }
    Err(Error::input(format!(
        "`{}` cannot name a class; use up to {LONGEST} letters, digits, spaces, `_` and `-`",
        excerpt(name)
    )))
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
