//! The architectures that are modelled, from `data/architectures.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::fields::{Fields, Object};
use super::vision::Tower;
use crate::error::{Error, Result};
use crate::files::{self, excerpt};
use crate::model::{ExpertActivation, ExpertRouting, ImageScaling, ParsersByEngine, Part, QkNorm};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Family {
    pub architectures: Vec<String>,
    model_types: Vec<String>,
    #[serde(default)]
    pub attention: AttentionKind,
    #[serde(default)]
    pub qk_norm: QkNorm,
    #[serde(default)]
    pub sinks: bool,
    #[serde(default)]
    pub routing: ExpertRouting,
    pub activation: Option<ExpertActivation>,
    pub window: Option<Window>,
    pub experts: Option<ExpertKeys>,
    /// The key that counts multi-token prediction layers.
    pub draft: Option<String>,
    /// Each MTP layer is windowed attention and a dense MLP, and drafts one token of a step.
    #[serde(default)]
    pub stacked_draft: bool,
    pub vision: Option<Tower>,
    /// Without it, the family is planned for text alone.
    pub images: Option<ImageScaling>,
    /// Further spellings, for the layers with full attention and for those with a window.
    #[serde(default)]
    pub full_spellings: BTreeMap<String, String>,
    #[serde(default)]
    pub window_spellings: BTreeMap<String, String>,
    /// Keys of its configs that only repeat others, or change neither speed nor memory.
    #[serde(default)]
    pub harmless_keys: Vec<String>,
    /// Sizes of parts that no block describes, which must be absent or 0.
    #[serde(default)]
    pub unmodelled: Vec<String>,
    #[serde(default)]
    pub defaults: Object,
    /// Usual keys, with what the family's configs call them.
    #[serde(default)]
    pub spellings: BTreeMap<String, String>,
    /// Pieces of usual module names, with what the family's checkpoints have in their place.
    #[serde(default)]
    modules: Vec<(String, String)>,
    /// Parts that stay in BF16 although no quantisation config excludes them.
    #[serde(default)]
    pub never_quantised: Vec<Part>,
    /// The members so named need code from their checkpoint.
    #[serde(default)]
    remote_code: Vec<String>,
    /// The first that fits applies.
    #[serde(default)]
    parsers: Vec<ParserChoice>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ParserChoice {
    /// Fits every member if left out.
    named: Option<Vec<String>>,
    set: String,
}

/// An architecture that is known, and cannot be planned.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refused {
    name: String,
    architectures: Vec<String>,
    model_types: Vec<String>,
    reason: String,
}

impl Refused {
    fn error(&self) -> Error {
        Error::input(format!("{} is not planned: {}", self.name, self.reason))
    }
}

/// The refusal of the model that has this Hub id, with or without its owner.
pub fn refusal_of(name: &str) -> Result<()> {
    let short = |id: &str| id.rsplit('/').next().unwrap_or(id).to_lowercase();
    let all = Document::read()?.refused;
    let found = all.iter().find(|one| short(&one.name) == short(name));
    found.map_or(Ok(()), |refused| Err(refused.error()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "format")]
    _format: u32,
    base_models: Vec<String>,
    harmless_keys: Vec<String>,
    families: Vec<Family>,
    refused: Vec<Refused>,
    parser_sets: BTreeMap<String, ParsersByEngine>,
}

impl Document {
    fn read() -> Result<Self> {
        let text = include_str!("../../../data/architectures.toml");
        files::parse_toml(Path::new("architectures.toml"), text, 1)
    }
}

/// A checkpoint's own name with its config's architecture and model type, in lower case. Chat,
/// coder and base models share one config, so only the name tells them apart.
pub struct Names(String);

impl Names {
    pub fn new(id: &str, config: &Fields) -> Result<Self> {
        let mut names = config.texts("architectures")?.unwrap_or_default();
        names.extend(config.text("model_type")?);
        names.extend(id.rsplit('/').find(|part| !part.is_empty()));
        Ok(Self(names.join(" ").to_lowercase()))
    }

    /// Whether they hold every word of one of the patterns.
    fn match_any(&self, patterns: &[String]) -> bool {
        let fits = |pattern: &String| pattern.split(' ').all(|word| self.0.contains(word));
        patterns.iter().any(fits)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttentionKind {
    #[default]
    Grouped,
    /// Gated delta net layers between gated attention layers.
    Hybrid,
    /// Grouped, with each layer's sizes in `block_configs`.
    PerLayer,
    Mla,
    SparseMla,
    Compressed,
    BlockSparse,
    /// Kimi delta attention between MLA layers.
    Kda,
    /// Each layer is one block, of which most are Mamba-2 or feed-forward.
    Mamba,
}

/// When `sliding_window` takes effect.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    Always,
    /// With `use_sliding_window`.
    OnRequest,
    /// Always, as fixed chunks.
    Chunks,
}

/// What the family's configs call the sizes of their experts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpertKeys {
    pub count: String,
    pub width: Option<String>,
    pub shared_width: Option<String>,
    pub shared_count: Option<String>,
    /// A flag that puts the experts beside each layer's dense MLP. Without it the model is dense.
    pub beside_mlp: Option<String>,
}

