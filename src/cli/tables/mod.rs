//! The `tables` command: coverage, `import` and `check`.

mod check;

use std::collections::{BTreeMap, BTreeSet};
use std::iter::once;
use std::path::PathBuf;

use super::Context;
use super::out_file::{Contents, OutFile};
use crate::engine::Engine;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::ranges::group_by;
use crate::report::{Format, render_rows};
use crate::scenario::{Row, row};
use crate::tables::{Import, ImportCounts, Importer, Operator, Pack, Provider, Table, Tables};
use crate::text;

/// List the kernel tables, or import and check your own
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:\n  inferplan tables\n  inferplan tables --gpu b200 --engine sglang"
)]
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
    Import(ImportArguments),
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
struct ImportArguments {
    /// Tables, packs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The pack to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Keep one version of each table, for built-in GPUs only, as the built-in pack does
    #[arg(long)]
    lean: bool,
    /// Replace the file even if it is not a pack
    #[arg(long)]
    force: bool,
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
        Some(Command::Import(arguments)) => import(&arguments, context),
        Some(Command::Check {
            paths,
            mut selection,
        }) => {
            selection.tables.extend(paths);
            check::run(&selection, context)
        }
    }
}

impl Selection {
    fn open(&self, context: &Context) -> Result<Tables> {
        let tables = Tables::open(&self.tables)?;
        for warning in tables.warnings() {
            context.warn(warning);
        }
        Ok(tables)
    }

    fn of<'a>(&self, pack: &'a Pack) -> Result<Vec<&'a Table>> {
        let gpus = self.gpu.iter().map(|name| Gpu::load(name));
        let gpus = gpus.collect::<Result<Vec<_>>>()?;
        let engines = self.engine.iter().map(|name| Engine::load(name));
        let engines = engines.collect::<Result<Vec<_>>>()?;
        let is_selected = |table: &&Table| {
            let (label, operator) = (&table.label, table.label.kind.operator);
            let is_engines = engines.iter().any(|engine| engine.name == label.engine);
            (gpus.is_empty() || gpus.iter().any(|gpu| label.serves(gpu)))
                && (engines.is_empty() || is_engines || operator.provider() == Provider::Nccl)
                && (self.operator.is_empty() || self.operator.contains(&operator))
        };
        Ok(pack.tables.iter().filter(is_selected).collect())
    }
}

fn count(number: usize) -> String {
    text::grouped(number as f64)
}

fn table_row(table: &Table, source: &str) -> Row {
    let (label, kind, counts) = (&table.label, table.label.kind, table.counts);
    row! {
        "gpu": label.gpu,
        "engine": label.engine,
        "engine_version": label.version,
        "operator": kind.operator,
        "phase": kind.phase,
        "type": kind.quant,
        "cache": kind.cache,
        "routing": kind.routing,
        "backend": label.backend,
        "source": source,
        "shapes": counts.shapes,
        "points": counts.points,
        "repeats_merged": counts.repeats,
        "spikes_repaired": counts.spikes,
        "raised_to_roofline": counts.too_fast,
    }
}

/// An operator in each line and a GPU in each column, with the initials of the engines measured.
fn overview(tables: &[&Table]) -> String {
    let initial = |engine: &str| engine.chars().take(1).collect::<String>().to_uppercase();
    let gpus = distinct(tables, "gpu");
    let line = |operator: Operator| {
        let cell = |gpu: &&str| {
            let mut own = tables.to_vec();
            own.retain(|table| table.label.kind.operator == operator && table.label.gpu == *gpu);
            let initials = BTreeSet::from_iter(distinct(&own, "engine").into_iter().map(initial));
            if own.is_empty() {
                text::BLANK.into()
            } else {
                String::from_iter(initials)
            }
        };
        Vec::from_iter(once(operator.to_string()).chain(gpus.iter().map(cell)))
    };
    let engines = distinct(tables, "engine").into_iter();
    let key = Vec::from_iter(engines.map(|engine| format!("{}: {engine}", initial(engine))));
    let points = count(tables.iter().map(|table| table.counts.points).sum());
    let footer = format!(
        "{}. {points} timings in all. Add --gpu or --operator for versions, types and kernels.",
        key.join(", ")
    );
    let lines = Vec::from_iter(import_counts(tables).into_keys().map(line));
    text::table(&[&["operator"], &gpus[..]].concat(), &lines) + "\n" + &text::prose(&footer)
}

