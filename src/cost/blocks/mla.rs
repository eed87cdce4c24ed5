//! The operators of multi-head latent attention, dense or sparse.

use super::Operator;
use crate::cost::lower::{Lowering, site};
use crate::cost::op::RankSize::*;
use crate::error::Result;
use crate::model::{Matrix, Mla, Part};
use crate::tables::Phase::{Decode, Prefill};
use crate::tables::{Kernel, MlaShape};

impl Lowering<'_> {
    /// Takes out of `matrices` those that a table of the whole module already times.
    pub(super) fn mla(&mut self, mla: &Mla, matrices: &mut Vec<Matrix>) -> Result<()> {
        let (deployment, indexer) = (self.worker.deployment, mla.indexer.as_ref());
        let (heads, kv) = (mla.heads.div_ceil(self.worker.layout.tp), deployment.kv);
        let shape = MlaShape {
            hidden: self.hidden,
            query_rank: mla.query_rank,
            kv_rank: mla.kv_rank,
            nope_size: mla.nope_size,
            rope_size: mla.rope_size,
            value_size: mla.value_size,
            index_heads: indexer.map_or(0, |indexer| indexer.heads),
            index_size: indexer.map_or(0, |indexer| indexer.head_size),
            top_k: indexer.map_or(0, |indexer| indexer.top_k),
        };
        let quant = self.quant(Part::AttentionInput);
        let gate = mla.output_gate(self.hidden, self.worker.layout.tp);
        let core = |phase, heads| Kernel::mla_core(phase, heads, shape, kv);
        if let Some(pool) = indexer.and_then(|indexer| indexer.pool) {
            let module = |phase| Kernel::pooled_mla_module(phase, heads, shape, pool, kv, quant);
            self.whole_attention(matrices, module);
            matrices.extend(gate);
            return Ok(());
        }
        let module = |phase| match indexer.is_some_and(|indexer| indexer.shared) {
            true => Kernel::mla_module_without_indexer(phase, heads, shape, kv, quant),
            false => Kernel::mla_module(phase, heads, shape, kv, quant),
        };
        let covers = |kernel| self.tables.covers(site(self.worker), &kernel);
        if indexer.is_some()
            || (self.queries() == 1 && !covers(core(Decode, heads)) && covers(module(Decode)?))
        {
            self.kernels(Operator::Attention, DecodingQueries, [module(Decode)?]);
            self.kernels(Operator::Attention, PrefillChunks, [module(Prefill)?]);
            let omits_first = deployment
                .engine
                .execution
                .sparse_module_omits_down_projection;
            matrices.truncate(usize::from(indexer.is_some() && omits_first));
            matrices.extend(gate);
        } else {
            let products = Kernel::mla_absorb(heads, shape, quant);
            self.kernels(Operator::Attention, DecodedTokens, products);
            self.attention_core(heads, core);
        }
        Ok(())
    }
}
