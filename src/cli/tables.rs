//! The `tables` command: coverage, `import` and `check`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Context;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::files;
use crate::hardware::Gpu;
use crate::report::{Format, Row, render_rows, text};
use crate::tables::check::{Check, GPU_PAIRS, Scores};
use crate::tables::{Import, Label, Operator, Pack, Table, Tables, Tally};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Clean CSV or Parquet kernel tables and build a pack of them
    #[command(after_help = "Example:\n  inferplan tables import my-tables/ --out mine.pack")]
    Import {
        /// Tables, packs, or folders of them
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
        /// The pack to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Keep one version of each table, for built-in GPUs only, as the built-in pack does
        #[arg(long)]
        lean: bool,
    },
    /// Show what was cleaned, and the error of each kind of lookup
    #[command(
        after_help = "Examples:\n  inferplan tables check --gpu h200 --engine sglang\n  inferplan tables check my-gemm.csv"
    )]
    Check {
        /// Tables to check in place of the built-in ones
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        selection: Selection,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// Only these GPUs
    #[arg(long, value_delimiter = ',')]
    gpu: Vec<String>,
    /// Only these engines
    #[arg(long, value_delimiter = ',')]
    engine: Vec<String>,
    /// Only these operators, such as gemm, experts or attention
    #[arg(long, value_delimiter = ',')]
    operator: Vec<Operator>,
    /// Your own tables: a file or a folder
    #[arg(long, value_name = "PATH")]
    tables: Vec<PathBuf>,
}

/// Returns what goes to standard output.
pub fn run(arguments: Arguments, context: &Context) -> Result<String> {
    match arguments.command {
        None => coverage(&arguments.selection, context),
        Some(Command::Import { paths, out, lean }) => import(&paths, &out, lean, context),
        Some(Command::Check {
            paths,
            mut selection,
        }) => {
            selection.tables.extend(paths);
            check(&selection, context)
        }
    }
}

impl Selection {
    fn open(&self, context: &Context) -> Result<Tables> {
        let tables = Tables::open(&self.tables)?;
        tables
            .warnings()
            .iter()
            .for_each(|warning| context.warn(warning));
        Ok(tables)
    }

    fn of<'a>(&self, pack: &'a Pack) -> Result<Vec<&'a Table>> {
        let gpus = self
            .gpu
            .iter()
            .map(|name| Gpu::load(name))
            .collect::<Result<Vec<_>>>()?;
        let engines = self
            .engine
            .iter()
            .map(|name| Ok(Engine::load(name)?.name.clone()))
            .collect::<Result<Vec<_>>>()?;
        let is_selected = |table: &&Table| {
            let Label {
                kind, gpu, engine, ..
            } = &table.label;
            (gpus.is_empty()
                || gpus
                    .iter()
                    .any(|known| known.answers_to(gpu) || known.like.as_ref() == Some(gpu)))
                && (engines.is_empty() || engines.contains(engine) || kind.operator.is_nccl())
                && (self.operator.is_empty() || self.operator.contains(&kind.operator))
        };
        Ok(pack.tables.iter().filter(is_selected).collect())
    }
}

