//! The least time that a kernel's arithmetic and memory traffic allow.

use super::kernel::{Phase, Routing, Size};
use super::operator::{Cache, Kind, Operator, Shape};
use crate::hardware::Gpu;
use crate::precision::Quant;
use crate::units::{Bytes, Flops, FlopsPerSecond, Seconds};

/// Bytes of an activation.
const BF16: f64 = 2.0;
/// The most that a power-law draw is sure to touch, as a share of the experts.
const SKEWED_REACH: f64 = 0.9;
/// Group-limited routing sends a token to at most this many nodes.
const MOST_NODES: f64 = 4.0;

/// The block that every MLA table times.
mod mla {
    pub const HIDDEN: f64 = 7168.0;
    pub const QUERY_RANK: f64 = 1536.0;
    pub const LATENT: f64 = 512.0;
    pub const ROPE: f64 = 64.0;
    pub const HEAD: f64 = 128.0;
    pub const SELECTED_TOKENS: f64 = 2048.0;
    pub const INDEX_HEADS: f64 = 32.0;
}

#[derive(Clone, Copy)]
pub struct Roofline<'a> {
    kind: Kind,
    shape: [f64; 6],
    gpu: &'a Gpu,
}

/// The rate of the arithmetic that weights of this type are multiplied in.
pub fn peak(gpu: &Gpu, quant: Quant) -> FlopsPerSecond {
    let native = match quant {
        Quant::Bf16 | Quant::Int4 => None,
        Quant::Fp8Tensor | Quant::Fp8Block => gpu.fp8_flops,
        Quant::Nvfp4 => gpu.fp4_flops,
        Quant::Mxfp4 => gpu.fp4_flops.and(gpu.fp8_flops),
    };
    native.unwrap_or(gpu.bf16_flops)
}

impl<'a> Roofline<'a> {
    pub fn new(kind: Kind, shape: Shape, gpu: &'a Gpu) -> Self {
        Self {
            kind,
            shape: shape.map(f64::from),
            gpu,
        }
    }

    pub fn at(&self, size: Size) -> Seconds {
        let Size { count, length } = size;
        let [first, second, ..] = self.shape;
        match self.kind.operator {
            Operator::Gemm => self.product(count, first * second, first + second),
            Operator::Experts | Operator::DispatchedExperts => self.experts(count),
            Operator::Attention => self.attention(size),
            Operator::Mla => self.latent_attention(size, length),
            Operator::AbsorbQuery | Operator::AbsorbOutput => self.product(
                count,
                first * mla::HEAD * mla::LATENT,
                first * (mla::HEAD + mla::LATENT),
            ),
            Operator::MlaModule => {
                self.head_projections(size, mla::HIDDEN) + self.latent_attention(size, length)
            }
            Operator::SparseMlaModule => {
                self.head_projections(size, second)
                    + self.latent_attention(size, mla::SELECTED_TOKENS)
                    + self.indexer(size)
            }
            Operator::GdnConvolution | Operator::GdnDeltaRule => self.gated_delta_net(size),
            Operator::EngineAllReduce
            | Operator::AllReduce
            | Operator::AllGather
            | Operator::ReduceScatter => {
                // A switch can reduce in flight, so even an all-reduce may send each byte only once.
                Bytes(count * BF16 * (first - 1.0).max(1.0) / first) / self.gpu.link.bandwidth
            }
            Operator::Dispatch => self.all_to_all(count, 1.0),
            Operator::Combine => self.all_to_all(count, BF16),
        }
    }

    /// How many times a collective's fixed cost is paid, relative to one between two GPUs.
    pub fn rounds(&self) -> f64 {
        if self.kind.operator.communicates() {
            self.shape[0].log2().max(1.0)
        } else {
            1.0
        }
    }

    /// Summing each token's experts, which some expert tables leave out.
    pub fn combine(&self, tokens: f64) -> Seconds {
        let [hidden, _, _, top_k, _, ep] = self.shape;
        Bytes(tokens * hidden * BF16 * (top_k / ep + 1.0)) / self.gpu.bandwidth
    }

    fn bound(&self, flops: f64, quant: Quant, bytes: f64) -> Seconds {
        (Flops(flops) / peak(self.gpu, quant)).max(Bytes(bytes) / self.gpu.bandwidth)
    }

    fn quant(&self) -> Quant {
        self.kind.quant.unwrap_or(Quant::Bf16)
    }

    fn cache_bytes(&self) -> f64 {
        self.kind.cache.map_or(BF16, Cache::bytes)
    }

    fn attention_quant(&self) -> Quant {
        if self.kind.cache == Some(Cache::Fp8) {
            Quant::Fp8Tensor
        } else {
            Quant::Bf16
        }
    }

    fn is_prefill(&self) -> bool {
        self.kind.phase == Some(Phase::Prefill)
    }

    fn new_tokens(&self, size: Size) -> f64 {
        if self.is_prefill() {
            size.count * size.length
        } else {
            size.count
        }
    }

