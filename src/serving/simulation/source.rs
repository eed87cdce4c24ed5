//! The requests that one slice of the workers is sent.
//!
//! Lengths and gaps come from streams of their own, which start afresh when measuring does. So a
//! seed gives every deployment, rate and warm-up the same requests.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::gaps;
use super::mix::Mix;
use super::request::{Origin, Request};
use super::run::Run;
use super::slicing::greatest_common_divisor;
use super::turns::Turns;
use crate::serving::prefix_tree::PrefixTree;
use crate::serving::{Load, Trace, Traffic};

pub struct Source<'a> {
    pub traffic: &'a Traffic,
    pub turns: Option<Turns>,
    /// The requests that one arrival brings.
    pub mean_turns: f64,
    /// Draws the requests in its stead, if they are of several classes.
    pub mix: Option<Mix<'a>>,
    /// The trace's conversations, if users play them turn by turn.
    pub replayed: Option<&'a PrefixTree>,
    tree: Option<&'a PrefixTree>,
    copies: f64,
    slices: u32,
    seed: u64,
    pub lengths: ChaCha8Rng,
    gaps: ChaCha8Rng,
    /// The gaps of the measured requests, drawn together.
    matched: Arc<[f64]>,
    matched_used: usize,
    /// A trace's rows, slice after slice: each lap replays what another slice was dealt.
    order: Vec<u32>,
    laps: Vec<u32>,
    drawn: u64,
    last_arrival: Option<f64>,
    last_under_way: Request,
}

pub enum Stream {
    WarmUpLengths,
    WarmUpGaps,
    Lengths,
    Gaps,
    Turns,
    Router,
    WarmUpClasses,
    Classes,
}

pub fn stream(seed: u64, which: Stream) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(which as u64);
    random
}

/// The lap that replays each slice's share. Dealing goes on in turn from one lap to the next, and
/// skips a few turns if it would otherwise never reach some shares.
fn laps_of_slices(trace: &Trace, slices: u32) -> Vec<u32> {
    let conversations = trace
        .rows
        .iter()
        .map(|row| row.conversation + 1)
        .max()
        .unwrap_or(1);
    let mut turns = conversations;
    while greatest_common_divisor(turns, slices) > 1 {
        turns += 1;
    }
    let (mut laps, mut share) = (vec![0; slices as usize], 0);
    for lap in 0..slices {
        laps[share as usize] = lap;
        share = (share + slices - turns % slices) % slices;
    }
    laps
}

impl<'a> Source<'a> {
    pub fn new(traffic: &'a Traffic, run: &Run, seed: u64) -> Self {
        let (slices, turns) = (run.slices, Turns::new(traffic, seed));
        let tree = (traffic.has_many_prefixes().then(|| traffic.prefix_tree())).flatten();
        let is_closed = matches!(run.load, Load::Concurrency(_));
        let rows = traffic.trace.as_ref().map_or(&[][..], |trace| &trace.rows);
        let mut order: Vec<u32> = (0..rows.len() as u32).collect();
        let laps = traffic
            .trace
            .as_deref()
            .map_or_else(Vec::new, |trace| laps_of_slices(trace, slices));
        order.sort_by_key(|&row| laps[(rows[row as usize].conversation % slices) as usize]);
        let mix = traffic.mix().map(|classes| Mix::new(classes, run, seed));
        let of_one_kind = turns.as_ref().map_or(1.0, Turns::mean);
        Self {
            traffic,
            mean_turns: mix.as_ref().map_or(of_one_kind, Mix::mean_turns),
            mix,
            turns,
            replayed: tree.filter(|_| is_closed && traffic.has_conversations()),
            tree,
            copies: run.copies,
            slices,
            seed,
            lengths: stream(seed, Stream::WarmUpLengths),
            gaps: stream(seed, Stream::WarmUpGaps),
            matched: Arc::default(),
            matched_used: 0,
            order,
            laps,
            drawn: 0,
            last_arrival: None,
            last_under_way: Request::default(),
        }
    }

    pub fn start_measuring(&mut self, requests: usize) {
        let arrivals = (requests as f64 / self.mean_turns).ceil() as usize;
        self.lengths = stream(self.seed, Stream::Lengths);
        self.gaps = stream(self.seed, Stream::Gaps);
        self.mix.iter_mut().for_each(Mix::start_measuring);
        if self.traffic.trace.is_none() {
            let shape = self.shape();
            (self.matched, self.matched_used) =
                (gaps::remembered(&mut self.gaps, shape, arrivals), 0);
        }
    }

    /// A slice gets every nth request, so its gap is the sum of n.
    fn shape(&self) -> f64 {
        self.traffic.burstiness * f64::from(self.slices)
    }

