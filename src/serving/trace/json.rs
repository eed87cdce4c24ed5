//! Traces as JSON: objects one after another, or in one array.

use std::borrow::Cow;
use std::fmt::Display;
use std::hash::BuildHasher;
use std::path::Path;

use rustc_hash::FxBuildHasher;
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::format::{self, Columns, Field, Format};
use super::log::{Entry, Log};
use super::nested;
use crate::error::{Error, Result};
use crate::files::{excerpt, parse_number};
use crate::limits;

pub fn read(log: &mut Log, path: &Path, text: &str, given: Option<&'static Format>) -> Result<()> {
    let mut found: Option<Columns> = None;
    let time_names = Vec::from_iter(Field::Time.names());
    each_object(path, text, |object, line| {
        if let Some(cause) = format::lookalike(|name| object.has(name)).filter(|_| given.is_none())
        {
            return Err(Error::in_file(path, format!("line {line}: {cause}")));
        }
        if object.lacks_usage() {
            log.without_usage += 1;
            return Ok(());
        }
        let columns = match &found {
            Some(columns) => columns,
            None => {
                let format = given.unwrap_or_else(|| Format::detect(|name| object.has(name), true));
                let first = match format.nests_requests {
                    true => nested::first_request(object),
                    false => object,
                };
                let columns = Columns::find(format, |name| first.has(name), true);
                let columns = columns.map_err(|cause| {
                    let formats = format::format_names().join(", ");
                    let cause = format!("line {line}: {cause}. The known formats are {formats}");
                    Error::in_file(path, cause)
                })?;
                log.open(path, &columns)?;
                found.insert(columns)
            }
        };
        let entry = Fields {
            object,
            columns,
            path,
            line,
        };
        if columns.format.nests_requests {
            return nested::read(log, entry);
        }
        if columns.time_name().is_none() && time_names.iter().any(|name| object.has(name)) {
            return Err(entry.error(Field::Time, "is given here, but not for the first request"));
        }
        log.push(&entry).map(drop)
    })
}

/// Visits each object with the line on which it starts.
fn each_object(
    path: &Path,
    text: &str,
    mut visit: impl FnMut(&Object, usize) -> Result<()>,
) -> Result<()> {
    let newlines = |text: &str| text.bytes().filter(|&byte| byte == b'\n').count();
    let in_array = text.trim_start().strip_prefix('[');
    let mut rest = match in_array {
        Some(inner) => inner.trim_end().strip_suffix(']').ok_or_else(|| {
            Error::in_file(path, "starts a JSON array, but does not end it with `]`")
        })?,
        None => text,
    };
    let mut line = 1 + in_array.map_or(0, |inner| newlines(&text[..text.len() - inner.len()]));
    loop {
        let start = rest.trim_start_matches(|mark: char| mark.is_whitespace() || mark == ',');
        line += newlines(&rest[..rest.len() - start.len()]);
        let mut values = serde_json::Deserializer::from_str(start).into_iter();
        let fault = match values.next() {
            None => return Ok(()),
            Some(Ok(Item::Object(object))) => {
                visit(&object, line)?;
                let read;
                (read, rest) = start.split_at(values.byte_offset());
                line += newlines(read);
                continue;
            }
            Some(Ok(_)) => format!("line {line}: is not a JSON object"),
            Some(Err(cause)) => {
                let (line, column) = (line + cause.line().saturating_sub(1), cause.column());
                let message = cause.to_string();
                let message = message.split(" at line ").next().unwrap_or_default();
                format!("line {line}, column {column}: {}", excerpt(message))
            }
        };
        return Err(Error::in_file(path, fault));
    }
}

/// The fields that some format knows. The rest are skipped unparsed, as logs hold whole prompts.
#[derive(Default)]
pub struct Object(Vec<(&'static str, Item)>);

pub enum Item {
    Null,
    /// Signed and unsigned 64-bit hashes keep all their bits.
    Whole(i128),
    Number(f64),
    Text(String),
    Object(Object),
    /// Its numbers and texts as hashes, and its objects.
    List(Vec<u64>, Vec<Object>),
}

impl Object {
    pub fn get(&self, name: &str) -> Option<&Item> {
        let found = self.0.iter().find(|(own, _)| *own == name);
        found.map(|(_, item)| item)
    }

    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Whether this is a failed request, or a chunk of a stream, that an API counted no tokens for.
    fn lacks_usage(&self) -> bool {
        let is_given = |item: &Item| !matches!(item, Item::Null);
        let gives = |name: &str| {
            self.0
                .iter()
                .any(|(own, item)| *own == name && is_given(item))
        };
        (gives("error") || self.has("usage") && !gives("usage")) && !Field::Input.names().any(gives)
    }
}

impl Item {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Whole(number) => number.to_string().into(),
            Self::Number(number) => number.to_string().into(),
            Self::Text(text) => text.trim().into(),
            Self::Object(_) => "{...}".into(),
            Self::List(..) => "[...]".into(),
        }
    }

    pub fn number(&self) -> Result<f64> {
        match self {
            Self::Whole(number) => Ok(*number as f64),
            Self::Number(number) => Ok(*number),
            other => parse_number(&other.text()),
        }
    }

    pub fn whole(&self) -> Result<u32> {
        match self.number()? {
            number if f64::from(number as u32) == number => Ok(number as u32),
            number => Err(Error::input(format!(
                "{number:?} is not a whole number of tokens"
            ))),
        }
    }
}

