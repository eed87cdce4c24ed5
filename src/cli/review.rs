//! The `review` command.

use std::path::{Path, PathBuf};

use super::flags::Flags;
use super::{Context, Status, save};
use crate::ask::ask_review;
use crate::error::Result;
use crate::report::{Answer, CALIBRATION_FILE};
use crate::resolve::Library;
use crate::review::Running;
use crate::scenario::{Scenario, Task};

const HELP: &str = "\
The command is parsed and never run, and its secrets are left out of every output. Flags that it
leaves out take the engine's own defaults. Without a target, today's TTFT and TPOT are held.

Examples:
  inferplan review --command 'vllm serve Qwen/Qwen3-32B -tp 4' --gpu h100 \\
    --input-tokens 2000 --output-tokens 500 --concurrency 64
  inferplan review --command serve.sh --gpu h200 --metrics before.prom,after.prom --interval 5m";

/// Find what to change in a deployment that is running
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Arguments {
    /// A worker's command line, or a file that holds it; repeat it for a prefill worker
    #[arg(long, value_name = "LINE", allow_hyphen_values = true)]
    command: Vec<String>,
    /// The YAML file that the command names, if it is not at that path here
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    config: Vec<String>,
    /// Two saved Prometheus scrapes of the server, for its traffic and latency
    #[arg(long, value_name = "BEFORE,AFTER")]
    metrics: Vec<String>,
    /// The time between the scrapes, such as 5m; a bare number is seconds
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    interval: Option<String>,
    /// Also write the rows, HTML report, edited commands and calibration to this folder
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    save: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags<{ Task::Review as usize }>,
}

pub fn run(arguments: Arguments, context: &Context) -> Result<Status> {
    let (mut scenario, mut running) = (arguments.flags.scenario()?, Running::new());
    let values = [
        &arguments.command[..],
        &arguments.config,
        &arguments.metrics,
        arguments.interval.as_slice(),
    ];
    for (key, values) in Running::KEYS.iter().zip(values) {
        values
            .iter()
            .try_for_each(|value| running.set(key, value))?;
    }
    if let Some(folder) = &arguments.save {
        save::check_folder(folder)?;
        scenario.place_paths(&save::current_folder()?)?;
    }
    let (answer, mut scenario) =
        ask_review(&running, &scenario, &Library::default(), &mut |warning| {
            context.warn(warning)
        })?;
    if let Some(folder) = &arguments.save {
        scenario = as_saved(&answer, &scenario, folder)?;
    }
    super::questions::deliver(&answer, &scenario, arguments.save.as_deref(), context)?;
    Ok(if answer.is_infeasible() {
        Status::Infeasible
    } else {
        Status::Answered
    })
}

/// With the calibration that a review saves, its rows can be estimated again.
pub(super) fn as_saved(answer: &Answer, scenario: &Scenario, folder: &Path) -> Result<Scenario> {
    let mut scenario = scenario.clone();
    if matches!(answer, Answer::Review(review) if review.calibration.is_some()) {
        scenario.calibration = Some(save::current_folder()?.join(folder).join(CALIBRATION_FILE));
    }
    Ok(scenario)
}
