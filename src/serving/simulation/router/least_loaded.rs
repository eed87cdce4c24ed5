//! The target with the fewest requests in flight.

use super::{Choice, Loads, Request, Segment};

pub struct LeastLoaded;

impl Choice for LeastLoaded {
    fn pick(&mut self, _: &Request, _: &[Segment], loads: &mut Loads) -> usize {
        loads.least()
    }
}
