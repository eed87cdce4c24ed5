//! The context that a launch admits, vLLM's whole blocks, and what an answer warns of.

use super::{assert_near, memory_of, planned, question};
use crate::units::Bytes;

const OLDER_VLLM: &str = "engine=vllm engine_version=0.24.0";

fn refusal(keys: &str) -> String {
    let (deployment, traffic) = planned(keys);
    deployment.check(&traffic).unwrap_err().detail
}

fn starts(keys: &str) -> bool {
    let (deployment, traffic) = planned(keys);
    deployment.check(&traffic).is_ok()
}

fn notes(keys: &str) -> String {
    let question = question(keys);
    let (deployment, load) = question.pinned().unwrap();
    let estimate = question.estimate(&deployment, load).unwrap();
    estimate.caveats.join("\n")
}

#[test]
fn the_launch_admits_the_models_context_where_the_cache_holds_it() {
    for engine in ["sglang", "vllm", "trtllm"] {
        let keys = format!("model=llama-3.1-8b gpu=h100 engine={engine}");
        assert_eq!(memory_of(&keys).context, 131_072, "{engine}");
        let pinned = memory_of(&format!("{keys} max_context=5000"));
        assert_eq!(pinned.context, 5000, "{engine}");
    }
}

#[test]
fn a_small_cache_lowers_the_context_with_a_margin_and_says_so() {
    let keys = "model=llama-3.1-70b gpu=h100 tp=2 engine=vllm memory_fraction=0.98";
    let memory = memory_of(keys);
    let spare = memory.cache - memory.per_token * f64::from(memory.context);
    assert!(
        (1.5..1.8).contains(&spare.gib()),
        "2% of the GPU: {spare:?}"
    );
    assert!(notes(keys).contains("not the model's 131,072"));
    let pinned = format!("{keys} max_context={}", memory.context);
    assert_eq!(memory_of(&pinned), memory);
    assert!(starts(&pinned) && !notes(&pinned).contains("admits"));
}

#[test]
fn both_pools_admit_what_the_smaller_cache_holds() {
    for (prefill, decode) in [(1, 4), (4, 1)] {
        let (deployment, traffic) = planned(&format!(
            "model=llama-3.1-70b weights=fp8 gpu=h200 kv=bf16 gpu_memory_gib=100 engine=vllm \
             prefill_tp={prefill} tp={decode}"
        ));
        let contexts = Vec::from_iter(deployment.workers().map(|w| w.memory(&traffic).context));
        assert!(
            contexts[0] == contexts[1] && contexts[0] < 131_072,
            "{contexts:?}"
        );
        assert_eq!(deployment.check(&traffic), Ok(()));
    }
}

#[test]
fn a_pinned_context_must_suit_the_model_the_traffic_and_the_cache() {
    let keys = "model=llama-3.1-70b gpu=h100 tp=2 engine=vllm memory_fraction=0.98";
    for (context, cause) in [
        (1999, "longer than the max_context of 1999"),
        (131_073, "more than the model's context"),
        (131_072, "holds a max_context of at most"),
    ] {
        let detail = refusal(&format!("{keys} max_context={context}"));
        assert!(detail.contains(cause), "{detail}");
    }
}

#[test]
fn the_context_takes_tables_and_workspaces() {
    let lost = |keys: &str, short: u32, long: u32| {
        let cache = |context| memory_of(&format!("{keys} max_context={context}")).cache;
        (cache(short) - cache(long)).gib()
    };
    // 8 bytes for each of 1,024 requests and 126,976 more tokens; the fraction has three decimals.
    let tables = lost(
        "model=llama-3.1-8b gpu=h100 max_running=1024",
        4096,
        131_072,
    );
    assert_near(tables, 0.969, 0.1);
    // The trial expands 65,536 tokens in place of 32,768, to 128 heads of 256 BF16 values.
    let wide = "gpu=b300 engine=vllm dp=8 ep=8 max_running=1";
    let expansion = lost(&format!("model=deepseek-v3 {wide}"), 4096, 8192);
    assert_near(expansion, 2.0, 1e-3);
    let sparse = lost(&format!("model=deepseek-v3.2 {wide}"), 8192, 163_840);
    assert_near(sparse, Bytes(5760.0 * 155_648.0).gib(), 1e-3);
}

#[test]
fn vllm_blocks_grow_to_hold_a_layers_state() {
    let block = |keys: &str| memory_of(&format!("gpu=h100 {keys}")).size.block_tokens;
    for (keys, tokens) in [
        ("model=qwen3.5-4b", 528),
        ("model=qwen3.5-27b", 784),
        ("model=qwen3.5-27b kv=fp8", 1568),
        ("model=qwen3.5-35b-a3b kv=fp8", 2096),
        ("model=qwen3-8b", 16),
    ] {
        assert_eq!(block(&format!("{OLDER_VLLM} {keys}")), tokens, "{keys}");
    }
    let newer = "engine=vllm engine_version=0.35.0 model=qwen3.5-27b";
    assert_eq!(block(newer), 832, "a multiple of 64");
}

#[test]
fn a_short_request_of_a_hybrid_takes_four_whole_blocks_in_vllm() {
    let (deployment, traffic) = planned(&format!(
        "{OLDER_VLLM} model=qwen3.5-27b gpu=h100 kv=fp8 input_tokens=200 output_tokens=200"
    ));
    let worker = deployment.worker();
    let by_hand = worker.memory(&traffic).cache / Bytes::from_mib(4.0 * 49.0);
    let policy = worker.policy(&traffic);
    assert_eq!(policy.max_running, by_hand as u32);
    assert_near(policy.most_that_fit(&traffic).into(), by_hand, 0.03);
}

