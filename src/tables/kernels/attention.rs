//! Grouped-query attention, by sequences and their length.

use super::*;

/// Stands for the window of full attention.
const NO_WINDOW: f32 = 16_384.0;

impl Kernel {
    /// The shape is query heads, KV heads, head size, and the window or 0.
    pub fn attention(phase: Phase, shape: [u32; 4], kv: KvType) -> Self {
        let kind = Kind::of(Operator::Attention).in_phase(phase);
        Self::new(kind.with_cache(kv), &shape)
    }
}

pub const ATTENTION: KernelSpec = KernelSpec {
    pack_code: 3,
    in_words: "attention",
    axes: Axes::new(3, Phase::ALL),
    columns: Columns::new(&["context_attention", "generation_attention"], |source| {
        let shape = [Field::NumHeads, Field::NumKeyValueHeads, Field::HeadDim];
        let mut layout = source.attention(source.kind(), &shape, Length::Cached)?;
        layout.shape[3] = source.row.whole(Field::WindowSize)?.unwrap_or(0);
        Ok(layout)
    }),
    roofline: |roofline, size| {
        let [query_heads, kv_heads, head, window, ..] = roofline.shape;
        let keys = if window > 0.0 { window } else { size.length };
        let bytes = roofline.cached_tokens(size, keys) * kv_heads * roofline.cache_bytes()
            + roofline.new_tokens(size) * query_heads * BF16;
        let flops = 4.0 * roofline.pairs(size, keys) * query_heads * head;
        roofline.attention_bound(flops, 2.0 * head * bytes)
    },
    borrowing: Borrowing {
        features: Some(|[query_heads, kv_heads, head, window, ..], _| {
            let window = if window > 0.0 { window } else { NO_WINDOW };
            let (group, heads) = (0.8 * (query_heads / kv_heads).ln(), 0.2 * kv_heads.ln());
            [group, heads, 1.2 * head.ln(), 0.3 * window.ln(), 0.0]
        }),
        like_size,
        ..Borrowing::of(Provider::Flag)
    },
};

/// The same query heads in prefill, and the same cached heads in decode.
fn like_size(own: &Kernel, mut size: Size, other: Shape) -> Size {
    if own.kind.phase == Some(Phase::Prefill) {
        return size.times(own.ratio(0, other));
    }
    let window = own.shape[3];
    if window > 0 && window != other[3] {
        size.length = size.length.min(window.into());
    }
    size.times(own.ratio(1, other))
}
