//! Fills in lines of shell text.

use std::fmt::Display;

/// One shell word that stays text whatever it holds.
pub fn quote(text: &str) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let text = text.replace('\0', "");
    quoter.quote(&text).unwrap_or_default().into_owned()
}

/// Replaces each `{{name}}` in one pass, so that a value is never itself read as a template.
/// Values are shell text: one that comes from the user goes through [`quote`] first.
pub fn fill(template: &str, values: &[(&str, &dyn Display)]) -> String {
    let mut pieces = template.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once("}}").unwrap_or((piece, ""));
        let found = values.iter().find(|(known, _)| *known == name);
        let (_, value) = found.expect("templates are built in, and tests fill in each");
        filled += &format!("{value}{rest}");
    }
    filled
}
