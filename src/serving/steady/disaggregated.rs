//! Prefill and decode on separate workers, matched by rate. Derived under "A disaggregated
//! deployment" in docs/internals/solver.md.

use super::{Decoder, Means, Prefiller, bisect, queueing};
use crate::serving::{Station, System, Traffic, Transfer};
use crate::units::{PerSecond, Seconds};

/// A decode worker's batch swings up by this share of the users who are in prefill.
const SWING: f64 = 0.3;
/// It swings by no more than this share of itself.
const LARGEST_SWING: f64 = 0.03;
/// The share of the prompts in prefill that reach the decode workers in one burst.
const BURST_SHARE: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct Disaggregated<'a> {
    pub prefiller: Prefiller,
    pub decoder: Decoder<'a>,
    pub prefill_workers: f64,
    pub decode_workers: f64,
    transfer: Seconds,
    sending: Seconds,
    /// Each prefill rank sends over its own.
    links: f64,
    /// The wait for a busy decode worker to read a request, over the time that it then decodes.
    polling: f64,
}

impl<'a> Disaggregated<'a> {
    pub fn new(
        system: &System<'a>,
        prefill: Station,
        transfer: Transfer,
        traffic: &Traffic,
    ) -> Self {
        let System {
            decode, front_end, ..
        } = system;
        let decoder = Decoder::new(decode.cost, decode.policy, front_end, traffic);
        let polling_steps =
            f64::from(decode.policy.recv_interval) / 2.0 + front_end.lookahead_steps;
        Self {
            polling: if decoder.steps < 1.0 {
                0.0
            } else {
                polling_steps / decoder.steps
            },
            prefiller: Prefiller::new(prefill.cost, prefill.policy, front_end, traffic),
            decoder,
            prefill_workers: f64::from(prefill.workers),
            decode_workers: f64::from(decode.workers),
            transfer: transfer.time(traffic),
            sending: transfer.sending(traffic.mean_input()),
            links: f64::from(prefill.workers) * f64::from(prefill.policy.ranks),
        }
    }

    pub fn prefill_capacity(&self) -> PerSecond {
        PerSecond(
            (self.prefiller.capacity().0 * self.prefill_workers).min(self.links / self.sending.0),
        )
    }

    pub fn capacity(&self) -> PerSecond {
        let decode =
            self.decoder.means(self.decoder.most_running).requests_per_s * self.decode_workers;
        PerSecond(decode.0.min(self.prefill_capacity().0))
    }

    pub fn ttft(&self, rate: PerSecond, variability: f64) -> Seconds {
        self.prefiller
            .ttft_under(rate / self.prefill_workers, variability)
            + self.transfer
            + queueing(rate / self.links, self.sending, variability)
    }

    /// By Little's law, on each side.
    fn concurrency_at(&self, decoding: f64, decode: Means) -> f64 {
        let rate = decode.requests_per_s * self.decode_workers;
        let polling = decoding * self.polling * (decoding - 1.0).clamp(0.0, 1.0);
        (decoding + polling) * self.decode_workers + rate.0 * self.ttft(rate, 1.0).0
    }

    /// Prompts leave prefill in batches, so a request decodes beside more others than the mean.
    /// `upstream` is a worker's share of the users who do not decode. The peak rises with both.
    fn peak(&self, decoding: f64, upstream: f64) -> f64 {
        let in_prefill = self.prefiller.full_batch() * self.prefill_workers;
        let burst = upstream.min(in_prefill / self.decode_workers);
        let swing = (upstream * SWING).min(decoding * LARGEST_SWING);
        decoding + swing + BURST_SHARE * burst * burst / (decoding + burst).max(f64::MIN_POSITIVE)
    }

    fn in_bursts(&self, users: f64, decoding: f64) -> Means {
        let upstream = (users / self.decode_workers - decoding).max(0.0);
        self.decoder
            .at_peak(decoding, self.peak(decoding, upstream))
    }

    /// See [`super::Solver::decode_bound`].
    pub fn decode_bound(&self, rate: PerSecond, ttft: Seconds, low: f64, high: f64) -> Means {
        let low = low.min(self.decoder.most_running);
        let peak = self.peak(low, rate.0 * ttft.0 / self.decode_workers);
        let decode = self.decoder.bound(peak, high);
        let polling = decode.e2e * (self.polling * (low - 1.0).clamp(0.0, 1.0));
        Means {
            ttft: ttft + polling,
            ..decode
        }
    }

