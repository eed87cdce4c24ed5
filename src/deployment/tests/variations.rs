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
        ("model=llama-4-scout engine=sglang", 12.0),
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
