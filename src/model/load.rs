//! Finds a model by whatever `--model` was given.

use std::path::Path;

use super::config::{self, CONFIG, QUANT_CONFIG, Source};
use super::{Model, catalogue, hub};
use crate::error::{Error, Result};
use crate::{files, limits};

const HUB_PAGE: &str = "https://huggingface.co/";

impl Model {
    /// By catalogue name or checkpoint id, else by path, else by Hub id.
    pub fn load(name: &str) -> Result<Self> {
        let name = name.trim();
        let name = name.strip_prefix(HUB_PAGE).unwrap_or(name);
        if let Some(model) = catalogue::find(name)? {
            return Ok(model);
        }
        let path = Path::new(name);
        let mut model = if path.is_dir() {
            from_file(&path.join(CONFIG))?
        } else if path.exists() || looks_like_a_path(name) {
            from_file(path)?
        } else if hub::is_id(name) {
            from_hub(name)?
        } else {
            return Err(Error::input(format!(
                "{}. A model outside the catalogue needs its path or its Hub id, owner/name",
                catalogue::unknown(name)
            )));
        };
        model.name = name.to_owned();
        Ok(model)
    }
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

fn from_file(path: &Path) -> Result<Model> {
    let file = source(path, path.display().to_string())?;
    if !has_ending(&file.place, ".json") && !file.text.trim_start().starts_with('{') {
        return Model::from_toml(path, &file.text);
    }
    let whole = std::path::absolute(path).map_err(|cause| Error::in_file(path, cause))?;
    let folder = whole.parent().unwrap_or(&whole).display().to_string();
    from_config(&folder, path, &file)
}

fn from_hub(id: &str) -> Result<Model> {
    let path = hub::fetch(id).map_err(|cause| {
        let unknown = catalogue::unknown(id);
        Error::input(format!("{unknown}. As a Hub id, {cause}"))
    })?;
    from_config(id, &path, &source(&path, format!("{id}/{CONFIG}"))?)
}

/// `x_config.json` goes with `x_hf_quant_config.json`, as `config.json` does without the `x_`.
fn from_config(id: &str, path: &Path, file: &Source) -> Result<Model> {
    let beside = |name: &str| Some(format!("{}{QUANT_CONFIG}", name.strip_suffix(CONFIG)?));
    let quant_path = path.to_str().and_then(beside);
    let quant_config = quant_path
        .filter(|path| Path::new(path).exists())
        .zip(beside(&file.place))
        .map(|(path, place)| source(Path::new(&path), place))
        .transpose()?;
    config::read(id, file, quant_config.as_ref())
}

fn source(path: &Path, place: String) -> Result<Source> {
    let text = files::read_text(path, limits::DOCUMENT_BYTES)?;
    Ok(Source { place, text })
}
