//! Argument parsing, and all I/O but the loaders'.

#[cfg(feature = "fitting")]
mod calibrate;
mod context;
#[cfg(feature = "fitting")]
pub mod embedded;
mod findings;
#[cfg(feature = "fitting")]
mod fit;
mod flags;
mod fleet;
mod gpus;
mod models;
mod out_file;
mod questions;
mod review;
mod runs;
mod save;
mod shell;
mod tables;
mod validate;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

pub use context::Context;

use crate::error::{Error, Result};
use crate::files;
use crate::report::Format;
use crate::scenario::Task;

const HELP: &str = "\
Examples:
  inferplan recommend --model Qwen/Qwen3.5-27B --gpu h100 --gpus 8 \\
    --input-tokens 4000 --output-tokens 1000 --ttft 1s --tpot 30ms
  inferplan models

Exit status: 0 an answer, 2 bad input, 3 nothing is feasible or a --check fails, 1 anything else.";

#[derive(Parser)]
#[command(version, about, after_help = HELP, max_term_width = crate::text::WIDTH)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// table, json or csv [default: table]
    #[arg(long, global = true)]
    format: Option<Format>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Find the best deployments within a budget of GPUs
    #[command(after_help = questions::RECOMMEND_HELP)]
    Recommend(questions::Arguments<{ Task::Recommend as usize }>),
    /// Predict one deployment, with time by operator and memory by part
    #[command(after_help = questions::ESTIMATE_HELP)]
    Estimate(questions::EstimateArguments),
    /// Find the winner of every cell of a what-if grid
    #[command(after_help = questions::SWEEP_HELP)]
    Sweep(questions::Arguments<{ Task::Sweep as usize }>),
    /// Find the cheapest fleets that carry a demand
    #[command(after_help = questions::PLAN_HELP)]
    Plan(questions::Arguments<{ Task::Plan as usize }>),
    Fleet(fleet::Arguments),
    Review(review::Arguments),
    Validate(validate::Arguments),
    #[cfg(feature = "fitting")]
    Calibrate(calibrate::Arguments),
    #[cfg(feature = "fitting")]
    Fit(fit::Arguments),
    Models(models::Arguments),
    Gpus(gpus::Arguments),
    Tables(tables::Arguments),
    /// Print a completion script for a shell
    #[command(after_help = shell::COMPLETIONS_HELP)]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print the JSON Schema of scenario files
    #[command(after_help = shell::SCHEMA_HELP)]
    Schema,
}

#[derive(Clone, Copy)]
enum Status {
    Answered = 0,
    Failed = 1,
    BadInput = 2,
    Infeasible = 3,
    Interrupted = 130,
}

pub fn run_command_line() -> ExitCode {
    ExitCode::from(run_arguments(std::env::args_os().collect()))
}

/// Takes over the process, and returns its exit status. The first argument is the program's name.
pub fn run_arguments(arguments: Vec<OsString>) -> u8 {
    let line = CommandLine::parse_from(arguments);
    let context = Context::new(line.format.unwrap_or(Format::Table));
    let status = match std::panic::catch_unwind(|| run(line, &context)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            context.tell("error: ", &error);
            match error {
                Error::BadInput(_) => Status::BadInput,
                Error::Failed(_) => Status::Failed,
            }
        }
        Err(_) => Status::Failed,
    };
    status as u8
}

fn run(line: CommandLine, context: &Context) -> Result<Status> {
    finish_writes_on_interrupt();
    let text = match (line.command, line.format) {
        (Command::Recommend(given), _) => return questions::run(given, false, context),
        (Command::Estimate(given), _) => return questions::run(given.rest, given.check, context),
        (Command::Sweep(given), _) => return questions::run(given, false, context),
        (Command::Plan(given), _) => return questions::run(given, false, context),
        (Command::Fleet(given), _) => return fleet::run(given, context),
        (Command::Review(given), _) => return review::run(given, context),
        (Command::Validate(given), _) => validate::run(given, context)?,
        #[cfg(feature = "fitting")]
        (Command::Calibrate(given), _) => calibrate::run(given, context)?,
        #[cfg(feature = "fitting")]
        (Command::Fit(given), _) => fit::run(given, context)?,
        (Command::Models(given), _) => models::run(given, context)?,
        (Command::Gpus(given), _) => gpus::run(given, context)?,
        (Command::Tables(given), _) => tables::run(given, context)?,
        (Command::Completions { shell }, None) => shell::completions(shell)?,
        (Command::Schema, None | Some(Format::Json)) => shell::schema(),
        (Command::Completions { .. } | Command::Schema, Some(format)) => {
            return Err(Error::input(format!(
                "--format: this command cannot print {format}"
            )));
        }
    };
    context.print(&text)?;
    Ok(Status::Answered)
}

fn finish_writes_on_interrupt() {
    // Without the handler, Ctrl-C can leave a temporary file, but still no half-written one.
    let _ = ctrlc::set_handler(|| {
        let _writes = files::hold_writes();
        std::process::exit(Status::Interrupted as i32)
    });
}
