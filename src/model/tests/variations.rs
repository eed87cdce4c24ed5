//! Families that vary attention and MLP blocks.

use super::*;
use crate::model::{Attention, Block, Part};
use crate::precision::{KvType, Quant, StateType};

fn small(architecture: &str, more: Value) -> Value {
    let common = json!({
        "architectures": [architecture], "hidden_size": 1024, "intermediate_size": 512, "vocab_size": 1000,
        "num_hidden_layers": 4, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 128,
        "max_position_embeddings": 65536,
    });
    with(common, more)
}

/// The attention of each kind of layer, with its count and the kinds of its other blocks.
fn layers(model: &Model) -> Vec<(u32, Attention, String)> {
    let each = model.layers.iter().map(|layers| {
        let Block::Attention(attention) = &layers.blocks[0] else {
            panic!("{layers:?}");
        };
        let rest = Vec::from_iter(layers.blocks[1..].iter().map(Block::kind));
        (layers.repeat, attention.clone(), rest.join(" "))
    });
    each.collect()
}

fn gemma() -> Value {
    let own = json!({
        "layer_types": ["sliding_attention", "sliding_attention", "sliding_attention", "full_attention"],
        "sliding_window": 1024, "head_dim": 256, "global_head_dim": 512, "num_global_key_value_heads": 1,
        "enable_moe_block": true, "num_experts": 16, "top_k_experts": 2, "moe_intermediate_size": 64,
    });
    small("Gemma4ForCausalLM", own)
}

#[test]
fn gemma_has_wider_full_layers_and_experts_beside_its_mlp() {
    let found = layers(&model(&gemma()));
    let said = |(count, attention, rest): &(u32, Attention, String)| {
        format!(
            "{count} {} {} {rest}",
            attention.kv_heads, attention.head_size
        )
    };
    assert_eq!(
        Vec::from_iter(found.iter().map(said)),
        ["3 4 256 mlp moe", "1 1 512 mlp moe"]
    );
    let dense = with(
        gemma(),
        json!({"enable_moe_block": false, "num_experts": null}),
    );
    assert_eq!(layers(&model(&dense))[0].2, "mlp");
    let shared = with(gemma(), json!({"num_kv_shared_layers": 2}));
    assert!(refusal(&shared).contains("`num_kv_shared_layers` is not 0"));
}

#[test]
fn excluding_the_mlp_leaves_the_experts_beside_it_quantised() {
    let scheme = json!({"quant_algo": "NVFP4", "ignore": ["model.layers.*.mlp*"]});
    let model = model(&with(gemma(), json!({"quantization_config": scheme})));
    let quants = [Part::Mlp, Part::Experts].map(|part| model.checkpoints[0].quant(part));
    assert_eq!(quants, [Quant::Bf16, Quant::Nvfp4]);
}

#[test]
fn llama_4_attends_within_chunks_and_alternates_its_experts() {
    let own = json!({
        "intermediate_size_mlp": 2048, "num_local_experts": 8, "num_experts_per_tok": 1,
        "interleave_moe_layer_step": 2, "no_rope_layers": [],
    });
    let model = model(&small("Llama4ForCausalLM", own));
    let found = layers(&model).into_iter();
    let found =
        Vec::from_iter(found.map(|(count, own, rest)| format!("{count} {} {rest}", own.chunked)));
    assert_eq!(found, ["2 true mlp", "1 true moe", "1 false moe"]);
    let attention = 2 * 1024 * 1024 + 2 * 512 * 1024;
    let (mlp, moe) = (3 * 1024 * 2048, 9 * 3 * 1024 * 512 + 8 * 1024);
    let by_hand = 4 * attention + 2 * mlp + 2 * moe + 2 * 1000 * 1024;
    assert_eq!(model.parameters(), f64::from(by_hand));
}

#[test]
fn values_may_be_smaller_than_keys() {
    let own = json!({
        "head_dim": 192, "v_head_dim": 128, "swa_num_key_value_heads": 8, "sliding_window": 128,
        "hybrid_layer_pattern": [0, 1, 1, 1], "moe_layer_freq": [0, 1, 1, 1], "n_routed_experts": 8,
        "num_experts_per_tok": 2, "moe_intermediate_size": 64, "add_swa_attention_sink_bias": true,
    });
    let model = model(&small("MiMoV2FlashForCausalLM", own));
    let bytes = |block: &Block| {
        block
            .cache(1, KvType::Bf16, StateType::Fp32)
            .unwrap()
            .per_token
            .0
    };
    assert_eq!(bytes(&model.layers[0].blocks[0]), 4.0 * 320.0 * 2.0);
    assert_eq!(bytes(&model.layers[1].blocks[0]), 8.0 * 320.0 * 2.0);
    assert_eq!(
        Vec::from_iter(layers(&model).iter().map(|kind| kind.1.sinks)),
        [false, true]
    );
    assert_eq!((model.draft_layers, model.draft[1].kind()), (3, "mlp"));
    document::assert_reads_back(&model);
}

#[test]
fn step_gives_its_windows_more_heads_and_lists_its_draft_layers_too() {
    let own = json!({
        "layer_types": ["full_attention", "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention"],
        "sliding_window": 512, "num_attention_groups": 2, "attention_other_setting": {"num_attention_heads": 12},
        "moe_layers_enum": "1,2,3", "moe_num_experts": 8, "moe_top_k": 2, "moe_intermediate_size": 64,
        "num_nextn_predict_layers": 1,
    });
    let config = small("Step3p5ForCausalLM", own);
    let found = layers(&model(&config)).into_iter();
    let said = |(count, own, rest): (u32, Attention, String)| {
        format!("{count} {} {} {rest}", own.query_heads, own.kv_heads)
    };
    assert_eq!(Vec::from_iter(found.map(said)), ["1 8 2 mlp", "3 12 2 moe"]);
    let wrong = with(config, json!({"moe_top_k": "two"}));
    assert!(refusal(&wrong).contains("`moe_top_k` must be"));
}

#[test]
fn a_searched_architecture_may_drop_a_layer_s_attention() {
    let layer =
        |attention: Value, times: f64| json!({"attention": attention, "ffn": {"ffn_mult": times}});
    let listed = [
        layer(json!({"n_heads_in_group": 4}), 5.25),
        layer(json!({"no_op": true}), 1.0),
    ];
    let config = small(
        "DeciLMForCausalLM",
        json!({"num_hidden_layers": 2, "block_configs": listed}),
    );
    let attention = 2 * 1024 * 1024 + 2 * 256 * 1024;
    let by_hand = attention + 3 * 1024 * (3584 + 768) + 2 * 1000 * 1024;
    assert_eq!(model(&config).parameters(), f64::from(by_hand));
}

#[test]
fn each_processor_makes_its_own_tokens_of_an_image() {
    for (name, size, tokens) in [
        ("qwen3-vl-8b", (1024, 768), 32 * 24),
        ("qwen3.5-27b", (1920, 1080), 60 * 34),
        ("qwen3.5-27b", (32, 32), 64),
        ("qwen3.5-27b", (8192, 8192), 16_384),
        ("kimi-k2.5", (1024, 768), 37 * 28),
        ("kimi-k2.5", (4000, 4000), 4096),
        ("gemma-4-31b", (1024, 768), 19 * 14),
        ("gemma-4-31b", (64, 64), 16 * 16),
    ] {
        let encoder = Model::load(name).unwrap().vision.unwrap();
        assert_eq!(encoder.tokens(size.0, size.1), tokens, "{name} {size:?}");
    }
}
