//! One deployment, as the engines and their users spell it.

use super::{assert_reads, pasted, read, refusal, row, try_read, unmodelled};
use crate::files::{Inputs, fuzz};

const VLLM: &[&str] = &[
    "vllm serve Qwen/Qwen3-8B --tensor-parallel-size 2 --max-num-seqs 64 --max-model-len 32768",
    "vllm serve -tp=2 --max_num_seqs=64 --max-model-len 32K --model Qwen/Qwen3-8B",
    "vllm serve Qwen/Qwen3-8B -tp 4 --tensor-parallel 2 --max-num-seqs 64 --max-model 32768",
    "python3.12 -m vllm.entrypoints.openai.api_server --model Qwen/Qwen3-8B -tp 2 \\\r\n  \
     --max-num-seqs 64 \\ \r\n  --max-model-len 32768 # the longest prompt",
    "```bash\n$ nohup /opt/env/bin/vllm serve “Qwen/Qwen3-8B” -tp 2 —max-num-seqs 64 \
     --max-model-len 32768 > log 2>&1 &\n```",
    "#!/bin/bash\nset -eu\npkill -f vllm serve\nTP=${TP:-2}\nMODEL=Qwen/Qwen3-8B\n\
     FLAGS=(--max-num-seqs 64\n  --max-model-len 32768)\n\
     exec vllm serve \"$MODEL\" -tp $TP \"${FLAGS[@]}\" | tee log",
    "docker run --gpus all -p 8000:8000 --mount type=bind,src=/a,dst=/b vllm/vllm-openai:latest \
     --model Qwen/Qwen3-8B -tp 2 --max-num-seqs 64 --max-model-len 32768",
    "# Ours\rvllm serve Qwen/Qwen3-8B -tp 2 \\\r--max-num-seqs 64 --max-model-len 32768\r",
    "srun bash -c 'vllm serve Qwen/Qwen3-8B -tp 2 --max-num-seqs 64 --max-model-len 32768'",
    "cat > c.yaml << EOF\ntensor_parallel_size: 4\nmax-num-seqs: 64\nmax-model-len: 32768\nEOF\n\
     vllm serve Qwen/Qwen3-8B --config c.yaml -tp 2",
    "vllm serve /models/hub/models--Qwen--Qwen3-8B/snapshots/0abc -tp 2 --max-num-seqs 64 \
     --max-model-len 32768",
];

#[test]
fn every_spelling_gives_one_deployment() {
    assert_reads(VLLM[0], "", "tp=2 max_running=64 max_context=32768");
    let first = row(&read(VLLM[0], ""));
    for text in VLLM {
        let reading = read(text, "");
        assert_eq!(row(&reading), first, "{text}");
        assert_eq!(row(&read(&reading.commands[0].to_string(), "")), first);
    }
}

#[test]
fn parallelism_has_each_engines_own_meaning() {
    let r1 = |flags: &str, expected| {
        let text = flags.replace("R1", "deepseek-ai/DeepSeek-R1");
        assert_reads(&text, "gpu=b200", expected);
    };
    r1("vllm serve R1 -dp 8 -ep", "tp=1 dp=8 ep=8 workers=1");
    r1("vllm serve R1 -tp 2 -dp 4", "tp=2 dp=4 ep=1 workers=1");
    let sglang = "python -m sglang.launch_server --model R1 --tp 8";
    r1(&format!("{sglang} --dp 2"), "tp=8 dp=1 workers=2");
    r1(
        &format!("{sglang} --dp 4 --enable-dp-attention --ep 2"),
        "tp=2 dp=4 ep=2 workers=1",
    );
    r1(&format!("{sglang} --moe-a2a-backend deepep"), "tp=8 ep=8");
    r1(
        "trtllm-serve R1 --tp_size 8 --ep_size 8 --enable_attention_dp",
        "tp=1 dp=8 ep=8",
    );
    assert_reads("vllm serve Qwen/Qwen3-8B -dp 4", "", "dp=1 workers=4");
    assert_reads("vllm serve Qwen/Qwen3-8B -tp 2", "gpus=8", "workers=4");
}

#[test]
fn speculation_is_read_from_json_dots_and_flags() {
    for flags in [
        r#"vllm serve R1 -tp 8 --speculative-config '{"method": "deepseek_mtp", "num_speculative_tokens": 2}'"#,
        "vllm serve R1 -tp 8 --speculative_config.method mtp -sc.num_speculative_tokens=2",
        "sglang serve --model-path R1 --tp 8 --speculative-algo NEXTN --speculative-num-steps 2",
        r#"trtllm-serve R1 --tp_size 8 --config /dev/stdin <<< "speculative_config: {decoding_type: MTP, num_nextn_predict_layers: 2}""#,
    ] {
        let text = flags.replace("R1", "deepseek-ai/DeepSeek-R1");
        assert_reads(&text, "gpu=b200", "draft_tokens=2");
    }
}

#[test]
fn trtllm_takes_its_yaml_and_its_flags_win() {
    let yaml = "max_batch_size: 32\nmax_num_tokens: 4096\nkv_cache_config:\n  dtype: fp8\n  \
        enable_block_reuse: false\n  free_gpu_memory_fraction: 0.8\nstream_interval: 10\n";
    let mut inputs = Inputs::default();
    inputs.insert("extra.yml".into(), yaml.into());
    let text = "trtllm-serve Qwen/Qwen3-8B --max_batch_size 48 --extra_llm_api_options extra.yml";
    let row = row(&try_read(text, "", &inputs).unwrap());
    let keys = "max_running max_batch_tokens kv prefix_cache memory_fraction stream_interval";
    let values = keys.split(' ').map(|key| super::typed(&row[key]));
    assert_eq!(Vec::from_iter(values).join(" "), "48 4096 fp8 off 0.8 10");
    assert!(refusal(text, "").contains("extra.yml"));
}

