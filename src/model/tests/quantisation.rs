use serde_json::json;

use super::*;
use crate::model::{Checkpoint, Part};
use crate::precision::{Quant, Weights};

fn quantised(config: Value, scheme: Value) -> Value {
    with(config, json!({"quantization_config": scheme}))
}

fn checkpoint(config: Value, scheme: Value) -> Checkpoint {
    model(&quantised(config, scheme)).checkpoints.remove(0)
}

fn one_group(weights: Value, activations: Value) -> Value {
    let group = json!({"weights": weights, "input_activations": activations});
    json!({"quant_method": "compressed-tensors", "config_groups": {"only": group}})
}

/// FP8 attention, and MLPs in NVFP4 but for the first 8 layers in FP8 and the last 8 in BF16.
pub fn mixed_precision() -> Value {
    let mut layers = json!({"lm_head": {"quant_algo": "NVFP4"}});
    for index in 0..24 {
        let mlp = if index < 8 { "FP8" } else { "NVFP4" };
        layers[format!("model.layers.{index}.mlp")] = json!({"quant_algo": mlp});
    }
    layers["model.layers.*.self_attn"] = json!({"quant_algo": "FP8"});
    let scheme = json!({"quant_algo": "MIXED_PRECISION", "quantized_layers": layers});
    quantised(dense(), scheme)
}

#[test]
fn a_separate_model_opt_file_gives_the_catalogues_checkpoint() {
    let file = |excluded| json!({"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8", "exclude_modules": excluded}});
    let excluded = json!(["*.q_a_proj", "*.q_b_proj", "*.kv_*", "model.layers.61*"]);
    assert_is_entry(&latent(), Some(file(excluded)), "DeepSeek-V3.1-NVFP4");
    let excluded = json!([
        "model.language_model.layers.*_attn*",
        "*.shared_expert.*",
        "mtp*"
    ]);
    assert_is_entry(&hybrid(), Some(file(excluded)), "Qwen3.5-397B-A17B-NVFP4");
}

#[test]
fn each_quantiser_gives_its_storage() {
    let float = |bits, more| with(json!({"type": "float", "num_bits": bits}), more);
    for (scheme, quant) in [
        (json!({}), Quant::Bf16),
        (
            json!({"quant_algo": null, "kv_cache_quant_algo": "FP8"}),
            Quant::Bf16,
        ),
        (json!({"quant_method": "fp8"}), Quant::Fp8Tensor),
        (json!({"quant_algo": "FP8"}), Quant::Fp8Tensor),
        (json!({"quant_method": "awq", "bits": 4}), Quant::Int4),
        (
            one_group(float(8, json!({"strategy": "channel"})), json!({})),
            Quant::Fp8Tensor,
        ),
        (
            one_group(float(8, json!({"strategy": "block"})), json!({})),
            Quant::Fp8Block,
        ),
        (
            one_group(float(4, json!({"group_size": 16})), json!({})),
            Quant::Nvfp4,
        ),
        (
            one_group(float(4, json!({"group_size": 32})), json!(null)),
            Quant::Mxfp4,
        ),
    ] {
        let found = checkpoint(dense(), scheme.clone());
        assert_eq!(found.timed_as(Part::Mlp), quant, "{scheme}");
        assert_eq!(found.quant(Part::Head), Quant::Bf16, "{scheme}");
    }
}

#[test]
fn eight_bit_activations_have_weight_types_of_their_own() {
    let fp8 = || json!({"type": "float", "num_bits": 8});
    let int4 = json!({"num_bits": 4, "group_size": 128});
    let (mx, w4) = (1.0 + 1.0 / 32.0, 0.5 + 2.0 / 128.0);
    for (scheme, weights, bytes) in [
        (json!({"quant_method": "mxfp8"}), Weights::Mxfp8, mx),
        (json!({"quant_algo": "MXFP8"}), Weights::Mxfp8, mx),
        (
            one_group(with(fp8(), json!({"group_size": 32})), fp8()),
            Weights::Mxfp8,
            mx,
        ),
        (
            one_group(json!({"num_bits": 8}), json!({})),
            Weights::Int8,
            1.0,
        ),
        (one_group(int4, fp8()), Weights::W4a8, w4),
        (json!({"quant_algo": "W4A8_AWQ"}), Weights::W4a8, w4),
        (json!({"quant_method": "w4afp8"}), Weights::W4a8, w4),
    ] {
        let model = model(&quantised(latent(), scheme.clone()));
        let found = &model.checkpoints[0];
        assert_eq!(found.weights, weights, "{scheme}");
        assert_eq!(found.bytes_per_weight(Part::Experts).0, bytes, "{scheme}");
        document::assert_reads_back(&model);
    }
    let experts_only = checkpoint(latent(), json!({"quant_method": "w4afp8"}));
    assert_eq!(experts_only.quant(Part::SharedExpert), Quant::Fp8Block);
}

#[test]
fn a_part_whose_layers_differ_takes_the_memory_of_each() {
    let found = model(&mixed_precision()).checkpoints.remove(0);
    assert_eq!(found.weights, Weights::Nvfp4);
    assert_eq!(found.quant(Part::Head), Quant::Nvfp4);
    assert_eq!(found.quant(Part::AttentionOutput), Quant::Fp8Tensor);
    assert_eq!(found.quant(Part::Mlp), Quant::Nvfp4);
    let by_hand = (8.0 * 1.0 + 16.0 * 0.5625 + 8.0 * 2.0) / 32.0;
    assert_eq!(found.bytes_per_weight(Part::Mlp).0, by_hand);
}

