//! What a search is offered.

use std::sync::Arc;

use super::planned;
use crate::deployment::{Deployment, Layout, Pins, Role};
use crate::engine::Engine;
use crate::hardware::Gpu;
use crate::model::catalogue;
use crate::precision::{KvType, Weights};

fn layouts(keys: &str, role: Role, budget: u32, pins: &Pins) -> Vec<[u32; 4]> {
    let (deployment, _) = planned(keys);
    let legal = crate::deployment::Worker {
        role,
        ..deployment.worker()
    }
    .layouts(budget, pins)
    .legal;
    let figures = |Layout { tp, dp, pp, ep }| [tp, dp, pp, ep];
    legal.into_iter().map(figures).collect()
}

#[test]
fn weights_on_offer_are_those_with_kernels_for_the_gpu() {
    use Weights::{Bf16, Fp8, Nvfp4};
    let offer = |keys: &str| planned(keys).0.weights_on_offer();
    assert_eq!(offer("model=llama-3.3-70b gpu=b200"), [Bf16, Fp8, Nvfp4]);
    assert_eq!(offer("model=llama-3.3-70b gpu=h100"), [Bf16, Fp8]);
    assert_eq!(offer("model=llama-3.3-70b gpu=a100 engine=vllm"), [Bf16]);
    assert_eq!(offer("model=llama-2-7b gpu=h100 engine=trtllm"), [Bf16]);
    assert_eq!(
        offer("model=deepseek-r1 gpu=a100 engine=vllm"),
        [Fp8, Nvfp4],
        "by a fallback"
    );
    assert_eq!(offer("model=deepseek-r1 gpu=a100 engine=trtllm"), []);
    assert_eq!(
        planned("model=qwen3-8b gpu=a100").0.kv_on_offer(),
        [KvType::Bf16]
    );
}

#[test]
fn a_small_dense_model_stays_within_a_node() {
    let found = layouts(
        "model=qwen3-8b gpu=h100",
        Role::Aggregated,
        1024,
        &Pins::default(),
    );
    assert_eq!(found.len(), 10, "tp x pp up to 8: {found:?}");
}

#[test]
fn a_large_model_may_span_nodes() {
    let keys = "model=deepseek-v3 gpu=h100";
    let found = layouts(keys, Role::Aggregated, 1024, &Pins::default());
    for layout in [[16, 1, 1, 1], [8, 1, 2, 1], [1, 64, 1, 64], [2, 16, 1, 32]] {
        assert!(found.contains(&layout), "{layout:?}");
    }
    assert!(found.len() < 80);
    assert_eq!(found, layouts(keys, Role::Aggregated, 64, &Pins::default()));
    assert!(found.starts_with(&layouts(keys, Role::Aggregated, 16, &Pins::default())));
}

#[test]
fn a_rack_offers_decode_workers_with_redundant_experts() {
    let offered = |gpu: &str, role| {
        let found = layouts(
            &format!("model=deepseek-v3 gpu={gpu}"),
            role,
            72,
            &Pins::default(),
        );
        found.contains(&[1, 48, 1, 48])
    };
    assert!(offered("gb200", Role::Decode));
    assert!(!offered("gb200", Role::Prefill) && !offered("b200", Role::Decode));
}

#[test]
fn a_pin_reaches_past_the_usual_values() {
    let pins = Pins {
        ep: &[128],
        tp: &[1],
        ..Pins::default()
    };
    let found = layouts("model=deepseek-v3 gpu=h200", Role::Aggregated, 128, &pins);
    assert_eq!(found, [[1, 128, 1, 128]]);

    let pins = Pins {
        tp: &[3],
        ..Pins::default()
    };
    let found = planned("model=qwen3-8b gpu=h100")
        .0
        .worker()
        .layouts(8, &pins);
    assert_eq!(found.legal, []);
    assert_eq!(
        found.refused[0].detail,
        "tp 3 must divide the 32 query heads"
    );
}

/// Else a type on offer would have no layout, or lose some for want of a line in a profile.
#[test]
fn default_kernels_run_wherever_the_types_do() {
    let engines: Vec<_> = Engine::built_in()
        .unwrap()
        .into_iter()
        .map(Arc::new)
        .collect();
    let gpus: Vec<_> = Gpu::measured()
        .unwrap()
        .iter()
        .cloned()
        .map(Arc::new)
        .collect();
    let mut refusals = std::collections::BTreeSet::new();
    for entry in catalogue::entries().unwrap() {
        let model = Arc::new(entry.model());
        for (engine, gpu) in engines
            .iter()
            .flat_map(|engine| gpus.iter().map(move |gpu| (engine, gpu)))
        {
            let mut deployment = Deployment::new(model.clone(), gpu.clone(), engine.clone());
            let sparse = deployment
                .model
                .traits()
                .has(crate::model::BlockTrait::Sparse);
            if sparse && !(90..110).contains(&gpu.sm) {
                continue;
            }
            let wide = Layout {
                dp: 16,
                ep: 16,
                ..Layout::ONE_GPU
            };
            for weights in deployment.weights_on_offer() {
                for kv in deployment.kv_on_offer() {
                    for layout in [Layout::ONE_GPU, wide] {
                        (deployment.weights, deployment.kv) = (weights, kv);
                        deployment.pool.layout = layout;
                        let broken = deployment.worker().check_legal().err();
                        let broken = broken.filter(|violation| violation.rule.contains("kernel"));
                        refusals.extend(broken.map(|violation| (weights, violation.detail)));
                    }
                }
            }
        }
    }
    assert!(refusals.is_empty(), "{refusals:#?}");
}
