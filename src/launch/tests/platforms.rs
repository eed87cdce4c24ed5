//! The files for Dynamo and llm-d.

use serde_json::Value;

use super::manifests::{pods, script};
use super::scripts::{HOSTILE, with_hostile_name};
use super::{Call, ENGINES, Folder, estimate, every_kind};
use crate::launch::facts::PoolLaunch;
use crate::predict::Estimate;
use crate::serving::Router;

const SPLIT: &str = "model=qwen3-8b gpu=h100 workers=5 prefill_workers=3 prefill_tp=2";

fn text(estimate: &Estimate, name: &str) -> Option<String> {
    let files = crate::launch::platforms::files(estimate, &PoolLaunch::all(estimate)).unwrap();
    let file = files.into_iter().find(|file| file.path.as_os_str() == name);
    file.map(|file| file.text)
}

fn documents(estimate: &Estimate, name: &str) -> Vec<Value> {
    let text = text(estimate, name);
    text.map_or(Vec::new(), |text| {
        serde_saphyr::from_multiple(&text).unwrap()
    })
}

fn components(estimate: &Estimate) -> Vec<Value> {
    let graph = documents(estimate, "dynamo.yaml").remove(0);
    graph["spec"]["components"].as_array().unwrap().clone()
}

fn container(component: &Value) -> &Value {
    &component["podTemplate"]["spec"]["containers"][0]
}

fn arguments(component: &Value) -> Call {
    Call {
        words: serde_json::from_value(container(component)["args"].clone()).unwrap(),
        visible_gpus: String::new(),
    }
}

#[test]
fn dynamo_asks_for_each_pools_gpus_and_leaves_addresses_to_its_operator() {
    for (keys, estimate) in every_kind() {
        let (components, plans) = (components(estimate), PoolLaunch::all(estimate));
        assert_eq!(components.len(), 1 + plans.len(), "{keys}");
        for (component, plan) in components[1..].iter().zip(&plans) {
            let gpus = &container(component)["resources"]["limits"]["nvidia.com/gpu"];
            let gpus: u64 = gpus.as_str().unwrap().parse().unwrap();
            let nodes = component["multinode"]["nodeCount"].as_u64().unwrap_or(1);
            assert_eq!(gpus * nodes, u64::from(plan.worker.layout.gpus()), "{keys}");
            assert_eq!(component["replicas"], plan.worker.workers, "{keys}");
            let call = arguments(component);
            let role = (plans.len() > 1).then(|| plan.name());
            assert_eq!(call.values("--disaggregation-mode"), role.as_slice());
            let limits = [
                "--max-num-seqs",
                "--max-running-requests",
                "--max-batch-size",
            ];
            let limit = limits.iter().find_map(|flag| call.number(flag));
            assert_eq!(limit, Some(plan.typed_running()), "{keys}");
            assert!(call.words[0].starts_with("--"), "{keys}");
            assert!(!call.has("--nnodes") && !call.has("--node-rank"), "{keys}");
            assert!(!component.to_string().contains('$'), "{keys}: {component}");
        }
    }
}

#[test]
fn dynamo_gets_the_flags_of_the_engine_in_its_image() {
    let vllm = estimate("engine=vllm model=llama-2-7b gpu=h100 weights=fp8");
    let call = arguments(&components(&vllm)[1]);
    assert!(call.has("--max-cudagraph-capture-size") && !call.has("--compilation-config"));
    assert_eq!(call.values("--quantization"), ["fp8_per_tensor"]);
    let sglang = estimate("engine=sglang model=deepseek-r1 gpu=b200 dp=8 ep=8");
    assert!(arguments(&components(&sglang)[1]).has("--enable-dp-attention"));
}

#[test]
fn a_hostile_name_is_one_argument_that_kubernetes_does_not_expand() {
    for engine in ENGINES {
        let estimate = estimate(&format!("model=qwen3-8b gpu=h100 engine={engine}"));
        let words = arguments(&components(&with_hostile_name(estimate))[1]).words;
        let is_it = |word: &String| word != HOSTILE && word.replace("$$", "$") == HOSTILE;
        assert!(words.iter().any(is_it), "{words:?}");
    }
}

