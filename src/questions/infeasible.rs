//! Why nothing is feasible, and the smallest change that works. Each change is found by searching.

use std::sync::Arc;

use super::comparisons::usual_offload_gib;
use super::limit::{in_ms, in_words, statistic};
use super::{Infeasible, Remedy};
use crate::deployment::Role;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::limits;
use crate::resolve::Question;
use crate::search::{
    Bisection, Demand, Filter, Goal, LATENCIES, RATES, Search, Solution, Space, Target, amount,
    rate,
};
use crate::serving::{Load, Targets};
use crate::text::{grouped, percent};
use crate::units::Seconds;

/// Asks whether changed goals can be met in a space.
#[derive(Clone, Copy)]
struct FeasibilityCheck<'a> {
    question: &'a Question,
    space: &'a Space,
}

pub fn explain(
    question: &Question,
    space: &Space,
    goal: &Goal,
    explore_works: bool,
) -> Result<Infeasible> {
    if let Some(violation) = &space.too_long {
        let remedy = format!(
            "Keep prompt and answer together within {} tokens.",
            grouped(
                question
                    .scenario
                    .max_context
                    .unwrap_or(question.model.max_context)
            )
        );
        return Ok(Infeasible {
            limit: format!("The context is the limit: {}.", violation.detail),
            remedy: Some(remedy),
            ..Infeasible::default()
        });
    }
    // Changes are looked for in spaces far too large to search without bounds.
    let mut bounded = question.clone();
    bounded.scenario.exhaustive = false;
    let question = &bounded;
    let feasibility = FeasibilityCheck { question, space };
    let within = budget_in_words(question, goal.budget);
    let runs_at_all = feasibility.allows(&without_targets(goal));
    let looser = runs_at_all.then(|| feasibility.loosened(goal)).flatten();
    let lighter = feasibility.most_load(goal);
    let headroom = question.scenario.headroom.unwrap_or(0.0);
    let mut limit = match (&looser, lighter, goal.demand) {
        (_, Some(most), Demand::Fixed(load)) => {
            let how = if runs_at_all || !question.traffic.classes.is_empty() {
                "within the targets"
            } else {
                "at all"
            };
            let included = if headroom > 0.0 {
                ", headroom included,"
            } else {
                ""
            };
            format!(
                "No deployment{within} carries {}{included} {how}; the most within the targets is {}.",
                in_words(load),
                in_words(most)
            )
        }
        (Some(looser), ..) => missed_targets(&goal.targets, looser, &within),
        _ => match &space.refusals.nearest_misfit {
            Some((_, misfit)) if space.candidates(goal.budget) == 0 => {
                format!(
                    "Memory is the limit{within}. Even in the best layout searched, {}.",
                    misfit.detail
                )
            }
            _ if space.candidates(goal.budget) == 0 => {
                format!("No deployment of this kind fits{within}.")
            }
            _ => format!("No deployment{within} carries the load."),
        },
    };
    if let Some(rule) = space.refusals.rules_out(Role::Aggregated) {
        limit += &format!(" Aggregated serving is ruled out: {}.", rule.detail);
    }
    let mut remedies = Vec::new();
    if explore_works {
        limit += " That leaves out the layouts that too few measured runs back.";
        remedies.push(Remedy {
            words: "give --explore to search those too".into(),
            keys: vec![("explore", "true".into())],
        });
    }
    remedies.extend(feasibility.offload(goal));
    if (!runs_at_all || lighter.is_some()) && goal.budget < limits::GPUS {
        let space = &Space::new(question, limits::GPUS)?;
        remedies.extend(FeasibilityCheck { question, space }.more_gpus(goal, runs_at_all));
    }
    remedies.extend(looser.map(|looser| raise(&goal.targets, &looser)));
    remedies.extend(lighter.and_then(|load| lower(load, headroom)));
    Ok(Infeasible::with_changes(limit, remedies))
}

impl Infeasible {
    pub(super) fn with_changes(limit: String, changes: Vec<Remedy>) -> Self {
        let choices = Vec::from_iter(changes.iter().map(|change| &*change.words)).join(", or ");
        let remedy = format!("The smallest change that works: {choices}.");
        Self {
            limit,
            remedy: (!changes.is_empty()).then_some(remedy),
            changes,
        }
    }
}

pub fn is_feasible(question: &Question, space: &Space, goal: &Goal) -> bool {
    FeasibilityCheck { question, space }.allows(goal)
}

/// To the demand that the headroom raises to no more than `most`.
fn lower(most: Load, headroom: f64) -> Option<Remedy> {
    let demand = amount(most) / (1.0 + headroom);
    let (key, value) = match most {
        Load::Concurrency(_) => ("concurrency", (demand >= 1.0).then(|| demand.floor())?),
        Load::Rate(_) => ("request_rate", RATES.value(RATES.index(demand))),
    };
    Some(Remedy {
        words: format!("lower `{key}` to {value}"),
        keys: vec![(key, value.to_string())],
    })
}

