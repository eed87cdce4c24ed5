//! Engine profiles. Code asks a profile what it can do, never for its name.

use crate::error::Result;

#[derive(Clone, Debug, PartialEq)]
pub struct Engine {
    pub name: String,
    pub execution: Execution,
}

/// How the engine runs a forward pass.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Execution {
    /// Graphs are keyed by tokens, not requests, and cover small mixed steps too.
    pub graphs_by_tokens: bool,
    /// Pairs of (up to this size, in steps of); the last step goes on for ever.
    pub graph_steps: Vec<(u32, u32)>,
    /// The shared expert runs beside the routed ones up to this many tokens.
    pub shared_expert_overlap_tokens: u32,
    /// Under attention DP the shared expert and dense MLPs stay within the attention group.
    pub dense_follows_attention: bool,
}

impl Engine {
    pub fn load(_name: &str) -> Result<Self> {
        unimplemented!()
    }

    pub fn built_in() -> Result<Vec<Self>> {
        unimplemented!()
    }
}
