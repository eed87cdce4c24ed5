//! One deployment on each side of every rule, and the default kernels.

use super::planned;
use crate::engine::Engine;

/// Each line is a deployment, then the rule that it breaks or `ok`.
const VERDICTS: &str = "
model=qwen3-32b gpu=h200 tp=2 ep=2 | EP needs experts
model=qwen3-32b gpu=h200 tp=3 | TP must divide the heads
model=qwen3.5-27b gpu=h200 tp=6 | TP must divide the heads
model=minimax-m2.5 gpu=h200 tp=6 | TP and the KV heads must divide one another
model=qwen3-8b gpu=h200 pp=40 | a pipeline stage needs a layer
model=qwen3-8b gpu=h200 pp=11 | a worker must spread evenly over its nodes
model=qwen3-8b gpu=h200 pp=12 | ok
model=deepseek-v3 gpu=b200 tp=8 ep=3 | EP must divide tp x dp
model=deepseek-v3 gpu=b200 engine=sglang tp=2 dp=4 ep=2 | ok
model=deepseek-v3 gpu=b200 engine=vllm tp=2 dp=4 ep=2 | EP is all or nothing
model=deepseek-v3 gpu=b200 engine=vllm tp=2 dp=4 ep=8 | ok
model=deepseek-v3 gpu=b200 engine=trtllm tp=2 dp=4 ep=8 | attention DP is all or nothing
model=deepseek-v3 gpu=b200 engine=trtllm dp=8 ep=4 | ok
model=qwen3-30b-a3b gpu=h200 engine=sglang dp=3 ep=3 | EP must divide the experts
model=qwen3-30b-a3b gpu=h200 engine=vllm dp=3 ep=3 | ok
model=deepseek-v3 gpu=gb200 engine=sglang dp=24 ep=24 prefill_tp=8 | ok
model=mixtral-8x7b gpu=h200 engine=vllm dp=16 ep=16 | EP must divide the experts
model=qwen3-235b-a22b gpu=h200 weights=fp8 tp=4 | ok
model=qwen3-235b-a22b gpu=h200 weights=fp8 tp=8 | a slice must hold whole blocks of scales
model=qwen3-235b-a22b gpu=h200 weights=fp8 tp=8 ep=2 | ok
model=qwen3-235b-a22b gpu=h200 weights=bf16 tp=8 | ok
model=qwen3.5-397b-a17b gpu=gb200 weights=fp8 tp=16 ep=16 | a slice must hold whole blocks of scales
model=llama-2-7b gpu=h100 engine=vllm weights=fp8 | ok
model=llama-2-7b gpu=h100 engine=trtllm weights=fp8 | the engine does not quantise at load
model=llama-3.3-70b gpu=h200 engine=trtllm weights=nvfp4 | the GPU does not run the weight type
model=llama-3.3-70b gpu=h200 engine=vllm weights=nvfp4 | ok
model=qwen3-8b gpu=a100 kv=fp8 | the GPU does not run the cache type
model=qwen3-8b gpu=a100 attention_kernel=trtllm_mha | the kernel does not run there
model=qwen3-8b gpu=b200 attention_kernel=fa3 | the kernel does not run there
model=qwen3-8b gpu=h100 attention_kernel=fa9 | the engine has no such kernel
model=qwen3-8b gpu=h100 engine=vllm attention_kernel=flashinfer | ok
model=qwen3-8b gpu=h100 moe_kernel=triton | a MoE kernel needs experts
model=deepseek-r1 gpu=b200 weights=nvfp4 tp=8 ep=8 moe_kernel=flashinfer_cutlass | ok
model=deepseek-r1 gpu=b200 weights=nvfp4 tp=8 ep=2 moe_kernel=flashinfer_cutlass | the kernel does not run there
model=deepseek-v3.2 gpu=l40s tp=8 pp=4 | the kernel does not run there
model=qwen3-8b gpu=h100 draft_tokens=2 accept_rate=0.8 | speculation needs an MTP layer or a drafter
model=deepseek-v3 gpu=b200 tp=8 pp=2 draft_tokens=2 accept_rate=0.8 | speculation does not run in a pipeline
model=qwen3-8b gpu=h100 engine=vllm recv_interval=10 | the engine has no recv_interval
model=deepseek-v3 gpu=b200 dp=8 recv_interval=10 | recv_interval does not run with attention DP
model=deepseek-v3 gpu=b200 dp=8 max_running=4 | a limit must reach every rank
model=qwen3-8b gpu=h100 engine=vllm max_batch_tokens=256 max_running=512 | the token budget must cover the running requests
model=llama-2-7b gpu=h100 input_tokens=4000 | the context is longer than the model's
model=deepseek-v3 gpu=h200 tp=2 | the weights do not fit
model=qwen3-32b gpu=h100 input_tokens=30000 | one request does not fit the cache
model=qwen3.5-27b gpu=h100 max_running=1000 | one request does not fit the cache
model=deepseek-v3 gpu=h200 tp=8 prefill_dp=8 prefill_ep=8 max_batch_tokens=163840 | ok
model=deepseek-v3 gpu=h200 tp=8 prefill_tp=2 | the weights do not fit
";