#[test]
fn two_commands_make_two_pools() {
    let worker = "sglang serve --model-path Qwen/Qwen3-8B --disaggregation-mode";
    let text = format!(
        "{worker} prefill --tp 2 --chunked-prefill-size 4096 --max-running-requests 9 &\n\
         {worker} decode --port 1 &\n{worker} decode --port 2 &\n\
         python -m sglang_router.launch_router --pd-disaggregation"
    );
    let expected = "prefill_tp=2 prefill_workers=1 tp=1 workers=2 max_batch_tokens=4096";
    assert_reads(&text, "", &format!("{expected} prefill_max_running=9"));
}

#[test]
fn a_router_is_cache_aware_unless_it_is_told_otherwise() {
    let text = "vllm serve Qwen/Qwen3-8B &\nvllm serve Qwen/Qwen3-8B --port 1 &\nvllm-router";
    assert_reads(text, "", "workers=2 router=cache_aware");
    assert_reads(
        &format!("{text} --policy=consistent_hash"),
        "",
        "router=sticky",
    );
    assert_reads(
        &format!("{text} --cache-threshold 1"),
        "",
        "router=least_loaded",
    );
    assert_reads(text, "router=least_loaded", "router=least_loaded");
}

#[test]
fn offload_is_in_gib_for_each_gpu() {
    let sglang = "sglang serve --model-path Qwen/Qwen3-8B --tp 2 --hicache-size 107";
    for text in [
        "vllm serve Qwen/Qwen3-8B -tp 2 --kv-offloading-size 200",
        r#"vllm serve Qwen/Qwen3-8B --kv-transfer-config '{"kv_connector": "OffloadingConnector",
            "kv_connector_extra_config": {"cpu_bytes_to_use": 107374182400}}'"#,
        &format!("{sglang} --enable-hierarchical-cache"),
        "trtllm-serve Qwen/Qwen3-8B --config /dev/stdin <<< \
         'kv_cache_config: {host_cache_size: 107374182400}'",
    ] {
        assert_reads(text, "shared_prefix_tokens=500", "offload_gib=100");
        assert_reads(text, "", "offload_gib=0");
    }
    assert_reads(sglang, "shared_prefix_tokens=500", "offload_gib=0");
}

#[test]
fn what_affects_speed_and_is_not_modelled_is_listed() {
    let text = "VLLM_USE_DEEP_GEMM=0 VLLM_LOGGING_LEVEL=INFO vllm serve Qwen/Qwen3-8B --port 80 \
        --enforce-eager --dtype auto --async-scheduling --enable-lora --kv-cache-dtype nvfp4 \
        -sc.method ngram --max-num-seqs 8";
    let expected = [
        "--enforce-eager",
        "--enable-lora",
        "--kv-cache-dtype nvfp4",
        "--speculative-config.method ngram",
        "VLLM_USE_DEEP_GEMM=0",
    ];
    assert_eq!(unmodelled(text, ""), expected);
    let misspelt = read("vllm serve Qwen/Qwen3-8B --max-num-sqes 8", "").unmodelled();
    let hint = misspelt.unwrap().remove(0).unknown.unwrap();
    assert!(hint.contains("--max-num-seqs"), "{hint}");
}

#[test]
fn an_image_or_a_dropped_flag_names_the_release() {
    let image = "docker run vllm/vllm-openai:v0.24.0 Qwen/Qwen3-8B";
    assert_reads(image, "", "engine_version=0.24.0");
    let dropped = "sglang serve --model-path Qwen/Qwen3-8B --disable-piecewise-cuda-graph";
    assert_reads(dropped, "", "engine_version=0.5.14");
}

#[test]
fn a_fault_is_named() {
    for (flags, keys, cause) in [
        ("-tp", "", "--tensor-parallel-size has no value"),
        (
            "-tp two",
            "",
            "--tensor-parallel-size: needs a whole number",
        ),
        ("--config /dev/stdin <<< ''", "", "its YAML: is empty"),
        ("-tp 0", "", "must be from 1"),
        ("-tp $TP", "", "is a variable"),
        ("--max-num 4", "", "could be --max-num-"),
        ("--port 1 2", "", "neither a flag nor"),
        ("-sc '{method: mtp}'", "", "is not valid JSON"),
        (
            "--served-model-name 'a",
            "",
            "line 1: a closing ' is missing",
        ),
        ("-tp 2", "tp=4", "`tp` is 4, but the command gives 2"),
        ("& vllm serve Qwen/Qwen3-8B -tp 2", "", "differs between"),
        ("& trtllm-serve Qwen/Qwen3-8B", "", "another engine"),
    ] {
        let message = refusal(&format!("vllm serve Qwen/Qwen3-8B {flags}"), keys);
        assert!(message.contains(cause), "{flags}: {message}");
    }
    assert!(refusal("ollama run qwen3", "").contains("starts no engine"));
    let doubling = format!("A=aaaaaaaa\n{}", "A=$A$A\n".repeat(64));
    assert!(refusal(&doubling, "").contains("limit of 1 MiB"));
}

#[test]
fn mangled_text_never_panics() {
    fuzz::text(VLLM, 300, |text| {
        let commands = pasted(text, None, &Inputs::default()).map(|pasted| pasted.commands);
        for command in commands.unwrap_or_default() {
            assert!(!command.to_string().is_empty());
        }
    });
}
