//! A worker's flags and environment as one tree, whichever way they were spelt.

use serde_json::{Map, Value as Json};

use super::secrets::names_a_secret;
use super::shell::MARK;
use crate::engine::{Arity, Engine, Flags, Match, Setting};
use crate::error::{Error, Result};
use crate::launch::quote;

/// The flag that names a YAML file, in every engine.
pub const CONFIG: &str = "config";
/// Starts the key of an environment variable.
pub const ENVIRONMENT: char = '$';
const DEEPEST_PATH: usize = 16;

/// By each flag's usual name. A switch is a boolean, and JSON is parsed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arguments(pub Map<String, Json>);

/// A value as it would be typed.
pub fn typed(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// `8` and `"8.0"` are one value, as are `True` and `true`.
pub fn is_same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a))
}

/// A flag's name, the keys after it and the value that is joined to it.
fn split_flag(word: &str) -> Option<(&str, Vec<&str>, Option<&str>)> {
    let (path, value) = match word.split_once(['=', ' ']) {
        Some((path, value)) => (path, Some(value)),
        None => (word, None),
    };
    let mut keys = path.strip_prefix("--").unwrap_or(path).split('.');
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.+".contains(letter);
    let (name, keys) = (keys.next()?, Vec::from_iter(keys));
    (path.chars().all(is_plain) && keys.len() < DEEPEST_PATH).then_some((name, keys, value))
}

fn looks_like_a_flag(word: &str) -> bool {
    word.starts_with('-') && word.len() > 1 && word.parse::<f64>().is_err()
}

/// How many of the words are flags that the release does not have.
pub fn unknown_flags(words: &[String], flags: &Flags) -> usize {
    let long = words.iter().filter(|word| word.starts_with("--"));
    let found = long.filter_map(|word| Some(flags.find(split_flag(word)?.0)));
    (found.filter(|found| matches!(found, Match::Unknown | Match::Ambiguous(_)))).count()
}

impl Arguments {
    /// From the words after the program. Also returns whether a variable stands where flags could.
    /// Errors quote no value, as any may be a secret.
    pub fn parse(words: &[String], flags: &Flags) -> Result<(Self, bool)> {
        let (mut arguments, mut may_hide_flags) = (Self::default(), false);
        let model = flags.paths(Setting::Model).next().unwrap_or_default();
        let mut words = words.iter().zip(1..).peekable();
        while let Some((word, place)) = words.next() {
            let stray = || {
                Error::input(format!(
                    "word {place} after the program is neither a flag nor a flag's value"
                ))
            };
            if word == "--" || word.is_empty() {
                continue;
            } else if !looks_like_a_flag(word) {
                match arguments.0.contains_key(model) {
                    false => arguments.set(&[model], word.as_str().into()),
                    true if word.starts_with(MARK) => may_hide_flags = true,
                    true => return Err(stray()),
                }
                continue;
            }
            // The one short flag that is joined to its value.
            let word = match word
                .strip_prefix("-O")
                .filter(|_| flags.named("optimization-level").is_some())
            {
                Some("") => "--optimization-level".to_owned(),
                Some(level) => format!("--optimization-level={}", level.trim_start_matches('=')),
                None => word.clone(),
            };
            let (spelt, keys, joined) = split_flag(&word).ok_or_else(stray)?;
            let (name, arity, is_on) = match flags.find(spelt) {
                Match::Flag(flag) => (flag.name(), flag.arity, true),
                Match::Negated(flag) => (flag.name(), flag.arity, false),
                Match::Unknown => (spelt, Arity::Several, true),
                Match::Ambiguous(names) => {
                    let some = names[..names.len().min(4)].join(" or --");
                    return Err(Error::input(format!("--{spelt} could be --{some}")));
                }
            };
            // A secret may start with a dash, and must not be echoed as an unknown flag.
            let takes = |(next, _): &(&String, usize)| {
                let is_known = || {
                    split_flag(next).is_some_and(|(name, ..)| flags.find(name) != Match::Unknown)
                };
                !looks_like_a_flag(next) || (names_a_secret(name) && !is_known())
            };
            let most = match arity {
                _ if joined.is_some() => 0,
                _ if !keys.is_empty() => 1,
                Arity::Switch => 0,
                Arity::One | Arity::AtMostOne => 1,
                Arity::Several => usize::MAX,
            };
            let following = std::iter::from_fn(|| words.next_if(takes)).take(most);
            let values = Vec::from_iter(
                joined
                    .into_iter()
                    .chain(following.map(|(value, _)| &**value)),
            );
            let value = match values[..] {
                [] if arity == Arity::One => {
                    return Err(Error::input(format!("--{name} has no value")));
                }
                [] => is_on.into(),
                [value] if arity == Arity::Switch => {
                    (is_same(value, "true") || value == "1").into()
                }
                [value] if !keys.is_empty() || value.trim_start().starts_with('{') => {
                    serde_json::from_str(value).unwrap_or_else(|_| value.into())
                }
                [value] => value.into(),
                _ => values.into(),
            };
            arguments.set(&[&[name], &keys[..]].concat(), value);
        }
        Ok((arguments, may_hide_flags))
    }

