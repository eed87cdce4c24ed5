//! One forward pass as a few curves, and the time that its kernels take.

use std::sync::Arc;

use super::curve::{Curve, Curves};
use super::grid::{Grid, Point};
use super::lower::{Lowering, PassKind, site};
use super::op::Operator;
use super::parameters::Tuning;
use super::tally::{Tally, Time};
use crate::deployment::Worker;
use crate::engine::Execution;
use crate::error::Result;
use crate::model::{Block, QkNorm};
use crate::serving::{Batch, Ranks};
use crate::tables::Tables;
use crate::units::{Bytes, Seconds};

/// Long enough that attention's growth with length is all arithmetic.
const LONG_PROMPT: f64 = 8192.0;

type Slot = Option<Arc<Curve>>;

/// Each slot is the sum of the operators of the same name in `Ops`.
pub struct Pass {
    rank: Slot,
    rank_collectives: Slot,
    decoded: Slot,
    prompt: Slot,
    logits: Slot,
    decode_mixing: Slot,
    prefill_mixing: Slot,
    token_mixing: Slot,
    stage: Slot,
    stage_collectives: Slot,
    experts: [Slot; 2],
    dispatch: [Slot; 2],
    shared_expert: Slot,
    /// Of a new token attending to one cached token.
    cached_pair: Seconds,
    small_kernels: Seconds,
    elementwise_per_token: Seconds,
    prompt_routing: f64,
    ranks: f64,
    dense_spans_ranks: bool,
    pads_ranks_alike: bool,
}

/// How a pass is run.
#[derive(Clone, Copy)]
pub struct Mode<'a> {
    /// Tokens of each decoding request.
    pub queries: f64,
    /// Whether the step's prefill chunks take part.
    pub prefills: bool,
    pub graphed: bool,
    pub shared_prefix: f64,
    pub execution: &'a Execution,
    pub tuning: &'a Tuning,
}

#[inline]
fn read<T: Tally, const N: usize>(slot: &Slot, point: Point<N>) -> T {
    slot.as_ref()
        .map_or_else(T::default, |curve| T::read(curve, point))
}

#[inline]
fn read_tokens<T: Tally>(slot: &Slot, tokens: f64) -> T {
    slot.as_ref()
        .map_or_else(T::default, |curve| T::read(curve, Point::of_tokens(tokens)))
}

impl Mode<'_> {
    #[inline]
    fn tokens(&self, batch: &Batch) -> f64 {
        batch.decoding * self.queries
            + if self.prefills {
                batch.chunk_tokens
            } else {
                0.0
            }
    }

    /// The tables' tokens that load the experts as these real ones do.
    #[inline]
    fn routed_tokens(&self, batch: &Batch, prompt_routing: f64) -> f64 {
        let prompts = if self.prefills {
            batch.chunk_tokens
        } else {
            0.0
        };
        batch.decoding * self.queries * self.tuning.routing_spread + prompts * prompt_routing
    }

    /// All requests but the first find a shared prefix in the GPU's own cache.
    #[inline]
    fn context_read<T: Tally>(&self, batch: &Batch) -> f64 {
        if self.shared_prefix == 0.0 {
            return batch.context;
        }
        let later = if T::IS_BOUND {
            1.0
        } else {
            1.0 - 1.0 / batch.decoding.max(1.0)
        };
        let saved = (1.0 - self.tuning.shared_prefix_read).max(0.0) * later;
        batch.context - self.shared_prefix.min(batch.context) * saved
    }

    /// A larger prefill may outgrow its graph, so a bound does not pad it.
    #[inline]
    fn is_padded<T: Tally>(&self) -> bool {
        self.graphed && !(T::IS_BOUND && self.prefills)
    }

    #[inline]
    fn padded_tokens<T: Tally>(&self, batch: &Batch) -> f64 {
        if !self.is_padded::<T>() {
            self.tokens(batch)
        } else if self.execution.graphs_by_tokens || self.prefills {
            self.execution.graph_size(self.tokens(batch))
        } else {
            self.execution.graph_size(batch.decoding) * self.queries
        }
    }
}

