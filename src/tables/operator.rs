//! What one table times, and which tables make up each kernel.

use super::kernel::{Collective, Kernel, Phase, Routing};
use crate::precision::{KvType, Quant, StateType, words};

words! {
    /// Each says what its [`Shape`] holds.
    Operator, "operator" {
        /// Outputs, inputs.
        Gemm = "gemm",
        /// Hidden size, width, experts, top-k, TP, EP.
        Experts = "experts" | "moe",
        /// As `Experts`.
        DispatchedExperts = "dispatched_experts",
        /// Query heads, KV heads, head size, window or 0.
        Attention = "attention",
        /// Heads, as the next three.
        Mla = "mla",
        AbsorbQuery = "mla_absorb_query",
        AbsorbOutput = "mla_absorb_output",
        MlaModule = "mla_module",
        /// Heads, hidden size.
        SparseMlaModule = "sparse_mla_module",
        /// Key heads, value heads, key size, value size, as the next.
        GdnConvolution = "gdn_convolution",
        GdnDeltaRule = "gdn_delta_rule",
        /// GPUs, as the next three.
        EngineAllReduce = "engine_all_reduce",
        AllReduce = "all_reduce",
        AllGather = "all_gather",
        ReduceScatter = "reduce_scatter",
        /// GPUs, hidden size, experts, top-k, as the next.
        Dispatch = "all_to_all_dispatch",
        Combine = "all_to_all_combine",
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

/// The figures that stay fixed along a curve. Unused places are 0.
pub type Shape = [u32; 6];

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

/// One of the timings that add up to a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Stage<'a> {
    pub kind: Kind,
    pub shape: Shape,
    pub backend: Option<&'a str>,
}

pub fn shape<const N: usize>(figures: [u32; N]) -> Shape {
    std::array::from_fn(|place| figures.get(place).copied().unwrap_or(0))
}

impl Operator {
    /// How many places of its shape are never 0.
    pub fn dimensions(self) -> usize {
        match self {
            Self::Experts | Self::DispatchedExperts => 6,
            Self::GdnConvolution | Self::GdnDeltaRule | Self::Dispatch | Self::Combine => 4,
            Self::Attention => 3,
            Self::Gemm | Self::SparseMlaModule => 2,
            _ => 1,
        }
    }

    /// Whether a launch flag chooses its kernel.
    pub fn has_backends(self) -> bool {
        matches!(self, Self::Experts | Self::Attention | Self::Mla)
    }

    /// Whether every engine calls NCCL for it.
    pub fn is_nccl(self) -> bool {
        matches!(
            self,
            Self::AllReduce | Self::AllGather | Self::ReduceScatter
        )
    }

    pub fn communicates(self) -> bool {
        self.is_nccl() || matches!(self, Self::EngineAllReduce | Self::Dispatch | Self::Combine)
    }

    /// A name for sentences, shared by the stages of one kernel.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Gemm => "GEMM",
            Self::Experts => "expert",
            Self::DispatchedExperts => "dispatched expert",
            Self::Attention => "attention",
            Self::Mla | Self::MlaModule => "MLA",
            Self::AbsorbQuery | Self::AbsorbOutput => "MLA bmm",
            Self::SparseMlaModule => "sparse MLA",
            Self::GdnConvolution | Self::GdnDeltaRule => "GDN",
            Self::EngineAllReduce => "all-reduce",
            Self::AllReduce | Self::AllGather | Self::ReduceScatter => "NCCL",
            Self::Dispatch | Self::Combine => "all-to-all",
        }
    }
}

impl Cache {
    pub fn bytes(self) -> f64 {
        match self {
            Self::Fp32 => 4.0,
            Self::Bf16 => 2.0,
            Self::Fp8 => 1.0,
        }
    }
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

    /// Whether its time depends on the length of each sequence.
    pub fn has_length(self) -> bool {
        use Operator::{Attention, GdnConvolution, GdnDeltaRule, Mla, MlaModule, SparseMlaModule};
        match self.operator {
            Attention | Mla | MlaModule | SparseMlaModule => true,
            GdnConvolution | GdnDeltaRule => self.phase == Some(Phase::Prefill),
            _ => false,
        }
    }
}

