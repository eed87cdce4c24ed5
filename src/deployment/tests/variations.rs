//! What each engine reserves for drafters, and for families that vary the usual attention.

use super::*;

#[test]
fn a_drafter_takes_weights_and_cache_only_when_it_drafts() {
    let keys = "model=minimax-m3 engine=vllm gpu=b200 tp=8 accept_rate=0.7";
    let (plain, drafting) = (
        memory_of(keys),
        memory_of(&format!("{keys} draft_tokens=3")),
    );
    // 64 KV heads of 128, in BF16, over 8 ranks.
    assert_eq!(
        (drafting.per_token - plain.per_token).0,
        2.0 * 8.0 * 128.0 * 2.0
    );
    let (hidden, heads) = (6144.0, 64.0 * 128.0);
    let split =
        2.0 * hidden * 3.0 * heads + heads * hidden + 3.0 * hidden * 18_432.0 + 200_064.0 * hidden;
    let by_hand = 2.0 * (split / 8.0 + 3.0 * hidden * hidden);
    assert_near((drafting.weights - plain.weights).0, by_hand, 1e-9);
    assert_eq!(plain.gib_of("draft layer"), 0.0);
}

#[test]
fn a_token_takes_the_layers_that_its_engine_keeps_for_it() {
    let layer = 2.0 * 128.0 * 2.0;
    for (keys, layers) in [
        ("model=llama-4-scout engine=sglang input_tokens=9000", 12.0),
        ("model=llama-4-scout engine=sglang", 48.0),
        ("model=llama-4-scout engine=vllm", 48.0),
        ("model=nemotron-super-49b engine=sglang", 80.0),
        ("model=nemotron-super-49b engine=vllm", 49.0),
    ] {
        let memory = memory_of(&format!("{keys} gpu=h200 tp=8"));
        assert_near(memory.per_token.0, layers * layer, 1e-9);
    }
}

#[test]
fn vllm_pads_windowed_layers_to_whole_groups() {
    let window = |engine| {
        let (deployment, _) = planned(&format!(
            "model=mimo-v2-flash gpu=h200 tp=4 engine={engine}"
        ));
        deployment.worker().cache_size().per_window_token
    };
    assert_near(window("vllm") / window("sglang"), 45.0 / 39.0, 1e-9);
}

#[test]
fn sglang_sets_a_whole_window_aside_for_each_request_of_its_running_limit() {
    let keys = "model=gemma-4-31b gpu=h200 input_tokens=100 output_tokens=100";
    // 50 layers of 16 heads of 256, in BF16; the window, 128 steps between evictions and two pages.
    let token = 50.0 * 16.0 * 2.0 * 256.0 * 2.0;
    let each = token * (1024.0 + 128.0 + 128.0);
    let memory = memory_of(keys);
    assert_near(memory.per_request.0, each, 1e-9);
    let reserved = f64::from(memory.running) * each + 2.0 * 8192.0 * token;
    assert!(reserved < memory.cache.0 && memory.cache.0 < reserved + 2.0 * each);
    for other in ["engine=vllm", "prefix_cache=on"] {
        let memory = memory_of(&format!("{keys} {other}"));
        assert_near(memory.per_request.0, 200.0 * token, 1e-9);
    }
    let (deployment, traffic) = planned(&format!("{keys} max_running=256"));
    let worker = deployment.worker();
    let refusal = worker.check_fit(&worker.memory(&traffic), &traffic);
    assert!(
        refusal
            .unwrap_err()
            .detail
            .contains("windows that max_running sets aside")
    );
}

#[test]
fn sglang_quantises_only_what_fits_in_bf16() {
    let fits = |keys: &str| {
        let (deployment, traffic) =
            planned(&format!("model=llama-4-scout gpu=b200 weights=fp8 {keys}"));
        let worker = deployment.worker();
        worker
            .check_fit(&worker.memory(&traffic), &traffic)
            .map_err(|broken| broken.detail)
    };
    // 108.6B weights take 202 GiB in BF16, and a B200 has 178.
    assert!(
        fits("")
            .unwrap_err()
            .contains("before it quantises them, which takes 202.")
    );
    assert_eq!((fits("tp=2"), fits("engine=vllm")), (Ok(()), Ok(())));
}
