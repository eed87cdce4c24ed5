//! A vision tower: its size, which takes memory even when only text is served, and its encoder.

use serde::Deserialize;

use super::fields::Fields;
use crate::error::Result;
use crate::model::{ImageScaling, VisionEncoder};

const COLOURS: f64 = 3.0;

/// Whose keys the tower's config uses.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tower {
    Qwen,
    /// As Qwen's, with gated MLPs.
    Glm,
    Moonvit,
    Clip,
    /// As CLIP's, with gated MLPs. It pools patches by averaging them.
    Gemma,
    Perception,
}

impl Tower {
    /// With the mergers that project its patches to the text model's `hidden` size.
    pub fn parameters(self, config: &Fields, hidden: u32) -> Result<u64> {
        let size = |key| config.size(key).map(f64::from);
        let encoder = self.encoder(config, ImageScaling::default())?;
        let patch = COLOURS * f64::from(encoder.patch_size).powi(2);
        let embedded = match self {
            Self::Qwen | Self::Glm => {
                let positions = config.count("num_position_embeddings")?;
                patch * size("temporal_patch_size")? + f64::from(positions)
            }
            Self::Moonvit => patch + size("init_pos_emb_height")? * size("init_pos_emb_width")?,
            Self::Gemma => patch + 2.0 * f64::from(config.count("position_embedding_size")?),
            Self::Clip | Self::Perception => patch,
        };
        Ok((encoder.parameters(hidden) + f64::from(encoder.hidden) * embedded) as u64)
    }

    pub fn encoder(self, config: &Fields, images: ImageScaling) -> Result<VisionEncoder> {
        let [layers, hidden, heads, mlp_width] = match self {
            Self::Qwen | Self::Glm => ["depth", "hidden_size", "num_heads", "intermediate_size"],
            Self::Moonvit => [
                "vt_num_hidden_layers",
                "vt_hidden_size",
                "vt_num_attention_heads",
                "vt_intermediate_size",
            ],
            Self::Clip | Self::Gemma => [
                "num_hidden_layers",
                "hidden_size",
                "num_attention_heads",
                "intermediate_size",
            ],
            Self::Perception => ["layers", "width", "heads", "mlp_ratio"],
        };
        let (hidden, heads) = (
            config.size(hidden)?,
            config.optional_size(heads)?.unwrap_or(16),
        );
        let taps = config
            .counts("deepstack_visual_indexes")?
            .unwrap_or_default();
        let encoder = VisionEncoder {
            layers: config.size(layers)?,
            hidden,
            heads,
            head_size: config
                .optional_size("qkv_hidden_size")?
                .unwrap_or(hidden)
                .div_ceil(heads),
            mlp_width: match self {
                // Transformers' default is 8960 / 1536.
                Self::Perception => (config.number(mlp_width)?.unwrap_or(35.0 / 6.0)
                    * f64::from(hidden))
                .round() as u32,
                _ => config.size(mlp_width)?,
            },
            gated: matches!(self, Self::Glm | Self::Gemma),
            patch_size: config.size("patch_size")?,
            merge: match self {
                Self::Qwen | Self::Glm => config.size("spatial_merge_size")?,
                Self::Moonvit => {
                    let kernel = config.counts("merge_kernel_size")?.unwrap_or_default();
                    kernel.first().copied().unwrap_or(2)
                }
                Self::Gemma => config.size("pooling_kernel_size")?,
                Self::Clip | Self::Perception => 2,
            },
            mergers: match self {
                Self::Gemma => 0,
                _ => 1 + taps.len() as u32,
            },
            replicated: matches!(self, Self::Gemma),
            images: ImageScaling {
                most_tokens: (config.optional_size("default_output_length")?)
                    .unwrap_or(images.most_tokens),
                ..images
            },
        };
        encoder
            .check()
            .map_err(|error| error.at("the vision tower"))?;
        Ok(encoder)
    }
}
