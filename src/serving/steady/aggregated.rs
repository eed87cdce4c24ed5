//! A worker that both prefills and decodes, in a closed loop. Derived under "An aggregated worker"
//! in docs/internals/solver.md.

use super::convoy::Convoy;
use super::prompts::Prompts;
use super::step_mix::{Arrivals, Stall, StepMix};
use super::{Decoder, Means};
use crate::serving::{Batch, FrontEnd, Policy, Ranks, Station, Traffic, TypicalStep, WhenFull};
use crate::units::{PerSecond, Seconds};

/// Of a blocking prefill step, what a mixed worker adds to the steps that a request polls for.
const BLOCKED_SHARE: f64 = 0.4;
/// The share of a batch that comes too late for it, from a front end as slow as a prefill step.
const LATE_SHARE: f64 = 0.25;
/// The most requests that chance alone queues at the front end.
const FRONT_END_QUEUE: f64 = 8.0;

#[derive(Clone, Copy)]
pub struct Aggregated<'a> {
    pub decoder: Decoder<'a>,
    pub prompts: Prompts,
    pub stall: Stall,
    /// The most requests that the cache, `max_running` and the token budget let run at once.
    pub most_running: f64,
    pub delay: Seconds,
    pub intake: Seconds,
    pub lookahead: f64,
    pub recv_interval: f64,
    /// The mean wait for a busy scheduler to read a request, in its steps.
    pub polling_steps: f64,
    /// Of the number of decode steps that an answer takes.
    pub steps_variance: f64,
    pub late_share: f64,
    policy: &'a Policy,
    /// The least time for a request: in the front end, or as part of steps full of prompts.
    least_gap: Seconds,
    /// A prefill step with next to nothing in it.
    least_prefill: Seconds,
    /// The decode steps that pass while a request is in the front end, at a middling load.
    front_steps: f64,
    /// For each request, the prompts that are computed again while there is a queue.
    recomputed: f64,
    /// The standard deviation of the number of requests that a full cache holds.
    slots_deviation: f64,
    convoy: Convoy,
}

#[derive(Clone, Copy)]
pub struct StepTimes {
    pub decode: Seconds,
    pub prefill: Seconds,
    /// From one of a request's decode steps to its next.
    pub interval: Seconds,
    /// From being read by the scheduler to the first token.
    pub own: Seconds,
    pub blocked: Seconds,
}

impl<'a> Aggregated<'a> {
    pub fn new(station: Station<'a>, front_end: &FrontEnd, traffic: &Traffic) -> Self {
        let (policy, moments) = (station.policy, traffic.moments());
        let stall = Stall::of(policy);
        let decoder = Decoder::beside_prefill(station.cost, policy, front_end, traffic);
        let mixed = f64::from(stall == Stall::None);
        let prompts = Prompts::new(policy, traffic, policy.queries() * mixed);
        let mut most_running = decoder.most_running;
        if stall == Stall::None {
            let tokens = prompts.tokens + decoder.steps * policy.queries();
            let within_budget = prompts.round_budget * (decoder.steps + prompts.rounds) / tokens;
            most_running = most_running.min((within_budget + 1.0).floor() * decoder.ranks);
        }
        let is_cache_bound = most_running == decoder.most_running
            && most_running < f64::from(policy.max_running) * decoder.ranks;
        let prompt_cache_tokens = moments.input + policy.request_overhead_tokens;
        let (recomputed, slots_deviation) = match policy.when_full {
            // Admission leaves less than a prompt free, and an answer's worth fills before the next
            // request ends. Only a policy that keeps no reserve lets that happen often.
            WhenFull::Preempt if is_cache_bound && most_running > decoder.ranks => {
                ((moments.output / prompt_cache_tokens).min(1.0), 0.0)
            }
            WhenFull::NoEvict if is_cache_bound => {
                let variance = most_running * (moments.input_variance + moments.output_variance);
                (
                    0.0,
                    variance.sqrt() / (prompt_cache_tokens + moments.output),
                )
            }
            _ => (0.0, 0.0),
        };
        let time = |batch, count| decoder.clock.time(&[Ranks { batch, count }]);
        let intake = front_end.intake(moments.input);
        let per_round = prompts.full_batch() / prompts.rounds;
        let per_prompt = time(prompts.batch(prompts.full_batch()), decoder.ranks) / per_round;
        // Users begin to meet in the front end when about one in eight steps ends a request.
        let middling = decoder.step((decoder.steps / 8.0).min(most_running));
        let front_steps = (front_end.delay + intake) / decoder.clock.time(&[middling]);
        let (least_prefill, late_share, most_ahead) = if stall == Stall::None {
            // The requests that a mixed worker has yet to read sit through two steps at most.
            (Seconds::ZERO, 0.0, 2.0 * per_round)
        } else {
            let one_token = Batch {
                chunks: 1.0,
                chunk_tokens: 1.0,
                ..Batch::default()
            };
            let least = time(one_token, 1.0);
            (
                least,
                LATE_SHARE * (intake / least.max(per_prompt)).min(1.0),
                f64::INFINITY,
            )
        };
        let recv_interval = f64::from(policy.recv_interval.max(1));
        let polling_steps = recv_interval / 2.0 + front_end.lookahead_steps;
        let cycle = decoder.steps + prompts.rounds * mixed + polling_steps;
        let steps_variance = traffic.decode_steps_variance(policy.draft_tokens);
        Self {
            convoy: Convoy::new(
                front_steps / cycle,
                decoder.steps / cycle,
                steps_variance,
                most_ahead,
                per_prompt,
            ),
            least_gap: intake.max(per_prompt / decoder.ranks),
            delay: front_end.delay,
            lookahead: front_end.lookahead_steps,
            decoder,
            prompts,
            stall,
            most_running,
            intake,
            recv_interval,
            polling_steps,
            steps_variance,
            late_share,
            policy,
            least_prefill,
            front_steps,
            recomputed,
            slots_deviation,
        }
    }

