//! Finds a model by whatever `--model` was given.

use std::path::{Path, PathBuf};

use super::config::{self, CONFIG, INDEX, QUANT_CONFIG, Source};
#[cfg(feature = "hub")]
use super::hub::{fetch, fetch_index};
use super::{Model, catalogue};
use crate::error::{Error, Result};
use crate::files::{self, Inputs};
use crate::limits;

const HUB_PAGE: &str = "https://huggingface.co/";

impl Model {
    pub fn load(name: &str) -> Result<Self> {
        Self::load_from(name, &Inputs::default())
    }

    /// By catalogue name or checkpoint id, else by path, else by Hub id.
    pub fn load_from(name: &str, inputs: &Inputs) -> Result<Self> {
        Self::load_like(name, None, inputs)
    }

    /// As [`Self::load_from`]. With `like`, a config is read as that family whatever its own.
    pub fn load_like(name: &str, like: Option<&str>, inputs: &Inputs) -> Result<Self> {
        let name = bare(name);
        if let Some(model) = catalogue::find(name)? {
            return like.map_or(Ok(model), |_| Err(needs_no_like(name)));
        }
        let path = Path::new(name);
        let mut model = if inputs.is_folder(path) {
            from_file(&path.join(CONFIG), like, inputs)?
        } else if inputs.is_file(path) || looks_like_a_path(name) {
            from_file(path, like, inputs)?
        } else if let Err(refusal) = config::refusal_of(name) {
            return Err(refusal);
        } else if is_hub_id(name) {
            from_hub(name, like)?
        } else {
            return Err(Error::input(format!(
                "{}. A model outside the catalogue needs its path or its Hub id, owner/name",
                catalogue::unknown(name)
            )));
        };
        model.name = name.to_owned();
        Ok(model)
    }

    /// Drafting with the EAGLE3 checkpoint of this path or Hub id.
    pub fn with_drafter(self, name: &str, inputs: &Inputs) -> Result<Self> {
        let name = bare(name);
        if self.drafter.as_ref().is_some_and(|own| own.id == name) {
            return Ok(self);
        }
        let path = Path::new(name);
        let (id, config) = if inputs.is_folder(path) {
            let path = path.join(CONFIG);
            (folder_of(&path), read_file(&path, inputs)?)
        } else if inputs.is_file(path) || looks_like_a_path(name) || !is_hub_id(name) {
            (folder_of(path), read_file(path, inputs)?)
        } else {
            let unfetched = |cause| Error::input(format!("as a Hub id, {cause}")).at(name);
            let (config, _) = fetch(name).map_err(unfetched)?;
            (name.to_owned(), source(&path.join(CONFIG), &config)?)
        };
        config::eagle3::attach(self, &id, name, &config)
    }
}

fn bare(name: &str) -> &str {
    name.trim().strip_prefix(HUB_PAGE).unwrap_or(name.trim())
}

fn looks_like_a_path(name: &str) -> bool {
    has_ending(name, ".json")
        || has_ending(name, ".toml")
        || name.starts_with(['/', '.', '~'])
        || name.contains('\\')
        || name.matches('/').count() > 1
}

fn has_ending(name: &str, ending: &str) -> bool {
    name.to_lowercase().ends_with(ending)
}

/// Whether `name` has the form `owner/model`.
fn is_hub_id(name: &str) -> bool {
    const LONGEST: usize = 96;
    let is_word = |word: &str| {
        word.len() <= LONGEST
            && word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && (word.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    name.split_once('/')
        .is_some_and(|(owner, model)| is_word(owner) && is_word(model))
}

fn from_file(path: &Path, like: Option<&str>, inputs: &Inputs) -> Result<Model> {
    let read = |path: &Path| read_file(path, inputs);
    let file = read(path)?;
    if !has_ending(&file.place, ".json") && !file.text.trim_start().starts_with('{') {
        return match like {
            None => Model::from_toml(path, &file.text),
            Some(_) => Err(needs_no_like(&file.place)),
        };
    }
    // `x_config.json` goes with `x_hf_quant_config.json`, as `config.json` does without the `x_`.
    let stem = file.place.strip_suffix(CONFIG);
    let beside = |name| {
        let path = stem.map(|stem| PathBuf::from(format!("{stem}{name}")));
        path.filter(|path| inputs.is_file(path))
    };
    let quant_config = beside(QUANT_CONFIG).map(|path| read(&path)).transpose()?;
    let index = || {
        let read = |path: PathBuf| source(&path, &inputs.bytes(&path, limits::INDEX_BYTES)?);
        beside(INDEX).map(read).transpose()
    };
    from_configs(
        &folder_of(path),
        (&file, quant_config.as_ref()),
        like,
        index,
    )
}

/// The safetensors index is large, so it is read only to check a model that is read as another.
fn from_configs(
    id: &str,
    (config, quant_config): (&Source, Option<&Source>),
    like: Option<&str>,
    index: impl FnOnce() -> Result<Option<Source>>,
) -> Result<Model> {
    let Some(like) = like else {
        return config::read(id, config, quant_config);
    };
    let mut model = config::like::read(id, config, quant_config, like)?;
    if model.like.is_some()
        && let Some(index) = index()?
    {
        let checked = model.check_against_index(&index.text);
        checked.map_err(|error| error.at(&index.place))?;
    }
    Ok(model)
}

fn needs_no_like(name: &str) -> Error {
    let name = files::excerpt(name);
    Error::input(format!(
        "`like` reads a config.json, but `{name}` is already described; leave it out"
    ))
}

fn read_file(path: &Path, inputs: &Inputs) -> Result<Source> {
    source(path, &inputs.bytes(path, limits::DOCUMENT_BYTES)?)
}

/// Launch files run elsewhere, so they need the whole path of a checkpoint on disk.
fn folder_of(path: &Path) -> String {
    let on_disk = files::disk::exists(path);
    let absolute = std::path::absolute(path).ok().filter(|_| on_disk);
    let folder = absolute.as_deref().unwrap_or(path).parent();
    let folder = folder.filter(|folder| *folder != "");
    folder.unwrap_or(Path::new(".")).display().to_string()
}

fn from_hub(id: &str, like: Option<&str>) -> Result<Model> {
    let (config, quant_config) = fetch(id).map_err(|cause| {
        let unknown = catalogue::unknown(id);
        Error::input(format!("{unknown}. As a Hub id, {cause}"))
    })?;
    let read = |name, bytes: Vec<u8>| source(&Path::new(id).join(name), &bytes);
    let config = read(CONFIG, config)?;
    let quant_config = quant_config.map(|bytes| read(QUANT_CONFIG, bytes));
    let index = || fetch_index(id).map(|bytes| read(INDEX, bytes)).transpose();
    from_configs(
        id,
        (&config, quant_config.transpose()?.as_ref()),
        like,
        index,
    )
}

#[cfg(not(feature = "hub"))]
fn fetch(_: &str) -> std::result::Result<(Vec<u8>, Option<Vec<u8>>), &str> {
    Err("it cannot be fetched: this build has no Hub client (the `hub` feature)")
}

#[cfg(not(feature = "hub"))]
fn fetch_index(_: &str) -> Option<Vec<u8>> {
    None
}

fn source(path: &Path, bytes: &[u8]) -> Result<Source> {
    let (place, text) = (path.display().to_string(), files::decode_text(path, bytes)?);
    Ok(Source { place, text })
}