impl Pass {
    pub fn compile(
        worker: Worker,
        kind: PassKind,
        tables: &Tables,
        curves: &Curves,
        tuning: &Tuning,
    ) -> Result<Self> {
        let ops = Lowering::lower(worker, tables, kind)?;
        let curve = |ops| curves.sum(tables, site(worker), Grid::Tokens, ops);
        let surface = |ops| curves.sum(tables, site(worker), Grid::SequencesByLength, ops);
        let by_phase = |[decode, prefill]: [_; 2]| Ok([curve(decode)?, curve(prefill)?]);
        let prefill_mixing = surface(ops.prefill_mixing)?;
        let prefill = |length| {
            read::<Time<false>, 4>(&prefill_mixing, Point::of_sequences(1.0, length)).total()
        };
        let quadratic = prefill(2.0 * LONG_PROMPT) - prefill(LONG_PROMPT) * 2.0;
        let blocks = kind.blocks(worker);
        let layers = blocks
            .iter()
            .map(|&(_, repeat)| f64::from(repeat))
            .sum::<f64>()
            / 2.0;
        let deployment = worker.deployment;
        let activation = Bytes(2.0 * f64::from(deployment.model.hidden));
        Ok(Self {
            rank: curve(ops.rank)?,
            rank_collectives: curve(ops.rank_collectives)?,
            decoded: curve(ops.decoded)?,
            prompt: curve(ops.prompt)?,
            logits: curve(ops.logits)?,
            decode_mixing: surface(ops.decode_mixing)?,
            token_mixing: surface(ops.token_mixing)?,
            stage: curve(ops.stage)?,
            stage_collectives: curve(ops.stage_collectives)?,
            experts: by_phase(ops.experts)?,
            dispatch: by_phase(ops.dispatch)?,
            shared_expert: curve(ops.shared_expert)?,
            cached_pair: quadratic.max(Seconds::ZERO) / LONG_PROMPT.powi(2),
            prefill_mixing,
            small_kernels: blocks
                .iter()
                .map(|&(block, repeat)| small_kernels(block, tuning) * f64::from(repeat))
                .sum(),
            elementwise_per_token: activation * (tuning.activation_passes * layers)
                / deployment.gpu.bandwidth,
            prompt_routing: if worker.layout.ep == 1 {
                tuning.prompt_routing
            } else {
                tuning.split_prompt_routing
            },
            ranks: f64::from(worker.layout.dp),
            dense_spans_ranks: worker.dense_tp() > worker.layout.tp,
            pads_ranks_alike: !worker.all_to_all(),
        })
    }

    /// Ranks meet at every layer, so the slowest sets the pace.
    #[inline]
    pub fn kernels<T: Tally>(&self, step: &[Ranks], mode: Mode) -> T {
        let (mut slowest, mut tokens, mut most_tokens) = (T::default(), 0.0, 0.0_f64);
        let mut routed = 0.0;
        for Ranks { batch, count } in step {
            let padded = mode.padded_tokens::<T>(batch);
            slowest = slowest.longer(self.rank_kernels(batch, padded, mode));
            tokens += mode.tokens(batch) * count;
            routed += mode.routed_tokens(batch, self.prompt_routing) * count;
            most_tokens = most_tokens.max(padded);
        }
        let gathered = if mode.is_padded::<T>() && self.pads_ranks_alike {
            most_tokens * self.ranks
        } else {
            tokens
        };
        let shared_tokens = if self.dense_spans_ranks {
            gathered
        } else {
            most_tokens
        };
        let mut shared_expert: T = read_tokens(&self.shared_expert, shared_tokens);
        if shared_tokens <= f64::from(mode.execution.shared_expert_overlap_tokens) && mode.graphed {
            shared_expert = shared_expert * mode.tuning.shared_expert_exposed.min(1.0);
        }
        slowest
            + shared_expert
            + self.expert_kernels(routed.max(1.0), most_tokens, mode)
            + read_tokens(&self.stage, gathered)
            + read_tokens::<T>(&self.stage_collectives, gathered) * mode.tuning.collective_factor
            + T::modelled(Operator::SmallKernels, self.small_kernels)
    }

