//! Typed fields of a JSON config. A null field counts as absent.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashSet;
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
    /// A family's own names for usual keys, which are tried first, from the last list back.
    /// A dot in a name leads into a nested object.
    spellings: Vec<&'a BTreeMap<String, String>>,
    /// Every value of the file that has been asked for.
    asked: Rc<RefCell<FxHashSet<*const Value>>>,
}

impl<'a> Fields<'a> {
    pub fn new(object: &'a Object) -> Self {
        Self {
            objects: vec![object],
            prefix: String::new(),
            spellings: Vec::new(),
            asked: Rc::default(),
        }
    }

    /// A key that is present, even as null, does not fall back.
    pub fn or(mut self, fallback: &'a Object) -> Self {
        self.objects.push(fallback);
        self
    }

    pub fn within(self, outer: &Self) -> Self {
        self.or(outer.objects[0])
    }

    pub fn spelt(mut self, spellings: &'a BTreeMap<String, String>) -> Self {
        self.spellings.push(spellings);
        self
    }

    fn own_spelling(&self, key: &str) -> Option<(&'a str, &'a Value)> {
        let mut names = self.spellings.iter().rev().filter_map(|own| own.get(key));
        names.find_map(|name| {
            let mut path = name.split('.');
            let outer = self.find(path.next()?)?;
            Some((
                name.as_str(),
                path.try_fold(outer, |value, key| value.get(key))?,
            ))
        })
    }

    fn find(&self, key: &str) -> Option<&'a Value> {
        let found = self.objects.iter().find_map(|object| object.get(key))?;
        self.asked.borrow_mut().insert(found);
        Some(found).filter(|value| !value.is_null())
    }

    /// The object's own keys that have a value which nothing has asked for, each with its place.
    pub fn unread(&self) -> Vec<String> {
        let asked = self.asked.borrow();
        let is_unread =
            |value: &Value| !value.is_null() && !asked.contains(&std::ptr::from_ref(value));
        let unread = self.objects[0].iter().filter(|(_, value)| is_unread(value));
        Vec::from_iter(unread.map(|(key, _)| format!("{}{}", self.prefix, excerpt(key))))
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.objects[0].keys().map(String::as_str)
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        let own = self.own_spelling(key).map(|(_, value)| value);
        own.or_else(|| self.find(key))
    }

    pub fn error(&self, key: &str, cause: impl std::fmt::Display) -> Error {
        let key = self.own_spelling(key).map_or(key, |(own, _)| own);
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
        Ok(object.map(|object| self.nested(object, &excerpt(key))))
    }

    pub fn children(&self, key: &str) -> Result<Option<Vec<Self>>> {
        let objects = self.list(key, "a list of objects", Value::as_object)?;
        let child = |(index, object)| self.nested(object, &format!("{key}[{index}]"));
        Ok(objects.map(|objects| objects.into_iter().enumerate().map(child).collect()))
    }

    fn nested(&self, object: &'a Object, place: &str) -> Self {
        Self {
            objects: vec![object],
            prefix: format!("{}{place}.", self.prefix),
            spellings: Vec::new(),
            asked: self.asked.clone(),
        }
    }

    pub fn required_child(&self, key: &str) -> Result<Self> {
        self.child(key)?.ok_or_else(|| self.missing(key))
    }
}

fn whole(value: &Value) -> Option<u32> {
    let number = value.as_f64()?;
    (f64::from(number as u32) == number).then_some(number as u32)
}
