//! A worker that both prefills and decodes.

use super::mix::{Arrivals, Mix, Stall};
use super::prompts::Prompts;
use super::{Decoder, Means, bisect, queueing};
use crate::serving::{FrontEnd, Ranks, Station, Traffic, TypicalStep, WhenFull};
use crate::units::{PerSecond, Seconds};

#[derive(Clone, Copy)]
pub struct Worker<'a> {
    pub decoder: Decoder<'a>,
    pub prompts: Prompts,
    pub stall: Stall,
    /// The most requests that the cache, `max_running` and the token budget let run at once.
    pub most_running: f64,
    pub delay: Seconds,
    pub intake: Seconds,
    /// The least time for a request: in the front end, or as part of steps full of prompts.
    least_gap: Seconds,
    lookahead: f64,
    recv_interval: f64,
    balance_wait_steps: f64,
    /// The decode steps that pass while a request is in the front end, at a middling load.
    front_steps: f64,
    /// For each request, the prompts that are computed again while there is a queue.
    recomputed: f64,
}

/// The times of a mix's steps.
#[derive(Clone, Copy)]
pub struct Timed {
    pub decode: Seconds,
    pub prefill: Seconds,
    /// From one of a request's decode steps to its next.
    pub pace: Seconds,
    /// From being read by the scheduler to the first token.
    pub own: Seconds,
    pub missed: Seconds,
}

impl Timed {
    pub fn of(mix: &Mix, time: impl Fn(&[Ranks]) -> Seconds) -> Self {
        let (decode, prefill) = (time(&[mix.decode]), time(mix.prefill.ranks()));
        Self {
            decode,
            prefill,
            pace: decode * mix.decode_steps
                + prefill * mix.prefill_steps
                + decode.min(prefill) * mix.either_steps,
            own: time(mix.own.ranks()) * mix.own_steps + decode * mix.held_steps,
            missed: prefill * mix.missed_steps,
        }
    }
}

impl<'a> Worker<'a> {
    pub fn new(station: Station<'a>, front_end: &FrontEnd, traffic: &Traffic) -> Self {
        let policy = station.policy;
        let stall = Stall::of(policy);
        let decoder = Decoder::beside_prefill(station.cost, policy, front_end, traffic);
        let prompts = Prompts::new(
            policy,
            traffic,
            if stall == Stall::None {
                policy.queries()
            } else {
                0.0
            },
        );
        let mut most_running = decoder.most_running;
        if stall == Stall::None {
            let tokens = prompts.tokens + decoder.steps * policy.queries();
            let within_budget = prompts.round_budget * (decoder.steps + prompts.rounds) / tokens;
            most_running = most_running.min((within_budget + 1.0).floor() * decoder.ranks);
        }
        // Admission leaves less than a prompt free, and an answer's worth fills before the next
        // request ends. Only a policy that keeps no reserve lets that happen often.
        let is_cache_bound = most_running == decoder.most_running
            && most_running < f64::from(policy.max_running) * decoder.ranks;
        let evicts =
            is_cache_bound && policy.when_full == WhenFull::Preempt && most_running > decoder.ranks;
        let recomputed = if evicts {
            (traffic.mean_output() / (traffic.mean_input() + policy.request_overhead_tokens))
                .min(1.0)
        } else {
            0.0
        };
        let intake = front_end.intake(traffic.mean_input());
        // Users begin to meet in the front end when about one in eight steps ends a request.
        let middling = decoder.step((decoder.steps / 8.0).min(most_running));
        let full = Ranks {
            batch: prompts.batch(prompts.filling()),
            count: decoder.ranks,
        };
        let prefill =
            decoder.clock.time(&[full]) * (prompts.rounds / prompts.filling() / decoder.ranks);
        Self {
            least_gap: intake.max(prefill),
            decoder,
            prompts,
            stall,
            most_running,
            delay: front_end.delay,
            intake,
            recomputed,
            balance_wait_steps: policy.balance_wait_steps.into(),
            lookahead: front_end.lookahead_steps,
            recv_interval: f64::from(policy.recv_interval.max(1)),
            front_steps: (front_end.delay + intake) / decoder.clock.time(&[middling]),
        }
    }

    /// The mean wait for a scheduler that is decoding, in its steps.
    pub fn unread_steps(&self) -> f64 {
        self.recv_interval / 2.0 + self.lookahead
    }

