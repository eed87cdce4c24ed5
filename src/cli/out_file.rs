//! A file that a flag names for output. It replaces only a file of its own format, unless forced.

use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::error::{Error, Result};
use crate::files::{self, Sheet};
use crate::limits;
use crate::ranges::{Calibration, Ranges};
use crate::tables::PACK_MAGIC;

#[derive(Clone, Copy)]
pub enum Contents {
    Calibration,
    Pack,
    Predictions,
    Ranges,
}

impl Contents {
    fn name(self) -> &'static str {
        match self {
            Self::Calibration => "a calibration that this inferplan reads",
            Self::Pack => "a pack of kernel tables",
            Self::Predictions => "a CSV file of predictions",
            Self::Ranges => "a file of error ranges",
        }
    }

    /// A file that cannot be read is of no known format.
    fn are_in(self, path: &Path) -> bool {
        const PREDICTED: &str = "predicted_share_measured";
        match self {
            Self::Calibration => Calibration::read(path, &Default::default()).is_ok(),
            Self::Pack => {
                let mut start = [0; PACK_MAGIC.len()];
                let read =
                    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
                read.is_ok() && start == PACK_MAGIC
            }
            Self::Predictions => Sheet::read(path, &[PREDICTED])
                .is_ok_and(|sheet| sheet.columns().any(|(name, _)| name == PREDICTED)),
            Self::Ranges => files::read_text(path, limits::DOCUMENT_BYTES)
                .is_ok_and(|text| toml::from_str::<Ranges>(&text).is_ok()),
        }
    }
}

pub struct OutFile<'a> {
    pub path: &'a Path,
    contents: Contents,
    force: bool,
}

impl<'a> OutFile<'a> {
    /// Refuses before the slow work what would be refused after it.
    pub fn new(path: &'a Path, contents: Contents, force: bool) -> Result<Self> {
        let file = Self {
            path,
            contents,
            force,
        };
        file.check().map(|()| file)
    }

    /// Checks again, as a file may have appeared in the meantime.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.check()?;
        files::write_atomically(self.path, bytes)
    }

    fn check(&self) -> Result<()> {
        let path = self.path;
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        match path.metadata() {
            Ok(found) if found.is_dir() => Err(Error::in_file(path, "is a folder, not a file")),
            Ok(found) if !found.is_file() || found.len() == 0 => Ok(()),
            Ok(_) if self.force || self.contents.are_in(path) => Ok(()),
            Ok(_) => Err(Error::in_file(
                path,
                format!(
                    "exists and is not {}; write to another file, or give --force to replace it",
                    self.contents.name()
                ),
            )),
            Err(cause)
                if cause.kind() == ErrorKind::NotFound && folder.is_none_or(Path::is_dir) =>
            {
                Ok(())
            }
            Err(cause) => Err(Error::unwritable(path, &cause)),
        }
    }
}
