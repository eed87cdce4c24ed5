//! The searches of one question, and the further ones that find alternatives to its winner.

use super::{Infeasible, classes, infeasible};
use crate::deployment::{Layout, Serving};
use crate::error::Result;
use crate::model::Model;
use crate::resolve::Question;
use crate::scenario::Scenario;
use crate::search::{Demand, Evaluator, Family, Filter, Goal, Search, Solution, Space, amount};
use crate::serving::Traffic;

pub const CONFIDENT: f64 = 0.9;
const DRAFT_TOKENS: &[u32] = &[1, 2, 3];

/// Makes a row of the answer. A solution cannot outlive the space that it was found in.
pub type MakeRow<'m, Row> = &'m (dyn Fn(&Evaluator, &Solution) -> Result<Row> + Sync);

/// One search, or one for each of several listed rates, the highest first.
pub struct Ranking<'a> {
    space: &'a Space,
    searches: Vec<Search<'a>>,
    floor: f64,
}

/// A question with `explore`, and the workers that it adds.
pub struct Unbacked {
    question: Question,
    space: Space,
}

impl<'a> Ranking<'a> {
    pub fn new(question: &'a Question, space: &'a Space, goals: &[Goal]) -> Self {
        Self::against(question, space, goals, None)
    }

    /// One that is asked only for a [`Self::challenger`] to the winner of another.
    fn against(
        question: &'a Question,
        space: &'a Space,
        goals: &[Goal],
        winner: Option<&Solution>,
    ) -> Self {
        let to_beat = winner.filter(|_| goals.len() == 1);
        let floor = to_beat.map_or(f64::NEG_INFINITY, Solution::score);
        let search = |goal: &Goal| Search::above(question, space, *goal, floor);
        Self {
            space,
            searches: goals.iter().map(search).collect(),
            floor,
        }
    }

