//! Lays a release's file over the profile of the release before it.

use serde::Deserialize;
use toml::{Table, Value};

use crate::error::{Error, Result};

/// Changes to a list. An entry matches a pattern if it has all of the pattern's keys and values.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ListEdit {
    remove: Vec<Value>,
    replace: Vec<Replacement>,
    prepend: Vec<Value>,
    append: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replacement {
    old: Value,
    new: Value,
}

/// Tables merge, a table over a list edits the list, and any other value replaces.
pub fn overlay(base: &mut Table, changes: Table) -> Result<()> {
    for (key, change) in changes {
        let done = match (base.get_mut(&key), change) {
            (Some(Value::Table(table)), Value::Table(changes)) => overlay(table, changes),
            (Some(Value::Array(list)), Value::Table(changes)) => edit(list, changes),
            (_, value) => {
                base.insert(key, value);
                continue;
            }
        };
        done.map_err(|error| error.at(key))?;
    }
    Ok(())
}

fn edit(list: &mut Vec<Value>, changes: Table) -> Result<()> {
    let edit: ListEdit = changes.try_into().map_err(Error::input)?;
    for Replacement { old, new } in edit.replace {
        let place = only_match(list, &old)?;
        list[place] = new;
    }
    for pattern in edit.remove {
        only_match(list, &pattern).map(|place| list.remove(place))?;
    }
    list.splice(..0, edit.prepend);
    list.extend(edit.append);
    Ok(())
}

fn only_match(list: &[Value], pattern: &Value) -> Result<usize> {
    let matches = |entry: &Value| match pattern {
        Value::Table(keys) => keys
            .iter()
            .all(|(key, value)| entry.get(key) == Some(value)),
        value => entry == value,
    };
    match Vec::from_iter((0..list.len()).filter(|&place| matches(&list[place])))[..] {
        [place] => Ok(place),
        ref all => Err(Error::input(format!(
            "{pattern} matches {} entries, and must match one",
            all.len()
        ))),
    }
}
