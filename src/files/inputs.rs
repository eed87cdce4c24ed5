//! The files that a scenario names: bytes that were handed over, or else those on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk;
use super::read::{inflate_text, too_large};
use crate::error::Result;

#[derive(Clone, Default)]
pub struct Inputs(BTreeMap<PathBuf, Arc<[u8]>>);

impl Inputs {
    pub fn insert(&mut self, path: PathBuf, bytes: Vec<u8>) {
        self.0.insert(path, bytes.into());
    }

    pub fn bytes(&self, path: &Path, most_bytes: u64) -> Result<Vec<u8>> {
        match self.0.get(path) {
            Some(bytes) if bytes.len() as u64 > most_bytes => Err(too_large(path, most_bytes)),
            Some(bytes) => Ok(bytes.to_vec()),
            None => disk::read_bytes(path, most_bytes),
        }
    }

    pub fn text(&self, path: &Path, most_bytes: u64) -> Result<String> {
        inflate_text(path, &self.bytes(path, most_bytes)?, most_bytes)
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.0.contains_key(path) || (disk::exists(path) && !disk::is_folder(path))
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.given_under(path).next().is_some() || disk::is_folder(path)
    }

    /// The files of a folder, at any depth.
    pub fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        match Vec::from_iter(self.given_under(folder).cloned()) {
            none if none.is_empty() => disk::list(folder),
            given => Ok(given),
        }
    }

    fn given_under(&self, folder: &Path) -> impl Iterator<Item = &PathBuf> {
        let paths = self.0.keys();
        paths.filter(move |path| path.starts_with(folder) && *path != folder)
    }
}