fn without_targets(goal: &Goal) -> Goal {
    let targets = Target::ALL
        .into_iter()
        .fold(goal.targets, |targets, target| target.set(targets, None));
    Goal { targets, ..*goal }
}

/// With a leading space, or nothing where there is no budget.
fn budget_in_words(question: &Question, budget: u32) -> String {
    let names = Vec::from_iter(question.gpus.iter().map(|gpu| gpu.name.to_uppercase()));
    let own = |gpu: &Arc<Gpu>| {
        format!(
            "{} {}",
            grouped(question.budget_of(gpu, budget)),
            gpu.title()
        )
    };
    match question.scenario.gpus {
        Some(_) if !question.scenario.gpus_by_type.is_empty() => {
            let others = question
                .prefill_gpus
                .iter()
                .filter(|gpu| !question.gpus.contains(gpu));
            format!(
                " on {}",
                Vec::from_iter(question.gpus.iter().chain(others).map(own)).join(" and ")
            )
        }
        Some(_) => format!(" on {} {}", grouped(budget), names.join(" or ")),
        None => String::new(),
    }
}

fn changed<'t>(
    asked: &'t Targets,
    looser: &'t Targets,
) -> impl Iterator<Item = (Target, Seconds, Seconds)> + 't {
    let each = Target::ALL
        .into_iter()
        .filter_map(|target| Some((target, target.of(asked)?, target.of(looser)?)));
    each.filter(|(_, asked, looser)| asked != looser)
}

fn missed_targets(asked: &Targets, looser: &Targets, within: &str) -> String {
    let misses = changed(asked, looser)
        .map(|(target, limit, _)| format!("the {} target of {}", target.name(), in_ms(limit)));
    let reached = changed(asked, looser)
        .map(|(target, _, best)| format!("a {} of {}", statistic(target, asked), in_ms(best)));
    let surely = asked.confidence.map_or_else(String::new, |confidence| {
        format!(" with {} confidence", percent(confidence))
    });
    format!(
        "No deployment{within} meets {}{surely}; the best that can be reached is {}.",
        Vec::from_iter(misses).join(" and "),
        Vec::from_iter(reached).join(" with ")
    )
}

fn raise(asked: &Targets, looser: &Targets) -> Remedy {
    let keys = changed(asked, looser)
        .map(|(target, _, best)| (target.key(), in_ms(best).replace([',', ' '], "")));
    let keys = Vec::from_iter(keys);
    let each = keys
        .iter()
        .map(|(key, value)| format!("`{key}` to {value}"));
    let words = format!("raise {}", Vec::from_iter(each).join(" and "));
    Remedy { words, keys }
}

