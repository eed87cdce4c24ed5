//! What SGLang's releases refuse, and the flags that the rest needs.

use std::path::Path;

use crate::support::{answer, refusal, rows, run};

const OLDER: &[&str] = &["0.5.14"];
const NEWER: &[&str] = &["1.0.1"];
const BOTH: &[&str] = &["0.5.14", "1.0.1"];

fn estimate(release: &str, flags: &str) -> String {
    format!(
        "estimate --engine sglang --engine-version {release} --isl 4000 --osl 64 \
         --concurrency 16 --method steady --model {flags}"
    )
}

fn script(release: &str, flags: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved");
    let save = format!("{flags} --save {}", saved.display());
    answer(&estimate(release, &save));
    std::fs::read_to_string(saved.join("launch/rank-1/serve.sh")).unwrap()
}

/// The deployment, the releases that refuse it, and a part of the reason.
#[rustfmt::skip]
const REFUSED: &[(&str, &[&str], &str)] = &[
    ("qwen3.5-27b --gpu a100 --prefill-pp 2", OLDER, "state to the wrong layers"),
    ("qwen3.5-35b-a3b --gpu h200 --prefill-tp 1 --tp 4", OLDER, "convolution state"),
    ("qwen3.5-35b-a3b --gpu h200 --prefill-tp 2 --tp 1", OLDER, "convolution state"),
    ("gpt-oss-120b --gpu h200 --prefill-tp 1 --tp 2", OLDER, "sliding-window cache"),
    ("gpt-oss-120b --gpu h200 --prefill-pp 2", OLDER, "every layer on every GPU"),
    ("gpt-oss-120b --gpu h200 --pp 2", OLDER, "every layer on every GPU"),
    ("qwen3-30b-a3b --gpu h200 --prefill-tp 2 --tp 8", OLDER, "wrong KV head"),
    ("qwen3-8b --gpu h200 --prefill-pp 8", OLDER, "does not divide the layers"),
    ("qwen3-8b --gpu h200 --prefill-tp 1 --pp 2", BOTH, "same as the prefill worker's"),
    ("gemma-4-26b-a4b --gpu h200 --dp 2", BOTH, "dp must be 1"),
    ("muse-glimmer --gpu h200", OLDER, "does not implement"),
    ("mixtral-8x7b --gpu h200 --dp 2", BOTH, "dp must be 1"),
    ("qwen3-8b --gpu h200 --pp 2 --recv-interval 10", NEWER, "recv_interval 1"),
    ("qwen3-8b --gpu b200 --max-batch-tokens 1000", BOTH, "page of 64"),
    ("qwen3-235b-a22b --gpu gb200 --dp 64 --ep 64 --max-batch-tokens 2048", BOTH, "page of 64"),
    ("qwen3-8b --gpu h200 --prefill-tp 1 --max-batch-tokens 1000", BOTH, "page of 64"),
    ("qwen3-30b-a3b --gpu a100 --weights fp8", BOTH, "do not run on Ampere"),
    ("llama-3.1-8b --gpu a100 --weights fp8", BOTH, "do not load on Ampere"),
    ("minimax-m2.5 --gpu b200 --tp 4 --moe-kernel flashinfer_trtllm", OLDER, "this model's method"),
    ("mixtral-8x7b --gpu b200 --moe-kernel flashinfer_trtllm", OLDER, "this model's method"),
    ("mixtral-8x7b --gpu b200 --weights fp8 --moe-kernel flashinfer_cutlass", BOTH, "does not run this model"),
    ("gpt-oss-20b --gpu h200 --moe-kernel triton", BOTH, "to BF16"),
    ("gpt-oss-120b --gpu h200 --tp 2 --ep 2", OLDER, "needs ep 1"),
    ("gpt-oss-20b --gpu rtx-pro-6000 --attention-kernel flashinfer", BOTH, "does not run this model"),
    ("qwen3-8b --gpu l40s --kv fp8 --attention-kernel fa3", BOTH, "does not run this model"),
    ("minimax-m2.5 --gpu rtx-pro-6000 --weights nvfp4 --tp 16", BOTH, "multiple of 64 wide"),
];

#[test]
fn a_release_refuses_what_it_cannot_serve_and_names_one_that_can() {
    for (flags, releases, reason) in REFUSED {
        let other = BOTH.iter().find(|release| !releases.contains(release));
        for release in *releases {
            let message = refusal(&estimate(release, flags));
            let message = Vec::from_iter(message.split_whitespace()).join(" ");
            assert!(message.contains(reason), "{release} {flags}: {message}");
            let mend = format!("`engine_version` {}", other.unwrap_or(&""));
            assert_eq!(message.contains(&mend), other.is_some(), "{message}");
        }
        if let Some(other) = other {
            let served = run(&estimate(other, flags));
            assert_eq!(served.status, 0, "{other} {flags}: {}", served.stderr);
        }
    }
}

