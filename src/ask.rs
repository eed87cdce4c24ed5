//! From a scenario to its answer, the same way for the command line and the library.

use crate::error::{Error, Result};
use crate::fleet::{self, FleetFile};
use crate::questions::{self, Infeasible, Recommendation};
use crate::report::Answer;
use crate::resolve::{Library, Question};
use crate::review::{Running, review};
use crate::scenario::{Scenario, Task};

/// `warn` hears each warning before the search starts, and `advance` each finished cell of a sweep.
pub fn ask(
    task: Task,
    scenario: &Scenario,
    library: &Library,
    warn: &mut dyn FnMut(String),
    advance: &(dyn Fn() + Sync),
) -> Result<Answer> {
    for warning in scenario.check_for(task, library)? {
        warn(warning);
    }
    let answer = match task {
        Task::Recommend => {
            let found = questions::recommend(&Question::resolve(scenario, library)?)?;
            Ok(Answer::Recommendation(Box::new(found)))
        }
        Task::Estimate => estimate(scenario, library, warn),
        Task::Sweep => questions::sweep(scenario, library, advance).map(Answer::Sweep),
        Task::Plan => questions::plan(scenario, library, advance).map(Answer::Plan),
        Task::Validate | Task::Calibrate | Task::Review => {
            unreachable!("`{task}` takes more than a scenario")
        }
    }?;
    // With no row to describe it beside, a misread trace would pass for a hard one.
    if answer.is_infeasible() {
        for trace in scenario.traces_in_cells(library)? {
            let sentences = Vec::from_iter(trace.summary().into_iter().map(|(_, text)| text));
            let path = trace.source.path.display();
            warn(format!("{path} was read as: {}", sentences.join(" ")));
        }
    }
    Ok(answer)
}

/// Also returns the scenario that the answer is to, which has the traffic of any scrapes.
pub fn ask_review(
    running: &Running,
    scenario: &Scenario,
    library: &Library,
    warn: &mut dyn FnMut(String),
) -> Result<(Answer, Scenario)> {
    Ok(match review(running, scenario, library, warn)? {
        Ok(review) => {
            let scenario = review.scenario.clone();
            (Answer::Review(Box::new(review)), scenario)
        }
        Err(why) => (infeasible(why), scenario.clone()),
    })
}

/// `advance` hears of each service whose replicas have been found. The answer needs no scenario.
pub fn ask_fleet(
    file: &FleetFile,
    library: &Library,
    warn: &mut dyn FnMut(String),
    advance: &(dyn Fn() + Sync),
) -> Result<Answer> {
    let plan = fleet::plan(file, library, warn, advance)?;
    Ok(Answer::Fleet(Box::new(plan)))
}

fn infeasible(why: Infeasible) -> Answer {
    Answer::Recommendation(Box::new(Recommendation {
        why: Some(why),
        ..Recommendation::default()
    }))
}

/// An illegal layout is bad input. A legal one that does not fit is an answer: nothing is feasible.
fn estimate(
    scenario: &Scenario,
    library: &Library,
    warn: &mut dyn FnMut(String),
) -> Result<Answer> {
    let question = Question::resolve(&with_defaults(scenario, library, warn)?, library)?;
    let (deployment, load) = question.pinned()?;
    let legal = deployment.check_legal(&question.traffic);
    legal.map_err(|broken| Error::input(broken.detail))?;
    question.check_own_budgets(&deployment)?;
    check_budget(deployment.gpus(), scenario.gpus, warn)?;
    if let Err(broken) = deployment.check(&question.traffic) {
        let why = Infeasible {
            limit: format!("This deployment cannot run: {}.", broken.detail),
            remedy: Some("`inferplan recommend` searches for a deployment that fits.".into()),
            ..Infeasible::default()
        };
        return Ok(infeasible(why));
    }
    let mut estimate = question.estimate(&deployment, load)?;
    estimate.comparisons = questions::compare(&question, &estimate)?;
    Ok(Answer::Estimate(Box::new(estimate)))
}

/// The two keys that neither the model nor the engine has a default for.
fn with_defaults(
    scenario: &Scenario,
    library: &Library,
    warn: &mut dyn FnMut(String),
) -> Result<Scenario> {
    let mut scenario = scenario.clone();
    if scenario.engine.is_empty() {
        let first = crate::engine::Engine::built_in()?.swap_remove(0).name;
        let owner = scenario.engine_of_version(library)?;
        // A version that no engine knows has been warned of, and is not applied.
        scenario.engine_version = scenario.engine_version.filter(|_| owner.is_some());
        let engine = owner.unwrap_or(first);
        warn(format!("no `engine` is given, so this is for {engine}"));
        scenario.engine = vec![engine];
    }
    if !scenario.gives_load() {
        warn("no `concurrency` or `request_rate` is given, so this is for one user".into());
        scenario.concurrency = vec![1];
    }
    Ok(scenario)
}

fn check_budget(used: u32, budget: Option<u32>, warn: &mut dyn FnMut(String)) -> Result<()> {
    match budget {
        Some(budget) if used > budget => {
            return Err(Error::input(format!(
                "the layout takes {used} GPUs, but `gpus` is {budget}"
            )));
        }
        Some(budget) if used < budget => warn(format!(
            "the layout uses {used} of the {budget} `gpus`; `tp`, `dp`, `pp` and `workers` set its size"
        )),
        _ => {}
    }
    Ok(())
}