fn row<const N: usize>(cells: [(&str, Value); N]) -> Row {
    cells
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

fn count(number: usize) -> String {
    text::grouped(number as f64)
}

fn table_row(table: &Table, source: &str) -> Row {
    let Label {
        kind,
        gpu,
        engine,
        version,
        backend,
    } = &table.label;
    let tally = table.tally;
    row([
        ("gpu", json!(gpu)),
        ("engine", json!(engine)),
        ("engine_version", json!(version)),
        ("operator", json!(kind.operator)),
        ("phase", json!(kind.phase)),
        ("type", json!(kind.quant)),
        ("cache", json!(kind.cache)),
        ("routing", json!(kind.routing)),
        ("backend", json!(backend)),
        ("source", json!(source)),
        ("shapes", json!(tally.shapes)),
        ("points", json!(tally.points)),
        ("repeats_merged", json!(tally.repeats)),
        ("spikes_repaired", json!(tally.spikes)),
        ("raised_to_roofline", json!(tally.too_fast)),
    ])
}

/// One line for each group of tables: the facts that they share, then every value of some others.
fn summary(tables: &[&Table], shared: &[&str], listed: &[&str]) -> String {
    let mut groups: BTreeMap<Vec<&str>, Vec<&Table>> = BTreeMap::new();
    for table in tables {
        let key = shared
            .iter()
            .filter_map(|name| table.label.fact(name))
            .collect();
        groups.entry(key).or_default().push(table);
    }
    let line = |(key, tables): (Vec<&str>, Vec<&Table>)| {
        let list = |name: &&str| {
            let values: BTreeSet<_> = tables
                .iter()
                .filter_map(|table| match *name {
                    "operators" => Some(table.label.kind.operator.in_words()),
                    _ => table.label.fact(name).filter(|value| !value.is_empty()),
                })
                .collect();
            Vec::from_iter(values).join(", ")
        };
        let points = count(tables.iter().map(|table| table.tally.points).sum());
        key.into_iter()
            .map(str::to_owned)
            .chain(listed.iter().map(list))
            .chain([points])
            .collect()
    };
    text::table(
        &[shared, listed, &["points"]].concat(),
        &groups.into_iter().map(line).collect::<Vec<_>>(),
    )
}

fn coverage(selection: &Selection, context: &Context) -> Result<String> {
    let tables = selection.open(context)?;
    let (users, built_in) = (
        selection.of(tables.users())?,
        selection.of(tables.built_in())?,
    );
    if context.format != Format::Table {
        let rows = users
            .iter()
            .map(|table| table_row(table, "user"))
            .chain(built_in.iter().map(|table| table_row(table, "built-in")));
        return render_rows(&rows.collect::<Vec<_>>(), Row::new(), context.format);
    }
    let mut page = String::new();
    if !users.is_empty() {
        page += &format!("Your tables\n\n{}\nBuilt-in tables\n\n", detail(&users));
    }
    if built_in.is_empty() {
        page += "No built-in table matches.\n";
    } else if selection.gpu.is_empty() && selection.operator.is_empty() {
        page += &summary(&built_in, &["gpu", "engine"], &["operators"]);
        page += "\nAdd --gpu or --operator for versions, types and kernels.\n";
    } else {
        page += &detail(&built_in);
    }
    Ok(page)
}

fn detail(tables: &[&Table]) -> String {
    summary(
        tables,
        &["gpu", "engine", "operator", "version"],
        &["type", "backend"],
    )
}

fn import(paths: &[PathBuf], out: &Path, lean: bool, context: &Context) -> Result<String> {
    let target = out.canonicalize().ok();
    if target.is_some() && paths.iter().any(|path| path.canonicalize().ok() == target) {
        return Err(Error::in_file(
            out,
            "is one of the tables to import; write the pack to another file",
        ));
    }
    let Import { pack, warnings } = Import::read(paths, lean)?.into_usable(paths)?;
    warnings.iter().for_each(|warning| context.warn(warning));
    let bytes = pack.to_bytes()?;
    files::write_atomically(out, &bytes)?;
    if context.format != Format::Table {
        let rows: Vec<Row> = pack
            .tables
            .iter()
            .map(|table| table_row(table, "user"))
            .collect();
        return render_rows(
            &rows,
            row([
                ("bytes", json!(bytes.len())),
                ("left_out", json!(pack.left_out)),
            ]),
            context.format,
        );
    }
    let written = format!(
        "Wrote {} tables to {}, in {} bytes.",
        count(pack.tables.len()),
        out.display(),
        count(bytes.len())
    );
    Ok(text::prose(&written) + "\n" + &cleaning(&Vec::from_iter(&pack.tables)))
}

fn tallies(tables: &[&Table]) -> BTreeMap<Operator, Tally> {
    let mut tallies: BTreeMap<Operator, Tally> = BTreeMap::new();
    for table in tables {
        *tallies.entry(table.label.kind.operator).or_default() += table.tally;
    }
    tallies
}

fn cleaning(tables: &[&Table]) -> String {
    let line = |(operator, tally): (Operator, Tally)| {
        let counts = [tally.points, tally.repeats, tally.spikes, tally.too_fast].map(count);
        [operator.to_string()].into_iter().chain(counts).collect()
    };
    let headers = [
        "operator",
        "points",
        "repeats merged",
        "spikes repaired",
        "raised to roofline",
    ];
    text::table(
        &headers,
        &tallies(tables).into_iter().map(line).collect::<Vec<_>>(),
    )
}

fn check(selection: &Selection, context: &Context) -> Result<String> {
    let all = selection.open(context)?;
    let pack = if selection.tables.is_empty() {
        all.built_in()
    } else {
        all.users()
    };
    let tables = selection.of(pack)?;
    if tables.is_empty() {
        return Err(Error::input(
            "no table matches --gpu, --engine and --operator",
        ));
    }
    let scores = all.score(&tables)?;
    let rules: BTreeSet<_> = tables
        .iter()
        .flat_map(|table| all.rules_for(table))
        .filter(|rule| rule.action.is_fault())
        .map(|rule| (rule.action, &rule.reason))
        .collect();
    if context.format != Format::Table {
        let rules: Vec<_> = rules
            .iter()
            .map(|(action, reason)| json!({"action": action, "reason": reason}))
            .collect();
        let extra = row([("left_out", json!(pack.left_out)), ("rules", json!(rules))]);
        return render_rows(&check_rows(&tables, &scores), extra, context.format);
    }
    let mut page = format!("Cleaned\n\n{}", cleaning(&tables));
    if !pack.left_out.is_empty() {
        page += &format!("\nLeft out of the whole import\n\n{}", left_out(pack));
    }
    if !rules.is_empty() {
        let lines: Vec<_> = rules
            .iter()
            .map(|(action, reason)| vec![action.to_string(), reason.to_string()])
            .collect();
        page += &format!(
            "\nKnown faults\n\n{}",
            text::table(&["action", "reason"], &lines)
        );
    }
    Ok(page + &errors(&scores))
}

fn left_out(pack: &Pack) -> String {
    const MOST_REASONS: usize = 12;
    let mut reasons: Vec<_> = pack
        .left_out
        .iter()
        .map(|(reason, &rows)| (rows, reason.clone()))
        .collect();
    reasons.sort_by_key(|reason| std::cmp::Reverse(reason.0));
    if reasons.len() > MOST_REASONS {
        let rest = reasons.drain(MOST_REASONS..).map(|reason| reason.0).sum();
        reasons.push((rest, "Other reasons, which --format json lists.".to_owned()));
    }
    let lines: Vec<_> = reasons
        .into_iter()
        .map(|(rows, reason)| vec![count(rows), reason])
        .collect();
    text::table(&["rows", "reason"], &lines)
}

fn predicted_from(gpu: Option<&str>) -> Option<&'static str> {
    GPU_PAIRS
        .iter()
        .find(|pair| Some(pair.0) == gpu)
        .map(|pair| pair.1)
}

