//! Commands, read by each engine's own rules, give the planned deployment.

use serde_json::Value;

use super::{Call, Folder, estimate, every_kind};
use crate::deployment::{Layout, Role, Worker};
use crate::engine::Engine;
use crate::launch::command;
use crate::launch::facts::{Place, PoolLaunch};
use crate::precision::KvType;
use crate::predict::Estimate;
use crate::serving::Load;

/// None for an unknown flag; empty for one that takes any value.
fn known_values(engine: &str, flag: &str) -> Option<Vec<&'static str>> {
    include_str!("flags.txt").lines().find_map(|line| {
        let mut words = line.split(' ');
        (words.next() == Some(engine) && words.next() == Some(flag)).then(|| words.collect())
    })
}

/// What an engine would start. Limits are for one attention-DP rank.
#[derive(Debug)]
struct Started {
    model: String,
    layout: Layout,
    context: u32,
    running: u32,
    graphed_requests: Option<u32>,
    token_budget: u32,
    fraction: f64,
    fp8_kv: bool,
    prefix_cache: bool,
    draft_tokens: u32,
    stream_interval: u32,
    kernels: (String, Option<String>),
}

fn read_sglang(call: &Call) -> Started {
    let gpus = call.number("--tp-size").unwrap();
    let dp = call.number("--attn-dp-size").unwrap_or(1);
    let ep = match call.value("--moe-a2a-backend") {
        Some(_) => gpus,
        None => call.number("--ep-size").unwrap_or(1),
    };
    let draft_tokens = call.number("--speculative-num-steps").unwrap_or(0);
    assert_eq!(
        call.number("--speculative-num-draft-tokens").unwrap_or(1),
        draft_tokens + 1
    );
    let prefix_cache = !call.has("--disable-radix-cache");
    let mut running = call.number("--max-running-requests").unwrap() / dp;
    if let Some(slots) = call.number("--max-mamba-cache-size") {
        running = running.min(slots / dp / if prefix_cache { 5 } else { 1 });
    }
    let chunk = call.number("--chunked-prefill-size").unwrap() / dp;
    Started {
        model: call.value("--model-path").unwrap().into(),
        layout: Layout {
            tp: gpus / dp,
            dp,
            pp: call.number("--pp-size").unwrap_or(1),
            ep,
        },
        context: call.number("--context-length").unwrap(),
        running,
        graphed_requests: call.number("--cuda-graph-max-bs-decode"),
        token_budget: chunk.min(call.number("--max-prefill-tokens").unwrap_or(16384)),
        fraction: call
            .value("--mem-fraction-static")
            .unwrap()
            .parse()
            .unwrap(),
        fp8_kv: call.value("--kv-cache-dtype").unwrap() == "fp8_e4m3",
        prefix_cache,
        draft_tokens,
        stream_interval: call.number("--stream-interval").unwrap(),
        kernels: (
            call.value("--attention-backend").unwrap().into(),
            call.value("--moe-runner-backend").map(String::from),
        ),
    }
}

