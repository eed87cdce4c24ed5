//! The kinds of block, and the weight matrices that each one holds.

use serde::{Deserialize, Serialize};

use crate::precision::words;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Block {
    Attention(Attention),
    Mla(Mla),
    Gdn(Gdn),
    Mlp(Mlp),
    Moe(Moe),
}

/// Grouped-query attention.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attention {
    pub query_heads: u32,
    pub kv_heads: u32,
    pub head_size: u32,
    /// Attends only to this many latest tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    /// The query projection also yields an output gate.
    #[serde(default)]
    pub gated: bool,
    #[serde(default)]
    pub qk_norm: QkNorm,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QkNorm {
    #[default]
    None,
    PerHead,
    /// One norm over all heads, so TP ranks must exchange their sums.
    AcrossHeads,
}

/// Multi-head latent attention; sparse if it has an indexer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mla {
    pub heads: u32,
    pub query_rank: u32,
    pub kv_rank: u32,
    pub nope_size: u32,
    pub rope_size: u32,
    pub value_size: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexer: Option<Indexer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Indexer {
    pub heads: u32,
    pub head_size: u32,
    pub top_k: u32,
}

/// Gated delta net: linear attention with a recurrent state.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gdn {
    pub key_heads: u32,
    pub value_heads: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub conv_width: u32,
}

/// A gated feed-forward network.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mlp {
    pub width: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Moe {
    pub experts: u32,
    pub top_k: u32,
    pub width: u32,
    /// Of all shared experts together; 0 for none.
    #[serde(default)]
    pub shared_width: u32,
}

words! {
    /// The groups of weights that a checkpoint quantises, or leaves alone, together.
    Part, "model part" {
        AttentionInput = "attention_input",
        AttentionOutput = "attention_output",
        GdnInput = "gdn_input",
        GdnGates = "gdn_gates",
        GdnOutput = "gdn_output",
        Mlp = "mlp",
        SharedExpert = "shared_expert",
        Experts = "experts",
        Router = "router",
        Head = "head",
    }
}

/// One GPU's share of a weight matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Projection {
    pub part: Part,
    pub outputs: u32,
    pub inputs: u32,
}

impl Projection {
    pub fn weights(&self) -> f64 {
        f64::from(self.outputs) * f64::from(self.inputs)
    }
}

impl Attention {
    /// KV heads are copied once there are more ranks than heads.
    pub fn kv_heads_per_rank(&self, tp: u32) -> u32 {
        self.kv_heads.div_ceil(tp)
    }
}

impl Mla {
    /// Expands the latent cache to keys and values. Decoding absorbs it instead.
    pub fn expansion(&self, tp: u32) -> Projection {
        Projection {
            part: Part::AttentionInput,
            outputs: self.heads.div_ceil(tp) * (self.nope_size + self.value_size),
            inputs: self.kv_rank,
        }
    }
}

impl Gdn {
    pub fn conv_channels(&self) -> u32 {
        2 * self.key_heads * self.key_size + self.value_heads * self.value_size
    }
}

impl Moe {
    /// Of one routed expert, whole.
    pub fn expert_weights(&self, hidden: u32) -> f64 {
        3.0 * f64::from(hidden) * f64::from(self.width)
    }
}

impl Block {
    /// The word for it in a model file.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Attention(_) => "attention",
            Self::Mla(_) => "mla",
            Self::Gdn(_) => "gdn",
            Self::Mlp(_) => "mlp",
            Self::Moe(_) => "moe",
        }
    }

    /// The block's matrices on one of `tp` ranks, routed experts aside.
    pub fn projections(&self, hidden: u32, tp: u32) -> Vec<Projection> {
        let split = |size: u32| size.div_ceil(tp);
        let matrix = |part, outputs, inputs| Projection {
            part,
            outputs,
            inputs,
        };
        let gated_pair = |part, width| {
            [
                matrix(part, 2 * split(width), hidden),
                matrix(part, hidden, split(width)),
            ]
        };
        match self {
            Self::Attention(attention) => {
                let queries = split(attention.query_heads) * attention.head_size;
                let gates = if attention.gated { queries } else { 0 };
                let keys = attention.kv_heads_per_rank(tp) * attention.head_size;
                vec![
                    matrix(Part::AttentionInput, queries + gates + 2 * keys, hidden),
                    matrix(Part::AttentionOutput, hidden, queries),
                ]
            }
            Self::Mla(mla) => {
                let heads = split(mla.heads);
                let latent = mla.query_rank + mla.kv_rank + mla.rope_size;
                let queries = heads * (mla.nope_size + mla.rope_size);
                let mut all = vec![
                    matrix(Part::AttentionInput, latent, hidden),
                    matrix(Part::AttentionInput, queries, mla.query_rank),
                    mla.expansion(tp),
                    matrix(Part::AttentionOutput, hidden, heads * mla.value_size),
                ];
                if let Some(indexer) = &mla.indexer {
                    let queries = indexer.heads * indexer.head_size;
                    all.push(matrix(Part::AttentionInput, queries, mla.query_rank));
                    all.push(matrix(
                        Part::AttentionInput,
                        indexer.head_size + indexer.heads,
                        hidden,
                    ));
                }
                all
            }
            Self::Gdn(gdn) => {
                let values = split(gdn.value_heads) * gdn.value_size;
                vec![
                    matrix(Part::GdnInput, split(gdn.conv_channels()) + values, hidden),
                    matrix(Part::GdnGates, 2 * split(gdn.value_heads), hidden),
                    matrix(Part::GdnOutput, hidden, values),
                ]
            }
            Self::Mlp(mlp) => gated_pair(Part::Mlp, mlp.width).into(),
            Self::Moe(moe) => {
                let mut all = vec![matrix(Part::Router, moe.experts, hidden)];
                if moe.shared_width > 0 {
                    all.extend(gated_pair(Part::SharedExpert, moe.shared_width));
                }
                all
            }
        }
    }
}
