//! What a request keeps on one GPU between steps.

use super::Worker;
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
    /// One slot of recurrent state.
    pub state: Bytes,
}

impl CacheSize {
    /// What a prefill worker sends besides a prompt's tokens.
    pub fn handed_over_per_request(&self) -> Bytes {
        self.state + self.per_window_token * f64::from(self.window)
    }
}

impl Worker<'_> {
    pub fn cache_size(&self) -> CacheSize {
        let deployment = self.deployment;
        let (kv, tp) = (deployment.kv, self.layout.tp);
        let draft = deployment.model.draft.iter().map(|block| (block, 1.0));
        let draft = draft.filter(|_| deployment.draft_tokens > 0);
        let mut size = CacheSize::default();
        for (block, layers) in self.stage_blocks().chain(draft) {
            let Some(cache) = block.cache(tp, kv, deployment.state_dtype) else {
                continue;
            };
            match cache.window {
                Some(window) if deployment.engine.memory.frees_windows => {
                    size.per_window_token += cache.per_token * layers;
                    size.window = size.window.max(window);
                }
                _ => size.per_token += cache.per_token * layers,
            }
            size.state += cache.state * layers;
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
        size.state * f64::from(self.state_slots(traffic) + scratch)
    }

    /// Windowed layers hold a whole chunk until its step is over, while the next is being planned.
    pub fn window_tokens_in_flight(&self) -> f64 {
        2.0 * f64::from(self.rank_token_budget())
    }

    /// A window starts and ends inside a page.
    pub fn window_tokens_per_request(&self, size: &CacheSize, traffic: &Traffic) -> u32 {
        let paged = size.window + 2 * self.deployment.engine.scheduler.page_tokens;
        paged.min(traffic.longest_context())
    }
}
