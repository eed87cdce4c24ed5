//! Finds and reads the user's tables. Nothing else in this folder opens a file.

use std::path::{Path, PathBuf};

use super::{Import, Importer, Tables, pack};
use crate::error::{Error, Result};
use crate::files::{Inputs, disk};
use crate::limits;

/// In a folder, a file that ends so must be a table. Any other is read only if it looks like one.
const TABLE_EXTENSIONS: [&str; 5] = ["csv", "tsv", "txt", "parquet", "pack"];
const OVERWRITTEN: &str = "is among the files to import; write the pack to another file";

impl Tables {
    /// The built-in tables under those at these paths.
    pub fn open(user_paths: &[PathBuf]) -> Result<Self> {
        Self::open_from(user_paths, false, &Inputs::default())
    }

    /// `as_given` leaves the faults of the user's tables in them.
    pub fn open_from(user_paths: &[PathBuf], as_given: bool, inputs: &Inputs) -> Result<Self> {
        if user_paths.is_empty() {
            return Self::under(Import::default());
        }
        Self::under(
            Importer::default()
                .keeping_faults(as_given)
                .read(user_paths, inputs, None)?,
        )
    }
}

impl Importer {
    /// Each path is a table, a pack or a folder of them. `out` is a pack that is being rebuilt,
    /// which a folder may still hold.
    pub fn read(
        mut self,
        paths: &[PathBuf],
        inputs: &Inputs,
        out: Option<&Path>,
    ) -> Result<Import> {
        let out = out.and_then(disk::real_path);
        let mut add = |path: &Path, must_be_table| {
            let bytes = inputs.bytes(path, limits::FILE_BYTES)?;
            if out.is_none() || out != disk::real_path(path) {
                self.add(path, &bytes, must_be_table)
            } else if bytes.is_empty() || bytes.starts_with(pack::MAGIC) {
                Ok(false)
            } else {
                Err(Error::in_file(path, OVERWRITTEN))
            }
        };
        for path in paths {
            let (mut found, mut fault) = (false, OVERWRITTEN);
            if inputs.is_folder(path) {
                fault = "holds no kernel table";
                for file in inputs.list(path)? {
                    let ending = file.extension().unwrap_or_default();
                    let ends_so = |known: &&str| ending.eq_ignore_ascii_case(known);
                    found |= add(&file, TABLE_EXTENSIONS.iter().any(ends_so))?;
                }
            } else {
                found = add(path, true)?;
            }
            if !found {
                return Err(Error::in_file(path, fault));
            }
        }
        let names = Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
        self.finish()?.into_usable(&names.join(", "))
    }
}