    /// Pairs of a query and a key, when each query sees at most `reach` keys.
    fn pairs(&self, size: Size, reach: f64) -> f64 {
        let seen = size.length.min(reach);
        size.count
            * if self.is_prefill() {
                seen * (size.length - seen / 2.0)
            } else {
                seen
            }
    }

    fn product(&self, tokens: f64, weights: f64, activations: f64) -> Seconds {
        let bytes = weights * self.quant().bytes().0 + tokens * activations * BF16;
        self.bound(2.0 * tokens * weights, self.quant(), bytes)
    }

    fn experts(&self, tokens: f64) -> Seconds {
        let [hidden, width, experts, top_k, tp, ep] = self.shape;
        let picks = tokens * top_k;
        let touched = match self.kind.routing {
            Some(Routing::Balanced) => picks.min(experts),
            _ => (picks / (1.0 + picks / (SKEWED_REACH * experts))).max(top_k),
        };
        let weights = 3.0 * hidden * width / tp;
        let activations = picks / ep * (2.0 * hidden + width / tp);
        let bytes = (touched / ep).max(1.0) * weights * self.quant().bytes().0 + activations;
        self.bound(2.0 * picks / ep * weights, self.quant(), bytes)
    }

    fn attention(&self, size: Size) -> Seconds {
        let [query_heads, kv_heads, head, window, ..] = self.shape;
        let reach = if window > 0.0 { window } else { size.length };
        let cached = if self.is_prefill() {
            size.length
        } else {
            size.length.min(reach)
        };
        let bytes = size.count * cached * kv_heads * self.cache_bytes()
            + self.new_tokens(size) * query_heads * BF16;
        self.bound(
            4.0 * self.pairs(size, reach) * query_heads * head,
            self.attention_quant(),
            2.0 * head * bytes,
        )
    }

    fn latent_attention(&self, size: Size, reach: f64) -> Seconds {
        let heads = self.shape[0];
        let (head, cached) = if self.is_prefill() {
            (mla::HEAD, size.length)
        } else {
            (mla::LATENT, size.length.min(reach))
        };
        let per_head = 2.0 * head + mla::ROPE;
        let bytes = size.count * cached * (mla::LATENT + mla::ROPE) * self.cache_bytes()
            + self.new_tokens(size) * heads * per_head * BF16;
        self.bound(
            2.0 * self.pairs(size, reach) * heads * per_head,
            self.attention_quant(),
            bytes,
        )
    }

    /// The down projection is not counted, as some module tables leave it out.
    fn head_projections(&self, size: Size, hidden: f64) -> Seconds {
        let per_head =
            mla::QUERY_RANK * (mla::HEAD + mla::ROPE) + mla::HEAD * (2.0 * mla::LATENT + hidden);
        self.product(
            self.new_tokens(size),
            self.shape[0] * per_head,
            2.0 * hidden,
        )
    }

    /// It is skipped while every token is selected.
    fn indexer(&self, size: Size) -> Seconds {
        let length = (size.length - mla::SELECTED_TOKENS).max(0.0);
        let flops =
            2.0 * self.pairs(Size { length, ..size }, length) * mla::INDEX_HEADS * mla::HEAD;
        self.bound(flops, Quant::Fp8Tensor, size.count * length * mla::HEAD)
    }

    fn gated_delta_net(&self, size: Size) -> Seconds {
        let [key_heads, value_heads, key_size, value_size, ..] = self.shape;
        let (tokens, values) = (self.new_tokens(size), value_heads * value_size);
        let channels = 2.0 * key_heads * key_size + values;
        if self.kind.operator == Operator::GdnConvolution {
            return Bytes(2.0 * tokens * channels * BF16) / self.gpu.bandwidth;
        }
        let state = values * key_size;
        let state_passes = if self.is_prefill() { 1.0 } else { 2.0 };
        let bytes = tokens * (channels + values) * BF16
            + size.count * state_passes * state * self.cache_bytes();
        self.bound(6.0 * tokens * state, Quant::Bf16, bytes)
    }

    fn all_to_all(&self, tokens: f64, element_bytes: f64) -> Seconds {
        let [gpus, hidden, _, top_k, ..] = self.shape;
        let copy = Bytes(tokens * hidden * element_bytes);
        let reached = |places: f64| places * (1.0 - (1.0 - 1.0 / places).powf(top_k));
        let nodes = (gpus / f64::from(self.gpu.domain)).max(1.0);
        // Prefill sends a node one copy; decode sends each expert its own.
        let copies = if self.is_prefill() {
            reached(nodes).min(MOST_NODES)
        } else {
            top_k
        };
        let linked = reached(gpus) * (1.0 - nodes / gpus).max(0.5) / nodes;
        (copy * linked / self.gpu.link.bandwidth)
            .max(copy * copies * (1.0 - 1.0 / nodes) / self.gpu.network.bandwidth)
    }
}
