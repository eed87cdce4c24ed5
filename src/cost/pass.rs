//! One forward pass as a few curves, and the time that its kernels take.

use super::accumulator::Accumulator;
use super::blocks::{Operator, small_kernels, sparse_pair};
use super::curve::{Curve, Curves};
use super::grid::Point;
use super::lower::{GATHERED, PassKind, TOKENS, lower, site};
use super::op::{Driver, Op, RankSize, Resource, StageSize, Work};
use super::parameters::Tuning;
use crate::deployment::Worker;
use crate::engine::Execution;
use crate::error::Result;
use crate::serving::{Batch, Ranks};
use crate::tables::{Phase, Tables};
use crate::units::{Bytes, Seconds};

/// Long enough that attention's growth with length is all arithmetic.
const LONG_PROMPT: f64 = 8192.0;

/// The largest share of the kernels' time that overlapping their launches may save.
const MOST_HIDDEN: f64 = 0.4;

/// The operators that follow the same size are summed into one curve.
pub struct Pass {
    by_rank: Vec<(RankSize, Curve)>,
    /// With whether it runs on the side stream.
    by_stage: Vec<(StageSize, bool, Curve)>,
    /// Of a new token attending to one cached token.
    cached_pair: Seconds,
    small_kernels: Seconds,
    /// What the tables spent on launches that overlap within a model's graph.
    hidden_launches: Seconds,
    elementwise_per_token: Seconds,
    decode_routing: f64,
    prompt_routing: f64,
    ranks: f64,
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

impl Mode<'_> {
    #[inline]
    fn prompt_tokens(&self, batch: &Batch) -> f64 {
        if self.prefills {
            batch.chunk_tokens
        } else {
            0.0
        }
    }

    #[inline]
    fn tokens(&self, batch: &Batch) -> f64 {
        batch.decoding * self.queries + self.prompt_tokens(batch)
    }

    /// A request's tokens, if each draft counts as this share of one.
    #[inline]
    fn with_drafts(&self, share: f64) -> f64 {
        1.0 + share * (self.queries - 1.0)
    }

    /// Each draft counts as `share` of a further request. A table's largest batches can be far
    /// slower than its smaller ones, so drafts cost no more than repeating the plain batch.
    #[inline]
    fn verifying<T: Accumulator>(&self, batch: &Batch, share: f64, time: impl Fn(f64) -> T) -> T {
        let plain = time(batch.decoding);
        if self.queries == 1.0 {
            return plain;
        }
        let growth = self.with_drafts(share);
        let (together, in_turn) = (time(batch.decoding * growth), plain * growth);
        if together.total() < in_turn.total() {
            together
        } else {
            in_turn
        }
    }

