//! Holds prompts until every attention-DP rank has one, so that one slow step serves them all.

use crate::serving::simulation::rank::Rank;
use crate::serving::simulation::request::Requests;
use crate::serving::simulation::worker::Rules;

/// Its timer runs whether or not a prompt waits, so a lone one is held for half the limit on average.
#[derive(Default)]
pub struct Balance {
    /// Steps since prompts were last let in, counting that one.
    steps: u64,
}

impl Balance {
    /// The steps for which waiting prompts must stay out, if any must.
    pub fn hold(&mut self, rules: &Rules, ranks: &[Rank], requests: &Requests) -> Option<u64> {
        if rules.policy.balance_wait_steps == 0 {
            return None;
        }
        let with_prompt = ranks
            .iter()
            .filter(|rank| rank.has_prompt(rules, requests))
            .count();
        let all_decode = ranks
            .iter()
            .all(|rank| rank.admitted() > 0 && !rank.is_prefilling());
        if with_prompt == ranks.len() || !all_decode {
            self.steps = 0;
        }
        (self.steps > 0 && with_prompt > 0)
            .then(|| u64::from(rules.policy.balance_wait_steps) - self.steps)
    }

    pub fn pass(&mut self, rules: &Rules, steps: u64) {
        self.steps = (self.steps + steps)
            .checked_rem(rules.policy.balance_wait_steps.into())
            .unwrap_or(0);
    }
}
