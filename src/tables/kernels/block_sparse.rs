//! Grouped-query attention over the blocks of tokens that an indexer picks (MiniMax's MSA). A table
//! times the whole block, by sequences and their length.

use super::*;

/// The three counts of heads are one GPU's.
#[derive(Clone, Copy)]
pub struct BlockSparseShape {
    pub hidden: u32,
    pub query_heads: u32,
    pub kv_heads: u32,
    pub index_heads: u32,
    pub head_size: u32,
    pub index_size: u32,
    /// Tokens in all of the blocks that are picked.
    pub top_k: u32,
}

impl BlockSparseShape {
    /// The block that every table times, at this many query heads.
    fn timed(query_heads: u32) -> Self {
        let kv_heads = query_heads.div_ceil(16).min(4);
        Self {
            hidden: 6144,
            query_heads,
            kv_heads,
            index_heads: kv_heads,
            head_size: 128,
            index_size: 128,
            top_k: 2048,
        }
    }

    #[rustfmt::skip]
    fn figures(self) -> Unrecorded {
        padded(&[self.hidden, self.kv_heads, self.index_heads, self.head_size, self.index_size, self.top_k])
    }
}

impl Kernel {
    /// With its projections, QK norm and indexer.
    pub fn block_sparse_module(
        phase: Phase,
        block: BlockSparseShape,
        kv: KvType,
        quant: Quant,
    ) -> Self {
        let kind = Kind::of(Operator::BlockSparseModule).in_phase(phase);
        let timed = BlockSparseShape::timed(block.query_heads);
        Self::new(kind.with_cache(kv).with_quant(quant), &[block.query_heads])
            .with_unrecorded(&block.figures(), &timed.figures())
    }
}

pub const MODULE: KernelSpec = KernelSpec {
    pack_code: 23,
    in_words: "block-sparse attention",
    axes: Axes::new(1, Phase::ALL),
    columns: Columns::new(&["msa_context_module", "msa_generation_module"], |source| {
        let kind = source.weighted(Field::GemmType)?;
        source.attention(kind, &[Field::NumHeads], Length::Cached)
    }),
    roofline,
    borrowing: Borrowing::MODULE,
};

fn roofline(roofline: &Roofline, size: Size) -> Seconds {
    let heads = roofline.shape[0];
    let timed = BlockSparseShape::timed(heads as u32).figures();
    let [hidden, kv_heads, index_heads, head, index_size, top_k, ..] =
        roofline.unrecorded.unwrap_or(&timed).map(f64::from);
    let weights = hidden * (2.0 * (heads + kv_heads) * head + (index_heads + 1.0) * index_size);
    let projections = roofline.product(roofline.new_tokens(size), weights, 2.0 * hidden);

    let cached = roofline.cached_tokens(size, top_k) * 2.0 * kv_heads * head;
    let flops = 4.0 * roofline.pairs(size, top_k) * heads * head;
    let core = roofline.attention_bound(flops, cached * roofline.cache_bytes());

    let flops = 2.0 * roofline.pairs(size, size.length) * index_heads * index_size;
    let keys = size.count * size.length * index_size;
    projections + core + roofline.attention_bound(flops, keys * roofline.cache_bytes())
}