    /// The decode steps from one of a user's requests to the next.
    pub fn cycle(&self, queued: bool) -> f64 {
        let prefill = if self.stall == Stall::None {
            self.prompts.rounds
        } else {
            0.0
        };
        (self.decoder.steps + prefill + if queued { 0.0 } else { self.unread_steps() }).max(1.0)
    }

    /// The mix that `users` make when their prompts come `bunching` times as densely as on average.
    pub fn mix(&self, users: f64, bunching: f64) -> Mix {
        let queued = users > self.most_running;
        let others = users.min(self.most_running) - 1.0;
        let mean = self.prompts_per_step(others, queued);
        let per_step = mean * bunching;
        let arrivals = if queued {
            // A queue fills each place as it frees, whatever the scheduler has read since.
            self.arrivals(others, per_step * (1.0 + self.recomputed), 1.0, 0.0)
        } else {
            self.arrivals(
                others,
                per_step,
                self.recv_interval,
                self.front_steps + self.lookahead,
            )
        };
        self.mix_of(mean, arrivals)
    }

    /// The users from whom prompts are held: a rank whose only request has ended cannot wait.
    fn fewest_held(&self) -> f64 {
        if self.balance_wait_steps > 1.0 {
            2.0 * self.decoder.ranks
        } else {
            f64::INFINITY
        }
    }

    fn prompts_per_step(&self, others: f64, queued: bool) -> f64 {
        let cycle = self.cycle(queued);
        if others + 1.0 < self.fewest_held() {
            return others / cycle;
        }
        // A hold ends with its timer or with the last rank's prompt, and a prompt sits out half of it.
        let timed_out = others / (cycle + self.balance_wait_steps / 2.0);
        timed_out.max((others - self.decoder.ranks / 2.0) / cycle)
    }

    fn arrivals(&self, others: f64, per_step: f64, window: f64, away: f64) -> Arrivals {
        if others + 1.0 < self.fewest_held() {
            return Arrivals {
                per_step,
                window,
                away,
                held: None,
            };
        }
        let hold = self
            .balance_wait_steps
            .min((self.decoder.ranks - 0.5) / per_step)
            .max(1.0);
        Arrivals {
            per_step,
            window: window.max(hold),
            away,
            held: Some((hold - 1.0) / 2.0),
        }
    }

    fn mix_of(&self, mean_per_step: f64, arrivals: Arrivals) -> Mix {
        let decoding = 1.0 + mean_per_step * self.decoder.steps;
        Mix::new(&self.decoder, &self.prompts, self.stall, decoding, arrivals)
    }

    /// The mix at `rate` with `others` in flight, when a lone prompt's step takes `prefill`.
    fn open_mix(&self, rate: PerSecond, others: f64, prefill: Seconds) -> Mix {
        let per_step = others / self.cycle(false);
        // Open arrivals go on during a prefill, and those that come then share the next one.
        let meanwhile = rate.0 * prefill.0;
        let window = self.recv_interval + meanwhile * meanwhile / (1.0 + meanwhile) / per_step;
        self.mix_of(per_step, self.arrivals(others, per_step, window, 0.0))
    }

    pub fn timed(&self, mix: &Mix) -> Timed {
        Timed::of(mix, |step| self.decoder.clock.time(step))
    }

    pub fn means(&self, users: f64) -> Means {
        let company = users.max(1.0);
        let timed = self.timed(&self.mix(company, 1.0));
        let means = self.closed(company, users, &timed);
        // Where the front end or prefill is what binds, the users queue there.
        Means {
            ttft: means.ttft.max(means.e2e - timed.pace * self.decoder.steps),
            ..means
        }
    }

    pub fn bound(&self, low: f64, high: f64) -> Means {
        // A queue or a hold changes how prompts are grouped, so the mixes on its two sides are not ordered.
        for edge in [self.most_running, self.fewest_held().next_down()] {
            if low <= edge && edge < high {
                return self.bound(low, edge).best(self.bound(edge.next_up(), high));
            }
        }
        let company = low.max(1.0);
        let mix = self
            .mix(company, 1.0)
            .least(&self.mix(high.max(1.0), 1.0), self.stall);
        let timed = Timed::of(&mix, |step| self.decoder.clock.least_time(step));
        self.closed(company, high, &timed).with_slack()
    }

    /// The TTFT of a request that finds a place free.
    pub fn unqueued_ttft(&self, users: f64, timed: &Timed) -> Seconds {
        let busy = (users - 1.0).min(1.0);
        let unread = timed.decode * self.unread_steps() + timed.missed;
        let rest_of_cycle = self.rest_of_cycle(users > self.most_running, timed);
        (self.delay + self.intake + unread * busy + timed.own).max(rest_of_cycle * busy)
    }

