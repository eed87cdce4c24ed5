//! Writes a `--save` folder. A manifest tells the product's own files from everyone else's.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::files::{self, SavedFile, Staged};
use crate::limits;

const MANIFEST: &str = ".inferplan-files.toml";
const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    format: u32,
    files: Vec<Entry>,
}

/// A file is the product's only while it holds what the product wrote.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    path: PathBuf,
    fingerprint: String,
}

impl Entry {
    fn new(path: &Path, bytes: &[u8]) -> Self {
        // FNV-1a, which unlike the standard hasher is the same in every build.
        let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
        });
        Self {
            path: path.to_owned(),
            fingerprint: format!("{hash:016x}"),
        }
    }

    /// What lies at `path` now, if it is a plain file that is reached through no link.
    fn found(folder: &Path, path: &Path) -> Option<Self> {
        let whole = folder.join(path);
        let inside = path
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let plain =
            inside && obstacle(folder, path).is_none() && whole.symlink_metadata().ok()?.is_file();
        Some(Self::new(path, &plain.then(|| std::fs::read(whole).ok())??))
    }
}

impl Manifest {
    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        match path.symlink_metadata() {
            Ok(found) if found.is_file() => files::parse_toml(
                &path,
                &files::read_text(&path, limits::DOCUMENT_BYTES)?,
                FORMAT,
            ),
            Ok(_) => Err(in_the_way(&path)),
            Err(_) => Ok(Self::default()),
        }
    }

    fn stage(folder: &Path, files: Vec<Entry>) -> Result<Staged> {
        let text = toml::to_string(&Self {
            format: FORMAT,
            files,
        });
        let text = text.map_err(|cause| Error::Failed(cause.to_string()))?;
        Staged::new(&folder.join(MANIFEST), text.as_bytes(), false)
    }
}

pub fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|cause| Error::Failed(format!("no current folder: {cause}")))
}

/// Refuses before a long search what would be refused after it.
pub fn check_folder(folder: &Path) -> Result<()> {
    match folder.metadata() {
        Ok(found) if found.is_dir() => Manifest::read(folder).map(drop),
        Ok(_) => Err(Error::in_file(folder, "is not a folder")),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(Error::unwritable(folder, &cause)),
    }
}

/// Writes every file or none, then removes those of an earlier save that this one has no use for.
pub fn write(folder: &Path, saved: &[SavedFile]) -> Result<()> {
    let _writes = files::hold_writes();
    let old = Manifest::read(folder)?.files;
    let new = Vec::from_iter(
        saved
            .iter()
            .map(|file| Entry::new(&file.path, file.text.as_bytes())),
    );
    for entry in &new {
        let path = folder.join(&entry.path);
        if let Some(obstacle) = obstacle(folder, &entry.path) {
            return Err(in_the_way(&obstacle));
        }
        let ours = |found: Entry| old.contains(&found);
        if path.symlink_metadata().is_ok() && !Entry::found(folder, &entry.path).is_some_and(ours) {
            return Err(in_the_way(&path));
        }
    }
    let mut made = Vec::new();
    let staged = stage(folder, saved, [old.as_slice(), &new].concat(), &mut made);
    let staged = staged.and_then(|staged| Ok((staged, Manifest::stage(folder, new.clone())?)));
    let (staged, manifest) =
        staged.inspect_err(|_| remove_empty(made.iter().rev().map(PathBuf::as_path)))?;
    staged.into_iter().try_for_each(Staged::commit)?;
    let is_stale = |entry: &&Entry| {
        new.iter().all(|kept| kept.path != entry.path)
            && Entry::found(folder, &entry.path).as_ref() == Some(entry)
    };
    for entry in old.iter().filter(is_stale) {
        let path = folder.join(&entry.path);
        std::fs::remove_file(&path).map_err(|cause| Error::unwritable(&path, &cause))?;
        remove_empty(
            path.ancestors()
                .take(entry.path.components().count())
                .skip(1),
        );
    }
    manifest.commit()
}

/// A manifest of both the old and the new files goes first, so a crash leaves no file unlisted.
fn stage(
    folder: &Path,
    saved: &[SavedFile],
    both: Vec<Entry>,
    made: &mut Vec<PathBuf>,
) -> Result<Vec<Staged>> {
    make_folders(folder, made)?;
    let mut staged = vec![Manifest::stage(folder, both)?];
    for file in saved {
        let path = folder.join(&file.path);
        make_folders(path.parent().unwrap_or(folder), made)?;
        staged.push(Staged::new(&path, file.text.as_bytes(), file.executable)?);
    }
    Ok(staged)
}

fn make_folders(folder: &Path, made: &mut Vec<PathBuf>) -> Result<()> {
    let absent = Vec::from_iter(folder.ancestors().take_while(|folder| !folder.exists()));
    made.extend(absent.into_iter().rev().map(Path::to_owned));
    std::fs::create_dir_all(folder).map_err(|cause| Error::unwritable(folder, &cause))
}

fn remove_empty<'a>(folders: impl Iterator<Item = &'a Path>) {
    for folder in folders {
        // Fails on a folder that still holds something, which is then kept.
        let _ = std::fs::remove_dir(folder);
    }
}

/// A link or file where one of `path`'s folders should be.
fn obstacle(folder: &Path, path: &Path) -> Option<PathBuf> {
    let parents = path
        .ancestors()
        .skip(1)
        .filter(|parent| *parent != Path::new(""));
    let mut parents = parents.map(|parent| folder.join(parent));
    parents.find(|parent| parent.symlink_metadata().is_ok_and(|found| !found.is_dir()))
}

fn in_the_way(path: &Path) -> Error {
    Error::in_file(
        path,
        "was not written by inferplan, or has been changed since, so nothing was saved; \
         move it, or save to another folder",
    )
}
