//! The built-in models, one file each in `models/`.

use include_dir::{Dir, File, include_dir};

use super::document::Document;
use super::{Checkpoint, Model};
use crate::error::{Error, Result};
use crate::files::excerpt;

static FILES: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/models");

pub struct Entry {
    pub aliases: Vec<String>,
    /// Without the draft layer.
    pub published_parameters: Option<f64>,
    /// May hold several of one weight type: revisions or fine-tunes of the same shape.
    pub checkpoints: Vec<Checkpoint>,
    shape: Model,
}

pub fn entries() -> Result<Vec<Entry>> {
    FILES.files().map(Entry::read).collect()
}

/// The model that answers to `name`, in any letter case.
pub fn find(name: &str) -> Result<Option<Model>> {
    // Every name ends a quoted string in its file, so the other files need no parsing.
    let ending = format!("{}\"", name.to_ascii_lowercase());
    let mentions =
        |file: &&'static File<'static>| text(file).to_ascii_lowercase().contains(&ending);
    for file in FILES.files().filter(mentions) {
        if let Some(model) = Entry::read(file)?.asked_as(name) {
            return Ok(Some(model));
        }
    }
    Ok(None)
}

/// Names the nearest entry. Owners are left out of the comparison, as users often get them wrong.
pub(super) fn unknown(name: &str) -> Error {
    let entries = match entries() {
        Ok(entries) => entries,
        Err(error) => return error,
    };
    let ids = entries.iter().flat_map(Entry::names);
    let wanted = excerpt(short_name(name)).to_lowercase();
    let likeness = |id: &&str| {
        let short = short_name(id).to_lowercase();
        let completes = f64::from(u8::from(short.starts_with(&wanted)));
        completes + strsim::normalized_damerau_levenshtein(&wanted, &short)
    };
    let nearest = ids.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    Error::unknown("model", name, nearest)
}

fn text(file: &'static File<'static>) -> &'static str {
    std::str::from_utf8(file.contents()).expect("the catalogue is UTF-8")
}

fn short_name(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

fn answers_to(id: &str, name: &str) -> bool {
    id.eq_ignore_ascii_case(name) || short_name(id).eq_ignore_ascii_case(name)
}

impl Entry {
    fn read(file: &'static File<'static>) -> Result<Self> {
        let (document, shape, checkpoints) = Document::read(file.path(), text(file))?;
        let draft = shape.draft_parameters() * f64::from(document.published_with_draft);
        Ok(Self {
            aliases: document.aliases,
            published_parameters: document.published_parameters.map(|all| all - draft),
            checkpoints,
            shape,
        })
    }

    pub fn model(&self) -> Model {
        self.shape
            .clone()
            .with_checkpoints(self.checkpoints.clone())
    }

    fn own_names(&self) -> impl Iterator<Item = &str> {
        let aliases = self.aliases.iter().map(String::as_str);
        aliases.chain([self.shape.name.as_str()])
    }

    /// Its checkpoints' ids, its aliases and its Hub id.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let ids = self.checkpoints.iter().map(|known| known.id.as_str());
        ids.chain(self.own_names())
    }

    fn asked_as(mut self, name: &str) -> Option<Model> {
        if self.own_names().any(|own| answers_to(own, name)) {
            return Some(self.model());
        }
        let is_asked = |checkpoint: &Checkpoint| answers_to(&checkpoint.id, name);
        let index = self.checkpoints.iter().position(is_asked)?;
        let asked = &self.checkpoints[index];
        // The entry's name and this weight type would find another checkpoint.
        let earlier = &self.checkpoints[..index];
        if earlier.iter().any(|other| other.weights == asked.weights) {
            self.shape.name = asked.id.clone();
        }
        self.checkpoints[..=index].rotate_right(1);
        Some(self.model())
    }
}
