//! Traffic as the sessions that a load generator plays, which keeps each one's history itself.

use rustc_hash::FxHashMap;

use super::greatest_common_divisor;
use super::run::Run;
use super::source::Source;
use super::turns::Next;
use crate::serving::{Load, Trace, Traffic};
use crate::units::{PerSecond, Seconds};

/// The longest shared prefix is written as at most so many hashes.
const MOST_HASHES: u32 = 32;

pub struct Sessions {
    /// Those of one session are in order.
    pub turns: Vec<Turn>,
    /// The tokens that one hash stands for.
    pub block_tokens: u32,
}

#[derive(Default)]
pub struct Turn {
    pub session: usize,
    /// When it is sent, or else how long after the last answer of its session.
    pub time: Option<Seconds>,
    pub pause: Option<Seconds>,
    /// Beyond the session's earlier prompts and answers.
    pub new_tokens: u32,
    pub output: u32,
    /// What a session's first prompt begins with.
    pub hashes: Vec<u64>,
    pub priority: u8,
}

impl Traffic {
    /// Whole sessions of about so many requests. With a rate, they have times.
    pub fn sessions(&self, requests: usize, rate: Option<PerSecond>, seed: u64) -> Sessions {
        match &self.trace {
            Some(trace) => self.recorded_sessions(trace, requests, rate),
            None => self.drawn_sessions(requests, rate, seed),
        }
    }

    fn drawn_sessions(&self, requests: usize, rate: Option<PerSecond>, seed: u64) -> Sessions {
        let of_classes = self.classes.iter().map(|class| &class.traffic);
        let kinds = of_classes.chain(self.classes.is_empty().then_some(self));
        let prefixes = kinds.map(|own| own.shared_prefix_tokens);
        let coarsest = prefixes.clone().fold(0, greatest_common_divisor);
        let block_tokens = coarsest.max(prefixes.max().unwrap_or(0).div_ceil(MOST_HASHES));
        let block_tokens = block_tokens.max(1);
        let mut source = Source::new(self, &Run::cold(Load::Concurrency(1), 1, 0), seed);
        let mut turns = Vec::new();
        while turns.len() < requests {
            let (session, time) = (turns.len(), source.next_arrival());
            let mut last = source.next_request();
            let blocks = (last.shared_prefix + block_tokens / 2).min(last.input) / block_tokens;
            let first_hash = u64::from(last.group) * u64::from(MOST_HASHES + 1);
            turns.push(Turn {
                session,
                time: rate.map(|rate| Seconds(time / rate.0)),
                pause: None,
                new_tokens: last.input,
                output: last.output,
                hashes: (first_hash..).take(blocks as usize).collect(),
                priority: last.priority,
            });
            while let Next::Turn(pause, next) = source.after(&last) {
                turns.push(Turn {
                    session,
                    pause: Some(pause),
                    new_tokens: next.input - last.input - last.output,
                    output: next.output,
                    priority: next.priority,
                    ..Turn::default()
                });
                last = next;
            }
        }
        Sessions {
            turns,
            block_tokens,
        }
    }

    /// A prompt that does not extend the one before it in its conversation starts a session.
    fn recorded_sessions(&self, trace: &Trace, most: usize, rate: Option<PerSecond>) -> Sessions {
        /// A prompt's last blocks may differ when it is sent again with its answer.
        const LOOSE_BLOCKS: usize = 2;
        let block_tokens = trace.block_tokens;
        // For each conversation: its session, its last row, and the tokens that the session holds.
        let mut latest: FxHashMap<u32, (usize, usize, u32)> = FxHashMap::default();
        let turns = trace
            .rows
            .iter()
            .enumerate()
            .take(most)
            .map(|(index, row)| {
                let hashes = trace.hashes_of(index);
                let extended = latest.get(&row.conversation).filter(|&&(_, last, _)| {
                    let before = trace.hashes_of(last);
                    let shared = before
                        .iter()
                        .zip(hashes)
                        .take_while(|(a, b)| a == b)
                        .count();
                    shared > 0 && shared + LOOSE_BLOCKS >= before.len()
                });
                let (session, _, held) = extended.copied().unwrap_or((index, index, 0));
                let new_tokens = row.input.saturating_sub(held).max(1);
                let held = held + new_tokens + row.output;
                latest.insert(row.conversation, (session, index, held));
                let is_first = session == index;
                let whole_blocks = (row.input / block_tokens) as usize * usize::from(is_first);
                let class = self.classes.get(row.class as usize);
                Turn {
                    session,
                    time: rate.map(|rate| row.time * (trace.rate() / rate)),
                    pause: row.think_time.filter(|_| rate.is_none() && !is_first),
                    new_tokens,
                    output: row.output,
                    hashes: hashes.iter().copied().take(whole_blocks).collect(),
                    priority: class.map_or(0, |class| class.priority),
                }
            });
        Sessions {
            turns: turns.collect(),
            block_tokens,
        }
    }
}
