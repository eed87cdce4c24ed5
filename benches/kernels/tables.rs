//! Opening the tables, decoding one, looking up in it, and reading a user's CSV.

use std::fmt::Write;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput};
use inferplan::internals::{Gpu, Kernel, Quant, Site, Size, Tables};

fn gemm_table(shapes: u64) -> tempfile::NamedTempFile {
    let mut text = String::from("framework,version,device,op_name,gemm_dtype,m,n,k,latency\n");
    for n in 1..=shapes {
        for m in 1..=100 {
            let latency = 0.01 + (m * n) as f64 * 1e-5;
            writeln!(
                text,
                "SGLang,1,NVIDIA H200,gemm,bfloat16,{m},{n},4096,{latency}"
            )
            .expect("a string");
        }
    }
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, text).expect("room for it");
    file
}

pub fn bench(criterion: &mut Criterion) {
    let open = || Tables::open(&[]).expect("sound tables");
    let gpu = Gpu::load("h200").expect("a built-in GPU");
    let site = Site {
        gpu: &gpu,
        engine: "sglang",
        engine_version: None,
    };
    let kernel = Kernel::gemm(9000, 5000, Quant::Fp8Block);
    let sizes: Vec<Size> = (1..=58)
        .map(|step| Size {
            count: f64::from(step * step),
            length: 1.0,
        })
        .collect();
    let look_up = |tables: &Tables| tables.lookup(site, &kernel, &sizes).expect("sound tables");

    criterion.bench_function("tables/open", |bencher| bencher.iter(open));
    criterion.bench_function("tables/first_lookup", |bencher| {
        bencher.iter_batched_ref(open, |tables| look_up(tables), BatchSize::PerIteration);
    });
    let tables = open();
    criterion.bench_function("tables/lookup", |bencher| bencher.iter(|| look_up(&tables)));

    let mut group = criterion.benchmark_group("tables/read_csv");
    group.sample_size(10);
    for shapes in [1_000, 10_000] {
        let file = gemm_table(shapes);
        let paths = [file.path().to_owned()];
        group.throughput(Throughput::Elements(shapes * 100));
        group.bench_function(BenchmarkId::from_parameter(shapes * 100), |bencher| {
            bencher.iter(|| Tables::open(&paths).expect("a sound table"));
        });
    }
}