    #[inline]
    fn expert_kernels<T: Tally>(&self, routed: f64, most_tokens: f64, mode: Mode) -> T {
        let phase = usize::from(mode.prefills);
        read_tokens::<T>(&self.experts[phase], routed)
            + read_tokens(&self.dispatch[phase], most_tokens)
    }

    #[inline]
    fn rank_kernels<T: Tally>(&self, batch: &Batch, padded_tokens: f64, mode: Mode) -> T {
        let tokens = Point::of_tokens(padded_tokens);
        let decoded = batch.decoding * mode.queries;
        let mut time = read::<T, 2>(&self.rank, tokens)
            + read::<T, 2>(&self.rank_collectives, tokens) * mode.tuning.collective_factor
            + T::modelled(
                Operator::SmallKernels,
                self.elementwise_per_token * padded_tokens,
            );
        let mut logits = decoded;
        if decoded > 0.0 {
            time = time
                + read_tokens(&self.decoded, decoded)
                + self.read_cache::<T>(batch.decoding, mode.queries, mode.context_read::<T>(batch))
                    * (mode.tuning.ragged_attention
                        * (1.0 + mode.tuning.verify_reads * (mode.queries - 1.0)));
        }
        if mode.prefills && batch.chunk_tokens > 0.0 {
            time = time + self.prefill_kernels(batch);
            logits += batch.chunks;
        }
        time + read_tokens(&self.logits, logits)
    }

    #[inline]
    fn read_cache<T: Tally>(&self, sequences: f64, queries: f64, context: f64) -> T {
        let over = |slot: &Slot, count| {
            slot.as_ref().map_or_else(T::default, |curve| {
                T::read(curve, Point::of_sequences(count, context))
            })
        };
        over(&self.decode_mixing, sequences) + over(&self.token_mixing, sequences * queries)
    }

    #[inline]
    fn prefill_kernels<T: Tally>(&self, batch: &Batch) -> T {
        let chunks = batch.chunks.max(1.0);
        let cached = self.cached_pair * (batch.chunk_tokens * batch.chunk_prefix);
        read::<T, 4>(
            &self.prefill_mixing,
            Point::of_sequences(chunks, batch.chunk_tokens / chunks),
        ) + read_tokens(
            &self.prompt,
            batch.chunk_tokens + chunks * batch.chunk_prefix,
        ) + T::modelled(Operator::Attention, cached)
    }

    pub fn notes(&self) -> impl Iterator<Item = &String> {
        let by_phase = self.experts.iter().chain(&self.dispatch);
        [
            &self.rank,
            &self.rank_collectives,
            &self.decoded,
            &self.prompt,
            &self.logits,
            &self.decode_mixing,
            &self.prefill_mixing,
            &self.token_mixing,
            &self.stage,
            &self.stage_collectives,
            &self.shared_expert,
        ]
        .into_iter()
        .chain(by_phase)
        .flatten()
        .flat_map(|curve| curve.notes())
    }
}

fn small_kernels(block: &Block, tuning: &Tuning) -> Seconds {
    match block {
        Block::Attention(attention) => {
            let norms = match attention.qk_norm {
                QkNorm::None => 0.0,
                QkNorm::PerHead => 1.0,
                // The sums are taken before the exchange, and applied after it.
                QkNorm::AcrossHeads => 2.0,
            };
            tuning.layer_kernels + tuning.qk_norm * norms
        }
        Block::Mla(_) => tuning.layer_kernels,
        Block::Gdn(_) => tuning.layer_kernels + tuning.gdn_kernels,
        Block::Mlp(_) | Block::Moe(_) => Seconds::ZERO,
    }
}
