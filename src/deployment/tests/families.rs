//! The cache, state and support of the newer kinds of block, worked by hand from the engines' source.

use super::{assert_near, memory_of, planned};
use crate::precision::KvType;
use crate::units::Bytes;

fn per_token(keys: &str) -> f64 {
    memory_of(&format!("gpu=b300 tp=8 {keys}")).per_token.0
}

fn refusal(keys: &str) -> String {
    let (deployment, traffic) = planned(keys);
    deployment.check(&traffic).unwrap_err().detail
}

#[test]
fn sglang_reserves_windows_and_compressors_for_every_token() {
    for (model, nominal, older, newer) in [
        ("flash", 3_850.25, 15_897.45, 7_033.45),
        ("pro", 5_511.44, 23_691.44, 10_033.84),
    ] {
        for (engine, bytes) in [
            ("engine=vllm", nominal),
            ("engine_version=0.5.14", older),
            ("engine_version=1.0.1", newer),
        ] {
            let keys = format!("model=deepseek-v4-{model} {engine}");
            assert_near(per_token(&keys), bytes, 1e-5);
        }
    }
}

#[test]
fn a_long_request_finds_its_window_already_reserved() {
    let per_request =
        |keys| memory_of(&format!("model=deepseek-v4-pro gpu=b300 tp=8 {keys}")).per_request;
    let long = "input_tokens=64000";
    assert_eq!(
        per_request(format!("{long} engine_version=0.5.14")),
        Bytes::ZERO
    );
    // A ring of 128 FP32 values and scores on each of 31 layers.
    let rings = Bytes(31.0 * 128.0 * 2.0 * 512.0 * 4.0);
    assert_eq!(per_request(long.to_owned()), rings);
    assert!(per_request(String::new()) > rings);
}

#[test]
fn the_windows_share_rises_only_when_they_would_not_fit() {
    let (deployment, _) = planned("model=deepseek-v4-pro gpu=b300 tp=8");
    let (size, cache) = (deployment.worker().cache_size(), Bytes::from_gib(10.0));
    assert_eq!(size.reserved_window_share(cache, 1e4), 0.1);
    let share = size.reserved_window_share(cache, 2e5);
    let tokens = cache / (size.kept_per_token() + size.per_window_token * share);
    assert_near(tokens * share, 2e5, 1e-9);
}

#[test]
fn only_the_older_sglang_keeps_keys_on_layers_without_an_indexer() {
    let keys = |engine| {
        let bytes = per_token(&format!("model=glm-5.2 weights=fp8 kv=fp8 {engine}"));
        (bytes - 78.0 * 656.0) / 132.0
    };
    let engines = [
        "engine_version=0.5.14",
        "engine_version=1.0.1",
        "engine=vllm",
    ];
    assert_eq!(engines.map(keys), [78.0, 21.0, 21.0]);
}

#[test]
fn a_block_index_is_whole_on_each_rank_and_bf16_in_vllm() {
    let key = |keys| (per_token(&format!("model=minimax-m3 kv=fp8 {keys}")) - 60.0 * 256.0) / 57.0;
    assert_eq!(["engine=vllm", "engine=sglang"].map(key), [256.0, 128.0]);
}

#[test]
fn recurrent_states_have_their_published_sizes() {
    for (model, mib) in [
        ("kimi-k3", 428.6),
        ("glm-5.3-flash", 140.8),
        ("nemotron-3-nano", 46.8),
        ("nemotron-3-super", 162.3),
        ("nemotron-3-ultra", 389.1),
    ] {
        let (deployment, _) = planned(&format!("model={model} gpu=b300 tp=8"));
        let state = deployment.worker().cache_size().state;
        assert_near(state / Bytes::from_mib(1.0), mib / 8.0, 1e-3);
    }
}

#[test]
fn latent_experts_are_as_narrow_as_their_input() {
    let memory = memory_of("model=nemotron-3-super gpu=b300 tp=1");
    let experts = Bytes(40.0 * 512.0 * 2.0 * 1024.0 * 2688.0 * 2.0);
    assert_near(memory.gib_of("expert weights"), experts.gib(), 1e-9);
}

