//! Weighs changes to a deployment by the throughput that they allow within the same targets.

use rayon::iter::Either;
use rayon::prelude::*;

use super::capacity::{Judge, tokens};
use super::proposals::{Proposal, may_cost_quality, topics};
use crate::command::{Command, Reading, edits, without_deployment};
use crate::error::Result;
use crate::predict::Estimate;
use crate::resolve::{Library, Question};
use crate::search::{Demand, Filter, Goal, Search, Space};
use crate::serving::{Load, Method};

/// A smaller gain is not worth a restart, and is within the noise of a simulation.
const LEAST_GAIN: f64 = 0.02;
/// A larger step must beat a smaller one by this share.
const CLEAR_LEAD: f64 = 0.01;
const NEVER_SEARCHED: &[&str] = &["accept_rate", "state_dtype", "offload_gib"];

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// In words.
    Single(String),
    Best,
    /// The best with today's number types, where the best of all has others.
    BestOfSameTypes,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub kind: Kind,
    /// At the most load that it carries within the targets.
    pub estimate: Estimate,
    /// The share by which its throughput is above the baseline's.
    pub gain: f64,
    pub may_cost_quality: bool,
    /// One for each pool, the one that decodes first.
    pub commands: Vec<Command>,
    /// The flags that differ from today's, for a single change.
    pub edits: Vec<String>,
    /// The keys that a single change sets.
    keys: Vec<(&'static str, String)>,
    /// How many times the first command is to be started.
    pub copies: u32,
}

pub struct Weigher<'a> {
    pub now: &'a Reading,
    pub judge: Judge,
    /// What gains are measured against.
    pub baseline: &'a Estimate,
    pub library: &'a Library,
}

