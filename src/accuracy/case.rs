//! A run with its names resolved, ready to predict.

use std::sync::Arc;

use rayon::iter::Either;
use rayon::prelude::*;

use super::metric::{Metric, Metrics};
use super::runs::{MAX_CONCURRENCY, Run};
use crate::cost::Parameters;
use crate::deployment::{Deployment, Layout};
use crate::error::{Error, Result};
use crate::predict::{Estimate, Predictor};
use crate::ranges::{Aspect, Group};
use crate::resolve::{Library, Question};
use crate::scenario::Scenario;
use crate::serving::{Conditions, Load, Method};

/// The column that names a run's all-to-all backend, and the engines' names for having none.
const ALL_TO_ALL: &str = "all_to_all";
const GATHERING: [&str; 4] = ["none", "naive", "allgather", "allgather_reducescatter"];

/// Predictions see `question`, `deployment` and `load`, and never the measurements of `run`.
pub struct Case<'a> {
    pub run: &'a Run,
    pub question: Question,
    pub deployment: Deployment,
    pub load: Load,
}

impl<'a> Case<'a> {
    /// `defaults` fills what the run leaves blank.
    pub fn resolve(run: &'a Run, defaults: &Scenario, library: &Library) -> Result<Self> {
        let mut question = Question::resolve(&run.scenario(defaults)?, library)?;
        question.traffic.is_measured_run = true;
        let (mut deployment, load) = question.pinned()?;
        take_engine_defaults(&mut deployment, run, &question.scenario);
        let mut case = Self {
            run,
            question,
            deployment,
            load,
        };
        if let Some(users) = run.number(MAX_CONCURRENCY).filter(|users| *users >= 1.0)
            && case.would_fill(users)?
        {
            case.load = Load::Concurrency(users as u32);
        }
        Ok(case)
    }

    /// Whether a client's limit on its users, and not its rate, is predicted to hold the load back.
    fn would_fill(&self, users: f64) -> Result<bool> {
        const NEARLY_FULL: f64 = 0.85;
        let Load::Rate(rate) = self.load else {
            return Ok(false);
        };
        let conditions = Conditions {
            method: Some(Method::Steady),
            ..self.conditions()
        };
        let outcome = self
            .question
            .predictor
            .outcome(&self.deployment, conditions)?;
        Ok(rate.0 * outcome.e2e.mean.0 >= NEARLY_FULL * users)
    }

    pub fn group(&self) -> Group {
        Group::of(&self.deployment)
    }

    /// The run's load curve: runs on one differ only in load, or little in prompt length.
    pub(super) fn curve(&self) -> (Layout, Option<Layout>, i32) {
        let doublings = self.question.traffic.mean_input().log2().round() as i32;
        let prefill = self.deployment.prefill.as_ref().map(|pool| pool.layout);
        (self.deployment.pool.layout, prefill, doublings)
    }

    /// What the run gives coverage of.
    pub(super) fn aspects(&self) -> impl Iterator<Item = Aspect<'_>> {
        Aspect::all(&self.deployment, &self.question.traffic, self.load)
    }

    pub fn conditions(&self) -> Conditions<'_> {
        self.question.conditions(self.load)
    }

    /// What these parameters alone predict, by the run's own method unless one is given.
    pub fn metrics(&self, parameters: &Arc<Parameters>, method: Option<Method>) -> Result<Metrics> {
        let mut conditions = self.conditions();
        conditions.method = method.or(conditions.method);
        let outcome = self
            .predictor(parameters)
            .outcome(&self.deployment, conditions)?;
        Ok(Metrics::of(&outcome, self.deployment.gpus()))
    }

    pub fn estimate(&self, parameters: &Arc<Parameters>) -> Result<Estimate> {
        self.predictor(parameters)
            .estimate(&self.deployment, self.conditions())
    }

    fn predictor(&self, parameters: &Arc<Parameters>) -> Predictor {
        Predictor {
            parameters: parameters.clone(),
            calibration: None,
            ..self.question.predictor.clone()
        }
    }
}

/// Where a run set nothing, its engine chose, and not the policy of our own launches.
fn take_engine_defaults(deployment: &mut Deployment, run: &Run, given: &Scenario) {
    let engine = deployment.engine.clone();
    if let (None, Some(state)) = (given.state_dtype, engine.types.default_state) {
        deployment.state_dtype = state;
    }
    let all_to_all = match run.text(ALL_TO_ALL) {
        Some(backend) => Some(
            !GATHERING
                .iter()
                .any(|name| name.eq_ignore_ascii_case(backend)),
        ),
        None if run.cells.contains_key(ALL_TO_ALL) && engine.parallelism.all_to_all_needs_flag => {
            Some(false)
        }
        None => None,
    };
    for pool in deployment.prefill.iter_mut().chain([&mut deployment.pool]) {
        pool.settings.all_to_all = all_to_all;
    }
}

/// The runs that a fit can learn from, and why each of the others is left aside.
pub fn usable_cases<'a>(
    runs: &'a [Run],
    defaults: &Scenario,
    library: &Library,
) -> (Vec<Case<'a>>, Vec<(&'a Run, Error)>) {
    runs.par_iter().partition_map(|run| {
        let checked = Case::resolve(run, defaults, library).and_then(|case| {
            if fitted_metrics(&case).is_empty() {
                return Err(Error::input("no mean or median latency was measured"));
            }
            case.metrics(&case.question.predictor.parameters, Some(Method::Steady))?;
            Ok(case)
        });
        checked.map_or_else(|reason| Either::Right((run, reason)), Either::Left)
    })
}

/// The measurements of a run that are fitted to: none that the others imply.
pub fn fitted_metrics(case: &Case) -> Vec<Metric> {
    let first = |metrics: &[Metric]| {
        let mut metrics = metrics.iter().copied();
        metrics.find(|metric| case.run.measured[*metric].is_some())
    };
    let (tpot, ttft) = (first(&Metric::TPOT[..2]), first(&Metric::TTFT[..2]));
    // Under open arrivals, throughput is just the offered rate.
    let is_closed = matches!(case.load, Load::Concurrency(_));
    let rate = first(&[Metric::TokensPerGpu, Metric::Tokens, Metric::Requests]);
    let whole = rate.filter(|_| is_closed).or(first(&Metric::E2E[..2]));
    let has_means = (tpot, ttft) == (Some(Metric::Tpot), Some(Metric::Ttft));
    let all = [tpot, ttft, whole.filter(|_| !has_means)];
    all.into_iter().flatten().collect()
}
