//! The `calibrate` command.

use std::path::PathBuf;

use super::flags::CalibrateFlags;
use super::out_file::{Contents, OutFile};
use super::{Context, runs};
use crate::accuracy::calibrate;
use crate::error::Result;
use crate::report::{Format, render_rows};
use crate::resolve::Library;
use crate::scenario::row;
use crate::text;

const HELP: &str = "\
Flags and --scenario fill what a run leaves blank: a benchmark tool's results need the deployment.

Examples:
  inferplan calibrate runs.csv --out calibration.toml
  inferplan calibrate c4.json c32.json c128.json --out calibration.toml \\
    --model llama-3.3-70b --gpu h200 --engine vllm --weights fp8 --tp 4";

/// Learn a correction from your own runs, for --calibration
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Arguments {
    /// Runs as CSV, or results of `vllm bench serve`, `sglang.bench_serving` or aiperf
    #[arg(value_name = "RUNS", required = true)]
    runs: Vec<PathBuf>,
    /// Where to write the calibration
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file even if it is not a calibration
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: CalibrateFlags,
}

/// Returns what goes to standard output.
pub fn run(arguments: Arguments, context: &Context) -> Result<String> {
    let (defaults, library) = (arguments.flags.scenario()?, Library::default());
    let inputs = arguments.runs.iter().chain(&arguments.flags.file);
    runs::check_not_an_input("--out", &arguments.out, inputs)?;
    let file = OutFile::new(&arguments.out, Contents::Calibration, arguments.force)?;
    let runs = runs::read(&arguments.runs, &defaults, &library, context)?;
    let cases = runs::usable(&runs, &defaults, &library, context)?;
    let calibrated = runs::while_spinning("calibrating", || calibrate(&cases))?;
    let after = calibrated.groups.iter().flat_map(|group| &group.after);
    runs::warn_of_mismatches(after, context);
    for group in &calibrated.groups {
        group.check_plausible()?;
        if let Some(warning) = group.unexplained() {
            context.warn(warning);
        }
    }
    file.write(calibrated.calibration.to_toml()?.as_bytes())?;
    let out = arguments.out.to_string_lossy();
    if context.format != Format::Table {
        let extra = row! {"calibration": out};
        return render_rows(&calibrated.rows(), extra, context.format);
    }
    let written = text::prose(&format!(
        "Wrote {out}; give it to any command as --calibration."
    ));
    Ok(format!("{}\n{written}", calibrated.render()))
}
