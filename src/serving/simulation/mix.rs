//! The requests of several classes, each drawn from a source of its own.

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::request::Request;
use super::run::Run;
use super::source::{Source, Stream, stream};
use super::turns::Next;
use crate::serving::Class;
use crate::units::Seconds;

/// Classes come in random order, but in their exact shares within so many arrivals. Otherwise the
/// number of a run's rare, long requests would decide its load.
const DECK: usize = 256;

pub struct Mix<'a> {
    classes: &'a [Class],
    sources: Vec<Source<'a>>,
    /// The classes of the next arrivals.
    deck: Vec<usize>,
    seed: u64,
    random: ChaCha8Rng,
}

/// The first weight at which their running sum passes this share of the total.
fn place_among(weights: &[f64], share: f64) -> usize {
    let mut left = share * weights.iter().sum::<f64>();
    let passes = |weight: &f64| {
        left -= weight;
        left < 0.0
    };
    weights.iter().position(passes).unwrap_or(weights.len() - 1)
}

impl<'a> Mix<'a> {
    pub fn new(classes: &'a [Class], run: &Run, seed: u64) -> Self {
        let source = |(number, class): (u64, &'a Class)| {
            Source::new(&class.traffic, run, seed.wrapping_add(number << 48))
        };
        Self {
            classes,
            sources: (1..).zip(classes).map(source).collect(),
            deck: Vec::new(),
            seed,
            random: stream(seed, Stream::WarmUpClasses),
        }
    }

    /// For each class, the conversations or lone requests that start, over all requests.
    fn arrivals(&self) -> Vec<f64> {
        let each = self.classes.iter().zip(&self.sources);
        each.map(|(class, source)| class.share / source.mean_turns)
            .collect()
    }

    pub fn mean_turns(&self) -> f64 {
        1.0 / self.arrivals().iter().sum::<f64>()
    }

    pub fn start_measuring(&mut self) {
        self.random = stream(self.seed, Stream::Classes);
        self.deck.clear();
        for source in &mut self.sources {
            source.start_measuring(0);
        }
    }

    pub fn next_request(&mut self) -> Request {
        if self.deck.is_empty() {
            let (arrivals, offset) = (self.arrivals(), self.random.random::<f64>());
            let shares = (0..DECK).map(|card| (card as f64 + offset) / DECK as f64);
            (self.deck).extend(shares.map(|share| place_among(&arrivals, share)));
            self.deck.shuffle(&mut self.random);
        }
        let class = self.deck.pop().unwrap_or_default();
        let request = self.sources[class].next_request();
        self.marked(class, request)
    }

    /// Classes share no conversation and no prefix.
    fn marked(&self, class: usize, request: Request) -> Request {
        let count = self.classes.len() as u32;
        Request {
            class: Some(class as u8),
            priority: self.classes[class].priority,
            conversation: request.conversation * u64::from(count) + class as u64,
            group: request.group * count + class as u32,
            ..request
        }
    }

    pub fn after(&mut self, last: &Request) -> Next {
        let source = &mut self.sources[usize::from(last.class.unwrap_or_default())];
        let mut next = source.after(last);
        if let Next::Turn(_, request) = &mut next {
            (request.class, request.priority) = (last.class, last.priority);
        }
        next
    }

    /// As [`Source::live`]. A class whose requests and pauses are long has more users.
    pub fn live(
        &mut self,
        e2e: Seconds,
        remembered: u32,
        past: &mut Vec<Request>,
    ) -> (Seconds, Request) {
        let classes = self.classes;
        let output = |class: &Class| class.traffic.mean_output();
        let mean_output: f64 = classes.iter().map(|each| each.share * output(each)).sum();
        let own_e2e = |class: &Class| e2e * (output(class) / mean_output);
        let users = |class: &Class| class.share * (own_e2e(class) + class.traffic.mean_pause()).0;
        let users = Vec::from_iter(classes.iter().map(users));
        let (class, before) = (place_among(&users, self.random.random()), past.len());
        let (time, request) = self.sources[class].live(own_e2e(&classes[class]), remembered, past);
        for earlier in &mut past[before..] {
            *earlier = self.marked(class, *earlier);
        }
        (time, self.marked(class, request))
    }
}