    /// All requests but the first find a shared prefix in the GPU's own cache.
    #[inline]
    fn context_read<T: Accumulator>(&self, batch: &Batch) -> f64 {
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
    fn is_padded<T: Accumulator>(&self) -> bool {
        self.graphed && !(T::IS_BOUND && self.prefills)
    }

    #[inline]
    fn padded_tokens<T: Accumulator>(&self, batch: &Batch) -> f64 {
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
        let (deployment, blocks) = (worker.deployment, kind.blocks(worker));
        // The parameter is for a layer, which is two blocks.
        let layers = blocks
            .iter()
            .map(|&(_, repeat)| f64::from(repeat))
            .sum::<f64>()
            / 2.0;
        let activations =
            Bytes(2.0 * f64::from(deployment.model.hidden)) * (tuning.activation_passes * layers);
        let small = |&(block, repeat)| small_kernels(block, tuning) * f64::from(repeat);
        let mut ops = lower(worker, tables, kind)?;
        let launches = ops.iter().filter(|op| is_on_decode_path(op));
        let launches: u32 = launches.map(|op| op.repeat).sum();
        let (decode_routing, prompt_routing) = match (worker.layout.ep, worker.layout.dp) {
            (1, _) => (tuning.routing_spread, tuning.prompt_routing),
            (_, 1) => (tuning.routing_spread, tuning.split_prompt_routing),
            _ => (tuning.wide_routing, tuning.wide_prompt_routing),
        };
        let mut pass = Self {
            by_rank: Vec::new(),
            by_stage: Vec::new(),
            cached_pair: Seconds::ZERO,
            small_kernels: blocks.iter().map(small).sum(),
            elementwise_per_token: activations / worker.pool.gpu.bandwidth,
            hidden_launches: tuning.launch_overlap * f64::from(launches),
            decode_routing,
            prompt_routing,
            ranks: f64::from(worker.layout.dp),
            pads_ranks_alike: !worker.all_to_all(),
        };
        let crosses_network = |op: &Op| matches!(op.work, Work::Network { .. });
        ops.sort_by_key(|op| (op.driver, op.resource, crosses_network(op)));
        let overlaps = |op: &Op| op.resource == Resource::SideStream;
        for ops in ops.chunk_by(|a, b| a.driver == b.driver && overlaps(a) == overlaps(b)) {
            let driver = ops[0].driver;
            let curve = curves.sum(tables, site(worker), ops, |op| factor(op, tuning))?;
            if driver == Driver::Rank(RankSize::PrefillChunks) {
                // A recurrence never reads the cache, so noise in its table must not count.
                let prefill = |length| {
                    let parts = curve.by_operator(Point::of_sequences(1.0, length));
                    let attention = parts.filter(|(operator, _)| *operator == Operator::Attention);
                    attention.map(|(_, time)| time.total().0).sum::<f64>()
                };
                let quadratic = prefill(2.0 * LONG_PROMPT) - prefill(LONG_PROMPT) * 2.0;
                pass.cached_pair += Seconds(quadratic.max(0.0)) / LONG_PROMPT.powi(2);
            }
            match driver {
                Driver::Rank(size) => pass.by_rank.push((size, curve)),
                Driver::Stage(size) => pass.by_stage.push((size, overlaps(&ops[0]), curve)),
            }
        }
        // A search holds tens of thousands of passes.
        pass.by_rank.shrink_to_fit();
        pass.by_stage.shrink_to_fit();
        let sparse = |&(block, repeat)| sparse_pair(block, worker) * f64::from(repeat);
        pass.cached_pair = pass.cached_pair.max(blocks.iter().map(sparse).sum());
        Ok(pass)
    }

    /// Ranks meet at every layer, so the slowest sets the pace.
    #[inline]
    pub fn kernels<T: Accumulator>(&self, step: &[Ranks], mode: Mode) -> T {
        let (mut slowest, mut tokens, mut routed, mut busiest) = (T::default(), 0.0, 0.0, 0.0_f64);
        let routed_per_request = self.decode_routing * mode.with_drafts(mode.tuning.draft_routing);
        for Ranks { batch, count } in step {
            let padded = mode.padded_tokens::<T>(batch);
            slowest = slowest.longer(self.rank_kernels(batch, padded, mode));
            tokens += mode.tokens(batch) * count;
            routed += count
                * (batch.decoding * routed_per_request
                    + mode.prompt_tokens(batch) * self.prompt_routing);
            busiest = busiest.max(padded);
        }
        if mode.is_padded::<T>() && self.pads_ranks_alike {
            tokens = busiest * self.ranks;
        }
        let is_now = |phase| mode.prefills == (phase == Phase::Prefill);
        let mut time = slowest;
        for &(size, overlaps, ref curve) in &self.by_stage {
            let tokens = match size {
                StageSize::Gathered => tokens,
                StageSize::Busiest => busiest,
                StageSize::Routed(phase) if is_now(phase) => f64::max(routed, 1.0),
                StageSize::Dispatched(phase) if is_now(phase) => busiest,
                StageSize::Routed(_) | StageSize::Dispatched(_) => continue,
            };
            let mut part = T::read(curve, Point::of_tokens(tokens));
            if overlaps
                && mode.graphed
                && tokens <= mode.execution.shared_expert_overlap_tokens.into()
            {
                part = part * mode.tuning.shared_expert_exposed.min(1.0);
            }
            time = time + part;
        }
        let hidden = (self.hidden_launches / time.total()).min(MOST_HIDDEN);
        time * (1.0 - hidden) + T::modelled(Operator::SmallKernels, self.small_kernels)
    }

    #[inline]
    fn rank_kernels<T: Accumulator>(&self, batch: &Batch, padded_tokens: f64, mode: Mode) -> T {
        use RankSize::*;
        let (tuning, decoded) = (mode.tuning, batch.decoding * mode.queries);
        let prefills = mode.prefills && batch.chunk_tokens > 0.0;
        let chunks = || batch.chunks.max(1.0);
        let mut time = T::modelled(
            Operator::SmallKernels,
            self.elementwise_per_token * padded_tokens,
        );
        for (size, curve) in &self.by_rank {
            let of_tokens = |tokens| T::read(curve, Point::of_tokens(tokens));
            let of_sequences = |count| {
                T::read(
                    curve,
                    Point::of_sequences(count, mode.context_read::<T>(batch)),
                )
            };
            time = time
                + match size {
                    Tokens => of_tokens(padded_tokens),
                    SampledTokens => of_tokens(decoded + if prefills { batch.chunks } else { 0.0 }),
                    DecodedTokens | StateUpdates | DecodingSequences | DecodingQueries
                        if decoded == 0.0 =>
                    {
                        continue;
                    }
                    DecodedTokens => of_tokens(decoded),
                    StateUpdates => mode.verifying(batch, tuning.verify_state, of_tokens),
                    DecodingSequences => {
                        let verifying = mode.with_drafts(tuning.verify_reads);
                        of_sequences(batch.decoding) * (tuning.ragged_attention * verifying)
                    }
                    DecodingQueries => {
                        mode.verifying(batch, tuning.verify_queries, of_sequences)
                            * tuning.attention_module
                    }
                    PromptTokens | PrefillChunks if !prefills => continue,
                    PromptTokens => of_tokens(batch.chunk_tokens + chunks() * batch.chunk_prefix),
                    PrefillChunks => {
                        let cached = self.cached_pair * (batch.chunk_tokens * batch.chunk_prefix);
                        let point = Point::of_sequences(chunks(), batch.chunk_tokens / chunks());
                        T::read(curve, point) + T::modelled(Operator::Attention, cached)
                    }
                };
        }
        time
    }

    pub fn notes(&self) -> impl Iterator<Item = &String> {
        let by_stage = self.by_stage.iter().map(|(.., curve)| curve);
        let curves = self.by_rank.iter().map(|(_, curve)| curve).chain(by_stage);
        curves.flat_map(|curve| curve.notes())
    }
}

/// What an operator takes within a model, against its table.
fn factor(op: &Op, tuning: &Tuning) -> f64 {
    match (&op.work, op.driver) {
        (Work::Network { .. }, _) => tuning.network_factor,
        (Work::CuteDsl(_), _) => tuning.cutedsl_experts,
        // The factor is fitted on the collectives between blocks, not the head's.
        (Work::Collective(..), TOKENS) => tuning.collective_factor,
        (Work::Collective(..), GATHERED) => tuning.gather_factor,
        (_, Driver::Stage(StageSize::Dispatched(Phase::Decode))) => tuning.all_to_all_exposed,
        (_, Driver::Stage(StageSize::Dispatched(Phase::Prefill))) => tuning.prefill_all_to_all,
        (_, Driver::Rank(RankSize::PrefillChunks)) if op.operator == Operator::Attention => {
            tuning.prefill_attention
        }
        _ => 1.0,
    }
}

/// Whether a decode step waits for this operator's tabled kernel.
fn is_on_decode_path(op: &Op) -> bool {
    let is_for_prompts = matches!(
        op.driver,
        Driver::Rank(RankSize::PromptTokens | RankSize::PrefillChunks)
            | Driver::Stage(
                StageSize::Routed(Phase::Prefill) | StageSize::Dispatched(Phase::Prefill)
            )
    );
    !is_for_prompts
        && op.resource != Resource::SideStream
        && !matches!(op.work, Work::Network { .. })
}
