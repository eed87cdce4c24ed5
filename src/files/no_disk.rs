//! Without the `fs` feature, the file system is empty.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub fn read_bytes(path: &Path, _: u64) -> Result<Vec<u8>> {
    let cause = "was not given to the planner, and this build reads no files (the `fs` feature)";
    Err(Error::in_file(path, cause))
}

pub fn real_path(_: &Path) -> Option<PathBuf> {
    None
}

pub fn exists(_: &Path) -> bool {
    false
}

pub fn is_folder(_: &Path) -> bool {
    false
}

pub fn list(_: &Path) -> Result<Vec<PathBuf>> {
    Ok(Vec::new())
}