fn json_after(call: &Call, flag: &str) -> Value {
    call.value(flag)
        .map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

fn whole(value: &Value) -> Option<u32> {
    value.as_u64().map(|number| number as u32)
}

fn read_vllm(call: &Call) -> Started {
    let size = |kind: &str| call.number(&format!("--{kind}-parallel-size")).unwrap_or(1);
    let (tp, dp, pp) = (size("tensor"), size("data"), size("pipeline"));
    let ep = if call.has("--enable-expert-parallel") {
        tp * dp
    } else {
        1
    };
    let speculation = json_after(call, "--speculative-config");
    let draft_tokens = whole(&speculation["num_speculative_tokens"]).unwrap_or(0);
    assert_ne!(
        call.has("--enable-prefix-caching"),
        call.has("--no-enable-prefix-caching")
    );
    let graphed_tokens = call.number("--max-cudagraph-capture-size");
    let graphs = json_after(call, "--compilation-config");
    Started {
        model: call.value("serve").unwrap().into(),
        layout: Layout { tp, dp, pp, ep },
        context: call.number("--max-model-len").unwrap(),
        running: call.number("--max-num-seqs").unwrap(),
        graphed_requests: whole(&graphs["max_decode_cudagraph_capture_requests"])
            .or(graphed_tokens.map(|tokens| tokens / (draft_tokens + 1))),
        token_budget: call.number("--max-num-batched-tokens").unwrap(),
        fraction: call
            .value("--gpu-memory-utilization")
            .unwrap()
            .parse()
            .unwrap(),
        fp8_kv: call.value("--kv-cache-dtype").unwrap().starts_with("fp8"),
        prefix_cache: call.has("--enable-prefix-caching"),
        draft_tokens,
        stream_interval: call.number("--stream-interval").unwrap(),
        kernels: (
            call.value("--attention-backend").unwrap().into(),
            call.value("--moe-backend")
                .or_else(|| picked_for_nvfp4(call))
                .map(String::from),
        ),
    }
}

/// The kernel that vLLM picks for NVFP4 experts under all-to-all, when it is told none.
fn picked_for_nvfp4(call: &Call) -> Option<&'static str> {
    Some(match call.value("--all2all-backend")? {
        "deepep_low_latency" => "flashinfer_cutedsl",
        _ => "flashinfer_trtllm",
    })
}

fn read_trtllm(call: &Call) -> Started {
    let options = json_after(call, "<<<");
    let (cache, graphs) = (&options["kv_cache_config"], &options["cuda_graph_config"]);
    let gpus = call.number("--tp_size").unwrap();
    let dp = if options["enable_attention_dp"] == true {
        gpus
    } else {
        1
    };
    let size = |flag| call.number(flag).unwrap_or(1);
    assert_eq!(options["enable_chunked_prefill"], true);
    Started {
        model: call.value("trtllm-serve").unwrap().into(),
        layout: Layout {
            tp: gpus / dp,
            dp,
            pp: size("--pp_size"),
            ep: size("--ep_size"),
        },
        context: call.number("--max_seq_len").unwrap(),
        running: call.number("--max_batch_size").unwrap(),
        graphed_requests: whole(&graphs["max_batch_size"])
            .filter(|_| graphs["enable_padding"] == true),
        token_budget: call.number("--max_num_tokens").unwrap(),
        fraction: cache["free_gpu_memory_fraction"].as_f64().unwrap(),
        fp8_kv: cache["dtype"] == "fp8",
        prefix_cache: cache["enable_block_reuse"].as_bool().unwrap(),
        draft_tokens: whole(&options["speculative_config"]["max_draft_len"]).unwrap_or(0),
        stream_interval: whole(&options["stream_interval"]).unwrap(),
        kernels: (
            options["attn_backend"].as_str().unwrap().into(),
            options["moe_config"]["backend"].as_str().map(String::from),
        ),
    }
}

fn read(engine: &Engine, call: &Call) -> Started {
    match engine.name.as_str() {
        "sglang" => read_sglang(call),
        "vllm" => read_vllm(call),
        _ => read_trtllm(call),
    }
}

fn assert_planned(started: &Started, worker: Worker, estimate: &Estimate) {
    let (deployment, traffic) = (worker.deployment, &estimate.traffic);
    let policy = worker.policy(traffic);
    assert_eq!(started.model, deployment.checkpoint().id);
    assert_eq!(started.layout, worker.layout);
    assert!((traffic.longest_context()..=deployment.model.max_context).contains(&started.context));
    assert_eq!(started.fraction, worker.memory(traffic).fraction);
    assert_eq!(started.fp8_kv, deployment.kv == KvType::Fp8);
    assert_eq!(started.prefix_cache, policy.prefix_cache);
    assert_eq!(started.draft_tokens, policy.draft_tokens);
    assert_eq!(started.stream_interval, policy.stream_interval);
    assert_eq!(
        (started.kernels.0.as_str(), started.kernels.1.as_deref()),
        (worker.attention_kernel(), worker.moe_kernel())
    );
    assert!(
        started.running <= policy.max_running,
        "memory was sized for no more"
    );
    if worker.role == Role::Decode {
        assert!(
            started.token_budget >= started.running || policy.token_budget == started.token_budget
        );
    } else {
        assert_eq!(started.token_budget, policy.token_budget);
    }
    if worker.role == Role::Prefill {
        assert!(started.running >= estimate.outcome.prefill_running);
        return;
    }
    assert!(started.graphed_requests.unwrap() >= started.running);
    assert!(started.running >= estimate.outcome.running);
    match (deployment.pool.settings.max_running, estimate.load) {
        (Some(_), _) => assert_eq!(started.running, policy.max_running),
        (None, Load::Concurrency(users)) => {
            assert!(started.running * policy.ranks * deployment.pool.workers >= users);
        }
        (None, Load::Rate(_)) => {}
    }
}

