//! The steps of a worker that both prefills and decodes, counted before any is timed.
//!
//! Time here is in decode steps. Each user sends one prompt in every `cycle` of them, so the mix
//! of steps follows from the number of users alone. Every field moves one way as that number
//! grows, which is what lets two mixes bound all those between them. Derived under "The mix of
//! steps" in docs/internals/solver.md.

use super::aggregated::Aggregated;
use crate::serving::{Batch, Order, Policy, Ranks};

/// Which ranks stop decoding in a step that holds a prefill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    None,
    OwnRank,
    AllRanks,
}

impl Stall {
    pub fn of(policy: &Policy) -> Self {
        let in_lockstep = policy.draft_tokens > 0 || policy.balance_wait_steps > 0;
        match policy.order {
            Order::Mixed => Self::None,
            Order::PrefillFirst if policy.ranks > 1 && !in_lockstep => Self::OwnRank,
            Order::PrefillFirst => Self::AllRanks,
        }
    }
}

/// A step that holds a prefill: the ranks that have one, and those that only decode.
#[derive(Clone, Copy)]
pub struct PrefillStep([Ranks; 2]);

impl PrefillStep {
    fn new(batch: Batch, count: f64, mut decode: Ranks, stall: Stall) -> Self {
        let mut prefill = Ranks { batch, count };
        if stall == Stall::None {
            prefill.batch.decoding = decode.batch.decoding;
            prefill.batch.context = decode.batch.context;
        }
        decode.count = match stall {
            Stall::AllRanks => 0.0,
            Stall::None | Stall::OwnRank => decode.count - count,
        };
        Self([prefill, decode])
    }

    pub fn ranks(&self) -> &[Ranks] {
        &self.0[..if self.0[1].count > 0.0 { 2 } else { 1 }]
    }

    /// At most as large as any step between this and `high`.
    fn least(mut self, high: &Self, stall: Stall) -> Self {
        if stall == Stall::OwnRank {
            self.0[1].count = self.0[0].count + self.0[1].count - high.0[0].count;
        }
        self
    }
}

/// How prompts reach the scheduler.
#[derive(Clone, Copy)]
pub struct Arrivals {
    /// Over all ranks, in each decode step.
    pub per_step: f64,
    /// Those of this many decode steps are prefilled together.
    pub window: f64,
    /// The decode steps between a user's last token and the next request's first chance to run.
    pub turnaround: f64,
    /// The steps that it is then held for the other ranks' prompts.
    pub held: Option<f64>,
}

/// The steps that one request meets.
#[derive(Clone, Copy)]
pub struct StepMix {
    pub decode: Ranks,
    pub prefill: PrefillStep,
    /// The steps of each kind that pass while a request decodes once.
    pub decode_steps: f64,
    pub prefill_steps: f64,
    /// Further, small prefill steps, for prompts that miss the main one.
    pub leftover_steps: f64,
    /// In a bound, steps that may be of either kind.
    pub either_steps: f64,
    /// Others' prefill steps that a new request sits through before the scheduler reads it.
    pub blocked_steps: f64,
    pub held_steps: f64,
    /// The steps from then to its first token if prompts had the whole budget, and what they hold.
    pub own_steps: f64,
    pub own: PrefillStep,
    /// The steps that are added because decoding takes part of the budget.
    pub displaced_steps: f64,
}

