//! Configs of the newer kinds of block, held to their catalogue entries.

use serde_json::{Value, json};

use super::{assert_is_entry, latent, model, refusal, with};
use crate::model::{Block, BlockTrait, Model, Part};
use crate::precision::Quant;

/// DeepSeek-V4-Flash.
pub(super) fn compressed() -> Value {
    let ratio = |layer| if layer % 2 == 0 { 4 } else { 128 };
    let ratios = [0, 0].into_iter().chain((2..43).map(ratio)).chain([0]);
    json!({
        "architectures": ["DeepseekV4ForCausalLM"], "hidden_size": 4096, "vocab_size": 129280,
        "max_position_embeddings": 1048576, "num_hidden_layers": 43, "hc_mult": 4,
        "compress_ratios": Vec::from_iter(ratios), "num_attention_heads": 64, "head_dim": 512,
        "qk_rope_head_dim": 64, "q_lora_rank": 1024, "o_groups": 8, "o_lora_rank": 1024,
        "sliding_window": 128, "index_n_heads": 64, "index_head_dim": 128, "index_topk": 512,
        "n_routed_experts": 256, "num_experts_per_tok": 6, "moe_intermediate_size": 2048,
        "n_shared_experts": 1, "num_nextn_predict_layers": 1, "expert_dtype": "fp4",
        "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    })
}

/// MiniMax-M3.
pub(super) fn block_sparse() -> Value {
    let marks = Vec::from_iter((0..60).map(|layer| u32::from(layer >= 3)));
    json!({
        "architectures": ["MiniMaxM3SparseForCausalLM"], "hidden_size": 6144, "vocab_size": 200064,
        "max_position_embeddings": 1048576, "num_hidden_layers": 60, "num_attention_heads": 64,
        "num_key_value_heads": 4, "head_dim": 128, "dense_intermediate_size": 12288,
        "intermediate_size": 3072, "shared_intermediate_size": 3072, "num_local_experts": 128,
        "num_experts_per_tok": 4, "moe_layer_freq": marks,
        "sparse_attention_config": {
            "sparse_attention_freq": marks, "sparse_disable_index_value": marks,
            "sparse_num_index_heads": 4, "sparse_index_dim": 128, "sparse_block_size": 128,
            "sparse_topk_blocks": 16,
        },
    })
}

/// Kimi-K3, with its layers numbered from `first`.
pub(super) fn kda(first: u32) -> Value {
    let is_full = |layer: &u32| (layer - first) % 4 == 3 || layer - first == 92;
    let (full, kda): (Vec<_>, Vec<_>) = (first..first + 93).partition(is_full);
    json!({
        "architectures": ["KimiK3ForConditionalGeneration"], "hidden_size": 7168,
        "vocab_size": 163840, "max_position_embeddings": 1048576, "num_hidden_layers": 93,
        "linear_attn_config": {
            "kda_layers": kda, "full_attn_layers": full, "num_heads": 96, "head_dim": 128,
            "short_conv_kernel_size": 4, "use_full_rank_gate": true,
        },
        "num_attention_heads": 96, "q_lora_rank": 1536, "kv_lora_rank": 512, "v_head_dim": 128,
        "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "mla_use_output_gate": true,
        "first_k_dense_replace": 1, "intermediate_size": 33792, "num_experts": 896,
        "num_experts_per_token": 16, "moe_intermediate_size": 3072, "num_shared_experts": 2,
        "routed_expert_hidden_size": 3584,
    })
}

/// Nemotron-3-Super.
pub(super) fn mamba() -> Value {
    json!({
        "architectures": ["NemotronHForCausalLM"], "hidden_size": 4096, "vocab_size": 131072,
        "max_position_embeddings": 262144, "hybrid_override_pattern": "MEMEMEMEM*E".repeat(8),
        "mamba_num_heads": 128, "mamba_head_dim": 64, "ssm_state_size": 128, "n_groups": 8,
        "conv_kernel": 4, "num_attention_heads": 32, "num_key_value_heads": 2, "head_dim": 128,
        "n_routed_experts": 512, "num_experts_per_tok": 22, "moe_intermediate_size": 2688,
        "moe_latent_size": 1024, "moe_shared_expert_intermediate_size": 5376,
        "num_nextn_predict_layers": 1, "mtp_hybrid_override_pattern": "*E",
    })
}

fn sparse(keys: Value) -> Value {
    let indexer = json!({
        "architectures": ["GlmMoeDsaForCausalLM"], "num_hidden_layers": 78,
        "index_n_heads": 32, "index_head_dim": 128, "index_topk": 2048,
    });
    with(with(latent(), indexer), keys)
}

#[test]
fn configs_read_as_their_catalogue_entries() {
    assert_is_entry(&compressed(), None, "deepseek-v4-flash");
    assert_is_entry(&mamba(), None, "nemotron-3-super");
    for (config, name) in [
        (block_sparse(), "minimax-m3"),
        (kda(1), "kimi-k3"),
        (kda(0), "kimi-k3"),
    ] {
        assert_eq!(model(&config).layers, Model::load(name).unwrap().layers);
    }
}

#[test]
fn shared_indexers_are_found_in_any_spelling() {
    let is_full = |layer: &u32| *layer < 3 || layer % 4 == 2;
    let each = |full, shared| (0..78).map(move |n| if is_full(&n) { full } else { shared });
    for keys in [
        json!({"indexer_types": Vec::from_iter(each("full", "shared"))}),
        json!({"index_topk_pattern": String::from_iter(each("F", "S"))}),
        json!({"index_topk_freq": 4, "index_skip_topk_offset": 3}),
    ] {
        let model = model(&sparse(keys));
        let shares = |block: &Block| block.traits().has(BlockTrait::SharedIndex);
        let shared = model.blocks().filter(|(block, _)| shares(block));
        assert_eq!(shared.map(|(_, layers)| layers).sum::<u32>(), 57);
        assert!(!model.draft.iter().any(shares));
    }
}

#[test]
fn nvfp4_experts_leave_the_rest_of_an_fp8_checkpoint_as_it_was() {
    let experts = (0..43).map(|n| {
        (
            format!("layers.{n}.ffn.experts"),
            json!({"quant_algo": "NVFP4"}),
        )
    });
    let quantisation = json!({"quantization_config": {
        "quant_method": "fp8", "weight_block_size": [128, 128], "quant_algo": "MIXED_PRECISION",
        "ignore": ["*.attn.*", "*.ffn.shared_experts.*"], "quantized_layers": Value::from_iter(experts),
    }});
    let found = &model(&with(compressed(), quantisation)).checkpoints[0];
    let parts = [
        Part::Experts,
        Part::AttentionInput,
        Part::SharedExpert,
        Part::Compressor,
    ];
    let expected = [Quant::Nvfp4, Quant::Fp8Block, Quant::Fp8Block, Quant::Bf16];
    assert_eq!(parts.map(|part| found.quant(part)), expected);
}

#[test]
fn exclusions_go_by_the_familys_own_module_names() {
    let quantisation = json!({"quantization_config": {
        "quant_algo": "NVFP4", "exclude_modules": ["backbone.layers.0.mixer.in_proj", "*.mixer.q_proj"],
    }});
    let found = &model(&with(mamba(), quantisation)).checkpoints[0];
    assert_eq!(found.quant(Part::AttentionInput), Quant::Bf16);
    let shares = Vec::from_iter(found.shares(Part::MambaInput));
    assert_eq!(shares, [(Quant::Bf16, 0.025), (Quant::Nvfp4, 0.975)]);
}

#[test]
fn lists_that_do_not_describe_the_layers_are_refused() {
    let mut twice = kda(1);
    twice["linear_attn_config"]["kda_layers"][0] = json!(4);
    let mut with_values = block_sparse();
    with_values["sparse_attention_config"]["sparse_disable_index_value"][9] = json!(0);
    for (config, cause) in [
        (
            with(compressed(), json!({"compress_ratios": [4]})),
            "lists 1 layers",
        ),
        (
            with(compressed(), json!({"compress_ratios": vec![2; 43]})),
            "holds 2",
        ),
        (twice, "each of the 93 layers once"),
        (with_values, "an index with values"),
        (
            with(block_sparse(), json!({"moe_layer_freq": [0, 1]})),
            "lists 2 layers",
        ),
        (
            with(mamba(), json!({"hybrid_override_pattern": "Mé*"})),
            "holds `é`",
        ),
        (
            with(mamba(), json!({"num_hidden_layers": 52})),
            "88 layers are listed",
        ),
        (
            sparse(json!({"index_topk_pattern": "S"})),
            "the first layer",
        ),
    ] {
        let message = refusal(&config);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_model_with_thin_tables_is_refused_by_name_with_the_reason() {
    let by_name = |name| Model::load(name).unwrap_err().to_string();
    for message in [
        refusal(&json!({"architectures": ["DeepseekV41ForCausalLM"]})),
        by_name("deepseek-ai/DeepSeek-V4.1-Flash"),
        by_name("deepseek-v4.1-flash"),
    ] {
        assert!(
            message.contains("DeepSeek-V4.1-Flash is not planned"),
            "{message}"
        );
        assert!(message.contains("too thin"), "{message}");
    }
}
