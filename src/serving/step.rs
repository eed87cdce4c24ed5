//! A forward pass, and what it costs.

use crate::units::Seconds;

/// One attention-DP rank's work in a step. The solver passes means, so counts may be fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Batch {
    /// Requests that decode. The cost adds their draft tokens itself.
    pub decoding: f64,
    /// The mean context of those requests.
    pub context: f64,
    /// Prefill chunks.
    pub chunks: f64,
    /// New tokens in all chunks together.
    pub chunk_tokens: f64,
    /// The mean number of tokens already cached before a chunk.
    pub chunk_prefix: f64,
}

/// `count` ranks with the same batch. A step lists every rank that has work; the rest are idle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranks {
    pub batch: Batch,
    pub count: f64,
}

/// Graph padding, launch overheads, speculation and the lockstep of ranks are all inside.
pub trait StepCost: Sync {
    /// From the first pipeline stage's start to the last one's end, with no waiting between.
    fn time(&self, step: &[Ranks]) -> Seconds;

    /// No step that is at least as large as this one in every field takes less, among
    /// steps that all hold a prefill or all do not.
    fn least_time(&self, step: &[Ranks]) -> Seconds;
}
