//! The `models` command.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Context;
use super::findings::Findings;
use crate::error::{Error, Result};
use crate::files;
use crate::model::{self, Block, Checkpoint, Model, Part, catalogue};
use crate::report::{Format, render_rows};
use crate::scenario::{Row, row};
use crate::text;

const EXAMPLES: &str = "\
Examples:
  inferplan models                                  # List the catalogue
  inferplan models qwen3.5-27b                      # Show one model and its checkpoints
  inferplan models ./checkpoint --format json       # See how a config.json is read
  inferplan models import Qwen/Qwen3-4B --out qwen3-4b.toml";

const IMPORT_EXAMPLES: &str = "\
Examples:
  inferplan models import ./checkpoint/config.json > mine.toml
  inferplan models import Qwen/Qwen3-4B --out qwen3-4b.toml
  inferplan models import qwen3-32b --name me/wider-qwen --out wider.toml";

/// List the catalogue, show a model, or write one as a file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A catalogue name, Hub id, config.json, checkpoint folder or model file to show
    model: Option<String>,
    /// Read a config of an unknown architecture as this family
    #[arg(long, value_name = "FAMILY", global = true)]
    like: Option<String>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a model as a TOML file, to keep or to edit
    #[command(after_help = IMPORT_EXAMPLES)]
    Import(Import),
    /// List the architectures whose config.json can be read
    #[command(after_help = "Examples:\n  inferplan models architectures")]
    Architectures,
}

#[derive(clap::Args)]
struct Import {
    /// A config.json, checkpoint folder, Hub id or catalogue name
    model: String,
    /// The file to write, in place of standard output
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The Hub id or folder that launch commands load
    #[arg(long, value_name = "ID")]
    name: Option<String>,
    /// Replace the file if it exists and differs
    #[arg(long, requires = "out")]
    force: bool,
}

/// Returns what goes to standard output.
pub fn run(arguments: Arguments, context: &Context) -> Result<String> {
    let load = |name: &str| -> Result<Model> {
        let model = Model::load_like(name, arguments.like.as_deref(), &Default::default())?;
        model
            .like_warnings()
            .into_iter()
            .for_each(|warning| context.warn(warning));
        Ok(model)
    };
    match (arguments.model, arguments.action) {
        (None, None | Some(Action::Architectures)) if arguments.like.is_some() => {
            Err(Error::input("--like needs a model to read"))
        }
        (None, None) => list()?.render(context.format),
        (Some(name), None) => show(&load(&name)?, context.format),
        (None, Some(Action::Import(import))) => {
            let model = load(&import.model)?;
            import.run(model, context.format)
        }
        (None, Some(Action::Architectures)) => {
            let names = model::families()?.into_iter();
            let rows = names.map(|(name, family)| row! {"architecture": name, "family": family});
            render_rows(&Vec::from_iter(rows), Row::new(), context.format)
        }
        (Some(_), Some(_)) => Err(Error::input(
            "the model goes after the subcommand: `models import MODEL`",
        )),
    }
}

impl Import {
    fn run(self, mut model: Model, format: Format) -> Result<String> {
        if let Some(id) = &self.name {
            model = model.published_as(id).map_err(|error| error.at("--name"))?;
        }
        model.name = model.checkpoints[0].id.clone();
        let toml = model.to_toml()?;
        let Some(path) = &self.out else {
            return match format {
                Format::Table => Ok(toml),
                _ => Err(Error::input("a model file is TOML; --format needs --out")),
            };
        };
        if files::has_extension(path, "json") {
            return Err(Error::in_file(path, "a model file is TOML, not JSON"));
        }
        if !self.force && holds_other_text(path, &toml) {
            return Err(Error::in_file(path, "exists; --force replaces it"));
        }
        files::write_atomically(path, toml.as_bytes())?;
        model.name = path.display().to_string();
        show(&model, format)
    }
}

fn holds_other_text(path: &Path, text: &str) -> bool {
    let is_same = || {
        let held = files::read_bytes(path, text.len() as u64);
        held.is_ok_and(|bytes| bytes.is_empty() || bytes == text.as_bytes())
    };
    path.is_file() && !is_same()
}

pub(super) fn list() -> Result<Findings> {
    let entries = catalogue::entries()?;
    let models: Vec<Model> = entries.iter().map(catalogue::Entry::model).collect();
    let rows = models.iter().zip(&entries).map(|(model, entry)| {
        let mut cells = shape_row(model);
        cells.extend(row! {
            "published_parameters": entry.published_parameters,
            "weights": weight_types(model),
        });
        cells
    });
    let cells = |model: &Model| {
        vec![
            model.name.clone(),
            billions(model.parameters()),
            billions(model.active_parameters()),
            text::grouped(model.max_context),
            block_kinds(model),
            weight_types(model),
        ]
    };
    let headers = ["model", "total", "active", "context", "blocks", "weights"];
    Ok(Findings {
        text: text::table(&headers, &Vec::from_iter(models.iter().map(cells))),
        rows: rows.collect(),
        extra: Row::new(),
    })
}