#[test]
fn weight_only_nvfp4_is_not_timed_on_fp4_arithmetic() {
    let found = checkpoint(dense(), json!({"quant_algo": "W4A16_NVFP4"}));
    assert_eq!(found.weights, Weights::Nvfp4);
    assert_eq!(found.timed_as(Part::Mlp), Quant::Int4);
}

#[test]
fn a_pattern_names_whole_components_and_what_they_hold() {
    for (pattern, layers) in [
        ("model.layers.1", 1),
        ("model.layers.1.*", 1),
        ("model.layers.1*", 11),
        ("language_model.model.layers.3.mlp", 1),
        ("model.*.3.*mlp", 1),
        (r"re:model\.language_model\.layers\.\d\.", 10),
        ("re:layers", 0),
        ("up", 0),
        ("mlp", 32),
        ("*", 32),
    ] {
        let scheme = json!({"quant_method": "fp8", "ignored_layers": [pattern]});
        let bytes = checkpoint(dense(), scheme).bytes_per_weight(Part::Mlp).0;
        assert_eq!(
            ((bytes - 1.0) * 32.0).round(),
            f64::from(layers),
            "{pattern}"
        );
    }
}

#[test]
fn gptq_excludes_by_its_dynamic_rules() {
    let dynamic = json!({"-:.*attn.*": {}, "-:.*mtp.*": {}});
    let scheme = json!({"quant_method": "gptq", "bits": 4, "dynamic": dynamic});
    let found = checkpoint(hybrid(), scheme);
    assert_eq!(found.quant(Part::Experts), Quant::Int4);
    assert_eq!(found.quant(Part::GdnInput), Quant::Bf16);
    assert!(!found.draft_quantised);
}

#[test]
fn a_quantisation_that_cannot_be_read_is_never_taken_for_bf16() {
    let ignoring = |patterns| json!({"quant_method": "fp8", "ignore": patterns});
    for (scheme, cause) in [
        (json!({"quant_method": "bitsandbytes"}), "bitsandbytes"),
        (json!({"quant_algo": "INT8_PB_WO"}), "INT8_PB_WO"),
        (
            json!({"quant_method": "gptq", "bits": 3}),
            "`quantization_config.bits` is 3",
        ),
        (one_group(json!({"num_bits": 8}), json!(null)), "8-bit int"),
        (
            one_group(json!({"num_bits": 4}), json!({"type": "int"})),
            "4-bit int with integer activations",
        ),
        (json!({"bits": 4}), "quant_method` is missing"),
        (ignoring(json!(["re:(?!mlp)"])), "pattern cannot be read"),
        (
            ignoring(json!(["re:(.{999}){999}"])),
            "pattern cannot be read",
        ),
        (ignoring(json!(vec!["*x"; 20_000])), "wildcards"),
    ] {
        let message = refusal(&quantised(dense(), scheme));
        assert!(message.contains(cause), "{message}");
    }
    let deep = with(dense(), json!({"num_hidden_layers": 4096}));
    let slow = ignoring(json!(["re:(.*){200}(.?){300}x"]));
    assert!(refusal(&quantised(deep, slow)).contains("size limit"));
    let broken = read_text(&dense().to_string(), Some("{")).unwrap_err();
    assert!(broken.to_string().starts_with("hf_quant_config.json: "));
}

#[test]
fn an_older_key_for_the_scheme_is_read() {
    let config = with(
        dense(),
        json!({"compression_config": {"quant_method": "fp8"}}),
    );
    assert_eq!(model(&config).checkpoints[0].weights, Weights::Fp8);
}

#[test]
fn int4_takes_the_bytes_of_its_own_groups_and_keeps_its_format() {
    use crate::model::CheckpointFormat::*;
    let method = |name, more| with(json!({"quant_method": name, "bits": 4}), more);
    let tensors = |more| one_group(with(json!({"num_bits": 4}), more), json!(null));
    for (scheme, format, bytes) in [
        (method("awq", json!({})), Awq, 0.5 + 2.5 / 128.0),
        (
            method("gptq", json!({"group_size": 64})),
            Gptq,
            0.5 + 2.0 / 64.0,
        ),
        (method("gptq", json!({"group_size": -1})), Gptq, 0.5),
        (
            tensors(json!({"strategy": "channel"})),
            CompressedTensors,
            0.5,
        ),
        (
            tensors(json!({"group_size": 32, "symmetric": false})),
            CompressedTensors,
            0.5 + 2.5 / 32.0,
        ),
        (
            json!({"quant_algo": "W4A16_AWQ", "group_size": 128}),
            Modelopt,
            0.5 + 2.0 / 128.0,
        ),
    ] {
        let model = model(&quantised(dense(), scheme.clone()));
        let found = &model.checkpoints[0];
        assert_eq!(found.format, format, "{scheme}");
        assert_eq!(found.bytes_per_weight(Part::Mlp).0, bytes, "{scheme}");
        document::assert_reads_back(&model);
    }
}

#[test]
fn each_quantiser_says_whether_the_cache_is_fp8() {
    let model_opt = |more| with(json!({"quant_algo": "FP8"}), more);
    let described = json!({"kv_cache_scheme": {"type": "float", "num_bits": 8}});
    for (scheme, is_fp8) in [
        (model_opt(json!({"kv_cache_quant_algo": "FP8"})), true),
        (model_opt(described), true),
        (model_opt(json!({"kv_cache_quant_algo": null})), false),
        (json!({"quant_method": "fp8"}), false),
    ] {
        assert_eq!(checkpoint(dense(), scheme).fp8_cache, is_fp8);
    }
}
