//! Scenarios as TOML files.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Spanned, Value};

use super::class::{self, CLASS, ClassKeys};
use super::{Key, Kind, Scenario, Shape, VARY, keys};
use crate::error::{Error, Result};
use crate::files::{self, excerpt, normal_name};
use crate::limits;

pub(super) const FORMAT: u32 = 1;
/// A file with these is a row of output. Elsewhere a result's name is a mistaken target.
pub(super) const ROW_MARKS: [&str; 2] = ["gpus_used", "output_tok_s"];

/// The keys of a table, each with its place in the file.
pub(crate) type Entries = BTreeMap<Spanned<String>, Value>;

/// "line 12"
pub(crate) fn line_of(text: &str, name: &Spanned<String>) -> String {
    let line = text[..name.span().start].matches('\n').count() + 1;
    format!("line {line}")
}

/// A value of a numeric kind that is no key's, with or without quotes.
pub(crate) fn number_of(kind: Kind, value: &Value) -> Result<f64> {
    match value {
        Value::String(text) => kind.number(text.trim().trim_start_matches('$')),
        other => kind.number(&other.to_string()),
    }
}

impl Scenario {
    /// Reads a scenario file. Paths in it are relative to the file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut scenario = Self::parse(path, &files::read_text(path, limits::DOCUMENT_BYTES)?)?;
        scenario.place_paths(path.parent().unwrap_or(Path::new("")))?;
        Ok(scenario)
    }

    /// Reads the bytes of a scenario file. `name` stands for it in messages.
    pub fn from_bytes(name: impl AsRef<Path>, bytes: &[u8]) -> Result<Self> {
        Self::parse(name.as_ref(), &files::decode_text(name.as_ref(), bytes)?)
    }

    pub(super) fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut entries: Entries = files::parse_toml(path, text, FORMAT)?;
        if ROW_MARKS.iter().all(|name| entries.contains_key(*name)) {
            entries.retain(|name, _| !super::is_result(name.get_ref()));
        }
        Self::of_entries(text, entries).map_err(|error| error.at(path.display()))
    }

    /// From one table of a file that has this text.
    pub(crate) fn of_entries(text: &str, entries: Entries) -> Result<Self> {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_key(|(name, _)| name.span().start);
        let mut scenario = Self::default();
        let mut seen = Vec::new();
        for (name, value) in entries {
            let entered = scenario.enter(name.get_ref(), &value, &mut seen);
            entered.map_err(|error| error.at(line_of(text, &name)))?;
        }
        Ok(scenario)
    }

    pub(super) fn enter(
        &mut self,
        name: &str,
        value: &Value,
        seen: &mut Vec<&'static str>,
    ) -> Result<()> {
        match (normal_name(name).as_str(), value) {
            ("format", _) => Ok(()),
            (VARY, _) => self.enter_axes(value).map_err(|error| error.at("`vary`")),
            (_, Value::Table(_)) if !Self::is_key(name) => Err(Error::input(format!(
                "unknown table `[{}]`; keys stand at the top of the file, above any `[vary]` or `[price]`",
                excerpt(name)
            ))),
            _ => {
                let key = Key::named(name)?;
                if seen.contains(&key.name) {
                    return Err(Error::input(format!("`{}` is given twice", key.name)));
                }
                seen.push(key.name);
                let set = texts(key, value, Key::split).and_then(|texts| key.set(self, &texts));
                set.map_err(|error| error.at(format!("`{}`", key.name)))
            }
        }
    }

    fn enter_axes(&mut self, axes: &Value) -> Result<()> {
        let axes = axes.as_table();
        let cause = "must be a table: `[vary]`, then a line such as `gpus = [8, 16]`";
        for (name, values) in axes.ok_or_else(|| Error::input(cause))? {
            let key = Key::named(name)?;
            let texts = texts(key, values, Key::split_list);
            self.add_axis(
                key,
                &texts.map_err(|error| error.at(format!("`{}`", key.name)))?,
            )?;
        }
        Ok(())
    }

    /// Takes each relative path to start from `folder`.
    pub(crate) fn place_paths(&mut self, folder: &Path) -> Result<()> {
        for key in keys().filter(|key| key.kind.is_path()) {
            let place = |text: &String| placed(key.kind, text, folder);
            key.set(self, &Vec::from_iter(key.spelled(self).iter().map(place)))?;
            for axis in self.vary.iter_mut().filter(|axis| axis.key == key.name) {
                axis.values = axis.values.iter().map(place).collect();
            }
        }
        Ok(())
    }

    /// A scenario file that reads back as this one.
    pub fn to_toml(&self) -> String {
        let mut text = format!("format = {FORMAT}\n");
        for key in keys().filter(|key| key.name != CLASS) {
            match key.spelled(self).as_slice() {
                [] => {}
                [one] if key.shape == Shape::One || !one.contains([',', ';']) => {
                    text += &format!("{} = {}\n", key.name, toml_value(key.kind, one));
                }
                several => text += &list_line(key, several),
            }
        }
        for class in &self.class {
            text += &format!("\n[[class]]\nname = {}\n", Value::from(&*class.name));
            for (key, kind, value) in class.values() {
                text += &format!("{key} = {}\n", toml_value(kind, value));
            }
        }
        if !self.vary.is_empty() {
            text += "\n[vary]\n";
        }
        for axis in &self.vary {
            text.extend(Key::find(axis.key).map(|key| list_line(key, &axis.values)));
        }
        text
    }
}

