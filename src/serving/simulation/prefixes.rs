//! One rank's cache of a trace's prompt blocks.

use rustc_hash::FxHashMap;

use crate::serving::trace::BLOCK_TOKENS;

/// A block is kept until the blocks used after it would fill the free cache. One that is used
/// twice in that time counts twice, so this forgets a little sooner than a true LRU list.
#[derive(Default)]
pub struct Blocks {
    lap: u32,
    /// The value of `written` when each block was last used.
    last_used: FxHashMap<u64, f64>,
    written: f64,
}

impl Blocks {
    /// Takes in a prompt and its answer, and returns how many of its first tokens were cached.
    pub fn reuse(&mut self, lap: u32, hashes: &[u64], output: u32, free_tokens: f64) -> f64 {
        if lap > self.lap {
            (self.lap, self.last_used) = (lap, FxHashMap::default());
        }
        let mut cached = 0;
        for (place, &hash) in hashes.iter().enumerate() {
            let last_used = self.last_used.insert(hash, self.written);
            if place == cached && last_used.is_some_and(|then| self.written - then <= free_tokens) {
                cached += 1;
            }
        }
        self.written += hashes.len() as f64 * BLOCK_TOKENS + f64::from(output);
        cached as f64 * BLOCK_TOKENS
    }
}
