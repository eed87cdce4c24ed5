//! Memory and the launch policy, worked by hand.

use proptest::prelude::*;

use super::{assert_near, memory_of, planned};
use crate::deployment::Pins;
use crate::serving::Policy;
use crate::units::Bytes;

fn policy_of(keys: &str) -> Policy {
    let (deployment, traffic) = planned(keys);
    deployment.worker().policy(&traffic)
}

#[test]
fn kv_heads_stop_dividing() {
    let per_token = |tp| memory_of(&format!("model=qwen3-235b-a22b gpu=b200 tp={tp}")).per_token;
    let whole = Bytes(94.0 * 4.0 * 2.0 * 128.0 * 2.0);
    assert_eq!(
        [1, 2, 4, 8].map(per_token),
        [whole, whole / 2.0, whole / 4.0, whole / 4.0]
    );
}

#[test]
fn the_latent_cache_is_whole_on_every_rank() {
    for layout in ["tp=8", "dp=8", "tp=4 dp=2"] {
        let memory = memory_of(&format!("model=deepseek-v3 gpu=b200 {layout}"));
        assert_eq!(memory.per_token, Bytes(70_272.0), "{layout}");
    }
}

#[test]
fn attention_dp_holds_all_attention_weights_on_each_rank() {
    let attention = |layout| {
        memory_of(&format!("model=qwen3-235b-a22b gpu=b200 {layout}")).gib_of("attention weights")
    };
    assert_near(attention("dp=4"), 4.0 * attention("tp=4"), 1e-9);
}

#[test]
fn a_checkpoint_is_charged_for_what_it_leaves_unquantised() {
    let memory = |weights| {
        memory_of(&format!(
            "model=qwen3.5-397b-a17b gpu=b200 tp=4 weights={weights}"
        ))
    };
    let (plain, narrow) = (memory("bf16"), memory("nvfp4"));
    assert_eq!(
        narrow.gib_of("attention weights"),
        plain.gib_of("attention weights")
    );
    let share = narrow.gib_of("expert weights") / plain.gib_of("expert weights");
    assert_near(share, 4.5 / 16.0, 1e-9);
    assert_near(
        plain.gib_of("vision tower"),
        Bytes(455_602_176.0 * 2.0 / 4.0).gib(),
        1e-9,
    );
}

#[test]
fn state_slots_follow_the_engine_the_prefix_cache_and_speculation() {
    let slots = |keys: &str| {
        let (deployment, traffic) =
            planned(&format!("model=qwen3.5-397b-a17b gpu=b300 tp=4 {keys}"));
        let worker = deployment.worker();
        (worker.state_per_request(&worker.cache_size(), &traffic) / Bytes::from_mib(183.2 / 4.0))
            .round()
    };
    for (engine, expected) in [
        ("sglang", [1.0, 5.0, 5.0]),
        ("vllm", [1.0, 2.0, 4.0]),
        ("trtllm", [1.0, 1.0, 5.0]),
    ] {
        let traffic = [
            "",
            "shared_prefix_tokens=500",
            "draft_tokens=3 accept_rate=0.8",
        ];
        let found = traffic.map(|traffic| slots(&format!("engine={engine} {traffic}")));
        assert_eq!(found, expected, "{engine}");
    }
}

#[test]
fn speculation_adds_a_layer_and_its_cache() {
    let keys = "model=deepseek-r1 gpu=b200 tp=8 weights=nvfp4 kv=bf16";
    let speculating = memory_of(&format!("{keys} draft_tokens=2 accept_rate=0.8"));
    assert_eq!(speculating.per_token, Bytes(62.0 * 576.0 * 2.0));
    // The checkpoint leaves the layer in BF16: 256 experts over 8 GPUs are most of it.
    let experts = Bytes(2.0 * 32.0 * 3.0 * 7168.0 * 2048.0).gib();
    assert!((experts..experts * 1.15).contains(&speculating.gib_of("draft layer")));
    assert_eq!(memory_of(keys).gib_of("draft layer"), 0.0);
}

#[test]
fn redundant_experts_fill_the_last_rank() {
    let keys = "model=deepseek-r1 gpu=gb200 engine=sglang dp=48 ep=48 prefill_tp=8";
    assert_eq!(planned(keys).0.worker().redundant_experts(), 32);
    let memory = memory_of(keys);
    assert_near(
        memory.gib_of("expert weights") / memory.gib_of("redundant experts"),
        8.0,
        1e-9,
    );
}

#[test]
fn windowed_layers_keep_only_their_window() {
    let layer = Bytes(8.0 * 2.0 * 64.0 * 2.0);
    let memory = memory_of("model=gpt-oss-120b gpu=h200 engine=vllm engine_version=0.24.0");
    assert_eq!(memory.per_token, layer * 18.0);
    assert_eq!(memory.per_request, layer * (18.0 * (128.0 + 32.0)));
    assert_eq!(
        memory_of("model=gpt-oss-120b gpu=h200 engine=trtllm").per_token,
        layer * 36.0
    );
}

