//! From a scenario to its answer, the same way for the command line and the library.

use crate::error::{Error, Result};
use crate::questions::{self, Infeasible, Recommendation};
use crate::report::Answer;
use crate::resolve::{Library, Question};
use crate::scenario::{Scenario, Task};

pub type Ask = fn(&Scenario, &Library, &dyn Listener) -> Result<Answer>;

/// Hears of a question's progress.
pub trait Listener: Sync {
    fn warn(&self, message: String);

    /// One more cell of a sweep is done.
    fn advance(&self) {}
}

pub fn recommend(
    scenario: &Scenario,
    library: &Library,
    listener: &dyn Listener,
) -> Result<Answer> {
    check(Task::Recommend, scenario, library, listener)?;
    let found = questions::recommend(&Question::resolve(scenario, library)?)?;
    Ok(Answer::Recommendation(Box::new(found)))
}

pub fn sweep(scenario: &Scenario, library: &Library, listener: &dyn Listener) -> Result<Answer> {
    check(Task::Sweep, scenario, library, listener)?;
    questions::sweep(scenario, library, &|| listener.advance()).map(Answer::Sweep)
}

pub fn plan(scenario: &Scenario, library: &Library, listener: &dyn Listener) -> Result<Answer> {
    check(Task::Plan, scenario, library, listener)?;
    questions::plan(scenario, library, &|| listener.advance()).map(Answer::Plan)
}

/// An illegal layout is bad input. A legal one that does not fit is an answer: nothing is feasible.
pub fn estimate(scenario: &Scenario, library: &Library, listener: &dyn Listener) -> Result<Answer> {
    check(Task::Estimate, scenario, library, listener)?;
    let question = Question::resolve(&with_defaults(scenario, listener)?, library)?;
    let (deployment, load) = question.pinned()?;
    let legal = deployment.check_legal(&question.traffic);
    legal.map_err(|broken| Error::input(broken.detail))?;
    check_budget(deployment.gpus(), scenario.gpus, listener)?;
    if let Err(broken) = deployment.check(&question.traffic) {
        let why = Infeasible {
            limit: format!("This deployment cannot run: {}.", broken.detail),
            remedy: Some("`inferplan recommend` searches for a deployment that fits.".into()),
        };
        let nothing = Recommendation {
            why: Some(why),
            ..Recommendation::default()
        };
        return Ok(Answer::Recommendation(Box::new(nothing)));
    }
    Ok(Answer::Estimate(Box::new(
        question.estimate(&deployment, load)?,
    )))
}

fn check(
    task: Task,
    scenario: &Scenario,
    library: &Library,
    listener: &dyn Listener,
) -> Result<()> {
    for warning in scenario.check_for(task, library)? {
        listener.warn(warning);
    }
    Ok(())
}

/// The two keys that neither the model nor the engine has a default for.
fn with_defaults(scenario: &Scenario, listener: &dyn Listener) -> Result<Scenario> {
    let mut scenario = scenario.clone();
    if scenario.engine.is_empty() {
        let first = crate::engine::Engine::built_in()?[0].name.clone();
        listener.warn(format!("no `engine` is given, so this is for {first}"));
        scenario.engine = vec![first];
    }
    if !scenario.gives_load() {
        listener
            .warn("no `concurrency` or `request_rate` is given, so this is for one user".into());
        scenario.concurrency = vec![1];
    }
    Ok(scenario)
}

fn check_budget(used: u32, budget: Option<u32>, listener: &dyn Listener) -> Result<()> {
    match budget {
        Some(budget) if used > budget => {
            return Err(Error::input(format!("the layout takes {used} GPUs, but `gpus` is {budget}")));
        }
        Some(budget) if used < budget => listener.warn(format!(
            "the layout uses {used} of the {budget} `gpus`; `tp`, `dp`, `pp` and `workers` set its size"
        )),
        _ => {}
    }
    Ok(())
}
