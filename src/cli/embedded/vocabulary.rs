//! The keys, for the signatures, help and type stubs of the Python module.

use serde_json::{Value, json};

use crate::scenario::{Key, Kind, Shape, Task, VARY, keys};

/// A JSON array.
pub fn vocabulary() -> String {
    let axes = json!({
        "name": VARY,
        "help": "Keys to sweep, each with a list of values or a range such as '20..50:10'",
        "questions": names(Task::VARYING),
        "kind": "axes",
    });
    Value::from_iter(keys().map(describe).chain([axes])).to_string()
}

fn names(tasks: &[Task]) -> Vec<&'static str> {
    tasks.iter().map(|task| task.name()).collect()
}

fn describe(key: &Key) -> Value {
    let words = match key.kind {
        Kind::Word(words) => words(),
        _ => Vec::new(),
    };
    // `class` is a word of Python's own, so only its other name can be an argument.
    if key.name == "class" {
        return json!({
            "name": "classes",
            "help": "Kinds of traffic, each a dict with a name, a share, and its own lengths, targets and priority",
            "questions": names(key.tasks),
            "kind": "classes",
        });
    }
    json!({
        "name": key.name,
        "aliases": key.aliases,
        "help": key.help,
        "questions": names(key.tasks),
        "kind": kind(key.kind),
        "is_list": key.shape == Shape::List,
        "words": words,
    })
}

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Whole(..) => "whole",
        Kind::Duration | Kind::Pause => "duration",
        Kind::Word(_) => "word",
        Kind::Name => "name",
        Kind::NameOrPath(_) | Kind::Path => "path",
        Kind::Budget => "budget",
        Kind::Price => "price",
        Kind::Switch => "switch",
        _ => "number",
    }
}
