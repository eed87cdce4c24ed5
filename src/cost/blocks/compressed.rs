//! The operators of compressed attention, whose tables time the whole block.

use crate::cost::lower::Lowering;
use crate::model::{CompressedAttention, Matrix, Part};
use crate::tables::{CompressedShape, Kernel};

impl Lowering<'_> {
    pub(super) fn compressed(&mut self, block: &CompressedAttention, matrices: &mut Vec<Matrix>) {
        let indexer = block.indexer;
        let shape = CompressedShape {
            hidden: self.hidden,
            heads: block.heads,
            head_size: block.head_size,
            query_rank: block.query_rank,
            output_rank: block.output_rank,
            groups: block.output_groups,
            window: block.window,
            ratio: block.ratio.unwrap_or(0),
            index_heads: indexer.map_or(0, |indexer| indexer.heads),
            index_size: indexer.map_or(0, |indexer| indexer.head_size),
            top_k: indexer.map_or(0, |indexer| indexer.top_k),
        };
        let (tp, quant) = (self.worker.layout.tp, self.quant(Part::AttentionInput));
        self.whole_attention(matrices, |phase| {
            Kernel::compressed_attention(phase, tp, shape, quant)
        });
    }
}
