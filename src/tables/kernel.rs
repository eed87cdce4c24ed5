//! What can be looked up. Every shape is one GPU's share, unless it says otherwise.

use crate::precision::{KvType, Quant, StateType, words};

words! {
    Phase, "phase" {
        Prefill = "prefill" | "context",
        Decode = "decode" | "generation",
    }
}

/// Where on a kernel's curve or surface to look.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// Tokens, sequences or elements, as each [`Kernel`] says.
    pub count: f64,
    /// Tokens of each sequence: new in prefill, attended in decode. 1 where it has no meaning.
    pub length: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Counts tokens.
    Gemm {
        outputs: u32,
        inputs: u32,
        quant: Quant,
    },
    /// Counts tokens over the whole EP group.
    Experts(Experts),
    /// Counts sequences, as do all down to `Gdn`.
    Attention {
        phase: Phase,
        query_heads: u32,
        kv_heads: u32,
        head_size: u32,
        window: Option<u32>,
        kv: KvType,
        backend: Option<String>,
    },
    /// The attention core alone, without projections.
    Mla {
        phase: Phase,
        heads: u32,
        kv: KvType,
        backend: Option<String>,
    },
    /// A whole DeepSeek-V3 attention block, projections included.
    MlaModule {
        phase: Phase,
        heads: u32,
        kv: KvType,
        quant: Quant,
    },
    /// A whole sparse attention block with its indexer; `hidden` tells the architectures apart.
    SparseMlaModule {
        phase: Phase,
        hidden: u32,
        heads: u32,
        kv: KvType,
        quant: Quant,
    },
    /// Convolution and delta rule together.
    Gdn {
        phase: Phase,
        key_heads: u32,
        value_heads: u32,
        key_size: u32,
        value_size: u32,
        state: StateType,
    },
    /// Both per-head products around absorbed decoding. Counts tokens.
    MlaAbsorb { heads: u32, quant: Quant },
    /// Within one link domain. Counts 2-byte elements of the whole buffer.
    Collective { kind: Collective, gpus: u32 },
    /// Dispatch and combine, over any number of nodes. Counts tokens of one rank.
    AllToAll {
        phase: Phase,
        gpus: u32,
        hidden: u32,
        experts: u32,
        top_k: u32,
    },
}

/// The routed experts of a layer. The shape is the whole layer's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Experts {
    pub hidden: u32,
    pub width: u32,
    pub experts: u32,
    pub top_k: u32,
    pub tp: u32,
    pub ep: u32,
    pub quant: Quant,
    /// The engine's flag value; none for whichever it picks itself.
    pub backend: Option<String>,
    pub routing: Routing,
    /// Set when tokens arrive by all-to-all, which has its own kernels for each phase.
    pub dispatched: Option<Phase>,
}

words! {
    Routing, "routing" {
        Balanced = "balanced" | "uniform",
        /// Expert loads follow a power law of exponent 1.01.
        Skewed = "skewed",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// The engine's own kernel, replayed from a graph.
    EngineAllReduce,
    AllReduce,
    AllGather,
    ReduceScatter,
}