#[test]
fn a_pipeline_stage_holds_its_own_layers() {
    let memory = memory_of("model=qwen3.5-397b-a17b gpu=b200 tp=2 pp=2");
    assert_eq!(
        memory.per_token,
        Bytes(8.0 * 2.0 * 256.0 * 2.0),
        "8 of 15 attention layers"
    );
}

#[test]
fn sglang_default_fraction_follows_its_formula() {
    let reserve = 512.0 + 1.5 * 8192.0 + 2.0 * 256.0 + 128.0 + 464.0 + 8.0;
    let expected = (1000.0 * (1.0 - reserve / (79.19 * 1024.0_f64))).round() / 1000.0;
    assert_eq!(
        memory_of("model=qwen3-32b gpu=h100 max_running=256 max_context=4096").fraction,
        expected
    );
}

#[test]
fn a_larger_token_budget_takes_cache() {
    for engine in ["sglang", "vllm", "trtllm"] {
        let keys = format!("model=qwen3-32b gpu=h200 engine={engine} max_running=64");
        let cache = |budget| memory_of(&format!("{keys} max_batch_tokens={budget}")).cache;
        assert!(
            cache(32768) < cache(4096) - Bytes::from_gib(3.0),
            "{engine}"
        );
    }
}

#[test]
fn only_sglang_divides_its_limits_among_ranks() {
    let limits = |engine| {
        let policy = policy_of(&format!(
            "model=deepseek-v3 gpu=b200 engine={engine} dp=8 ep=8 max_batch_tokens=16384 max_running=512"
        ));
        (policy.ranks, policy.token_budget, policy.max_running)
    };
    assert_eq!(limits("sglang"), (8, 2048, 64));
    assert_eq!(limits("vllm"), (8, 16384, 512));
    assert_eq!(limits("trtllm"), (8, 16384, 512));
}

#[test]
fn a_pinned_running_limit_sets_its_states_aside() {
    let keys = "model=qwen3.5-27b gpu=h200 engine=sglang memory_fraction=0.8";
    let (shared, pinned) = (
        policy_of(keys),
        policy_of(&format!("{keys} max_running=100")),
    );
    assert_eq!(pinned.request_overhead_tokens, 0.0);
    let rest = shared.cache_tokens - 100.0 * shared.request_overhead_tokens;
    assert_near(pinned.cache_tokens, rest, 1e-5);
}

#[test]
fn settings_belong_to_the_decode_worker_but_for_the_token_budget() {
    let (deployment, traffic) = planned(
        "model=qwen3-32b gpu=h200 engine=sglang prefill_workers=1 max_batch_tokens=32768 \
         max_running=7 memory_fraction=0.7 attention_kernel=triton shared_prefix_tokens=100",
    );
    let (prefill, decode) = (deployment.prefill_worker().unwrap(), deployment.worker());
    assert_eq!(
        [prefill, decode].map(|worker| worker.max_batch_tokens()),
        [32768, 8192]
    );
    assert_eq!(
        [prefill, decode].map(|worker| worker.attention_kernel()),
        ["fa3", "triton"]
    );
    assert_eq!(
        [prefill, decode].map(|worker| worker.prefix_cache(&traffic)),
        [true, false]
    );
    assert_eq!(decode.memory(&traffic).fraction, 0.7);
    assert_eq!(decode.policy(&traffic).max_running, 7);
    assert!(prefill.policy(&traffic).max_running > 7);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn parts_add_up_and_the_running_limit_covers_the_cache(
        model in prop::sample::select(&["qwen3-8b", "qwen3.5-35b-a3b", "gpt-oss-120b", "glm-5"][..]),
        gpu in prop::sample::select(&["h100", "b200", "gb300"][..]),
        engine in prop::sample::select(&["sglang", "vllm", "trtllm"][..]),
        input in 1..20_000_u32,
    ) {
        let (mut deployment, traffic) =
            planned(&format!("model={model} gpu={gpu} engine={engine} input_tokens={input}"));
        for layout in deployment.worker().layouts(32, &Pins::default()).legal {
            deployment.pool.layout = layout;
            let worker = deployment.worker();
            if worker.check(&traffic).is_err() {
                continue;
            }
            let (memory, policy) = (worker.memory(&traffic), worker.policy(&traffic));
            let total: Bytes = memory.parts.iter().map(|(_, bytes)| *bytes).sum();
            assert_near(total.0, deployment.pool.gpu.memory.0, 1e-9);
            let request = f64::from(traffic.longest_context()) + policy.request_overhead_tokens;
            let held = (policy.cache_tokens / request) as u32;
            prop_assert!(held >= 1);
            let mut again = deployment.clone();
            again.max_context = Some(memory.context);
            prop_assert_eq!(&again.worker().memory(&traffic), &memory);
            prop_assert_eq!(again.worker().check(&traffic), Ok(()));
            // SGLang's reserve jumps at 300 graphs, so one more request can shrink the cache below that.
            if policy.max_running < held.min(worker.most_running()) {
                again.pool.settings.max_running = Some((policy.max_running + 1) * worker.ranks_in_a_limit());
                let tokens = again.worker().policy(&traffic).cache_tokens;
                prop_assert!((tokens / request) as u32 <= policy.max_running, "{layout:?}");
            }
        }
    }
}
