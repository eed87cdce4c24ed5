//! The best whole concurrency of a deployment under a closed loop.
//!
//! Latency does not rise steadily with the load, so a range is left out only where a bound proves
//! that none of it can rank.

use super::goal::Shortlist;
use super::judge::{Judge, Trial};
use super::reach::SLACK;
use crate::serving::{Decoder, Load, Means};
use crate::units::{PerSecond, Seconds};

/// The most users on one rank that a search tries: twice any engine's own running limit.
pub const SEARCHED_USERS: u32 = 8_192;

/// A concurrency that has been solved.
#[derive(Clone, Copy)]
struct Solved {
    on_rank: u32,
    /// The requests that then decode on one worker.
    decoding: f64,
}

/// A deployment with prefill workers, in which more users never means fewer decoding.
struct Split<'s, 'a> {
    judge: &'s Judge<'a>,
    trial: &'s Trial<'s, 'a>,
    decoder: Decoder<'a>,
    workers: f64,
    ranks: f64,
}

impl<'a> Judge<'a> {
    /// More would overflow the cache, or only queue.
    pub fn most_users_on_a_rank(&self, trial: &Trial) -> u32 {
        let side = trial.candidate.side;
        let in_all = self.question.traffic.requests.unwrap_or(u32::MAX / 2);
        let running = side.room.min(side.prepared.policy.max_running);
        running.min(SEARCHED_USERS).min(in_all / trial.ranks())
    }

    pub fn try_all_users(&self, trial: &Trial<'_, 'a>, best: &mut Shortlist<'a>) {
        let most = self.most_users_on_a_rank(trial);
        if self.exhaustive {
            for users in (1..=most).rev() {
                self.offer(trial, Load::Concurrency(users * trial.ranks()), best);
            }
        } else if trial.candidate.prefill.is_none() {
            self.try_users(trial, (1, most), best);
        } else {
            let station = trial.candidate.side.prepared.station(1);
            let decoder = Decoder::new(
                station.cost,
                station.policy,
                &trial.candidate.variant.front_end,
                &self.question.traffic,
            );
            let (workers, ranks) = (f64::from(trial.counts.workers), f64::from(trial.ranks()));
            Split {
                judge: self,
                trial,
                decoder,
                workers,
                ranks,
            }
            .try_all(most, best);
        }
    }

    fn try_users(
        &self,
        trial: &Trial<'_, 'a>,
        (fewest, most): (u32, u32),
        best: &mut Shortlist<'a>,
    ) {
        let ranks = trial.ranks();
        if most <= fewest + 1 {
            for users in (fewest..=most).rev() {
                self.offer(trial, Load::Concurrency(users * ranks), best);
            }
            return;
        }
        let bound = trial.solver.bound(fewest * ranks..=most * ranks);
        if bound.requests_per_s.0 >= self.rate_to_enter(trial, best)
            && self.may_hold(trial.spreads.as_ref(), &bound)
        {
            let middle = fewest.midpoint(most);
            self.try_users(trial, (middle + 1, most), best);
            self.try_users(trial, (fewest, middle), best);
        }
    }
}

impl<'a> Split<'_, 'a> {
    fn try_all(&self, most: u32, best: &mut Shortlist<'a>) {
        let Some(fewest) = self.fewest_to_enter(best).filter(|&fewest| fewest <= most) else {
            return;
        };
        // The answer is seldom far above what the bar needs, so the strides start short.
        let (mut low, mut stride) = (self.solve(fewest, best), 2);
        while low.on_rank < most && self.may_enter(low, f64::from(most), f64::INFINITY, best) {
            let high = self.solve(most.min(low.on_rank + stride), best);
            self.try_between(low, high, best);
            (low, stride) = (high, stride * 4);
        }
    }

    /// `decode` leaves out the time to the first token.
    fn may_hold(&self, ttft: Seconds, least_e2e: Seconds, decode: Means) -> bool {
        let e2e = least_e2e.max(ttft + decode.e2e);
        self.judge.may_hold(
            self.trial.spreads.as_ref(),
            &Means {
                ttft,
                e2e,
                ..decode
            },
        )
    }

    /// By Little's law, a rate needs users in prefill and in decode, and more of them slow the steps.
    fn fewest_to_enter(&self, best: &Shortlist) -> Option<u32> {
        const SETTLED: f64 = 1.005;
        let rate = self.judge.rate_to_enter(self.trial, best);
        let ttft = self.trial.solver.least_ttft(PerSecond(rate));
        let mut decoding = 0.0;
        loop {
            let least = self.decoder.bound(decoding, decoding);
            let users = (rate * (ttft + least.e2e).0 / self.ranks / SLACK).ceil();
            if users > f64::from(self.trial.candidate.side.room)
                || !self.may_hold(ttft, Seconds::ZERO, least)
            {
                return None;
            }
            let needed = rate * least.e2e.0 / self.workers / SLACK;
            if needed <= decoding * SETTLED {
                return Some((users as u32).max(1));
            }
            decoding = needed;
        }
    }

    fn solve(&self, on_rank: u32, best: &mut Shortlist<'a>) -> Solved {
        let means = self.judge.offer(
            self.trial,
            Load::Concurrency(on_rank * self.trial.ranks()),
            best,
        );
        let decoding = means.map_or(0.0, |means| {
            means.requests_per_s.0 * (means.e2e - means.ttft).0 / self.workers
        });
        Solved { on_rank, decoding }
    }

    fn try_between(&self, low: Solved, high: Solved, best: &mut Shortlist<'a>) {
        if high.on_rank > low.on_rank + 1
            && self.may_enter(low, f64::from(high.on_rank - 1), high.decoding, best)
        {
            let middle = self.solve(low.on_rank.midpoint(high.on_rank), best);
            self.try_between(middle, high, best);
            self.try_between(low, middle, best);
        }
    }

    /// Whether a load above `low` could rank, with at most so many users on a rank and so many
    /// decoding on a worker.
    fn may_enter(
        &self,
        low: Solved,
        most_on_rank: f64,
        most_decoding: f64,
        best: &Shortlist,
    ) -> bool {
        let (fewest, most) = (
            f64::from(low.on_rank + 1) * self.ranks,
            most_on_rank * self.ranks,
        );
        let (least_decoding, most_decoding) = (
            low.decoding / SLACK,
            (most_decoding * SLACK).min(most / self.workers),
        );
        let decode = self.decoder.bound(least_decoding, most_decoding);
        let most_rate = (decode.requests_per_s.0 * self.workers)
            .min(self.trial.candidate.most_rate(self.trial.counts));
        let rate = self.judge.rate_to_enter(self.trial, best);
        let ttft_at_rate = self.trial.solver.least_ttft(PerSecond(rate));
        let ttft = ttft_at_rate.max(Seconds(
            (fewest - most_decoding * self.workers) / most_rate / SLACK,
        ));
        rate <= most_rate
            && rate * ttft_at_rate.0 + least_decoding * self.workers <= most * SLACK
            && self.may_hold(ttft, Seconds(fewest / most_rate / SLACK), decode)
    }
}