    /// A request part of the way through its answer, as one finds them in the steady state.
    ///
    /// A long answer is under way for longer, so it is found more often. Metropolis steps from the
    /// last such request give that bias without knowing the lengths' distribution.
    pub fn under_way(&mut self) -> Request {
        const STEPS: usize = 3;
        let mut request = self.last_under_way;
        for _ in 0..STEPS {
            let proposed = match self.traffic.trace.as_deref() {
                Some(trace) => {
                    let row = self.lengths.random_range(0..trace.rows.len());
                    Request {
                        origin: None,
                        ..self.recorded(trace, row, 0)
                    }
                }
                None => self.random(),
            };
            if self.lengths.random_range(0..=request.output) <= proposed.output {
                request = proposed;
            }
        }
        self.last_under_way = request;
        request.output = request.output.max(2);
        request.generated = f64::from(self.lengths.random_range(1..request.output));
        Request {
            is_prefilled: true,
            ..request
        }
    }

    pub fn next_request(&mut self) -> Request {
        let request = match self.traffic.trace.as_deref() {
            Some(trace) => {
                let (row, lap) = self.place(trace);
                self.recorded(trace, row, lap)
            }
            None => self.random(),
        };
        self.drawn += 1;
        request
    }

    /// A request that no other follows.
    pub fn lone_request(&mut self) -> Request {
        Request {
            turns_left: 0,
            ..self.next_request()
        }
    }

    /// When the next request arrives, in mean gaps of the traffic of all slices. The first is at zero.
    pub fn next_arrival(&mut self) -> f64 {
        let arrival = match (self.traffic.trace.as_deref(), self.last_arrival) {
            (Some(trace), _) => {
                let (row, lap) = self.place(trace);
                lap as f64 * trace.rows.len() as f64 + trace.rows[row].time.0 * trace.rate().0
            }
            (None, None) => 0.0,
            (None, Some(last)) => {
                let shape = self.shape();
                let matched = self.matched.get(self.matched_used).copied();
                self.matched_used += 1;
                let gap = matched.unwrap_or_else(|| gaps::gamma(&mut self.gaps, shape));
                last + gap * self.mean_turns / self.traffic.burstiness
            }
        };
        *self.last_arrival.insert(arrival)
    }

    fn place(&self, trace: &Trace) -> (usize, u64) {
        if let Some(PrefixTree { first_turns, .. }) = self.replayed {
            let count = first_turns.len() as u64;
            let row = first_turns[(self.drawn % count) as usize];
            return (row as usize, self.drawn / count);
        }
        let length = self.order.len() as u64;
        let row = self.order[(self.drawn % length) as usize] as usize;
        let lap = self.laps[(trace.rows[row].conversation % self.slices) as usize];
        (
            row,
            self.drawn / length * u64::from(self.slices) + u64::from(lap),
        )
    }

    pub fn recorded(&mut self, trace: &Trace, index: usize, lap: u64) -> Request {
        let row = &trace.rows[index];
        let continues = |tree: &PrefixTree| tree.next_turns[index].is_some();
        let class = self.traffic.classes.get(row.class as usize);
        Request {
            class: class.map(|_| row.class as u8),
            priority: class.map_or(0, |class| class.priority),
            conversation: lap << 32 | u64::from(row.conversation),
            turns_left: self.tree.is_some_and(continues).into(),
            turn: (row.conversation / self.slices).wrapping_add(lap as u32),
            origin: Some(Origin {
                row: index as u32,
                lap: lap as u32,
            }),
            ..self.request(row.input, row.output, row.shared_prefix)
        }
    }

    pub fn length(&mut self, longest: u32) -> u32 {
        let shortest = self.traffic.shortest(longest);
        self.lengths.random_range(shortest..=longest.max(shortest))
    }

    fn random(&mut self) -> Request {
        if let Some(mix) = &mut self.mix {
            return Request {
                turn: self.drawn as u32,
                ..mix.next_request()
            };
        }
        let (shortest, longest) = (self.traffic.shortest_prompt(), self.traffic.input_tokens);
        let input = self.lengths.random_range(shortest..=longest.max(shortest));
        let output = self.length(self.traffic.output_tokens);
        Request {
            conversation: self.drawn,
            turns_left: self.turns.as_mut().map_or(0, Turns::later),
            group: self.one_of(self.traffic.prefix_groups.into()),
            ..self.request(input, output, 0)
        }
    }

    /// A whole number below `count`, which may be a fraction. With no choice it draws nothing.
    fn one_of(&mut self, count: f64) -> u32 {
        match count > 1.0 {
            true => (self.lengths.random::<f64>() * count) as u32,
            false => 0,
        }
    }

    pub fn request(&mut self, input: u32, output: u32, shared_prefix: u32) -> Request {
        Request {
            input,
            output,
            shared_prefix: shared_prefix
                .max(self.traffic.shared_prefix_tokens)
                .min(input - 1),
            turn: self.drawn as u32,
            copy: self.one_of(self.copies),
            // The sum of two uniform numbers is near enough to normal, and has no far tail.
            bad_luck: (self.lengths.random::<f32>() + self.lengths.random::<f32>() - 1.0)
                * 6.0_f32.sqrt(),
            ..Request::default()
        }
    }
}
