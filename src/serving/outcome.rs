//! What a deployment achieves under a load.

use std::sync::Arc;

use super::classes::ClassOutcome;
use super::{Method, Ranks};
use crate::units::{PerSecond, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub method: Method,
    /// Arrivals outrun service. Latencies are then infinite, and rates are the most it can serve.
    pub overloaded: bool,
    /// The arrival rate over the solver's capacity, for a steady open load.
    pub utilisation: Option<f64>,
    /// The most prompts a second that the workers' front ends can parse and tokenise.
    pub front_end_capacity: PerSecond,
    /// None unless it is disaggregated.
    pub prefill: Option<PrefillLimits>,
    pub requests_per_s: PerSecond,
    pub output_tokens_per_s: PerSecond,
    pub ttft: Spread,
    /// Zero if every answer is one token long, which reports show as blank.
    pub tpot: Spread,
    pub e2e: Spread,
    /// The most requests that run at once on one rank of a decode worker, and of a prefill worker.
    pub running: u32,
    pub prefill_running: u32,
    /// A few typical steps of each station, for breakdowns.
    pub decode_steps: Vec<TypicalStep>,
    pub prefill_steps: Vec<TypicalStep>,
    pub reuse: Reuse,
    /// One for each class of the traffic. Only the simulation tells them apart.
    pub classes: Vec<ClassOutcome>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reuse {
    /// The shares of prompt tokens that are found in any cache, and that are loaded from the host.
    pub hit_rate: f64,
    pub offload_hit_rate: f64,
    /// The share of conversations that the context limit ends. Only the simulation counts them.
    pub cut_share: Option<f64>,
}

/// What a pool of prefill workers can do at best.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PrefillLimits {
    pub capacity: PerSecond,
    /// Of a request that finds no queue.
    pub idle_ttft: Seconds,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TypicalStep {
    pub step: Vec<Ranks>,
    /// Such steps for each request served.
    pub per_request: f64,
}

impl Outcome {
    /// Whether the front end, and not the GPU, is what keeps the rate from rising.
    pub fn is_front_end_bound(&self) -> bool {
        const SATURATED: f64 = 0.95;
        self.requests_per_s >= self.front_end_capacity * SATURATED
    }

    /// That of the whole, if this is of a stand-in of this relative size.
    pub(super) fn over(self, size: f64) -> Self {
        Self {
            requests_per_s: self.requests_per_s / size,
            output_tokens_per_s: self.output_tokens_per_s / size,
            ..self
        }
    }

    /// Keeps the rates of this outcome at saturation, and makes its latencies infinite.
    pub(super) fn into_overloaded(self) -> Self {
        let endless = || Spread::of_mean(Seconds(f64::INFINITY));
        Self {
            overloaded: true,
            ttft: endless(),
            tpot: endless(),
            e2e: endless(),
            ..self
        }
    }
}

/// A latency over requests.
#[derive(Clone, PartialEq)]
pub struct Spread {
    pub mean: Seconds,
    /// Left unsorted: most runs are asked for one percentile at most.
    samples: Option<Arc<Vec<f32>>>,
}

impl Spread {
    pub fn of_mean(mean: Seconds) -> Self {
        Self {
            mean,
            samples: None,
        }
    }

    /// With no samples, as for the TPOT of one-token answers, the latency is zero.
    pub(super) fn of_samples(mut seconds: Vec<f32>) -> Self {
        if seconds.is_empty() {
            seconds.push(0.0);
        }
        let total: f64 = seconds.iter().copied().map(f64::from).sum();
        Self {
            mean: Seconds(total / seconds.len() as f64),
            samples: Some(Arc::new(seconds)),
        }
    }

    /// `percent` is from 0 to 100. The solver knows only means.
    pub fn percentile(&self, percent: f64) -> Option<Seconds> {
        if self.mean.0.is_infinite() {
            return Some(self.mean);
        }
        let mut samples = self.samples.as_deref()?.clone();
        // Between the two nearest ranks, as the engines' benchmarks do.
        let place = (percent / 100.0).clamp(0.0, 1.0) * (samples.len() - 1) as f64;
        let (_, &mut below, rest) = samples.select_nth_unstable_by(place as usize, f32::total_cmp);
        let above = rest.iter().copied().reduce(f32::min).unwrap_or(below);
        Some(Seconds(
            f64::from(below) + f64::from(above - below) * place.fract(),
        ))
    }
}

impl std::fmt::Debug for Spread {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Spread")
            .field("mean", &self.mean)
            .finish_non_exhaustive()
    }
}
