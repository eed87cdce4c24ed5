//! What the prompts of a trace have in common, as a radix tree of their hashes.

use rustc_hash::FxHashMap;

use super::Trace;
use super::cache::Segment;
use crate::units::Seconds;

const ROOT: u32 = 0;
/// The hit rate is tabled at cache sizes of 2^(n/4) tokens.
const SIZES_PER_DOUBLING: f64 = 4.0;
const SIZES: usize = 160;

/// Hashes that every prompt has all or none of.
#[derive(Clone, Copy, Default)]
struct Node {
    parent: u32,
    /// A row whose hashes pass through it, and the number of those up to its end.
    row: u32,
    end: u32,
}

pub struct PrefixTree {
    nodes: Vec<Node>,
    /// For each row, the node that its hashes end with.
    leaves: Vec<u32>,
    block_tokens: u32,
    /// For each row, the next of its conversation.
    pub next_turns: Vec<Option<u32>>,
    pub first_turns: Vec<u32>,
    /// The mean over all requests, if the trace records think times.
    pub mean_pause: Option<Seconds>,
    /// The tokens of a mean prompt that one cache of each size holds.
    reused: [f64; SIZES],
}

impl PrefixTree {
    pub fn new(trace: &Trace) -> Self {
        let rows = &trace.rows;
        let pauses = || rows.iter().filter_map(|row| row.think_time);
        let mut tree = Self {
            nodes: vec![Node::default()],
            leaves: Vec::with_capacity(rows.len()),
            block_tokens: trace.block_tokens,
            next_turns: vec![None; rows.len()],
            first_turns: Vec::new(),
            mean_pause: (pauses().next()).map(|_| pauses().sum::<Seconds>() / rows.len() as f64),
            reused: [0.0; SIZES],
        };
        let (mut children, mut latest) = (FxHashMap::default(), FxHashMap::default());
        for (index, row) in (0..).zip(rows) {
            let leaf = tree.insert(trace, index, &mut children);
            tree.leaves.push(leaf);
            match latest.insert(row.conversation, index) {
                Some(before) => tree.next_turns[before as usize] = Some(index),
                None => tree.first_turns.push(index),
            }
        }
        tree.table_reuse(trace);
        tree
    }

    fn insert(
        &mut self,
        trace: &Trace,
        row: u32,
        children: &mut FxHashMap<(u32, u64), u32>,
    ) -> u32 {
        let blocks = trace.rows[row as usize].input.div_ceil(self.block_tokens);
        let hashes = trace.hashes_of(row as usize);
        let hashes = &hashes[..hashes.len().min(blocks as usize)];
        let (mut parent, mut depth) = (ROOT, 0);
        while let Some(&hash) = hashes.get(depth) {
            let new = self.nodes.len() as u32;
            let child = *children.entry((parent, hash)).or_insert(new);
            if child == new {
                let end = hashes.len() as u32;
                self.nodes.push(Node { parent, row, end });
                return new;
            }
            let node = self.nodes[child as usize];
            let known = &trace.hashes_of(node.row as usize)[..node.end as usize];
            let pairs = known[depth..].iter().zip(&hashes[depth..]);
            depth += pairs.take_while(|(known, own)| known == own).count();
            // The new node is the upper part, so that earlier rows keep their leaves.
            if let Some(&parting) = known.get(depth) {
                let end = depth as u32;
                self.nodes.push(Node { end, ..node });
                self.nodes[child as usize].parent = new;
                children.extend([((parent, hash), new), ((new, parting), child)]);
                parent = new;
            } else {
                parent = child;
            }
        }
        parent
    }

    /// Appends the segments of a row's prompt that have hashes. Laps share no prefixes.
    pub fn add_path(&self, row: u32, lap: u32, prompt: u32, path: &mut Vec<Segment>) {
        let (before, mut index) = (path.len(), self.leaves[row as usize]);
        while index != ROOT {
            let node = self.nodes[index as usize];
            path.push(Segment {
                key: u64::from(lap) << 32 | u64::from(index),
                end: node.end.saturating_mul(self.block_tokens).min(prompt),
            });
            index = node.parent;
        }
        path[before..].reverse();
    }

    /// The tokens of a mean prompt that one least-recently-used cache of this size holds.
    pub fn reused_within(&self, cache_tokens: f64) -> f64 {
        self.reused[(size_index(cache_tokens) as usize).min(SIZES - 1)]
    }

    /// By Mattson's stack distances: a segment is cached if all that was used since then fits.
    fn table_reuse(&mut self, trace: &Trace) {
        let count = trace.rows.len();
        // The tokens that each row was the last to use.
        let mut tokens = Sums(vec![0.0; count + 1]);
        let mut last_uses: Vec<Option<(usize, f64)>> = vec![None; self.nodes.len()];
        let mut path = Vec::new();
        for (index, row) in trace.rows.iter().enumerate() {
            path.clear();
            self.add_path(index as u32, 0, row.input, &mut path);
            let (all, mut start) = (tokens.before(index), 0);
            for segment in &path {
                let size = f64::from(segment.end - start);
                if let Some((user, held)) = last_uses[segment.key as usize].replace((index, size)) {
                    let distance = size_index(all - tokens.before(user)).ceil() as usize;
                    self.reused[distance.min(SIZES - 1)] += held.min(size) / count as f64;
                    tokens.add(user, -held);
                }
                start = segment.end;
            }
            tokens.add(index, f64::from(row.input) + f64::from(row.output));
        }
        for size in 1..SIZES {
            self.reused[size] += self.reused[size - 1];
        }
    }
}

fn size_index(tokens: f64) -> f64 {
    tokens.max(1.0).log2() * SIZES_PER_DOUBLING
}

/// A Fenwick tree.
struct Sums(Vec<f64>);

impl Sums {
    fn add(&mut self, place: usize, amount: f64) {
        let mut index = place + 1;
        while let Some(sum) = self.0.get_mut(index) {
            *sum += amount;
            index += index & index.wrapping_neg();
        }
    }

    fn before(&self, place: usize) -> f64 {
        let indices =
            std::iter::successors(Some(place), |index| Some(index & index.checked_sub(1)?));
        indices.map(|index| self.0[index]).sum()
    }
}
