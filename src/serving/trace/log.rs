//! The requests of a trace's files as they stand there, whatever their syntax.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::format::{Columns, Field};
use crate::error::{Error, Result};
use crate::files::{excerpt, parse_date_time};
use crate::limits;

/// The class of a request whose cell is blank.
const NO_CLASS: &str = "other";
/// In seconds.
const LONGEST_PAUSE: f64 = 86400.0;

/// One row of a sheet, or one JSON object.
pub trait Entry {
    fn line(&self) -> usize;

    /// Empty if the field is blank or absent.
    fn text(&self, field: Field) -> Cow<'_, str>;

    fn number(&self, field: Field) -> Result<Option<f64>>;

    fn whole(&self, field: Field) -> Result<Option<u32>>;

    fn hashes(&self) -> Result<Cow<'_, [u64]>>;

    fn error(&self, field: Field, cause: impl Display) -> Error;
}

#[derive(Clone, Default)]
pub struct Request {
    /// In the file's unit, or a date's Unix time.
    pub time: f64,
    pub input: u32,
    pub output: u32,
    pub shared_prefix: u32,
    pub cached: u32,
    pub conversation: Option<u32>,
    pub parent: Option<u32>,
    pub class: u32,
    /// In seconds.
    pub think_time: Option<f64>,
    pub hashes: Range<u32>,
    file: u32,
    line: u32,
}

#[derive(Default)]
pub struct Log {
    pub files: Vec<PathBuf>,
    pub columns: Option<Columns>,
    pub requests: Vec<Request>,
    pub hashes: Vec<u64>,
    /// The records of a usage log that were left out.
    pub without_usage: u32,
    /// Known once a time is read.
    pub has_dates: Option<bool>,
    /// Where the files state it.
    pub block_tokens: Option<u32>,
    classes: Vec<String>,
    /// Why the `class` column holds something else than classes of traffic.
    pub class_fault: Option<String>,
    /// The requests of each conversation whose times count from its own start.
    pub trees: Vec<Range<usize>>,
    /// Each id of a conversation, or of a request that another follows, with its number.
    ids: FxHashMap<String, u32>,
}

impl Log {
    /// Starts on a file. All those of a folder must be alike.
    pub fn open(&mut self, path: &Path, columns: &Columns) -> Result<()> {
        let first = self.columns.get_or_insert_with(|| columns.clone());
        if (first.format, first.time_name()) != (columns.format, columns.time_name()) {
            let other = self.files[0].display();
            let cause = format!("is not in the format of {other}; keep one format in a folder");
            return Err(Error::in_file(path, cause));
        }
        self.files.push(path.to_owned());
        Ok(())
    }

    pub fn is_timed(&self) -> bool {
        self.has_dates.is_some()
    }

    pub fn push(&mut self, entry: &impl Entry) -> Result<&mut Request> {
        if self.requests.len() == limits::ROWS {
            let cause = format!("has more rows than the limit of {}", limits::ROWS);
            return Err(Error::in_file(&self.files[self.files.len() - 1], cause));
        }
        let too_long = |field, tokens| {
            let limit = limits::TOKENS;
            entry.error(
                field,
                format!("{tokens} tokens are more than the limit of {limit}"),
            )
        };
        let tokens = |field| match entry.whole(field)? {
            Some(tokens) if tokens > limits::TOKENS => Err(too_long(field, tokens)),
            tokens => Ok(tokens),
        };
        let length = |field| tokens(field)?.ok_or_else(|| entry.error(field, "is blank"));
        let read = tokens(Field::CacheRead)?;
        let (mut input, output) = (length(Field::Input)?, length(Field::Output)?);
        // Gateways that translate such counts keep both kinds, and their prompt is already whole.
        if self.counts_cache_apart() {
            input += read.unwrap_or(0) + tokens(Field::CacheWrite)?.unwrap_or(0);
        }
        if input > limits::TOKENS {
            return Err(too_long(Field::Input, input));
        }
        let of_prompt = |field| match tokens(field)? {
            Some(part) if part > input => Err(entry.error(field, "is longer than the prompt")),
            part => Ok(part),
        };
        let start = self.hashes.len() as u32;
        self.hashes.extend_from_slice(&entry.hashes()?);
        if self.hashes.len() > limits::TRACE_HASHES {
            let cause = format!(
                "the trace has more than the limit of {}",
                limits::TRACE_HASHES
            );
            return Err(entry.error(Field::Hashes, cause));
        }
        let request = Request {
            time: self.time(entry)?,
            // A request that failed was still read, and took a step.
            input: input.max(1),
            output: output.max(1),
            shared_prefix: of_prompt(Field::SharedPrefix)?.unwrap_or(0),
            cached: of_prompt(Field::Cached)?.or(read).unwrap_or(0).min(input),
            conversation: self.number_of(&entry.text(Field::Conversation)),
            parent: self.number_of(&entry.text(Field::Parent)),
            class: self.class(entry),
            // Requests that overlap are recorded with a negative pause.
            think_time: (entry.number(Field::ThinkTime)?)
                .map(|pause| pause.clamp(0.0, LONGEST_PAUSE)),
            hashes: start..self.hashes.len() as u32,
            file: self.files.len() as u32 - 1,
            line: entry.line() as u32,
        };
        Ok(self.requests.push_mut(request))
    }

