//! Mamba-2's convolution and scan, by sequences and, in prefill, their length.

use super::gdn::CONV_WIDTH;
use super::*;

impl Kernel {
    /// The shape is heads, head size, state size and groups.
    pub fn mamba2(phase: Phase, shape: [u32; 4], conv_width: u32, state: StateType) -> [Self; 2] {
        let kind = |operator| Kind::of(operator).in_phase(phase);
        let convolution = Self::new(kind(Operator::Mamba2Convolution), &shape);
        [
            convolution.with_unrecorded(&[conv_width], &[CONV_WIDTH]),
            Self::new(kind(Operator::Mamba2Scan).with_cache(state), &shape),
        ]
    }
}

pub const CONVOLUTION: KernelSpec = KernelSpec {
    pack_code: 27,
    in_words: "Mamba-2 convolution",
    axes: Axes::new(4, &[Phase::Prefill]),
    columns: Columns::new(&["mamba2"], read),
    roofline: |roofline, size| gdn::convolve(roofline, size, channels(roofline)),
    borrowing: Borrowing {
        features: Some(|[heads, head, state, groups, ..], _| {
            let (heads, groups) = (0.5 * heads.ln(), 0.1 * groups.ln());
            [heads, head.ln(), state.ln(), groups, 0.0]
        }),
        like_size: |own, size, other| size.times(own.ratio(0, other)),
        keeps_state: true,
        ..Borrowing::of(Provider::Library)
    },
};

/// The chunked scan in prefill, and the state's update in decode.
pub const SCAN: KernelSpec = KernelSpec {
    pack_code: 28,
    in_words: "Mamba-2 recurrence",
    roofline: |roofline, size| {
        let [heads, head, state_size, ..] = roofline.shape;
        let (tokens, state) = (roofline.new_tokens(size), heads * head * state_size);
        let bytes = tokens * (channels(roofline) + heads * head) * BF16
            + size.count * roofline.by_phase(1.0, 2.0) * state * roofline.cache_bytes();
        roofline.bound(4.0 * tokens * state, Quant::Bf16, bytes)
    },
    ..CONVOLUTION
};

/// The inputs, and each group's B and C.
fn channels(roofline: &Roofline) -> f64 {
    let [heads, head, state_size, groups, ..] = roofline.shape;
    heads * head + 2.0 * groups * state_size
}

fn read(source: &Source) -> Read<Layout> {
    use Field::*;
    let kind = match source.lowercase(KernelSource)?.contains("conv1d") {
        true => source.only(Operator::Mamba2Convolution)?,
        false => source.with_state(source.only(Operator::Mamba2Scan)?)?,
    };
    let kind = kind.in_phase(Some(source.parsed(Phase)?));
    source.recurrent(kind, &[Nheads, HeadDim, DState, NGroups])
}
