//! The `models` command, and models from files.

mod hub;

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{answer, refusal, rows};

/// Qwen3-8B.
const CONFIG: &str = r#"{
  "architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3", "head_dim": null,
  "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36,
  "num_attention_heads": 32, "num_key_value_heads": 8,
  "vocab_size": 151936, "max_position_embeddings": 40960
}"#;
const QUANT_CONFIG: &str = r#"{"quantization": {"quant_algo": "FP8"}}"#;

/// A folder with these files, and its path.
fn folder(files: &[(&str, &str)]) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let path = folder.path().display().to_string();
    (folder, path)
}

fn unnamed(mut row: Value) -> Value {
    row["model"].take();
    row["checkpoint"].take();
    row
}

fn first_row(model: &str) -> Value {
    rows(&format!("models {model}")).remove(0)
}

#[test]
fn the_list_fits_the_terminal_and_every_format_has_every_model() {
    let models = rows("models");
    let (table, csv) = (answer("models"), answer("models --format csv"));
    assert!(table.lines().all(|line| line.chars().count() <= 100));
    assert_eq!(csv.lines().count(), models.len() + 1);
    for row in &models {
        assert!(table.contains(row["model"].as_str().unwrap()));
    }
}

#[test]
fn one_model_is_shown_with_its_checkpoints() {
    insta::assert_snapshot!(answer("models qwen3.5-397b-a17b"));
}

#[test]
fn a_config_its_folder_and_its_import_are_the_catalogues_model() {
    let (_keep, path) = folder(&[("config.json", &format!("\u{feff}{CONFIG}"))]);
    answer(&format!("models import {path} --out {path}/mine.toml"));
    let entry = unnamed(first_row("qwen3-8b"));
    for model in ["", "/config.json", "/mine.toml"].map(|file| format!("{path}{file}")) {
        let row = first_row(&model);
        assert_eq!(row["model"], model);
        assert_eq!(row["checkpoint"], path);
        assert_eq!(unnamed(row), entry);
    }
}

#[test]
fn a_quantisation_config_beside_the_config_is_read() {
    let files = [
        ("config.json", CONFIG),
        ("hf_quant_config.json", QUANT_CONFIG),
        ("other.json", CONFIG),
    ];
    let (_keep, path) = folder(&files);
    assert_eq!(first_row(&path)["mlp_quant"], "fp8_tensor");
    assert_eq!(first_row(&format!("{path}/other.json"))["weights"], "bf16");
}

#[test]
fn import_replaces_a_file_only_when_told_to() {
    let (_keep, path) = folder(&[("config.json", CONFIG), ("mine.toml", "# edited")]);
    let held = |file: &str| fs::read_to_string(format!("{path}/{file}")).unwrap();
    let import = format!("models import {path} --name me/mine");
    assert!(refusal(&format!("{import} --out {path}/mine.toml")).contains("--force"));
    refusal(&format!("{import} --out {path}/config.json --force"));
    refusal(&format!(
        "models import no-such --out {path}/mine.toml --force"
    ));
    assert_eq!(
        [held("mine.toml"), held("config.json")],
        ["# edited", CONFIG]
    );

    answer(&format!("{import} --out {path}/mine.toml --force"));
    answer(&format!("{import} --out {path}/mine.toml"));
    assert_eq!(held("mine.toml"), answer(&import));
    assert_eq!(
        first_row(&format!("{path}/mine.toml"))["checkpoint"],
        "me/mine"
    );
    assert_eq!(fs::read_dir(&path).unwrap().count(), 2);
}

#[test]
fn what_cannot_be_loaded_is_refused_with_the_cause() {
    let mamba = r#"{"architectures": ["MambaForCausalLM"], "limit": Infinity}"#;
    let (_keep, path) = folder(&[("mamba.json", mamba), ("cut.json", &CONFIG[..90])]);
    for (file, cause) in [
        ("mamba.json", "`MambaForCausalLM` is not modelled"),
        ("cut.json", "line 3"),
        ("absent.toml", "absent.toml: "),
        ("", "config.json: "),
    ] {
        let message = refusal(&format!("models {path}/{file}"));
        assert!(message.contains(cause), "{message}");
    }
    assert!(answer("models architectures").contains("Qwen3ForCausalLM"));
}

#[test]
fn a_config_predicts_the_same_as_its_entry() {
    let (_keep, path) = folder(&[("config.json", CONFIG)]);
    let estimate = |model: &str| {
        let deployment = "--gpu h100 --engine sglang --tp 2 --concurrency 16";
        let traffic = "--input-tokens 1000 --output-tokens 100";
        let mut row = rows(&format!("estimate --model {model} {deployment} {traffic}")).remove(0);
        assert!(row["launch"].take().as_str().unwrap().contains(model));
        unnamed(row)
    };
    assert_eq!(estimate(&path), estimate("Qwen/Qwen3-8B"));
}

#[test]
fn an_unknown_architecture_is_planned_only_with_like_and_with_wider_ranges() {
    let renamed = CONFIG.replace("Qwen3ForCausalLM", "NovaForCausalLM");
    let renamed = renamed.replace(r#""qwen3","#, r#""nova", "memory_slots": 64,"#);
    let (_known, known) = folder(&[("config.json", CONFIG)]);
    let (_novel, novel) = folder(&[("config.json", &renamed)]);
    let estimate = |model: &str| {
        format!(
            "estimate --gpu h100 --engine vllm --isl 1000 --osl 100 --concurrency 4 --model {model}"
        )
    };
    assert!(refusal(&estimate(&novel)).contains("--like qwen3 "));
    let like = estimate(&format!("{novel} --like qwen3"));
    let (usual, read_as) = (rows(&estimate(&known)).remove(0), rows(&like).remove(0));
    assert_eq!(read_as["like"], "qwen3");
    assert_eq!(read_as["tpot_mean_ms"], usual["tpot_mean_ms"]);
    assert!(read_as["tpot_high_ms"].as_f64() > usual["tpot_high_ms"].as_f64());
    assert!(answer(&like).contains("`memory_slots`"));
}