    fn counts_cache_apart(&self) -> bool {
        let names = self.columns.iter().flat_map(|own| own.names(Field::Input));
        names.into_iter().any(|name| name.ends_with("input_tokens"))
    }

    fn time(&mut self, entry: &impl Entry) -> Result<f64> {
        if self.columns.as_ref().and_then(Columns::time_name).is_none() {
            return Ok(0.0);
        }
        let text = entry.text(Field::Time);
        let wrong = |cause| entry.error(Field::Time, format!("`{}` {cause}", excerpt(&text)));
        let is_date = text.contains(':');
        if !text.is_empty() && *self.has_dates.get_or_insert(is_date) != is_date {
            return Err(wrong(
                "is not like the first row's time: use dates or numbers throughout",
            ));
        }
        if is_date {
            let date = parse_date_time(&text).map(|unix| unix.0);
            return date
                .ok_or_else(|| wrong("is not a date and time such as 2023-11-16 18:15:46.68"));
        }
        let number = entry.number(Field::Time)?;
        number.ok_or_else(|| entry.error(Field::Time, "is blank"))
    }

    /// Logs write -1, or a word for nothing, where a request belongs to no conversation.
    pub fn number_of(&mut self, id: &str) -> Option<u32> {
        const NONE: [&str; 8] = ["", "-", "-1", "na", "n/a", "nan", "null", "none"];
        if NONE.iter().any(|none| none.eq_ignore_ascii_case(id)) {
            return None;
        }
        let next = self.ids.len() as u32;
        let known = self.ids.get(id).copied();
        known.or_else(|| Some(*self.ids.entry(id.to_owned()).or_insert(next)))
    }

    pub fn id_count(&self) -> usize {
        self.ids.len()
    }

    /// Logs use the word for other things too, so a column that names no classes is left unread.
    fn class(&mut self, entry: &impl Entry) -> u32 {
        if self.class_fault.is_some() {
            return 0;
        }
        let text = entry.text(Field::Class);
        let name: &str = if text.is_empty() { NO_CLASS } else { &text };
        if let Some(known) = self.classes.iter().position(|known| known == name) {
            return known as u32;
        }
        let is_full = self.classes.len() == limits::CLASSES;
        let too_many =
            is_full.then(|| format!("it has more values than the limit of {}", limits::CLASSES));
        let misnamed = super::check_class_name(name)
            .err()
            .map(|cause| cause.to_string());
        let Some(cause) = too_many.or(misnamed) else {
            self.classes.push(name.to_owned());
            return self.classes.len() as u32 - 1;
        };
        let line = entry.line();
        self.class_fault = Some(format!(
            "its `class` column is not read, since at line {line} {cause}"
        ));
        self.classes.clear();
        self.requests
            .iter_mut()
            .for_each(|request| request.class = 0);
        0
    }

    /// Drops the requests of all other classes.
    pub fn keep_class(&mut self, name: &str) -> Result<()> {
        if let Some(fault) = &self.class_fault {
            return Err(Error::input(fault.clone()));
        }
        let place = self.classes.iter().position(|known| known == name);
        let place = place.ok_or_else(|| Error::unknown("`trace_class`", name, &self.classes))?;
        let is_kept = |request: &Request| request.class == place as u32;
        let mut end = 0;
        for tree in &mut self.trees {
            let start = end;
            end += self.requests[tree.clone()]
                .iter()
                .filter(|each| is_kept(each))
                .count();
            *tree = start..end;
        }
        self.requests.retain(is_kept);
        self.requests
            .iter_mut()
            .for_each(|request| request.class = 0);
        self.classes.clear();
        Ok(())
    }

    /// None where no request names one.
    pub fn named_classes(&self) -> Vec<String> {
        match &self.classes[..] {
            [only] if only == NO_CLASS => Vec::new(),
            named => named.to_vec(),
        }
    }

    /// About one request, once all are read.
    pub fn error(&self, request: &Request, cause: impl Display) -> Error {
        let cause = format!("line {}: {cause}", request.line);
        Error::in_file(&self.files[request.file as usize], cause)
    }
}