fn distinct<'a>(tables: &[&'a Table], fact: &str) -> Vec<&'a str> {
    let values = tables.iter().filter_map(|table| table.label.fact(fact));
    let values = BTreeSet::from_iter(values.filter(|value| !value.is_empty()));
    Vec::from_iter(values)
}

fn detail(tables: &[&Table]) -> String {
    const SHARED: [&str; 4] = ["gpu", "engine", "operator", "version"];
    const LISTED: [&str; 2] = ["type", "backend"];
    let groups = group_by(tables.iter().copied(), |table| {
        SHARED.map(|fact| table.label.fact(fact))
    });
    let facts = [&SHARED[..], &LISTED].concat();
    let line = |tables: &Vec<&Table>| {
        let points = count(tables.iter().map(|table| table.counts.points).sum());
        let cells = facts.iter().map(|fact| distinct(tables, fact).join(", "));
        cells.chain([points]).collect()
    };
    let lines: Vec<_> = groups.values().map(line).collect();
    text::table(&[&facts[..], &["points"]].concat(), &lines)
}

fn coverage(selection: &Selection, context: &Context) -> Result<String> {
    let tables = selection.open(context)?;
    let users = selection.of(tables.users())?;
    let built_in = selection.of(tables.built_in())?;
    if context.format != Format::Table {
        let mut rows = Vec::from_iter(users.iter().map(|table| table_row(table, "user")));
        rows.extend(built_in.iter().map(|table| table_row(table, "built-in")));
        return render_rows(&rows, Row::new(), context.format);
    }
    let mut page = String::new();
    if !users.is_empty() {
        page += &format!("Your tables\n\n{}\nBuilt-in tables\n\n", detail(&users));
    }
    if built_in.is_empty() {
        page += "No built-in table matches.\n";
    } else if selection.gpu.is_empty() && selection.operator.is_empty() {
        page += &overview(&built_in);
    } else {
        page += &detail(&built_in);
    }
    Ok(page)
}

fn import(arguments: &ImportArguments, context: &Context) -> Result<String> {
    let out = arguments.out.as_path();
    let file = OutFile::new(out, Contents::Pack, arguments.force)?;
    let Import { pack, warnings, .. } =
        Importer::new(arguments.lean).read(&arguments.paths, &Default::default(), Some(out))?;
    warnings.iter().for_each(|warning| context.warn(warning));
    let bytes = pack.to_bytes()?;
    file.write(&bytes)?;
    if context.format != Format::Table {
        let rows = Vec::from_iter(pack.tables.iter().map(|table| table_row(table, "user")));
        let extra = row! {"bytes": bytes.len(), "left_out": pack.left_out};
        return render_rows(&rows, extra, context.format);
    }
    let written = format!(
        "Wrote {} tables to {}, in {} bytes.",
        count(pack.tables.len()),
        out.display(),
        count(bytes.len())
    );
    Ok(text::prose(&written) + "\n" + &cleaning(&Vec::from_iter(&pack.tables)))
}

fn import_counts(tables: &[&Table]) -> BTreeMap<Operator, ImportCounts> {
    let mut import_counts: BTreeMap<Operator, ImportCounts> = BTreeMap::new();
    for table in tables {
        *import_counts.entry(table.label.kind.operator).or_default() += table.counts;
    }
    import_counts
}

fn cleaning(tables: &[&Table]) -> String {
    let line = |(operator, all): (Operator, ImportCounts)| {
        let counts = [all.points, all.repeats, all.spikes, all.too_fast].map(count);
        once(operator.to_string()).chain(counts).collect()
    };
    let lines = Vec::from_iter(import_counts(tables).into_iter().map(line));
    let headers = [
        "operator",
        "points",
        "repeats merged",
        "spikes repaired",
        "raised to roofline",
    ];
    text::table(&headers, &lines)
}
