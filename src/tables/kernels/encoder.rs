//! A vision encoder's attention, which is not causal, by images and the patches of each.

use super::*;

impl Kernel {
    pub fn encoder_attention(heads: u32, head_size: u32) -> Self {
        Self::new(Kind::of(Operator::EncoderAttention), &[heads, head_size])
    }
}

pub const ATTENTION: KernelSpec = KernelSpec {
    pack_code: 29,
    in_words: "encoder attention",
    axes: Axes::new(2, Phase::ALL),
    columns: Columns::new(&["encoder_attention"], |source| {
        let shape = [Field::NumHeads, Field::HeadDim];
        let mut layout = source.layout(source.kind(), &shape, Field::BatchSize)?;
        layout.length = Some(Length::Of(Field::Isl));
        Ok(layout)
    }),
    roofline: |roofline, size| {
        let [heads, head, ..] = roofline.shape;
        // Each of the queries, keys, values and outputs.
        let values = size.count * size.length * heads * head;
        roofline.bound(4.0 * values * size.length, Quant::Bf16, 4.0 * values * BF16)
    },
    borrowing: Borrowing {
        features: Some(|[heads, head, ..], _| [0.3 * heads.ln(), 1.2 * head.ln(), 0.0, 0.0, 0.0]),
        like_size: |own, size, other| size.times(own.ratio(0, other)),
        ..Borrowing::of(Provider::Library)
    },
};
