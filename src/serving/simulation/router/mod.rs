//! The router: which worker, and which of its attention-DP ranks, gets a request.

mod cache_aware;
mod least_loaded;
mod round_robin;
mod sticky;

use super::request::Request;
use crate::serving::cache::Segment;
use crate::serving::prefix_tree::PrefixTree;
use crate::serving::{Router, Station};

/// Chooses among targets, which are workers or their ranks.
trait Choice {
    /// `path` gives the segments of the request's prompt.
    fn pick(&mut self, request: &Request, path: &[Segment], loads: &mut Loads) -> usize;

    fn reads_prompts(&self) -> bool {
        false
    }
}

/// The requests in flight at each target.
struct Loads {
    in_flight: Vec<u32>,
    turn: usize,
}

impl Loads {
    fn next_in_turn(&mut self) -> usize {
        let target = self.turn;
        self.turn = (target + 1) % self.in_flight.len();
        target
    }

    /// Ties are broken in turn.
    fn least(&mut self) -> usize {
        let first = self.next_in_turn();
        let targets = (first..self.in_flight.len()).chain(0..first);
        let least = targets.min_by_key(|&target| self.in_flight[target]);
        least.unwrap_or(first)
    }
}

pub struct Dispatcher {
    choice: Box<dyn Choice>,
    loads: Loads,
    /// Of a worker, if they are the targets.
    ranks: Option<usize>,
    path: Vec<Segment>,
}

impl Dispatcher {
    pub fn new(router: Router, station: Station, seed: u64) -> Self {
        let placement = station.policy.cache.placement;
        let picks_rank = placement.picks_rank && router != Router::RoundRobin;
        let ranks = picks_rank.then_some(station.policy.ranks as usize);
        Self {
            choice: match router {
                Router::RoundRobin => Box::new(round_robin::RoundRobin),
                Router::LeastLoaded => Box::new(least_loaded::LeastLoaded),
                Router::Sticky => Box::new(sticky::Sticky::new(placement.homing, seed)),
                Router::CacheAware => Box::new(cache_aware::CacheAware::default()),
            },
            loads: Loads {
                in_flight: vec![0; station.workers as usize * ranks.unwrap_or(1)],
                turn: 0,
            },
            ranks,
            path: Vec::new(),
        }
    }

    /// Returns the worker, and notes on the request its rank, if that is chosen too.
    pub fn send(&mut self, request: &mut Request, trace: Option<&PrefixTree>) -> usize {
        if self.choice.reads_prompts() {
            request.path(trace, request.input, &mut self.path);
        }
        let target = self.choice.pick(request, &self.path, &mut self.loads);
        self.loads.in_flight[target] += 1;
        request.target = target as u32;
        request.rank = self.ranks.map(|ranks| (target % ranks) as u32);
        target / self.ranks.unwrap_or(1)
    }

    /// The request has left the worker that it was sent to.
    pub fn finish(&mut self, request: &Request) {
        self.loads.in_flight[request.target as usize] -= 1;
    }
}
