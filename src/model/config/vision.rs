//! The size of a vision tower, which takes memory even when only text is served.

use serde::Deserialize;

use super::fields::Fields;
use crate::error::Result;

const COLOURS: f64 = 3.0;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tower {
    Qwen,
    Moonvit,
}

impl Tower {
    /// With the mergers that project its patches to the text model's `hidden` size.
    pub fn parameters(self, config: &Fields, hidden: u32) -> Result<u64> {
        let size = |key| config.size(key).map(f64::from);
        let encoder =
            |depth: f64, width: f64, inner: f64| depth * width * (4.0 * width + 2.0 * inner);
        let merger = |merged: f64| merged * (merged + f64::from(hidden));
        let patch = COLOURS * size("patch_size")?.powi(2);
        let count = match self {
            Self::Qwen => {
                let width = size("hidden_size")?;
                let taps = config.counts("deepstack_visual_indexes")?;
                let mergers = 1.0 + taps.map_or(0, |taps| taps.len()) as f64;
                encoder(size("depth")?, width, size("intermediate_size")?)
                    + width * patch * size("temporal_patch_size")?
                    + width * f64::from(config.count("num_position_embeddings")?)
                    + mergers * merger(width * size("spatial_merge_size")?.powi(2))
            }
            Self::Moonvit => {
                let (depth, width) = (size("vt_num_hidden_layers")?, size("vt_hidden_size")?);
                let kernel = config.counts("merge_kernel_size")?.unwrap_or(vec![2, 2]);
                let merged: f64 = kernel.into_iter().map(f64::from).product();
                let positions = size("init_pos_emb_height")? * size("init_pos_emb_width")?;
                encoder(depth, width, size("vt_intermediate_size")?)
                    + width * (patch + positions)
                    + merger(width * merged)
            }
        };
        Ok(count as u64)
    }
}