pub fn hash_of_text(text: &str) -> u64 {
    let number = text.parse::<i128>().map(|number| number as u64);
    number.unwrap_or_else(|_| FxBuildHasher.hash_one(text))
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        input.deserialize_any(ItemVisitor)
    }
}

struct ItemVisitor;

macro_rules! scalars {
    ($($method:ident($($value:ident: $type:ty)?) => $item:expr;)*) => {$(
        fn $method<E>(self, $($value: $type)?) -> std::result::Result<Item, E> {
            Ok($item)
        }
    )*};
}

impl<'de> Visitor<'de> for ItemVisitor {
    type Value = Item;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a JSON value")
    }

    scalars! {
        visit_unit() => Item::Null;
        visit_bool(value: bool) => Item::Text(value.to_string());
        visit_i64(value: i64) => Item::Whole(value.into());
        visit_u64(value: u64) => Item::Whole(value.into());
        visit_f64(value: f64) => Item::Number(value);
        visit_str(value: &str) => Item::Text(value.to_owned());
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> std::result::Result<Item, A::Error> {
        let (mut hashes, mut objects) = (Vec::new(), Vec::new());
        while let Some(item) = list.next_element()? {
            match item {
                Item::Whole(hash) => hashes.push(hash as u64),
                Item::Number(hash) => hashes.push(hash.to_bits()),
                Item::Text(hash) => hashes.push(hash_of_text(&hash)),
                Item::Object(object) => objects.push(object),
                Item::Null | Item::List(..) => {}
            }
            if hashes.len() > limits::TRACE_HASHES || objects.len() > limits::ROWS {
                return Err(de::Error::custom("a list is longer than a trace may hold"));
            }
        }
        Ok(Item::List(hashes, objects))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Item, A::Error> {
        let (mut own, mut wrapped) = (Object::default(), Vec::new());
        while let Some(name) = map.next_key::<String>()? {
            let Some(name) = format::known(&name) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            if own.has(name) {
                return Err(de::Error::duplicate_field(name));
            }
            let mut item = map.next_value()?;
            if let Item::Object(inner) = &mut item
                && format::is_wrapper(name)
            {
                wrapped.append(&mut inner.0);
            }
            own.0.push((name, item));
        }
        own.0.append(&mut wrapped);
        Ok(Item::Object(own))
    }
}

/// An object, with where it stands.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub object: &'a Object,
    columns: &'a Columns,
    path: &'a Path,
    line: usize,
}

impl<'a> Fields<'a> {
    pub fn of(self, object: &'a Object) -> Self {
        Self { object, ..self }
    }

    pub fn error_in(&self, name: &str, cause: impl Display) -> Error {
        Error::in_file(self.path, format!("line {}, `{name}`: {cause}", self.line))
    }

    fn find(&self, field: Field) -> Option<(&'static str, &'a Item)> {
        let mut names = self.columns.names(field).iter();
        names.find_map(|&name| match self.object.get(name)? {
            Item::Null => None,
            item => Some((name, item)),
        })
    }

    fn read<T>(&self, field: Field, read: fn(&Item) -> Result<T>) -> Result<Option<T>> {
        let value = self.find(field).map(|(_, item)| read(item));
        value.transpose().map_err(|cause| self.error(field, cause))
    }
}

impl Entry for Fields<'_> {
    fn line(&self) -> usize {
        self.line
    }

    fn text(&self, field: Field) -> Cow<'_, str> {
        match self.find(field) {
            // Some APIs give a conversation as an object, which says nothing that is read here.
            Some((_, Item::Object(_))) if field == Field::Conversation => "".into(),
            Some((_, item)) => item.text(),
            None => "".into(),
        }
    }

    fn number(&self, field: Field) -> Result<Option<f64>> {
        self.read(field, Item::number)
    }

    fn whole(&self, field: Field) -> Result<Option<u32>> {
        self.read(field, Item::whole)
    }

    fn hashes(&self) -> Result<Cow<'_, [u64]>> {
        match self.find(Field::Hashes) {
            None => Ok(Cow::default()),
            Some((_, Item::List(hashes, objects))) if objects.is_empty() => Ok(hashes.into()),
            Some(_) => Err(self.error(Field::Hashes, "is not a list of ids")),
        }
    }

    fn error(&self, field: Field, cause: impl Display) -> Error {
        let expected = self.columns.names(field).first().copied();
        let name = self.find(field).map(|(name, _)| name).or(expected);
        self.error_in(name.unwrap_or(field.name()), cause)
    }
}
