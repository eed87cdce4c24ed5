//! Commands and files that start exactly what was predicted.

use crate::error::Result;
use crate::predict::Estimate;
use crate::report::SavedFile;

/// The plain command of one worker.
pub fn command(_estimate: &Estimate) -> String {
    unimplemented!()
}

/// The contents of one row's launch folder.
pub fn files(_estimate: &Estimate) -> Result<Vec<SavedFile>> {
    unimplemented!()
}
