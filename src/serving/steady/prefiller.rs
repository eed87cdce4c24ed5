//! Prefill on one worker, as a queue that serves in batches.

use super::prompts::Prompts;
use super::queueing;
use crate::serving::{FrontEnd, Policy, Ranks, StepCost, Traffic, TypicalStep};
use crate::units::{PerSecond, Seconds};

/// From one prompt to a full budget on every rank, evenly in the logarithm.
const SIZES: usize = 6;

/// A batch size at which the worker is timed.
#[derive(Clone, Copy, Default)]
struct Size {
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
    sizes: [Size; SIZES],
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
            .filling()
            .min(f64::from(policy.holds(traffic, input)) * prompts.rounds.ceil());
        let growth = (most * ranks).powf(1.0 / (SIZES - 1) as f64);
        let (mut last, mut count) = (Size::default(), 1.0);
        let sizes = [(); SIZES].map(|()| {
            let time = (cost.time(&[step(&prompts, ranks, count)]) * prompts.rounds).max(last.time);
            last = Size {
                prompts: count,
                time,
                rate: count / time.0,
            };
            count *= growth;
            last
        });
        let mut prefiller = Self {
            prompts,
            ranks,
            sizes,
            delay: front_end.delay,
            intake: front_end.intake(input),
        };
        // A queue forces full batches, even where a smaller one would be served faster.
        for index in (1..SIZES).rev() {
            prefiller.sizes[index - 1].rate = prefiller.sizes[index - 1]
                .rate
                .min(prefiller.sizes[index].rate);
        }
        prefiller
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
        let Prompts {
            rounds, trailing, ..
        } = self.prompts;
        let own = self.size_at(rate).time;
        let alone = self.sizes[0].time;
        let busy = (rate.0 * alone.0).min(1.0);
        let variability = variability + self.prompts.variability;
        // An idle rank takes a prompt at the next step; a busy one, after the prompt that it has.
        let residual = own * (busy * variability.min(1.0).max(busy) / 2.0 / rounds.min(self.ranks));
        let full = self.sizes[SIZES - 1].rate;
        let backlog = queueing(rate, Seconds(1.0 / full), variability) * (rate.0 / full);
        let front = self.delay + self.intake + queueing(rate, self.intake, variability);
        front + residual + backlog + own * (1.0 + trailing / rounds)
    }

    /// The batch that gathers while the one before it runs.
    fn size_at(&self, rate: PerSecond) -> Size {
        match self.sizes.iter().position(|size| size.rate > rate.0) {
            Some(0) => self.sizes[0],
            None => self.sizes[SIZES - 1],
            Some(index) => {
                let (low, high) = (self.sizes[index - 1], self.sizes[index]);
                let share = (rate.0 - low.rate) / (high.rate - low.rate);
                Size {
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
