//! The deployment for the platforms that run engines on Kubernetes.

mod dynamo;
mod llm_d;

use serde_json::Value;

use super::facts::PoolLaunch;
use super::{heading, saved, unwritable};
use crate::error::Result;
use crate::files::SavedFile;
use crate::predict::Estimate;
use crate::text::clean;

/// The files of each platform that can serve the deployment.
pub fn files(estimate: &Estimate, plans: &[PoolLaunch]) -> Result<Vec<SavedFile>> {
    let mut files = Vec::from_iter(dynamo::file(estimate, plans)?);
    files.extend(llm_d::files(estimate, plans)?);
    Ok(files)
}

fn yaml(name: &str, estimate: &Estimate, notes: &[String], all: &[Value]) -> Result<SavedFile> {
    let notes = String::from_iter(notes.iter().map(|note| format!("# {}\n", clean(note))));
    let documents = serde_saphyr::to_string_multiple(all).map_err(unwritable)?;
    Ok(saved(name, heading(estimate) + &notes + &documents))
}
