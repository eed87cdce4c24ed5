//! The encoder that turns an image into prompt tokens.

use serde::{Deserialize, Serialize};

use super::check::{HEAD_SIZE, HEADS, WIDTH, sizes};
use super::{Attention, BlockSpec, Matrix, Mlp, Part};
use crate::error::{Error, Result};
use crate::limits;

const PATCH_SIZE: u32 = 256;
const MERGE: u32 = 16;
const IMAGE_TOKENS: u32 = 1 << 18;

/// A transformer in BF16 whose patches all attend to one another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VisionEncoder {
    pub layers: u32,
    pub hidden: u32,
    pub heads: u32,
    pub head_size: u32,
    pub mlp_width: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gated: bool,
    /// The pixels along a side of a patch, and the patches along a side of a token.
    pub patch_size: u32,
    pub merge: u32,
    /// MLPs that each make one vector for the language model out of a token's patches.
    #[serde(default)]
    pub mergers: u32,
    /// Every TP rank holds and runs the whole of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replicated: bool,
    pub images: ImageScaling,
}

/// How the model's processor brings an image to a whole number of tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageScaling {
    pub resize: Resize,
    #[serde(default)]
    pub least_tokens: u32,
    pub most_tokens: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resize {
    /// Each side goes to the nearest whole token, unless that leaves the allowed range.
    Round,
    /// A large image shrinks, and then each side is padded.
    Pad,
    /// Every image grows or shrinks to as many tokens as allowed.
    Fill,
}

impl Default for ImageScaling {
    fn default() -> Self {
        Self {
            resize: Resize::Round,
            least_tokens: 0,
            most_tokens: IMAGE_TOKENS,
        }
    }
}

impl VisionEncoder {
    pub(super) fn check(&self) -> Result<()> {
        sizes(&[
            ("layers", self.layers, limits::LAYERS),
            ("hidden", self.hidden, WIDTH / (MERGE * MERGE) * 4),
            ("heads", self.heads, HEADS),
            ("head_size", self.head_size, HEAD_SIZE),
            ("mlp_width", self.mlp_width, WIDTH),
            ("patch_size", self.patch_size, PATCH_SIZE),
            ("merge", self.merge, MERGE),
            ("mergers", self.mergers.max(1), limits::LAYERS),
            ("images.most_tokens", self.images.most_tokens, IMAGE_TOKENS),
        ])?;
        if self.images.least_tokens > self.images.most_tokens {
            return Err(Error::input(
                "`images.least_tokens` is more than `images.most_tokens`",
            ));
        }
        Ok(())
    }

    /// The prompt tokens of an image of so many pixels.
    pub fn tokens(&self, width: u32, height: u32) -> u32 {
        let unit = f64::from(self.patch_size * self.merge);
        let sides = [width, height].map(|pixels| f64::from(pixels) / unit);
        let least = f64::from(self.images.least_tokens);
        let most = f64::from(self.images.most_tokens);
        let whole = |scale: f64, round: fn(f64) -> f64| -> f64 {
            sides
                .iter()
                .map(|side| round(side * scale).max(1.0))
                .product()
        };
        let scale_to = |tokens: f64| (tokens / (sides[0] * sides[1])).sqrt();
        // A side that is whole but for the error of a square root counts as whole.
        let down: fn(f64) -> f64 = |side| (side + 1e-9).floor();
        let up: fn(f64) -> f64 = |side| (side - 1e-9).ceil();
        let tokens = match (self.images.resize, whole(1.0, f64::round_ties_even)) {
            (Resize::Round, tokens) if tokens > most => whole(scale_to(most), down).min(most),
            (Resize::Round, tokens) if tokens < least => whole(scale_to(least), up),
            (Resize::Round, tokens) => tokens,
            (Resize::Pad, _) => whole(scale_to(most).min(1.0), up),
            (Resize::Fill, _) => whole(scale_to(most), down).min(most),
        };
        tokens as u32
    }

    pub fn patches_in_a_token(&self) -> u32 {
        self.merge * self.merge
    }

    /// The ranks that it is split over. Engines run it whole where `tp` does not divide its heads.
    pub fn ranks(&self, tp: u32) -> u32 {
        if self.replicated || !self.heads.is_multiple_of(tp) {
            1
        } else {
            tp
        }
    }

    /// Of one layer, on one of `ranks`.
    pub fn layer_matrices(&self, ranks: u32) -> Vec<Matrix> {
        let attention = Attention {
            query_heads: self.heads,
            kv_heads: self.heads,
            head_size: self.head_size,
            ..Attention::default()
        };
        let mlp = Mlp {
            width: self.mlp_width,
            gated: self.gated,
        };
        [
            attention.matrices(self.hidden, ranks),
            mlp.matrices(self.hidden, ranks),
        ]
        .concat()
    }

    /// Of one merger, on one of `ranks`, for a language model of this hidden size.
    pub fn merger_matrices(&self, text_hidden: u32, ranks: u32) -> [Matrix; 2] {
        let merged = self.hidden * self.patches_in_a_token();
        let slice = merged.div_ceil(ranks);
        [
            Matrix::new(Part::Mlp, slice, merged),
            Matrix::new(Part::Mlp, text_hidden, slice),
        ]
    }

    pub(super) fn parameters(&self, text_hidden: u32) -> f64 {
        let sum = |matrices: &[Matrix]| matrices.iter().map(Matrix::weights).sum::<f64>();
        f64::from(self.layers) * sum(&self.layer_matrices(1))
            + f64::from(self.mergers) * sum(&self.merger_matrices(text_hidden, 1))
    }
}
