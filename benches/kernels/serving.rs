//! The solver, the simulation in requests a second, and reading a trace.

use std::fmt::Write;
use std::hint::black_box;

use criterion::{Criterion, Throughput};
use inferplan::internals::{Solver, System, Trace, TraceSource};

const MODEL: &str = "model=Qwen/Qwen3.5-397B-A17B gpu=b200 \
    input_tokens=4000 output_tokens=1000 length_floor=0.8";
const REQUESTS: u64 = 100_000;

pub fn bench(criterion: &mut Criterion) {
    solver(criterion);
    simulation(criterion);
    traces(criterion);
    reuse(criterion);
}

fn solver(criterion: &mut Criterion) {
    let question = crate::question(&format!("{MODEL} engine=sglang tp=8 concurrency=64"));
    let (deployment, _) = question.pinned().expect("a pinned scenario");
    let prepared = question
        .predictor
        .prepare(deployment.worker(), &question.traffic)
        .expect("sound tables");
    let system = System {
        decode: prepared.station(1),
        prefill: None,
        front_end: question.predictor.front_end(&deployment),
        router: deployment.router,
        offload: deployment.offload,
    };
    let solver = Solver::new(&system, &question.traffic);
    criterion.bench_function("solver/means", |bencher| {
        bencher.iter(|| solver.means(black_box(64)))
    });
    criterion.bench_function("solver/bound", |bencher| {
        bencher.iter(|| solver.bound(black_box(48..=64)))
    });
}

fn simulation(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("simulation");
    group
        .throughput(Throughput::Elements(REQUESTS))
        .sample_size(10);
    for (name, keys) in [
        ("prefill_first", "engine=sglang tp=8 concurrency=64"),
        ("mixed", "engine=vllm tp=8 concurrency=64"),
        ("open", "engine=sglang tp=8 request_rate=4"),
        (
            "disaggregated",
            "engine=sglang tp=8 prefill_tp=8 concurrency=64",
        ),
        ("attention_dp", "engine=sglang dp=8 ep=8 concurrency=256"),
    ] {
        let question = crate::question(&format!("{MODEL} {keys} requests={REQUESTS}"));
        let (deployment, load) = question.pinned().expect("a pinned scenario");
        let simulate = || {
            question
                .predictor
                .outcome(&deployment, question.conditions(load))
                .expect("sound tables")
        };
        assert!(!simulate().overloaded);
        group.bench_function(name, |bencher| bencher.iter(simulate));
    }
}

/// Eight workers behind a router, with offload: agents, and the trace that `REPLAYED_TRACE` names.
fn reuse(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("reuse");
    group
        .throughput(Throughput::Elements(REQUESTS))
        .sample_size(10);
    let agents = "input_tokens=20000 output_tokens=400 turns=20 turn_tokens=3000 think_time=30s \
        concurrency=200 router=sticky";
    let mut cases = vec![
        ("attention", format!("model=minimax-m2.5 {agents}")),
        ("hybrid", format!("model=qwen3.5-122b-a10b {agents}")),
    ];
    cases.extend(std::env::var("REPLAYED_TRACE").ok().map(|trace| {
        let keys = format!("model=llama-3.3-70b router=cache_aware trace={trace}");
        ("replay", keys)
    }));
    for (name, keys) in cases {
        let workers = "gpu=h200 engine=vllm tp=4 workers=8 offload_gib=150";
        let question = crate::question(&format!("{keys} {workers} requests={REQUESTS}"));
        let (deployment, load) = question.pinned().expect("a pinned scenario");
        let simulate = || {
            let outcome = (question.predictor).outcome(&deployment, question.conditions(load));
            outcome.expect("sound tables")
        };
        assert!(!simulate().overloaded);
        group.bench_function(name, |bencher| bencher.iter(simulate));
    }
}

/// Equal rates at both sizes show that reading takes linear time.
fn traces(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("trace");
    for rows in [REQUESTS / 10, REQUESTS] {
        let mut text = "arrival_ms,input_tokens,output_tokens\n".to_owned();
        for row in 0..rows {
            writeln!(text, "{},{},{}", row * 250, 100 + row % 4000, 1 + row % 700)
                .expect("a string");
        }
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, text).expect("room for it");
        group.throughput(Throughput::Elements(rows)).sample_size(10);
        group.bench_function(rows.to_string(), |bencher| {
            bencher.iter(|| {
                Trace::read(&TraceSource::of(file.path()), &Default::default())
                    .expect("a sound trace")
            })
        });
    }
}