#[test]
fn each_rule_refuses_what_it_should() {
    let mut wrong = Vec::new();
    for line in VERDICTS.trim().lines() {
        let (keys, expected) = line.split_once(" | ").unwrap();
        let (deployment, traffic) = planned(keys);
        let verdict = deployment.check(&traffic).err();
        if verdict.as_ref().map_or("ok", |violation| violation.rule) != expected {
            wrong.push(format!("{line}, but {verdict:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_refusal_names_the_worker_and_the_figures() {
    let (deployment, traffic) =
        planned("model=qwen3-235b-a22b gpu=h200 weights=fp8 tp=4 prefill_tp=8");
    assert_eq!(
        deployment.check(&traffic).unwrap_err().detail,
        "in the prefill worker, fp8_block weights need slices that are a multiple of 128 wide, \
         but expert TP 8 cuts an expert's width of 1536 to 192"
    );
}

#[test]
fn default_kernels_follow_the_gpu_the_types_and_the_layout() {
    for (keys, attention, moe) in [
        ("engine=sglang gpu=h200 tp=8", "fa3", "triton"),
        ("engine=sglang gpu=h200 dp=16 ep=16", "fa3", "deep_gemm"),
        (
            "engine=sglang gpu=b200 dp=8 ep=8",
            "trtllm_mla",
            "flashinfer_trtllm",
        ),
        (
            "engine=sglang gpu=gb200 dp=32 ep=32 weights=nvfp4 prefill_tp=4",
            "trtllm_mla",
            "flashinfer_cutedsl",
        ),
        ("engine=vllm gpu=h200 tp=8", "FLASH_ATTN_MLA", "triton"),
        (
            "engine=vllm gpu=h200 tp=8 ep=8 kv=fp8",
            "FLASHMLA",
            "flashinfer_cutlass",
        ),
        (
            "engine=vllm gpu=b200 tp=8",
            "FLASHINFER_MLA",
            "flashinfer_trtllm",
        ),
        ("engine=trtllm gpu=h200 tp=8", "TRTLLM", "CUTLASS"),
        ("engine=trtllm gpu=b200 dp=8 ep=8", "TRTLLM", "DEEPGEMM"),
    ] {
        let (deployment, _) = planned(&format!("model=deepseek-r1 {keys}"));
        let worker = deployment.worker();
        let found = (worker.attention_kernel(), worker.moe_kernel().unwrap());
        assert_eq!(found, (attention, moe), "{keys}");
    }
}

#[test]
fn an_engine_answers_to_its_aliases() {
    assert_eq!(Engine::load(" TensorRT-LLM").unwrap().name, "trtllm");
    let unknown = Engine::load("vlm").unwrap_err().to_string();
    assert_eq!(unknown, "unknown engine `vlm`; the nearest is `vllm`");
}