    /// What a round leaves for prompts on a mixed rank, with `decoding` requests in each step.
    pub fn budget_beside(&self, decoding: f64) -> f64 {
        let taken = (decoding - 1.0) * self.policy.queries() * self.decoder.stages;
        (self.prompts.round_budget - taken).max(1.0)
    }

    /// The decode steps from one of a user's requests to the next.
    pub fn cycle(&self, queued: bool) -> f64 {
        let prefill = self.prompts.rounds * f64::from(self.stall == Stall::None);
        (self.decoder.steps + prefill + if queued { 0.0 } else { self.polling_steps }).max(1.0)
    }

    /// The mix that `users` make when their prompts come `density` times as often as on average.
    pub fn mix(&self, users: f64, density: f64) -> StepMix {
        let queued = users > self.most_running;
        let others = users.min(self.most_running) - 1.0;
        let cycle = self.cycle(queued);
        let mean = if others + 1.0 < self.fewest_held() {
            others / cycle
        } else {
            // A hold ends with its timer or with the last rank's prompt, and a prompt sits out half of it.
            let timed_out = others / (cycle + f64::from(self.policy.balance_wait_steps) / 2.0);
            timed_out.max((others - self.decoder.ranks / 2.0) / cycle)
        };
        let arrivals = if queued {
            // A queue fills each slot as it frees, whatever the scheduler has read since.
            self.arrivals(others, mean * density * (1.0 + self.recomputed), 1.0, 0.0)
        } else {
            let turnaround = self.front_steps + self.lookahead;
            self.arrivals(others, mean * density, self.recv_interval, turnaround)
        };
        self.mix_of(mean, arrivals)
    }

    /// The users from whom prompts are held: a rank whose only request has ended cannot wait.
    fn fewest_held(&self) -> f64 {
        match self.policy.balance_wait_steps {
            0 | 1 => f64::INFINITY,
            _ => 2.0 * self.decoder.ranks,
        }
    }

    pub fn arrivals(&self, others: f64, per_step: f64, window: f64, turnaround: f64) -> Arrivals {
        let hold = (others + 1.0 >= self.fewest_held()).then(|| {
            let until_all = (self.decoder.ranks - 0.5) / per_step;
            until_all
                .min(self.policy.balance_wait_steps.into())
                .max(1.0)
        });
        Arrivals {
            per_step,
            window: hold.map_or(window, |hold| window.max(hold)),
            turnaround,
            held: hold.map(|hold| (hold - 1.0) / 2.0),
        }
    }

    pub fn mix_of(&self, mean_per_step: f64, arrivals: Arrivals) -> StepMix {
        StepMix::new(self, 1.0 + mean_per_step * self.decoder.steps, arrivals)
    }

    pub fn times(&self, mix: &StepMix) -> StepTimes {
        self.times_by(mix, |step| self.decoder.clock.time(step))
    }

    fn times_by(&self, mix: &StepMix, time: impl Fn(&[Ranks]) -> Seconds) -> StepTimes {
        let (decode, prefill) = (time(&[mix.decode]), time(mix.prefill.ranks()));
        let own = time(mix.own.ranks());
        let interval = decode * mix.decode_steps
            + prefill * mix.prefill_steps
            + decode.min(prefill) * mix.either_steps
            + self.least_prefill * mix.leftover_steps;
        StepTimes {
            decode,
            prefill,
            interval,
            own: own * mix.own_steps
                + own.min(interval) * mix.displaced_steps
                + decode * mix.held_steps,
            blocked: prefill * mix.blocked_steps,
        }
    }

    pub fn means(&self, users: f64) -> Means {
        let sharing = users.max(1.0);
        let (means, decoding) =
            self.closed_loop(sharing, users, &self.times(&self.mix(sharing, 1.0)));
        let unqueued = means.ttft + decoding;
        let e2e = means
            .e2e
            .max(unqueued + self.chance_queues(sharing, unqueued));
        // Where the front end or prefill is what binds, the users queue there.
        Means {
            requests_per_s: PerSecond(means.requests_per_s.0.min(users / e2e.0)),
            ttft: means.ttft.max(e2e - decoding),
            tpot: means.tpot,
            e2e,
        }
    }