    /// Takes the YAML file that `--config` named. The command's own flags win over it.
    pub fn add_config(&mut self, yaml: &str, engine: &Engine) -> Result<()> {
        // The parser's own message would quote the line, which may hold a secret.
        let malformed = |cause: serde_saphyr::Error| match cause.location() {
            Some(at) => Error::input(format!(
                "line {}, column {}: is not valid YAML",
                at.line(),
                at.column()
            )),
            None => Error::input("is not valid YAML"),
        };
        let keys = match serde_saphyr::from_str(yaml).map_err(malformed)? {
            Json::Object(keys) => keys,
            Json::Null => return Err(Error::input("is empty")),
            _ => return Err(Error::input("is not a YAML mapping of options to values")),
        };
        if !engine.launch.options.is_empty() {
            self.set(&[CONFIG], keys.into());
            return Ok(());
        }
        self.0.shift_remove(CONFIG);
        for (place, (key, value)) in (1..).zip(keys) {
            let no_flag = || Error::input(format!("key {place} is not the name of a flag"));
            let (spelt, keys, _) = split_flag(&key).ok_or_else(no_flag)?;
            let (name, value) = match (engine.flags.find(spelt), value) {
                (_, Json::Null) => continue,
                (Match::Negated(flag), value) => (flag.name(), (value != true).into()),
                (Match::Flag(flag), Json::String(text)) if text.starts_with('{') => (
                    flag.name(),
                    serde_json::from_str(&text).unwrap_or(text.into()),
                ),
                (Match::Flag(flag), value) => (flag.name(), value),
                (_, value) => (spelt, value),
            };
            let path = [&[name], &keys[..]].concat();
            if self.get(&path).is_none() {
                self.set(&path, value);
            }
        }
        Ok(())
    }

    pub fn get(&self, path: &[&str]) -> Option<&Json> {
        let (flag, keys) = path.split_first()?;
        (keys.iter()).try_fold(self.0.get(*flag)?, |node, key| {
            node.get(key)
                .or_else(|| node.get(key.parse::<usize>().ok()?))
        })
    }

    /// By a path whose keys are joined by dots.
    pub fn at(&self, path: &str) -> Option<&Json> {
        self.get(&Vec::from_iter(path.split('.')))
    }

    pub fn set(&mut self, path: &[&str], value: Json) {
        let Some((flag, keys)) = path.split_first() else {
            return;
        };
        let mut node = self.0.entry(*flag).or_insert(Json::Null);
        for key in keys {
            if let Some(place) = key
                .parse::<usize>()
                .ok()
                .filter(|at| node.get(at).is_some())
            {
                node = &mut node[place];
                continue;
            }
            if !node.is_object() {
                *node = Map::new().into();
            }
            node = &mut node[key];
        }
        *node = value;
    }

