//! A class of traffic as a scenario gives it: a `[[class]]` table, or `NAME: KEY=VALUE KEY=VALUE`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use super::value::Atom;
use super::{Key, Kind, Scenario, refuse_if};
use crate::error::{Error, Result};
use crate::files::{excerpt, normal_name};
use crate::limits;
use crate::serving::check_class_name;
use crate::text::significant;

pub const CLASS: &str = "class";
pub const NAME: &str = "name";
pub const SHARE: (&str, Kind) = ("share", Kind::Share(limits::LEAST_CLASS_SHARE, 1.0));
pub const PRIORITY: (&str, Kind) = ("priority", Kind::Whole(0, limits::PRIORITY));
pub const TARGET_KEYS: [&str; 4] = ["ttft", "tpot", "e2e", "percentile"];
pub const TRAFFIC_KEYS: [&str; 8] = [
    "input_tokens",
    "output_tokens",
    "length_floor",
    "shared_prefix_tokens",
    "prefix_groups",
    "turns",
    "turn_tokens",
    "think_time",
];
/// How a class says that it does without a key that the scenario has.
pub const UNSET: &str = "none";

#[derive(Clone, Debug, PartialEq)]
pub struct ClassKeys {
    pub name: String,
    /// Checked values, each in its one spelling.
    values: BTreeMap<&'static str, String>,
}

/// All that a class may give but its name.
pub fn own_keys() -> impl Iterator<Item = (&'static str, Kind)> {
    let keys = TRAFFIC_KEYS.into_iter().chain(TARGET_KEYS);
    let keys = keys.filter_map(Key::find).map(|key| (key.name, key.kind));
    [SHARE, PRIORITY].into_iter().chain(keys)
}

impl ClassKeys {
    pub fn named(name: &str) -> Result<Self> {
        check_class_name(name.trim())?;
        Ok(Self {
            name: name.trim().to_owned(),
            values: BTreeMap::new(),
        })
    }

    /// Replaces any value that the key has.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        let usual = Key::find(name).map_or_else(|| normal_name(name), |key| key.name.to_owned());
        let Some((key, kind)) = own_keys().find(|(key, _)| *key == usual) else {
            let known = || own_keys().map(|(key, _)| key);
            return Err(match Key::find(name) {
                Some(key) => Error::input(format!(
                    "`{}` holds for all classes, so in a file it stands above the first \
                     `[[class]]`; a class takes {}",
                    key.name,
                    Vec::from_iter(known()).join(", ")
                )),
                None => Error::unknown("key of a class", name, known()),
            });
        };
        let atom = kind.parse(text);
        let atom = atom.map_err(|error| error.at(format!("`{key}`")))?;
        let spelled = atom.map_or_else(|| UNSET.to_owned(), |atom| kind.spell(&atom));
        self.values.insert(key, spelled);
        Ok(())
    }

    /// As [`Self::set`], but a key may be given once.
    pub(super) fn add(&mut self, name: &str, text: &str) -> Result<()> {
        let before = self.values.len();
        let added = self.set(name, text).and_then(|()| {
            let cause = format!("`{}` is given twice", excerpt(name));
            refuse_if(self.values.len() == before, &cause)
        });
        added.map_err(|error| error.at(format!("`{}`", self.name)))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = (&'static str, Kind, &str)> {
        own_keys().filter_map(|(key, kind)| Some((key, kind, self.values.get(key)?.as_str())))
    }

    pub fn mentions(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn gives(&self, key: &str) -> bool {
        self.number(key).is_some()
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        let (_, kind, text) = self.values().find(|(own, ..)| *own == key)?;
        match kind.parse(text) {
            Ok(Some(Atom::Number(number))) => Some(number),
            _ => None,
        }
    }

    pub fn share(&self) -> Option<f64> {
        self.number(SHARE.0)
    }

    pub fn priority(&self) -> u8 {
        self.number(PRIORITY.0).unwrap_or(0.0) as u8
    }
}

impl FromStr for ClassKeys {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = |part: &str| {
            Error::input(format!(
                "`{}` is out of place; write a class without commas, as in \
                 `chat: share=70% input_tokens=2000 ttft=1s`",
                excerpt(part)
            ))
        };
        let (name, pairs) = text.split_once(':').unwrap_or((text, ""));
        if name.contains('=') {
            return Err(malformed(name));
        }
        let mut class = Self::named(name)?;
        for pair in pairs.split_whitespace() {
            let parts = pair.split_once('=').filter(|(_, value)| !value.is_empty());
            let (key, value) = parts.ok_or_else(|| malformed(pair))?;
            class.add(key, value)?;
        }
        Ok(class)
    }
}

