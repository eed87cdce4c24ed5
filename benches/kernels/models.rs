//! Finding a model in the catalogue, which every command does first.

use criterion::Criterion;
use inferplan::internals::Model;

pub fn bench(criterion: &mut Criterion) {
    criterion.bench_function("model/find", |bencher| {
        bencher.iter(|| Model::load("Qwen/Qwen3.5-397B-A17B").expect("in the catalogue"));
    });
}