    /// That of the lightest demand.
    pub fn last(&self) -> &Search<'a> {
        &self.searches[self.searches.len() - 1]
    }

    pub fn evaluator(&self) -> &Evaluator<'a> {
        &self.last().evaluator
    }

    /// A score that is positive, and comparable across listed rates.
    pub fn comparable_score(&self, found: &Solution) -> f64 {
        let goal = &self.evaluator().goal;
        match goal.demand {
            Demand::Fixed(_) if self.searches.len() > 1 && !goal.by_cost => amount(found.load),
            Demand::Fixed(_) => amount(found.load) / -found.score(),
            _ => found.score(),
        }
    }

    pub fn best(&self, top: usize, filter: Filter) -> Vec<Solution<'a>> {
        let searches = self.searches.iter();
        let mut all = Vec::from_iter(searches.flat_map(|search| search.best(top, filter)));
        all.sort_by(|a, b| {
            self.comparable_score(b)
                .total_cmp(&self.comparable_score(a))
        });
        let mut seen = std::collections::BTreeSet::new();
        all.retain(|found| seen.insert(found.candidate.family()));
        all.truncate(top);
        all
    }

    /// Each row of the list is its family's best, so a search is needed only if none is wanted.
    pub fn best_of(
        &self,
        list: &[Solution<'a>],
        family: &(dyn Fn(Family) -> bool + Sync),
    ) -> Option<Solution<'a>> {
        let listed = list.iter().find(|found| family(found.candidate.family()));
        let filter = Filter {
            family,
            checked_from: list.first().map_or(f64::NEG_INFINITY, Solution::score),
            ..Filter::ALTERNATIVE
        };
        listed.copied().or_else(|| self.best(1, filter).pop())
    }

    pub fn explain(&self, explore_works: bool) -> Result<Infeasible> {
        let Evaluator { question, goal } = self.evaluator();
        if !explore_works && let Some(why) = classes::explain_class(question, self.space, goal)? {
            return Ok(why);
        }
        infeasible::explain(question, self.space, goal, explore_works)
    }

    fn goals(&self) -> Vec<Goal> {
        Vec::from_iter(self.searches.iter().map(|search| search.evaluator.goal))
    }

    /// The best rows, and what `explore` adds. Checking the first row leaves a core free to build that.
    pub fn best_and_unbacked(&self, top: usize) -> Result<(Vec<Solution<'a>>, Option<Unbacked>)> {
        let unbacked = || {
            let mut question = self.evaluator().question.clone();
            question.scenario.explore = true;
            let space = self
                .space
                .unbacked(&question, self.evaluator().goal.budget)?;
            Ok(Unbacked { question, space })
        };
        let (list, unbacked) = rayon::join(
            || self.best(top, Filter::ALL),
            || self.space.omits_layouts().then(unbacked).transpose(),
        );
        unbacked.map(|unbacked| (list, unbacked))
    }

    /// The first row with `explore`, if it is not the winner.
    pub fn explored<Row>(
        &self,
        unbacked: Option<Unbacked>,
        winner: Option<&Solution>,
        row: MakeRow<Row>,
    ) -> Result<Option<Box<Row>>> {
        let Some(Unbacked { question, space }) = unbacked else {
            return Ok(None);
        };
        let wider = Ranking::against(&question, &space, &self.goals(), winner);
        let rival = wider.challenger(winner, &|family| !family.backed);
        // A pinned layout is in both spaces.
        let is_new =
            |rival: &Solution| winner.is_none_or(|winner| layouts(rival) != layouts(winner));
        wider.row(rival.filter(is_new), row)
    }

    /// The best of these families, if it beats the winner of another search. Only what could is tried.
    fn challenger(
        &self,
        winner: Option<&Solution>,
        family: &(dyn Fn(Family) -> bool + Sync),
    ) -> Option<Solution<'a>> {
        let filter = Filter {
            family,
            floor: self.floor,
            // With no winner, the answer promises that the full search finds one.
            is_alternative: winner.is_some() && self.evaluator().needs_simulation(),
            ..Filter::ALL
        };
        self.best(1, filter).pop().filter(|rival| {
            winner.is_none_or(|winner| {
                let order = self
                    .comparable_score(winner)
                    .total_cmp(&self.comparable_score(rival));
                order.then(rival.order(winner)).is_lt()
            })
        })
    }

    /// The first row with `confidence` at [`CONFIDENT`].
    pub fn confident<Row>(&self, row: MakeRow<Row>) -> Result<Option<Box<Row>>> {
        let (mut question, mut goals) = (self.evaluator().question.clone(), self.goals());
        question.scenario.targets.confidence = Some(CONFIDENT);
        for goal in &mut goals {
            goal.targets = question.scenario.targets;
        }
        let cautious = Ranking::new(&question, self.space, &goals);
        cautious.row(cautious.best(1, Filter::ALL).pop(), row)
    }

    /// The winner with speculation, if that is better and the question left it out. To stay cheap
    /// it keeps the winner's engine and layouts, unless those cannot speculate.
    pub fn speculative<Row>(
        &self,
        winner: &Solution,
        row: MakeRow<Row>,
    ) -> Result<Option<Box<Row>>> {
        let asked = self.evaluator().question;
        if !leaves_out_speculation(&asked.scenario, &asked.model, &asked.traffic) {
            return Ok(None);
        }
        let won = winner.candidate.deployment(winner.counts);
        let mut free = asked.clone();
        free.gpus.retain(|gpu| *gpu == won.pool.gpu);
        if let Some(gpu) = won.other_prefill_gpu() {
            free.prefill_gpus = vec![gpu.clone()];
        }
        free.traffic.accept_rate = Some(asked.model.typical_accept_rate());
        free.scenario.draft_tokens = DRAFT_TOKENS.into();
        free.scenario.weights = vec![won.weights];
        free.scenario.exhaustive = false;

        let mut alike = free.clone();
        alike
            .engines
            .retain(|engine| engine.name == won.engine.name);
        let keys = &mut alike.scenario;
        let degrees = |Layout { tp, dp, pp, ep }| [tp, dp, pp, ep].map(|degree| vec![degree]);
        [keys.tp, keys.dp, keys.pp, keys.ep] = degrees(won.pool.layout);
        match won.prefill {
            Some(prefill) => {
                [
                    keys.prefill_tp,
                    keys.prefill_dp,
                    keys.prefill_pp,
                    keys.prefill_ep,
                ] = degrees(prefill.layout)
            }
            None => keys.serving = vec![Serving::Aggregated],
        }
        let budget = self.evaluator().goal.budget;
        for question in [alike, free] {
            let space = Space::new(&question, budget).ok();
            if let Some(space) = space.filter(|space| space.candidates(budget) > 0) {
                let ranking = Ranking::against(&question, &space, &self.goals(), Some(winner));
                return ranking.row(ranking.challenger(Some(winner), &|_| true), row);
            }
        }
        Ok(None)
    }

    pub fn row<Row>(&self, found: Option<Solution>, row: MakeRow<Row>) -> Result<Option<Box<Row>>> {
        found
            .map(|found| row(self.evaluator(), &found).map(Box::new))
            .transpose()
    }
}

pub fn leaves_out_speculation(scenario: &Scenario, model: &Model, traffic: &Traffic) -> bool {
    let is_possible = !model.draft.is_empty() && traffic.mean_output() > 1.0;
    is_possible && traffic.accept_rate.is_none() && scenario.draft_tokens.is_empty()
}

fn layouts(found: &Solution) -> (Layout, Option<Layout>) {
    let prefill = found.candidate.prefill.map(|(worker, _)| worker.layout);
    (found.candidate.decode.layout, prefill)
}
