//! Fills in lines of shell text.

use std::fmt::Display;

/// The values that a script of our own names.
#[derive(Default)]
pub struct Facts {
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
}

/// Templates are all built in, and tests fill in every line of them.
fn lookup<'a, T>(known: &'a [(&'static str, T)], name: &str) -> &'a T {
    match known.iter().find(|(known, _)| *known == name) {
        Some((_, value)) => value,
        None => panic!("a launch template names `{name}`, which is not a fact"),
    }
}
