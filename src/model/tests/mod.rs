mod catalogue;
mod config;
mod document;
mod drafter;
mod families;
mod fuzz;
mod like;
mod quantisation;
mod variations;

use serde_json::{Value, json};

use super::Model;
use super::config::{Source, read};
use crate::error::Result;

fn read_text(config: &str, quant_config: Option<&str>) -> Result<Model> {
    read_as("me/mine", config, quant_config)
}

fn read_as(id: &str, config: &str, quant_config: Option<&str>) -> Result<Model> {
    let source = |place: &str, text: &str| Source {
        place: place.to_owned(),
        text: text.to_owned(),
    };
    let quant_config = quant_config.map(|text| source("hf_quant_config.json", text));
    let config = source("config.json", config);
    read(id, &config, quant_config.as_ref())
}

fn model(config: &Value) -> Model {
    read_text(&config.to_string(), None).unwrap()
}

fn refusal(config: &Value) -> String {
    let outcome = read_text(&config.to_string(), None);
    outcome.unwrap_err().to_string()
}

fn with(mut config: Value, changes: Value) -> Value {
    let changes = changes.as_object().unwrap().clone();
    config.as_object_mut().unwrap().extend(changes);
    config
}

/// Llama-3.1-8B.
fn dense() -> Value {
    json!({
        "architectures": ["LlamaForCausalLM"], "hidden_size": 4096, "intermediate_size": 14336,
        "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
        "vocab_size": 128256, "max_position_embeddings": 131072,
    })
}

/// DeepSeek-V3.
fn latent() -> Value {
    json!({
        "architectures": ["DeepseekV3ForCausalLM"], "hidden_size": 7168, "vocab_size": 129280,
        "num_hidden_layers": 61, "first_k_dense_replace": 3, "intermediate_size": 18432,
        "num_attention_heads": 128, "q_lora_rank": 1536, "kv_lora_rank": 512,
        "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "n_routed_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 2048,
        "n_shared_experts": 1, "num_nextn_predict_layers": 1, "max_position_embeddings": 163840,
    })
}

/// Qwen3.5-397B-A17B.
fn hybrid() -> Value {
    json!({
        "architectures": ["Qwen3_5MoeForConditionalGeneration"],
        "text_config": {
            "hidden_size": 4096, "vocab_size": 248320, "max_position_embeddings": 262144,
            "num_hidden_layers": 60, "num_attention_heads": 32, "mtp_num_hidden_layers": 1,
            "linear_num_key_heads": 16, "linear_num_value_heads": 64, "linear_conv_kernel_dim": 4,
            "linear_key_head_dim": 128, "linear_value_head_dim": 128, "num_experts": 512,
            "num_experts_per_tok": 10, "moe_intermediate_size": 1024,
            "shared_expert_intermediate_size": 1024,
        },
        "vision_config": {
            "depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "patch_size": 16,
            "temporal_patch_size": 2, "spatial_merge_size": 2, "num_position_embeddings": 2304,
        },
    })
}

/// Holds the config to the entry in everything but names.
fn assert_is_entry(config: &Value, quant_config: Option<Value>, name: &str) {
    let quant_config = quant_config.map(|config| config.to_string());
    let entry = Model::load(name).unwrap();
    let id = entry.checkpoints[0].id.clone();
    let read = read_as(&id, &config.to_string(), quant_config.as_deref()).unwrap();
    let mut entry = entry.published_as(&id).unwrap();
    entry.name = id;
    entry.acceptance = None;
    assert_eq!(read, entry);
}
