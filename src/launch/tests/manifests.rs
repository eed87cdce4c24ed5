//! The Kubernetes resources, and the scripts inside them.

use serde_json::Value;

use super::scripts::{HOSTILE, with_hostile_name};
use super::{Folder, estimate, every_kind};
use crate::launch::facts::PoolLaunch;
use crate::launch::manifest;
use crate::predict::Estimate;

fn resources(estimate: &Estimate) -> Vec<Value> {
    manifest::resources(estimate, &PoolLaunch::all(estimate)).unwrap()
}

/// Each pod template with the number of pods made from it.
pub fn pods(resource: &Value) -> Vec<(&Value, u64)> {
    let spec = &resource["spec"];
    let (group, replicas) = (&spec["leaderWorkerTemplate"], spec["replicas"].as_u64());
    match (resource["kind"].as_str().unwrap(), replicas) {
        ("Deployment", Some(replicas)) => vec![(&spec["template"], replicas)],
        ("LeaderWorkerSet", Some(replicas)) => vec![
            (&group["leaderTemplate"], replicas),
            (
                &group["workerTemplate"],
                replicas * (group["size"].as_u64().unwrap() - 1),
            ),
        ],
        _ => Vec::new(),
    }
}

/// A pod's script, once Kubernetes has expanded it.
pub fn script(pod: &Value) -> String {
    let written = pod["spec"]["containers"][0]["args"][0].as_str().unwrap();
    let pieces = written
        .split("$$")
        .map(|piece| piece.replace("$(HF_TOKEN)", "leaked"));
    pieces.collect::<Vec<_>>().join("$")
}

#[test]
fn pods_ask_for_the_planned_gpus_and_each_service_finds_some() {
    for (keys, estimate) in every_kind() {
        let resources = resources(estimate);
        let pods: Vec<_> = resources.iter().flat_map(pods).collect();
        let gpus = |pod: &Value| {
            let limits = &pod["spec"]["containers"][0]["resources"]["limits"];
            limits["nvidia.com/gpu"].as_u64().unwrap_or(0)
        };
        let deployment = &estimate.deployment;
        let asked: u64 = pods.iter().map(|(pod, count)| gpus(pod) * count).sum();
        assert_eq!(asked, u64::from(deployment.gpus()), "{keys}");
        assert!(
            pods.iter()
                .all(|(pod, _)| gpus(pod) <= deployment.pool.gpu.gpus_per_node.into())
        );
        let spans_nodes = deployment.worker().nodes() > 1;
        assert_eq!(
            resources[0]["kind"] == "LeaderWorkerSet",
            spans_nodes,
            "{keys}"
        );
        for service in resources
            .iter()
            .filter(|resource| resource["kind"] == "Service")
        {
            let selects = |pod: &Value| {
                ["app.kubernetes.io/name", "app.kubernetes.io/component"]
                    .iter()
                    .all(|label| {
                        pod["metadata"]["labels"][label] == service["spec"]["selector"][label]
                    })
            };
            assert!(pods.iter().any(|(pod, _)| selects(pod)), "{keys}");
        }
    }
}

#[test]
fn a_follower_pod_joins_its_leader() {
    let estimate = estimate("model=deepseek-r1 gpu=b200 engine=sglang tp=16");
    let script = script(pods(&resources(&estimate)[0])[1].0);
    let group = [("LWS_LEADER_ADDRESS", "leader"), ("LWS_WORKER_INDEX", "1")];
    let call = Folder::of(&estimate)
        .bash(&["-c", &script], &group)
        .remove(0);
    let values = ["--nnodes", "--node-rank", "--dist-init-addr"].map(|flag| call.value(flag));
    assert_eq!(values, ["2", "1", "leader:19000"].map(Some));
}

#[test]
fn a_hostile_name_stays_text_in_a_pod() {
    for engine in super::ENGINES {
        let keys = format!("model=qwen3-8b gpu=h100 engine={engine}");
        let estimate = with_hostile_name(estimate(&keys));
        let (resources, folder) = (resources(&estimate), Folder::of(&estimate));
        assert_eq!(resources[0]["metadata"]["name"], "script-tp-worker");
        let calls = folder.bash(&["-c", &script(pods(&resources[0])[0].0)], &[]);
        assert!(calls[0].has(HOSTILE), "{calls:?}");
    }
}

#[test]
fn a_disaggregated_folder_reads_as_before() {
    let estimate = estimate(
        "model=deepseek-r1 gpu=gb200 engine=trtllm weights=nvfp4 kv=fp8 dp=8 ep=8 prefill_tp=4 \
         max_running=64",
    );
    let folder = Folder::of(&estimate);
    insta::assert_snapshot!("serve", folder.read("serve.sh"));
    insta::assert_snapshot!("decode", folder.read("decode.yaml"));
    insta::assert_snapshot!("kubernetes", folder.read("kubernetes.yaml"));
}
