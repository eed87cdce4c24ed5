//! The operators that tables time, each described in its own file, and the columns that they read.

mod all_to_all;
mod attention;
mod block_sparse;
mod collective;
mod compressed;
mod encoder;
mod experts;
mod gdn;
mod gemm;
mod hyper_connections;
mod kda;
mod mamba2;
mod mla;
mod sparse_mla;

pub use block_sparse::BlockSparseShape;
pub use compressed::CompressedShape;
pub use experts::{Experts, combine_time};
pub use mla::MlaShape;

use super::import::{Layout, Length, Read, Role, Source};
use super::kernel::*;
use super::roofline::{BF16, Roofline};
use crate::precision::{KvType, Quant, StateType, words};
use crate::units::{Bytes, Seconds};

/// Packs sort their tables in this order, so operators may be added anywhere but never swapped.
macro_rules! operators {
    ($($operator:ident = $word:literal $(| $alias:literal)* => $spec:path,)*) => {
        words! { Operator, "operator" { $($operator = $word $(| $alias)*),* } }

        impl Operator {
            pub fn spec(self) -> &'static KernelSpec {
                match self { $(Self::$operator => &$spec),* }
            }
        }
    };
}

operators! {
    Gemm = "gemm" => gemm::GEMM,
    Experts = "experts" | "moe" => experts::EXPERTS,
    DispatchedExperts = "dispatched_experts" => experts::DISPATCHED,
    UngatedExperts = "ungated_experts" => experts::UNGATED,
    Attention = "attention" => attention::ATTENTION,
    Mla = "mla" => mla::CORE,
    AbsorbQuery = "mla_absorb_query" => mla::ABSORB_QUERY,
    AbsorbOutput = "mla_absorb_output" => mla::ABSORB_OUTPUT,
    MlaModule = "mla_module" => mla::MODULE,
    SparseMlaModule = "sparse_mla_module" => mla::SPARSE_MODULE,
    SharedIndexMlaModule = "shared_index_mla_module" => sparse_mla::SHARED_INDEX_MODULE,
    PooledMlaModule = "pooled_mla_module" => sparse_mla::POOLED_MODULE,
    Csa = "csa_module" => compressed::CSA,
    Hca = "hca_module" => compressed::HCA,
    BlockSparseModule = "block_sparse_module" => block_sparse::MODULE,
    EncoderAttention = "encoder_attention" => encoder::ATTENTION,
    HyperConnections = "hyper_connections" => hyper_connections::HYPER_CONNECTIONS,
    GdnConvolution = "gdn_convolution" => gdn::CONVOLUTION,
    GdnDeltaRule = "gdn_delta_rule" => gdn::DELTA_RULE,
    KdaConvolution = "kda_convolution" => kda::CONVOLUTION,
    Kda = "kda" => kda::RECURRENCE,
    KdaVerify = "kda_verify" => kda::VERIFY,
    Mamba2Convolution = "mamba2_convolution" => mamba2::CONVOLUTION,
    Mamba2Scan = "mamba2_scan" => mamba2::SCAN,
    EngineAllReduce = "engine_all_reduce" => collective::ENGINE_ALL_REDUCE,
    AllReduce = "all_reduce" => collective::ALL_REDUCE,
    AllGather = "all_gather" => collective::ALL_GATHER,
    ReduceScatter = "reduce_scatter" => collective::REDUCE_SCATTER,
    Dispatch = "all_to_all_dispatch" => all_to_all::DISPATCH,
    Combine = "all_to_all_combine" => all_to_all::COMBINE,
}

impl Operator {
    pub fn provider(self) -> Provider {
        self.spec().borrowing.provider
    }
}

words! {
    /// Those before `M` say which series a row is in, and those from `Latency` on are times.
    Field, "column" {
        OpName = "op_name",
        Framework = "framework",
        Version = "version",
        Device = "device",
        KernelSource = "kernel_source",
        Phase = "phase",
        Architecture = "architecture",
        Model = "model",
        ScoreMode = "score_mode",
        Distribution = "distribution",
        CommBackend = "comm_backend",
        GemmDtype = "gemm_dtype",
        GemmType = "gemm_type",
        MoeDtype = "moe_dtype",
        BmmDtype = "bmm_dtype",
        AttnDtype = "attn_dtype",
        MlaDtype = "mla_dtype",
        KvCacheDtype = "kv_cache_dtype",
        StateDtype = "state_dtype",
        NcclDtype = "nccl_dtype",
        CommDtype = "comm_dtype",
        N = "n",
        K = "k",
        HiddenSize = "hidden_size",
        InterSize = "inter_size",
        NumExperts = "num_experts",
        NumSlots = "num_slots",
        Topk = "topk",
        NumTopk = "num_topk",
        MoeTpSize = "moe_tp_size",
        MoeEpSize = "moe_ep_size",
        EpSize = "ep_size",
        NumHeads = "num_heads",
        NumKeyValueHeads = "num_key_value_heads",
        HeadDim = "head_dim",
        WindowSize = "window_size",
        NumKHeads = "num_k_heads",
        NumVHeads = "num_v_heads",
        HeadKDim = "head_k_dim",
        HeadVDim = "head_v_dim",
        Nheads = "nheads",
        DState = "d_state",
        NGroups = "n_groups",
        HcMult = "hc_mult",
        NumSites = "num_sites",
        NumGpus = "num_gpus",
        NodeNum = "node_num",
        DispatchSms = "dispatch_sms",
        SeqLen = "seq_len",
        M = "m",
        NumTokens = "num_tokens",
        NumToken = "num_token",
        BatchSize = "batch_size",
        MessageSize = "message_size",
        Isl = "isl",
        Step = "step",
        Geometry = "geometry",
        Prefix = "prefix",
        X = "x",
        Latency = "latency",
        DispatchAvgUs = "dispatch_avg_t_us",
        CombineAvgUs = "combine_avg_t_us",
        DispatchTransmitUs = "dispatch_transmit_us",
        DispatchNotifyUs = "dispatch_notify_us",
        CombineTransmitUs = "combine_transmit_us",
        CombineNotifyUs = "combine_notify_us",
    }
}
