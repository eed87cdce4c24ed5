//! Every read of the file system.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::read::too_large;
use crate::error::{Error, Result};

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::in_file(path, format!("cannot be read: {cause}"))
}

/// A file above `most_bytes` is refused, as is a pipe or device that runs past it.
pub fn read_bytes(path: &Path, most_bytes: u64) -> Result<Vec<u8>> {
    let unreadable = |cause| unreadable(path, cause);
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    if size > most_bytes {
        return Err(too_large(path, most_bytes));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    let mut allowed = file.take(most_bytes);
    allowed.read_to_end(&mut bytes).map_err(unreadable)?;
    if allowed.into_inner().read(&mut [0]).map_err(unreadable)? > 0 {
        return Err(too_large(path, most_bytes));
    }
    Ok(bytes)
}

/// The whole path with its links followed, if there is anything at it.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

pub fn exists(path: &Path) -> bool {
    path.exists()
}

pub fn is_folder(path: &Path) -> bool {
    path.is_dir()
}

/// The files at any depth, by name, but for hidden ones.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = walkdir::WalkDir::new(folder).follow_links(true);
    let mut files = Vec::new();
    for entry in walk.sort_by_file_name().into_iter().filter_entry(is_shown) {
        let path = entry
            .map_err(|cause| unreadable(folder, cause))?
            .into_path();
        files.extend(path.is_file().then_some(path));
    }
    Ok(files)
}
