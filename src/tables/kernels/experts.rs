//! The routed experts of a layer, by the tokens of the whole EP group.

use super::*;

/// The most that a power-law draw is sure to touch, as a share of the experts.
const SKEWED_SHARE: f64 = 0.9;
/// Gate, up and down.
const MATRICES: u32 = 3;

/// The shape is the whole layer's.
#[derive(Clone, Copy)]
pub struct Experts {
    pub hidden: u32,
    pub width: u32,
    pub experts: u32,
    pub top_k: u32,
    pub tp: u32,
    pub ep: u32,
    pub gated: bool,
}

impl Kernel {
    /// `dispatched` is set when tokens arrive by all-to-all, which has kernels for each phase.
    pub fn experts(of: Experts, quant: Quant, dispatched: Option<Phase>) -> Self {
        let operator = match dispatched {
            Some(_) => Operator::DispatchedExperts,
            None if of.gated => Operator::Experts,
            None => Operator::UngatedExperts,
        };
        let mut kind = Kind::of(operator).with_quant(quant).in_phase(dispatched);
        kind.routing = Some(Routing::Skewed);
        let shape = [of.hidden, of.width, of.experts, of.top_k, of.tp, of.ep];
        Self::new(kind, &shape).with_unrecorded(&[2 + u32::from(of.gated)], &[timed_matrices(kind)])
    }

    /// Experts that a load balancer places, without redundant copies.
    pub fn rebalanced(mut self) -> Self {
        self.kind.routing = Some(Routing::Rebalanced);
        self
    }
}

pub const EXPERTS: KernelSpec = KernelSpec {
    pack_code: 1,
    in_words: "expert",
    axes: Axes::new(6, &[]),
    columns: Columns::new(&["moe"], read),
    roofline,
    borrowing: Borrowing {
        features: Some(|[hidden, width, experts, top_k, tp, ep], _| {
            let (held, share) = (0.6 * (experts / ep).ln(), 0.4 * (top_k / experts).ln());
            [hidden.ln(), (width / tp).ln(), held, share, 0.4 * ep.ln()]
        }),
        // The same tokens for each expert.
        like_size: |own, size, other| size.times(own.ratio(3, other) / own.ratio(2, other)),
        ..Borrowing::of(Provider::Flag)
    },
};

pub const DISPATCHED: KernelSpec = KernelSpec {
    pack_code: 2,
    in_words: "dispatched expert",
    columns: Columns::new(
        &[
            "moe_context",
            "moe_generation",
            "wideep_moe",
            "wideep_moe_eplb",
        ],
        read,
    ),
    borrowing: Borrowing {
        provider: Provider::Engine,
        stand_in: Some(Operator::Experts),
        ..EXPERTS.borrowing
    },
    ..EXPERTS
};

/// Upstream's rows do not say that they have no gate, so a rule picks them out.
pub const UNGATED: KernelSpec = KernelSpec {
    pack_code: 17,
    in_words: "ungated expert",
    columns: Columns::new(&[], read),
    borrowing: Borrowing {
        stand_in: Some(Operator::Experts),
        ..EXPERTS.borrowing
    },
    ..EXPERTS
};

fn timed_matrices(kind: Kind) -> u32 {
    MATRICES - u32::from(kind.operator == Operator::UngatedExperts)
}

fn read(source: &Source) -> Read<Layout> {
    use Field::*;
    let distribution = source.lowercase(Distribution)?;
    // With redundant slots, the shape itself says that the experts are balanced.
    let has_no_copies = source.row.whole(NumSlots)? == source.row.whole(NumExperts)?;
    let routing = match distribution.starts_with("power_law") {
        true if distribution.ends_with("_eplb") && has_no_copies => Routing::Rebalanced,
        true => Routing::Skewed,
        false => source.parsed(Distribution)?,
    };
    let mut kind = source.weighted(MoeDtype)?.in_phase(source.named_phase());
    kind.routing = Some(routing);
    let experts = source.given(NumSlots).unwrap_or(NumExperts);
    let shape = [HiddenSize, InterSize, experts, Topk, MoeTpSize, MoeEpSize];
    source.layout(kind, &shape, NumTokens)
}

fn roofline(roofline: &Roofline, size: Size) -> Seconds {
    let [hidden, width, experts, top_k, tp, ep] = roofline.shape;
    let matrices =
        (roofline.unrecorded).map_or(timed_matrices(roofline.kind), |figures| figures[0]);
    let (picks, quant) = (size.count * top_k, roofline.quant());
    let touched = match roofline.kind.routing {
        Some(Routing::Balanced) => picks.min(experts),
        _ => (picks / (1.0 + picks / (SKEWED_SHARE * experts))).max(top_k),
    };
    let weights = f64::from(matrices) * hidden * width / tp;
    let activations = picks / ep * (2.0 * hidden + width / tp);
    let bytes = (touched / ep).max(1.0) * weights * quant.bytes().0 + activations;
    roofline.bound(2.0 * picks / ep * weights, quant, bytes)
}

/// The roofline of summing each token's experts, which some tables leave out.
pub fn combine_time(roofline: &Roofline, tokens: f64) -> Seconds {
    let [hidden, _, _, top_k, _, ep] = roofline.shape;
    Bytes(tokens * hidden * BF16 * (top_k / ep + 1.0)) / roofline.gpu.bandwidth
}