    /// The waits that unequal requests cause just short of a limit. A bound leaves them out.
    fn chance_queues(&self, users: f64, e2e: Seconds) -> Seconds {
        if self.steps_variance == 0.0 {
            return Seconds::ZERO;
        }
        // An M/D/1 front end, whose rate falls as the wait there grows.
        let busy = self.intake * (users - 1.0);
        let excess = (busy - e2e).0;
        let front = (excess + (excess * excess + 2.0 * self.intake.0 * busy.0).sqrt()) / 2.0;
        // The requests that find the cache full, though it holds them all on average.
        let near = (2.0 * self.slots_deviation - (users - self.most_running).abs()).max(0.0);
        let waiting = (near * near / (8.0 * self.slots_deviation)).max(0.0);
        Seconds(front).min(self.intake * FRONT_END_QUEUE) + e2e * (waiting / users)
    }

    pub fn bound(&self, low: f64, high: f64) -> Means {
        // A queue or a hold changes how prompts are batched, so the mixes on its two sides are not ordered.
        for edge in [self.most_running, self.fewest_held().next_down()] {
            if low <= edge && edge < high {
                return self.bound(low, edge).best(self.bound(edge.next_up(), high));
            }
        }
        let sharing = low.max(1.0);
        let mix = self
            .mix(sharing, 1.0)
            .least(&self.mix(high.max(1.0), 1.0), self.stall);
        let times = self.times_by(&mix, |step| self.decoder.clock.least_time(step));
        self.closed_loop(sharing, high, &times).0.with_slack()
    }

    /// The TTFT of a request that finds a slot free.
    pub fn unqueued_ttft(&self, users: f64, times: &StepTimes) -> Seconds {
        let decoding = self.decoder.steps / (self.cycle(false) + self.front_steps);
        let busy = 1.0 - (1.0 - decoding).powf(users - 1.0);
        let unread = match self.stall {
            Stall::None => times.interval * self.polling_steps + times.blocked * BLOCKED_SHARE,
            _ => times.decode * self.polling_steps + times.blocked,
        };
        let rest_of_cycle = self.rest_of_cycle(users > self.most_running, times);
        (self.delay + self.intake + unread * busy + times.own)
            .max(rest_of_cycle * (users - 1.0).min(1.0))
    }

    /// The part of a cycle in which a user is not decoding. Every prompt runs once in a cycle, so with
    /// very short answers this is what limits the rate.
    fn rest_of_cycle(&self, queued: bool, times: &StepTimes) -> Seconds {
        // A mixed worker's cycle already counts the steps of the user's own prompt.
        let own_share = match self.stall {
            Stall::None => 0.0,
            _ => self.prompts.tokens / self.prompts.round_budget / self.decoder.ranks,
        };
        times.interval * (self.cycle(queued) - self.decoder.steps) + times.prefill * own_share
    }

    /// Latencies among `users`, and the rate of `served` users with those latencies. Beside them, the
    /// time that a request decodes.
    fn closed_loop(&self, users: f64, served: f64, times: &StepTimes) -> (Means, Seconds) {
        let in_convoy = |users: f64| {
            self.convoy
                .wait(users.min(self.most_running) / self.decoder.ranks)
        };
        let turns = users / self.most_running;
        let (mut own, mut interval, mut queued) = (times.own, times.interval, Seconds::ZERO);
        if turns > 1.0 {
            own = own.max(self.rest_of_cycle(true, times) * (self.most_running - 1.0).min(1.0));
            queued = own * turns + interval * (self.decoder.steps * (turns - 1.0));
        } else {
            // The prompts that a request waits for no longer interrupt its decoding, if the convoy forms.
            let credit = in_convoy(served) * (self.convoy.certainty() / self.decoder.steps);
            interval = (interval - credit).max(interval.min(times.decode));
        }
        let decode = self.decoder.at_interval(users, interval);
        let ttft = (self.unqueued_ttft(users, times) + in_convoy(users)).max(queued);
        let e2e = (ttft + decode.e2e).max(self.least_gap * users);
        let rate = (served / e2e.0)
            .min(self.most_running / (own + decode.e2e).0)
            .min(1.0 / self.least_gap.0);
        let means = Means {
            requests_per_s: PerSecond(rate),
            ttft,
            tpot: decode.tpot,
            e2e,
        };
        (means, decode.e2e)
    }

    pub fn typical_steps(&self, users: f64) -> Vec<TypicalStep> {
        let users = users.max(1.0);
        let mix = self.mix(users, 1.0);
        let running = users.min(self.most_running);
        // Others' prompts run all through the cycle, and in a large batch the user's own adds little.
        let others = mix.prefill_steps * self.cycle(users > running);
        vec![
            TypicalStep {
                step: vec![mix.decode],
                per_request: mix.decode_steps * self.decoder.steps / running,
            },
            TypicalStep {
                step: mix.prefill.ranks().to_vec(),
                per_request: (others + self.prompts.rounds) / running,
            },
        ]
    }
}
