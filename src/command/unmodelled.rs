//! What a command asks for that the prediction leaves out, and the reverse.

use serde_json::Value as Json;

use super::arguments::{CONFIG, ENVIRONMENT, is_same, spell, spell_name, typed};
use super::secrets::names_a_secret;
use super::shell::MARK;
use super::{Command, Reading};
use crate::deployment::Deployed;
use crate::engine::Flags;
use crate::error::{Error, Result};

/// Words in the names of an engine's variables that have nothing to do with speed.
const OF_NO_EFFECT: &[&str] = &[
    "HOST", "IP", "PORT", "LOG", "LOGGING", "DEBUG", "DIR", "ROOT", "PATH", "USAGE", "TIMEOUT",
    "VISIBLE", "HOME",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Unmodelled {
    /// The flag, option or variable with its value.
    pub setting: String,
    /// Set if the release has no such flag, with the nearest that it has.
    pub unknown: Option<String>,
    /// What it does, if that is known to be slow.
    pub slow: Option<&'static str>,
}

fn affects_speed(path: &[&str], value: &Json, flags: &Flags) -> bool {
    let (text, dotted) = (typed(value), path.join("."));
    let is_as_predicted = flags.as_predicted.iter().any(|(known, values)| {
        let is_within = dotted
            .strip_prefix(known)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        is_within
            && values
                .iter()
                .any(|value| value == "*" || is_same(value, &text))
    });
    if is_as_predicted || is_same(&text, "auto") || path.iter().any(|name| names_a_secret(name)) {
        return false;
    }
    match (path, path[0].strip_prefix(ENVIRONMENT)) {
        (_, Some(name)) => {
            flags.variables.iter().any(|start| name.starts_with(start))
                && !name.split('_').any(|word| OF_NO_EFFECT.contains(&word))
        }
        ([CONFIG, _, ..], _) => true,
        ([CONFIG], _) => false,
        (_, None) => match flags.named(path[0]) {
            Some(flag) => flag.affects_speed && (flags.negates || *value != false),
            None => true,
        },
    }
}

fn describe(command: &Command, path: &[&str], value: &Json) -> Unmodelled {
    let (engine, name) = (command.engine, path[0]);
    let is_unknown = !name.starts_with(ENVIRONMENT) && engine.flags.named(name).is_none();
    let what = format!("{} {} flag", engine.title, engine.version);
    let known = engine.flags.all().map(|flag| spell_name(&[flag.name()]));
    Unmodelled {
        setting: match typed(value).contains(MARK) {
            true => spell_name(path),
            false => spell(path, value, engine),
        },
        unknown: is_unknown.then(|| Error::unknown(&what, &spell_name(&[name]), known).to_string()),
        slow: (engine.flags.slow.get(&path.join(".")))
            .filter(|_| *value != false && typed(value) != "0")
            .map(String::as_str),
    }
}

impl Reading {
    /// The flags and variables that may affect speed, and that neither set a key nor are what we
    /// would launch this deployment with.
    pub fn unmodelled(&self) -> Result<Vec<Unmodelled>> {
        let (all_own, mut found) = (self.own_commands()?, Vec::new());
        for ((command, understood), own) in self.commands.iter().zip(&self.understood).zip(&all_own)
        {
            for (path, value) in command.arguments.leaves() {
                let is_own = |own: &Json| is_same(&typed(own), &typed(value));
                // What a script exports for one pool reaches the other too.
                let own = match path[0].starts_with(ENVIRONMENT) {
                    true => &all_own[..],
                    false => std::slice::from_ref(own),
                };
                if !understood.contains(path.join(".").as_str())
                    && !own
                        .iter()
                        .filter_map(|own| own.arguments.get(&path))
                        .any(is_own)
                    && affects_speed(&path, value, &command.engine.flags)
                {
                    let described = describe(command, &path, value);
                    if !found.contains(&described) {
                        found.push(described);
                    }
                }
            }
        }
        Ok(found)
    }

    /// What the prediction takes for granted and the commands do not ask for, each in a sentence.
    pub fn assumptions(&self) -> Vec<String> {
        let (traffic, mut notes) = (&self.question.traffic, Vec::new());
        for (command, worker) in self.commands.iter().zip(self.deployment.workers()) {
            let is_given = |path: &String| {
                command
                    .arguments
                    .at(path)
                    .is_some_and(|value| *value != false)
            };
            for assumption in &command.engine.flags.assumptions {
                if assumption.condition.holds(&Deployed { worker, traffic })
                    && !assumption.unless.iter().any(is_given)
                    && !notes.contains(&assumption.note)
                {
                    notes.push(assumption.note.clone());
                }
            }
        }
        notes
    }
}