#[test]
fn compressed_attention_takes_an_fp8_cache_and_whole_groups() {
    let (deployment, traffic) = planned("model=deepseek-v4-flash gpu=b200 tp=8");
    assert_eq!(deployment.kv, KvType::Fp8);
    assert_eq!(deployment.check(&traffic), Ok(()));
    assert!(refusal("model=deepseek-v4-flash gpu=b200 tp=8 kv=bf16").contains("kv bf16"));
    assert!(refusal("model=deepseek-v4-flash gpu=gb200 tp=16").contains("8 groups"));
}

#[test]
fn a_release_that_lacks_the_model_names_one_that_has_it() {
    for (keys, newer) in [
        ("model=minimax-m3 engine_version=0.5.14", "1.0.1"),
        ("model=kimi-k3 engine=vllm engine_version=0.24.0", "0.35.0"),
        ("model=glm-5.3-flash engine_version=0.5.14", "1.0.1"),
    ] {
        let detail = refusal(&format!("gpu=b300 tp=8 {keys}"));
        assert!(
            detail.contains(&format!("`engine_version` {newer}")),
            "{detail}"
        );
    }
}

#[test]
fn an_unnumbered_build_takes_the_oldest_release_with_the_model() {
    let release = |model| {
        let keys = format!("model={model} gpu=b300 tp=8 engine_version=nightly");
        planned(&keys).0.engine.version.clone()
    };
    assert_eq!(
        ["deepseek-v4-pro", "minimax-m3"].map(release),
        ["0.5.14", "1.0.1"]
    );
}

#[test]
fn the_default_expert_kernel_has_the_models_activation() {
    for (keys, older, newer) in [
        ("minimax-m3 weights=bf16", "triton", "triton"),
        ("minimax-m3 weights=mxfp8", "deep_gemm", "flashinfer_trtllm"),
        (
            "deepseek-v4-flash weights=fp8",
            "deep_gemm",
            "flashinfer_trtllm",
        ),
    ] {
        for (version, kernel) in [("0.24.0", older), ("0.35.0", newer)] {
            let keys = format!("model={keys} gpu=b300 tp=8 engine=vllm engine_version={version}");
            let (deployment, traffic) = planned(&keys);
            assert_eq!(deployment.worker().moe_kernel(), Some(kernel), "{keys}");
            assert_eq!(deployment.check(&traffic), Ok(()), "{keys}");
        }
    }
}

#[test]
fn a_models_own_image_has_the_kernel_that_the_release_lacks() {
    let keys = "model=minimax-m3 weights=mxfp8 gpu=b300 tp=8 engine=vllm engine_version=minimax-m3";
    let (deployment, _) = planned(keys);
    assert_eq!(deployment.engine.version, "0.24.0");
    assert_eq!(deployment.worker().moe_kernel(), Some("flashinfer_trtllm"));
}

#[test]
fn experts_that_low_latency_dispatch_cannot_feed_are_gathered() {
    for engine in ["sglang", "vllm"] {
        let dispatches = |model| {
            let keys = format!(
                "model={model} weights=nvfp4 engine={engine} gpu=gb300 dp=16 ep=16 prefill_tp=4"
            );
            planned(&keys).0.worker().all_to_all()
        };
        let models = ["glm-5.2", "glm-5.3-flash", "minimax-m3", "nemotron-3-ultra"];
        assert_eq!(models.map(dispatches), [true, false, false, false]);
    }
}

#[test]
fn sglang_hands_a_block_index_only_to_a_worker_of_its_own_tp() {
    let keys = "model=minimax-m3 weights=nvfp4 engine=sglang gpu=b300 tp=4";
    assert!(refusal(&format!("{keys} prefill_tp=2")).contains("same tp"));
    let (deployment, traffic) = planned(&format!("{keys} prefill_tp=4"));
    assert_eq!(deployment.check(&traffic), Ok(()));
}

#[test]
fn the_older_vllm_does_not_load_mxfp8_beside_nvfp4() {
    let detail =
        refusal("model=minimax-m3 weights=nvfp4 engine=vllm engine_version=0.24.0 gpu=h200 tp=8");
    assert!(detail.contains("`engine_version` 0.35.0"), "{detail}");
}