    /// Users who are not decoding wait for their first token, for prefill or for a slot to decode in.
    pub fn means(&self, users: f64) -> Means {
        // The same range for any number of users, so that more of them never leave fewer decoding.
        let most = self.decoder.most_running;
        let too_few = |decoding: f64| {
            let fits = |decode| self.concurrency_at(decoding, decode) <= users;
            decoding * self.decode_workers <= users
                && (fits(self.in_bursts(users, decoding)) || fits(self.decoder.means(decoding)))
        };
        let decoding = if too_few(most) {
            most
        } else {
            bisect(0.0, most, too_few).0
        };
        let (even, bursty) = (
            self.decoder.means(decoding),
            self.in_bursts(users, decoding),
        );
        let decode = if bursty.e2e > even.e2e { bursty } else { even };
        let rate = decode.requests_per_s * self.decode_workers;
        let e2e = Seconds(users / rate.0);
        Means {
            requests_per_s: rate,
            ttft: e2e - decode.e2e,
            tpot: decode.tpot,
            e2e,
        }
    }

    /// A lower rate leaves more users decoding, which slows the steps and lowers the rate again.
    pub fn bound(&self, low: f64, high: f64) -> Means {
        /// Covers the gap that bisection leaves.
        const MARGIN: f64 = 1.0 - 1e-4;
        let ttft = self.ttft(PerSecond(0.0), 1.0);
        let mut rate = self.prefill_capacity();
        let mut fewest = 0.0_f64;
        let mut decode = self.decoder.bound(fewest, high / self.decode_workers);
        for _ in 0..3 {
            let limits = [
                decode.requests_per_s.0 * self.decode_workers,
                high / (ttft + decode.e2e).0,
            ];
            rate = PerSecond(limits.into_iter().fold(rate.0, f64::min));
            // Either that many decode, or the rate is that of the prefill side at its limit.
            let beside_prefill = (low - rate.0 * self.ttft(rate, 1.0).0) / self.decode_workers;
            fewest = fewest.max(beside_prefill / (1.0 + self.polling) * MARGIN);
            decode = self.decoder.bound(fewest, high / self.decode_workers);
        }
        let e2e = (ttft + decode.e2e).max(Seconds(low / rate.0));
        Means {
            requests_per_s: rate,
            ttft,
            tpot: decode.tpot,
            e2e,
        }
        .with_slack()
    }

    /// Only below the capacity.
    pub fn at_rate(&self, rate: PerSecond, variability: f64) -> Means {
        let each = rate / self.decode_workers;
        let too_few = |decoding| self.decoder.means(decoding).requests_per_s < each;
        let decode = self
            .decoder
            .means(bisect(0.0, self.decoder.most_running, too_few).1);
        let ttft = self.ttft(rate, variability / self.prefill_workers)
            + decode.e2e * (self.polling * (each.0 * decode.e2e.0).min(1.0));
        Means {
            requests_per_s: rate,
            ttft,
            tpot: decode.tpot,
            e2e: ttft + decode.e2e,
        }
    }

    /// The opening burst drains at the prefill side's capacity, and staggers the users for good.
    pub fn benchmark(&self, users: f64, requests: f64) -> Means {
        let steady = self.means(users);
        let decoding = steady.e2e - steady.ttft;
        let alone = self.ttft(PerSecond(0.0), 1.0);
        let burst = Seconds((users - 1.0) / self.prefill_capacity().0);
        let placed = (self.decoder.most_running * self.decode_workers / users).min(1.0);
        let opening = alone + (burst / 2.0).max(decoding * ((1.0 / placed - 1.0) / 2.0));
        let ttft = steady.ttft + (opening - steady.ttft) * (users / requests);
        let duration = steady.e2e * (requests / users - 1.0) + opening * 2.0 - alone + decoding;
        Means {
            requests_per_s: PerSecond(requests / duration.0),
            ttft,
            tpot: steady.tpot,
            e2e: ttft + decoding,
        }
    }
}
