//! Conversations: requests that each resend the one before, with its answer.

use crate::units::Seconds;

/// The first prompt and every answer have the traffic's own lengths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversations {
    /// The mean number of requests: one, and a Poisson number more.
    pub turns: f64,
    /// New prompt tokens in each later request. They vary as the other lengths do.
    pub turn_tokens: u32,
    /// The mean of an exponential pause, from the end of an answer to the next request.
    pub think_time: Seconds,
}