impl FeasibilityCheck<'_> {
    fn allows(&self, goal: &Goal) -> bool {
        self.best(Goal {
            first_feasible: true,
            ..*goal
        })
        .is_some()
    }

    fn best(&self, goal: Goal) -> Option<Solution<'_>> {
        Search::new(self.question, self.space, goal)
            .best(1, Filter::ALTERNATIVE)
            .pop()
    }

    /// A screened search may pass over a deployment that only just works, so a change is moved
    /// along `changes` until the search itself finds something.
    fn confirmed(&self, changes: impl Iterator<Item = Goal>) -> Option<Goal> {
        const TRIES: usize = 8;
        changes.take(TRIES).find(|goal| {
            let search = Search::new(self.question, self.space, *goal);
            !search.evaluator.needs_simulation() || !search.best(1, Filter::ALL).is_empty()
        })
    }

    /// The targets with the one loosened that needs it least, or with several where one is not enough.
    fn loosened(&self, goal: &Goal) -> Option<Targets> {
        let asked = || {
            Target::ALL
                .into_iter()
                .filter_map(|target| Some((target, target.of(&goal.targets)?)))
        };
        let alone = asked().filter_map(|(target, limit)| {
            let targets = self.tightest(goal, target, limit)?;
            Some((target.of(&targets)? / limit, targets))
        });
        let least = alone
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, targets)| targets);
        let in_turn = || {
            asked().try_fold(without_targets(goal).targets, |targets, (target, limit)| {
                let kept = Goal {
                    targets: target.set(targets, Some(limit)),
                    ..*goal
                };
                if self.allows(&kept) {
                    Some(kept.targets)
                } else {
                    self.tightest(&kept, target, limit)
                }
            })
        };
        least
            .or_else(in_turn)
            .filter(|looser| *looser != goal.targets)
    }

    /// The goal's targets with this one at the least value above `limit` that can be met.
    fn tightest(&self, goal: &Goal, target: Target, limit: Seconds) -> Option<Targets> {
        let at = |index| Goal {
            targets: target.set(goal.targets, Some(Seconds::from_ms(LATENCIES.value(index)))),
            ..*goal
        };
        self.allows(&at(LATENCIES.last_index)).then_some(())?;
        let first = LATENCIES.index(limit.ms()) + 1;
        let bisection = Bisection::new(first + 32, 64);
        let (index, ()) = bisection.lowest(first..=LATENCIES.last_index, |index| {
            self.allows(&at(index)).then_some(())
        })?;
        self.confirmed((0..).map(|miss| at(index + (1 << miss) - 1)))
            .map(|goal| goal.targets)
    }

    /// Host memory for cache, where the question leaves it out.
    fn offload(&self, goal: &Goal) -> Option<Remedy> {
        let mut question = self.question.clone();
        let is_open = question.scenario.offload_gib.is_empty();
        (is_open && question.traffic.has_many_prefixes()).then_some(())?;
        let each = question.gpus.iter().map(|gpu| usual_offload_gib(gpu));
        let gib = each.reduce(f64::min)?;
        question.scenario.offload_gib = vec![gib];
        let search = Search::new(&question, self.space, *goal);
        (!search.best(1, Filter::ALL).is_empty()).then(|| Remedy {
            words: format!("offload with `offload_gib` {gib}"),
            keys: vec![("offload_gib", gib.to_string())],
        })
    }

    /// The most that can be carried in place of a pinned load.
    fn most_load(&self, goal: &Goal) -> Option<Load> {
        let (top, load): (u32, fn(u32) -> Load) = match goal.demand {
            Demand::Fixed(Load::Concurrency(users)) => (users - 1, Load::Concurrency),
            Demand::Fixed(pinned) => (RATES.index(amount(pinned)).checked_sub(1)?, rate),
            _ => return None,
        };
        let at = |index| Goal {
            demand: Demand::Fixed(load(index)),
            ..*goal
        };
        let carries = |index| self.allows(&at(index)).then_some(());
        let index = if goal.is_open() {
            let most = self.best(Goal {
                demand: Demand::MaxRate,
                by_cost: false,
                ..*goal
            })?;
            let most = RATES.index(amount(most.load)).min(top);
            // That search spends the spares' GPUs too.
            let bisection = Bisection::new(most, 32);
            match goal.spares {
                0 => most,
                _ => bisection.highest(0..=most, carries)?.0,
            }
        } else {
            let bisection = Bisection::new(1, 1);
            bisection.highest(1..=top, carries)?.0
        };
        match self
            .confirmed(
                (0..)
                    .map_while(|miss| index.checked_sub(1 << miss))
                    .map(|below| at(below + 1)),
            )?
            .demand
        {
            Demand::Fixed(load) => Some(load),
            _ => None,
        }
    }

    fn fewest_gpus(&self, goal: &Goal) -> Option<Goal> {
        let at = |budget| Goal { budget, ..*goal };
        let is_one_budget = self.question.scenario.gpus_by_type.is_empty();
        let budget = if is_one_budget && matches!(goal.demand, Demand::Fixed(_)) {
            let smallest = self.best(Goal {
                by_cost: false,
                ..at(limits::GPUS)
            })?;
            (goal.billed_gpus(&smallest.candidate, smallest.counts) as u32).max(goal.budget + 1)
        } else {
            let bisection = Bisection::new(2 * goal.budget, goal.budget);
            let enough = |budget| self.allows(&at(budget)).then_some(());
            bisection.lowest(goal.budget + 1..=limits::GPUS, enough)?.0
        };
        self.confirmed((0..).map(|miss| at(budget + (1 << miss) - 1)))
    }

    /// Where no number of GPUs meets the targets and none runs the model now, they are loosened too.
    fn more_gpus(&self, goal: &Goal, runs_at_all: bool) -> Option<Remedy> {
        let more = |goal: &Goal| {
            let gpus = self.question.scenario.spell_budget(goal.budget);
            Remedy {
                words: format!("use {gpus} GPUs"),
                keys: vec![("gpus", gpus)],
            }
        };
        if let Some(enough) = self.fewest_gpus(goal) {
            return Some(more(&enough));
        }
        let budget = self
            .fewest_gpus(&without_targets(goal))
            .filter(|_| !runs_at_all)?
            .budget;
        let enough = Goal { budget, ..*goal };
        let (more, looser) = (
            more(&enough),
            raise(&goal.targets, &self.loosened(&enough)?),
        );
        Some(Remedy {
            words: format!("{} and {}", more.words, looser.words),
            keys: [more.keys, looser.keys].concat(),
        })
    }
}
