//! A conversation stays where its first request went, however loaded that target becomes.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::{Choice, Loads, Request, Segment};
use crate::serving::cache::Homing;
use crate::serving::simulation::source::{Stream, stream};

pub struct Sticky {
    homes: FxHashMap<u64, usize>,
    homing: Homing,
    /// Stands for the hash of a conversation's name.
    hash: ChaCha8Rng,
}

impl Sticky {
    pub fn new(homing: Homing, seed: u64) -> Self {
        Self {
            homes: FxHashMap::default(),
            homing,
            hash: stream(seed, Stream::Router),
        }
    }
}

impl Choice for Sticky {
    fn pick(&mut self, request: &Request, _: &[Segment], loads: &mut Loads) -> usize {
        let home = self.homes.remove(&request.conversation);
        let target = home.unwrap_or_else(|| match self.homing {
            Homing::LeastLoaded => loads.least(),
            Homing::InTurn => loads.next_in_turn(),
            Homing::Hashed => self.hash.random_range(0..loads.in_flight.len() as u32) as usize,
        });
        if request.turns_left > 0 {
            self.homes.insert(request.conversation, target);
        }
        target
    }
}
