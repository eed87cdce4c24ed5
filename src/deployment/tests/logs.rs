//! Memory against engines' start-up logs, and rules against runs that happened.
//! `docs/memory.md` gives the address of each log.

use super::{LIBRARY, assert_near, memory_of, planned};
use crate::accuracy::{Case, Run};
use crate::deployment::Memory;
use crate::scenario::Scenario;
use crate::units::Bytes;

const QWEN3_235B: &str = "model=qwen3-235b-a22b weights=fp8 gpu=h100 tp=4";

/// The logged releases of vLLM did not yet set memory aside for graphs.
fn cache_before_graphs(memory: &Memory, layers: f64) -> f64 {
    (memory.cache + Bytes::from_mib(12.0 * layers)).gib()
}

#[test]
fn sglang_qwen3_235b_on_four_h100() {
    let keys = format!("{QWEN3_235B} engine=sglang memory_fraction=0.93");
    let (deployment, traffic) = planned(&keys);
    assert_eq!(memory_of(&keys).per_token, Bytes(48_128.0));
    assert_near(
        deployment.worker().policy(&traffic).cache_tokens,
        367_404.0,
        0.03,
    );
}

#[test]
fn vllm_qwen3_235b_on_four_h100() {
    // The log ran with its release's defaults, and the sampler is sized for all 1,024 sequences.
    let memory = memory_of(&format!(
        "{QWEN3_235B} engine=vllm memory_fraction=0.9 max_running=1024"
    ));
    assert_near(cache_before_graphs(&memory, 94.0), 8.11, 0.05);
}

#[test]
fn sglang_deepseek_v32_with_attention_dp() {
    // The log's release chose its own fraction, and the 37.71 GiB that it left tell which: 0.786 of
    // the 176.45 free. Later releases keep 6 GiB more for graphs of this size.
    let memory =
        memory_of("model=deepseek-v3.2 gpu=b200 engine=sglang dp=8 kv=fp8 memory_fraction=0.786");
    assert_eq!(memory.per_token, Bytes(61.0 * (656.0 + 132.0)));
    assert_near((memory.per_token * 975_424.0).gib(), 43.67, 0.001);
    assert_near(memory.cache.gib(), 43.67, 0.05);
}

#[test]
fn vllm_gpt_oss_with_padded_experts() {
    let keys = "model=gpt-oss-120b gpu=h100 engine=vllm max_running=1024";
    let memory = memory_of(&format!(
        "{keys} memory_fraction=0.95 max_batch_tokens=1024"
    ));
    assert_near(memory.weights.gib(), 65.97, 0.005);
    assert_near(memory.weights.gib(), 64.38, 0.05);
    // A difference of large terms, so it is held to a quarter of a GiB.
    assert!((cache_before_graphs(&memory, 36.0) - 1.71).abs() < 0.25);
    let failed = memory_of(&format!("{keys} memory_fraction=0.9"));
    assert!((cache_before_graphs(&failed, 36.0) + 2.14).abs() < 0.25);
}

#[test]
fn vllm_int4_in_groups_of_128() {
    let memory =
        memory_of("model=tests/fixtures/models/qwen3-30b-a3b-w4a16.json gpu=a100 engine=vllm");
    assert_near(memory.weights.gib(), 15.68, 0.05);
}

#[test]
fn sglang_needs_a_fraction_that_covers_its_weights() {
    // The log's model is not one of ours; its 125.65 GiB needed a fraction of 0.9113.
    let memory = memory_of("model=deepseek-v3 gpu=h200 engine=sglang tp=8 memory_fraction=0.9113");
    assert_near((memory.weights + memory.cache).gib(), 125.65, 0.002);
}

#[test]
fn sglang_qwen35_state_slots() {
    let memory = memory_of("model=qwen3.5-397b-a17b gpu=b300 engine=sglang tp=2");
    assert_near((memory.per_request * 83.0).gib(), 7.29 + 0.13, 0.002);
    assert_near((memory.per_token * 580_364.0).gib(), 8.30, 0.001);
}

#[test]
fn vllm_hybrid_requests_that_the_cache_holds() {
    let memory = memory_of(
        "model=qwen3.5-35b-a3b gpu=rtx-pro-6000 engine=vllm engine_version=0.24.0 kv=fp8 \
         shared_prefix_tokens=1",
    );
    let request = memory.per_request + memory.per_token * 131_072.0;
    assert_near(Bytes::from_gib(5.98) / request, 4.33, 0.01);
}

#[test]
fn vllm_llama_8b() {
    let keys = "model=llama-3.1-8b gpu=h100 engine=vllm memory_fraction=0.9 max_running=256";
    let memory = memory_of(keys);
    assert_near(memory.weights.gib(), 14.96, 0.002);
    assert_near(cache_before_graphs(&memory, 32.0), 53.29, 0.03);
    assert_near(
        memory_of(&format!("{keys} tp=2")).weights.gib(),
        7.48,
        0.002,
    );
    let small = memory_of(&format!(
        "{keys} gpu_memory_gib=23.58 max_batch_tokens=20000"
    ));
    assert_near(cache_before_graphs(&small, 32.0), 3.81, 0.05);
}

#[test]
fn vllm_deepseek_r1_in_two_stages() {
    let memory = memory_of(
        "model=deepseek-r1 gpu=h200 engine=vllm tp=8 pp=2 memory_fraction=1 \
         max_batch_tokens=2048 max_running=32",
    );
    // The log is of the lighter stage, which has the three dense layers.
    assert!((39.66..39.66 * 1.1).contains(&memory.weights.gib()));
    assert_near(cache_before_graphs(&memory, 31.0), 97.29, 0.05);
}

#[test]
fn the_shipped_runs_are_legal_and_fit() {
    let runs = Run::shipped().unwrap();
    assert!(runs.len() > 800);
    for run in &runs {
        let case = Case::resolve(run, &Scenario::default(), &LIBRARY).unwrap();
        assert_eq!(
            case.deployment.check(&case.question.traffic),
            Ok(()),
            "{}",
            run.label
        );
    }
}
