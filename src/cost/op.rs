//! The operators that blocks are lowered to. A forward pass is a list of them.

use super::blocks::Operator;
use crate::tables::{Kernel, Phase};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    pub work: Work,
    pub driver: Driver,
    pub resource: Resource,
    pub operator: Operator,
    /// Times in one pass.
    pub repeat: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Kernel(Kernel),
    /// A tabled kernel that stands in for one that no table times.
    StandIn(Kernel),
    /// Decode attention, then the same with a query head for each token that is verified.
    Verifying(Kernel, Kernel),
    /// Experts that run CuTe DSL's grouped GEMMs, timed by another kernel's table.
    CuteDsl(Kernel),
    /// Sending tokens to their experts at twice the bytes of the tables' FP8.
    DispatchInBf16(Kernel),
    /// A GEMM whose input is already quantised, by the kernel before it.
    Prequantised(Kernel),
    /// A collective over this many 2-byte elements for each token.
    Collective(Kernel, u32),
    /// The part of a collective that crosses the network, which no table times.
    Network {
        bytes_per_token: u32,
        hops: u32,
    },
}

/// The size that an operator's time follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Driver {
    /// Each attention-DP rank has its own, and the slowest rank sets the pace.
    Rank(RankSize),
    /// The ranks of a pipeline stage work on it together.
    Stage(StageSize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RankSize {
    /// Padded to the CUDA graph.
    Tokens,
    DecodedTokens,
    /// Decoded tokens, of which a request's drafts share some of the work on its state.
    StateUpdates,
    /// Cached ones included.
    PromptTokens,
    /// Those that need logits.
    SampledTokens,
    /// This and the next two go by the sequences' length too.
    DecodingSequences,
    PrefillChunks,
    /// Each verified token counts as a sequence.
    DecodingQueries,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StageSize {
    /// The tokens of all ranks, with their padding.
    Gathered,
    /// The tokens of the busiest rank.
    Busiest,
    /// The tables' tokens that load the experts as the real ones do. This and the next count only
    /// in steps of their phase; a step with any prefill is a prefill step.
    Routed(Phase),
    /// The tokens that the busiest rank sends to experts.
    Dispatched(Phase),
}

/// What an operator occupies, which decides how much of its time a step waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Compute,
    Link,
    /// A second CUDA stream, which small graphed steps overlap with the routed experts.
    SideStream,
}
