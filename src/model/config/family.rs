//! The architectures that are modelled, from `data/architectures.toml`.

use std::path::Path;

use serde::Deserialize;

use super::fields::{Fields, Object};
use super::vision::Tower;
use crate::error::{Error, Result};
use crate::files::{self, excerpt};
use crate::model::QkNorm;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Family {
    pub architectures: Vec<String>,
    model_types: Vec<String>,
    #[serde(default)]
    pub attention: AttentionKind,
    #[serde(default)]
    pub qk_norm: QkNorm,
    pub window: Option<Window>,
    pub experts: Option<ExpertKeys>,
    /// The key that counts multi-token prediction layers.
    pub draft: Option<String>,
    pub vision: Option<Tower>,
    #[serde(default)]
    pub defaults: Object,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttentionKind {
    #[default]
    Grouped,
    /// Gated delta net layers between gated attention layers.
    Hybrid,
    Mla,
    SparseMla,
}

/// When `sliding_window` takes effect.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    Always,
    /// With `use_sliding_window`.
    OnRequest,
}

/// What the family's configs call the sizes of their experts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpertKeys {
    pub count: String,
    pub width: Option<String>,
    pub shared_width: Option<String>,
    pub shared_count: Option<String>,
}

impl Family {
    pub fn all() -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Document {
            families: Vec<Family>,
        }
        let text = include_str!("../../../data/architectures.toml");
        let document: Document = files::parse_toml(Path::new("architectures.toml"), text, 1)?;
        Ok(document.families)
    }

    /// The family that has both the config's architecture and its model type, where given.
    pub fn of(config: &Fields) -> Result<Self> {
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
        let family = Self::all()?.into_iter().find(|family| {
            allows(&family.architectures, architecture) && allows(&family.model_types, model_type)
        });
        family.ok_or_else(|| {
            Error::input(format!(
                "the architecture {described} is not modelled; \
                 `inferplan models architectures` lists those that are"
            ))
        })
    }
}
