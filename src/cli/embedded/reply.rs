//! A call's answer, kept so that it can be given in any form.

use std::path::Path;

use crate::cli::findings::Findings;
use crate::cli::{review, save};
use crate::error::Result;
use crate::files::SavedFile;
use crate::report::{Answer, Format, render_page};
use crate::scenario::Scenario;

pub struct Reply {
    pub(super) found: Found,
    /// What the command would print to standard error.
    pub warnings: Vec<String>,
}

pub(super) enum Found {
    Answer(Answer, Box<Scenario>),
    Findings(Findings),
}

impl Reply {
    /// `format` is a value of `--format`.
    pub fn render(&self, format: &str) -> Result<String> {
        let format: Format = format.parse()?;
        match &self.found {
            Found::Answer(answer, scenario) => answer.render(scenario, format, false),
            Found::Findings(findings) => findings.render(format),
        }
    }

    /// The HTML report, if the command has one.
    pub fn page(&self) -> Result<Option<String>> {
        match &self.found {
            Found::Answer(answer, scenario) => render_page(answer, scenario).map(Some),
            Found::Findings(_) => Ok(None),
        }
    }

    /// What `estimate --check` fails for.
    pub fn shortfall(&self) -> Option<String> {
        match &self.found {
            Found::Answer(answer, _) => answer.shortfall(),
            Found::Findings(_) => None,
        }
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        save::check_folder(folder)?;
        let files = match &self.found {
            Found::Answer(answer, scenario) => {
                answer.saved_files(&review::as_saved(answer, scenario, folder)?)?
            }
            Found::Findings(findings) => {
                let file = |name: &str, format| -> Result<SavedFile> {
                    Ok(SavedFile {
                        path: name.into(),
                        text: findings.render(format)?,
                        executable: false,
                    })
                };
                vec![
                    file("rows.csv", Format::Csv)?,
                    file("result.json", Format::Json)?,
                ]
            }
        };
        save::write(folder, &files)
    }
}
