//! The `gpus` command.

use serde_json::Value;

use super::Context;
use super::findings::Findings;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::scenario::{Row, row};
use crate::text;
use crate::units::{BytesPerSecond, FlopsPerSecond};

/// List the built-in GPUs, or check a data sheet
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  inferplan gpus\n  inferplan gpus h100 b200 --format json")]
pub struct Arguments {
    /// Names or data-sheet files; every built-in GPU if none is given
    #[arg(value_name = "GPU")]
    gpus: Vec<String>,
}

/// Returns what goes to standard output.
pub fn run(arguments: Arguments, context: &Context) -> Result<String> {
    findings(&arguments.gpus)?.render(context.format)
}

pub(super) fn findings(names: &[String]) -> Result<Findings> {
    let gpus = match names {
        [] => Gpu::measured()?.to_vec(),
        names => names
            .iter()
            .map(|name| Gpu::load(name))
            .collect::<Result<_>>()?,
    };
    let borrows = gpus.iter().any(|gpu| gpu.like.is_some());
    let rows: Vec<Row> = gpus.iter().map(|gpu| row(gpu, borrows)).collect();
    Ok(Findings {
        text: table(&rows),
        rows,
        extra: Row::new(),
    })
}

/// Puts each unit under its name, so that the columns fit.
fn table(rows: &[Row]) -> String {
    let header = |key: &String| {
        key.replacen('_', "\n", 1)
            .replace("gb_s", "GB/s")
            .replace("gib", "GiB")
            .replace("tflops", "TFLOPS")
    };
    let headers: Vec<_> = rows
        .iter()
        .take(1)
        .flat_map(Row::keys)
        .map(header)
        .collect();
    let cell = |value: &Value| match value {
        Value::String(name) => name.clone(),
        figure => figure
            .as_f64()
            .map_or(text::BLANK.to_owned(), text::grouped),
    };
    let lines: Vec<_> = rows
        .iter()
        .map(|row| row.values().map(cell).collect())
        .collect();
    text::table(&headers, &lines)
}

fn row(gpu: &Gpu, with_like: bool) -> Row {
    let gb_s = |rate: BytesPerSecond| rate.0 / 1e9;
    let tflops = |rate: FlopsPerSecond| rate.0 / 1e12;
    let mut cells = row! {
        "gpu": gpu.name,
        "sm": gpu.sm,
        "memory_gib": gpu.memory.gib(),
        "bandwidth_gb_s": gb_s(gpu.bandwidth),
        "bf16_tflops": tflops(gpu.bf16_flops),
        "fp8_tflops": gpu.fp8_flops.map(tflops),
        "fp4_tflops": gpu.fp4_flops.map(tflops),
        "domain": gpu.domain,
        "link_gb_s": gb_s(gpu.link.bandwidth),
        "network_gb_s": gb_s(gpu.network.bandwidth),
    };
    if with_like {
        cells.extend(row! {"like": gpu.like});
    }
    cells
}
