//! Reading files as people save them, and writing them whole or not at all.

#[cfg(test)]
pub mod fuzz;
mod number;
mod read;
mod sheet;
#[cfg(test)]
mod tests;
mod write;

pub use crate::error::excerpt;
pub use number::{parse_number, parse_whole};
pub use read::{decode_text, parse_toml, read_bytes, read_text};
pub use sheet::{Column, Record, Sheet, normal_name};
pub use write::{SavedFile, Staged, hold_writes, write_atomically};
