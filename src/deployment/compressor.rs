//! How an engine holds the windows and compressor states of compressed attention.

use super::Worker;
use super::cache::CacheSize;
use crate::model::RecentTokens;
use crate::serving::Traffic;
use crate::units::Bytes;

impl Worker<'_> {
    pub(super) fn add_recent_tokens(
        &self,
        size: &mut CacheSize,
        recent: RecentTokens,
        layers: f64,
    ) {
        let rules = &self.deployment.engine.memory.compressor;
        size.window = size.window.max(recent.window);
        size.per_window_token += recent.per_window_token * layers;
        let pending = recent.per_pending_token * layers;
        let all_pending = pending * f64::from(recent.pending);
        let Some(rings) = &rules.rings else {
            size.per_chunk_token += pending;
            size.compressors += all_pending + pending * f64::from(rules.page_tokens);
            return;
        };
        // A ring doubles, so that a rejected draft overwrites nothing that is still needed.
        let ring = all_pending * (1.0 + f64::from(self.deployment.draft_tokens > 0));
        match rings
            .per_request_from
            .is_some_and(|rows| recent.pending >= rows)
        {
            true => size.compressors += ring,
            false => size.per_window_token += ring * f64::from(rings.window_tokens).recip(),
        }
    }

    /// Charges every token for the windows' pool that the engine reserves beside it.
    pub(super) fn reserve_windows(&self, size: &mut CacheSize) {
        size.least_window_share = self.deployment.engine.memory.compressor.least_window_share;
        size.per_token += size.per_window_token * size.least_window_share;
    }

    /// A request's windows, beyond the share that its tokens have already reserved.
    pub(super) fn windows_per_request(&self, size: &CacheSize, traffic: &Traffic) -> Bytes {
        let reserved = size.least_window_share * self.mean_held_tokens(size, traffic);
        let tokens = f64::from(self.window_tokens_per_request(size, traffic)) - reserved;
        size.per_window_token * tokens.max(0.0) + size.compressors
    }
}

impl CacheSize {
    /// What a token holds for good, and what a prefill worker sends of it.
    pub fn kept_per_token(&self) -> Bytes {
        self.per_token - self.per_window_token * self.least_window_share
    }

    /// The least share at which this much cache has room for the windows.
    pub fn reserved_window_share(&self, cache: Bytes, window_tokens: f64) -> f64 {
        let tokens = (cache - self.per_window_token * window_tokens) / self.kept_per_token();
        (window_tokens / tokens.max(1.0)).max(self.least_window_share)
    }
}
