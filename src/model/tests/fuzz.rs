//! Whatever a reader accepts must be countable, and must survive `models import`.

use super::document::{SMALL, assert_reads_back, read_toml};
use super::*;
use crate::files::fuzz;

fn assert_sound(read: Result<Model>) {
    let Ok(model) = read else {
        return;
    };
    assert!(model.active_parameters() > 0.0 && model.active_parameters() <= model.parameters());
    for part in model.parts() {
        let bytes = model.checkpoints[0].bytes_per_weight(part).0;
        assert!((0.5..=2.001).contains(&bytes), "{part}: {bytes}");
    }
    assert_reads_back(&model);
}

#[test]
fn model_files() {
    let written = |name| Model::load(name).unwrap().to_toml().unwrap();
    let mut samples = Vec::from(
        [
            "glm-5.3-flash",
            "qwen3.5-397b-a17b",
            "gpt-oss-20b",
            "deepseek-v4-pro",
            "nemotron-3-super",
        ]
        .map(written),
    );
    samples.push(SMALL.to_owned());
    fuzz::text(&samples, 1000, |text| assert_sound(read_toml(text)));
}

#[test]
fn configs() {
    let groups = json!({"quantization_config": {
        "quant_method": "compressed-tensors",
        "config_groups": {"a": {"targets": ["re:.*experts.*"], "weights": {"num_bits": 4}}},
        "ignore": ["model.layers.1*", "lm_head"],
    }});
    let windowed = json!({
        "architectures": ["MistralForCausalLM"], "sliding_window": 512, "head_dim": 128,
        "rope_scaling": {"type": "yarn", "factor": 4.0},
    });
    let configs = [
        with(dense(), windowed),
        with(latent(), groups),
        hybrid(),
        families::compressed(),
        families::block_sparse(),
        families::kda(1),
        families::mamba(),
        quantisation::mixed_precision(),
    ];
    let samples = configs.map(|config| format!("{config:#}"));
    fuzz::text(&samples, 500, |text| assert_sound(read_text(text, None)));
}

#[test]
fn quantisation_configs() {
    let schemes = [
        json!({"quant_algo": "NVFP4", "exclude_modules": ["*.self_attn*", "model.layers.61*"]}),
        json!({"quant_method": "gptq", "bits": 4, "dynamic": {"-:.*[0-5].mlp": {}}}),
        quantisation::mixed_precision()["quantization_config"].take(),
    ];
    let samples = schemes.map(|scheme| format!("{:#}", json!({"quantization": scheme})));
    let config = with(latent(), json!({"num_hidden_layers": 6})).to_string();
    fuzz::text(&samples, 300, |text| {
        assert_sound(read_text(&config, Some(text)))
    });
}
