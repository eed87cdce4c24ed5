//! Counts parameters. Norms, biases and convolutions, under 0.1% of any model, are left out.

use std::collections::BTreeSet;

use super::{Block, Matrix, Model, Moe, Part};

impl Block {
    /// With `experts` of its routed experts, if it has any.
    fn parameters(&self, hidden: u32, experts: fn(&Moe) -> u32) -> f64 {
        let dense: f64 = self.matrices(hidden, 1).iter().map(Matrix::weights).sum();
        let routed = |moe| f64::from(experts(moe)) * moe.expert_weights(hidden);
        dense + self.routed_experts().map_or(0.0, routed)
    }
}

impl Model {
    /// Of the language model: its draft layer and vision tower are not counted.
    pub fn parameters(&self) -> f64 {
        self.count(|moe| moe.experts)
    }

    /// As [`Self::parameters`], with only the experts that one token is routed to.
    pub fn active_parameters(&self) -> f64 {
        self.count(|moe| moe.top_k)
    }

    pub(super) fn draft_parameters(&self) -> f64 {
        let blocks = self.draft.iter();
        blocks
            .map(|block| block.parameters(self.hidden, |moe| moe.experts))
            .sum()
    }

    fn count(&self, experts: fn(&Moe) -> u32) -> f64 {
        let tables = if self.tied_embeddings { 1.0 } else { 2.0 };
        let layers: f64 = self
            .blocks()
            .map(|(block, repeat)| f64::from(repeat) * block.parameters(self.hidden, experts))
            .sum();
        layers + tables * f64::from(self.vocabulary) * f64::from(self.hidden)
    }

    /// The parts that the model has, in their declared order.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = BTreeSet::from([Part::Head]);
        let own_draft = self.draft.iter().filter(|_| self.drafter.is_none());
        for block in self.blocks().map(|(block, _)| block).chain(own_draft) {
            let matrices = block.matrices(self.hidden, 1);
            parts.extend(matrices.iter().map(|matrix| matrix.part));
            parts.extend(block.routed_experts().map(|_| Part::Experts));
        }
        parts.into_iter().collect()
    }
}
