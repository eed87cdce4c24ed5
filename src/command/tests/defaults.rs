//! A flag that is left out takes the engine's value, and not that of our launch.

use super::{assert_reads, read};

#[test]
fn vllm_sizes_its_limits_by_the_gpu() {
    let text = "vllm serve Qwen/Qwen3-8B";
    let usual = "kv=bf16 prefix_cache=on memory_fraction=0.92 draft_tokens=0 stream_interval=1";
    assert_reads(text, "", usual);
    assert_reads(text, "", "max_batch_tokens=8192 max_running=1024");
    assert_reads(text, "gpu=l40s", "max_batch_tokens=2048 max_running=256");
}

#[test]
fn only_newer_vllm_caches_a_hybrids_prefixes() {
    let text = "vllm serve Qwen/Qwen3.5-35B-A3B -tp 2";
    assert_reads(text, "engine_version=0.24.0", "prefix_cache=off");
    assert_reads(text, "engine_version=0.35.0", "prefix_cache=on");
}

#[test]
fn sglang_runs_only_48_requests_when_it_speculates() {
    let text = "sglang serve --model-path deepseek-ai/DeepSeek-R1 --tp 8";
    assert_reads(text, "gpu=h200", "max_running=2048 prefix_cache=on");
    let text = format!("{text} --speculative-algorithm EAGLE");
    assert_reads(&text, "gpu=h200", "max_running=48 draft_tokens=3");
}

#[test]
fn trtllm_is_told_what_the_prediction_assumes() {
    let text = "trtllm-serve Qwen/Qwen3-8B";
    let usual = "max_running=2048 max_batch_tokens=8192 memory_fraction=0.9";
    assert_reads(text, "", usual);
    let mentions = |text: &str| {
        let notes = read(text, "").assumptions();
        notes.iter().any(|note| note.contains("chunked prefill"))
    };
    assert!(mentions(text) && !mentions(&format!("{text} --enable_chunked_prefill")));
}