/// The deployment, the releases, and what its script has. A `!` marks what it must not have.
#[rustfmt::skip]
const LAUNCHED: &[(&str, &[&str], &[&str])] = &[
    ("qwen3-30b-a3b --gpu h200 --dp 2", OLDER, &["-m sglang.launch_server", "--dp-size 2 --enable-dp-attention"]),
    ("qwen3-30b-a3b --gpu h200 --dp 2", NEWER, &["sglang serve", "--attn-dp-size 2", "!--dp-size", "!--enable-dp-attention"]),
    ("glm-5 --gpu gb200 --weights nvfp4 --dp 16 --ep 16 --prefill-tp 4", BOTH, &["--quantization modelopt_fp4", "--deepep-mode low_latency", "flashinfer_cutedsl", "MC_FORCE_MNNVL"]),
    ("qwen3.5-397b-a17b --gpu gb200 --weights nvfp4 --dp 16 --ep 16", BOTH, &["!deepep", "--moe-runner-backend flashinfer_trtllm"]),
    ("qwen3-235b-a22b --gpu gb200 --weights fp8 --dp 16 --ep 16", OLDER, &["!deepep", "NCCL_MNNVL_ENABLE=1"]),
    ("qwen3.5-397b-a17b --gpu b200 --weights bf16 --dp 16 --ep 16", OLDER, &["!deepep"]),
    ("qwen3.5-397b-a17b --gpu b200 --weights bf16 --dp 16 --ep 16", NEWER, &["--deepep-mode auto"]),
    ("deepseek-r1 --gpu h200 --dp 16 --ep 16 --prefill-dp 16 --prefill-ep 16", BOTH, &["--deepep-mode normal", "--deepep-mode low_latency", "!NVLINK"]),
    ("minimax-m2.5 --gpu b200 --tp 4", BOTH, &["--moe-runner-backend flashinfer_trtllm_routed"]),
    ("mixtral-8x7b --gpu b200", BOTH, &["--moe-runner-backend triton"]),
    ("llama-4-scout --gpu h200 --tp 4", NEWER, &["--disable-hybrid-swa-memory", "!--swa-full-tokens-ratio"]),
    ("llama-4-scout --gpu h200 --tp 4 --shared-prefix-tokens 640", NEWER, &["!--disable-hybrid-swa-memory", "--swa-full-tokens-ratio"]),
    ("llama-2-7b --gpu h200", BOTH, &["--dtype bfloat16", "!-parser"]),
    ("qwen3-8b --gpu b200 --prefill-tp 1 --attention-kernel triton", OLDER, &["--page-size 64", "!NVLINK"]),
    ("qwen3-8b --gpu b200 --prefill-tp 1", NEWER, &["MC_INTRANODE_NVLINK", "first-token-stream admission"]),
    ("qwen3-8b --gpu l40s --prefill-tp 1", NEWER, &["!NVLINK"]),
    ("qwen3-30b-a3b --gpu h200 --prefill-tp 4 --tp 8", OLDER, &["--disaggregation-mode decode"]),
    ("qwen3-8b --gpu h200 --prefill-pp 4", OLDER, &["--pp-size 4"]),
    ("kimi-k2.5 --gpu b200 --tp 8 --trust-remote-code", BOTH, &["--trust-remote-code \\", "--reasoning-parser kimi_k2", "--tool-call-parser kimi_k2"]),
];

#[test]
fn each_release_is_launched_with_the_flags_that_it_needs() {
    for (flags, releases, parts) in LAUNCHED {
        for release in *releases {
            let script = script(release, flags);
            for part in *parts {
                let found = script.contains(part.trim_start_matches('!'));
                assert_eq!(found, !part.starts_with('!'), "{part} in:\n{script}");
            }
        }
    }
}

fn awq_experts(folder: &Path) -> String {
    let config = serde_json::json!({
        "architectures": ["Qwen3MoeForCausalLM"], "hidden_size": 2048, "intermediate_size": 6144,
        "moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8,
        "num_hidden_layers": 48, "num_attention_heads": 32, "num_key_value_heads": 4,
        "head_dim": 128, "vocab_size": 151_936, "max_position_embeddings": 40_960,
        "quantization_config": { "quant_method": "awq", "bits": 4, "group_size": 128 },
    });
    let path = folder.join("config.json");
    std::fs::write(&path, config.to_string()).unwrap();
    format!("{} --gpu b200", path.display())
}

#[test]
fn awq_experts_are_given_no_runner_and_no_ep() {
    let folder = tempfile::tempdir().unwrap();
    let model = awq_experts(folder.path());
    assert!(!script(NEWER[0], &model).contains("--moe-runner-backend"));
    let message = refusal(&estimate(NEWER[0], &format!("{model} --tp 2 --ep 2")));
    assert!(message.contains("AWQ"), "{message}");
}

#[test]
fn routed_experts_are_timed_by_the_table_of_the_same_kernels() {
    let tpot = |kernel| {
        let flags = format!("minimax-m2.5 --gpu b200 --tp 4 --moe-kernel {kernel}");
        rows(&estimate(NEWER[0], &flags))[0]["tpot_mean_ms"].as_f64()
    };
    let routed = tpot("flashinfer_trtllm_routed").unwrap();
    assert_eq!(Some(routed), tpot("flashinfer_trtllm"));
    assert_ne!(Some(routed), tpot("triton"));
}

#[test]
fn a_transfer_within_a_node_is_priced_on_the_link_that_the_release_uses() {
    let ttft = |release| {
        let question = estimate(release, "qwen3-8b --gpu h200 --prefill-tp 1 --kv bf16");
        // The solver would add a queue for prefill, which one user never meets.
        let row = &rows(&question.replace("16 --method steady", "1 --method simulate"))[0];
        row["ttft_mean_ms"].as_f64().unwrap()
    };
    // 4,000 tokens of 147,456 bytes take 11.8 ms at 50 GB/s, and 1.3 ms at 450 GB/s.
    let slower = ttft(OLDER[0]) - ttft(NEWER[0]);
    assert!((slower - 10.5).abs() < 0.5, "{slower}");
}
