//! Requests in flight.

use std::ops::{Index, IndexMut};

use crate::units::Seconds;

#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub sent: Seconds,
    pub first_token: Option<Seconds>,
    pub input: u32,
    pub output: u32,
    pub shared_prefix: u32,
    /// Routers deal requests by this number.
    pub turn: u32,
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
