//! The formats of `data/traces.toml`: what marks each, and what it calls a request's fields.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::times::TimeUnit;
use crate::error::{Error, Result};
use crate::files::normal_name;
use crate::precision::words;

words! {
    Field, "field" {
        Time = "time",
        Input = "input",
        Output = "output",
        SharedPrefix = "shared_prefix",
        Hashes = "hashes",
        /// Prompt tokens that the server which wrote the log found in its cache.
        Cached = "cached",
        /// Prompt tokens that `Input` leaves out.
        CacheRead = "cache_read",
        CacheWrite = "cache_write",
        Conversation = "conversation",
        /// The id of the request that this one follows.
        Parent = "parent",
        /// In seconds, since the last answer of its conversation.
        ThinkTime = "think_time",
        Class = "class",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Formats {
    wrappers: Vec<String>,
    lookalike: Vec<Lookalike>,
    /// The last is the plain one, which any file is of.
    format: Vec<Format>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lookalike {
    marks: Vec<String>,
    #[serde(default)]
    without: Vec<String>,
    cause: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Format {
    pub name: String,
    pub title: String,
    marks: Vec<Vec<String>>,
    json_marks: Vec<Vec<String>>,
    pub time_unit: Option<TimeUnit>,
    pub time_unit_is_json_only: bool,
    pub block_tokens: Option<u32>,
    /// Each object is a conversation, with its requests inside.
    pub nests_requests: bool,
    names: BTreeMap<Field, Vec<String>>,
    other_names: Vec<String>,
}

static FORMATS: LazyLock<Formats> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../data/traces.toml")).expect("a test reads this file")
});

static KNOWN: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    let of_formats = FORMATS.format.iter().flat_map(|format| {
        let marks = format.marks.iter().chain(&format.json_marks);
        let lists = marks.chain(format.names.values());
        lists.flatten().chain(&format.other_names)
    });
    let of_lookalikes = FORMATS.lookalike.iter().flat_map(|each| &each.marks);
    let all = of_formats.chain(of_lookalikes).chain(&FORMATS.wrappers);
    all.map(String::as_str).collect()
});

/// The name as the formats spell it, if any has it.
pub fn known(name: &str) -> Option<&'static str> {
    let found = KNOWN.get(name);
    found
        .or_else(|| KNOWN.get(normal_name(name).as_str()))
        .copied()
}

pub fn is_wrapper(name: &str) -> bool {
    FORMATS.wrappers.iter().any(|wrapper| wrapper == name)
}

/// Why a row with these columns or fields would be misread as a request, if it would.
pub fn lookalike(has: impl Fn(&str) -> bool) -> Option<String> {
    let found = FORMATS.lookalike.iter().find(|each| {
        each.marks.iter().all(|name| has(name)) && !each.without.iter().any(|name| has(name))
    })?;
    Some(format!(
        "{}. If each row is a whole request, confirm it with --trace-format plain",
        found.cause
    ))
}

pub fn format_names() -> Vec<&'static str> {
    FORMATS.format.iter().map(|format| &*format.name).collect()
}

fn plain() -> &'static Format {
    &FORMATS.format[FORMATS.format.len() - 1]
}

impl Field {
    /// Every name that is read in a file of one request to a row, ours first.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        plain().readable().flat_map(move |each| each.names_of(self))
    }

    pub fn listed_names(self) -> String {
        format!("`{}`", Vec::from_iter(self.names()).join("`, `"))
    }
}

impl Format {
    pub fn named(name: &str) -> Result<&'static Self> {
        let mut formats = FORMATS.format.iter();
        let found = formats.find(|format| format.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::unknown("`trace_format`", name, format_names()))
    }

    /// `has` says whether the file has a column or field.
    pub fn detect(has: impl Fn(&str) -> bool, is_json: bool) -> &'static Self {
        let is_marked = |format: &&Self| {
            let in_json = format.json_marks.iter().filter(|_| is_json);
            let mut marks = format.marks.iter().chain(in_json);
            marks.any(|names| names.iter().all(|name| has(name)))
        };
        FORMATS.format.iter().find(is_marked).unwrap_or(plain())
    }

    fn names_of(&'static self, field: Field) -> impl Iterator<Item = &'static str> {
        let names = self.names.get(&field).into_iter().flatten();
        names.map(String::as_str)
    }

    /// The formats whose names are read in a file of this one, in the order in which they count.
    fn readable(&'static self) -> impl Iterator<Item = &'static Self> {
        let is_other =
            move |other: &&Self| ![self, plain()].contains(other) && !other.nests_requests;
        let own = Some(self).filter(|own| *own != plain());
        let first = [plain()].into_iter().chain(own);
        first.chain(FORMATS.format.iter().filter(is_other))
    }
}

/// A file's format, and the names under which its fields are looked for.
#[derive(Clone, PartialEq)]
pub struct Columns {
    pub format: &'static Format,
    pub is_json: bool,
    /// By field. A time or a length keeps one name through the file, since a name may give a unit.
    names: Vec<Vec<&'static str>>,
}

impl Columns {
    pub fn find(
        format: &'static Format,
        has: impl Fn(&str) -> bool,
        is_json: bool,
    ) -> Result<Self> {
        let of_field = |&field: &Field| {
            let all = format.readable().flat_map(|each| each.names_of(field));
            if !matches!(field, Field::Time | Field::Input | Field::Output) {
                return Ok(all.collect());
            }
            let mut ours = plain().names_of(field).filter(|name| has(name));
            if let (Some(one), Some(other)) = (ours.next(), ours.next()) {
                let cause = format!("has both `{one}` and `{other}` columns; keep one");
                return Err(Error::input(cause));
            }
            let found = Vec::from_iter(all.filter(|name| has(name)).take(1));
            if found.is_empty() && field != Field::Time {
                return Err(Error::input(format!(
                    "has no `{field}_tokens` column; name it one of {}",
                    field.listed_names()
                )));
            }
            Ok(found)
        };
        Ok(Self {
            format,
            is_json,
            names: Field::ALL.iter().map(of_field).collect::<Result<_>>()?,
        })
    }

    pub fn names(&self, field: Field) -> &[&'static str] {
        &self.names[field as usize]
    }

    pub fn time_name(&self) -> Option<&'static str> {
        self.names(Field::Time).first().copied()
    }
}
