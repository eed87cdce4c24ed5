//! One tier of a prefix cache: runs of whole blocks, evicted least recently used and tail first.
//!
//! A block belongs to the segment in which it ends. The blocks of a segment are used and freed
//! together, so one entry stands for them all, and eviction shortens it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Segment;

/// The first blocks of one segment.
#[derive(Default)]
struct Run {
    tokens: u32,
    users: u32,
    /// Its place in the order of eviction, while it has no users.
    freed: u64,
}

/// Evenly spaced places in a prompt at which a recurrent state or a sliding window is kept.
#[derive(Clone, Copy, Debug)]
pub struct Snapshots {
    first: u32,
    last: u32,
    stride: u32,
    /// The size of one, in tokens of the cache.
    each: f64,
    saved: u64,
}

#[derive(Clone, Copy)]
enum Idle {
    Run(u64),
    Snapshots(u64),
}

/// What may be evicted, and the tokens that it takes.
#[derive(Default)]
struct Pool {
    /// The oldest first, with when each became idle. One that is used again leaves a stale entry,
    /// which costs less than finding it.
    order: VecDeque<(u64, Idle)>,
    stale: usize,
    tokens: f64,
}

/// A segment's whole blocks, in tokens.
#[derive(Clone, Copy)]
struct Span {
    key: u64,
    start: u32,
    tokens: u32,
}

pub struct BlockCache {
    pub block_tokens: u32,
    runs: FxHashMap<u64, Run>,
    /// Those of a segment are in order of their last place.
    snapshots: FxHashMap<u64, Vec<Snapshots>>,
    /// Runs are in the first. Snapshots are in the second if they have a pool of their own.
    pools: [Pool; 2],
    snapshot_pool: usize,
    in_use: f64,
    clock: u64,
}

impl Snapshots {
    pub fn one(place: u32, size: f64) -> Self {
        Self {
            first: place,
            last: place,
            stride: 1,
            each: size,
            saved: 0,
        }
    }

    /// One after each `stride` tokens from `from`, up to `to`.
    pub fn between(from: u32, to: u32, stride: u32, each: f64) -> Option<Self> {
        let count = to.checked_sub(from)?.checked_div(stride)?;
        (count > 0).then(|| Self {
            first: from + stride,
            last: from + count * stride,
            stride,
            each,
            saved: 0,
        })
    }

    fn size(&self) -> f64 {
        f64::from((self.last - self.first) / self.stride + 1) * self.each
    }

    fn last_up_to(&self, limit: u32) -> Option<u32> {
        let beyond_first = limit.min(self.last).checked_sub(self.first)?;
        Some(self.first + beyond_first / self.stride * self.stride)
    }
}

fn spans(path: &[Segment], block: u32) -> impl DoubleEndedIterator<Item = Span> {
    let end = move |place: usize| path[place].end / block * block;
    (0..path.len()).map(move |place| {
        let start = place.checked_sub(1).map_or(0, end);
        Span {
            key: path[place].key,
            start,
            tokens: end(place) - start,
        }
    })
}

impl BlockCache {
    pub fn new(block_tokens: u32, snapshots_have_a_pool: bool) -> Self {
        Self {
            block_tokens,
            runs: FxHashMap::default(),
            snapshots: FxHashMap::default(),
            pools: Default::default(),
            snapshot_pool: snapshots_have_a_pool.into(),
            in_use: 0.0,
            clock: 0,
        }
    }

    pub fn whole(&self, tokens: u32) -> u32 {
        tokens / self.block_tokens * self.block_tokens
    }

    pub fn in_use(&self) -> f64 {
        self.in_use
    }

    /// The first tokens of a prompt whose blocks are all here.
    pub fn matched(&self, path: &[Segment]) -> u32 {
        let mut matched = 0;
        for span in spans(path, self.block_tokens) {
            let held = self.runs.get(&span.key).map_or(0, |run| run.tokens);
            matched += held.min(span.tokens);
            if held < span.tokens {
                break;
            }
        }
        matched
    }

    /// What [`Self::pin`] would add to the tokens in use.
    pub fn needs(&self, path: &[Segment]) -> f64 {
        let more = |span: Span| match self.runs.get(&span.key) {
            Some(run) if run.users > 0 => span.tokens.saturating_sub(run.tokens),
            Some(run) => span.tokens.max(run.tokens),
            None => span.tokens,
        };
        spans(path, self.block_tokens).map(more).sum::<u32>().into()
    }

    /// Adds the blocks that are missing, and keeps all from eviction.
    pub fn pin(&mut self, path: &[Segment]) {
        for span in spans(path, self.block_tokens) {
            let run = self.runs.entry(span.key).or_default();
            if run.users == 0 && run.tokens > 0 {
                self.pools[0].stale += 1;
                self.pools[0].tokens -= f64::from(run.tokens);
                self.in_use += f64::from(run.tokens);
            }
            self.in_use += f64::from(span.tokens.saturating_sub(run.tokens));
            (run.tokens, run.users) = (run.tokens.max(span.tokens), run.users + 1);
        }
    }

