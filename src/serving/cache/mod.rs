//! One rank's prefix cache, on the GPU and in host memory.

mod blocks;
mod rules;
#[cfg(test)]
mod tests;

use blocks::{BlockCache, Snapshots};
pub use rules::{CacheRules, Homing, Loading, Offloading, OwnPool, Placement, Resuming, Saving};

use super::Policy;

/// A stretch of a prompt, from the end of the segment before it. Prompts that have a segment of
/// the same key are equal up to the end of the shorter one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segment {
    pub key: u64,
    pub end: u32,
}

/// The tokens of a prompt that need no computing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hit {
    pub tokens: u32,
    /// Those of them that only the host had.
    pub from_host: u32,
}

pub struct PrefixCache {
    rules: CacheRules,
    token_budget: u32,
    gpu: BlockCache,
    host: Option<Host>,
}

struct Host {
    blocks: BlockCache,
    /// In tokens, for its main pool and for that of the snapshots.
    room: f64,
    own_room: f64,
}

impl PrefixCache {
    pub fn new(policy: &Policy, host_tokens: f64) -> Self {
        let (rules, block) = (policy.cache, policy.prefix_block_tokens);
        let has_own_pool = rules.resuming.is_some_and(|each| each.own_pool.is_some());
        let host = (host_tokens > 0.0).then(|| Host {
            blocks: BlockCache::new(block, has_own_pool),
            room: policy.tokens_in_both_tiers(host_tokens),
            own_room: policy.host_own_room(host_tokens).unwrap_or(0.0),
        });
        Self {
            rules,
            token_budget: policy.token_budget,
            gpu: BlockCache::new(block, has_own_pool),
            host,
        }
    }

    /// The tokens that running requests keep from eviction.
    pub fn in_use(&self) -> f64 {
        self.gpu.in_use()
    }

    /// What admitting a prompt would add to [`Self::in_use`].
    pub fn needs(&self, path: &[Segment]) -> f64 {
        self.gpu.needs(path)
    }

    pub fn whole_blocks(&self, tokens: u32) -> u32 {
        self.gpu.whole(tokens)
    }

    /// The tokens of a prompt whose blocks are on the GPU.
    pub fn on_gpu(&self, path: &[Segment]) -> u32 {
        self.gpu.matched(path)
    }

    /// Takes in a prompt, whose blocks stay until it is released.
    pub fn admit(&mut self, path: &[Segment]) -> Hit {
        let prompt = end_of(path);
        // The last token is always computed, as it gives the logits.
        let most = self.gpu.whole(prompt.saturating_sub(1));
        let host = self.host.as_ref().map(|host| &host.blocks);
        let on_gpu = self.gpu.matched(path).min(most);
        let matched = host.map_or(0, |host| host.matched(path));
        let matched = matched.min(most).max(on_gpu);
        let tokens = self.rules.resuming.map_or(matched, |_| {
            let tiers = host.into_iter().chain([&self.gpu]);
            tiers.fold(0, |last, tier| last.max(tier.last_snapshot(path, matched)))
        });
        self.gpu.pin(path);
        if let Some(resuming) = self.rules.resuming {
            self.save_prompt(&resuming, path, tokens, matched);
        }
        if !self.rules.offloading.stores_answers {
            self.store_on_host(path);
        }
        Hit {
            tokens,
            from_host: tokens.saturating_sub(on_gpu),
        }
    }

    /// Lets go of a request that was admitted with `prompt` tokens. Its last segment may have grown.
    pub fn release(&mut self, path: &[Segment], prompt: u32) {
        if let Some(resuming) = self.rules.resuming {
            self.save_answer(&resuming, path, prompt);
        }
        self.gpu.release(path);
        if self.rules.offloading.stores_answers {
            self.store_on_host(path);
        }
    }

    /// Evicts until idle prefixes take no more than the `free` tokens that `running` requests leave.
    pub fn evict_to(&mut self, free: f64, running: usize) {
        let own_pool = self.rules.resuming.and_then(|resuming| resuming.own_pool);
        let own_room = own_pool.map_or(0.0, |pool| pool.room(running as f64));
        self.gpu.evict_to(free, own_room);
    }

    fn store_on_host(&mut self, path: &[Segment]) {
        if let Some(host) = &mut self.host {
            host.blocks.touch(path);
            host.blocks.evict_to(host.room, host.own_room);
        }
    }

    /// The snapshots that a prefill from `hit` leaves, if its blocks were cached up to `matched`.
    fn save_prompt(&mut self, resuming: &Resuming, path: &[Segment], hit: u32, matched: u32) {
        let (saving, prompt) = (resuming.saving, end_of(path));
        let mut single = |place| self.save(path, Snapshots::one(place, resuming.size()), true);
        // Using a snapshot renews it.
        single(hit);
        if saving.at_forks && matched > hit {
            single(matched);
        }
        let chunk = self.gpu.whole(self.token_budget) * u32::from(saving.at_chunk_ends);
        let stride = self.interval(saving).unwrap_or(chunk);
        if let Some(row) = Snapshots::between(hit, prompt, stride, resuming.size_every(stride)) {
            self.save(path, row, true);
        }
        if saving.interval == 0 {
            let end = self.aligned(prompt, saving.prompt_grain);
            self.save(path, Snapshots::one(end, resuming.size()), true);
        }
    }

    fn save_answer(&mut self, resuming: &Resuming, path: &[Segment], prompt: u32) {
        let (saving, end) = (resuming.saving, end_of(path));
        let saved = match self.interval(saving) {
            Some(stride) => {
                let from = prompt / stride * stride;
                Snapshots::between(from, end, stride, resuming.size_every(stride))
            }
            None => Some(self.aligned(end, saving.answer_grain))
                .filter(|&place| saving.answer_grain > 0 && place > prompt)
                .map(|place| Snapshots::one(place, resuming.size())),
        };
        if let Some(saved) = saved {
            self.save(path, saved, self.rules.offloading.stores_answers);
        }
    }

    fn save(&mut self, path: &[Segment], snapshots: Snapshots, on_host: bool) {
        self.gpu.save(path, snapshots);
        if let Some(host) = self.host.as_mut().filter(|_| on_host) {
            host.blocks.save(path, snapshots);
        }
    }

    fn interval(&self, saving: Saving) -> Option<u32> {
        (saving.interval > 0).then(|| saving.interval.next_multiple_of(self.gpu.block_tokens))
    }

    fn aligned(&self, tokens: u32, grain: u32) -> u32 {
        self.gpu.whole(tokens - tokens % grain.max(1))
    }
}

fn end_of(path: &[Segment]) -> u32 {
    path.last().map_or(0, |last| last.end)
}
