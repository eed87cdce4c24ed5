//! Reading files as people save them, and writing them whole or not at all.

#[cfg(test)]
pub mod fuzz;
mod number;
mod read;
mod sheet;
#[cfg(test)]
mod tests;
mod write;

pub use number::{parse_number, parse_whole};
pub use read::{decode_text, parse_toml, read_bytes, read_text};
pub use sheet::{Column, Record, Sheet, normal_name};
pub use write::{SavedFile, Staged, hold_writes, write_atomically};

/// The start of a user's text, short and plain enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 80;
    let mut shown: String = text
        .chars()
        .take(LONGEST)
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect();
    if text.chars().nth(LONGEST).is_some() {
        shown.push_str("...");
    }
    shown
}
