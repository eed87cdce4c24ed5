//! Routers, offload and priorities: what is predicted is what starts.

use serde_json::Value;

use super::{Call, Folder, estimate};
use crate::deployment::tests::question;
use crate::launch::client_duties;
use crate::launch::facts::PoolLaunch;
use crate::launch::manifest;

const TALK: &str =
    "model=qwen3-30b-a3b gpu=h100 turns=4 turn_tokens=200 think_time=2s method=steady";

/// The router, and the workers.
fn started(keys: &str) -> (Option<Call>, Vec<Call>) {
    let calls = Folder::of(&estimate(&format!("{TALK} {keys}")))
        .serve(1)
        .remove(0);
    let (mut routers, workers): (Vec<_>, _) = calls.into_iter().partition(Call::is_router);
    (routers.pop(), workers)
}

#[test]
fn each_policy_is_the_routers_own() {
    for (engine, router, policy, threshold) in [
        ("sglang", "round_robin", "round_robin", None),
        ("sglang", "sticky", "manual", None),
        ("sglang", "cache_aware", "cache_aware", Some("0.3")),
        ("sglang", "least_loaded", "cache_aware", Some("1")),
        ("vllm", "sticky", "sticky_least_loaded", None),
        ("vllm", "cache_aware", "cache_aware", Some("0.3")),
        ("vllm", "least_loaded", "cache_aware", Some("1")),
    ] {
        let call = started(&format!("engine={engine} router={router} tp=2 workers=2"))
            .0
            .unwrap();
        assert_eq!(call.values("--policy"), [policy], "{engine} {router}");
        assert_eq!(
            call.value("--cache-threshold"),
            threshold,
            "{engine} {router}"
        );
    }
    let call = started("engine=vllm router=sticky tp=2 prefill_tp=2")
        .0
        .unwrap();
    let policies = ["--prefill-policy", "--decode-policy"].map(|flag| call.value(flag));
    assert_eq!(policies, ["sticky_least_loaded", "round_robin"].map(Some));
}

#[test]
fn one_worker_gets_a_router_only_to_pick_its_rank() {
    assert_eq!(started("engine=vllm router=sticky tp=2").0, None);
    assert_eq!(started("engine=vllm dp=4 ep=4").0, None);
    let vllm = started("engine=vllm router=sticky dp=4 ep=4").0.unwrap();
    assert_eq!(vllm.number("--intra-node-data-parallel-size"), Some(4));
    assert!(
        started("engine=sglang router=sticky dp=4 ep=4")
            .0
            .unwrap()
            .has("--dp-aware")
    );
}

#[test]
fn offload_is_sized_in_each_engines_units() {
    let offloaded = |keys: &str| started(&format!("tp=2 offload_gib=100 {keys}")).1;
    assert_eq!(
        offloaded("engine=vllm")[0].number("--kv-offloading-size"),
        Some(200)
    );
    assert_eq!(
        offloaded("engine=sglang")[0].number("--hicache-size"),
        Some(107)
    );
    let folder = Folder::of(&estimate(&format!(
        "{TALK} engine=trtllm tp=2 offload_gib=100"
    )));
    assert!(
        folder
            .read("worker.yaml")
            .contains("host_cache_size: 107374182400")
    );
    assert!(folder.read("kubernetes.yaml").contains("memory: 200Gi"));
    // Only the worker that prefills offloads, and it still hands its caches over.
    let configs = offloaded("engine=vllm prefill_tp=2").into_iter();
    let configs = configs.map(|call| serde_json::from_str(call.values("--kv-transfer-config")[0]));
    let mut configs: Vec<Value> = configs.map(Result::unwrap).collect();
    configs.sort_by_key(|config| config["kv_connector"].to_string());
    assert_eq!(configs[1]["kv_connector"], "NixlConnector");
    let both = &configs[0]["kv_connector_extra_config"]["connectors"];
    assert_eq!(both[0]["kv_role"], "kv_producer");
    assert_eq!(
        both[1]["kv_connector_extra_config"]["cpu_bytes_to_use"],
        200_u64 << 30
    );
}

#[test]
fn a_policy_gets_a_router_pod_in_front_of_a_headless_service() {
    let estimate = estimate(&format!("{TALK} engine=vllm router=sticky tp=2 workers=2"));
    let resources = manifest::resources(&estimate, &PoolLaunch::all(&estimate)).unwrap();
    let names = resources
        .iter()
        .map(|each| each["metadata"]["name"].as_str().unwrap());
    let ends = Vec::from_iter(names.map(|name| name.trim_start_matches("qwen3-30b-a3b")));
    assert_eq!(ends, ["-worker", "-worker-ready", "-router", ""]);
    assert_eq!(resources[1]["spec"]["clusterIP"], "None");
    let script = resources[2]["spec"]["template"]["spec"]["containers"][0]["args"][0].to_string();
    assert!(script.contains("ready worker") && script.contains("--policy sticky_least_loaded"));
}

#[test]
fn the_benchmark_sends_what_clients_must() {
    let estimate = estimate(&format!(
        "{TALK} engine=sglang router=sticky tp=2 workers=2"
    ));
    assert!(client_duties(&estimate)[0].contains("`X-SMG-Routing-Key`"));
    let folder = Folder::of(&estimate);
    let call = folder.bash(&["bench.sh"], &[]).remove(0);
    let values =
        ["--session-header", "--endpoint-type", "--input-file"].map(|flag| call.value(flag));
    assert_eq!(
        values,
        ["X-SMG-Routing-Key", "chat", "sessions.jsonl"].map(Some)
    );
    let lines = folder.read("sessions.jsonl").lines().count() as u32;
    assert!(lines > call.number("--request-count").unwrap());
}

#[test]
fn a_schedule_of_conversations_holds_just_the_run() {
    let folder = Folder::of(&estimate(&format!(
        "{TALK} tp=2 request_rate=2 requests=150"
    )));
    assert!(folder.bash(&["bench.sh"], &[])[0].has("--fixed-schedule"));
    assert_eq!(folder.read("sessions.jsonl").lines().count(), 150);
    assert!(folder.read("planned.toml").contains("request_rate = 2\n"));
}

#[test]
fn what_no_router_does_is_refused() {
    for keys in [
        "engine=trtllm router=cache_aware tp=2 workers=2",
        "engine=sglang router=cache_aware tp=2 prefill_tp=2",
        "engine=sglang router=sticky tp=2 prefill_dp=2 prefill_ep=2",
        "engine=vllm router=sticky tp=2 prefill_dp=2 prefill_ep=2",
    ] {
        let question = question(&format!("{TALK} {keys}"));
        let refused = question.pinned().unwrap().0.check(&question.traffic);
        assert!(
            refused.unwrap_err().rule.starts_with("the router"),
            "{keys}"
        );
    }
}
