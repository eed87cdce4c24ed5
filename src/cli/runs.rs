//! What the commands that read measured runs share.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::Context;
use crate::accuracy::{Case, Compared, Run, usable_cases};
use crate::error::{Error, Result};
use crate::limits;
use crate::resolve::Library;
use crate::scenario::{Scenario, keys};

/// The runs of these files, or the shipped ones. `defaults` fills what they leave blank.
pub fn read(
    paths: &[PathBuf],
    defaults: &Scenario,
    library: &Library,
    context: &Context,
) -> Result<Vec<Run>> {
    check_names(defaults, library, context)?;
    let mut runs = if paths.is_empty() {
        Run::shipped()?
    } else {
        Vec::new()
    };
    for path in paths {
        let found = Run::read_all(path)?;
        Run::check_complete(&found, defaults).map_err(|cause| cause.at(path.display()))?;
        runs.extend(found);
    }
    let always_win = [
        "method",
        "seed",
        "tables",
        "tables_as_given",
        "calibration",
        "length_floor",
    ];
    let idle = keys().filter(|key| {
        let is_given = key.is_set(defaults) && !always_win.contains(&key.name);
        is_given && runs.iter().all(|run| run.overrides(key.name))
    });
    let idle = Vec::from_iter(idle.map(|key| key.name));
    if !idle.is_empty() {
        context.warn(format!(
            "every run gives its own `{}`; flags and scenarios only fill blanks",
            idle.join("`, `")
        ));
    }
    Ok(runs)
}

/// A misspelled flag or a broken file is bad input, not a reason on every row.
fn check_names(defaults: &Scenario, library: &Library, context: &Context) -> Result<()> {
    if let Some(name) = &defaults.model {
        library.model_in(defaults, name)?;
    }
    for name in &defaults.gpu {
        library.gpu(name, &[])?;
    }
    for name in &defaults.engine {
        crate::engine::Engine::releases(name)?;
    }
    for warning in library.predictor(defaults)?.tables().warnings() {
        context.warn(warning);
    }
    Ok(())
}

/// The runs that can be learned from, with a warning for the others.
pub fn usable<'a>(
    runs: &'a [Run],
    defaults: &Scenario,
    library: &Library,
    context: &Context,
) -> Result<Vec<Case<'a>>> {
    if runs.len() > limits::FITTED_RUNS {
        return Err(Error::input(format!(
            "{} runs are more than the limit of {} for one fit",
            runs.len(),
            limits::FITTED_RUNS
        )));
    }
    let (cases, aside) = usable_cases(runs, defaults, library);
    if let ([], [(run, reason), ..]) = (cases.as_slice(), aside.as_slice()) {
        return Err(Error::input(format!(
            "no run can be used; {}: {reason}",
            run.label
        )));
    }
    warn_by_cause("left aside: ", aside, context);
    Ok(cases)
}

pub fn warn_of_mismatches<'a>(runs: impl Iterator<Item = &'a Compared<'a>>, context: &Context) {
    let warnings = runs.filter_map(|run| Some((run.run, run.warning()?)));
    warn_by_cause("", warnings, context);
}

/// One line for each of the first few causes.
pub fn warn_by_cause<'a>(
    lead: &str,
    troubles: impl IntoIterator<Item = (&'a Run, impl Display)>,
    context: &Context,
) {
    const MOST_SHOWN: usize = 10;
    let mut causes: Vec<(String, &Run, usize)> = Vec::new();
    let mut unshown = 0;
    for (run, cause) in troubles {
        let cause = cause.to_string();
        match causes.iter().position(|(known, ..)| *known == cause) {
            Some(known) => causes[known].2 += 1,
            None if causes.len() < MOST_SHOWN => causes.push((cause, run, 0)),
            None => unshown += 1,
        }
    }
    for (cause, run, more) in causes {
        match more {
            0 => context.warn(format!("{}: {lead}{cause}", run.label)),
            _ => context.warn(format!("{} and {more} more: {lead}{cause}", run.label)),
        }
    }
    if unshown > 0 {
        context.warn(format!(
            "{unshown} more for other causes; `validate --format csv` gives each"
        ));
    }
}

/// Shows on a terminal that work which may take many seconds goes on.
pub fn while_spinning<T>(doing: &'static str, context: &Context, work: impl FnOnce() -> T) -> T {
    if context.is_embedded() {
        return work();
    }
    let spinner = indicatif::ProgressBar::new_spinner().with_message(doing);
    spinner.enable_steady_tick(std::time::Duration::from_millis(200));
    let done = work();
    spinner.finish_and_clear();
    done
}

/// Refuses to write over a file of runs.
pub fn check_not_an_input<'a>(
    flag: &str,
    output: &Path,
    mut inputs: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let output = output.canonicalize().ok();
    match inputs.find(|input| output.is_some() && input.canonicalize().ok() == output) {
        Some(input) => Err(Error::in_file(input, "is also an input, and would be lost").at(flag)),
        None => Ok(()),
    }
}