#[test]
fn each_command_reads_back_as_the_planned_worker() {
    for (keys, estimate) in every_kind() {
        let engine = &estimate.deployment.engine;
        for plan in PoolLaunch::all(estimate) {
            let line = plan
                .facts(Place::Terminal)
                .lines(&engine.launch.worker.command)
                .join(" ");
            eprintln!("{keys}\n{line}");
            assert_planned(
                &read(engine, &Call::of_command(&line)),
                plan.worker,
                estimate,
            );
        }
    }
}

#[test]
fn every_flag_and_value_that_a_script_passes_is_known() {
    for (keys, estimate) in every_kind() {
        let deployment = &estimate.deployment;
        let nodes = deployment
            .gpus()
            .div_ceil(deployment.pool.gpu.gpus_per_node);
        let mut calls = Folder::of(estimate).serve(nodes).concat();
        calls.retain(|call| !call.is_router());
        assert!(!calls.is_empty());
        calls.push(Call::of_command(&command(estimate)));
        for call in calls {
            let engine_starts = call.words.iter().position(|word| word == "trtllm-serve");
            let words = &call.words[engine_starts.unwrap_or(0)..];
            for flag in words.iter().filter(|word| word.starts_with("--")) {
                let values = known_values(&deployment.engine.name, flag);
                let values = values.unwrap_or_else(|| panic!("{keys}: {flag}"));
                let value = call.value(flag).unwrap_or_default();
                assert!(
                    values.is_empty() || values.contains(&value),
                    "{keys}: {flag} {value}"
                );
            }
        }
    }
}

#[test]
fn every_kernel_of_a_profile_is_a_value_of_its_flag() {
    for (name, attention, moe) in [
        ("sglang", "--attention-backend", "--moe-runner-backend"),
        ("vllm", "--attention-backend", "--moe-backend"),
        ("trtllm", "attn_backend", "moe_config.backend"),
    ] {
        let engine = Engine::load(name).unwrap();
        for (flag, kernels) in [(attention, &engine.attention), (moe, &engine.moe)] {
            let values = known_values(name, flag).unwrap();
            assert!(
                kernels.names().all(|kernel| values.contains(&kernel)),
                "{name} {flag}"
            );
        }
    }
}

#[test]
fn attention_dp_8_asks_for_8_gpus() {
    let plain = |engine| {
        command(&estimate(&format!(
            "model=deepseek-r1 gpu=b200 engine={engine} dp=8 ep=8"
        )))
    };
    assert!(plain("sglang").contains("--tp-size 8 --attn-dp-size 8"));
    assert!(plain("vllm").contains("--tensor-parallel-size 1 --data-parallel-size 8"));
    assert!(plain("trtllm").contains("--tp_size 8 --ep_size 8 --enable_attention_dp"));
}

#[test]
fn spare_state_slots_leave_the_load_its_cache() {
    let keys = "model=qwen3.5-27b gpu=h100 engine=sglang workers=2";
    let light = estimate(keys);
    let (memory, context) = (&light.memory, f64::from(light.traffic.longest_context()));
    let most = (memory.cache / (memory.per_request + memory.per_token * context)).floor();
    let full = estimate(&format!("{keys} concurrency={}", 2.0 * most));
    let slots = Call::of_command(&command(&full))
        .number("--max-mamba-cache-size")
        .unwrap();
    let needed = memory.per_request * f64::from(slots) + memory.per_token * (most * context);
    assert!(f64::from(slots) >= most && needed <= memory.cache);
}
