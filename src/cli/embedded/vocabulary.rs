//! The keys, for the signatures, help and type stubs of the Python module.

use serde_json::{Value, json};

use crate::scenario::{Key, Kind, Shape, keys};

/// A JSON array.
pub fn vocabulary() -> String {
    Value::from_iter(keys().map(describe)).to_string()
}

fn describe(key: &Key) -> Value {
    let words = match key.kind {
        Kind::Word(words) => words(),
        _ => Vec::new(),
    };
    json!({
        "name": key.name,
        "aliases": key.aliases,
        "help": key.help,
        "questions": Value::from_iter(key.tasks.iter().map(|task| task.name())),
        "kind": kind(key.kind),
        "is_list": key.shape == Shape::List,
        "words": words,
    })
}

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Whole(..) => "whole",
        Kind::Number(..) => "number",
        Kind::Duration => "duration",
        Kind::Word(_) => "word",
        Kind::Name => "name",
        Kind::NameOrPath(_) | Kind::Path => "path",
        Kind::Price => "price",
        Kind::Switch => "switch",
        _ => "number or text",
    }
}
