//! The `gpus` command.

use serde_json::json;

use super::Context;
use crate::error::Result;
use crate::hardware::Gpu;
use crate::report::{Row, render_rows};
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
    let gpus = match arguments.gpus.as_slice() {
        [] => Gpu::built_in()?,
        names => names
            .iter()
            .map(|name| Gpu::load(name))
            .collect::<Result<_>>()?,
    };
    let borrows = gpus.iter().any(|gpu| gpu.like.is_some());
    let rows: Vec<Row> = gpus.iter().map(|gpu| row(gpu, borrows)).collect();
    render_rows(&rows, Row::new(), context.format)
}

fn row(gpu: &Gpu, with_like: bool) -> Row {
    let gb_s = |rate: BytesPerSecond| rate.0 / 1e9;
    let tflops = |rate: FlopsPerSecond| rate.0 / 1e12;
    let cells = [
        ("gpu", json!(gpu.name)),
        ("sm", json!(gpu.sm)),
        ("memory_gib", json!(gpu.memory.gib())),
        ("bandwidth_gb_s", json!(gb_s(gpu.bandwidth))),
        ("bf16_tflops", json!(tflops(gpu.bf16_flops))),
        ("fp8_tflops", json!(gpu.fp8_flops.map(tflops))),
        ("fp4_tflops", json!(gpu.fp4_flops.map(tflops))),
        ("domain", json!(gpu.domain)),
        ("link_gb_s", json!(gb_s(gpu.link.bandwidth))),
        ("network_gb_s", json!(gb_s(gpu.network.bandwidth))),
    ];
    let like = with_like.then(|| ("like", json!(gpu.like)));
    cells
        .into_iter()
        .chain(like)
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}
