//! The files that `--save` writes.

use std::path::{Path, PathBuf};

use super::rows::Entry;
use super::{Answer, Format, page};
use crate::error::Result;
use crate::files::SavedFile;
use crate::questions::Sweep;
use crate::scenario::Scenario;

/// Past this, a row's `launch` column still has its command.
const MAX_LAUNCH_FOLDERS: usize = 100;

impl Answer {
    /// The scenario, the rows, the report, and a launch folder for each of the top rows.
    pub fn saved_files(&self, scenario: &Scenario) -> Result<Vec<SavedFile>> {
        let rows = match self {
            Self::Fleet(_) => "schedule.csv",
            _ => "ranked.csv",
        };
        let documents = [
            self.source(scenario),
            (rows, self.render(scenario, Format::Csv, false)?),
            ("result.json", self.render(scenario, Format::Json, false)?),
            ("report.html", page::render(self, scenario)?),
        ];
        let documents = documents.map(|(name, text)| SavedFile {
            path: name.into(),
            text,
            executable: false,
        });
        let root = Path::new("launch");
        let launch = match self {
            Self::Estimate(only) => folders(ranks(root.into(), std::slice::from_ref(&**only))),
            Self::Recommendation(found) => folders(ranks(root.into(), &found.rows)),
            Self::Review(review) => {
                folders(ranks(root.into(), &review.changes)).and_then(|launch| {
                    Ok(super::review::files(review)?
                        .into_iter()
                        .chain(launch)
                        .collect())
                })
            }
            Self::Fleet(plan) => super::fleet::launch_folders(plan),
            Self::Sweep(sweep) => folders(cells(root, sweep)),
            Self::Plan(plan) => {
                let pools = plan
                    .cells
                    .iter()
                    .flat_map(|cell| &cell.alternatives.class_pools);
                let pools = pools.filter_map(|pool| {
                    Some((
                        root.join(format!("class-{}", pool.name)),
                        pool.best.as_ref().ok()?,
                    ))
                });
                folders(pools.chain(cells(root, plan)))
            }
        };
        Ok(documents.into_iter().chain(launch?).collect())
    }
}

fn ranks<E>(parent: PathBuf, entries: &[E]) -> impl Iterator<Item = (PathBuf, &E)> {
    let folders = (1..).map(move |rank| parent.join(format!("rank-{rank}")));
    folders.zip(entries)
}

fn cells<'a, E>(root: &'a Path, sweep: &'a Sweep<E>) -> impl Iterator<Item = (PathBuf, &'a E)> {
    (1..).zip(&sweep.cells).flat_map(|(number, cell)| {
        let parent = if sweep.axes.is_empty() {
            root.to_owned()
        } else {
            root.join(format!("cell-{number}"))
        };
        ranks(parent, &cell.rows)
    })
}

pub(super) fn folders<'a, E: Entry + 'a>(
    entries: impl Iterator<Item = (PathBuf, &'a E)>,
) -> Result<Vec<SavedFile>> {
    let mut files = Vec::new();
    for (folder, entry) in entries.take(MAX_LAUNCH_FOLDERS) {
        files.extend(entry.launch_files()?.into_iter().map(|file| SavedFile {
            path: folder.join(file.path),
            ..file
        }));
    }
    Ok(files)
}