    /// Also removes what that leaves empty.
    pub fn remove(&mut self, path: &[&str]) {
        fn remove_from(node: &mut Map<String, Json>, path: &[&str]) {
            let Some((key, rest)) = path.split_first() else {
                return;
            };
            let is_gone = match node.get_mut(*key) {
                Some(Json::Object(inner)) if !rest.is_empty() => {
                    remove_from(inner, rest);
                    inner.is_empty()
                }
                _ => rest.is_empty(),
            };
            if is_gone {
                node.shift_remove(*key);
            }
        }
        remove_from(&mut self.0, path);
    }

    /// Every value that is no mapping, with its path.
    pub fn leaves(&self) -> Vec<(Vec<&str>, &Json)> {
        fn walk<'a>(
            node: &'a Map<String, Json>,
            path: &[&'a str],
            found: &mut Vec<(Vec<&'a str>, &'a Json)>,
        ) {
            for (key, value) in node {
                let path = [path, &[key.as_str()]].concat();
                match value {
                    Json::Object(inner) if !inner.is_empty() => walk(inner, &path, found),
                    _ => found.push((path, value)),
                }
            }
        }
        let mut found = Vec::new();
        walk(&self.0, &[], &mut found);
        found
    }

    /// One line of shell.
    pub fn write(&self, program: &str, engine: &Engine) -> String {
        let flags = &engine.flags;
        let positional = flags.paths(Setting::Model).next();
        let positional =
            positional.filter(|_| flags.model_is_positional && !program.contains(" -m "));
        let (mut before, mut after, mut options) = (Vec::new(), Vec::new(), None);
        for (name, value) in &self.0 {
            match name.as_str() {
                _ if name.starts_with(ENVIRONMENT) => before.push(spell(&[name], value, engine)),
                _ if Some(name.as_str()) == positional => after.insert(0, shell_word(value)),
                CONFIG => {
                    options = Some(format!("--{CONFIG} /dev/stdin <<< {}", shell_word(value)))
                }
                _ if *value == false && !flags.negates => {}
                _ => after.push(spell(&[name], value, engine)),
            }
        }
        let parts = before.into_iter().chain([program.to_owned()]).chain(after);
        Vec::from_iter(parts.chain(options)).join(" ")
    }
}

/// A flag, variable or option by its name alone.
pub fn spell_name(path: &[&str]) -> String {
    match path {
        [CONFIG, keys @ ..] if !keys.is_empty() => keys.join("."),
        [name] if name.starts_with(ENVIRONMENT) => name[1..].to_owned(),
        [name, ..] if name.starts_with('-') => path.join("."),
        _ => format!("--{}", path.join(".")),
    }
}

/// A flag, variable or option with its value.
pub fn spell(path: &[&str], value: &Json, engine: &Engine) -> String {
    let name = spell_name(path);
    match (path, value) {
        ([CONFIG, _, ..], _) => format!("{name}: {}", typed(value).replace(MARK, "")),
        ([flag], _) if flag.starts_with(ENVIRONMENT) => format!("{name}={}", shell_word(value)),
        ([_], Json::Bool(true)) => name,
        ([flag], Json::Bool(false)) if engine.flags.negates => format!("--no-{flag}"),
        ([_], Json::Array(values)) => {
            let words = std::iter::once(name).chain(values.iter().map(shell_word));
            Vec::from_iter(words).join(" ")
        }
        _ if looks_like_a_flag(&typed(value)) => format!("{name}={}", shell_word(value)),
        _ => format!("{name} {}", shell_word(value)),
    }
}

/// Text stays text. A variable stops the shell if it is not set, so no server starts without its key.
fn shell_word(value: &Json) -> String {
    let text = typed(value);
    let pieces = text.split(MARK).enumerate();
    let pieces = pieces.map(|(place, piece)| match piece {
        "" if !text.is_empty() => String::new(),
        name if place % 2 == 1 && super::shell::is_name(name) => format!("\"${{{name}:?}}\""),
        plain => quote(plain),
    });
    pieces.collect()
}
