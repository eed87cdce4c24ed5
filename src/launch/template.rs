//! Fills in lines of shell text.

use std::fmt::Display;

use serde_json::Value;

use crate::engine::{Line, Process};

/// The conditions and values that a template may name.
#[derive(Default)]
pub struct Facts {
    conditions: Vec<(&'static str, bool)>,
    /// Each is already shell text.
    values: Vec<(&'static str, String)>,
}

/// One shell word that stays text whatever it holds.
pub fn quote(text: &str) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let text = text.replace('\0', "");
    quoter.quote(&text).unwrap_or_default().into_owned()
}

impl Facts {
    pub fn new(conditions: &[(&'static str, bool)]) -> Self {
        Self {
            conditions: conditions.to_vec(),
            values: Vec::new(),
        }
    }

    /// A value that comes from the user.
    pub fn text(&mut self, name: &'static str, text: &str) {
        self.shell(name, quote(text));
    }

    /// A number, or shell text of our own.
    pub fn shell(&mut self, name: &'static str, value: impl Display) {
        self.values.push((name, value.to_string()));
    }

    /// In one pass, so that a value is never itself read as a template.
    pub fn fill(&self, template: &str) -> String {
        let mut pieces = template.split("{{");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once("}}").unwrap_or((piece, ""));
            filled += lookup(&self.values, name).as_str();
            filled += rest;
        }
        filled
    }

    /// Those whose conditions hold, filled in.
    pub fn lines(&self, lines: &[Line]) -> Vec<String> {
        let holds = |word: &str| match word.strip_prefix('!') {
            Some(name) => !lookup(&self.conditions, name),
            None => *lookup(&self.conditions, word),
        };
        let chosen = lines
            .iter()
            .filter(|line| line.conditions.split_whitespace().all(holds));
        chosen.map(|line| self.fill(&line.add)).collect()
    }

    /// Statements that end by becoming the process, with `extra` flags.
    pub fn statements(&self, process: &Process, extra: Option<&str>, indent: &str) -> String {
        let mut command = self.lines(&process.command);
        command.extend(extra.map(str::to_owned));
        let mut statements = self.lines(&process.before);
        statements.push(format!(
            "exec {}",
            command.join(&format!(" \\\n{indent}  "))
        ));
        format!("{indent}{}\n", statements.join(&format!("\n{indent}")))
    }

    /// Lines of a dotted key and a value, as a tree. Null if there are none.
    pub fn tree(&self, lines: &[Line]) -> Value {
        let mut tree = Value::Null;
        for line in self.lines(lines) {
            if let Some([key, value]) = shlex::split(&line).as_deref() {
                let leaf = key.split('.').fold(&mut tree, |node, name| &mut node[name]);
                *leaf = serde_json::from_str(value).unwrap_or_else(|_| value.as_str().into());
            }
        }
        tree
    }
}

/// Templates are all built in, and tests fill in every line of them.
fn lookup<'a, T>(known: &'a [(&'static str, T)], name: &str) -> &'a T {
    match known.iter().find(|(known, _)| *known == name) {
        Some((_, value)) => value,
        None => panic!("a launch template names `{name}`, which is not a fact"),
    }
}
