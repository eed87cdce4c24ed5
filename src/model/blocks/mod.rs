//! The kinds of block. Each describes itself in its own file, through [`BlockSpec`].

mod attention;
mod block_sparse;
mod compressed;
mod gdn;
mod kda;
mod mamba2;
mod mla;
mod mlp;
mod moe;

use serde::{Deserialize, Serialize};

pub use attention::{Attention, QkNorm};
pub use block_sparse::BlockSparseAttention;
pub use compressed::{CompressedAttention, RecentTokens};
pub use gdn::Gdn;
pub use kda::Kda;
pub use mamba2::Mamba2;
pub use mla::{Indexer, Mla};
pub use mlp::Mlp;
pub use moe::{ExpertActivation, ExpertRouting, Moe};

use crate::error::Result;
use crate::precision::{KvType, StateType, words};
use crate::units::Bytes;

/// Declares each kind once, with its word in a model file.
macro_rules! blocks {
    ($($kind:ident = $word:literal,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(tag = "kind")]
        pub enum Block { $(#[serde(rename = $word)] $kind($kind)),* }

        impl Block {
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$kind(_) => $word),* }
            }
        }

        impl std::ops::Deref for Block {
            type Target = dyn BlockSpec;
            #[inline]
            fn deref(&self) -> &Self::Target {
                match self { $(Self::$kind(block) => block),* }
            }
        }
    };
}

blocks! {
    Attention = "attention",
    Mla = "mla",
    CompressedAttention = "compressed_attention",
    BlockSparseAttention = "block_sparse_attention",
    Gdn = "gdn",
    Kda = "kda",
    Mamba2 = "mamba2",
    Mlp = "mlp",
    Moe = "moe",
}

pub trait BlockSpec {
    /// Refuses a shape that no engine could run.
    fn check(&self) -> Result<()>;

    fn traits(&self) -> BlockTraits;

    /// The weight matrices on one of `tp` ranks, routed experts aside.
    fn matrices(&self, hidden: u32, tp: u32) -> Vec<Matrix>;

    /// The sizes that must divide among the ranks.
    fn splits(&self) -> Vec<Split>;

    /// What one layer keeps on one of `tp` ranks between steps. None for a feed-forward block.
    fn cache(&self, tp: u32, kv: KvType, state: StateType) -> Option<CacheSpec>;

    /// Query heads, KV heads and their size, if the block attends to earlier tokens.
    fn heads(&self) -> Option<[u32; 3]>;

    fn routed_experts(&self) -> Option<&Moe> {
        None
    }
}

impl Block {
    /// Whether it mixes tokens, as attention does. A feed-forward block takes each token alone.
    pub fn is_mixer(&self) -> bool {
        self.whole_cache().is_some()
    }

    pub(super) fn whole_cache(&self) -> Option<CacheSpec> {
        self.cache(1, KvType::Bf16, StateType::Fp32)
    }
}

words! {
    /// What engine rules and coverage may ask about a block.
    BlockTrait, "block trait" {
        /// Attention that caches keys and values for each KV head.
        Grouped = "grouped",
        Windowed = "windowed",
        /// Its windows are fixed chunks.
        Chunked = "chunked",
        /// Values are of another size than keys.
        NarrowValues = "narrow_values",
        /// Heads of more than 256 values.
        WideHeads = "wide_heads",
        Sinks = "sinks",
        /// Grouped attention that reads only the blocks that an index picks.
        BlockSparse = "block_sparse",
        /// All heads share one cached vector: MLA, sparse or not, and compressed attention.
        Latent = "latent",
        /// Latent attention that reads only some of the context.
        Sparse = "sparse",
        /// It reuses an earlier layer's choice of tokens.
        SharedIndex = "shared_index",
        /// Its indexer scores groups of tokens.
        PooledIndex = "pooled_index",
        Compressed = "compressed",
        /// Any of the next three.
        Recurrent = "recurrent",
        Gdn = "gdn",
        Kda = "kda",
        Mamba = "mamba",
        Experts = "experts",
        SharedExpert = "shared_expert",
        /// Routed experts work on fewer values than the hidden size.
        LatentExperts = "latent_experts",
        UngatedExperts = "ungated_experts",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BlockTraits(u32);

impl BlockTraits {
    pub fn of(one: BlockTrait) -> Self {
        Self(1 << one as u32)
    }

    pub fn has(self, one: BlockTrait) -> bool {
        self.0 & Self::of(one).0 != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn with(self, one: BlockTrait, is_there: bool) -> Self {
        Self(self.0 | u32::from(is_there) << one as u32)
    }
}

words! {
    /// The groups of weights that a checkpoint quantises, or leaves alone, together.
    Part, "model part" {
        AttentionInput = "attention_input",
        AttentionOutput = "attention_output",
        Compressor = "compressor",
        GdnInput = "gdn_input",
        GdnGates = "gdn_gates",
        GdnOutput = "gdn_output",
        MambaInput = "mamba_input",
        MambaOutput = "mamba_output",
        Mlp = "mlp",
        LatentProjections = "latent_projections",
        SharedExpert = "shared_expert",
        Experts = "experts",
        Router = "router",
        Head = "head",
    }
}

impl Part {
    /// Whether an engine that quantises a checkpoint while loading it takes this part too.
    pub(super) fn is_quantised_at_load(self) -> bool {
        match self {
            Self::Compressor | Self::GdnGates | Self::Router | Self::Head => false,
            Self::AttentionInput
            | Self::AttentionOutput
            | Self::GdnInput
            | Self::GdnOutput
            | Self::MambaInput
            | Self::MambaOutput
            | Self::LatentProjections
            | Self::Mlp
            | Self::SharedExpert
            | Self::Experts => true,
        }
    }
}

/// One GPU's share of a weight matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    pub part: Part,
    pub outputs: u32,
    pub inputs: u32,
    /// What checkpoints call it; nothing if it is never quantised. Engines fuse some matrices and
    /// need them stored alike, so one of those stands for the rest.
    pub modules: &'static [&'static str],
    /// Decoding folds it into attention, from a second copy that is arranged by head.
    pub absorbed: bool,
}

impl Matrix {
    pub fn new(part: Part, outputs: u32, inputs: u32) -> Self {
        Self {
            part,
            outputs,
            inputs,
            modules: &[],
            absorbed: false,
        }
    }

    fn named(self, modules: &'static [&'static str]) -> Self {
        Self { modules, ..self }
    }

    pub fn weights(&self) -> f64 {
        f64::from(self.outputs) * f64::from(self.inputs)
    }
}

/// A size that tensor parallelism divides.
#[derive(Clone, Copy, Debug)]
pub enum Split {
    /// How many, and what messages call them.
    Heads(u32, &'static str),
    /// These are copied once there are more ranks than heads.
    KvHeads(u32),
    /// The inner width of a feed-forward network.
    Width(Part, u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheSpec {
    pub per_token: Bytes,
    /// Only this many of the latest tokens are read again.
    pub window: Option<u32>,
    /// Of one request, whatever its length.
    pub state: Bytes,
    /// More for each token, on an engine that keeps an index key on every sparse layer, in the
    /// key's widest type.
    pub full_index: Bytes,
    pub recent: Option<RecentTokens>,
}
