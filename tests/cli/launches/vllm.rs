//! What vLLM's releases refuse, and the flags that the rest needs.

use crate::support::{answer, refusal, run};

const OLDER: &[&str] = &["0.24.0"];
const NEWER: &[&str] = &["0.35.0"];
const BOTH: &[&str] = &["0.24.0", "0.35.0"];

fn estimate(release: &str, flags: &str) -> String {
    format!(
        "estimate --engine vllm --engine-version {release} --isl 1000 --osl 100 --concurrency 64 \
         --method steady --model {flags}"
    )
}

/// The deployment, the releases that refuse it, and a part of the reason.
#[rustfmt::skip]
const REFUSED: &[(&str, &[&str], &str)] = &[
    ("qwen3.5-35b-a3b --gpu h200 --prefill-pp 2 --pp 2", BOTH, "recurrent state"),
    ("qwen3.5-35b-a3b --gpu h200 --prefill-pp 2", BOTH, "recurrent state"),
    ("qwen3-8b --gpu h200 --prefill-tp 1 --pp 2", BOTH, "pipelined decode worker"),
    ("qwen3-8b --gpu h200 --prefill-pp 2", OLDER, "first stage"),
    ("qwen3-8b --gpu h200 --prefill-tp 1 --attention-kernel TRITON_ATTN", BOTH, "another attention kernel"),
    ("qwen3-30b-a3b --gpu h200 --prefill-tp 8 --tp 4", BOTH, "decode worker of smaller TP"),
    ("qwen3.5-35b-a3b --gpu h200 --kv bf16 --prefill-tp 2 --tp 4", BOTH, "blocks of different sizes"),
    ("qwen3.5-35b-a3b --gpu h200 --prefill-tp 4 --tp 1", BOTH, "blocks of different sizes"),
    ("gemma-4-31b --gpu h200 --max-batch-tokens 256", BOTH, "its 280 tokens"),
    ("gemma-4-31b --gpu b200 --weights nvfp4", OLDER, "cannot tie"),
    ("step-3.7-flash --gpu b200 --tp 4 --draft-tokens 4 --accept-rate 0.7", BOTH, "multiple of 3"),
    ("muse-glimmer --gpu h200", OLDER, "does not implement"),
    ("gpt-oss-120b --gpu gb200 --tp 16", BOTH, "no KV head"),
    ("gpt-oss-120b --gpu h200 --dp 3 --ep 3", BOTH, "EP must divide them"),
    ("gpt-oss-120b --gpu l40s --tp 4 --attention-kernel FLASHINFER", BOTH, "attention sinks"),
    ("gpt-oss-120b --gpu a100 --tp 2 --attention-kernel FLASH_ATTN", BOTH, "attention sinks"),
    ("gpt-oss-20b --gpu rtx-pro-6000 --attention-kernel FLASHINFER", OLDER, "attention sinks"),
    ("gpt-oss-120b --gpu gb200 --dp 16 --ep 16 --moe-kernel marlin", BOTH, "marlin does not run"),
    ("minimax-m2.5 --gpu gb200 --prefill-tp 4 --dp 24 --ep 24", BOTH, "no expert load balancing"),
    ("llama-3.1-8b --gpu a100 --weights fp8", OLDER, "Ada and later"),
    ("qwen3-30b-a3b --gpu b200 --tp 4 --moe-kernel flashinfer_trtllm", OLDER, "multiple of 128"),
    ("qwen3-30b-a3b --gpu b200 --dp 3 --ep 3 --moe-kernel flashinfer_trtllm", BOTH, "same number of experts"),
    ("qwen3.5-35b-a3b --gpu b200 --weights fp8 --moe-kernel deep_gemm", BOTH, "accuracy"),
    ("mixtral-8x7b --gpu b200 --weights fp8 --moe-kernel flashinfer_trtllm", BOTH, "flashinfer_trtllm does not run"),
    ("qwen3-30b-a3b --gpu a100 --weights fp8 --moe-kernel triton", BOTH, "triton does not run"),
];

#[test]
fn a_release_refuses_what_it_cannot_serve_and_names_one_that_can() {
    for (flags, releases, reason) in REFUSED {
        for release in *releases {
            let message = refusal(&estimate(release, flags));
            assert!(message.contains(reason), "{release} {flags}: {message}");
            let names_a_mend = message.contains("`engine_version` 0.35.0");
            assert_eq!(names_a_mend, *releases == OLDER, "{flags}: {message}");
        }
        if *releases == OLDER {
            let newer = run(&estimate(NEWER[0], flags));
            assert_eq!(newer.status, 0, "{flags}: {}", newer.stderr);
        }
    }
}

