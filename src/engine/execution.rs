//! How an engine runs a forward pass.

use super::{Condition, stage};

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Execution {
    /// Graphs are keyed by tokens, not requests.
    pub graphs_by_tokens: bool,
    /// Pairs of (up to this size, in steps of); the last step goes on for ever.
    pub graph_steps: Vec<(u32, u32)>,
    /// A step with a prefill is replayed from graphs up to this many tokens.
    pub graphed_prefill_tokens: u32,
    /// Where prefills are graphed whatever their size.
    #[serde(default)]
    pub graphs_every_prefill: Vec<Condition<{ stage::KERNELS }>>,
    /// The shared expert runs beside the routed ones up to this many tokens.
    pub shared_expert_overlap_tokens: u32,
    /// The host goes through each request's accepted drafts, where others do that on the GPU.
    #[serde(default)]
    pub accepts_drafts_on_host: bool,
    /// When tokens are quantised before they are sent to other ranks' experts, and not after.
    #[serde(default)]
    pub sends_quantised_tokens: Vec<Condition<{ stage::KERNELS }>>,
    /// Expert kernels written in CuTe DSL, which no table times under all-to-all.
    #[serde(default)]
    pub cutedsl_kernels: Vec<String>,
    /// When it runs its plain all-reduce, and not the kernel that is fused with a norm.
    #[serde(default)]
    pub unfused_all_reduce: Vec<Condition<{ stage::WORKER }>>,
    /// Under attention DP the shared expert and dense MLPs stay within the attention group.
    pub dense_follows_attention: bool,
    /// Its sparse MLA tables leave out the block's first projection.
    pub sparse_module_omits_down_projection: bool,
}

impl Execution {
    /// The smallest graph that holds `size`.
    #[inline]
    pub fn graph_size(&self, size: f64) -> f64 {
        let holding = self
            .graph_steps
            .iter()
            .find(|&&(most, _)| size <= f64::from(most));
        let step = holding
            .or(self.graph_steps.last())
            .map_or(1.0, |&(_, step)| f64::from(step));
        (size / step).ceil() * step
    }
}

#[cfg(test)]
mod tests {
    use crate::engine::Engine;

    #[test]
    fn a_batch_pads_to_the_next_graph() {
        let execution = Engine::load("sglang").unwrap().execution;
        let padded =
            [1.0, 3.0, 9.0, 13.0, 17.0, 257.0, 513.0].map(|size| execution.graph_size(size));
        assert_eq!(padded, [1.0, 4.0, 12.0, 16.0, 24.0, 272.0, 544.0]);
    }
}