#[test]
fn llm_d_routes_to_one_pod_of_each_worker_and_no_other() {
    for (keys, estimate) in every_kind() {
        let (deployment, workloads) = (&estimate.deployment, documents(estimate, "llm-d.yaml"));
        if deployment.engine.name == "trtllm" && deployment.prefill.is_some() {
            assert!(workloads.is_empty(), "{keys}");
            continue;
        }
        let values = documents(estimate, "llm-d-router.yaml").remove(0);
        let selector = values["router"]["modelServers"]["matchLabels"].as_object();
        for (workload, worker) in workloads.iter().zip(deployment.workers()) {
            let mut routed = pods(workload);
            routed.retain(|(pod, _)| {
                let mut labels = selector.unwrap().iter();
                labels.all(|(name, value)| pod["metadata"]["labels"][name] == *value)
            });
            let [(pod, count)] = routed[..] else {
                panic!("{keys}: {routed:?}");
            };
            assert_eq!(count, u64::from(worker.workers), "{keys}");
            let spec = &pod["spec"];
            let first = spec.get("initContainers").unwrap_or(&spec["containers"]);
            assert_eq!(first[0]["ports"][0]["containerPort"], 8000, "{keys}");
        }
    }
}

#[test]
fn a_decode_worker_listens_where_the_sidecar_looks() {
    let estimate = estimate(&format!("engine=sglang {SPLIT}"));
    let (workloads, folder) = (documents(&estimate, "llm-d.yaml"), Folder::of(&estimate));
    let [decode, prefill] = [0, 1].map(|pool| {
        let script = script(pods(&workloads[pool])[0].0);
        folder.bash(&["-c", &script], &[]).remove(0)
    });
    assert_eq!(decode.values("--port"), ["8200"]);
    assert_eq!(prefill.values("--port"), ["8000"]);
    assert_eq!(prefill.values("--disaggregation-bootstrap-port"), ["8998"]);
    assert!(decode.has("--enable-metrics") && prefill.has("--enable-metrics"));
}

#[test]
fn both_platforms_follow_the_rows_router() {
    let mut estimate = estimate(&format!("engine=vllm {SPLIT}"));
    for (router, mode, scorer) in [
        (Router::RoundRobin, "round-robin", "active-request-scorer"),
        (Router::LeastLoaded, "least-loaded", "active-request-scorer"),
        (Router::Sticky, "least-loaded", "session-affinity-scorer"),
        (Router::CacheAware, "kv", "prefix-cache-scorer"),
    ] {
        estimate.deployment.router = router;
        let front_end = arguments(&components(&estimate)[0]);
        assert_eq!(front_end.value("--router-mode"), Some(mode));
        let is_sticky = front_end.has("--router-session-affinity-ttl-secs");
        assert_eq!(is_sticky, router == Router::Sticky);
        let values = documents(&estimate, "llm-d-router.yaml").remove(0);
        let config = values["router"]["epp"]["pluginsCustomConfig"]["plugins.yaml"].as_str();
        let config: Value = serde_saphyr::from_str(config.unwrap()).unwrap();
        let prefill = &config["schedulingProfiles"][0]["plugins"];
        assert_eq!(prefill[1]["pluginRef"], scorer);
        for used in prefill.as_array().unwrap() {
            let mut declared = config["plugins"].as_array().unwrap().iter();
            assert!(declared.any(|plugin| plugin["type"] == used["pluginRef"]));
        }
    }
}

#[test]
fn the_files_read_as_before() {
    let pinned = format!("{SPLIT} max_running=64 memory_fraction=0.8");
    let [trtllm, vllm] =
        ["trtllm", "vllm"].map(|name| estimate(&format!("engine={name} {pinned}")));
    insta::assert_snapshot!("dynamo", text(&trtllm, "dynamo.yaml").unwrap());
    insta::assert_snapshot!("llm-d", text(&vllm, "llm-d.yaml").unwrap());
    insta::assert_snapshot!("llm-d-router", text(&vllm, "llm-d-router.yaml").unwrap());
}
