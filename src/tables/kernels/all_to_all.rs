//! Sending tokens to their experts and back, over any number of nodes, by the tokens of one rank.

use super::*;

/// Group-limited routing sends a token to at most this many nodes.
const MOST_NODES: f64 = 4.0;

impl Kernel {
    /// Dispatch and combine. The shape is GPUs, hidden size, experts and top-k.
    pub fn all_to_all(phase: Phase, shape: [u32; 4]) -> [Self; 2] {
        let kernel = |operator| Self::new(Kind::of(operator).in_phase(phase), &shape);
        [Operator::Dispatch, Operator::Combine].map(kernel)
    }

    /// A dispatch or a combine that sends NVFP4, in place of FP8 or BF16.
    pub fn sent_in_fp4(self) -> Self {
        let kind = self.kind.with_quant(Quant::Nvfp4);
        Self { kind, ..self }
    }
}

pub const DISPATCH: KernelSpec = KernelSpec {
    pack_code: 15,
    in_words: "all-to-all",
    axes: Axes::new(4, &[]),
    columns: Columns::new(
        &[
            "moe_a2a",
            "alltoall_prepare",
            "alltoall_dispatch",
            "ll",
            "normal",
        ],
        read,
    ),
    roofline: |roofline, size| exchange(roofline, size.count, 1.0),
    borrowing: Borrowing {
        features: Some(|[gpus, hidden, experts, top_k, ..], gpu| {
            let spans_nodes = 3.0 * f32::from(gpus > gpu.domain as f32);
            let (gpus, experts) = (0.7 * gpus.ln(), 0.1 * experts.ln());
            [
                gpus,
                0.5 * hidden.ln(),
                experts,
                0.5 * top_k.ln(),
                spans_nodes,
            ]
        }),
        like_size: |own, size, other| size.times(own.ratio(1, other) * own.ratio(3, other)),
        communicates: true,
        ..Borrowing::of(Provider::Engine)
    },
};

pub const COMBINE: KernelSpec = KernelSpec {
    pack_code: 16,
    columns: Columns::new(
        &[
            "moe_a2a",
            "alltoall_combine",
            "alltoall_combine_low_precision",
            "ll",
            "normal",
        ],
        read,
    ),
    roofline: |roofline, size| exchange(roofline, size.count, BF16),
    ..DISPATCH
};

fn exchange(roofline: &Roofline, tokens: f64, usual_bytes: f64) -> Seconds {
    let element_bytes = (roofline.kind.quant).map_or(usual_bytes, |quant| quant.bytes().0);
    let ([gpus, hidden, _, top_k, ..], gpu) = (roofline.shape, roofline.gpu);
    let copy = Bytes(tokens * hidden * element_bytes);
    let reached = |places: f64| places * (1.0 - (1.0 - 1.0 / places).powf(top_k));
    let nodes = (gpus / f64::from(gpu.domain)).max(1.0);
    // Prefill sends a node one copy; decode sends each expert its own.
    let copies = roofline.by_phase(reached(nodes).min(MOST_NODES), top_k);
    let linked = reached(gpus) * (1.0 - nodes / gpus).max(0.5) / nodes;
    (copy * linked / gpu.link.bandwidth)
        .max(copy * copies * (1.0 - 1.0 / nodes) / gpu.network.bandwidth)
}

fn read(source: &Source) -> Read<Layout> {
    use Field::{EpSize, HiddenSize, MoeEpSize, NumExperts, NumTokens, Topk};
    let layout = |kind, gpus| source.layout(kind, &[gpus, HiddenSize, NumExperts, Topk], NumTokens);
    match source.op_name {
        "ll" => read_deep_ep(source, Phase::Decode),
        "normal" => read_deep_ep(source, Phase::Prefill),
        "moe_a2a" => {
            let kind = source.only(match source.lowercase(Field::Phase)?.as_str() {
                "dispatch" => Operator::Dispatch,
                "combine" => Operator::Combine,
                _ => return Err(source.unused(Field::Phase)),
            })?;
            let phase = match source.lowercase(Field::CommBackend)?.rsplit('_').next() {
                Some("ht" | "context") => Phase::Prefill,
                Some("ll" | "generation") => Phase::Decode,
                _ => return Err(source.unused(Field::CommBackend)),
            };
            let kind = sent_as(source, kind, Field::CommDtype);
            Ok(layout(kind.in_phase(phase), EpSize)?.in_microseconds(&[Field::Latency]))
        }
        name => {
            let kind = match name {
                "alltoall_combine_low_precision" => source.kind().with_quant(Quant::Nvfp4),
                _ => sent_as(source, source.kind(), Field::MoeDtype),
            };
            let mut layout = layout(kind, MoeEpSize)?;
            if name == "alltoall_prepare" {
                layout.role = Role::Extra;
            }
            Ok(layout)
        }
    }
}

/// Only dispatch in FP4 has tables of its own.
fn sent_as(source: &Source, kind: Kind, field: Field) -> Kind {
    let is_fp4 = source.row.text(field).eq_ignore_ascii_case("nvfp4");
    match is_fp4 && kind.operator == Operator::Dispatch {
        true => kind.with_quant(Quant::Nvfp4),
        false => kind,
    }
}

/// One row holds both dispatch and combine, and counts nodes.
fn read_deep_ep(source: &Source, phase: Phase) -> Read<Layout> {
    use Field::*;
    let shape = [NodeNum, HiddenSize, NumExperts, NumTopk];
    let mut layout = source.layout(source.kind().in_phase(phase), &shape, NumToken)?;
    layout.shape[0] = layout.shape[0].saturating_mul(source.gpus_per_node);
    Ok(
        layout.in_microseconds(match (source.operator, source.op_name) {
            (Operator::Dispatch, "ll") => &[DispatchAvgUs],
            (Operator::Dispatch, _) => &[DispatchTransmitUs, DispatchNotifyUs],
            (_, "ll") => &[CombineAvgUs],
            _ => &[CombineTransmitUs, CombineNotifyUs],
        }),
    )
}
