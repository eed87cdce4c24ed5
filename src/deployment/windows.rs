//! How an engine holds the layers that keep only a window of tokens.

use super::Worker;
use super::cache::CacheSize;
use crate::engine::{Condition, ReservedWindows};
use crate::serving::Traffic;
use crate::units::Bytes;

impl Worker<'_> {
    /// The rule, if it sets a full window aside for each request of the running limit. Measured
    /// runs are of earlier releases, which did not.
    fn reserved_windows(&self, size: &CacheSize, traffic: &Traffic) -> Option<&ReservedWindows> {
        let applies = size.window > 0
            && size.least_window_share == 0.0
            && !self.prefix_cache(traffic)
            && !traffic.is_measured_run;
        let rule = self.deployment.engine.memory.reserved_windows.as_ref();
        rule.filter(|_| applies)
    }

    /// As [`Self::cache_size`], but windows that no request fills are not reserved if the launch can
    /// avoid it. Their layers then keep every token.
    pub fn cache_size_for(&self, traffic: &Traffic) -> CacheSize {
        let mut size = self.cache_size();
        if let Some(rule) = self.reserved_windows(&size, traffic)
            && traffic.longest_context() <= size.window
            && Condition::any_holds(&rule.optional, self)
        {
            size.per_token += std::mem::take(&mut size.per_window_token);
            size.window = 0;
        }
        size
    }

    /// Windowed layers hold a whole chunk until its step is over, while the next is being planned.
    pub fn window_tokens_in_flight(&self) -> f64 {
        2.0 * f64::from(self.rank_token_budget())
    }

    /// A window starts and ends inside a page.
    pub fn window_tokens_per_request(&self, size: &CacheSize, traffic: &Traffic) -> u32 {
        let paged = size.window + 2 * self.page_tokens();
        match self.reserved_windows(size, traffic) {
            Some(rule) => paged + rule.eviction_steps * self.tokens_per_decode(),
            None => paged.min(traffic.longest_context()),
        }
    }

    /// What start-up takes from the KV cache for states and windows: for each request of the running
    /// limit, and once.
    pub fn preallocated(&self, size: &CacheSize, traffic: &Traffic) -> (Bytes, Bytes) {
        let has_states = self.deployment.engine.memory.preallocates_state;
        let state = self.state_per_request(size, traffic) * f64::from(has_states);
        if self.reserved_windows(size, traffic).is_none() {
            return (state, Bytes::ZERO);
        }
        let window = f64::from(self.window_tokens_per_request(size, traffic));
        (
            state + size.per_window_token * window,
            size.per_window_token * self.window_tokens_in_flight(),
        )
    }
}