/// The deployment, the releases, and what its script has. A `!` marks what it must not have.
#[rustfmt::skip]
const LAUNCHED: &[(&str, &[&str], &[&str])] = &[
    ("gpt-oss-120b --gpu l40s --tp 4 --kv fp8", BOTH, &["--attention-backend TRITON_ATTN", "--moe-backend marlin"]),
    ("gpt-oss-120b --gpu gb200 --dp 16 --ep 16", BOTH, &["flashinfer_nvlink_one_sided", "--moe-backend flashinfer_trtllm", "mxfp8"]),
    ("deepseek-r1 --gpu gb200 --dp 16 --ep 16", OLDER, &["allgather_reducescatter"]),
    ("deepseek-r1 --gpu gb200 --dp 16 --ep 16", NEWER, &["flashinfer_nvlink_one_sided"]),
    ("deepseek-r1 --gpu h200 --dp 16 --ep 16 --prefill-dp 16 --prefill-ep 16", BOTH, &["deepep_high_throughput", "deepep_low_latency", "!MNNVL"]),
    ("deepseek-r1 --gpu gb200 --weights nvfp4 --dp 16 --ep 16 --prefill-dp 16 --prefill-ep 16", BOTH, &["!deepep_high_throughput", "VLLM_DEEPEP_LOW_LATENCY_USE_MNNVL=1", "UCX_CUDA_IPC_ENABLE_MNNVL=y"]),
    ("deepseek-r1 --gpu b200 --weights nvfp4 --tp 8 --draft-tokens 1 --accept-rate 0.8", BOTH, &[r#""moe_backend":"auto""#]),
    ("deepseek-r1 --gpu a100 --weights nvfp4 --tp 8 --draft-tokens 1 --accept-rate 0.8", OLDER, &["!--moe-backend"]),
    ("deepseek-r1 --gpu a100 --weights nvfp4 --tp 8 --draft-tokens 1 --accept-rate 0.8", NEWER, &["--moe-backend marlin"]),
    ("gemma-4-26b-a4b --gpu b200", NEWER, &[r#"{"video":0}"#, "--attention-backend TRITON_FLASHINFER", "--moe-backend triton"]),
    ("mimo-v2-flash --gpu h200 --tp 4", NEWER, &["--attention-backend FLASH_ATTN_DIFFKV"]),
    ("qwen3-30b-a3b --gpu b200 --tp 4", OLDER, &["--moe-backend triton"]),
    ("qwen3-30b-a3b --gpu b200 --tp 4", NEWER, &["--moe-backend flashinfer_trtllm"]),
    ("qwen3.5-35b-a3b --gpu h200 --prefill-tp 1 --tp 2 --shared-prefix-tokens 500", OLDER, &["--no-async-scheduling", "--mamba-cache-mode align"]),
    ("qwen3.5-35b-a3b --gpu h200 --prefill-tp 1 --tp 2 --shared-prefix-tokens 500", NEWER, &["!--no-async-scheduling", "!--mamba-cache-mode"]),
    ("minimax-m3 --gpu b200 --weights mxfp8 --kv bf16 --tp 8 --draft-tokens 3 --accept-rate 0.7", BOTH, &["--attention-backend FLASHINFER", "--speculative-config.attention_backend FLASH_ATTN"]),
    ("minimax-m3 --gpu h200 --weights mxfp8 --tp 8 --draft-tokens 3 --accept-rate 0.7", BOTH, &["--speculative-config.method eagle3", "!--speculative-config.attention_backend"]),
    ("deepseek-v4-flash --gpu h200 --weights fp8 --tp 4", BOTH, &[r#"{"expert_dtype":"fp8"}"#]),
    ("glm-5.3-flash --gpu h200 --tp 4 --kv fp8", NEWER, &["--kv-cache-dtype fp8_ds_mla"]),
    ("nemotron-3.5-lightning --gpu b200 --draft-tokens 1 --accept-rate 0.8", OLDER, &["!--moe-backend"]),
    ("llama-2-7b --gpu h100 --weights fp8 --kv bf16", OLDER, &["--dtype bfloat16", "--max-cudagraph-capture-size", "!-parser", "!--trust-remote-code"]),
    ("llama-2-7b --gpu h100 --weights fp8 --kv bf16", NEWER, &["--quantization fp8_per_tensor", "!--max-cudagraph-capture-size"]),
    ("kimi-k2.5 --gpu h200 --tp 8 --trust-remote-code", BOTH, &["--trust-remote-code", "--structured-outputs-config.reasoning_parser kimi_k2", "--enable-auto-tool-choice --tool-call-parser kimi_k2"]),
];

#[test]
fn a_launch_has_the_flags_that_its_release_needs() {
    for (flags, releases, expected) in LAUNCHED {
        for release in *releases {
            let folder = tempfile::tempdir().unwrap();
            let saved = folder.path().join("saved");
            answer(&format!(
                "{} --save '{}'",
                estimate(release, flags),
                saved.display()
            ));
            let script = std::fs::read_to_string(saved.join("launch/rank-1/serve.sh")).unwrap();
            for text in *expected {
                let absent = text.strip_prefix('!');
                let found = script.contains(absent.unwrap_or(text));
                assert_eq!(found, absent.is_none(), "{release} {text}:\n{script}");
            }
        }
    }
}

#[test]
fn the_answer_says_when_llama_runs_through_transformers() {
    let says = |release, model: &str| {
        answer(&estimate(release, &format!("{model} --gpu h100"))).contains("Transformers")
    };
    assert!(says("0.35.0", "llama-3.1-8b"));
    assert!(!says("0.24.0", "llama-3.1-8b"));
    assert!(!says("0.35.0", "qwen3-8b"));
}
