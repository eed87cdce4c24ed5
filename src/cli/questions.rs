//! The `recommend`, `estimate`, `sweep` and `plan` commands.

use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};

use super::flags::Flags;
use super::{Context, Status, save};
use crate::ask::ask;
use crate::error::Result;
use crate::report::Answer;
use crate::resolve::Library;
use crate::scenario::{Scenario, Task, refuse_if};

pub const RECOMMEND_HELP: &str = "\
One value pins a key, a comma list narrows it, and leaving it out searches it.

Examples:
  inferplan recommend --model Qwen/Qwen3.5-397B-A17B --gpu b200 --gpus 8 \\
    --engine sglang --input-tokens 4000 --output-tokens 1000 --ttft 2s --tpot 30ms
  inferplan recommend --model qwen3-32b --gpu h100 --gpus 4 --isl 2000 --osl 500 \\
    --tp 2,4 --weights fp8 --tpot 25ms --confidence 0.9 --format csv";

pub const ESTIMATE_HELP: &str = "\
Nothing is searched: a layout key left out is 1, weights are the checkpoint's, and the rest are
the engine's own.

Examples:
  inferplan estimate --model qwen3-32b --gpu h100 --engine vllm --tp 2 \\
    --input-tokens 2000 --output-tokens 500 --concurrency 32
  inferplan estimate --model qwen3-8b --gpu h200 --engine sglang --workers 2 \\
    --isl 1000 --osl 200 --request-rate 20 --format json
  inferplan estimate saved/ranked.csv --row 2 --concurrency 64
  inferplan estimate production.toml --tpot 30ms --check";

pub const SWEEP_HELP: &str = "\
Each cell holds what `recommend` gives for it.

Examples:
  inferplan sweep --model qwen3-32b --gpus 8 --engine sglang --isl 4000 --osl 1000 \\
    --vary gpu=h100,h200,b200 --vary tpot=20..40:10
  inferplan sweep --model qwen3-32b --gpu h100 --gpus 2 --engine vllm --isl 4000 --osl 1000 \\
    --tpot 30ms --vary gpu_bandwidth_gb_s=3350,4800";

pub const PLAN_HELP: &str = "\
Fleets are ranked by dollars an hour when prices are given, and otherwise by GPU count.

Examples:
  inferplan plan --model qwen3-8b --gpu h100,b200 --engine sglang --isl 1000 --osl 200 \\
    --request-rate 50 --ttft 1s --tpot 30ms --price h100=2.50,b200=5.50 --spare 1 --headroom 20%
  inferplan plan --model qwen3-8b --gpu h100 --engine vllm --isl 1000 --osl 200 --tpot 30ms \\
    --vary concurrency=100..800:x2";

#[derive(clap::Args)]
pub struct Arguments<const TASK: usize> {
    #[command(flatten)]
    flags: Flags<TASK>,
    /// Also write the scenario, rows, HTML report and launch files to this folder
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    save: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct EstimateArguments {
    /// Exit with status 3 if the deployment misses a target, is overloaded, or falls short of --confidence
    #[arg(long)]
    pub check: bool,
    #[command(flatten)]
    pub rest: Arguments<{ Task::Estimate as usize }>,
}

/// With `check`, a deployment that misses a target counts as infeasible.
pub fn run<const TASK: usize>(
    arguments: Arguments<TASK>,
    check: bool,
    context: &Context,
) -> Result<Status> {
    let (mut scenario, folder) = (arguments.flags.scenario()?, arguments.save);
    refuse_if(
        check && !scenario.gives_target(),
        "--check needs a target: `ttft`, `tpot` or `e2e`",
    )?;
    if let Some(folder) = &folder {
        save::check_folder(folder)?;
        // The saved scenario is read from another folder, and must give the same rows.
        scenario.place_paths(&save::current_folder()?)?;
    }
    let library = Library::default();
    let bar = progress_bar(scenario.cell_count(), "cells");
    let (mut warn, advance) = (|warning: String| context.warn(warning), || bar.inc(1));
    let answer = ask(Task::ALL[TASK], &scenario, &library, &mut warn, &advance);
    bar.finish_and_clear();
    let answer = answer?;
    deliver(&answer, &scenario, folder.as_deref(), context)?;
    let shortfall = answer.shortfall().filter(|_| check);
    if let Some(shortfall) = &shortfall {
        context.tell("check failed: ", format!("the deployment {shortfall}"));
    }
    let status = if answer.is_infeasible() || shortfall.is_some() {
        Status::Infeasible
    } else {
        Status::Answered
    };
    // The process is about to end, which frees the curves faster than dropping them would.
    std::mem::forget((library, answer));
    Ok(status)
}

/// Prints the answer, and saves it if there is a folder.
pub(super) fn deliver(
    answer: &Answer,
    scenario: &Scenario,
    folder: Option<&Path>,
    context: &Context,
) -> Result<()> {
    let text = answer.render(scenario, context.format, context.colour)?;
    // Neither a closed pipe nor a folder that cannot be written may lose the other copy.
    let saved = folder.map(|folder| save::write(folder, &answer.saved_files(scenario)?));
    context.print(&text)?;
    saved.transpose()?;
    if let Some(folder) = folder {
        context.tell("", format!("Saved in {}", folder.display()));
    }
    Ok(())
}

/// Draws only on a terminal, and only for several `things`.
pub(super) fn progress_bar(count: usize, things: &'static str) -> ProgressBar {
    match ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}, {eta} left") {
        Ok(style) if count > 1 => {
            (ProgressBar::new(count as u64).with_style(style)).with_message(things)
        }
        _ => ProgressBar::hidden(),
    }
}
