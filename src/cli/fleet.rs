//! The `fleet` command.

use std::path::PathBuf;

use super::questions::{deliver, progress_bar};
use super::{Context, Status, save};
use crate::ask::ask_fleet;
use crate::error::Result;
use crate::fleet::FleetFile;
use crate::resolve::Library;
use crate::scenario::Scenario;

const HELP: &str = "\
The file lists the GPUs that you own or can rent, and the services with their demand:

  growth = \"15%\"         # a month; optional

  [[gpu]]
  name = \"h100\"
  owned = 64
  price = 2.90           # on demand; without a price none is rented
  reserved_price = 1.90  # billed for every hour

  [[service]]            # takes the keys of a scenario
  name = \"chat\"
  model = \"Qwen/Qwen3.5-35B-A3B\"
  input_tokens = 2000
  output_tokens = 400
  ttft = \"1s\"
  tpot = \"30ms\"
  demand = \"chat.csv\"    # or request_rate, trace, or requests_per_day with a deadline

Examples:
  inferplan fleet configs/fleet.toml";

/// Place many services on owned and rented GPUs, hour by hour, at the least cost
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Arguments {
    /// The GPUs and the services
    #[arg(value_name = "FILE.toml", value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
    /// Also write the fleet file, rows, HTML report and launch files to this folder
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    save: Option<PathBuf>,
}

pub fn run(arguments: Arguments, context: &Context) -> Result<Status> {
    let mut file = FleetFile::read(&arguments.file)?;
    if let Some(folder) = &arguments.save {
        save::check_folder(folder)?;
        file.place_paths(&save::current_folder()?)?;
    }
    let bar = progress_bar(file.services.len(), "services");
    let mut warn = |warning: String| bar.suspend(|| context.warn(warning));
    let answer = ask_fleet(&file, &Library::default(), &mut warn, &|| bar.inc(1));
    bar.finish_and_clear();
    let answer = answer?;
    deliver(
        &answer,
        &Scenario::default(),
        arguments.save.as_deref(),
        context,
    )?;
    Ok(if answer.is_infeasible() {
        Status::Infeasible
    } else {
        Status::Answered
    })
}