pub fn harmless_keys() -> Result<Vec<String>> {
    Ok(Document::read()?.harmless_keys)
}

impl Family {
    pub fn all() -> Result<Vec<Self>> {
        Ok(Document::read()?.families)
    }

    /// By one of its architectures or model types, whatever its letter case and punctuation.
    pub fn named(name: &str) -> Result<Self> {
        let mut all = Self::all()?;
        let letters = |name: &str| name.to_lowercase().replace(['_', '-', '.', ' '], "");
        let has_name = |family: &Self| family.names().any(|own| letters(own) == letters(name));
        match all.iter().position(has_name) {
            Some(index) => Ok(all.swap_remove(index)),
            None => Err(Error::unknown(
                "family",
                name,
                all.iter().flat_map(Self::names),
            )),
        }
    }

    pub fn name(&self) -> &str {
        self.model_types.first().map_or("", String::as_str)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.model_types.iter().chain(&self.architectures)
    }

    pub fn without_experts(self) -> Self {
        Self {
            experts: None,
            ..self
        }
    }

    /// The config's own, or the family's if it has only one.
    pub fn architecture(&self, config: &Fields) -> Result<Option<String>> {
        let stated = config.texts("architectures")?.unwrap_or_default();
        Ok(match (stated.first(), &self.architectures[..]) {
            (Some(name), _) => Some((*name).to_owned()),
            (None, [only]) => Some(only.clone()),
            (None, _) => None,
        })
    }

    /// What the family's checkpoints call a module, if not its usual name.
    pub fn own_module(&self, usual: &str) -> Option<String> {
        let renamed = |name: String, (old, new): &(String, String)| name.replacen(old, new, 1);
        (!self.modules.is_empty()).then(|| self.modules.iter().fold(usual.to_owned(), renamed))
    }

    pub fn needs_remote_code(&self, names: &Names) -> bool {
        names.match_any(&self.remote_code)
    }

    pub fn parsers(&self, names: &Names) -> Result<ParsersByEngine> {
        let mut document = Document::read()?;
        let fits =
            |choice: &&ParserChoice| choice.named.as_ref().is_none_or(|n| names.match_any(n));
        match self.parsers.iter().find(fits) {
            Some(choice) if !names.match_any(&document.base_models) => {
                let set = document.parser_sets.remove(&choice.set);
                set.ok_or_else(|| {
                    Error::unknown("parser set", &choice.set, document.parser_sets.keys())
                })
            }
            _ => Ok(ParsersByEngine::new()),
        }
    }

    /// The family that has both the config's architecture and its model type, where given.
    pub fn of(config: &Fields) -> Result<Self> {
        Self::of_or(config, || Ok(String::new()))
    }

    /// As [`Self::of`], with advice for an architecture that is unknown.
    pub fn of_or(config: &Fields, advice: impl FnOnce() -> Result<String>) -> Result<Self> {
        let architectures = config.texts("architectures")?.unwrap_or_default();
        let architecture = architectures.first().copied();
        let model_type = config.text("model_type")?;
        let described = match (architecture.map(excerpt), model_type.map(excerpt)) {
            (Some(name), Some(kind)) => format!("`{name}` (model type `{kind}`)"),
            (Some(name), None) | (None, Some(name)) => format!("`{name}`"),
            (None, None) => {
                return Err(Error::input(
                    "is not a model's config: it has neither `architectures` nor `model_type`",
                ));
            }
        };
        let allows = |known: &[String], name: Option<&str>| {
            name.is_none_or(|name| known.iter().any(|known| known == name))
        };
        let document = Document::read()?;
        let is_refused = |one: &&Refused| {
            allows(&one.architectures, architecture) && allows(&one.model_types, model_type)
        };
        if let Some(refused) = document.refused.iter().find(is_refused) {
            return Err(refused.error());
        }
        let family = document.families.into_iter().find(|family| {
            allows(&family.architectures, architecture) && allows(&family.model_types, model_type)
        });
        match family {
            Some(family) => Ok(family),
            None => Err(Error::input(format!(
                "the architecture {described} is not modelled; \
                 `inferplan models architectures` lists those that are. {}",
                advice()?
            ))),
        }
    }
}