fn check_rows(tables: &[&Table], scores: &Scores) -> Vec<Row> {
    let cleaned = tallies(tables).into_iter().map(|(operator, tally)| {
        row([
            ("check", json!("cleaning")),
            ("operator", json!(operator)),
            ("points", json!(tally.points)),
            ("repeats_merged", json!(tally.repeats)),
            ("spikes_repaired", json!(tally.spikes)),
            ("raised_to_roofline", json!(tally.too_fast)),
        ])
    });
    let scored = scores.iter().map(|(&(check, gpu, operator), errors)| {
        row([
            ("check", json!(check)),
            ("operator", json!(operator)),
            ("points", json!(errors.points())),
            ("gpu", json!(gpu)),
            ("like", json!(predicted_from(gpu))),
            ("median_error", json!(errors.within(0.5))),
            ("p90_error", json!(errors.within(0.9))),
            ("bias", json!(errors.bias())),
        ])
    });
    cleaned.chain(scored).collect()
}

fn errors(scores: &Scores) -> String {
    let scores = Vec::from_iter(scores);
    let mut page = String::new();
    for section in scores.chunk_by(|(a, _), (b, _)| (a.0, a.1) == (b.0, b.1)) {
        let &(check, gpu, _) = section[0].0;
        let title = match (check, gpu.zip(predicted_from(gpu))) {
            (_, Some((gpu, like))) => format!("Error of {gpu}'s tables predicted from {like}'s"),
            (Check::Interpolation, _) => "Interpolation error, leaving one point out".to_owned(),
            (Check::Extrapolation, _) => "Extrapolation error, to 4 times the count".to_owned(),
            _ => "Error with the shape hidden from every table".to_owned(),
        };
        let mut lines = Vec::new();
        for ((_, _, operator), errors) in section {
            let percent = |share: f64| format!("{:.1}%", 100.0 * share);
            let figures = [errors.within(0.5), errors.within(0.9), errors.bias()].map(percent);
            lines.push(
                [operator.to_string(), text::grouped(errors.points() as f64)]
                    .into_iter()
                    .chain(figures)
                    .collect(),
            );
        }
        page += &format!(
            "\n{title}\n\n{}",
            text::table(&["operator", "points", "median", "p90", "bias"], &lines)
        );
    }
    page
}
