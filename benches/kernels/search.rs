//! The default search, with tables and curves already loaded, and from a cold start.

use criterion::{BatchSize, Criterion};
use inferplan::internals::{Question, recommend};

const TRAFFIC: &str = "engine=sglang input_tokens=4000 output_tokens=1000 tpot=30ms";
const SCENARIOS: &[(&str, &str)] = &[
    ("dense", "model=Qwen/Qwen3.5-27B gpu=h100 gpus=8 ttft=1s"),
    (
        "experts",
        "model=Qwen/Qwen3.5-397B-A17B gpu=b200 gpus=8 ttft=2s",
    ),
    (
        "wide",
        "model=deepseek-ai/DeepSeek-V3 gpu=b200 gpus=32 ttft=2s",
    ),
    (
        "cluster",
        "model=deepseek-ai/DeepSeek-V3 gpu=b200 gpus=1024 ttft=2s",
    ),
];

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("search");
    group.sample_size(10);
    let search = |question: &mut Question| recommend(question).expect("a valid question");
    for (name, keys) in SCENARIOS {
        let fresh = || crate::question(&format!("{keys} {TRAFFIC}"));
        group.bench_function(format!("{name}/cold"), |bencher| {
            bencher.iter_batched_ref(fresh, search, BatchSize::PerIteration);
        });
        let mut question = fresh();
        group.bench_function(format!("{name}/warm"), |bencher| {
            bencher.iter(|| search(&mut question))
        });
    }
    group.finish();
}
