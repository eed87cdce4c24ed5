//! Why workers were left out of a space.

use std::collections::BTreeMap;

use crate::deployment::{Role, Violation, Worker};
use crate::units::Bytes;

/// Whether a worker serves by itself, and then its cache.
type Nearness = (bool, Bytes);

/// The workers that are illegal or do not fit.
#[derive(Default)]
pub struct Refusals {
    pub by_rule: BTreeMap<&'static str, u64>,
    /// For each role, the first rule broken, and whether any worker broke none.
    roles: [(Option<Violation>, bool); 3],
    /// Of the workers that do not fit, the nearest to fitting.
    pub nearest_misfit: Option<(Nearness, Violation)>,
}

impl Refusals {
    pub fn illegal(&mut self, role: Role, violation: Violation) {
        *self.by_rule.entry(violation.rule).or_default() += 1;
        self.roles[role as usize].0.get_or_insert(violation);
    }

    /// The worker, unless it breaks a rule.
    pub fn admit<'a>(&mut self, worker: Worker<'a>) -> Option<Worker<'a>> {
        let legal = worker.check_legal();
        legal
            .map_err(|violation| self.illegal(worker.role, violation))
            .ok()
            .map(|()| worker)
    }

    pub fn legal(&mut self, role: Role) {
        self.roles[role as usize].1 = true;
    }

    /// A legal worker with too little cache.
    pub fn misfit(&mut self, role: Role, cache: Bytes, violation: Violation) {
        *self.by_rule.entry(violation.rule).or_default() += 1;
        self.nearer((role == Role::Aggregated, cache), violation);
    }

    pub fn none_is_legal(&self) -> bool {
        self.roles.iter().all(|(_, any_legal)| !any_legal)
    }

    fn nearer(&mut self, nearness: Nearness, violation: Violation) {
        if self
            .nearest_misfit
            .as_ref()
            .is_none_or(|(nearest, _)| nearness > *nearest)
        {
            self.nearest_misfit = Some((nearness, violation));
        }
    }

    pub fn absorb(&mut self, other: Self) {
        for (rule, count) in other.by_rule {
            *self.by_rule.entry(rule).or_default() += count;
        }
        for ((first, any_legal), (other_first, other_legal)) in
            self.roles.iter_mut().zip(other.roles)
        {
            *first = first.take().or(other_first);
            *any_legal |= other_legal;
        }
        if let Some((nearness, violation)) = other.nearest_misfit {
            self.nearer(nearness, violation);
        }
    }

    /// The rule that every worker of the role breaks.
    pub fn rules_out(&self, role: Role) -> Option<&Violation> {
        let (first, any_legal) = &self.roles[role as usize];
        first.as_ref().filter(|_| !any_legal)
    }
}
