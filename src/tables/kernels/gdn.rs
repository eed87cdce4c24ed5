//! A gated delta net's convolution and delta rule, by sequences and, in prefill, their length.

use super::*;

/// Of the convolution in every table.
pub(super) const CONV_WIDTH: u32 = 4;
pub(super) const SHAPE: [Field; 4] = [
    Field::NumKHeads,
    Field::NumVHeads,
    Field::HeadKDim,
    Field::HeadVDim,
];

impl Kernel {
    /// The shape is key heads, value heads, key size and value size.
    pub fn gdn(phase: Phase, shape: [u32; 4], conv_width: u32, state: StateType) -> [Self; 2] {
        let kind = |operator| Kind::of(operator).in_phase(phase);
        let convolution = Self::new(kind(Operator::GdnConvolution), &shape);
        [
            convolution.with_unrecorded(&[conv_width], &[CONV_WIDTH]),
            Self::new(kind(Operator::GdnDeltaRule).with_cache(state), &shape),
        ]
    }
}

pub const CONVOLUTION: KernelSpec = KernelSpec {
    pack_code: 9,
    in_words: "GDN",
    axes: Axes::new(4, &[Phase::Prefill]),
    columns: Columns::new(&["gdn"], read),
    roofline: |roofline, size| convolve(roofline, size, channels(roofline)),
    borrowing: Borrowing {
        features: Some(|[key_heads, value_heads, key_size, value_size, ..], _| {
            let (keys, values) = (0.3 * key_heads.ln(), 0.5 * value_heads.ln());
            [keys, values, key_size.ln(), value_size.ln(), 0.0]
        }),
        like_size: |own, size, other| size.times(own.ratio(1, other)),
        keeps_state: true,
        ..Borrowing::of(Provider::Library)
    },
};

pub const DELTA_RULE: KernelSpec = KernelSpec {
    pack_code: 10,
    roofline: |roofline, size| {
        let [_, value_heads, key_size, value_size, ..] = roofline.shape;
        let (tokens, values) = (roofline.new_tokens(size), value_heads * value_size);
        let (state, state_passes) = (values * key_size, roofline.by_phase(1.0, 2.0));
        let bytes = tokens * (channels(roofline) + values) * BF16
            + size.count * state_passes * state * roofline.cache_bytes();
        roofline.bound(6.0 * tokens * state, Quant::Bf16, bytes)
    },
    ..CONVOLUTION
};

/// Queries, keys and values.
fn channels(roofline: &Roofline) -> f64 {
    let [key_heads, value_heads, key_size, value_size, ..] = roofline.shape;
    2.0 * key_heads * key_size + value_heads * value_size
}

/// Prefill reads and writes each value once. Decode reads at least half of its window.
pub(super) fn convolve(roofline: &Roofline, size: Size, channels: f64) -> Seconds {
    let width = roofline.unrecorded.map_or(CONV_WIDTH, |figures| figures[0]);
    let passes = roofline.by_phase(2.0, f64::from(width) / 2.0);
    Bytes(passes * (roofline.new_tokens(size) * channels) * BF16) / roofline.gpu.bandwidth
}

fn read(source: &Source) -> Read<Layout> {
    let kind = match source.lowercase(Field::KernelSource)? {
        name if name.contains("conv1d") => source.only(Operator::GdnConvolution)?,
        name if name.contains("delta_rule") => {
            source.with_state(source.only(Operator::GdnDeltaRule)?)?
        }
        _ => return Err(source.unused(Field::KernelSource)),
    };
    source.recurrent(kind.in_phase(Some(source.parsed(Field::Phase)?)), &SHAPE)
}
