//! The operators that each kind of block runs.

mod attention;
mod block_sparse;
mod compressed;
mod gdn;
mod kda;
mod long_context;
mod mamba2;
mod mla;
mod mlp;
mod moe;

pub use long_context::sparse_pair;

use super::lower::{Lowering, TOKENS};
use super::op::RankSize::*;
use super::op::{Driver, Work};
use super::parameters::Tuning;
use crate::error::Result;
use crate::model::{Block, Matrix, QkNorm};
use crate::precision::words;
use crate::tables::{Kernel, Phase};
use crate::units::Seconds;

words! {
    /// What time is reported by.
    Operator, "operator" {
        Projections = "projections",
        Attention = "attention",
        Recurrence = "gated delta net",
        DeltaAttention = "delta attention",
        StateSpace = "mamba scan",
        HyperConnections = "hyper-connections",
        Mlp = "dense mlp",
        Experts = "experts",
        Communication = "communication",
        Vision = "vision encoder",
        Head = "output head",
        Speculation = "draft passes",
        SmallKernels = "small kernels",
        Host = "host overhead",
    }
}

/// The time of a block's norms, rotations and other kernels that no table times.
pub fn small_kernels(block: &Block, tuning: &Tuning) -> Seconds {
    match block {
        Block::Attention(attention) => match attention.qk_norm {
            QkNorm::None => tuning.layer_kernels,
            QkNorm::PerHead => tuning.layer_kernels + tuning.qk_norm,
            // The sums are taken before the exchange, and applied after it.
            QkNorm::AcrossHeads => tuning.layer_kernels + tuning.qk_norm * 2.0,
        },
        Block::Mla(_) | Block::CompressedAttention(_) | Block::BlockSparseAttention(_) => {
            tuning.layer_kernels
        }
        Block::Gdn(_) | Block::Kda(_) | Block::Mamba2(_) => {
            tuning.layer_kernels + tuning.gdn_kernels
        }
        Block::Mlp(_) | Block::Moe(_) => Seconds::ZERO,
    }
}

impl Lowering<'_> {
    pub fn block(&mut self, block: &Block) -> Result<()> {
        let mut matrices = match block.is_mixer() {
            true => block.matrices(self.hidden, self.worker.layout.tp),
            false => block.matrices(self.hidden, self.worker.dense_tp()),
        };
        match block {
            Block::Attention(attention) => self.attention(attention),
            Block::Mla(mla) => self.mla(mla, &mut matrices)?,
            Block::CompressedAttention(attention) => self.compressed(attention, &mut matrices),
            Block::BlockSparseAttention(attention) => self.block_sparse(attention, &mut matrices),
            Block::Gdn(gdn) => self.gdn(gdn),
            Block::Kda(kda) => self.kda(kda),
            Block::Mamba2(mamba) => self.mamba2(mamba),
            Block::Mlp(_) => self.mlp(&matrices),
            Block::Moe(moe) => self.moe(moe, &matrices),
        }
        if block.is_mixer() {
            for matrix in matrices {
                let size = if matrix.absorbed {
                    PromptTokens
                } else {
                    Tokens
                };
                self.gemm(Operator::Projections, Driver::Rank(size), matrix);
            }
            self.all_reduce(self.hidden);
        }
        let streams = self.worker.deployment.model.residual_streams;
        if streams > 1 {
            let mixing = Work::Kernel(Kernel::hyper_connections(self.hidden, streams));
            self.push(Operator::HyperConnections, TOKENS, mixing);
        }
        Ok(())
    }

    /// A table that times a whole block of sparse attention, with its `matrices`. Each query picks
    /// its own tokens, so a verified draft counts as a sequence.
    fn whole_attention(&mut self, matrices: &mut Vec<Matrix>, module: impl Fn(Phase) -> Kernel) {
        self.kernels(
            Operator::Attention,
            DecodingQueries,
            [module(Phase::Decode)],
        );
        self.kernels(Operator::Attention, PrefillChunks, [module(Phase::Prefill)]);
        matrices.clear();
    }
}
