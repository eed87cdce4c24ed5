//! How a checkpoint stores each part of a model, and which checkpoints are on offer.

use std::collections::BTreeMap;

use super::check::check_id;
use super::{Model, ParsersByEngine, Part};
use crate::error::Result;
use crate::precision::{Quant, Weights, words};
use crate::units::Bytes;

/// How much of a part is stored in each type.
pub type Shares = BTreeMap<Quant, f64>;

words! {
    /// The quantiser whose file layout a checkpoint has, which decides an engine's loader.
    CheckpointFormat, "checkpoint format" {
        Plain = "plain",
        Fp8 = "fp8",
        Modelopt = "modelopt",
        CompressedTensors = "compressed_tensors" | "compressed-tensors",
        Awq = "awq",
        Gptq = "gptq",
        Mxfp4 = "mxfp4",
        Mxfp8 = "mxfp8",
        /// INT4 experts beside block FP8.
        W4afp8 = "w4afp8",
        W8a8Int8 = "w8a8_int8",
    }
}

impl CheckpointFormat {
    pub(super) fn usual_for(quant: Quant) -> Self {
        match quant {
            Quant::Bf16 => Self::Plain,
            Quant::Fp8Tensor | Quant::Fp8Block => Self::Fp8,
            Quant::Nvfp4 => Self::Modelopt,
            Quant::Mxfp4 => Self::Mxfp4,
            Quant::Mxfp8 => Self::Mxfp8,
            Quant::Int4 | Quant::Int8 | Quant::W4a8 => Self::CompressedTensors,
        }
    }
}

/// How INT4 weights share their scales.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Int4Groups {
    /// Weights for each 16-bit scale; 0 where a whole output channel has one.
    pub size: u32,
    /// Each group also has a 4-bit zero point.
    pub zero_points: bool,
}

/// As every quantiser has it.
impl Default for Int4Groups {
    fn default() -> Self {
        Self {
            size: 128,
            zero_points: false,
        }
    }
}

impl Int4Groups {
    pub fn apply_to(quant: Quant) -> bool {
        matches!(quant, Quant::Int4 | Quant::W4a8)
    }