impl Display for ClassKeys {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:", self.name)?;
        (self.values()).try_for_each(|(key, _, text)| write!(out, " {key}={text}"))
    }
}

impl Scenario {
    pub(crate) fn class_named(&self, name: &str) -> Option<&ClassKeys> {
        self.class.iter().find(|class| class.name == name)
    }

    /// The same question about one class alone, under the whole load.
    pub(crate) fn of_class(&self, name: &str) -> Result<Self> {
        let mut alone = self.clone();
        alone.class.clear();
        alone.trace_class = self.trace.as_ref().map(|_| name.to_owned());
        let Some(own) = self.class_named(name) else {
            return Ok(alone);
        };
        if self.turns.is_none() && !own.gives("turns") {
            // These are for the classes that do have conversations.
            (alone.turn_tokens, alone.think_time) = (None, None);
        }
        for (key, _, text) in own.values().filter(|(key, ..)| Self::is_key(key)) {
            alone.set(key, text)?;
        }
        Ok(alone)
    }

    pub(super) fn check_classes(&self) -> Result<()> {
        /// Thirds may be written as 0.333.
        const ROUNDING: f64 = 0.0011;
        if self.class.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "there are more classes than the limit of {}",
            limits::CLASSES
        );
        refuse_if(self.class.len() > limits::CLASSES, &cause)?;
        let rival = ["images", "trace_class"]
            .into_iter()
            .find(|key| self.is_set(key));
        if let Some(key) = rival.or(self.pools().then_some("endpoint")) {
            return Err(Error::input(format!("`{key}` cannot go with `class`")));
        }
        refuse_if(
            self.method == Some(crate::serving::Method::Steady),
            "`class` needs the simulation; `method` steady knows only the means over all requests",
        )?;
        for (place, class) in self.class.iter().enumerate() {
            let fault = |cause| Err(Error::input(format!("the class `{}` {cause}", class.name)));
            if self.class[..place]
                .iter()
                .any(|other| other.name == class.name)
            {
                return fault("is given twice");
            }
            match (class.share(), &self.trace) {
                (None, None) => return fault("needs a `share` of the requests"),
                (Some(_), Some(_)) => {
                    return fault("takes its `share` from the trace; leave it out");
                }
                _ => {}
            }
        }
        let sum: f64 = self.class.iter().filter_map(ClassKeys::share).sum();
        if self.trace.is_some() || (sum - 1.0).abs() <= ROUNDING {
            return Ok(());
        }
        let share = |class: &ClassKeys| format!("{} {}", class.name, class.share().unwrap_or(0.0));
        Err(Error::input(format!(
            "the classes' shares must sum to 1, but they sum to {} ({})",
            significant(sum, 6),
            Vec::from_iter(self.class.iter().map(share)).join(", ")
        )))
    }

    /// Warns of each key of the scenario that no class is left to take.
    pub(crate) fn keys_that_classes_replace(&self) -> impl Iterator<Item = String> {
        let has_classes = !self.class.is_empty() && !self.gives("trace");
        let keys = TRAFFIC_KEYS.into_iter().chain(TARGET_KEYS);
        keys.filter(move |key| has_classes && self.gives(key))
            .filter(|key| self.class.iter().all(|class| class.mentions(key)))
            .map(|key| format!("`{key}` changes nothing here: every class has its own"))
    }
}
