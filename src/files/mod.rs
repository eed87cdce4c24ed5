//! Reading files as people save them, and writing them whole or not at all.

mod date;
#[cfg_attr(not(feature = "fs"), path = "no_disk.rs")]
pub mod disk;
#[cfg(test)]
pub mod fuzz;
mod inputs;
mod number;
mod read;
mod sheet;
#[cfg(test)]
mod tests;
#[cfg(feature = "fs")]
mod write;

pub use crate::error::excerpt;
pub use date::parse_date_time;
pub use disk::read_bytes;
pub use inputs::Inputs;
pub use number::{could_be_thousands, parse_number, parse_whole};
pub use read::{decode_text, parse_toml, read_text};
pub use sheet::{Column, Record, Sheet, normal_name};
#[cfg(feature = "fs")]
pub use write::{Staged, hold_writes, write_atomically};

/// In any letter case.
pub fn has_extension(path: &std::path::Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// A file that `--save` writes.
pub struct SavedFile {
    /// Relative to the folder.
    pub path: std::path::PathBuf,
    pub text: String,
    pub executable: bool,
}
