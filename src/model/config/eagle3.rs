//! An EAGLE3 drafter from its own `config.json`.

use super::family::Family;
use super::fields::{self, Fields};
use super::shape::Shape;
use super::{Model, Source};
use crate::error::{Error, Result};
use crate::files::excerpt;
use crate::model::Drafter;

/// Checkpoints with one tokenizer may pad its vocabulary differently, by up to this share.
const PADDING: f64 = 0.01;

/// The model, drafting with the checkpoint `id` in place of any draft layer of its own.
pub fn attach(mut model: Model, id: &str, given_as: &str, config: &Source) -> Result<Model> {
    let place = |error: Error| error.at(&config.place);
    let vocabulary = read(&mut model, &config.text).map_err(place)?;
    model.draft_layers = 1;
    model.drafter = Some(Drafter {
        id: id.to_owned(),
        vocabulary,
        given_as: Some(given_as.to_owned()),
    });
    for checkpoint in &mut model.checkpoints {
        checkpoint.draft_quantised = false;
    }
    model.check().map_err(place)?;
    Ok(model)
}

/// Sets the draft blocks, and returns the size of the drafter's own head.
fn read(model: &mut Model, text: &str) -> Result<Option<u32>> {
    let object = fields::parse(text)?;
    let top = Fields::new(&object);
    let vocabulary = top.optional_size("draft_vocab_size")?;
    let named = top.texts("architectures")?.unwrap_or_default().join(" ");
    // The first drafters called themselves plain Llama models, and differ only by this key.
    let is_plain = named == "LlamaForCausalLM" && top.get("draft_vocab_size").is_some();
    if !is_plain && !named.to_lowercase().contains("eagle3") {
        let cause = format!("is `{}`, not an EAGLE3 drafter", excerpt(&named));
        return Err(top.error("architectures", cause));
    }
    if top.get("quantization_config").is_some() {
        return Err(top.error("quantization_config", "is not modelled for a drafter"));
    }
    // The Speculators library nests the layer's sizes.
    let config = top.child("transformer_layer_config")?.unwrap_or(top);
    let hidden = config.size("hidden_size")?;
    if hidden != model.hidden {
        let cause = format!(
            "is {hidden}, but the model's is {}: the drafter was made for another model",
            model.hidden
        );
        return Err(config.error("hidden_size", cause));
    }
    if let Some(own) = config.optional_size("vocab_size")?
        && f64::from(own.abs_diff(model.vocabulary)) > PADDING * f64::from(model.vocabulary)
    {
        let cause = format!(
            "is {own}, but the model's is {}: the drafter was made for another model",
            model.vocabulary
        );
        return Err(config.error("vocab_size", cause));
    }
    let family = Family::named(match config.get("kv_lora_rank") {
        Some(_) => "DeepseekV3ForCausalLM",
        None => "LlamaForCausalLM",
    })?;
    let family = &family.without_experts();
    model.draft = Shape { family, config }.layers()?.concat();
    Ok(vocabulary)
}