impl Weigher<'_> {
    /// The best of each topic that gains, and the names of the others that could be tried.
    pub fn single_changes(&self) -> Result<(Vec<Change>, Vec<String>)> {
        let screen = match self.baseline.outcome.method {
            Method::Steady => self.judge,
            Method::Simulate => self.judge.screen(self.now, self.baseline),
        };
        let topics = topics(self.now)?;
        let tried = topics.par_iter().filter_map(|topic| {
            let proposals = topic.proposals.par_iter();
            let sound = proposals.filter_map(|proposal| Some((proposal, self.edited(proposal)?)));
            let sound: Vec<_> = sound.collect();
            (!sound.is_empty()).then(|| match self.best_of(sound, screen) {
                Some(change) => Either::Left(change),
                None => Either::Right(topic.name.clone()),
            })
        });
        Ok(tried.partition_map(|found| found))
    }

    /// The edited commands, if the release starts and serves them.
    fn edited(&self, proposal: &Proposal) -> Option<Reading> {
        let reading = self.now.with(&proposal.keys, self.library).ok()?;
        let broken = |reading: &Reading| {
            let (question, deployment) = (&reading.question, &reading.deployment);
            let checked = deployment.check(&question.traffic);
            (checked
                .and_then(|()| question.check_support(deployment))
                .err())
            .map(|broken| broken.detail)
        };
        // What today's deployment runs in spite of does not count against a change.
        let is_sound = broken(&reading).is_none_or(|detail| Some(detail) == broken(self.now));
        let admits_as_much = reading.deployment.max_context >= self.now.deployment.max_context;
        (is_sound && admits_as_much).then_some(reading)
    }

    fn best_of(&self, edited: Vec<(&Proposal, Reading)>, screen: Judge) -> Option<Change> {
        let load = self.baseline.load;
        let screened = edited.into_par_iter().map(|(proposal, reading)| {
            let found = screen.capacity(&reading, load);
            (
                found.as_ref().map_or(0.0, tokens),
                found.map_or(load, |found| found.load),
                proposal,
                reading,
            )
        });
        let screened = screened.collect::<Vec<_>>().into_iter();
        let (_, guess, proposal, reading) = screened.reduce(|best, next| {
            if next.0 > best.0 * (1.0 + CLEAR_LEAD) {
                next
            } else {
                best
            }
        })?;
        // Under open arrivals, one simulation shows that a change gains too little.
        if let Load::Rate(rate) = load
            && self.judge.is_met(self.baseline)
        {
            self.judge
                .at(&reading, Load::Rate(rate * (1.0 + LEAST_GAIN)))?;
        }
        let estimate = self.judge.capacity(&reading, guess)?;
        let pairs = self.now.commands.iter().zip(&reading.commands);
        let mut all_edits = Vec::new();
        for edit in pairs.flat_map(|(old, new)| edits(old, new)) {
            if !all_edits.contains(&edit) {
                all_edits.push(edit);
            }
        }
        let change = self.change(Kind::Single(proposal.words.clone()), reading, estimate);
        self.is_worthwhile(&change).then_some(Change {
            edits: all_edits,
            keys: proposal.keys.clone(),
            ..change
        })
    }

    /// Where today's deployment cannot meet the targets, any that does is worth showing.
    pub fn is_worthwhile(&self, change: &Change) -> bool {
        change.gain >= LEAST_GAIN || !self.judge.is_met(self.baseline)
    }

    fn change(&self, kind: Kind, reading: Reading, estimate: Estimate) -> Change {
        Change {
            kind,
            gain: tokens(&estimate) / tokens(self.baseline) - 1.0,
            may_cost_quality: may_cost_quality(&self.now.deployment, &reading.deployment),
            estimate,
            copies: reading.deployment.pool.workers / reading.replicas,
            commands: reading.commands,
            edits: Vec::new(),
            keys: Vec::new(),
        }
    }

    /// What `recommend` finds on as many GPUs. It keeps the keys that `kept` names. What no search
    /// tries unasked, it takes from the single changes that gain.
    pub fn best_deployment(
        &self,
        kind: Kind,
        kept: &[&str],
        singles: &[Change],
    ) -> Result<Option<Change>> {
        let (now, load) = (&self.now.question, self.baseline.load);
        let mut scenario = without_deployment(&now.scenario, kept);
        let used = self.now.deployment.gpus();
        let budget = *scenario.gpus.get_or_insert(used);
        // Each pool stays on its own type of GPU, within that type's part of the budget.
        if self.now.deployment.other_prefill_gpu().is_some() {
            scenario.prefill_gpu.clone_from(&now.scenario.prefill_gpu);
            if scenario.gpus_by_type.is_empty() {
                let part = |own: u32| (u64::from(budget) * u64::from(own) / u64::from(used)) as u32;
                let types = self.now.deployment.gpus_by_type().into_iter();
                let parts = types.map(|(gpu, own)| (gpu.source.clone(), part(own)));
                scenario.gpus_by_type = parts.collect();
            }
        }
        let singles = singles
            .iter()
            .filter(|single| kind == Kind::Best || !single.may_cost_quality);
        for (key, value) in singles.flat_map(|single| &single.keys) {
            if NEVER_SEARCHED.contains(key) {
                scenario.set(key, value)?;
            }
        }
        scenario.targets = self.judge.targets;
        (scenario.concurrency, scenario.request_rate) = Default::default();
        let mut question = Question::resolve(&scenario, self.library)?;
        question.predictor = now.predictor.clone();
        let demand = match load {
            Load::Concurrency(_) => Demand::MaxUsers,
            Load::Rate(_) => Demand::MaxRate,
        };
        let goal = Goal::new(&question, demand, false);
        // A deployment that runs in spite of the release's rules may leave no legal one.
        let Ok(space) = Space::new(&question, goal.budget) else {
            return Ok(None);
        };
        let Some(found) = Search::new(&question, &space, goal)
            .best(1, Filter::ALL)
            .pop()
        else {
            return Ok(None);
        };
        let reading = self
            .now
            .of_launch(&found.estimate(&question, found.load)?, self.library)?;
        let estimate = self.judge.at(&reading, found.load);
        let estimate = estimate.or_else(|| self.judge.capacity(&reading, found.load));
        Ok(estimate.map(|estimate| self.change(kind, reading, estimate)))
    }
}
