//! Keys given as typed values, such as a function's arguments, laid over a scenario.

use serde_json::Value;

use super::file::ROW_MARKS;
use super::{Key, Row, Scenario, VARY};
use crate::error::{Error, Result};

impl Scenario {
    /// The keys override as flags do, and a null clears its key. A whole row of output is taken as
    /// the scenario that pins it.
    pub(crate) fn lay_over(&mut self, given: &Row) -> Result<()> {
        if ROW_MARKS.iter().all(|name| given.contains_key(*name)) {
            if *self != Self::default() {
                return Err(Error::input(
                    "a row pins a whole deployment, so it cannot be laid over a scenario",
                ));
            }
            *self = Self::of_row(given)?;
            return Ok(());
        }
        for (name, value) in given {
            self.make_way_for_value(name, value)?;
        }
        let mut seen = Vec::new();
        let mut values = given.iter().filter(|(_, value)| !value.is_null());
        values.try_for_each(|(name, value)| self.enter(name, &to_toml(value), &mut seen))
    }

    fn make_way_for_value(&mut self, name: &str, value: &Value) -> Result<()> {
        match (name, value) {
            (VARY, Value::Null) => self.vary.clear(),
            (VARY, Value::Object(axes)) => {
                for key in axes.keys().filter_map(|name| Key::find(name)) {
                    self.make_way_for_axis(key);
                }
            }
            (VARY, _) => {
                return Err(Error::input(
                    "`vary`: must map each key to its values, as in {\"gpus\": [8, 16]}",
                ));
            }
            (_, Value::Null) => Key::named(name)?.clear(self),
            _ => self.make_way_for(Key::named(name)?),
        }
        Ok(())
    }
}

/// TOML has no null. It becomes the word for a key that is left out.
pub(crate) fn to_toml(value: &Value) -> toml::Value {
    match value {
        Value::Null => "none".into(),
        Value::Bool(on) => (*on).into(),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(whole), _) => whole.into(),
            (None, real) => real.unwrap_or(f64::NAN).into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(values) => toml::Value::Array(values.iter().map(to_toml).collect()),
        Value::Object(fields) => {
            let entries = fields
                .iter()
                .map(|(name, value)| (name.clone(), to_toml(value)));
            toml::Value::Table(entries.collect())
        }
    }
}
