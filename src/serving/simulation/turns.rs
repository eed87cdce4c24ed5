//! The later requests of conversations, and conversations that are under way when a run starts.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{Discrete, Poisson};

use super::request::Request;
use super::source::{Source, Stream, stream};
use crate::serving::{Conversations, Traffic};
use crate::units::Seconds;

/// What follows an answer.
pub enum Next {
    /// After this pause.
    Turn(Seconds, Request),
    End,
    /// The next request would not fit the context.
    Cut,
}

/// Draws how long conversations are.
pub struct Turns {
    conversations: Conversations,
    /// The chance of at most 0, 1, 2... later turns.
    cumulative: Vec<f64>,
    /// What a later turn adds, and how many fit the context, at the mean lengths.
    growth: f64,
    most_later: u32,
    random: ChaCha8Rng,
}

impl Turns {
    pub fn new(traffic: &Traffic, seed: u64) -> Option<Self> {
        let conversations = traffic.conversations?;
        let later = Poisson::new(conversations.turns - 1.0).ok()?;
        let counts = 0..u64::from(conversations.most_turns()) - 1;
        let cumulative = Vec::from_iter(counts.scan(0.0, |sum, count| {
            *sum += later.pmf(count);
            Some(*sum)
        }));
        let first = traffic.first_moments();
        let growth = traffic.turn_growth(&first);
        let room = f64::from(conversations.context) - first.input - first.output;
        Some(Self {
            conversations,
            most_later: ((room / growth) as u32).min(cumulative.len() as u32),
            cumulative,
            growth,
            random: stream(seed, Stream::Turns),
        })
    }

    /// The mean requests of a conversation, given that the context ends some.
    pub fn mean(&self) -> f64 {
        let fitting = self.cumulative.iter().take(self.most_later as usize);
        1.0 + fitting.map(|at_most| 1.0 - at_most).sum::<f64>()
    }

    pub fn later(&mut self) -> u32 {
        let chance: f64 = self.random.random();
        self.cumulative.partition_point(|&sum| sum < chance) as u32
    }

    pub fn pause(&mut self) -> Seconds {
        self.conversations.think_time * -(1.0 - self.random.random::<f64>()).ln()
    }
}

impl Source<'_> {
    pub fn after(&mut self, last: &Request) -> Next {
        if last.turns_left == 0 {
            return Next::End;
        }
        if let Some(mix) = &mut self.mix {
            return mix.after(last);
        }
        let Some(turns) = &mut self.turns else {
            return self.next_recorded_turn(last).unwrap_or(Next::End);
        };
        let (conversations, pause) = (turns.conversations, turns.pause());
        let new = self.length(conversations.turn_tokens);
        let output = self.length(self.traffic.output_tokens);
        let input = last.input + last.output + new;
        if input + output > conversations.context {
            return Next::Cut;
        }
        Next::Turn(pause, self.continuing(last, input, output))
    }

    fn continuing(&mut self, last: &Request, input: u32, output: u32) -> Request {
        Request {
            shared_prefix: last.shared_prefix,
            group: last.group,
            conversation: last.conversation,
            turns_left: last.turns_left - 1,
            ..self.request(input, output, 0)
        }
    }

    fn next_recorded_turn(&mut self, last: &Request) -> Option<Next> {
        let (trace, origin) = (self.traffic.trace.as_deref()?, last.origin?);
        let row = self.replayed?.next_turns[origin.row as usize]? as usize;
        let pause = trace.rows[row].think_time.unwrap_or_default();
        Some(Next::Turn(
            pause,
            self.recorded(trace, row, origin.lap.into()),
        ))
    }

    /// A conversation as one finds it in the steady state, if a request takes `e2e`: when its next
    /// request is sent, and that request. Up to `remembered` earlier ones are put into `past`.
    pub fn live(
        &mut self,
        e2e: Seconds,
        remembered: u32,
        past: &mut Vec<Request>,
    ) -> (Seconds, Request) {
        if let Some(mix) = &mut self.mix {
            return mix.live(e2e, remembered, past);
        }
        let mut request = self.next_request();
        let in_service = e2e * self.lengths.random::<f64>();
        let Some(turns) = &mut self.turns else {
            return (in_service, request);
        };
        // A long conversation is live for longer, so it is found more often.
        let (later, done) = loop {
            let (later, done) = (
                turns.later(),
                turns.random.random_range(0..=turns.most_later),
            );
            if done <= later {
                break (later, done);
            }
        };
        let Conversations {
            think_time,
            context,
            ..
        } = turns.conversations;
        let is_served = turns.random.random::<f64>() * (e2e + think_time).0 < e2e.0;
        let start = turns.pause() + in_service * f64::from(is_served);
        let (first, growth, output) = (request.input, turns.growth, request.output);
        let input = |turn: u32| {
            let grown = first + (growth * f64::from(turn)) as u32;
            grown.min(context.saturating_sub(output)).max(first)
        };
        let oldest = done.saturating_sub(remembered);
        (request.input, request.turns_left) = (input(oldest), later - oldest);
        for turn in oldest + 1..=done {
            past.push(request);
            request = self.continuing(&request, input(turn), output);
        }
        (start, request)
    }
}
