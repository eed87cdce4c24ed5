//! A worker that both prefills and decodes, under open arrivals. Derived under "Open arrivals" in
//! docs/internals/solver.md.

use super::aggregated::Aggregated;
use super::step_mix::StepMix;
use super::{Means, bisect, queueing};
use crate::units::{PerSecond, Seconds};

impl Aggregated<'_> {
    pub fn capacity(&self) -> PerSecond {
        let full = self.times(&self.mix(f64::INFINITY, 1.0));
        let in_slot = full.own + full.interval * self.decoder.steps;
        PerSecond((self.most_running / in_slot.0).min(1.0 / self.intake.0))
    }

    /// The mix at `rate` with `others` in flight, when a lone prompt's step takes `prefill`.
    fn open_mix(&self, rate: PerSecond, others: f64, prefill: Seconds) -> StepMix {
        let per_step = others / self.cycle(false);
        // Open arrivals go on during a prefill, and those that come then share the next one.
        let meanwhile = rate.0 * prefill.0;
        let window = self.recv_interval + meanwhile * meanwhile / (1.0 + meanwhile) / per_step;
        self.mix_of(per_step, self.arrivals(others, per_step, window, 0.0))
    }

    /// Only below the capacity. `alone` is the TTFT if the worker had only its prompts to serve.
    pub fn at_rate(&self, rate: PerSecond, variability: f64, alone: Seconds) -> Means {
        let lone = self.times(&self.mix(1.0, 1.0)).prefill;
        let too_few = |others: f64| {
            let interval = self.times(&self.open_mix(rate, others, lone)).interval;
            others < rate.0 * interval.0 * self.cycle(false)
        };
        // The lightest load that carries the rate is the one that a cold worker settles at.
        let mut enough = 1.0_f64;
        while enough < self.most_running && too_few(enough) {
            enough *= 2.0;
        }
        let others = bisect(0.0, enough.min(self.most_running), too_few).1;
        let mix = self.open_mix(rate, others, lone);
        let times = self.times(&mix);
        let decode = self.decoder.at_interval(others, times.interval);
        let prefill_share = times.prefill * mix.prefill_steps / times.interval;
        let decoding = -(-rate.0 * decode.e2e.0).exp_m1();
        let polling = times.decode * (self.polling_steps * (1.0 - prefill_share));
        let residual = prefill_share * (0.5 + self.lookahead) * variability.sqrt().min(1.0);
        let unqueued = self.delay + self.intake + times.own + times.prefill * residual;
        // Sakasegawa's approximation of the wait for one of many servers.
        let all_taken =
            (others / self.most_running).powf((2.0 * (self.most_running + 1.0)).sqrt() - 2.0);
        let for_slot = queueing(rate, Seconds(1.0 / self.capacity().0), variability) * all_taken;
        let ttft = alone + ((unqueued - alone).max(Seconds::ZERO) + polling + for_slot) * decoding;
        Means {
            requests_per_s: rate,
            ttft,
            tpot: decode.tpot,
            e2e: ttft + decode.e2e,
        }
    }
}