impl Kernel {
    pub(super) fn stages(&self) -> Vec<Stage<'_>> {
        let stage = |kind, shape| Stage {
            kind,
            shape,
            backend: None,
        };
        let weighted = |operator, quant| Kind {
            quant: Some(quant),
            ..Kind::of(operator)
        };
        let phased = |operator, phase| Kind {
            phase: Some(phase),
            ..Kind::of(operator)
        };
        let cached = |operator, phase, kv| {
            let cache = match kv {
                KvType::Bf16 => Cache::Bf16,
                KvType::Fp8 => Cache::Fp8,
            };
            Kind {
                cache: Some(cache),
                ..phased(operator, phase)
            }
        };
        match *self {
            Self::Gemm {
                outputs,
                inputs,
                quant,
            } => {
                vec![stage(
                    weighted(Operator::Gemm, quant),
                    shape([outputs, inputs]),
                )]
            }
            Self::Experts(ref layer) => {
                let (operator, backend) = match layer.dispatched {
                    Some(_) => (Operator::DispatchedExperts, None),
                    None => (Operator::Experts, layer.backend.as_deref()),
                };
                let kind = Kind {
                    phase: layer.dispatched,
                    routing: Some(layer.routing),
                    ..weighted(operator, layer.quant)
                };
                let shape = [
                    layer.hidden,
                    layer.width,
                    layer.experts,
                    layer.top_k,
                    layer.tp,
                    layer.ep,
                ];
                vec![Stage {
                    kind,
                    shape,
                    backend,
                }]
            }
            Self::Attention {
                phase,
                query_heads,
                kv_heads,
                head_size,
                window,
                kv,
                ref backend,
            } => vec![Stage {
                kind: cached(Operator::Attention, phase, kv),
                shape: shape([query_heads, kv_heads, head_size, window.unwrap_or(0)]),
                backend: backend.as_deref(),
            }],
            Self::Mla {
                phase,
                heads,
                kv,
                ref backend,
            } => vec![Stage {
                kind: cached(Operator::Mla, phase, kv),
                shape: shape([heads]),
                backend: backend.as_deref(),
            }],
            Self::MlaModule {
                phase,
                heads,
                kv,
                quant,
            } => {
                let kind = Kind {
                    quant: Some(quant),
                    ..cached(Operator::MlaModule, phase, kv)
                };
                vec![stage(kind, shape([heads]))]
            }
            Self::SparseMlaModule {
                phase,
                hidden,
                heads,
                kv,
                quant,
            } => {
                let kind = Kind {
                    quant: Some(quant),
                    ..cached(Operator::SparseMlaModule, phase, kv)
                };
                vec![stage(kind, shape([heads, hidden]))]
            }
            Self::Gdn {
                phase,
                key_heads,
                value_heads,
                key_size,
                value_size,
                state,
            } => {
                let shape = shape([key_heads, value_heads, key_size, value_size]);
                let cache = Some(match state {
                    StateType::Fp32 => Cache::Fp32,
                    StateType::Bf16 => Cache::Bf16,
                });
                vec![
                    stage(phased(Operator::GdnConvolution, phase), shape),
                    stage(
                        Kind {
                            cache,
                            ..phased(Operator::GdnDeltaRule, phase)
                        },
                        shape,
                    ),
                ]
            }
            Self::MlaAbsorb { heads, quant } => {
                // These weights are rescaled per tensor at load, or expanded from 4 bits.
                let quant = match quant {
                    Quant::Fp8Block | Quant::Fp8Tensor => Quant::Fp8Tensor,
                    _ => Quant::Bf16,
                };
                [Operator::AbsorbQuery, Operator::AbsorbOutput]
                    .map(|operator| stage(weighted(operator, quant), shape([heads])))
                    .into()
            }
            Self::Collective { kind, gpus } => {
                let operator = match kind {
                    Collective::EngineAllReduce => Operator::EngineAllReduce,
                    Collective::AllReduce => Operator::AllReduce,
                    Collective::AllGather => Operator::AllGather,
                    Collective::ReduceScatter => Operator::ReduceScatter,
                };
                vec![stage(Kind::of(operator), shape([gpus]))]
            }
            Self::AllToAll {
                phase,
                gpus,
                hidden,
                experts,
                top_k,
            } => [Operator::Dispatch, Operator::Combine]
                .map(|operator| {
                    stage(
                        phased(operator, phase),
                        shape([gpus, hidden, experts, top_k]),
                    )
                })
                .into(),
        }
    }
}
