//! Kimi delta attention: a gated delta net with a gate for each key channel. It goes by sequences
//! and, in prefill, their length. Decode and verify include the convolution, which engines may fuse.

use super::gdn::CONV_WIDTH;
use super::*;

impl Kernel {
    /// The shape is heads and head size.
    pub fn kda(phase: Phase, shape: [u32; 2], conv_width: u32, state: StateType) -> Vec<Self> {
        let [heads, size] = shape;
        let kernel = |kind: Kind| Self::new(kind.in_phase(phase), &[heads, heads, size, size]);
        let convolving = |kernel: Self| kernel.with_unrecorded(&[conv_width], &[CONV_WIDTH]);
        let recurrence = kernel(Kind::of(Operator::Kda).with_cache(state));
        match phase {
            Phase::Decode => vec![convolving(recurrence)],
            Phase::Prefill => {
                let convolution = kernel(Kind::of(Operator::KdaConvolution));
                vec![convolving(convolution), recurrence]
            }
        }
    }

    /// A decode step of `queries` tokens for each sequence, which saves the state after each.
    pub fn kda_verify(shape: [u32; 2], queries: u32, conv_width: u32, state: StateType) -> Self {
        let ([heads, size], kind) = (shape, Kind::of(Operator::KdaVerify).with_cache(state));
        let shape = [heads, heads, size, size, queries];
        Self::new(kind.in_phase(Phase::Decode), &shape)
            .with_unrecorded(&[conv_width], &[CONV_WIDTH])
    }
}

pub const CONVOLUTION: KernelSpec = KernelSpec {
    pack_code: 24,
    in_words: "KDA",
    columns: Columns::new(&["kda"], read),
    ..gdn::CONVOLUTION
};

pub const RECURRENCE: KernelSpec = KernelSpec {
    pack_code: 25,
    roofline: gdn::DELTA_RULE.roofline,
    ..CONVOLUTION
};

pub const VERIFY: KernelSpec = KernelSpec {
    pack_code: 26,
    axes: Axes::new(5, &[]),
    roofline: |roofline, size| {
        let [_, heads, key_size, value_size, queries, _] = roofline.shape;
        let state = heads * key_size * value_size * roofline.cache_bytes();
        Bytes(size.count * (1.0 + queries) * state) / roofline.gpu.bandwidth
    },
    borrowing: Borrowing {
        features: Some(|[_, heads, size, _, queries, _], _| {
            [0.8 * heads.ln(), 2.0 * size.ln(), queries.ln(), 0.0, 0.0]
        }),
        ..CONVOLUTION.borrowing
    },
    ..CONVOLUTION
};

fn read(source: &Source) -> Read<Layout> {
    let convolves = source.lowercase(Field::KernelSource)?.contains("conv1d");
    let verifies = source.lowercase(Field::Phase)? == "verify";
    let phase = match verifies {
        true => Phase::Decode,
        false => source.parsed(Field::Phase)?,
    };
    let kind = match (verifies, phase, convolves) {
        (true, ..) => source.with_state(source.only(Operator::KdaVerify)?)?,
        (_, Phase::Prefill, true) => source.only(Operator::KdaConvolution)?,
        _ => source.with_state(source.only(Operator::Kda)?)?,
    };
    let mut layout = source.recurrent(kind.in_phase(phase), &gdn::SHAPE)?;
    if verifies {
        layout.shape[4] = source.row.positive(Field::SeqLen)?;
    }
    if convolves && phase == Phase::Decode {
        layout.role = Role::Extra;
    }
    Ok(layout)
}
