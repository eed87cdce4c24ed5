//! Puts a variable in the place of whatever may be a secret, before anything else sees a command.

use serde_json::Value as Json;

use super::arguments::{Arguments, CONFIG, ENVIRONMENT, typed};
use super::shell::{MARK, variable};
use crate::engine::Flags;

const IN_NAMES: &[&str] = &[
    "key",
    "secret",
    "passw",
    "passphrase",
    "credential",
    "auth",
    "cookie",
    "header",
    "bearer",
];
const WHOLE_WORDS: &[&str] = &["pass", "pwd", "pw", "pat", "dsn", "sas", "jwt", "signature"];
/// Options that are handed to plug-ins, and so may hold anything under any name.
const OPEN_ENDED: &[&str] = &["extra", "additional", "env"];
/// How the keys of common services start.
const KEY_STARTS: &[&str] = &[
    "hf_",
    "sk-",
    "sk_",
    "nvapi-",
    "ghp_",
    "github_pat_",
    "glpat-",
    "xox",
    "AKIA",
    "eyJ",
    "Bearer",
];
const SHORTEST_KEY: usize = 12;
/// A number of more digits than any limit has may be a key.
const LONGEST_NUMBER: usize = 7;
/// A shorter secret is hidden where it was given, but is too common to look for elsewhere.
const SHORTEST_SOUGHT: usize = 5;

pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    // `pass_config` holds a compiler's passes.
    let is_last = words
        .next_back()
        .is_some_and(|last| WHOLE_WORDS.contains(&last));
    is_last || name.ends_with("token") || IN_NAMES.iter().any(|part| name.contains(part))
}

/// A URL with more than a host, `user@host`, `password=...`, or a key of a well-known form.
fn looks_secret(text: &str) -> bool {
    let after_host = text
        .split_once("://")
        .map(|(_, rest)| rest.trim_end_matches('/'));
    let mut words =
        text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_-".contains(letter));
    let is_key = |word: &str| {
        word.len() >= SHORTEST_KEY
            && word.contains(|letter: char| letter.is_ascii_digit() || letter.is_ascii_uppercase())
            && KEY_STARTS.iter().any(|start| word.starts_with(start))
    };
    let mut labels = text.split(['=', ':']).rev().skip(1);
    after_host.is_some_and(|rest| rest.contains(['/', '?', '#']))
        || text.contains('@')
        || text.contains("Bearer ")
        || words.any(is_key)
        || labels.any(|label| names_a_secret(label.trim_end_matches(['\'', '"', ' '])))
}

/// The values that a text gives under a secret's name, to be hidden wherever else they turn up.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn note(&mut self, name: &str, value: &str) {
        if names_a_secret(name) && value.len() >= SHORTEST_SOUGHT && !value.contains(MARK) {
            self.0.push(value.to_owned());
        }
    }

    pub fn note_all(&mut self, arguments: &Arguments) {
        for (path, value) in arguments.leaves() {
            let values = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            for value in values.iter().filter(|value| !value.is_boolean()) {
                path.iter().for_each(|name| self.note(name, &typed(value)));
            }
        }
    }

    pub fn are_in(&self, text: &str) -> bool {
        looks_secret(text) || self.0.iter().any(|secret| text.contains(secret))
    }

    /// Text is kept only under a flag that the release has, or a variable of the engine's own.
    pub fn hide(&self, arguments: &mut Arguments, flags: &Flags) {
        for (name, value) in &mut arguments.0 {
            let is_trusted = match name.strip_prefix(ENVIRONMENT) {
                Some(name) => flags.variables.iter().any(|start| name.starts_with(start)),
                None => flags.named(name).is_some() || flags.settings_at(name).next().is_some(),
            };
            self.hide_in(value, name, name, is_trusted, flags);
        }
    }

    fn hide_in(&self, value: &mut Json, name: &str, path: &str, is_trusted: bool, flags: &Flags) {
        let lower = name.to_ascii_lowercase();
        let is_read = flags.settings_at(path).next().is_some();
        let is_plain = flags.plain_keys.iter().any(|key| key == name);
        let is_trusted = is_read
            || is_plain
            || (is_trusted && !OPEN_ENDED.iter().any(|word| lower.contains(word)));
        let text = typed(value);
        let is_number = text.parse::<f64>().is_ok();
        let is_secret = match value {
            Json::Null | Json::Bool(_) => false,
            _ if names_a_secret(name) => true,
            Json::Object(inner) if inner.keys().any(|key| self.are_in(key)) => true,
            Json::Object(inner) => {
                for (key, value) in inner {
                    let path = format!("{path}.{key}");
                    let is_known = name != CONFIG || is_option(&path, flags);
                    self.hide_in(value, key, &path, is_trusted && is_known, flags);
                }
                false
            }
            Json::Array(values) => {
                for (place, value) in values.iter_mut().enumerate() {
                    let within = format!("{path}.{place}");
                    let path = if value.is_object() {
                        within.as_str()
                    } else {
                        path
                    };
                    self.hide_in(value, name, path, is_trusted, flags);
                }
                false
            }
            _ if is_number && is_read => false,
            _ if is_number => self.are_in(&text) || (!is_trusted && text.len() > LONGEST_NUMBER),
            _ => {
                !is_trusted
                    || self.are_in(&text)
                    || (!is_read && lower.replace("tokenizer", "").contains("token"))
            }
        };
        if is_secret {
            let name = name
                .trim_start_matches([ENVIRONMENT, '-'])
                .to_ascii_uppercase();
            let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            *value = variable(&name).into();
        }
    }
}

/// Whether the profile knows this option of an engine's YAML file, or any within it.
fn is_option(path: &str, flags: &Flags) -> bool {
    let read = flags
        .settings
        .keys()
        .flat_map(|setting| flags.paths(*setting));
    let mut known = read.chain(flags.as_predicted.keys().map(String::as_str));
    known.any(|known| known.starts_with(path))
}
