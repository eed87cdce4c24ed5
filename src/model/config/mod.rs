//! A model from a Hugging Face `config.json`.

mod block_sparse;
mod compressed;
pub mod eagle3;
mod family;
mod fields;
mod kda;
pub mod like;
mod mamba;
mod patterns;
mod per_layer;
mod quantisation;
mod shape;
mod sparse_mla;
mod storage;
mod vision;

pub use family::refusal_of;
use family::{Family, Names};
use fields::Fields;
use quantisation::Scheme;
use shape::{Layer, Shape};

use super::check::check_id;
use super::{Checkpoint, Endpoint, Layers, Model};
use crate::error::{Error, Result};

pub const CONFIG: &str = "config.json";
/// Where NVIDIA's ModelOpt describes its quantisation.
pub const QUANT_CONFIG: &str = "hf_quant_config.json";
pub const INDEX: &str = "model.safetensors.index.json";

/// The text of a config, and what messages call it.
pub struct Source {
    pub place: String,
    pub text: String,
}

/// Each architecture, with the name of its family.
pub fn families() -> Result<Vec<(String, String)>> {
    let mut all = Vec::new();
    for family in Family::all()? {
        let name = family.name().to_owned();
        all.extend(
            family
                .architectures
                .into_iter()
                .map(|each| (each, name.clone())),
        );
    }
    Ok(all)
}

/// The model of the checkpoint `id`, named so too.
pub fn read(id: &str, config: &Source, quant_config: Option<&Source>) -> Result<Model> {
    let place = |error: Error| error.at(&config.place);
    let object = fields::parse(&config.text).map_err(place)?;
    let top = Fields::new(&object);
    let family = Family::of_or(&top, || like::suggestion(&object)).map_err(place)?;
    read_as(id, (&config.place, &top), quant_config, &family)
}

fn read_as(
    id: &str,
    (place, top): (&str, &Fields),
    quant_config: Option<&Source>,
    family: &Family,
) -> Result<Model> {
    check_id(id)?;
    let (mut model, layers, scheme) = describe(top, family).map_err(|e| e.at(place))?;
    let names = Names::new(id, top).map_err(|e| e.at(place))?;
    model.name = id.to_owned();
    model.needs_remote_code = family.needs_remote_code(&names);
    model.parsers = family.parsers(&names)?;
    let scheme = match (scheme, quant_config) {
        (None, Some(file)) => {
            Some(separate_scheme(&file.text, layers.len()).map_err(|e| e.at(&file.place))?)
        }
        (scheme, _) => scheme,
    };
    let checkpoint = match scheme {
        Some(scheme) => storage::checkpoint(id, &scheme, family, &model, &layers),
        None => Checkpoint::published(id, [], false),
    };
    Ok(model.with_checkpoints(vec![checkpoint]))
}

/// All that follows from the config alone, without the checkpoint's name.
fn describe(top: &Fields, family: &Family) -> Result<(Model, Vec<Layer>, Option<Scheme>)> {
    let text_config = match top.child("text_config")? {
        Some(nested) => nested.within(top),
        None => top.clone(),
    };
    let shape = Shape {
        family,
        config: text_config.or(&family.defaults).spelt(&family.spellings),
    };
    for key in &family.unmodelled {
        if shape.config.count(key)? > 0 {
            return Err(shape.config.error(key, "is not 0, which is not modelled"));
        }
    }
    let layers = shape.layers()?;
    let hidden = shape.config.size("hidden_size")?;
    let (vision_parameters, vision) = match (top.child("vision_config")?, family.vision) {
        (Some(config), Some(tower)) => {
            let encoder = family.images.map(|images| tower.encoder(&config, images));
            (tower.parameters(&config, hidden)?, encoder.transpose()?)
        }
        (Some(_), None) => return Err(top.error("vision_config", "is of an unknown tower")),
        (None, _) => (0, None),
    };
    let tied = "tie_word_embeddings";
    let architecture = family.architecture(top)?;
    // Transformers gives this ending to a model whose output head is replaced by a scoring head.
    let endpoint = match &architecture {
        Some(name) if name.ends_with("ForSequenceClassification") => Endpoint::Rerank,
        _ => Endpoint::Completions,
    };
    let model = Model {
        name: String::new(),
        architecture,
        like: None,
        endpoint,
        needs_remote_code: false,
        parsers: Default::default(),
        hidden,
        residual_streams: shape.config.optional_size("hc_mult")?.unwrap_or(1),
        vocabulary: shape.config.size("vocab_size")?,
        tied_embeddings: shape.config.flag(tied)? == Some(true),
        max_context: shape.max_context()?,
        layers: grouped(&layers),
        draft: shape.draft()?,
        draft_layers: shape.draft_layers()?,
        drafter: None,
        acceptance: None,
        vision_parameters,
        vision,
        state_dtype: shape.state_dtype()?,
        checkpoints: Vec::new(),
    };
    model.check()?;
    let key = "quantization_config";
    // Older compressed-tensors checkpoints use the first of the other two, and MLX's the second.
    let quantisation = (top.child(key)?.or(shape.config.child(key)?))
        .or(top.child("compression_config")?)
        .or(top.child("quantization")?);
    let scheme = quantisation
        .filter(|config| config.keys().next().is_some())
        .map(|config| Scheme::read(&config, layers.len()))
        .transpose()?;
    let fp4_experts = shape.config.text("expert_dtype")? == Some("fp4");
    let scheme = scheme.map(|scheme| scheme.with_fp4_experts(fp4_experts));
    Ok((model, layers, scheme))
}

fn separate_scheme(text: &str, layers: usize) -> Result<Scheme> {
    let object = fields::parse(text)?;
    let top = Fields::new(&object);
    Scheme::read(&top.child("quantization")?.unwrap_or(top), layers)
}

/// Like layers together, in the order in which each kind first appears.
fn grouped(layers: &[Layer]) -> Vec<Layers> {
    let mut kinds: Vec<Layers> = Vec::new();
    for layer in layers.iter().filter(|layer| !layer.is_empty()) {
        match kinds.iter_mut().find(|kind| kind.blocks == *layer) {
            Some(kind) => kind.repeat += 1,
            None => kinds.push(Layers {
                repeat: 1,
                blocks: layer.clone(),
            }),
        }
    }
    kinds
}
