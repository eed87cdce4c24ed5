//! The steps of a worker that both prefills and decodes, counted before any is timed.
//!
//! Time here is in decode steps. Each user sends one prompt in every `cycle` of them, so the mix
//! of steps follows from the number of users alone. Every field moves one way as that number
//! grows, which is what lets two mixes bound all those between them.

use super::Decoder;
use super::prompts::Prompts;
use crate::serving::{Batch, Order, Policy, Ranks};

/// What happens to decoding in a step that holds a prefill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    None,
    OwnRank,
    AllRanks,
}

impl Stall {
    pub fn of(policy: &Policy) -> Self {
        match policy.order {
            Order::Mixed => Self::None,
            Order::PrefillFirst
                if policy.ranks > 1
                    && policy.draft_tokens == 0
                    && policy.balance_wait_steps == 0 =>
            {
                Self::OwnRank
            }
            Order::PrefillFirst => Self::AllRanks,
        }
    }
}

/// A step that holds a prefill: the ranks that have one, and those that only decode.
#[derive(Clone, Copy)]
pub struct PrefillStep([Ranks; 2]);

impl PrefillStep {
    pub fn ranks(&self) -> &[Ranks] {
        &self.0[..if self.0[1].count > 0.0 { 2 } else { 1 }]
    }

    /// At most as large as any step between this and `high`.
    fn least(mut self, high: &Self, stall: Stall) -> Self {
        if stall == Stall::OwnRank {
            let [prefilling, decoding] = self.0.map(|ranks| ranks.count);
            self.0[1].count = prefilling + decoding - high.0[0].count;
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
    pub away: f64,
    /// The steps that it is then held for the other ranks' prompts.
    pub held: Option<f64>,
}

/// What one request meets while the others go about their own.
#[derive(Clone, Copy)]
pub struct Mix {
    pub decode: Ranks,
    pub prefill: PrefillStep,
    /// The steps of each kind that pass while a request decodes once.
    pub decode_steps: f64,
    pub prefill_steps: f64,
    /// In a bound, steps that may be of either kind.
    pub either_steps: f64,
    /// Others' prefill steps that a new request sits through before the scheduler reads it.
    pub missed_steps: f64,
    pub held_steps: f64,
    /// The steps from then to its first token, and what they hold.
    pub own_steps: f64,
    pub own: PrefillStep,
}

impl Mix {
    pub fn new(
        decoder: &Decoder,
        prompts: &Prompts,
        stall: Stall,
        decoding: f64,
        arrivals: Arrivals,
    ) -> Self {
        let ranks = decoder.ranks;
        let decode = decoder.step(decoding);
        let in_window = arrivals.per_step * arrivals.window;
        // Arrivals are Poisson, and are dealt evenly to the ranks.
        let occupied = -(-in_window).exp_m1();
        let together = if occupied > 0.0 {
            in_window / occupied
        } else {
            1.0
        };
        let on_rank = (together / ranks).max(1.0);
        let group_rounds = prompts.rounds_for(on_rank);
        let rank_rounds = arrivals.per_step / ranks / on_rank * group_rounds;
        let (steps, busy) = match stall {
            Stall::None => (1.0, rank_rounds.min(1.0)),
            Stall::OwnRank | Stall::AllRanks => {
                (1.0 + rank_rounds, rank_rounds / (1.0 + rank_rounds))
            }
        };
        // The prefill steps for each decode step, if the ranks of a group all start together.
        let in_step = occupied / arrivals.window * group_rounds;
        let (decode_steps, prefill_steps, prefilling) = if stall == Stall::AllRanks {
            (1.0, in_step, together.min(ranks))
        } else if arrivals.held.is_some() {
            let any = in_step.min(1.0);
            (1.0 - any, any, (together * in_step.max(1.0)).min(ranks))
        } else {
            let any = -(ranks * (-busy).ln_1p()).exp_m1();
            (
                steps * (1.0 - any),
                steps * any,
                if any > 0.0 {
                    (ranks * busy / any).max(1.0)
                } else {
                    1.0
                },
            )
        };
        let step = |count: f64, prefilling: f64| {
            let Batch {
                decoding, context, ..
            } = if stall == Stall::None {
                decode.batch
            } else {
                Batch::default()
            };
            let batch = Batch {
                decoding,
                context,
                ..prompts.batch(count)
            };
            let rest = if stall == Stall::AllRanks {
                0.0
            } else {
                decode.count - prefilling
            };
            PrefillStep([
                Ranks {
                    batch,
                    count: prefilling,
                },
                Ranks {
                    count: rest,
                    ..decode
                },
            ])
        };
        // A mixed rank that prefills in every step makes its chunks larger instead.
        let crowding = if stall == Stall::None {
            rank_rounds.max(1.0)
        } else {
            1.0
        };
        // A request is more likely to be in a large group than a group is to be large.
        let own_group = ((1.0 + in_window) / ranks).max(crowding * on_rank);
        let own_ranks = (1.0 + in_window).min(ranks).max(1.0 + (ranks - 1.0) * busy);
        let load = arrivals.per_step / ranks * prompts.tokens / prompts.round_budget;
        let backlog = if stall == Stall::None {
            backlog(load) / ranks
        } else {
            0.0
        };
        let ahead = (own_group - 1.0) / 2.0 + backlog;
        let overflow =
            (1.0 + ahead) * prompts.tokens / prompts.round_budget + (1.0 - 1.0 / own_group) / 2.0;
        let interrupted = -(-occupied / arrivals.window * arrivals.away).exp_m1();
        Self {
            decode,
            prefill: step(crowding * on_rank, prefilling),
            decode_steps,
            prefill_steps,
            either_steps: 0.0,
            held_steps: arrivals.held.unwrap_or(0.0),
            missed_steps: interrupted
                * if stall == Stall::OwnRank {
                    prompts.rounds
                } else {
                    group_rounds
                },
            own_steps: prompts.rounds.max(overflow) + prompts.trailing,
            own: step(own_group, own_ranks),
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

/// The prompts that wait for a rank whose budget is `load` full. Users who wait send no more, so
/// the queue stays short of an open one's.
fn backlog(load: f64) -> f64 {
    let load = load.min(0.85);
    load * load / (2.0 * (1.0 - load))
}