    /// Undoes [`Self::pin`], and adds the blocks by which the path has grown since.
    pub fn release(&mut self, path: &[Segment]) {
        for span in spans(path, self.block_tokens).rev() {
            let Some(run) = self.runs.get_mut(&span.key) else {
                continue;
            };
            self.in_use += f64::from(span.tokens.saturating_sub(run.tokens));
            (run.tokens, run.users) = (run.tokens.max(span.tokens), run.users - 1);
            match (run.users, run.tokens) {
                (0, 0) => _ = self.runs.remove(&span.key),
                (0, tokens) => {
                    self.clock += 1;
                    run.freed = self.clock;
                    self.in_use -= f64::from(tokens);
                    self.pools[0].tokens += f64::from(tokens);
                    self.pools[0]
                        .order
                        .push_back((self.clock, Idle::Run(span.key)));
                }
                _ => {}
            }
        }
    }

    /// Makes a path the most recently used.
    pub fn touch(&mut self, path: &[Segment]) {
        self.pin(path);
        self.release(path);
    }

    /// The last place up to `limit` from which a prompt can be resumed, or 0.
    pub fn last_snapshot(&self, path: &[Segment], limit: u32) -> u32 {
        let in_span = |span: Span| {
            let all = self.snapshots.get(&span.key)?;
            let limit = limit.min(span.start + span.tokens);
            let before = all.partition_point(|each| each.last <= limit);
            let near = all[before.saturating_sub(1)..].iter();
            near.filter_map(|each| each.last_up_to(limit)).max()
        };
        let reached = spans(path, self.block_tokens).filter(|span| span.start < limit);
        reached.rev().find_map(in_span).unwrap_or(0)
    }

    /// Keeps each snapshot with the segment that it lies in. One that is here already is renewed.
    pub fn save(&mut self, path: &[Segment], all: Snapshots) {
        let pool = &mut self.pools[self.snapshot_pool];
        for span in spans(path, self.block_tokens) {
            let first = all.last_up_to(span.start);
            let first = first.map_or(all.first, |before| before + all.stride);
            let last = all.last_up_to(span.start + span.tokens);
            let Some(last) = last.filter(|&last| last >= first) else {
                continue;
            };
            self.clock += 1;
            let new = Snapshots {
                first,
                last,
                saved: self.clock,
                ..all
            };
            let kept = self.snapshots.entry(span.key).or_default();
            let place = kept.partition_point(|old| (old.last, old.first) < (last, first));
            match kept.get_mut(place) {
                Some(old) if (old.last, old.first) == (last, first) => {
                    pool.stale += 1;
                    pool.tokens -= old.size();
                    *old = new;
                }
                _ => kept.insert(place, new),
            }
            pool.order.push_back((new.saved, Idle::Snapshots(span.key)));
            pool.tokens += new.size();
        }
    }

    /// Evicts until what is idle fits the room in the main pool, and that in the snapshots' own.
    pub fn evict_to(&mut self, room: f64, own_room: f64) {
        for (pool, room) in [(0, room), (1, own_room)] {
            while self.pools[pool].tokens > room
                && let Some(&(time, oldest)) = self.pools[pool].order.front()
            {
                let excess = self.pools[pool].tokens - room;
                let (freed, is_gone) = match oldest {
                    _ if self.is_stale(time, oldest) => {
                        self.pools[pool].stale -= 1;
                        (0.0, true)
                    }
                    Idle::Run(key) => self.shorten_run(key, excess),
                    Idle::Snapshots(key) => self.thin_snapshots(key, time, excess),
                };
                self.pools[pool].tokens -= freed;
                if is_gone {
                    self.pools[pool].order.pop_front();
                }
            }
            self.drop_stale(pool);
        }
    }

    fn is_stale(&self, time: u64, idle: Idle) -> bool {
        match idle {
            Idle::Run(key) => {
                (self.runs.get(&key)).is_none_or(|run| run.users > 0 || run.freed != time)
            }
            Idle::Snapshots(key) => (self.snapshots.get(&key))
                .is_none_or(|all| all.iter().all(|each| each.saved != time)),
        }
    }

    /// Once they are most of a pool's entries, so that a cache that never fills stays small.
    fn drop_stale(&mut self, pool: usize) {
        const HARMLESS: usize = 64;
        let Pool { order, stale, .. } = &mut self.pools[pool];
        if *stale > HARMLESS + order.len() / 4 * 3 {
            let mut order = std::mem::take(order);
            order.retain(|&(time, idle)| !self.is_stale(time, idle));
            (self.pools[pool].order, self.pools[pool].stale) = (order, 0);
        }
    }

    /// Returns the tokens that it freed, and whether nothing is left.
    fn shorten_run(&mut self, key: u64, excess: f64) -> (f64, bool) {
        let block = f64::from(self.block_tokens);
        let wanted = (excess / block).ceil() * block;
        match self.runs.get_mut(&key) {
            Some(run) if f64::from(run.tokens) > wanted => {
                run.tokens -= wanted as u32;
                (wanted, false)
            }
            _ => {
                let gone = self.runs.remove(&key);
                (gone.map_or(0, |run| run.tokens).into(), true)
            }
        }
    }

    /// As [`Self::shorten_run`], but the first go first, as the prefill left them behind first.
    fn thin_snapshots(&mut self, key: u64, saved: u64, excess: f64) -> (f64, bool) {
        let kept = self.snapshots.entry(key).or_default();
        let Some(place) = kept.iter().position(|each| each.saved == saved) else {
            return (0.0, true);
        };
        let oldest = &mut kept[place];
        let count = (excess / oldest.each).ceil();
        if count * oldest.each < oldest.size() {
            oldest.first += count as u32 * oldest.stride;
            return (count * oldest.each, false);
        }
        let size = kept.remove(place).size();
        if kept.is_empty() {
            self.snapshots.remove(&key);
        }
        (size, true)
    }
}
