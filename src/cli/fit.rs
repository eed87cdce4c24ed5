//! The `fit` command.

use std::path::PathBuf;

use super::flags::CalibrateFlags;
use super::out_file::{Contents, OutFile};
use super::{Context, runs};
use crate::accuracy::{Compared, CrossValidation, ParameterFile, Refit, Run, summary};
use crate::cost::{FittedOn, Parameters};
use crate::error::Result;
use crate::files;
use crate::report::{Format, render_rows};
use crate::resolve::Library;
use crate::scenario::{Row, refuse_if, row};
use crate::text;

const HELP: &str = "\
For those who maintain inferplan. To learn from your own runs, use `calibrate`.

Examples:
  inferplan fit more-runs.csv --parameters data/parameters.toml --write
  inferplan fit --quick --left-out predictions.csv
  inferplan fit speculative.csv --set speculative";

/// Fit the built-in parameters to measured runs, and cross-validate them
#[derive(clap::Args)]
#[command(after_help = HELP, group = clap::ArgGroup::new("outputs").args(["write", "left_out"]).multiple(true))]
pub struct Arguments {
    /// Runs as CSV, to fit on beside the shipped ones
    #[arg(value_name = "RUNS", required_if_eq_any = [("set", "disaggregated"), ("set", "speculative")])]
    runs: Vec<PathBuf>,
    /// The parameters to fit [default: the built-in ones]
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,
    /// Write the values back, and after a full fit the error ranges to ranges.toml beside them
    #[arg(long, requires = "parameters")]
    write: bool,
    /// Fit only the parameters with this `fitted_on`, and only to the RUNS given, if any are
    #[arg(long, value_enum)]
    set: Option<Set>,
    /// Stop after fewer rounds, and neither leave out whole models nor try calibrations
    #[arg(long)]
    quick: bool,
    /// Write the predictions of left-out runs, as `validate --format csv` would
    #[arg(long, value_name = "FILE")]
    left_out: Option<PathBuf>,
    /// Replace the --left-out file or ranges.toml even if it holds something else
    #[arg(long, requires = "outputs")]
    force: bool,
    #[command(flatten)]
    flags: CalibrateFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Set {
    Shipped,
    Disaggregated,
    Speculative,
}

/// Returns what goes to standard output.
pub fn run(arguments: Arguments, context: &Context) -> Result<String> {
    let (defaults, library) = (arguments.flags.scenario()?, Library::default());
    let mut predictions_file = None;
    if let Some(path) = &arguments.left_out {
        let inputs = arguments.runs.iter().chain(&arguments.parameters);
        runs::check_not_an_input("--left-out", path, inputs.chain(&arguments.flags.file))?;
        predictions_file = Some(OutFile::new(path, Contents::Predictions, arguments.force)?);
    }
    let rewritten = arguments.parameters.as_ref().filter(|_| arguments.write);
    let ranges_path = rewritten.map(|path| path.with_file_name("ranges.toml"));
    let open_ranges = |path| OutFile::new(path, Contents::Ranges, arguments.force);
    let ranges_file = ranges_path.as_deref().map(open_ranges).transpose()?;
    let file = arguments.parameters.as_deref().map(ParameterFile::read);
    let file = file.transpose()?;
    let present = match &file {
        Some(file) => file.parameters.clone(),
        None => Parameters::built_in()?,
    };
    let sets = [
        FittedOn::ShippedRuns,
        FittedOn::DisaggregatedRuns,
        FittedOn::SpeculativeRuns,
    ];
    let sets = arguments
        .set
        .map_or(&sets[..], |set| &sets[set as usize..][..1]);
    let mut runs = runs::read(&arguments.runs, &defaults, &library, context)?;
    if arguments.set.is_none() && !arguments.runs.is_empty() {
        let mut shipped = Run::shipped()?;
        shipped.retain(|own| runs.iter().all(|given| given.label != own.label));
        runs.extend(shipped);
    }
    let cases = runs::usable(&runs, &defaults, &library, context)?;
    let refit = runs::while_spinning("fitting", context, || {
        Refit::new(&cases, &present, sets, arguments.quick)
    })?;
    let cross = runs::while_spinning("cross-validating", context, || {
        refit.cross_validate(arguments.quick)
    })?;
    let fitted = refit.parameters();

    if let Some(file) = &predictions_file {
        write_left_out(file, &cross)?;
    }
    if let (Some(path), Some(file)) = (rewritten, &file) {
        files::write_atomically(path, file.with_values(&fitted).as_bytes())?;
    }
    let ranges = (cross.ranges.as_ref()).filter(|_| sets.contains(&FittedOn::ShippedRuns));
    if let Some((file, ranges)) = ranges_file.zip(ranges) {
        file.write(ranges.to_toml()?.as_bytes())?;
    }
    let rows = parameter_rows(&present, &fitted, refit.fitted());
    let on_fitted = refit.on_fitted_runs()?;
    let leaving_out = format!("Leaving out each of {} groups in turn", cross.folds);
    const SIZED_HERE: &str =
        "These errors size their own ranges, so the share in range is no test.";
    let leaving_out_models = format!("Leaving out each model in turn. {SIZED_HERE}");
    let calibrating = format!(
        "Others of a left-out group, after calibrating on three of its runs drawn at random. \
         {SIZED_HERE}"
    );
    let parts = [
        ("fitted", "On the runs that were fitted", &on_fitted),
        ("left_out", leaving_out.as_str(), &cross.left_out),
        (
            "model_left_out",
            leaving_out_models.as_str(),
            &cross.model_left_out,
        ),
        ("calibrated", calibrating.as_str(), &cross.calibrated),
    ];
    let parts = parts.into_iter().filter(|(.., runs)| !runs.is_empty());
    let parts = parts.map(|(key, title, runs)| (key, title, Vec::from_iter(runs)));
    if context.format != Format::Table {
        let extra = parts.map(|(key, _, runs)| (key.to_owned(), summary::as_json(&runs)));
        return render_rows(&rows, extra.collect(), context.format);
    }
    let sections = parts.map(|(_, title, runs)| {
        let [by_model, by_kind] =
            [summary::BY_MODEL, summary::BY_KIND].map(|facet| summary::by_facet(&runs, facet));
        format!(
            "\n{}\n{}\n{by_model}\n{by_kind}",
            text::prose(title),
            summary::overall(&runs)
        )
    });
    Ok(render_rows(&rows, Row::new(), Format::Table)? + &String::from_iter(sections))
}

fn write_left_out(file: &OutFile, cross: &CrossValidation) -> Result<()> {
    refuse_if(
        cross.folds == 0,
        "--left-out: the runs are all of one group, so none can be left out",
    )?;
    let rows = Vec::from_iter(cross.left_out.iter().map(Compared::row));
    file.write(render_rows(&rows, Row::new(), Format::Csv)?.as_bytes())
}

fn parameter_rows(
    present: &Parameters,
    fitted: &Parameters,
    places: impl Iterator<Item = usize>,
) -> Vec<Row> {
    let row = |place: usize| {
        let (was, now) = (&present.all[place], &fitted.all[place]);
        row! {
            "parameter": now.name,
            "engine": now.engine,
            "since": now.since.as_ref().map(|release| release.version.to_string()),
            "for": now.condition.as_ref().map(|_| files::excerpt(&now.meaning)),
            "prior": now.prior,
            "was": was.value,
            "fitted": now.value,
        }
    };
    places.map(row).collect()
}
