//! The operators that blocks are lowered to.

use crate::precision::words;
use crate::tables::Kernel;

words! {
    /// What time is reported by.
    Operator, "operator" {
        Projections = "projections",
        Attention = "attention",
        Recurrence = "gated delta net",
        Mlp = "dense mlp",
        Experts = "experts",
        Communication = "communication",
        Head = "output head",
        Speculation = "draft passes",
        SmallKernels = "small kernels",
        Host = "host overhead",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    pub operator: Operator,
    pub work: Work,
    /// Times in one pass.
    pub repeat: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Kernel(Kernel),
    /// A tabled kernel that stands in for one that no table times.
    StandIn(Kernel),
    /// A GEMM whose input is already quantised, by the kernel before it.
    Prequantised {
        gemm: Kernel,
        inputs: u32,
    },
    /// A collective over this many 2-byte elements for each token.
    Collective {
        kernel: Kernel,
        elements: u32,
    },
    /// The part of a collective that crosses the network, which no table times.
    Network {
        bytes_per_token: u32,
        hops: u32,
    },
}

/// The operators of a forward pass, grouped by the size that each depends on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ops {
    /// By one rank's tokens.
    pub rank: Vec<Op>,
    pub rank_collectives: Vec<Op>,
    /// By one rank's decoded tokens.
    pub decoded: Vec<Op>,
    /// By one rank's prompt tokens, cached ones included.
    pub prompt: Vec<Op>,
    /// By the tokens that one rank needs logits for.
    pub logits: Vec<Op>,
    /// By one rank's sequences and their length.
    pub decode_mixing: Vec<Op>,
    pub prefill_mixing: Vec<Op>,
    /// Like `decode_mixing`, but each verified token counts as a sequence.
    pub token_mixing: Vec<Op>,
    /// By the tokens of all ranks.
    pub stage: Vec<Op>,
    pub stage_collectives: Vec<Op>,
    /// By the tokens of all ranks, in steps without and with a prefill.
    pub experts: [Vec<Op>; 2],
    /// By the busiest rank's tokens, in steps without and with a prefill.
    pub dispatch: [Vec<Op>; 2],
    /// By one rank's tokens or all ranks', as dense layers are split.
    pub shared_expert: Vec<Op>,
}
