//! Multi-head latent attention: its core, the products around it, and whole modules. All go by
//! sequences and their length but the products, which go by tokens.

use serde::Deserialize;

use super::*;
use crate::error::Result;
use crate::tables::rules::Rules;

/// A block's shape apart from its heads. The last three figures are 0 in a dense one.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MlaShape<Figure = u32> {
    pub hidden: Figure,
    pub query_rank: Figure,
    pub kv_rank: Figure,
    pub nope_size: Figure,
    pub rope_size: Figure,
    pub value_size: Figure,
    pub index_heads: Figure,
    pub index_size: Figure,
    pub top_k: Figure,
}

/// The block that every dense table times.
const DENSE: Unrecorded = [7168, 1536, 512, 128, 64, 128, 0, 0, 0, 0];
/// The least of each figure among the sparse blocks that are timed, so a bound on them all.
const LEAST_SPARSE: Unrecorded = [0, 1536, 512, 128, 64, 128, 32, 128, 2048, 0];

#[rustfmt::skip]
impl MlaShape {
    pub(super) fn figures(self) -> Unrecorded {
        [self.hidden, self.query_rank, self.kv_rank, self.nope_size, self.rope_size, self.value_size,
         self.index_heads, self.index_size, self.top_k, 0]
    }

    pub(super) fn of(roofline: &Roofline, tabled: Unrecorded) -> MlaShape<f64> {
        let [hidden, query_rank, kv_rank, nope_size, rope_size, value_size, index_heads, index_size, top_k, _] =
            roofline.unrecorded.unwrap_or(&tabled).map(f64::from);
        MlaShape { hidden, query_rank, kv_rank, nope_size, rope_size, value_size, index_heads, index_size, top_k }
    }

    /// Outside a module, the sizes that only the projections have do not count.
    fn core(self) -> Unrecorded {
        Self { hidden: DENSE[0], query_rank: DENSE[1], ..self }.figures()
    }
}

impl Kernel {
    /// Attention alone, without projections.
    pub fn mla_core(phase: Phase, heads: u32, block: MlaShape, kv: KvType) -> Self {
        let kind = Kind::of(Operator::Mla).in_phase(phase).with_cache(kv);
        Self::new(kind, &[heads]).with_unrecorded(&block.core(), &DENSE)
    }

    /// The per-head products before and after the core, which stand in for the expansion in decode.
    pub fn mla_absorb(heads: u32, block: MlaShape, quant: Quant) -> [Self; 2] {
        // These weights are rescaled per tensor at load, or expanded from 4 bits.
        let quant = match quant {
            Quant::Fp8Block | Quant::Fp8Tensor => Quant::Fp8Tensor,
            _ => Quant::Bf16,
        };
        [Operator::AbsorbQuery, Operator::AbsorbOutput].map(|operator| {
            let kernel = Self::new(Kind::of(operator).with_quant(quant), &[heads]);
            kernel.with_unrecorded(&block.core(), &DENSE)
        })
    }

    /// A whole block, projections included. A sparse one is read from the nearest that was timed.
    pub fn mla_module(
        phase: Phase,
        heads: u32,
        block: MlaShape,
        kv: KvType,
        quant: Quant,
    ) -> Result<Self> {
        let own = block.figures();
        let distance = |timed: &Unrecorded| -> f64 {
            let apart = |(&own, &timed)| (f64::from(own) / f64::from(timed)).ln().abs();
            let recorded = own.iter().zip(timed).filter(|(_, timed)| **timed > 0);
            recorded.map(apart).sum()
        };
        let sparse = Rules::get()?.sparse_architectures.values();
        let sparse = sparse.filter(|_| block.top_k > 0).map(|one| one.figures());
        let nearest = sparse.min_by(|a, b| distance(a).total_cmp(&distance(b)));
        let (operator, hidden, timed) = match nearest {
            Some(timed) => (Operator::SparseMlaModule, timed[0], timed),
            None => (Operator::MlaModule, 0, DENSE),
        };
        let kind = Kind::of(operator).in_phase(phase).with_cache(kv);
        Ok(Self::new(kind.with_quant(quant), &[heads, hidden]).with_unrecorded(&own, &timed))
    }
}

pub const CORE: KernelSpec = KernelSpec {
    pack_code: 4,
    in_words: "MLA",
    axes: Axes::new(1, Phase::ALL),
    columns: Columns::new(
        &[
            "mla_context",
            "context_mla",
            "mla_generation",
            "generation_mla",
        ],
        |source| source.attention(source.kind(), &[Field::NumHeads], Length::Cached),
    ),
    roofline: |roofline, size| core(roofline, size, &MlaShape::of(roofline, DENSE), size.length),
    borrowing: Borrowing::of(Provider::Flag),
};

pub const ABSORB_QUERY: KernelSpec = KernelSpec {
    pack_code: 5,
    in_words: "MLA bmm",
    axes: Axes::new(1, &[]),
    columns: Columns::new(&["mla_gen_pre"], |source| {
        let kind = source.weighted(Field::BmmDtype)?;
        source.layout(kind, &[Field::NumHeads], Field::NumTokens)
    }),
    roofline: |roofline, size| absorb(roofline, size, |block| block.nope_size),
    borrowing: Borrowing::of(Provider::Library),
};

