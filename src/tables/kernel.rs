//! What can be looked up, and what each operator must say about itself.

use super::import::{Layout, Read, Source};
use super::kernels::Operator;
use super::neighbours::Features;
use super::roofline::Roofline;
use crate::hardware::Gpu;
use crate::precision::{KvType, Quant, StateType, words};
use crate::units::Seconds;

/// Everything that the tables know about one operator.
pub struct KernelSpec {
    /// Stands for the operator in packs, so it never changes and is never reused.
    pub pack_code: u8,
    /// A name for sentences, which the steps of one kernel share.
    pub in_words: &'static str,
    pub axes: Axes,
    pub columns: Columns,
    pub roofline: fn(&Roofline, Size) -> Seconds,
    pub borrowing: Borrowing,
}

pub struct Axes {
    /// How many leading figures of its [`Shape`] are never 0.
    pub figures: usize,
    /// The phases in which its time depends on the length of each sequence.
    pub length_in: &'static [Phase],
}

/// How upstream's tables hold it.
pub struct Columns {
    pub op_names: &'static [&'static str],
    pub read: fn(&Source) -> Read<Layout>,
}

/// How one table or shape stands in for another.
pub struct Borrowing {
    pub provider: Provider,
    /// None for matrices, whose shapes lie on a grid and are interpolated.
    pub features: Option<fn([f32; 6], &Gpu) -> Features>,
    /// The size at which a measured shape, the last, is as busy as this kernel is at a size.
    pub like_size: fn(&Kernel, Size, Shape) -> Size,
    /// An operator of the same shape, listed before it, whose tables serve for want of its own.
    pub stand_in: Option<Operator>,
    /// Its [`Cache`] is a recurrent state, whose type matters less than a KV cache's.
    pub keeps_state: bool,
    pub communicates: bool,
    /// How much the type of its weights matters, from 0 to 1.
    pub weight_share: f64,
}

/// Whose code runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    Engine,
    /// One of several backends, which a launch flag chooses between.
    Flag,
    /// The same few libraries on every engine.
    Library,
    Nccl,
}

impl Axes {
    pub const fn new(figures: usize, length_in: &'static [Phase]) -> Self {
        Self { figures, length_in }
    }
}

impl Columns {
    pub const fn new(op_names: &'static [&'static str], read: fn(&Source) -> Read<Layout>) -> Self {
        Self { op_names, read }
    }
}

impl Borrowing {
    /// A whole sparse block, whose engine says more about its time than the type of its weights.
    pub const MODULE: Self = Self {
        weight_share: 0.3,
        ..Self::of(Provider::Engine)
    };

    /// Shapes are near if their first figures are, and are read at the same size.
    pub const fn of(provider: Provider) -> Self {
        Self {
            provider,
            features: Some(|shape, _| [shape[0].ln(), 0.0, 0.0, 0.0, 0.0]),
            like_size: |_, size, _| size,
            stand_in: None,
            keeps_state: false,
            communicates: false,
            weight_share: 1.0,
        }
    }
}

words! {
    Phase, "phase" {
        Prefill = "prefill" | "context",
        Decode = "decode" | "generation",
    }
}

words! {
    Routing, "routing" {
        Balanced = "balanced" | "uniform",
        /// Expert loads follow a power law of exponent 1.01.
        Skewed = "skewed",
        /// Skewed, but with the experts placed so that the GPUs' loads are even.
        Rebalanced = "rebalanced",
    }
}

words! {
    /// The type of a KV cache or a recurrent state.
    Cache, "cache type" {
        Fp32 = "fp32" | "float32",
        Bf16 = "bf16" | "bfloat16" | "float16" | "fp16" | "half",
        Fp8 = "fp8" | "fp8_e4m3" | "fp8_e5m2",
    }
}

impl From<KvType> for Cache {
    fn from(kv: KvType) -> Self {
        match kv {
            KvType::Bf16 => Self::Bf16,
            KvType::Fp8 => Self::Fp8,
        }
    }
}

impl From<StateType> for Cache {
    fn from(state: StateType) -> Self {
        match state {
            StateType::Fp32 => Self::Fp32,
            StateType::Bf16 => Self::Bf16,
        }
    }
}

/// Where on a kernel's curve or surface to look.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// Tokens, sequences or elements, as each kernel's file says.
    pub count: f64,
    /// Tokens of each sequence: new in prefill, attended in decode. 1 where it has no meaning.
    pub length: f64,
}

impl Size {
    pub fn times(self, factor: f64) -> Self {
        let count = (self.count * factor).max(1.0);
        Self { count, ..self }
    }
}

/// The figures that a table records, which stay fixed along a curve. Unused places are 0.
pub type Shape = [u32; 6];

/// The figures that no table records, as upstream timed only one value of each.
pub type Unrecorded = [u32; 10];

pub fn padded<const N: usize>(figures: &[u32]) -> [u32; N] {
    std::array::from_fn(|place| figures.get(place).copied().unwrap_or(0))
}

/// What every row of one table has in common, whoever measured it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub operator: Operator,
    /// None for a kernel that serves both.
    pub phase: Option<Phase>,
    pub quant: Option<Quant>,
    pub cache: Option<Cache>,
    pub routing: Option<Routing>,
}

impl Kind {
    pub fn of(operator: Operator) -> Self {
        Self {
            operator,
            phase: None,
            quant: None,
            cache: None,
            routing: None,
        }
    }

    pub fn in_phase(mut self, phase: impl Into<Option<Phase>>) -> Self {
        self.phase = phase.into();
        self
    }

    pub fn with_quant(mut self, quant: Quant) -> Self {
        self.quant = Some(quant);
        self
    }

    pub fn with_cache(mut self, cache: impl Into<Cache>) -> Self {
        self.cache = Some(cache.into());
        self
    }

    pub fn spec(self) -> &'static KernelSpec {
        self.operator.spec()
    }

    /// At least 1 on each axis, and of length 1 if length does not matter.
    pub fn normalised(self, size: Size) -> Size {
        let length = if self.has_length() { size.length } else { 1.0 };
        let (count, length) = (size.count.max(1.0), length.max(1.0));
        Size { count, length }
    }

    pub fn has_length(self) -> bool {
        let phase = self.phase.unwrap_or(Phase::Decode);
        self.spec().axes.length_in.contains(&phase)
    }
}

/// One kernel on one GPU. Each operator's file has its constructor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub kind: Kind,
    pub shape: Shape,
    /// The engine's flag value; none for whichever it picks itself.
    pub backend: Option<String>,
    /// The rest of its shape, and of the shape that the tables timed, where the two differ.
    pub(super) unrecorded: Option<[Unrecorded; 2]>,
}

impl Kernel {
    pub(super) fn new(kind: Kind, figures: &[u32]) -> Self {
        Self {
            kind,
            shape: padded(figures),
            backend: None,
            unrecorded: None,
        }
    }

    pub fn with_backend(self, backend: Option<String>) -> Self {
        Self { backend, ..self }
    }

    pub(super) fn with_unrecorded(self, own: &[u32], timed: &[u32]) -> Self {
        let unrecorded = (own != timed).then(|| [padded(own), padded(timed)]);
        Self { unrecorded, ..self }
    }

    /// One figure of its shape, over the same figure of another.
    pub(super) fn ratio(&self, place: usize, other: Shape) -> f64 {
        f64::from(self.shape[place]) / f64::from(other[place])
    }
}
