//! Two kinds of sparse MLA block that save on the indexer, whole, by sequences and their length.

use super::mla::{SPARSE_MODULE, core, indexer, projections, tabled_sparse};
use super::*;
use crate::error::Result;

/// The block that the pooled tables time, and the tokens in one entry of its index.
const POOLED: Unrecorded = [4096, 1536, 512, 256, 0, 256, 32, 128, 2048, 4];

impl Kernel {
    /// A sparse block that reuses an earlier layer's top-k.
    pub fn mla_module_without_indexer(
        phase: Phase,
        heads: u32,
        block: MlaShape,
        kv: KvType,
        quant: Quant,
    ) -> Result<Self> {
        let mut kernel = Self::mla_module(phase, heads, block, kv, quant)?;
        if kernel.kind.operator == Operator::SparseMlaModule {
            kernel.kind.operator = Operator::SharedIndexMlaModule;
        }
        Ok(kernel)
    }

    /// A sparse block whose index has one entry for each `pool` tokens. On every engine it
    /// includes the down projection.
    pub fn pooled_mla_module(
        phase: Phase,
        heads: u32,
        block: MlaShape,
        pool: u32,
        kv: KvType,
        quant: Quant,
    ) -> Self {
        let kind = Kind::of(Operator::PooledMlaModule).in_phase(phase);
        let mut own = block.figures();
        own[9] = pool.max(1);
        Self::new(kind.with_cache(kv).with_quant(quant), &[heads]).with_unrecorded(&own, &POOLED)
    }
}

pub const SHARED_INDEX_MODULE: KernelSpec = KernelSpec {
    pack_code: 18,
    in_words: "shared-index MLA",
    columns: Columns::new(
        &[
            "dsa_context_module_skip_indexer",
            "dsa_generation_module_skip_indexer",
        ],
        SPARSE_MODULE.columns.read,
    ),
    roofline: |roofline, size| {
        let mut block = tabled_sparse(roofline);
        block.index_heads = 0.0;
        projections(roofline, size, &block) + core(roofline, size, &block, block.top_k)
    },
    borrowing: Borrowing {
        features: SPARSE_MODULE.borrowing.features,
        ..Borrowing::MODULE
    },
    ..SPARSE_MODULE
};

pub const POOLED_MODULE: KernelSpec = KernelSpec {
    pack_code: 19,
    in_words: "pooled-index MLA",
    axes: Axes::new(1, Phase::ALL),
    columns: Columns::new(
        &["pooled_mla_context_module", "pooled_mla_generation_module"],
        mla::MODULE.columns.read,
    ),
    roofline: |roofline, size| {
        let block = MlaShape::of(roofline, POOLED);
        let pool = f64::from(roofline.unrecorded.unwrap_or(&POOLED)[9]);
        projections(roofline, size, &block)
            + core(roofline, size, &block, block.top_k)
            + indexer(roofline, size, &block) / pool
    },
    borrowing: Borrowing::MODULE,
};
