//! The cost of a whole step: its passes, and the host's work around them.

use std::sync::Arc;

use super::accumulator::{Accumulator, Breakdown, Time};
use super::blocks::Operator;
use super::curve::Curves;
use super::encoder::EncoderCost;
use super::lower::PassKind;
use super::parameters::Tuning;
use super::pass::{Mode, Pass};
use crate::deployment::{Role, Worker};
use crate::engine::Engine;
use crate::error::Result;
use crate::model::BlockTrait;
use crate::serving::{Ranks, StepCost};
use crate::tables::Tables;
use crate::units::{Bytes, Seconds};

pub struct CompiledCost {
    engine: Arc<Engine>,
    tuning: Tuning,
    target: Pass,
    draft: Option<Pass>,
    encoder: Option<EncoderCost>,
    draft_tokens: f64,
    /// The host's time to launch a pass that no graph holds.
    eager_floor: Seconds,
    /// The same for a prefill that is graphed in pieces, between which recurrent blocks run.
    piecewise_floor: Seconds,
    graphed_prefill_tokens: f64,
    per_step: Seconds,
    /// A pipeline runs at the pace of the stage with the most layers.
    stage_imbalance: f64,
    handoff_per_token: Seconds,
    shared_prefix: f64,
}

impl CompiledCost {
    pub fn compile(
        worker: Worker,
        tables: &Tables,
        curves: &Curves,
        tuning: Tuning,
    ) -> Result<Self> {
        let (deployment, layout) = (worker.deployment, worker.layout);
        let pass = |kind| Pass::compile(worker, kind, tables, curves, &tuning);
        let speculates = deployment.draft_tokens > 0 && !deployment.model.draft.is_empty();
        let layers = deployment.model.layer_count();
        let handoffs = f64::from(layout.pp - 1);
        let gpu = &worker.pool.gpu;
        let link = if layout.gpus() > gpu.domain {
            gpu.network
        } else {
            gpu.link
        };
        // A stage sends hidden state and residual, each TP rank its own slice.
        let handoff = Bytes(4.0 * f64::from(deployment.model.hidden) / f64::from(layout.tp));
        let lockstep = if layout.dp > 1 {
            tuning.lockstep
        } else {
            Seconds::ZERO
        };
        let blocks = deployment.model.blocks();
        let recurrent = blocks.filter(|(block, _)| block.traits().has(BlockTrait::Recurrent));
        let recurrent: u32 = recurrent.map(|(_, repeat)| repeat).sum();
        let piecewise_floor = tuning.eager_recurrence * f64::from(recurrent);
        // A prefill worker hands each batch over before it plans the next.
        let handing_over = tuning.prefill_worker_step * f64::from(worker.role == Role::Prefill);
        Ok(Self {
            engine: deployment.engine.clone(),
            target: pass(PassKind::Target)?,
            draft: speculates.then(|| pass(PassKind::Draft)).transpose()?,
            draft_tokens: f64::from(deployment.draft_tokens),
            eager_floor: tuning.eager_layer * f64::from(layers) + piecewise_floor,
            piecewise_floor,
            graphed_prefill_tokens: worker.graphed_prefill_tokens().into(),
            per_step: lockstep + handing_over + (tuning.stage_handoff + link.latency) * handoffs,
            stage_imbalance: f64::from(layers.div_ceil(layout.pp) * layout.pp) / f64::from(layers),
            handoff_per_token: handoff / link.bandwidth * handoffs,
            shared_prefix: 0.0,
            encoder: None,
            tuning,
        })
    }

    /// For requests that all attend to one cached copy of their first `tokens`.
    pub fn with_shared_prefix(self, tokens: u32) -> Self {
        Self {
            shared_prefix: tokens.into(),
            ..self
        }
    }

    pub(super) fn with_encoder(self, encoder: EncoderCost) -> Self {
        let encoder = Some(encoder);
        Self { encoder, ..self }
    }

    pub fn breakdown(&self, step: &[Ranks]) -> Breakdown {
        self.add_up(step)
    }

    /// What the tables lacked, each said once.
    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.target
            .notes()
            .chain(self.draft.iter().flat_map(Pass::notes))
            .chain(self.encoder.iter().flat_map(EncoderCost::notes))
    }

    #[inline]
    fn add_up<T: Accumulator>(&self, step: &[Ranks]) -> T {
        let tuning = &self.tuning;
        let execution = &self.engine.execution;
        let queries = self.draft_tokens + 1.0;
        let (mut prompt_tokens, mut decoding, mut tokens) = (0.0_f64, 0.0_f64, 0.0_f64);
        for Ranks { batch, .. } in step {
            prompt_tokens = prompt_tokens.max(batch.chunk_tokens);
            decoding = decoding.max(batch.decoding);
            tokens = tokens.max(batch.decoding * queries + batch.chunk_tokens);
        }
        let prefills = prompt_tokens > 0.0;
        let graphed = !prefills || tokens <= self.graphed_prefill_tokens;
        let mode = Mode {
            queries,
            prefills,
            graphed,
            shared_prefix: self.shared_prefix,
            execution,
            tuning,
        };
        let slowdown = if prefills {
            tuning.prefill_kernels
        } else {
            1.0
        };
        let mut time = self.target.kernels::<T>(step, mode) * (self.stage_imbalance * slowdown);
        if let Some(draft) = &self.draft {
            time = time
                + self
                    .speculation::<T>(draft, step, mode, decoding)
                    .under(Operator::Speculation);
        }
        let floor = match (prefills, graphed) {
            (false, _) => Seconds::ZERO,
            (true, true) => self.piecewise_floor,
            (true, false) => self.eager_floor,
        };
        let waiting = (floor - time.total()).max(Seconds::ZERO);
        if let Some(encoder) = &self.encoder {
            time = time + encoder.time::<T>(prompt_tokens);
        }
        let host = waiting + self.per_step + tuning.request_step * decoding;
        time = time
            + T::modelled(Operator::Host, host)
            + T::modelled(Operator::Communication, self.handoff_per_token * tokens);
        time * if prefills {
            tuning.prefill_scale
        } else {
            tuning.decode_scale
        }
    }

    /// The draft layer first catches up on the step's tokens, then drafts one token at a time.
    #[inline]
    fn speculation<T: Accumulator>(
        &self,
        draft: &Pass,
        step: &[Ranks],
        mode: Mode,
        decoding: f64,
    ) -> T {
        let catching_up = draft.kernels::<T>(step, mode);
        if decoding == 0.0 {
            return catching_up;
        }
        let one_token = Mode {
            queries: 1.0,
            prefills: false,
            graphed: true,
            ..mode
        };
        let on_host = decoding * f64::from(mode.execution.accepts_drafts_on_host);
        catching_up
            + draft.kernels::<T>(step, one_token) * (self.draft_tokens - 1.0)
            + T::modelled(
                Operator::Host,
                self.tuning.speculation_step + self.tuning.speculation_request * on_host,
            )
    }
}

impl StepCost for CompiledCost {
    fn time(&self, step: &[Ranks]) -> Seconds {
        self.add_up::<Time<false>>(step).total()
    }

    fn least_time(&self, step: &[Ranks]) -> Seconds {
        self.add_up::<Time<true>>(step).total()
    }
}
