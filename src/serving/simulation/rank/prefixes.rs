//! What a rank's requests find in its prefix cache, leave there, and load from the host.

use std::collections::VecDeque;

use super::{Prefill, ROUNDING, Rank, held_tokens};
use crate::serving::cache::{Hit, Loading, PrefixCache, Segment};
use crate::serving::simulation::request::Request;
use crate::serving::simulation::worker::Rules;
use crate::units::Seconds;

pub struct Prefixes {
    pub cache: PrefixCache,
    /// Of the request at hand.
    path: Vec<Segment>,
    /// Admitted prompts, with when their blocks will have come from the host.
    loading: VecDeque<(Seconds, Prefill)>,
    /// The time of the loads that the step being planned has to wait for.
    step_loads: Seconds,
}

impl Prefixes {
    pub fn new(rules: &Rules) -> Self {
        Self {
            cache: PrefixCache::new(rules.policy, rules.host_tokens),
            path: Vec::new(),
            loading: VecDeque::new(),
            step_loads: Seconds::ZERO,
        }
    }
}

impl Rank {
    /// Notes how much of a prompt the prefix cache would store, and returns the room that it needs.
    pub(super) fn look_up(&mut self, rules: &Rules, request: &mut Request) -> f64 {
        let Some(own) = &mut self.prefixes else {
            let shared = request.shared_prefix * u32::from(rules.keeps_shared_prefix);
            request.stored = rules.policy.reusable(shared.into()) as u32;
            return (f64::from(request.stored) - self.shared).max(0.0);
        };
        request.path(rules.tree, request.prompt, &mut own.path);
        request.stored = own.cache.whole_blocks(request.prompt);
        own.cache.needs(&own.path)
    }

    /// Takes in the prompt that was last looked up.
    pub(super) fn store(&mut self, rules: &Rules, request: &Request) -> Hit {
        // Its own tokens are held already, but must not evict its prefix.
        self.make_room(rules, held_tokens(rules, request, request.generated + 1.0));
        let Some(own) = &mut self.prefixes else {
            let tokens = request.stored.min(self.shared as u32);
            self.shared = self.shared.max(request.stored.into());
            return Hit {
                tokens,
                from_host: 0,
            };
        };
        own.cache.admit(&own.path)
    }

    /// Frees what a request holds. Its whole blocks stay cached.
    pub(super) fn let_go(&mut self, rules: &Rules, request: &Request, generated: f64) {
        self.make_room(rules, 0.0);
        self.held -= held_tokens(rules, request, generated);
        if let Some(own) = &mut self.prefixes {
            // The last token has not been through the model.
            let context = request.input + (generated + ROUNDING) as u32 - 1;
            request.path(rules.tree, context.max(request.prompt), &mut own.path);
            own.cache.release(&own.path, request.prompt);
        }
    }

    /// Running requests grow between events, so it is enough to evict for them at each event.
    fn make_room(&mut self, rules: &Rules, not_yet_held: f64) {
        if self.prefixes.is_some() {
            let (free, running) = (self.free(rules) + not_yet_held, self.admitted());
            (self.prefixes.iter_mut()).for_each(|own| own.cache.evict_to(free, running));
        }
    }

    /// Leaves the cache as if the request had been served.
    pub fn place(&mut self, rules: &Rules, request: &Request) {
        if let Some(own) = &mut self.prefixes {
            request.path(rules.tree, request.input, &mut own.path);
            own.cache.admit(&own.path);
            let answer = (request.output - 1) * u32::from(rules.decodes);
            request.path(rules.tree, request.input + answer, &mut own.path);
            own.cache.release(&own.path, request.input);
        }
        self.make_room(rules, 0.0);
    }

    /// The tokens of a prompt whose blocks are on this rank's GPUs.
    pub fn known(&mut self, rules: &Rules, request: &Request) -> u32 {
        self.prefixes.as_mut().map_or(0, |own| {
            request.path(rules.tree, request.input, &mut own.path);
            own.cache.on_gpu(&own.path)
        })
    }

    /// Starts to load a prompt's tokens. Returns whether its prefill is put off until they are there.
    pub(super) fn waits_for_host(
        &mut self,
        rules: &Rules,
        prefill: Prefill,
        tokens: u32,
        now: Seconds,
    ) -> bool {
        let Some(own) = &mut self.prefixes else {
            return false;
        };
        let time = rules.policy.cache.load_time(tokens);
        let waits = rules.policy.cache.offloading.loading == Loading::Aside;
        if waits {
            let link_free = own.loading.back().map_or(now, |&(done, _)| done.max(now));
            own.loading.push_back((link_free + time, prefill));
        } else {
            own.step_loads += time;
        }
        waits
    }

    #[inline]
    pub(super) fn loading(&self) -> usize {
        self.prefixes.as_ref().map_or(0, |own| own.loading.len())
    }

    pub fn next_loaded(&self) -> Option<Seconds> {
        Some(self.prefixes.as_ref()?.loading.front()?.0)
    }

    pub(super) fn pop_loaded(&mut self, now: Seconds) -> Option<Prefill> {
        let loading = &mut self.prefixes.as_mut()?.loading;
        Some(loading.pop_front_if(|(done, _)| *done <= now)?.1)
    }

    pub fn take_step_loads(&mut self) -> Seconds {
        let own = self.prefixes.as_mut();
        own.map_or(Seconds::ZERO, |own| std::mem::take(&mut own.step_loads))
    }
}