pub const ABSORB_OUTPUT: KernelSpec = KernelSpec {
    pack_code: 6,
    columns: Columns::new(&["mla_gen_post"], ABSORB_QUERY.columns.read),
    roofline: |roofline, size| absorb(roofline, size, |block| block.value_size),
    ..ABSORB_QUERY
};

pub const MODULE: KernelSpec = KernelSpec {
    pack_code: 7,
    columns: Columns::new(
        &["mla_context_module", "mla_generation_module"],
        read_module,
    ),
    roofline: |roofline, size| {
        let block = MlaShape::of(roofline, DENSE);
        projections(roofline, size, &block) + core(roofline, size, &block, size.length)
    },
    borrowing: Borrowing::of(Provider::Engine),
    ..CORE
};

/// Its tables record the hidden size too, which tells their blocks apart.
pub const SPARSE_MODULE: KernelSpec = KernelSpec {
    pack_code: 8,
    in_words: "sparse MLA",
    axes: Axes::new(2, Phase::ALL),
    columns: Columns::new(&["dsa_context_module", "dsa_generation_module"], |source| {
        let mut layout = read_module(source)?;
        let name = source.row.word(Field::Architecture)?;
        let mut timed = Rules::get()?.sparse_architectures.iter();
        let timed = timed.find(|(known, _)| known.eq_ignore_ascii_case(name));
        layout.shape[1] = timed
            .ok_or_else(|| source.unused(Field::Architecture))?
            .1
            .hidden;
        Ok(layout)
    }),
    roofline: |roofline, size| {
        let block = tabled_sparse(roofline);
        projections(roofline, size, &block)
            + core(roofline, size, &block, block.top_k)
            + indexer(roofline, size, &block)
    },
    borrowing: Borrowing {
        features: Some(|[heads, hidden, ..], _| [heads.ln(), 5.0 * hidden.ln(), 0.0, 0.0, 0.0]),
        ..Borrowing::of(Provider::Engine)
    },
};

pub(super) fn tabled_sparse(roofline: &Roofline) -> MlaShape<f64> {
    let mut tabled = LEAST_SPARSE;
    tabled[0] = roofline.shape[1] as u32;
    MlaShape::of(roofline, tabled)
}

fn read_module(source: &Source) -> Read<Layout> {
    let kind = source.weighted(Field::GemmType)?;
    source.attention(kind, &[Field::NumHeads], Length::Of(Field::Step))
}

/// Prefill attends over expanded heads, and decode over the latent itself.
pub(super) fn core(roofline: &Roofline, size: Size, block: &MlaShape<f64>, keys: f64) -> Seconds {
    let heads = roofline.shape[0];
    let per_head = roofline.by_phase(block.nope_size + block.value_size, 2.0 * block.kv_rank)
        + block.rope_size;
    let cached = roofline.cached_tokens(size, keys) * (block.kv_rank + block.rope_size);
    let bytes =
        cached * roofline.cache_bytes() + roofline.new_tokens(size) * heads * per_head * BF16;
    roofline.attention_bound(2.0 * roofline.pairs(size, keys) * heads * per_head, bytes)
}

fn absorb(roofline: &Roofline, size: Size, head_size: fn(&MlaShape<f64>) -> f64) -> Seconds {
    let block = MlaShape::of(roofline, DENSE);
    let (heads, head, latent) = (roofline.shape[0], head_size(&block), block.kv_rank);
    roofline.product(size.count, heads * head * latent, heads * (head + latent))
}

/// The down projection is not counted, as some module tables leave it out.
pub(super) fn projections(roofline: &Roofline, size: Size, block: &MlaShape<f64>) -> Seconds {
    let per_head = block.query_rank * (block.nope_size + block.rope_size)
        + block.kv_rank * (block.nope_size + block.value_size)
        + block.value_size * block.hidden;
    // The indexer's queries count only between whole shapes, so the pack's bound stays as it is.
    let index = block.query_rank * block.index_heads * block.index_size;
    let weights = roofline.shape[0] * per_head + roofline.unrecorded.map_or(0.0, |_| index);
    roofline.product(roofline.new_tokens(size), weights, 2.0 * block.hidden)
}

/// The tables' indexers skip the tokens up to their `top_k`, which are all selected. That does not
/// follow a block's own `top_k`: past it every token is scored, so a larger one saves nothing.
pub(super) fn indexer(roofline: &Roofline, size: Size, block: &MlaShape<f64>) -> Seconds {
    let [.., skipped, _] = LEAST_SPARSE;
    let length = (size.length - f64::from(skipped)).max(0.0);
    let pairs = roofline.pairs(Size { length, ..size }, length);
    let flops = 2.0 * pairs * block.index_heads * block.index_size;
    roofline.bound(
        flops,
        Quant::Fp8Tensor,
        size.count * length * block.index_size,
    )
}
