//! Prefill on one worker, as a queue that serves in batches. Derived under "A prefill worker" in
//! docs/internals/solver.md.

use super::prompts::Prompts;
use super::queueing;
use crate::serving::{FrontEnd, Policy, Ranks, StepCost, Traffic, TypicalStep};
use crate::units::{PerSecond, Seconds};

/// From one prompt to a full budget on every rank, evenly in the logarithm.
const SIZES: usize = 6;

/// A batch size at which the worker is timed.
#[derive(Clone, Copy)]
struct BatchSize {
    prompts: f64,
    time: Seconds,
    rate: f64,
}

/// A worker that only prefills.
#[derive(Clone, Copy)]
pub struct Prefiller {
    prompts: Prompts,
    ranks: f64,
    /// Neither times nor rates fall from one to the next.
    sizes: [BatchSize; SIZES],
    /// The wait that chance variation in batch size adds at full load, in prompts.
    batching: f64,
    delay: Seconds,
    intake: Seconds,
}

impl Prefiller {
    pub fn new(
        cost: &dyn StepCost,
        policy: &Policy,
        front_end: &FrontEnd,
        traffic: &Traffic,
    ) -> Self {
        let prompts = Prompts::new(policy, traffic, 0.0);
        let ranks = f64::from(policy.ranks);
        let input = traffic.mean_input();
        let most = prompts
            .full_batch()
            .min(f64::from(policy.holds(traffic, input)) * prompts.rounds.ceil());
        // A pipeline's round takes no longer once its first micro-batch is full.
        let knee = (prompts.full_batch() / f64::from(policy.stages))
            .max(1.0)
            .min(most);
        let at_knee = SIZES - 1 - usize::from(policy.stages > 1);
        let growth = (knee * ranks).powf(1.0 / at_knee as f64);
        let mut time = Seconds::ZERO;
        let mut sizes: [BatchSize; SIZES] = std::array::from_fn(|index| {
            let count = if index < SIZES - 1 {
                growth.powi(index as i32)
            } else {
                most * ranks
            };
            time = time.max(cost.time(&[step(&prompts, ranks, count)]) * prompts.rounds);
            BatchSize {
                prompts: count,
                time,
                rate: count / time.0,
            }
        });
        // A queue forces full batches, even where a smaller one would be served faster.
        for index in (1..SIZES).rev() {
            sizes[index - 1].rate = sizes[index - 1].rate.min(sizes[index].rate);
        }
        // Users whose answers are all alike come back as evenly as they left.
        let is_even = traffic.decode_steps_variance(policy.draft_tokens) == 0.0;
        Self {
            prompts,
            ranks,
            sizes,
            batching: (1.0 - 1.0 / (most * ranks)).max(0.0) * if is_even { 0.5 } else { 2.0 },
            delay: front_end.delay,
            intake: front_end.intake(input),
        }
    }

    pub(super) fn full_batch(&self) -> f64 {
        self.sizes[SIZES - 1].prompts
    }

    /// The rate from which its queue grows without end.
    pub fn capacity(&self) -> PerSecond {
        PerSecond(self.sizes[SIZES - 1].rate.min(1.0 / self.intake.0))
    }

    /// Front end, queue and prefill under Poisson arrivals. It rises with the rate.
    pub fn ttft(&self, rate: PerSecond) -> Seconds {
        self.ttft_under(rate, 1.0)
    }

    /// `variability` is the variance of the gaps between arrivals over their squared mean.
    pub(super) fn ttft_under(&self, rate: PerSecond, variability: f64) -> Seconds {
        if rate >= self.capacity() {
            return Seconds(f64::INFINITY);
        }
        let (rounds, batch) = (self.prompts.rounds, self.size_at(rate));
        let alone = self.sizes[0].time;
        let busy = (rate.0 * alone.0).min(1.0);
        let variability = variability + self.prompts.variability;
        // An idle rank takes a prompt at the next step; a busy one, after the prompt that it has.
        let residual =
            batch.time * (busy * variability.min(1.0).max(busy) / 2.0 / rounds.min(self.ranks));
        let each = Seconds(1.0 / self.sizes[SIZES - 1].rate);
        let load = rate.0 * each.0;
        let backlog = (queueing(rate, each, variability) + each * (load * self.batching)) * load;
        // A batch's users also come back in bursts, and the front end takes them one at a time.
        let intake = self.intake * (1.0 + (batch.prompts - 1.0) / 4.0);
        let front = self.delay + intake + queueing(rate, self.intake, variability);
        let drain = self.prompts.drain((batch.prompts / self.ranks).max(1.0));
        front + residual + backlog + batch.time * (1.0 + drain / rounds)
    }

    /// The batch that gathers while the one before it runs.
    fn size_at(&self, rate: PerSecond) -> BatchSize {
        match self.sizes.iter().position(|size| size.rate > rate.0) {
            Some(0) => self.sizes[0],
            None => self.sizes[SIZES - 1],
            Some(index) => {
                let (low, high) = (self.sizes[index - 1], self.sizes[index]);
                let share = (rate.0 - low.rate) / (high.rate - low.rate);
                BatchSize {
                    prompts: low.prompts + (high.prompts - low.prompts) * share,
                    time: low.time + (high.time - low.time) * share,
                    rate: rate.0,
                }
            }
        }
    }

    pub(super) fn running(&self, rate: PerSecond) -> u32 {
        (self.size_at(rate).prompts / self.ranks).ceil() as u32
    }

    pub(super) fn typical_step(&self, rate: PerSecond) -> TypicalStep {
        let count = self.size_at(rate).prompts;
        TypicalStep {
            step: vec![step(&self.prompts, self.ranks, count)],
            per_request: self.prompts.rounds / count,
        }
    }
}

fn step(prompts: &Prompts, ranks: f64, count: f64) -> Ranks {
    Ranks {
        batch: prompts.batch((count / ranks).max(1.0)),
        count: count.min(ranks),
    }
}
