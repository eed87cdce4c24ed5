//! A model of an unknown architecture that was read as a known family, and how far to trust that.

use serde::Deserialize;
use serde_json::Value;

use super::{Block, Model, Part};
use crate::error::{Error, Result};
use crate::precision::Quant;
use crate::text::{figure, percent};
use crate::units::Bytes;

/// Norms, biases and further draft layers are not counted, so sizes may differ by this share.
const AGREEING: f64 = 0.05;
/// Beyond this share, the family cannot be the model's, and its memory would be planned wrongly.
const TOLERATED: f64 = 0.25;
const KEYS_LISTED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Like {
    pub family: String,
    /// What its config calls it.
    pub architecture: Option<String>,
    /// By the key `like`, and not by a model file, which keeps only the family.
    pub is_given: bool,
    /// The config's keys that the family does not have.
    pub unread: Vec<String>,
    /// The size of the checkpoint, if it has a safetensors index.
    pub stored: Option<Bytes>,
}

impl Like {
    /// A clause that lists the keys which were not understood.
    pub fn keys_in_words(&self) -> String {
        if self.unread.is_empty() {
            return "every key of its config that bears on speed or memory was understood".into();
        }
        let listed = self.unread.iter().take(KEYS_LISTED);
        let mut keys = Vec::from_iter(listed.map(|key| format!("`{key}`"))).join(", ");
        if self.unread.len() > KEYS_LISTED {
            keys += &format!(" and {} more", self.unread.len() - KEYS_LISTED);
        }
        format!("these keys of its config were not understood: {keys}")
    }
}

impl Model {
    /// Compares the weights as read with the size that a safetensors index states.
    pub(super) fn check_against_index(&mut self, text: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Index {
            #[serde(default)]
            metadata: Value,
        }
        let malformed = |cause| Error::input(format!("is not a safetensors index: {cause}"));
        let index: Index = serde_json::from_str(text).map_err(malformed)?;
        let stored = match &index.metadata["total_size"] {
            Value::Null => None,
            // Safetensors' own metadata holds only strings, and some writers do the same here.
            size => Some(
                (size.as_f64().or_else(|| size.as_str()?.parse().ok()))
                    .filter(|size: &f64| size.is_finite() && *size >= 0.0)
                    .ok_or_else(|| {
                        Error::input("`metadata.total_size` must be a number of bytes")
                    })?,
            ),
        };
        let stored = stored.filter(|size| *size > 0.0).map(Bytes);
        let Some(like) = &mut self.like else {
            return Ok(());
        };
        like.stored = stored;
        let family = like.family.clone();
        match stored.map(|stored| self.compare_with(stored)) {
            Some((off, said)) if off > TOLERATED => Err(Error::input(format!(
                "read as {family}, {said}. Try another family, or describe the model in a model file"
            ))),
            _ => Ok(()),
        }
    }

    /// The share by which the weights as read are off, and a clause that says so.
    fn compare_with(&self, stored: Bytes) -> (f64, String) {
        let off = |counted: Bytes| (counted / stored - 1.0).abs();
        let (own, in_bf16) = (self.checkpoint_size(true), self.checkpoint_size(false));
        // A quantised checkpoint may keep the total of the one that it was made from.
        let (counted, form) = match off(own) > AGREEING && off(in_bf16) <= AGREEING {
            true => (in_bf16, " before quantisation"),
            false => (own, ""),
        };
        let off = off(counted);
        let said = format!(
            "the weights come to {} GiB{form}, and the safetensors index states {} GiB: they are {} apart",
            figure(counted.gib()),
            figure(stored.gib()),
            percent(off)
        );
        (off, said)
    }

    /// Of its first checkpoint on disk: as it is stored, or all in BF16.
    fn checkpoint_size(&self, as_stored: bool) -> Bytes {
        let checkpoint = &self.checkpoints[0];
        let per_weight = |part, quantised: bool| match quantised && as_stored {
            true => checkpoint.bytes_per_weight(part),
            false => Quant::Bf16.bytes(),
        };
        let size = |block: &Block, quantised: bool| -> Bytes {
            let matrices = block.matrices(self.hidden, 1).into_iter();
            let experts = block.routed_experts();
            let experts =
                experts.map(|moe| f64::from(moe.experts) * moe.expert_weights(self.hidden));
            let parts = matrices.map(|matrix| (matrix.part, matrix.weights()));
            let bytes = |(part, weights): (Part, f64)| per_weight(part, quantised) * weights;
            parts
                .chain(experts.map(|weights| (Part::Experts, weights)))
                .map(bytes)
                .sum()
        };
        let layers = self
            .blocks()
            .map(|(block, repeat)| size(block, true) * f64::from(repeat));
        let draft = self
            .draft
            .iter()
            .map(|block| size(block, checkpoint.draft_quantised));
        let table = f64::from(self.vocabulary) * f64::from(self.hidden);
        layers.sum::<Bytes>()
            + draft.sum::<Bytes>() * f64::from(self.draft_layers)
            + Quant::Bf16.bytes() * (table + self.vision_parameters as f64)
            + per_weight(Part::Head, true) * (table * f64::from(!self.tied_embeddings))
    }

    /// Those of [`Self::like_warnings`] that found something wrong, as sentences.
    pub fn like_doubts(&self) -> Vec<String> {
        let Some(like) = &self.like else {
            return Vec::new();
        };
        let keys = (!like.unread.is_empty()).then(|| like.keys_in_words());
        let size = like.stored.map(|stored| self.compare_with(stored));
        let size = size
            .filter(|(off, _)| *off > AGREEING)
            .map(|(_, said)| said);
        let sentence = |clause| format!("Read as {}, {clause}.", like.family);
        keys.into_iter().chain(size).map(sentence).collect()
    }

    /// What reading it as another family left unknown, each in a sentence.
    pub fn like_warnings(&self) -> Vec<String> {
        let Some(like) = self.like.as_ref().filter(|like| like.is_given) else {
            return Vec::new();
        };
        let keys = like.keys_in_words();
        let size = match like.stored.map(|stored| self.compare_with(stored)) {
            None => "no safetensors index states its size, so its weights are unchecked".into(),
            Some((off, said)) if off <= AGREEING => format!("{said}, which agrees"),
            Some((_, said)) => format!("{said}, so the planned memory is probably wrong"),
        };
        let name = like.architecture.as_deref().unwrap_or("the model");
        vec![format!("{name} is read as {}; {keys}", like.family), size]
    }
}