    /// The part of a cycle in which a user is not decoding. Every prompt runs once in a cycle, so with
    /// very short answers this is what limits the rate.
    fn rest_of_cycle(&self, queued: bool, timed: &Timed) -> Seconds {
        // A mixed worker's cycle already counts the steps of the user's own prompt.
        let own_share = if self.stall == Stall::None {
            0.0
        } else {
            self.prompts.tokens / self.prompts.round_budget / self.decoder.ranks
        };
        timed.pace * (self.cycle(queued) - self.decoder.steps) + timed.prefill * own_share
    }

    /// Latencies among `users`, and the rate of `served` users with those latencies.
    fn closed(&self, users: f64, served: f64, timed: &Timed) -> Means {
        let decode = self.decoder.at_pace(users, timed.pace);
        let turns = users / self.most_running;
        let (own, queued) = if turns > 1.0 {
            let own = timed
                .own
                .max(self.rest_of_cycle(true, timed) * (self.most_running - 1.0).min(1.0));
            (own, own * turns + decode.e2e * (turns - 1.0))
        } else {
            (timed.own, Seconds::ZERO)
        };
        let ttft = self.unqueued_ttft(users, timed).max(queued);
        let e2e = (ttft + decode.e2e).max(self.least_gap * users);
        let rate = (served / e2e.0)
            .min(self.most_running / (own + decode.e2e).0)
            .min(1.0 / self.least_gap.0);
        Means {
            requests_per_s: PerSecond(rate),
            ttft,
            tpot: decode.tpot,
            e2e,
        }
    }

    pub fn capacity(&self) -> PerSecond {
        let full = self.timed(&self.mix(f64::INFINITY, 1.0));
        let held = full.own + full.pace * self.decoder.steps;
        PerSecond((self.most_running / held.0).min(1.0 / self.intake.0))
    }

    /// Only below the capacity. `alone` is the TTFT if the worker had only its prompts to serve.
    pub fn at_rate(&self, rate: PerSecond, variability: f64, alone: Seconds) -> Means {
        let lone = self.timed(&self.mix(1.0, 1.0)).prefill;
        let too_few = |others: f64| {
            others
                < rate.0 * self.timed(&self.open_mix(rate, others, lone)).pace.0 * self.cycle(false)
        };
        // The lightest load that carries the rate is the one that a cold worker settles at.
        let mut enough = 1.0_f64;
        while enough < self.most_running && too_few(enough) {
            enough *= 2.0;
        }
        let others = bisect(0.0, enough.min(self.most_running), too_few).1;
        let mix = self.open_mix(rate, others, lone);
        let timed = self.timed(&mix);
        let decode = self.decoder.at_pace(others, timed.pace);
        let prefill_share = timed.prefill * mix.prefill_steps / timed.pace;
        let decoding = -(-rate.0 * decode.e2e.0).exp_m1();
        let unread = timed.decode * (self.unread_steps() * (1.0 - prefill_share));
        let unqueued = self.delay
            + self.intake
            + timed.own
            + timed.prefill
                * (prefill_share * (0.5 + self.lookahead) * variability.sqrt().min(1.0));
        let capacity = self.capacity();
        let all_taken =
            (others / self.most_running).powf((2.0 * (self.most_running + 1.0)).sqrt() - 2.0);
        let for_a_place =
            queueing(rate, Seconds(1.0 / capacity.0), variability) * (all_taken * decoding);
        let ttft =
            alone.max(alone + (unqueued - alone) * decoding) + unread * decoding + for_a_place;
        Means {
            requests_per_s: rate,
            ttft,
            tpot: decode.tpot,
            e2e: ttft + decode.e2e,
        }
    }

    pub fn typical_steps(&self, users: f64) -> Vec<TypicalStep> {
        let users = users.max(1.0);
        let mix = self.mix(users, 1.0);
        let running = users.min(self.most_running);
        let each = self.decoder.steps / running;
        // Others' prompts run all through the cycle, and in a large group the user's own adds little.
        let others = mix.prefill_steps * self.cycle(users > running);
        let prefills = (others + self.prompts.rounds) / running;
        vec![
            TypicalStep {
                step: vec![mix.decode],
                per_request: mix.decode_steps * each,
            },
            TypicalStep {
                step: mix.prefill.ranks().to_vec(),
                per_request: prefills,
            },
        ]
    }
}
