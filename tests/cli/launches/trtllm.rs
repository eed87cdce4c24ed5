//! What TensorRT-LLM refuses, and how the rest is launched.

use serde_json::{Value, json};

use crate::support::{answer, refusal, rows, run};

fn estimate(flags: &str) -> String {
    format!("estimate --engine trtllm --isl 1000 --osl 100 --concurrency 4 {flags}")
}

fn launch(flags: &str) -> String {
    rows(&estimate(flags))[0]["launch"].as_str().unwrap().into()
}

/// A small checkpoint's folder.
fn checkpoint(architecture: &str, quantisation: Value) -> tempfile::TempDir {
    let config = json!({
        "architectures": [architecture],
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_hidden_layers": 8,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "num_local_experts": 8,
        "num_experts_per_tok": 2,
        "vocab_size": 32000,
        "max_position_embeddings": 32768,
        "quantization_config": quantisation,
    });
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    folder
}

#[test]
fn each_refusal_gives_its_reason_and_spares_its_neighbour() {
    #[rustfmt::skip]
    let cases = [
        // The model, flags that are refused, flags that are not, and the reason.
        ("kimi-k2.5 --tp 8", "--gpu h200", "--gpu b200 --weights nvfp4", "compressed-tensors"),
        ("gpt-oss-120b --gpu h200", "--pp 2", "--tp 2", "one pipeline stage"),
        ("gpt-oss-120b --gpu h200", "--prefill-pp 2", "--prefill-tp 2", "one pipeline stage"),
        ("gpt-oss-20b --gpu h200", "--attention-kernel FLASHINFER", "", "attention sinks"),
        ("gpt-oss-20b", "--gpu l40s", "--gpu rtx-pro-6000", "does not run mxfp4"),
        ("qwen3-30b-a3b --gpu h200", "--moe-kernel TRITON", "--moe-kernel CUTLASS", "only gpt-oss"),
        ("glm-5 --weights bf16 --tp 32", "--gpu a100", "--gpu h200", "Before Hopper"),
    ];
    for (model, refused, served, reason) in cases {
        let message = refusal(&estimate(&format!("--model {model} {refused}")));
        assert!(message.contains(reason), "{model} {refused}: {message}");
        answer(&estimate(&format!("--model {model} {served}")));
    }
}

#[test]
fn it_loads_only_some_checkpoint_formats() {
    let compressed = |weights: Value, activations: Value| {
        let group = json!({ "weights": weights, "input_activations": activations });
        json!({ "quant_method": "compressed-tensors", "config_groups": { "group_0": group } })
    };
    let int4 = json!({ "type": "int", "num_bits": 4, "group_size": 128 });
    let fp4 = json!({ "type": "float", "num_bits": 4, "group_size": 16 });
    let fp8 = json!({ "type": "float", "num_bits": 8, "strategy": "channel" });
    let modelopt = |algorithm| json!({ "quant_method": "modelopt", "quant_algo": algorithm });
    let (dense, experts) = ("LlamaForCausalLM", "MixtralForCausalLM");
    #[rustfmt::skip]
    let cases = [
        (dense, json!({ "quant_method": "awq", "bits": 4 }), Some("AWQ or GPTQ")),
        (dense, json!({ "quant_method": "gptq", "bits": 4 }), Some("AWQ or GPTQ")),
        (dense, json!({ "quant_method": "fp8" }), Some("FP8 without block scales")),
        (dense, compressed(int4, Value::Null), Some("compressed-tensors")),
        (dense, compressed(fp4.clone(), Value::Null), Some("compressed-tensors")),
        (experts, modelopt("W4A16_AWQ"), Some("MoE kernels")),
        ("MiMoForCausalLM", Value::Null, Some("architecture")),
        (dense, modelopt("W4A16_AWQ"), None),
        (experts, modelopt("FP8"), None),
        (dense, json!({ "quant_method": "fp8", "weight_block_size": [128, 128] }), None),
        (dense, compressed(fp8.clone(), fp8), None),
    ];
    for (architecture, quantisation, reason) in cases {
        let folder = checkpoint(architecture, quantisation.clone());
        let is_fp4 = quantisation["config_groups"]["group_0"]["weights"] == fp4;
        let gpu = if is_fp4 { "b200" } else { "h100" };
        let path = folder.path().display();
        let run = run(&estimate(&format!("--model {path} --gpu {gpu}")));
        let expected = if reason.is_some() { 2 } else { 0 };
        assert_eq!(run.status, expected, "{quantisation}: {}", run.stderr);
        assert!(run.stderr.contains(reason.unwrap_or("")), "{}", run.stderr);
    }
}

#[test]
fn unverified_hybrids_run_with_a_warning() {
    for (flags, unverified) in [
        ("--gpu l40s", true),
        ("--gpu rtx-pro-6000", true),
        ("--gpu h100 --pp 2", true),
        ("--gpu h100 --tp 2", false),
    ] {
        let run = run(&estimate(&format!("--model qwen3.5-9b {flags}")));
        assert_eq!(run.status, 0, "{flags}: {}", run.stderr);
        let said = run.stdout + &run.stderr;
        assert_eq!(said.contains("is not known to"), unverified, "{said}");
    }
}

#[test]
fn the_search_leaves_out_what_is_refused() {
    let ranked = rows(
        "recommend --model gpt-oss-120b --gpu h100 --gpus 4 --engine trtllm --isl 32000 --osl 500 \
         --ttft 1s --explore",
    );
    let is_pipeline = |stages: &Value| stages.as_u64().is_some_and(|stages| stages > 1);
    assert!(!ranked.is_empty());
    for row in ranked {
        assert!(!is_pipeline(&row["pp"]) && !is_pipeline(&row["prefill_pp"]));
    }
}

#[test]
fn commands_carry_the_models_parsers_and_a_transfer_that_suits_it() {
    for (model, expected) in [
        ("qwen3-8b", "--reasoning_parser qwen3 --tool_parser qwen3 "),
        ("qwen3-8b", r#""backend":"NIXL""#),
        ("qwen3.5-9b", r#""backend":"UCX""#),
    ] {
        let command = launch(&format!("--model {model} --gpu h100 --prefill-tp 1"));
        assert!(command.contains(expected), "{command}");
    }
    assert!(!launch("--model llama-2-7b --gpu h100").contains("_parser"));
}
