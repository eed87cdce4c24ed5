//! DeepSeek-V4's attention blocks, whole, by sequences and their length. Each attends to a window
//! and to compressed entries: those that an indexer picks (CSA), or all of them (HCA).

use serde::Deserialize;

use super::*;
use crate::tables::rules::Rules;

/// A whole block, before TP splits it. The last three figures are 0 without an indexer.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompressedShape {
    pub hidden: u32,
    pub heads: u32,
    pub head_size: u32,
    pub query_rank: u32,
    pub output_rank: u32,
    pub groups: u32,
    pub window: u32,
    /// Tokens in one compressed entry; 0 for a block that has only its window.
    pub ratio: u32,
    pub index_heads: u32,
    pub index_size: u32,
    pub top_k: u32,
}

/// The ratio of the timed blocks that have no indexer.
const HEAVY_RATIO: u32 = 128;

impl CompressedShape {
    #[rustfmt::skip]
    fn figures(self) -> Unrecorded {
        [self.hidden, self.head_size, self.query_rank, self.output_rank, self.heads / self.groups.max(1),
         self.window, self.ratio, self.index_heads, self.index_size, self.top_k]
    }

    /// The block of this operator that was timed with the nearest hidden size.
    fn timed(operator: Operator, hidden: u32) -> Option<Self> {
        let all = Rules::get().ok()?.compressed_models.values();
        let mut block = *all.min_by_key(|block| block.hidden.abs_diff(hidden))?;
        if operator == Operator::Hca {
            (block.ratio, block.index_heads) = (HEAVY_RATIO, 0);
            (block.index_size, block.top_k) = (0, 0);
        }
        Some(block)
    }
}

impl Kernel {
    /// One GPU's share of the block, with all of its projections. Its cache is always FP8.
    pub fn compressed_attention(
        phase: Phase,
        tp: u32,
        block: CompressedShape,
        quant: Quant,
    ) -> Self {
        let operator = match block.top_k {
            0 => Operator::Hca,
            _ => Operator::Csa,
        };
        let timed = CompressedShape::timed(operator, block.hidden).unwrap_or(block);
        let kind = Kind::of(operator).in_phase(phase).with_cache(Cache::Fp8);
        let shape = [block.heads.div_ceil(tp), timed.hidden];
        Self::new(kind.with_quant(quant), &shape)
            .with_unrecorded(&block.figures(), &timed.figures())
    }
}

pub const CSA: KernelSpec = KernelSpec {
    pack_code: 20,
    in_words: "compressed attention",
    axes: Axes::new(2, Phase::ALL),
    columns: Columns::new(
        &[
            "dsv4_csa_context_module",
            "dsv4_csa_generation_module",
            TOP_K_ALONE,
        ],
        read,
    ),
    roofline,
    borrowing: Borrowing {
        features: Some(|[heads, hidden, ..], _| [heads.ln(), 1.5 * hidden.ln(), 0.0, 0.0, 0.0]),
        ..Borrowing::MODULE
    },
};

pub const HCA: KernelSpec = KernelSpec {
    pack_code: 21,
    columns: Columns::new(
        &["dsv4_hca_context_module", "dsv4_hca_generation_module"],
        read,
    ),
    ..CSA
};

/// Times the indexer's top-k on the equal scores that dummy weights give, and on distinct ones.
const TOP_K_ALONE: &str = "dsv4_csa_topk_calib";

fn read(source: &Source) -> Read<Layout> {
    let kind = source.weighted(Field::GemmType)?;
    let mut layout = source.attention(kind, &[Field::NumHeads], Length::Cached)?;
    let timed = Rules::get()?.compressed_model(source.row.word(Field::Model)?);
    layout.shape[1] = timed.ok_or_else(|| source.unused(Field::Model))?.hidden;
    if source.op_name == TOP_K_ALONE {
        let mode = source.lowercase(Field::ScoreMode)?;
        let (phase, length, scores) = match mode.split_once('_') {
            Some(("v1", scores)) => (Phase::Prefill, Length::Prompt, scores),
            Some(("v2", scores)) => (Phase::Decode, Length::Cached, scores),
            _ => return Err(source.unused(Field::ScoreMode)),
        };
        (layout.kind.phase, layout.length) = (Some(phase), Some(length));
        layout.role = match scores {
            "flat" => Role::AsTimed,
            _ => Role::AsServed,
        };
    }
    Ok(layout)
}

fn roofline(roofline: &Roofline, size: Size) -> Seconds {
    let [heads, hidden, ..] = roofline.shape;
    let timed = || CompressedShape::timed(roofline.kind.operator, hidden as u32);
    let figures = (roofline.unrecorded.copied()).or_else(|| timed().map(CompressedShape::figures));
    #[rustfmt::skip]
    let [hidden, head, query_rank, output_rank, group, window, ratio, index_heads, index_size, top_k] =
        figures.unwrap_or_default().map(f64::from);

    let per_head = (query_rank + output_rank) * head + output_rank * hidden / group.max(1.0);
    let replicated = hidden * (query_rank + head) + query_rank * index_heads * index_size;
    let tokens = roofline.new_tokens(size);
    let projections = roofline.product(tokens, replicated + heads * per_head, 2.0 * hidden);

    // In prefill, `ratio` queries see each count of entries.
    let length = if ratio > 0.0 {
        size.length / ratio
    } else {
        0.0
    };
    let (entries, queries) = (Size { length, ..size }, roofline.by_phase(ratio, 1.0));
    let picked = if top_k > 0.0 { top_k } else { length };
    let pairs = roofline.pairs(size, window) + queries * roofline.pairs(entries, picked);
    let cached = roofline.cached_tokens(size, window) + roofline.cached_tokens(entries, picked);
    let bytes = (cached + 2.0 * tokens * heads * BF16) * head;
    let core = roofline.attention_bound(4.0 * pairs * heads * head, bytes);

    // Some engines keep the index in FP4, and none scores while every entry is picked.
    let length = (length - picked).max(0.0);
    let scored = queries * roofline.pairs(Size { length, ..size }, length);
    let flops = 2.0 * scored * index_heads * index_size;
    let indexer = roofline.bound(flops, Quant::Nvfp4, size.count * length * index_size / 2.0);
    projections + core + indexer
}
