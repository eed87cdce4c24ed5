//! Requests in flight.

use std::ops::{Index, IndexMut};

use crate::serving::cache::{Hit, Segment};
use crate::serving::prefix_tree::PrefixTree;
use crate::units::Seconds;

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub sent: Seconds,
    pub first_token: Option<Seconds>,
    pub input: u32,
    pub output: u32,
    pub shared_prefix: u32,
    /// Which of the shared prefixes it begins with.
    pub group: u32,
    pub conversation: u64,
    /// Its place among the classes of the traffic, if that has any.
    pub class: Option<u8>,
    pub priority: u8,
    /// Of a trace's request, only whether any are.
    pub turns_left: u32,
    /// Which of the workers that one stands for has it; see `Run::copies`.
    pub copy: u32,
    /// Without a router, requests are dealt by this number.
    pub turn: u32,
    /// Where a router sent it, and the attention-DP rank if that is settled.
    pub target: u32,
    pub rank: Option<u32>,
    /// What its first prefill found cached.
    pub hit: Hit,
    pub origin: Option<Origin>,
    /// Of mean 0 and variance 1: how many more of its draft tokens than usual are rejected.
    pub bad_luck: f32,
    pub is_measured: bool,
    /// Its prompt's cache comes with it.
    pub is_prefilled: bool,
    /// As of its last admission, and with the token that its prefill gives.
    pub generated: f64,
    /// While it runs: tokens for each step, and its place in the order of admission.
    pub pace: f64,
    pub admission: u64,
    /// As of its last admission: its prompt, and the tokens of that which the prefix cache stores.
    pub prompt: u32,
    pub stored: u32,
}

impl Request {
    /// The segments of its first `tokens`, which are no fewer than its prompt. Only the last grows.
    pub fn path(&self, trace: Option<&PrefixTree>, tokens: u32, path: &mut Vec<Segment>) {
        const OWN: u64 = 1 << 63;
        path.clear();
        let own = match trace.zip(self.origin) {
            // A replay generates other answers than those that later prompts hold.
            Some((tree, Origin { row, lap })) => {
                tree.add_path(row, lap, self.input, path);
                u64::from(lap) << 32 | u64::from(row)
            }
            None => u64::from(self.copy) << 40 | self.conversation,
        };
        if path.is_empty() && self.shared_prefix > 0 {
            path.push(Segment {
                key: OWN >> 1 | u64::from(self.group),
                end: self.shared_prefix,
            });
        }
        path.push(Segment {
            key: OWN | own,
            end: tokens,
        });
    }
}

/// Where in a trace a request comes from. Laps of the trace share no prefixes.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub row: u32,
    pub lap: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u32);

/// Reuses the places of finished requests, so a run of any length stays in the CPU's cache.
#[derive(Default)]
pub struct Requests {
    places: Vec<Request>,
    free: Vec<Id>,
}

impl Requests {
    pub fn insert(&mut self, request: Request) -> Id {
        let Some(id) = self.free.pop() else {
            self.places.push(request);
            return Id(self.places.len() as u32 - 1);
        };
        self[id] = request;
        id
    }

    pub fn remove(&mut self, id: Id) -> Request {
        self.free.push(id);
        self[id]
    }

    pub fn in_flight(&self) -> usize {
        self.places.len() - self.free.len()
    }
}

impl Index<Id> for Requests {
    type Output = Request;

    fn index(&self, id: Id) -> &Request {
        &self.places[id.0 as usize]
    }
}

impl IndexMut<Id> for Requests {
    fn index_mut(&mut self, id: Id) -> &mut Request {
        &mut self.places[id.0 as usize]
    }
}