fn show(model: &Model, format: Format) -> Result<String> {
    if format != Format::Table {
        let rows = model.checkpoints.iter().map(|c| checkpoint_row(model, c));
        return render_rows(&Vec::from_iter(rows), Row::new(), format);
    }
    let parts = [summary(model), layer_table(model), storage_table(model)];
    let mut shown = parts.join("\n") + "\n";
    for checkpoint in &model.checkpoints {
        let how = match (checkpoint.quantised_at_load, checkpoint.weight_only) {
            (true, _) => ", quantised by the engine at load",
            (_, true) => ", with BF16 activations, so timed as INT4",
            _ => "",
        };
        let lead = format!("{:<7}", checkpoint.weights);
        shown += &text::hanging(&lead, &format!("{}{how}", checkpoint.id));
    }
    Ok(shown)
}

fn summary(model: &Model) -> String {
    let (total, active) = (model.parameters(), model.active_parameters());
    let mut said = format!("{}: {} parameters", model.name, billions(total));
    if active < total {
        said += &format!(", {} of them active", billions(active));
    }
    said += &format!(
        ". Hidden size {}, vocabulary {}{}, context {} tokens.",
        text::grouped(model.hidden),
        text::grouped(model.vocabulary),
        if model.tied_embeddings { " (tied)" } else { "" },
        text::grouped(model.max_context),
    );
    if model.vision_parameters > 0 {
        let vision = billions(model.vision_parameters as f64);
        said += &match model.vision {
            Some(_) => {
                format!(" Its vision tower of {vision} takes memory, and time with `images`.")
            }
            None => {
                format!(" Its vision tower of {vision} takes memory, but only text is planned.")
            }
        };
    }
    if let Some(drafter) = &model.drafter {
        said += &format!(" It speculates with the EAGLE3 drafter {}.", drafter.id);
    }
    text::prose(&said)
}

fn layer_table(model: &Model) -> String {
    let target = model.layers.iter();
    let target = target.map(|layers| (layers.repeat.to_string(), &layers.blocks));
    let mut rows = Vec::new();
    for (mut label, blocks) in target.chain([("draft".to_owned(), &model.draft)]) {
        for block in blocks {
            let label = std::mem::take(&mut label);
            rows.push(vec![label, block.kind().to_owned(), sizes(block)]);
        }
    }
    text::table(&["layers", "block", "shape"], &rows)
}

/// In the words of a model file, without the keys that are at their defaults.
fn sizes(block: &Block) -> String {
    let fields = json!(block);
    let said = fields.as_object().into_iter().flatten();
    let said = said.filter_map(|(key, value)| match value {
        _ if key == "kind" || *value == 0 || value == "none" => None,
        Value::Bool(true) => Some(key.clone()),
        _ => Some(format!("{key}={value}").replace('"', "")),
    });
    Vec::from_iter(said).join(" ")
}

fn storage_table(model: &Model) -> String {
    let line = |label: &str, cell: &dyn Fn(&Checkpoint) -> String| {
        let cells = model.checkpoints.iter().map(cell);
        Vec::from_iter([label.to_owned()].into_iter().chain(cells))
    };
    let by_part = |part: Part| line(part.name(), &|checkpoint| storage(checkpoint, part));
    let mut rows: Vec<_> = model.parts().into_iter().map(by_part).collect();
    if !model.draft.is_empty() {
        let stored = |c: &Checkpoint| {
            if c.draft_quantised {
                "as above"
            } else {
                "bf16"
            }
        };
        rows.push(line("draft layer", &|checkpoint| stored(checkpoint).into()));
    }
    text::table(&line("weights", &|c| c.weights.to_string()), &rows)
}

fn storage(checkpoint: &Checkpoint, part: Part) -> String {
    let said = checkpoint.shares(part).map(|(quant, share)| match share {
        1.0 => quant.to_string(),
        _ => format!("{quant} {}", text::percent(share)),
    });
    Vec::from_iter(said).join(", ")
}

fn shape_row(model: &Model) -> Row {
    row! {
        "model": model.name,
        "parameters": model.parameters() as u64,
        "active_parameters": model.active_parameters() as u64,
        "vision_parameters": model.vision_parameters,
        "layers": model.listed_layers(),
        "hidden": model.hidden,
        "vocabulary": model.vocabulary,
        "max_context": model.max_context,
        "blocks": block_kinds(model),
        "has_draft": !model.draft.is_empty(),
        "drafter": model.drafter.as_ref().map(|drafter| &drafter.id),
    }
}

fn checkpoint_row(model: &Model, checkpoint: &Checkpoint) -> Row {
    let mut cells = shape_row(model);
    cells.extend(row! {
        "weights": checkpoint.weights,
        "checkpoint": checkpoint.id,
        "quantised_at_load": checkpoint.quantised_at_load,
        "draft_quantised": checkpoint.draft_quantised,
        "weight_only": checkpoint.weight_only,
    });
    let stored = |part: Part| (format!("{part}_quant"), json!(storage(checkpoint, part)));
    cells.extend(model.parts().into_iter().map(stored));
    cells
}

fn billions(count: f64) -> String {
    format!("{}B", text::figure(count / 1e9))
}

fn block_kinds(model: &Model) -> String {
    let mut kinds: Vec<_> = model.blocks().map(|(block, _)| block.kind()).collect();
    kinds.sort_unstable();
    kinds.dedup();
    kinds.join(",")
}

fn weight_types(model: &Model) -> String {
    Vec::from_iter(model.checkpoints.iter().map(|c| c.weights.name())).join(",")
}
