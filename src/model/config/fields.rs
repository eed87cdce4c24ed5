//! Typed fields of a JSON config. A null field counts as absent.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::files::excerpt;

pub type Object = Map<String, Value>;

/// JSON as Python writes it, with `NaN` and `Infinity`.
pub fn parse(text: &str) -> Result<Object> {
    match serde_json::from_str(&without_non_finite(text)) {
        Ok(Value::Object(object)) => Ok(object),
        Ok(_) => Err(Error::input("is not a JSON object")),
        Err(cause) => Err(Error::input(format!("is not valid JSON: {cause}"))),
    }
}

/// Puts quotes around each non-finite number.
fn without_non_finite(text: &str) -> String {
    const WORDS: [&str; 3] = ["-Infinity", "Infinity", "NaN"];
    let mut plain = String::with_capacity(text.len());
    let (mut quoted, mut escaped) = (false, false);
    let mut rest = text;
    while let Some(letter) = rest.chars().next() {
        if !quoted && let Some(word) = WORDS.into_iter().find(|word| rest.starts_with(word)) {
            plain.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        quoted ^= letter == '"' && !escaped;
        escaped = letter == '\\' && !escaped;
        plain.push(letter);
        rest = &rest[letter.len_utf8()..];
    }
    plain
}

#[derive(Clone)]
pub struct Fields<'a> {
    /// The first that has a key gives its value.
    objects: Vec<&'a Object>,
    /// Where they are in the file, such as `text_config.`.
    prefix: String,
    /// A family's own names for usual keys, which are tried first.
    spellings: Option<&'a BTreeMap<String, String>>,
}

impl<'a> Fields<'a> {
    pub fn new(object: &'a Object) -> Self {
        Self {
            objects: vec![object],
            prefix: String::new(),
            spellings: None,
        }
    }

    /// A key that is present, even as null, does not fall back.
    pub fn or(mut self, fallback: &'a Object) -> Self {
        self.objects.push(fallback);
        self
    }

    pub fn spelt(mut self, spellings: &'a BTreeMap<String, String>) -> Self {
        self.spellings = Some(spellings);
        self
    }

    fn own_spelling(&self, key: &str) -> Option<&'a str> {
        let own = self.spellings?.get(key)?;
        let is_there = self.objects.iter().any(|object| object.contains_key(own));
        is_there.then_some(own.as_str())
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.objects[0].keys().map(String::as_str)
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        let key = self.own_spelling(key).unwrap_or(key);
        let found = self.objects.iter().find_map(|object| object.get(key));
        found.filter(|value| !value.is_null())
    }

    pub fn error(&self, key: &str, cause: impl std::fmt::Display) -> Error {
        let key = self.own_spelling(key).unwrap_or(key);
        Error::input(format!("`{}{}` {cause}", self.prefix, excerpt(key)))
    }

    pub fn missing(&self, key: &str) -> Error {
        self.error(key, "is missing")
    }

    fn read<T>(
        &self,
        key: &str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.get(key) else {
            return Ok(None);
        };
        convert(value).map(Some).ok_or_else(|| {
            let found = excerpt(&value.to_string());
            self.error(key, format!("must be {expected}, not {found}"))
        })
    }

    fn list<T>(
        &self,
        key: &str,
        expected: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<Vec<T>>> {
        self.read(key, expected, |value| {
            value.as_array()?.iter().map(convert).collect()
        })
    }

    pub fn size(&self, key: &str) -> Result<u32> {
        self.optional_size(key)?.ok_or_else(|| self.missing(key))
    }

    pub fn optional_size(&self, key: &str) -> Result<Option<u32>> {
        self.read(key, "a whole number from 1 to 4294967295", |value| {
            whole(value).filter(|size| *size > 0)
        })
    }

    /// Zero if absent.
    pub fn count(&self, key: &str) -> Result<u32> {
        Ok(self.read(key, "a whole number", whole)?.unwrap_or(0))
    }

    pub fn counts(&self, key: &str) -> Result<Option<Vec<u32>>> {
        self.list(key, "a list of whole numbers", whole)
    }

    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        self.read(key, "a number", Value::as_f64)
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", Value::as_bool)
    }

    pub fn text(&self, key: &str) -> Result<Option<&'a str>> {
        self.read(key, "a string", Value::as_str)
    }

    pub fn texts(&self, key: &str) -> Result<Option<Vec<&'a str>>> {
        self.list(key, "a list of strings", Value::as_str)
    }

    pub fn child(&self, key: &str) -> Result<Option<Self>> {
        let object = self.read(key, "an object", Value::as_object)?;
        Ok(object.map(|object| Self {
            objects: vec![object],
            prefix: format!("{}{}.", self.prefix, excerpt(key)),
            spellings: None,
        }))
    }

    pub fn required_child(&self, key: &str) -> Result<Self> {
        self.child(key)?.ok_or_else(|| self.missing(key))
    }
}

fn whole(value: &Value) -> Option<u32> {
    let number = value.as_f64()?;
    (f64::from(number as u32) == number).then_some(number as u32)
}
