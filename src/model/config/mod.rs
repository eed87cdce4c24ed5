//! A model from a Hugging Face `config.json`.

mod block_sparse;
mod compressed;
pub mod eagle3;
mod family;
mod fields;
mod kda;
mod mamba;
mod patterns;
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
use super::{Checkpoint, Layers, Model};
use crate::error::Result;

pub const CONFIG: &str = "config.json";
/// Where NVIDIA's ModelOpt describes its quantisation.
pub const QUANT_CONFIG: &str = "hf_quant_config.json";

/// The text of a config, and what messages call it.
pub struct Source {
    pub place: String,
    pub text: String,
}

/// The names that a config's `architectures` may hold.
pub fn architectures() -> Result<Vec<String>> {
    let families = Family::all()?.into_iter();
    Ok(families.flat_map(|family| family.architectures).collect())
}

/// The model of the checkpoint `id`, named so too.
pub fn read(id: &str, config: &Source, quant_config: Option<&Source>) -> Result<Model> {
    check_id(id)?;
    let (model, layers, scheme, family) =
        describe(id, &config.text).map_err(|e| e.at(&config.place))?;
    let scheme = match (scheme, quant_config) {
        (None, Some(file)) => {
            Some(separate_scheme(&file.text, layers.len()).map_err(|e| e.at(&file.place))?)
        }
        (scheme, _) => scheme,
    };
    let checkpoint = match scheme {
        Some(scheme) => storage::checkpoint(id, &scheme, &family, &model, &layers),
        None => Checkpoint::published(id, [], false),
    };
    Ok(model.with_checkpoints(vec![checkpoint]))
}

fn describe(name: &str, text: &str) -> Result<(Model, Vec<Layer>, Option<Scheme>, Family)> {
    let object = fields::parse(text)?;
    let top = Fields::new(&object);
    let family = Family::of(&top)?;
    let text_config = match top.child("text_config")? {
        Some(nested) => nested.or(&object),
        None => top.clone(),
    };
    let shape = Shape {
        family: &family,
        config: text_config.or(&family.defaults).spelt(&family.spellings),
    };
    let layers = shape.layers()?;
    let hidden = shape.config.size("hidden_size")?;
    let vision_parameters = match (top.child("vision_config")?, family.vision) {
        (Some(config), Some(tower)) => tower.parameters(&config, hidden)?,
        (Some(_), None) => return Err(top.error("vision_config", "is of an unknown tower")),
        (None, _) => 0,
    };
    let tied = "tie_word_embeddings";
    let names = Names::new(name, &top)?;
    let model = Model {
        name: name.to_owned(),
        architecture: family.architecture(&top)?,
        needs_remote_code: family.needs_remote_code(&names),
        parsers: family.parsers(&names)?,
        hidden,
        residual_streams: shape.config.optional_size("hc_mult")?.unwrap_or(1),
        vocabulary: shape.config.size("vocab_size")?,
        tied_embeddings: shape.config.flag(tied)? == Some(true),
        max_context: shape.max_context()?,
        layers: grouped(&layers),
        draft: shape.draft()?,
        drafter: None,
        vision_parameters,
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
    Ok((model, layers, scheme, family))
}

fn separate_scheme(text: &str, layers: usize) -> Result<Scheme> {
    let object = fields::parse(text)?;
    let top = Fields::new(&object);
    Scheme::read(&top.child("quantization")?.unwrap_or(top), layers)
}

/// Like layers together, in the order in which each kind first appears.
fn grouped(layers: &[Layer]) -> Vec<Layers> {
    let mut kinds: Vec<Layers> = Vec::new();
    for layer in layers {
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
