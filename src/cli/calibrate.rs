//! The `calibrate` command.

use std::path::{Path, PathBuf};

use super::findings::Findings;
use super::flags::CalibrateFlags;
use super::out_file::{Contents, OutFile};
use super::{Context, runs};
use crate::accuracy::calibrate;
use crate::error::Result;
use crate::resolve::Library;
use crate::scenario::{Scenario, row};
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
    let defaults = arguments.flags.scenario()?;
    let inputs = arguments.runs.iter().chain(&arguments.flags.file);
    let file = out_file(&arguments.out, arguments.force, inputs)?;
    findings(&arguments.runs, &defaults, &file, context)?.render(context.format)
}

pub(super) fn out_file<'a, 'b>(
    out: &'a Path,
    force: bool,
    inputs: impl Iterator<Item = &'b PathBuf>,
) -> Result<OutFile<'a>> {
    runs::check_not_an_input("--out", out, inputs)?;
    OutFile::new(out, Contents::Calibration, force)
}

/// Writes the calibration to `file`.
pub(super) fn findings(
    paths: &[PathBuf],
    defaults: &Scenario,
    file: &OutFile,
    context: &Context,
) -> Result<Findings> {
    let library = Library::default();
    let runs = runs::read(paths, defaults, &library, context)?;
    let cases = runs::usable(&runs, defaults, &library, context)?;
    let calibrated = runs::while_spinning("calibrating", context, || calibrate(&cases))?;
    let after = calibrated.groups.iter().flat_map(|group| &group.after);
    runs::warn_of_mismatches(after, context);
    for group in &calibrated.groups {
        group.check_plausible()?;
        if let Some(warning) = group.unexplained() {
            context.warn(warning);
        }
    }
    crate::cancel::checkpoint();
    file.write(calibrated.calibration.to_toml()?.as_bytes())?;
    let out = file.path.to_string_lossy();
    let written = text::prose(&format!(
        "Wrote {out}; give it to any command as --calibration."
    ));
    Ok(Findings {
        text: format!("{}\n{written}", calibrated.render()),
        rows: calibrated.rows(),
        extra: row! {"calibration": out},
    })
}
