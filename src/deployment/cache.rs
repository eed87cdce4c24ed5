//! What a request keeps on one GPU between steps.

use super::{Role, Worker};
use crate::engine::Condition;
use crate::model::BlockTrait;
use crate::serving::Traffic;
use crate::units::Bytes;

/// On the tightest pipeline stage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheSize {
    /// Of the layers that keep every token.
    pub per_token: Bytes,
    /// Of the layers that keep only a window, and the longest such window.
    pub per_window_token: Bytes,
    pub window: u32,
    /// The windows have a pool of at least this share of the tokens, which `per_token` includes.
    pub least_window_share: f64,
    /// Compressors' states: of one request, and of each token of a step.
    pub compressors: Bytes,
    pub per_chunk_token: Bytes,
    /// One slot of recurrent state.
    pub state: Bytes,
    /// The unit in which tokens are stored and prefixes are reused.
    pub block_tokens: u32,
    /// The blocks that one slot of state takes, where states and tokens share a pool; else 0.
    state_blocks: u32,
}

impl CacheSize {
    /// One block of a pool that states and tokens share.
    pub(super) fn shared_block(&self) -> Option<Bytes> {
        (self.state_blocks > 0).then(|| self.per_token * f64::from(self.block_tokens))
    }

    /// What one slot of state takes.
    pub(super) fn state_slot(&self) -> Bytes {
        let in_blocks = |block| block * f64::from(self.state_blocks);
        self.shared_block().map_or(self.state, in_blocks)
    }

    /// Every layer's page has one size, so a block grows until it holds one layer's state. A block
    /// has a page for each layer that keeps tokens.
    fn share_blocks(&mut self, token_layers: f64, state_layers: f64) {
        let tokens = (self.state / state_layers) / (self.per_token / token_layers);
        let page = f64::from(self.block_tokens);
        self.block_tokens = ((tokens / page).ceil() * page) as u32;
        self.state_blocks = (state_layers / token_layers).ceil() as u32;
    }

    /// What a prefill worker sends besides a prompt's tokens.
    pub fn handed_over_per_request(&self) -> Bytes {
        self.state + self.compressors + self.per_window_token * f64::from(self.window)
    }
}

impl Worker<'_> {
    pub fn cache_size(&self) -> CacheSize {
        let deployment = self.deployment;
        let (kv, tp) = (deployment.kv, self.layout.tp);
        let (model, rules) = (&deployment.model, &deployment.engine.memory);
        let draft = model
            .draft
            .iter()
            .map(|block| (block, model.draft_layers.into()));
        let frees_windows =
            rules.frees_windows && !Condition::any_holds(&rules.keeps_windows, self);
        let draft = draft.filter(|_| deployment.draft_tokens > 0);
        let mut size = CacheSize {
            block_tokens: self.page_tokens(),
            ..CacheSize::default()
        };
        let (mut token_layers, mut state_layers) = (0.0, 0.0);
        let mut window_layers = 0.0;
        for (block, layers) in self.stage_blocks().chain(draft) {
            let Some(cache) = block.cache(tp, kv, deployment.state_dtype) else {
                continue;
            };
            match cache.window {
                Some(window) if frees_windows => {
                    window_layers += layers;
                    size.per_window_token += cache.per_token * layers;
                    size.window = size.window.max(window);
                }
                _ => size.per_token += cache.per_token * layers,
            }
            if cache.full_index > Bytes::ZERO
                && Condition::any_holds(&deployment.engine.memory.keeps_full_index, self)
            {
                size.per_token += cache.full_index * layers;
            }
            if let Some(recent) = cache.recent {
                self.add_recent_tokens(&mut size, recent, layers);
            }
            size.state += cache.state * layers;
            token_layers += layers * f64::from(cache.per_token > Bytes::ZERO);
            state_layers += layers * f64::from(cache.state > Bytes::ZERO);
        }
        if deployment.engine.memory.states_take_blocks
            && state_layers > 0.0
            && size.per_token > Bytes::ZERO
        {
            size.share_blocks(token_layers, state_layers);
        }
        if deployment.model.traits().has(BlockTrait::Compressed) {
            self.reserve_windows(&mut size);
        }
        let full_layers = token_layers - window_layers;
        if rules.groups_layers && full_layers > 0.0 && window_layers >= 1.5 * full_layers {
            let grouped = (window_layers / full_layers).ceil() * full_layers;
            size.per_window_token = size.per_window_token * (grouped / window_layers);
        }
        if Condition::any_holds(&rules.caches_every_layer, self) {
            let on_stage = model.listed_layers().div_ceil(self.layout.pp);
            size.per_token = size.per_token * (f64::from(on_stage) / token_layers).max(1.0);
        }
        // Where no layer keeps every token, engines page the windows like any other cache.
        if size.per_token == Bytes::ZERO {
            const TOKEN_ID: Bytes = Bytes(4.0);
            size.per_token = std::mem::take(&mut size.per_window_token) + TOKEN_ID;
            size.window = 0;
        }
        size
    }

    /// Recurrent states that each running request takes.
    pub fn state_slots(&self, traffic: &Traffic) -> u32 {
        if self.prefix_cache(traffic) {
            self.deployment.engine.memory.state_slots_with_prefix_cache
        } else {
            1
        }
    }

    /// The slots, and the scratch states that let a rejected draft be undone.
    pub fn state_per_request(&self, size: &CacheSize, traffic: &Traffic) -> Bytes {
        let scratch = match self.deployment.draft_tokens {
            0 => 0,
            drafts => drafts + self.deployment.engine.memory.spare_draft_states,
        };
        size.state_slot() * f64::from(self.state_slots(traffic) + scratch)
    }

    /// The part of the shared prefix that fills whole blocks.
    pub fn reused_prefix(&self, size: &CacheSize, traffic: &Traffic) -> u32 {
        let whole = traffic.shared_prefix_tokens / size.block_tokens * size.block_tokens;
        whole * u32::from(self.prefix_cache(traffic))
    }

    /// The tokens of its own that a running request holds, over its life.
    pub(super) fn mean_held_tokens(&self, size: &CacheSize, traffic: &Traffic) -> f64 {
        let shared = self.reused_prefix(size, traffic) / traffic.prefix_groups;
        let prompt = traffic.mean_input() - f64::from(shared);
        let answer = match self.role {
            Role::Prefill => 0.0,
            Role::Aggregated | Role::Decode => traffic.mean_output() / 2.0,
        };
        prompt.max(1.0) + answer
    }

    /// The unused end of a request's last block, over its life. Ordinary pages are too small to count.
    pub(super) fn unused_block_tokens(&self, size: &CacheSize, traffic: &Traffic) -> f64 {
        if size.state_blocks == 0 {
            return 0.0;
        }
        let block = f64::from(size.block_tokens);
        let longest = f64::from(traffic.longest_context());
        let longest_prompt = longest - f64::from(traffic.output_tokens);
        let shortest =
            (2.0 * traffic.mean_input() - longest_prompt).clamp(0.0, (longest - 1.0).max(0.0));
        // The unused tokens, summed over all lengths up to this one.
        let summed = |tokens: f64| {
            let rest = tokens % block;
            (tokens - rest) * block / 2.0 + rest * (block - rest / 2.0)
        };
        (summed(longest) - summed(shortest)) / (longest - shortest).max(1.0)
    }
}
