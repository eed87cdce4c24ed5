use serde_json::json;

use super::*;
use crate::model::{Attention, Block};

/// The number of layers and the attention of each kind of layer.
fn attention(config: &Value) -> Vec<(u32, Attention)> {
    let of_block = |(block, repeat): (&Block, u32)| match block {
        Block::Attention(attention) => Some((repeat, attention.clone())),
        _ => None,
    };
    model(config).blocks().filter_map(of_block).collect()
}

#[test]
fn a_config_of_a_catalogue_model_gives_its_entry() {
    assert_is_entry(&dense(), None, "llama-3.1-8b");
    assert_is_entry(&hybrid(), None, "qwen3.5-397b-a17b");
    let sparse = json!({
        "architectures": ["DeepseekV32ForCausalLM"],
        "index_n_heads": 64, "index_head_dim": 128, "index_topk": 2048,
        "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    });
    assert_is_entry(&with(latent(), sparse), None, "deepseek-v3.2");
    let alternating = json!({
        "model_type": "gpt_oss", "hidden_size": 2880, "intermediate_size": 2880,
        "num_hidden_layers": 24, "num_attention_heads": 64, "num_local_experts": 32,
        "num_experts_per_tok": 4, "vocab_size": 201088, "max_position_embeddings": 131072,
        "quantization_config": {
            "quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"],
        },
    });
    assert_is_entry(&alternating, None, "gpt-oss-20b");
}

#[test]
fn a_nested_text_side_brings_its_own_quantisation() {
    let text_config = json!({
        "num_attention_heads": 64, "first_k_dense_replace": 1, "n_routed_experts": 384,
        "num_nextn_predict_layers": 0, "vocab_size": 163840, "max_position_embeddings": 262144,
        "quantization_config": {
            "quant_method": "compressed-tensors",
            "config_groups": {"all": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 32}}},
            "ignore": ["re:.*(self_attn|shared_experts)", r"re:.*mlp\.(up|down)_proj$"],
        },
    });
    let config = json!({
        "architectures": ["KimiK25ForConditionalGeneration"], "model_type": "kimi_k25",
        "text_config": with(latent(), text_config),
        "vision_config": {
            "vt_num_hidden_layers": 27, "vt_hidden_size": 1152, "vt_intermediate_size": 4304,
            "patch_size": 14, "init_pos_emb_height": 64, "init_pos_emb_width": 64,
        },
    });
    assert_is_entry(&config, None, "kimi-k2.5");
}

#[test]
fn null_or_absent_sizes_take_what_transformers_takes() {
    let heads = |changes| {
        let (_, found) = attention(&with(dense(), changes)).remove(0);
        (found.kv_heads, found.head_size)
    };
    let nulls = json!({"head_dim": null, "num_key_value_heads": null, "quantization_config": null});
    assert_eq!(heads(nulls), (32, 128));
    assert_eq!(heads(json!({"head_dim": 64.0})), (8, 64));
    assert_eq!(heads(json!({"hidden_size": 1024})), (8, 32));
    let qwen = json!({"architectures": ["Qwen3ForCausalLM"], "hidden_size": 1024});
    assert_eq!(heads(qwen), (8, 128));
}

#[test]
fn a_window_applies_only_where_the_architecture_uses_it() {
    let windows = |architecture: &str, changes| {
        let config = json!({"architectures": [architecture], "sliding_window": 512});
        let found = attention(&with(with(dense(), config), changes));
        Vec::from_iter(found.iter().map(|(count, block)| (*count, block.window)))
    };
    assert_eq!(windows("LlamaForCausalLM", json!({})), [(32, None)]);
    assert_eq!(windows("Qwen2ForCausalLM", json!({})), [(32, None)]);
    assert_eq!(windows("MistralForCausalLM", json!({})), [(32, Some(512))]);
    let off = json!({"sliding_window": null});
    assert_eq!(windows("MistralForCausalLM", off), [(32, None)]);
    let late = json!({"use_sliding_window": true, "max_window_layers": 20});
    let expected = [(20, None), (12, Some(512))];
    assert_eq!(windows("Qwen2ForCausalLM", late), expected);
}

#[test]
fn dense_layers_among_experts_are_counted() {
    let changes = json!({
        "architectures": ["Qwen3MoeForCausalLM"], "num_experts": 8, "num_experts_per_tok": 2,
        "moe_intermediate_size": 512, "decoder_sparse_step": 2, "mlp_only_layers": [1, 2],
    });
    let model = model(&with(dense(), changes));
    let kinds = model.layers.iter().map(|l| (l.repeat, l.blocks[1].kind()));
    assert_eq!(Vec::from_iter(kinds), [(17, "mlp"), (15, "moe")]);
}

