//! The operators of multi-head and grouped-query attention.

use super::Operator;
use crate::cost::lower::{Lowering, attention_backend};
use crate::cost::op::RankSize::*;
use crate::cost::op::{Driver, Work};
use crate::model::{Attention, BlockTrait, QkNorm};
use crate::tables::Phase::{Decode, Prefill};
use crate::tables::{Kernel, Phase};

impl Lowering<'_> {
    pub(super) fn attention(&mut self, attention: &Attention) {
        let (tp, kv) = (self.worker.layout.tp, self.worker.deployment.kv);
        let kv_heads = attention.kv_heads.div_ceil(tp);
        let window = attention.window.unwrap_or(0);
        self.attention_core(attention.query_heads.div_ceil(tp), |phase, heads| {
            Kernel::attention(phase, [heads, kv_heads, attention.head_size, window], kv)
        });
        if attention.qk_norm == QkNorm::AcrossHeads {
            const TWO_FP32_SUMS: u32 = 4;
            self.all_reduce(TWO_FP32_SUMS);
        }
    }

    /// Verifying reads the cache once for several queries, much as more query heads would.
    pub(super) fn attention_core(&mut self, heads: u32, kernel: impl Fn(Phase, u32) -> Kernel) {
        // A drafter cannot use the kernel of a model whose attention is of another kind.
        let traits = self.worker.deployment.model.traits();
        let is_own = !self.is_drafter() || !traits.has(BlockTrait::Latent);
        let backend = is_own.then(|| attention_backend(self.worker));
        let decode = kernel(Decode, heads).with_backend(backend.clone());
        let work = match self.queries() {
            1 => Work::Kernel(decode),
            queries => Work::Verifying(decode, kernel(Decode, heads * queries)),
        };
        self.push(Operator::Attention, Driver::Rank(DecodingSequences), work);
        let prefill = kernel(Prefill, heads).with_backend(backend);
        self.kernels(Operator::Attention, PrefillChunks, [prefill]);
    }
}
