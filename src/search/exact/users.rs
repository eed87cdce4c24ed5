//! The best whole concurrency of a deployment under a closed loop.
//!
//! Latency does not rise steadily with the load, so a range is left out only where a bound proves
//! that none of it can rank.

use super::candidate::{CandidateSearch, SizedCandidate};
use crate::search::bisect::Bisection;
use crate::search::bounds::SLACK;
use crate::serving::{Load, Means};
use crate::units::{PerSecond, Seconds};

impl<'a> CandidateSearch<'_, 'a> {
    pub fn try_all_users(&mut self, sized: &SizedCandidate<'a>) {
        let (evaluator, candidate) = (&self.bounds.evaluator, self.candidate);
        let most = evaluator.max_users_per_rank(candidate, sized.counts);
        if candidate.prefill.is_none() || !self.bounds.prunes {
            return self.try_users(sized, 1, most);
        }
        let mut pools = TwoPools {
            workers: f64::from(sized.counts.workers),
            ranks: f64::from(sized.ranks),
            search: self,
            sized,
        };
        pools.try_all(most);
    }

    /// Of users on each rank.
    fn try_users(&mut self, sized: &SizedCandidate, fewest: u32, most: u32) {
        if most <= fewest + 1 || !self.bounds.prunes {
            for users in (fewest..=most).rev() {
                self.offer(sized, Load::Concurrency(users * sized.ranks));
            }
            return;
        }
        let bound = sized
            .solver
            .bound(fewest * sized.ranks..=most * sized.ranks);
        if bound.requests_per_s.0 >= self.rate_to_lead(sized.counts) && self.may_meet(sized, &bound)
        {
            let middle = fewest.midpoint(most);
            self.try_users(sized, middle + 1, most);
            self.try_users(sized, fewest, middle);
        }
    }
}

/// A concurrency that has been solved.
#[derive(Clone, Copy)]
struct Solved {
    on_rank: u32,
    /// The requests that then decode on one worker.
    decoding: f64,
}

/// A deployment with prefill workers, in which more users never means fewer decoding.
struct TwoPools<'s, 'c, 'a> {
    search: &'s mut CandidateSearch<'c, 'a>,
    sized: &'s SizedCandidate<'a>,
    workers: f64,
    ranks: f64,
}

impl TwoPools<'_, '_, '_> {
    fn try_all(&mut self, most: u32) {
        let Some(fewest) = self.fewest_to_lead().filter(|&fewest| fewest <= most) else {
            return;
        };
        if self.search.assumes_monotonicity() {
            let at = |users| {
                self.search
                    .solve(self.sized, Load::Concurrency(users * self.sized.ranks))
            };
            if let Some((_, best)) = Bisection::new(fewest, 2).highest(fewest..=most, at) {
                self.search.best.offer(best);
            }
            return;
        }
        // The answer is seldom far above what the cutoff needs, so the strides start short.
        let (mut low, mut stride) = (self.solve(fewest), 2);
        while low.on_rank < most && self.may_lead(low, most, f64::INFINITY) {
            let high = self.solve(most.min(low.on_rank + stride));
            self.try_between(low, high);
            (low, stride) = (high, stride * 4);
        }
    }

    /// `decode` leaves the time to the first token out of its `e2e`.
    fn may_meet(&self, decode: Means, least_e2e: Seconds) -> bool {
        let e2e = least_e2e.max(decode.ttft + decode.e2e);
        self.search.may_meet(self.sized, &Means { e2e, ..decode })
    }

    /// By Little's law, a rate needs users in prefill and in decode, and more of them slow the steps.
    fn fewest_to_lead(&self) -> Option<u32> {
        const CONVERGED: f64 = 1.001;
        let solver = &self.sized.solver;
        let rate = PerSecond(self.search.rate_to_lead(self.sized.counts));
        let ttft = solver.least_ttft(rate);
        let max_requests = f64::from(self.search.candidate.decode.max_requests);
        let mut decoding = 0.0;
        loop {
            let least = solver.decode_bound(rate, ttft, decoding, decoding);
            let users = (rate.0 * (least.ttft + least.e2e).0 / self.ranks / SLACK).ceil();
            if users > max_requests || !self.search.bounds.may_meet(None, &least) {
                return None;
            }
            let needed = rate.0 * least.e2e.0 / self.workers / SLACK;
            if needed <= decoding * CONVERGED {
                return self
                    .may_meet(least, Seconds::ZERO)
                    .then(|| (users as u32).max(1));
            }
            decoding = needed;
        }
    }

    fn solve(&mut self, on_rank: u32) -> Solved {
        let load = Load::Concurrency(on_rank * self.sized.ranks);
        let decoding = self.search.offer(self.sized, load).map_or(0.0, |means| {
            means.requests_per_s.0 * (means.e2e - means.ttft).0 / self.workers
        });
        Solved { on_rank, decoding }
    }

    fn try_between(&mut self, low: Solved, high: Solved) {
        if high.on_rank > low.on_rank + 1 && self.may_lead(low, high.on_rank - 1, high.decoding) {
            let middle = self.solve(low.on_rank.midpoint(high.on_rank));
            self.try_between(middle, high);
            self.try_between(low, middle);
        }
    }

    /// Whether a load above `low` could rank, with at most so many users on a rank and so many
    /// decoding on a worker.
    fn may_lead(&self, low: Solved, most_on_rank: u32, most_decoding: f64) -> bool {
        let counts = self.sized.counts;
        let fewest = f64::from(low.on_rank + 1) * self.ranks;
        let most = f64::from(most_on_rank) * self.ranks;
        let least_decoding = low.decoding / SLACK;
        let most_decoding = (most_decoding * SLACK).min(most / self.workers);
        let (solver, rate) = (
            &self.sized.solver,
            PerSecond(self.search.rate_to_lead(counts)),
        );
        let decode =
            solver.decode_bound(rate, solver.least_ttft(rate), least_decoding, most_decoding);
        let most_rate = (decode.requests_per_s.0 * self.workers)
            .min(self.search.candidate.total_rate_bound(counts));
        let waiting = fewest - most_decoding * self.workers;
        let ttft = decode.ttft.max(Seconds(waiting / most_rate / SLACK));
        rate.0 <= most_rate
            && rate.0 * decode.ttft.0 + least_decoding * self.workers <= most * SLACK
            && self.may_meet(
                Means { ttft, ..decode },
                Seconds(fewest / most_rate / SLACK),
            )
    }
}
