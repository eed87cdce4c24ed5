//! The JSON Schema of scenario files, for editors.

use serde_json::{Map, Value, json};

use super::class::{self, CLASS};
use super::file::FORMAT;
use super::{Key, Kind, Shape, VARY, VARY_HELP, keys};

pub fn json_schema() -> Value {
    let format = json!({"description": "The version of this file format", "const": FORMAT});
    let mut properties = Map::from_iter([("format".to_owned(), format)]);
    let mut axes = Map::new();
    for key in keys() {
        for name in [key.name].iter().chain(key.aliases) {
            properties.insert((*name).into(), property(key, key.shape));
            if key.can_vary() {
                axes.insert((*name).into(), property(key, Shape::List));
            }
        }
    }
    let vary = json!({
        "description": VARY_HELP,
        "type": "object",
        "properties": axes,
        "additionalProperties": false,
    });
    properties.insert(VARY.into(), vary);
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "inferplan scenario",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
    })
}

fn property(key: &Key, shape: Shape) -> Value {
    let mut forms = forms(key.kind, shape);
    if key.name == CLASS {
        forms.push(class_table());
    }
    if shape == Shape::List {
        forms.push(json!({"type": "array", "items": {"anyOf": forms}}));
    }
    if matches!(key.kind, Kind::Price) {
        let usd = json!({"type": "number", "exclusiveMinimum": 0});
        forms.push(json!({"type": "object", "additionalProperties": usd}));
    }
    if matches!(key.kind, Kind::Budget) {
        let gpus = json!({"type": "integer", "minimum": 1});
        forms.push(json!({"type": "object", "additionalProperties": gpus}));
    }
    json!({"description": key.help, "anyOf": forms})
}

fn class_table() -> Value {
    let mut properties = Map::from_iter([(class::NAME.to_owned(), json!({"type": "string"}))]);
    for (name, kind) in class::own_keys() {
        let aliases = Key::find(name).map_or(&[][..], |key| key.aliases);
        for name in [name].iter().chain(aliases) {
            properties.insert((*name).into(), json!({"anyOf": forms(kind, Shape::One)}));
        }
    }
    json!({
        "type": "object",
        "properties": properties,
        "required": [class::NAME],
        "additionalProperties": false,
    })
}

/// The ways to write one value.
fn forms(kind: Kind, shape: Shape) -> Vec<Value> {
    let text = |pattern: &str| json!({"type": "string", "pattern": pattern});
    // With a unit, or as a list or range.
    let spelled = text(r"^\s*([pP]?[0-9.]|none|mean|$)");
    match (kind, kind.bounds()) {
        (Kind::Budget, _) => [forms(super::budget::COUNT, shape), vec![text("=")]].concat(),
        (Kind::Whole(least, most), _) => {
            vec![
                json!({"type": "integer", "minimum": least, "maximum": most}),
                spelled,
            ]
        }
        (Kind::AcceptRate, _) => {
            let mut forms = forms(Kind::Share(0.0, 1.0), shape);
            forms.push(text("typical"));
            forms
        }
        (_, Some((least, most))) => {
            let most = if matches!(kind, Kind::Share(..)) {
                most.min(1.0)
            } else {
                most
            };
            vec![
                json!({"type": "number", "minimum": least, "maximum": most}),
                spelled,
            ]
        }
        (Kind::Word(words), _) if shape == Shape::List => vec![json!({"enum": words()}), text(",")],
        (Kind::Word(words), _) => vec![json!({"enum": words()})],
        (Kind::Switch, _) => vec![json!({"type": "boolean"})],
        (Kind::Price, _) => vec![text("=")],
        _ => vec![json!({"type": "string"})],
    }
}
