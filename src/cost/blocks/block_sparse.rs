//! The operators of block-sparse attention, whose tables time the whole block.

use crate::cost::lower::Lowering;
use crate::model::{BlockSparseAttention, Matrix, Part};
use crate::tables::{BlockSparseShape, Kernel};

impl Lowering<'_> {
    pub(super) fn block_sparse(
        &mut self,
        block: &BlockSparseAttention,
        matrices: &mut Vec<Matrix>,
    ) {
        let (tp, kv) = (self.worker.layout.tp, self.worker.deployment.kv);
        let shape = BlockSparseShape {
            hidden: self.hidden,
            query_heads: block.query_heads.div_ceil(tp),
            kv_heads: block.kv_heads.div_ceil(tp),
            index_heads: block.index_heads.div_ceil(tp),
            head_size: block.head_size,
            index_size: block.index_size,
            top_k: block.top_blocks * block.block_tokens,
        };
        let quant = self.quant(Part::AttentionInput);
        self.whole_attention(matrices, |phase| {
            Kernel::block_sparse_module(phase, shape, kv, quant)
        });
    }
}