#[test]
fn rope_scaling_stretches_the_context() {
    let context = |scaling| {
        let changes = json!({"max_position_embeddings": 40960, "rope_scaling": scaling});
        model(&with(dense(), changes)).max_context
    };
    let yarn = json!({"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768});
    assert_eq!(context(yarn), 131_072);
    assert_eq!(context(json!({"rope_type": "linear", "factor": 2})), 81_920);
    assert_eq!(context(json!({"rope_type": "llama3", "factor": 8})), 40_960);
}

#[test]
fn a_vision_tower_counts_each_merger() {
    let tower = json!({"vision_config": {
        "depth": 2, "hidden_size": 10, "num_heads": 2, "intermediate_size": 30, "patch_size": 2,
        "temporal_patch_size": 2, "spatial_merge_size": 2, "num_position_embeddings": 5,
        "deepstack_visual_indexes": [0, 1],
    }});
    let (encoder, patches, positions) = (2 * (400 + 600), 24 * 10, 5 * 10);
    let merger = 40 * 40 + 40 * 4096;
    assert_eq!(
        model(&with(hybrid(), tower)).vision_parameters,
        encoder + patches + positions + 3 * merger
    );
}

#[test]
fn what_is_not_modelled_is_refused_by_name() {
    for (config, changes, named) in [
        (
            dense(),
            json!({"architectures": ["GemmaForCausalLM"]}),
            "GemmaForCausalLM",
        ),
        (
            dense(),
            json!({"architectures": ["LlamaModel"], "model_type": "llama"}),
            "LlamaModel",
        ),
        (dense(), json!({"model_type": "jamba"}), "jamba"),
        (
            dense(),
            json!({"layer_types": ["chunked_attention"]}),
            "chunked_attention",
        ),
        (latent(), json!({"q_lora_rank": null}), "q_lora_rank"),
    ] {
        let message = refusal(&with(config, changes));
        assert!(message.contains(named), "{message}");
        assert!(message.contains("not modelled"), "{message}");
    }
}

#[test]
fn bad_fields_are_named() {
    for (changes, cause) in [
        (
            json!({"architectures": null}),
            "neither `architectures` nor `model_type`",
        ),
        (json!({"hidden_size": null}), "`hidden_size` is missing"),
        (json!({"hidden_size": 4097}), "`head_dim` is missing"),
        (
            json!({"vocab_size": -1}),
            "`vocab_size` must be a whole number",
        ),
        (json!({"vocab_size": 2.5}), "not 2.5"),
        (
            json!({"num_attention_heads": 0}),
            "`num_attention_heads` must be",
        ),
        (
            json!({"num_key_value_heads": 5}),
            "must be a multiple of `kv_heads` (5)",
        ),
        (
            json!({"text_config": {"hidden_size": "wide"}}),
            "`text_config.hidden_size`",
        ),
        (
            json!({"num_hidden_layers": 4_000_000_000u32}),
            "from 1 to 4096",
        ),
        (json!({"layer_types": ["full_attention"]}), "lists 1 layers"),
        (json!({"vision_config": {}}), "unknown tower"),
    ] {
        let message = refusal(&with(dense(), changes));
        assert!(message.starts_with("config.json: "), "{message}");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn pythons_non_finite_numbers_are_read_but_are_no_sizes() {
    let adding = |fields: &str| dense().to_string().replace('}', &format!(",{fields}}}"));
    let text = adding(r#""note":"\\\" NaN é","limits":[-Infinity,Infinity,NaN]"#);
    assert_eq!(read_text(&text, None).unwrap(), model(&dense()));
    let message = read_text(&adding(r#""head_dim":NaN"#), None).unwrap_err();
    assert!(message.to_string().contains(r#"not "NaN""#));
}

#[test]
fn deep_nesting_is_refused() {
    let text = r#"{"text_config":"#.repeat(100_000);
    let message = read_text(&text, None).unwrap_err().to_string();
    assert!(message.contains("recursion limit"), "{message}");
}

#[test]
fn a_checkpoints_name_tells_chat_coder_and_base_models_apart() {
    let experts = json!({
        "architectures": ["Qwen3MoeForCausalLM"], "num_experts": 8, "num_experts_per_tok": 2,
        "moe_intermediate_size": 128,
    });
    let config = with(dense(), experts).to_string();
    for (id, reasoning, tool_call) in [
        ("Qwen/Qwen3-30B-A3B", Some("qwen3"), Some("hermes")),
        ("Qwen/Qwen3-30B-A3B-Instruct-2507", None, Some("hermes")),
        (
            "Qwen/Qwen3-30B-A3B-Thinking-2507",
            Some("deepseek_r1"),
            Some("hermes"),
        ),
        (
            "Qwen/Qwen3-Coder-30B-A3B-Instruct",
            None,
            Some("qwen3_coder"),
        ),
        ("Qwen/Qwen3-30B-A3B-Base", None, None),
        ("/data-base/my-tune/", None, Some("hermes")),
    ] {
        let model = read_as(id, &config, None).unwrap();
        let found = model.parsers.get("vllm").cloned().unwrap_or_default();
        assert_eq!(found.reasoning.as_deref(), reasoning, "{id}");
        assert_eq!(found.tool_call.as_deref(), tool_call, "{id}");
    }
}

#[test]
fn remote_code_follows_the_model_type_where_the_architecture_is_shared() {
    let typed = |kind| model(&with(latent(), json!({"model_type": kind}))).needs_remote_code;
    assert!(typed("kimi_k2") && !typed("deepseek_v3"));
}

#[test]
fn a_classifier_is_planned_for_reranking() {
    let named = |name: &str| model(&with(dense(), json!({"architectures": [name]}))).endpoint;
    assert_eq!(named("Qwen3ForSequenceClassification").name(), "rerank");
    assert_eq!(named("Qwen3ForCausalLM").name(), "completions");
}