#[test]
fn vllm_needs_a_block_for_each_running_request_of_a_hybrid() {
    let keys = format!("{OLDER_VLLM} model=qwen3.5-27b gpu=h100 output_tokens=200");
    let memory = memory_of(&format!("{keys} concurrency=512"));
    assert!(f64::from(memory.running) <= memory.cache / Bytes::from_mib(49.0));
    let reported = format!("{keys} weights=fp8 memory_fraction=0.95");
    let detail = refusal(&format!("{reported} max_running=1024"));
    assert!(detail.contains("blocks of 784 tokens"), "{detail}");
    assert!(starts(&format!("{reported} max_running=512")));
}

#[test]
fn older_vllm_needs_a_budget_of_one_block_to_cache_a_hybrids_prefixes() {
    let keys = "model=qwen3.5-35b-a3b gpu=h200 kv=fp8 max_batch_tokens=2048 engine=vllm";
    let shared = format!("{keys} shared_prefix_tokens=500");
    assert!(refusal(&format!("{shared} engine_version=0.24.0")).contains("2096 tokens"));
    assert!(starts(&format!("{shared} engine_version=0.35.0")));
    assert!(starts(&format!("{keys} engine_version=0.24.0")));
}

#[test]
fn a_prefix_is_reused_in_whole_blocks_only() {
    let keys = format!("{OLDER_VLLM} model=qwen3.5-4b gpu=a100 output_tokens=10 concurrency=32");
    for method in ["steady", "simulate"] {
        let rate = |input: u32, shared: u32| {
            let question = question(&format!(
                "{keys} method={method} input_tokens={input} shared_prefix_tokens={shared}"
            ));
            let (deployment, load) = question.pinned().unwrap();
            let estimate = question.estimate(&deployment, load).unwrap();
            estimate.outcome.output_tokens_per_s.0
        };
        assert_near(rate(520, 500), rate(520, 0), 1e-6);
        assert_near(rate(1100, 1050), rate(1100, 528), 1e-6);
        assert!(rate(1100, 528) > 1.3 * rate(1100, 0), "{method}");
    }
    let said = notes(&format!("{keys} shared_prefix_tokens=500"));
    assert!(said.contains("so 0 of the 500 shared tokens"), "{said}");
}

#[test]
fn a_fraction_that_cannot_start_is_refused() {
    let keys = "model=qwen3-32b gpu=h100";
    for engine in [OLDER_VLLM, "engine=sglang", "engine=trtllm"] {
        let detail = refusal(&format!("{keys} {engine} memory_fraction=1"));
        assert!(detail.contains("is too high"), "{detail}");
        assert!(starts(&format!("{keys} {engine} memory_fraction=0.97")));
    }
    // This release takes the fraction as a cap, and stops at what is free.
    let capped = format!("{keys} engine=vllm engine_version=0.35.0 memory_fraction=1");
    assert!(starts(&capped));
}

#[test]
fn a_load_beyond_the_cache_is_named_as_the_cause() {
    let keys =
        "model=qwen3-32b weights=fp8 gpu=h100 engine=trtllm input_tokens=4000 output_tokens=500";
    let said = |more: &str| notes(&format!("{keys} {more}"));
    assert!(said("concurrency=128 max_running=128").contains("holds 35 of the 128 requests"));
    assert!(said("request_rate=1 max_running=128").contains("holds 35 of the 128 requests"));
    assert!(!said("concurrency=30 max_running=128").contains("The cache holds"));
    assert!(!said("concurrency=128 max_running=16").contains("The cache holds"));
}

#[test]
fn the_answer_names_remote_code_and_other_weights() {
    let said = |keys: &str| {
        planned(&format!("gpu=b200 {keys}"))
            .0
            .checkpoint_caveats()
            .concat()
    };
    assert!(said("model=kimi-k2").contains("--trust-remote-code"));
    assert_eq!(said("model=kimi-k2 trust_remote_code=true"), "");
    for (keys, other) in [
        ("model=deepseek-r1 weights=nvfp4", "DeepSeek-R1-0528"),
        ("model=deepseek-v3 weights=nvfp4", "DeepSeek-V3.1"),
        ("model=deepseek-v3.1-nvfp4 weights=fp8", "DeepSeek-V3"),
        ("model=meta-llama/Llama-3.1-8B weights=fp8", "8B-Instruct"),
    ] {
        assert!(said(keys).contains(&format!("{other}, not of")), "{keys}");
    }
    for same in [
        "deepseek-r1-0528 weights=nvfp4",
        "llama-3.1-8b weights=fp8",
        "qwen3.5-9b weights=fp8",
    ] {
        assert_eq!(said(&format!("model={same}")), "", "{same}");
    }
}

#[test]
fn a_slice_holds_whole_int4_groups() {
    // 29,568 is 231 groups of 128, or 924 of 32.
    let keys = "model=tests/fixtures/models/awq-odd-width.json gpu=l40s engine=vllm";
    assert!(starts(keys));
    assert!(refusal(&format!("{keys} tp=2")).contains("multiple of 128"));
    // Fourteen heads of 64, as in Qwen2.5-0.5B.
    let narrow = std::fs::read_to_string("tests/fixtures/models/awq-odd-width.json").unwrap();
    let narrow = narrow.replace("29568", "4864").replace("8192", "896");
    let narrow = narrow
        .replace("\": 64", "\": 14")
        .replace("\": 8,", "\": 2,");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.json");
    std::fs::write(&path, narrow).unwrap();
    let detail = refusal(&format!(
        "model={} gpu=l40s engine=vllm tp=2",
        path.display()
    ));
    assert!(
        detail.contains("attention output's width of 896 to 448"),
        "{detail}"
    );
}
