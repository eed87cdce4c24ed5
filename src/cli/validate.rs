//! The `validate` command.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::findings::Findings;
use super::flags::ValidateFlags;
use super::{Context, runs};
use crate::accuracy::{ParameterFile, Validation, summary};
use crate::error::Result;
use crate::resolve::Library;
use crate::scenario::{Scenario, row};
use crate::text;

const HELP: &str = "\
Flags and --scenario fill what a run leaves blank; --method and --seed apply to every run.

Examples:
  inferplan validate
  inferplan validate runs.csv --accept-rate 0.8 --format csv > predictions.csv
  inferplan validate result.json --model llama-3.1-8b --gpu h100 --engine vllm";

/// Put predictions beside measured runs
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Arguments {
    /// Runs as CSV, or a benchmark tool's results [default: the shipped runs]
    #[arg(value_name = "RUNS")]
    runs: Vec<PathBuf>,
    /// Parameters to try in place of the built-in ones, as in data/parameters.toml
    #[arg(long, value_name = "FILE", conflicts_with = "calibration")]
    parameters: Option<PathBuf>,
    #[command(flatten)]
    flags: ValidateFlags,
}

/// Returns what goes to standard output.
pub fn run(arguments: Arguments, context: &Context) -> Result<String> {
    let (defaults, parameters) = (arguments.flags.scenario()?, arguments.parameters.as_deref());
    findings(&arguments.runs, parameters, &defaults, context)?.render(context.format)
}

pub(super) fn findings(
    paths: &[PathBuf],
    parameters: Option<&Path>,
    defaults: &Scenario,
    context: &Context,
) -> Result<Findings> {
    let library = Library::default();
    let parameters = match parameters {
        Some(path) => Some(Arc::new(ParameterFile::read(path)?.parameters)),
        None => None,
    };
    let runs = runs::read(paths, defaults, &library, context)?;
    let validation = Validation::of(&runs, defaults, &library, parameters.as_ref());
    let compared = validation.compared();
    runs::warn_by_cause("not predicted: ", validation.refused(), context);
    runs::warn_of_mismatches(compared.iter().copied(), context);
    let mut lead = format!("Predicted {} of {} runs.", compared.len(), runs.len());
    if let Some(calibration) = &library.predictor(defaults)?.calibration {
        let deployments = compared.iter().map(|run| &run.estimate.deployment);
        let covered = deployments.filter_map(|deployment| calibration.parameters_for(deployment));
        lead += &format!(" The calibration speaks for {} of them.", covered.count());
    }
    if paths.is_empty() {
        lead += " These are the shipped runs, which the built-in parameters were fitted to; \
                 `inferplan fit` gives the error on runs left out.";
    }
    let summary = (!compared.is_empty()).then(|| format!("\n{}", summary::in_full(&compared)));
    Ok(Findings {
        text: text::prose(&lead) + &summary.unwrap_or_default(),
        rows: validation.rows(),
        extra: row! {"summary": summary::as_json(&compared)},
    })
}
