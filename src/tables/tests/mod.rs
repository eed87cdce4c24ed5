mod blocks;
mod built_in;
mod faults;
mod formats;
mod users;

use std::path::Path;
use std::sync::LazyLock;

use super::*;
use crate::precision::{KvType, Quant};

static BUILT_IN_TABLES: LazyLock<Tables> = LazyLock::new(|| Tables::open(&[]).unwrap());

const GEMM_HEADER: &str =
    "framework,version,device,op_name,kernel_source,gemm_dtype,m,n,k,latency\n";

fn import(bytes: impl AsRef<[u8]>) -> Result<Import> {
    let mut importer = Importer::default();
    importer.add(Path::new("mine.csv"), bytes.as_ref(), true)?;
    importer.finish()
}

fn with_users(text: &str) -> Tables {
    Tables::under(import(text).unwrap()).unwrap()
}

/// A 4096 x 4096 BF16 GEMM in SGLang, as pairs of tokens and milliseconds.
fn gemm_table(device: &str, points: &[(u32, f64)]) -> String {
    let row = |(m, ms): &(u32, f64)| {
        format!("SGLang,9.9,{device},gemm,mine,bfloat16,{m},4096,4096,{ms}\n")
    };
    GEMM_HEADER.to_owned() + &points.iter().map(row).collect::<String>()
}

fn site(gpu: &str, engine: &'static str) -> Site<'static> {
    Site {
        gpu: Gpu::named(gpu).unwrap(),
        engine,
        engine_version: None,
    }
}

fn experts(shape: [u32; 6], quant: Quant, backend: Option<&str>) -> Kernel {
    let mut kind = Kind::of(Operator::Experts).with_quant(quant);
    kind.routing = Some(kernel::Routing::Skewed);
    Kernel::new(kind, &shape).with_backend(backend.map(str::to_owned))
}

fn mla(phase: Phase, kv: KvType) -> Kernel {
    let kind = Kind::of(Operator::Mla).in_phase(phase);
    Kernel::new(kind.with_cache(kv), &[64])
}

/// One lookup.
#[derive(Debug)]
struct Found {
    ms: f64,
    /// The weakest kind in it.
    evidence: Evidence,
    notes: String,
}

fn find(tables: &Tables, site: Site, kernel: &Kernel, count: u32, length: u32) -> Found {
    find_all(tables, site, std::slice::from_ref(kernel), count, length)
}

/// The sum of several kernels.
fn find_all(tables: &Tables, site: Site, kernels: &[Kernel], count: u32, length: u32) -> Found {
    let (count, length) = (count.into(), length.into());
    let (mut latency, mut notes) = (Latency::default(), Vec::new());
    for kernel in kernels {
        let timings = tables
            .lookup(site, kernel, &[Size { count, length }])
            .unwrap();
        latency += timings.latencies[0];
        notes.extend(timings.notes);
    }
    Found {
        ms: latency.total().ms(),
        evidence: Evidence::ALL
            .into_iter()
            .rfind(|&kind| latency.share(kind) > 0.0)
            .unwrap(),
        notes: notes.join(" "),
    }
}

impl Found {
    /// Within the pack's rounding.
    #[track_caller]
    fn is(&self, ms: f64, evidence: Evidence) {
        assert!(
            (self.ms / ms - 1.0).abs() <= 0.005 && self.evidence == evidence,
            "{self:?}, not {ms} {evidence:?}"
        );
    }

    #[track_caller]
    fn says(&self, words: &str) {
        assert!(self.notes.contains(words), "{self:?}");
    }
}