    fn bytes_per_weight(self) -> Bytes {
        let per_group = if self.zero_points { 2.5 } else { 2.0 };
        match self.size {
            0 => Bytes(0.5),
            size => Bytes(0.5 + per_group / f64::from(size)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub id: String,
    /// The model that it holds or was quantised from. Revisions and fine-tunes differ in this.
    pub weights_of: String,
    pub(super) parsers: Option<ParsersByEngine>,
    pub format: CheckpointFormat,
    pub int4_groups: Int4Groups,
    pub weights: Weights,
    /// The engine quantises a BF16 checkpoint while loading it.
    pub quantised_at_load: bool,
    /// Shares that sum to 1; there are several where layers differ. A part left out is BF16.
    pub(super) quantised: BTreeMap<Part, Shares>,
    pub draft_quantised: bool,
    /// Its NVFP4 weights are multiplied with BF16 activations.
    pub weight_only: bool,
    /// It holds scales for an FP8 cache, which engines then use unless told otherwise.
    pub fp8_cache: bool,
}

impl Checkpoint {
    /// With each part stored in one type.
    pub(super) fn published(
        id: &str,
        parts: impl IntoIterator<Item = (Part, Quant)>,
        draft_quantised: bool,
    ) -> Self {
        let whole = |(part, quant)| (part, Shares::from([(quant, 1.0)]));
        Self::from_shares(id, parts.into_iter().map(whole).collect(), draft_quantised)
    }

    /// From amounts in any unit. Its weight type is its narrowest, as publishers name theirs.
    pub(super) fn from_shares(
        id: &str,
        mut quantised: BTreeMap<Part, Shares>,
        draft_quantised: bool,
    ) -> Self {
        quantised.values_mut().for_each(normalise);
        quantised.retain(|_, shares| shares.keys().any(|quant| *quant != Quant::Bf16));
        Self {
            id: id.to_owned(),
            weights_of: id.to_owned(),
            parsers: None,
            format: CheckpointFormat::usual_for(narrowest(&quantised)),
            int4_groups: Int4Groups::default(),
            weights: weight_type(narrowest(&quantised)),
            quantised_at_load: false,
            draft_quantised: draft_quantised && !quantised.is_empty(),
            weight_only: false,
            fp8_cache: false,
            quantised,
        }
    }

    /// Each type that holds some of the part, with its share.
    pub fn shares(&self, part: Part) -> impl Iterator<Item = (Quant, f64)> {
        let stated = self.quantised.get(&part);
        let unstated = stated.is_none().then_some((Quant::Bf16, 1.0));
        let stated = stated.into_iter().flatten();
        stated
            .map(|(quant, share)| (*quant, *share))
            .chain(unstated)
    }

    /// The type that holds most of the part.
    pub fn quant(&self, part: Part) -> Quant {
        let commonest = self
            .shares(part)
            .reduce(|a, b| if b.1 > a.1 { b } else { a });
        commonest.map_or(Quant::Bf16, |(quant, _)| quant)
    }

    /// The type whose kernels run the part. Weight-only NVFP4 has INT4's size and arithmetic.
    pub fn timed_as(&self, part: Part) -> Quant {
        match self.quant(part) {
            Quant::Nvfp4 if self.weight_only => Quant::Int4,
            quant => quant,
        }
    }

    pub fn bytes_per_weight(&self, part: Part) -> Bytes {
        let bytes = |(quant, share): (Quant, f64)| match quant {
            Quant::Int4 | Quant::W4a8 => self.int4_groups.bytes_per_weight() * share,
            _ => quant.bytes() * share,
        };
        self.shares(part).map(bytes).sum()
    }

    pub(super) fn has_int4(&self) -> bool {
        let stored = self.quantised.values().flat_map(Shares::keys);
        stored.copied().any(Int4Groups::apply_to)
    }

    /// The storage that gives the checkpoint its weight type.
    pub fn main_quant(&self) -> Quant {
        narrowest(&self.quantised)
    }
}

/// Rounds to shares that sum to 1 and that a model file can hold exactly.
fn normalise(shares: &mut Shares) {
    const STEPS: f64 = 10_000.0;
    let total: f64 = shares.values().sum();
    let (mut sum, mut given) = (0.0, 0.0);
    for share in shares.values_mut() {
        sum += *share;
        let steps = (sum / total * STEPS).round() - given;
        given += steps;
        *share = steps / STEPS;
    }
    shares.retain(|_, share| *share > 0.0);
}

fn narrowest(quantised: &BTreeMap<Part, Shares>) -> Quant {
    let quants = quantised.values().flat_map(Shares::keys).copied();
    quants
        .min_by(|a, b| a.bytes().0.total_cmp(&b.bytes().0))
        .unwrap_or(Quant::Bf16)
}

fn weight_type(quant: Quant) -> Weights {
    match quant {
        Quant::Bf16 => Weights::Bf16,
        Quant::Fp8Tensor | Quant::Fp8Block => Weights::Fp8,
        Quant::Nvfp4 => Weights::Nvfp4,
        Quant::Mxfp4 => Weights::Mxfp4,
        Quant::Int4 => Weights::Int4,
        Quant::Mxfp8 => Weights::Mxfp8,
        Quant::Int8 => Weights::Int8,
        Quant::W4a8 => Weights::W4a8,
    }
}

impl Model {
    /// The parts that a checkpoint leaves in BF16.
    pub fn unquantised(&self, checkpoint: &Checkpoint) -> Vec<Part> {
        let mut parts = self.parts();
        parts.retain(|part| !checkpoint.quantised.contains_key(part));
        parts
    }

    /// The same shape, as one checkpoint of another id that is stored like its first.
    pub fn published_as(mut self, id: &str) -> Result<Self> {
        check_id(id)?;
        let mut checkpoint = self.checkpoints.swap_remove(0);
        checkpoint.id = id.to_owned();
        checkpoint.weights_of = id.to_owned();
        self.parsers = checkpoint.parsers.take().unwrap_or(self.parsers);
        Ok(self.with_checkpoints(vec![checkpoint]))
    }

    /// Offers the first checkpoint of each weight type, and FP8 at load where none is published.
    pub(super) fn with_checkpoints(mut self, published: Vec<Checkpoint>) -> Self {
        self.checkpoints.clear();
        for checkpoint in published {
            if self.checkpoint(checkpoint.weights).is_none() {
                self.checkpoints.push(checkpoint);
            }
        }
        if self.checkpoint(Weights::Fp8).is_none()
            && let Some(source) = self.checkpoint(Weights::Bf16)
        {
            let at_load = self.fp8_at_load(source);
            self.checkpoints.push(at_load);
        }
        self
    }

    fn fp8_at_load(&self, source: &Checkpoint) -> Checkpoint {
        let mut parts = self.parts();
        parts.retain(|part| part.is_quantised_at_load());
        let parts = parts.into_iter().map(|part| (part, Quant::Fp8Tensor));
        let has_mtp = !self.draft.is_empty() && self.drafter.is_none();
        Checkpoint {
            quantised_at_load: true,
            weights_of: source.weights_of.clone(),
            parsers: source.parsers.clone(),
            format: CheckpointFormat::Plain,
            ..Checkpoint::published(&source.id, parts, has_mtp)
        }
    }
}
