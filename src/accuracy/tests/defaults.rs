//! What a run takes where it says nothing.

use super::{case, run_with};
use crate::precision::KvType;

#[test]
fn drafts_without_a_rate_take_the_models_typical_one() {
    let rate = |changes| case(&run_with(changes)).question.traffic.accept_rate;
    assert_eq!(rate("model=deepseek-v3.2 draft_tokens=2"), Some(0.66));
    assert_eq!(rate("model=qwen3.5-27b accept_rate=Typical"), Some(0.76));
    assert_eq!(
        rate("model=qwen3.5-27b draft_tokens=2 accept_rate=90%"),
        Some(0.9)
    );
    assert_eq!(rate("model=qwen3.5-27b draft_tokens=0"), None);
}

#[test]
fn a_blank_cache_type_follows_the_checkpoint() {
    let kv = |changes| case(&run_with(changes)).deployment.kv;
    assert_eq!(kv("weights=fp8"), KvType::Fp8);
    let forced = case(&run_with("weights=fp8 engine=trtllm"))
        .deployment
        .kv_on_offer();
    assert_eq!(forced, [KvType::Fp8]);
    assert_eq!(kv("weights=bf16"), KvType::Bf16);
    assert_eq!(kv("weights=fp8 kv=bf16"), KvType::Bf16);
    assert_eq!(kv("model=minimax-m2.5 weights=fp8"), KvType::Bf16);
}

#[test]
fn a_run_says_how_its_tokens_reached_their_experts() {
    let dispatches = |column: &str| {
        let run = run_with(&format!(
            "model=deepseek-r1 engine=sglang tp=1 dp=16 ep=16 {column}"
        ));
        case(&run).deployment.worker().all_to_all()
    };
    assert!(dispatches("") && dispatches("all_to_all=deepep"));
    assert!(!dispatches("all_to_all=") && !dispatches("all_to_all=none"));
}

#[test]
fn each_pool_has_its_own_running_limit() {
    let run = run_with("max_running=64 prefill_max_running=2");
    let deployment = case(&run).deployment;
    assert_eq!(deployment.pool.settings.max_running, Some(64));
    assert_eq!(deployment.prefill.unwrap().settings.max_running, Some(2));
}
