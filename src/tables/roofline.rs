//! The least time that a kernel's arithmetic and memory traffic allow: the terms that each
//! operator's own formula is made of.

use super::kernel::{Cache, Kind, Phase, Shape, Size, Unrecorded};
use crate::hardware::Gpu;
use crate::precision::Quant;
use crate::units::{Bytes, Flops, FlopsPerSecond, Seconds};

/// Bytes of an activation.
pub const BF16: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct Roofline<'a> {
    pub kind: Kind,
    pub shape: [f64; 6],
    pub gpu: &'a Gpu,
    /// None for a table's own roofline.
    pub unrecorded: Option<&'a Unrecorded>,
}

/// The rate of the arithmetic that weights of this type are multiplied in.
pub fn peak(gpu: &Gpu, quant: Quant) -> FlopsPerSecond {
    let native = match quant {
        Quant::Bf16 | Quant::Int4 => None,
        Quant::Fp8Tensor | Quant::Fp8Block | Quant::W4a8 => gpu.fp8_flops,
        Quant::Nvfp4 => gpu.fp4_flops,
        Quant::Mxfp4 | Quant::Mxfp8 => gpu.fp4_flops.and(gpu.fp8_flops),
        // Ampere has no FP8, but multiplies INT8 at twice the rate of BF16.
        Quant::Int8 => gpu.fp8_flops.or(Some(gpu.bf16_flops * 2.0)),
    };
    native.unwrap_or(gpu.bf16_flops)
}

impl<'a> Roofline<'a> {
    pub fn new(kind: Kind, shape: Shape, gpu: &'a Gpu) -> Self {
        Self {
            kind,
            shape: shape.map(f64::from),
            gpu,
            unrecorded: None,
        }
    }

    pub fn at(&self, size: Size) -> Seconds {
        (self.kind.spec().roofline)(self, size)
    }

    /// How many times a collective's fixed cost is paid, relative to one between two GPUs.
    pub fn rounds(&self) -> f64 {
        if self.kind.spec().borrowing.communicates {
            self.shape[0].log2().max(1.0)
        } else {
            1.0
        }
    }

    pub fn bound(&self, flops: f64, quant: Quant, bytes: f64) -> Seconds {
        (Flops(flops) / peak(self.gpu, quant)).max(Bytes(bytes) / self.gpu.bandwidth)
    }

    /// Of its weights.
    pub fn quant(&self) -> Quant {
        self.kind.quant.unwrap_or(Quant::Bf16)
    }

    pub fn cache_bytes(&self) -> f64 {
        match self.kind.cache {
            Some(Cache::Fp32) => 4.0,
            Some(Cache::Bf16) | None => BF16,
            Some(Cache::Fp8) => 1.0,
        }
    }

    /// As [`Self::bound`], with the arithmetic in the cache's type.
    pub fn attention_bound(&self, flops: f64, bytes: f64) -> Seconds {
        match self.kind.cache {
            Some(Cache::Fp8) => self.bound(flops, Quant::Fp8Tensor, bytes),
            _ => self.bound(flops, Quant::Bf16, bytes),
        }
    }

    pub fn by_phase<T>(&self, prefill: T, decode: T) -> T {
        match self.kind.phase {
            Some(Phase::Prefill) => prefill,
            _ => decode,
        }
    }

    pub fn new_tokens(&self, size: Size) -> f64 {
        size.count * self.by_phase(size.length, 1.0)
    }

    /// Tokens of the cache that are read or written, when each query sees at most `most_keys`.
    pub fn cached_tokens(&self, size: Size, most_keys: f64) -> f64 {
        size.count * self.by_phase(size.length, size.length.min(most_keys))
    }

    /// Pairs of a query and a key.
    pub fn pairs(&self, size: Size, most_keys: f64) -> f64 {
        let seen = size.length.min(most_keys);
        size.count * self.by_phase(seen * (size.length - seen / 2.0), seen)
    }

    /// A matrix product. `activations` are one token's inputs and outputs.
    pub fn product(&self, tokens: f64, weights: f64, activations: f64) -> Seconds {
        let bytes = weights * self.quant().bytes().0 + tokens * activations * BF16;
        self.bound(2.0 * tokens * weights, self.quant(), bytes)
    }
}
