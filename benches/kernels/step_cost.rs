//! Compiling a worker's step cost, and reading it.

use std::hint::black_box;

use criterion::{BatchSize, Criterion};
use inferplan::internals::{Batch, Question, Ranks, StepCost};

const SCENARIO: &str = "model=Qwen/Qwen3.5-397B-A17B gpu=b200 engine=sglang tp=8 \
    input_tokens=4000 output_tokens=1000 concurrency=64";

fn compile(question: &Question) -> std::sync::Arc<impl StepCost + use<>> {
    let (deployment, _) = question.pinned().expect("a pinned scenario");
    let prepared = question
        .predictor
        .prepare(deployment.worker(), &question.traffic);
    prepared.expect("sound tables").cost
}

pub fn bench(criterion: &mut Criterion) {
    criterion.bench_function("step_cost/compile", |bencher| {
        let fresh = || crate::question(SCENARIO);
        bencher.iter_batched_ref(fresh, |question| compile(question), BatchSize::PerIteration);
    });
    let cost = compile(&crate::question(SCENARIO));
    let decode = Batch {
        decoding: 64.0,
        context: 4500.0,
        ..Batch::default()
    };
    let mixed = Batch {
        chunks: 2.0,
        chunk_tokens: 8000.0,
        ..decode
    };
    for (name, batch) in [("step_cost/decode", decode), ("step_cost/mixed", mixed)] {
        let step = [Ranks { batch, count: 1.0 }];
        criterion.bench_function(name, |bencher| bencher.iter(|| cost.time(black_box(&step))));
    }
}
