//! Each worker in turn.

use super::{Choice, Loads, Request, Segment};

pub struct RoundRobin;

impl Choice for RoundRobin {
    fn pick(&mut self, _: &Request, _: &[Segment], loads: &mut Loads) -> usize {
        loads.next_in_turn()
    }
}
