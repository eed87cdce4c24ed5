//! Writing files whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::{NamedTempFile, TempPath};

use crate::error::{Error, Result};

static WRITES: Mutex<()> = Mutex::new(());

/// Held by whoever has temporary files out, so that Ctrl-C can wait until there are none.
pub fn hold_writes() -> MutexGuard<'static, ()> {
    WRITES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    // A device or pipe is written to, never replaced.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return std::fs::write(path, bytes).map_err(|cause| Error::unwritable(path, &cause));
    }
    let _writes = hold_writes();
    let behind_links = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    Staged::new(&behind_links, bytes, false)?.commit()
}

/// A file written in full beside its place. Dropping it leaves no trace.
pub struct Staged {
    temporary: TempPath,
    path: PathBuf,
}

impl Staged {
    pub fn new(path: &Path, bytes: &[u8], executable: bool) -> Result<Self> {
        let write = || {
            let mut file = temporary_beside(path, executable)?;
            file.as_file_mut().write_all(bytes)?;
            file.as_file().sync_all()?;
            Ok(file.into_temp_path())
        };
        Ok(Self {
            temporary: write().map_err(|cause| Error::unwritable(path, &cause))?,
            path: path.to_owned(),
        })
    }

    pub fn commit(self) -> Result<()> {
        self.temporary
            .persist(&self.path)
            .map_err(|failure| Error::unwritable(&self.path, &failure.error))
    }
}

fn temporary_beside(path: &Path, executable: bool) -> std::io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(
        if executable { 0o777 } else { 0o666 },
    ));
    builder.tempfile_in(path.parent().unwrap_or(Path::new(".")))
}