/// A string is split as a flag's text is; the strings of an array stay whole.
fn texts(
    key: &Key,
    value: &Value,
    split: for<'a> fn(&Key, &'a str) -> Vec<&'a str>,
) -> Result<Vec<String>> {
    match (value, key.kind) {
        (Value::String(text), _) => Ok(split(key, text).into_iter().map(String::from).collect()),
        (Value::Array(values), _) => values.iter().map(|value| scalar(key, value)).collect(),
        (Value::Table(by_gpu), Kind::Price | Kind::Budget) => {
            let part = |(gpu, own)| Ok(format!("{gpu}={}", scalar(key, own)?));
            let parts = by_gpu.iter().map(part).collect::<Result<Vec<_>>>()?;
            Ok(match key.shape {
                Shape::List => parts,
                Shape::One => vec![parts.join(",")],
            })
        }
        _ => Ok(vec![scalar(key, value)?]),
    }
}

fn scalar(key: &Key, value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        // As a number, the version 0.20 would be 0.2.
        Value::Float(_) if matches!(key.kind, Kind::Name) => Err(Error::input("must be in quotes")),
        Value::Float(number) => Ok(format!("{number:?}")),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Boolean(on) => Ok(on.to_string()),
        Value::Table(table) if key.name == CLASS => Ok(class_of(table)?.to_string()),
        other => Err(Error::input(format!(
            "cannot hold a TOML {}",
            other.type_str()
        ))),
    }
}

fn class_of(table: &toml::Table) -> Result<ClassKeys> {
    let name = table.get(class::NAME).and_then(Value::as_str);
    let name = name.ok_or_else(|| Error::input("each needs a `name`, in quotes"))?;
    let mut class = ClassKeys::named(name)?;
    for (key, value) in table.iter().filter(|(key, _)| *key != class::NAME) {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        class.add(key, &text)?;
    }
    Ok(class)
}

fn placed(kind: Kind, text: &str, folder: &Path) -> String {
    let path = folder.join(text);
    let is_path = match kind {
        Kind::NameOrPath(is_built_in) => {
            let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
            ending == "toml"
                || ending == "json"
                || (files::disk::exists(&path) && !is_built_in(text))
        }
        _ => true,
    };
    if is_path {
        path.to_string_lossy().into()
    } else {
        text.into()
    }
}

fn list_line(key: &Key, texts: &[String]) -> String {
    let values = texts.iter().map(|text| toml_value(key.kind, text));
    format!("{} = {}\n", key.name, Value::Array(values.collect()))
}

fn toml_value(kind: Kind, text: &str) -> Value {
    let number = || (text.parse().map(Value::Integer).ok()).or(text.parse().map(Value::Float).ok());
    let bare = match kind {
        Kind::Switch => text.parse().ok().map(Value::Boolean),
        _ => kind.bounds().and_then(|_| number()),
    };
    bare.unwrap_or_else(|| text.into())
}