impl StepMix {
    pub fn new(worker: &Aggregated, decoding: f64, arrivals: Arrivals) -> Self {
        let (prompts, stall, ranks) = (&worker.prompts, worker.stall, worker.decoder.ranks);
        let decode = worker.decoder.step(decoding);
        let in_window = arrivals.per_step * arrivals.window;
        // Arrivals are Poisson, and are dealt evenly to the ranks.
        let occupied = -(-in_window).exp_m1();
        let batches = occupied / arrivals.window;
        // With no arrivals the ratio is NaN, which `max` drops.
        let together = (in_window / occupied).max(1.0);
        let on_rank = (together / ranks).max(1.0);
        let batch_rounds = prompts.rounds_for(on_rank);
        let rank_rounds = arrivals.per_step / ranks / on_rank * batch_rounds;
        // A mixed rank that prefills in every step makes its chunks larger instead.
        let (steps, busy, chunked) = match stall {
            Stall::None => (1.0, rank_rounds.min(1.0), on_rank * rank_rounds.max(1.0)),
            _ => (
                1.0 + rank_rounds,
                rank_rounds / (1.0 + rank_rounds),
                on_rank,
            ),
        };
        // The prefill steps for each decode step, if the ranks of a batch all start together.
        let aligned = batches * batch_rounds;
        let (decode_steps, prefill_steps, prefilling) = if stall == Stall::AllRanks {
            (1.0, aligned, together.min(ranks))
        } else if arrivals.held.is_some() {
            let any = aligned.min(1.0);
            (1.0 - any, any, (together * aligned.max(1.0)).min(ranks))
        } else {
            let any = -(ranks * (-busy).ln_1p()).exp_m1();
            (
                steps * (1.0 - any),
                steps * any,
                (ranks * busy / any).max(1.0),
            )
        };
        let step = |count: f64, ranks: f64| {
            // Balanced ranks wait for the longest prompts, though pooled experts even out about half.
            let spread = arrivals
                .held
                .map_or(0.0, |_| (3.0 * prompts.variability).min(1.0));
            let straggler = (spread * count).sqrt() * (ranks - 1.0) / (ranks + 1.0) / 2.0;
            PrefillStep::new(prompts.batch(count + straggler), ranks, decode, stall)
        };
        // Size bias: a request is more likely to be in a large batch than a batch is to be large.
        let own_batch = ((1.0 + in_window) / ranks).max(chunked);
        let own_ranks = (1.0 + in_window).min(ranks).max(1.0 + (ranks - 1.0) * busy);
        let to_first_token = |rounds: f64, budget: f64| {
            let mut ahead = (own_batch - 1.0) / 2.0;
            if stall == Stall::None {
                ahead += backlog(arrivals.per_step / ranks * prompts.tokens / budget) / ranks;
            }
            rounds.max((1.0 + ahead) * prompts.tokens / budget + (1.0 - 1.0 / own_batch) / 2.0)
        };
        let own_rounds = to_first_token(prompts.rounds, prompts.round_budget);
        let (leftover_steps, displaced_steps) = if stall == Stall::None {
            let left = worker.budget_beside(decode.batch.decoding);
            (
                0.0,
                to_first_token(prompts.rounds_within(left), left) - own_rounds,
            )
        } else {
            let late = worker.late_share * (on_rank - 1.0) / arrivals.window;
            (
                batches * (overflow(on_rank, prompts.full_batch()) + late),
                0.0,
            )
        };
        let blocking = if stall == Stall::OwnRank {
            prompts.rounds
        } else {
            batch_rounds
        };
        Self {
            decode,
            prefill: step(chunked, prefilling),
            decode_steps,
            prefill_steps,
            leftover_steps,
            either_steps: 0.0,
            blocked_steps: -(-batches * arrivals.turnaround).exp_m1() * blocking,
            held_steps: arrivals.held.unwrap_or(0.0),
            own_steps: own_rounds + prompts.drain(1.0),
            own: step(own_batch, own_ranks),
            displaced_steps,
        }
    }

    /// At least as light as any mix from this one up to `high`.
    pub fn least(self, high: &Self, stall: Stall) -> Self {
        Self {
            decode_steps: high.decode_steps,
            held_steps: high.held_steps,
            either_steps: self.decode_steps - high.decode_steps,
            prefill: self.prefill.least(&high.prefill, stall),
            own: self.own.least(&high.own, stall),
            ..self
        }
    }
}

/// The M/D/1 queue at a rank whose budget is `load` full. Users who wait send no more, so the
/// queue stays short of an open one's.
fn backlog(load: f64) -> f64 {
    let load = load.min(0.85);
    load * load / (2.0 * (1.0 - load))
}

/// The steps that rounding up adds to a Poisson batch of `mean` prompts, when `full` fill a step.
fn overflow(mean: f64, full: f64) -> f64 {
    /// Of the normal distribution function, near its middle.
    const SLOPE: f64 = 0.35;
    if mean <= 1.0 {
        return 0.0;
    }
    let too_large = 0.5 + SLOPE * (mean - full) / (mean - 1.0).sqrt();
    too_large.clamp(0.0, 0.5) * (1.0 - 1.0 / full).max(0.0)
}
