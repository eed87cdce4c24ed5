//! Runs `serve.sh` and `bench.sh` against stubs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Call, ENGINES, Folder, estimate, every_kind};
use crate::launch::command;
use crate::predict::Estimate;

pub const HOSTILE: &str =
    "=a'b\"c $(touch pwned) `touch pwned` $$ $(HF_TOKEN) </script>\n{{tp}} \\";

pub fn with_hostile_name(mut estimate: Estimate) -> Estimate {
    let model = Arc::make_mut(&mut estimate.deployment.model);
    model.name = HOSTILE.into();
    for checkpoint in &mut model.checkpoints {
        checkpoint.id = HOSTILE.into();
    }
    estimate
}

#[test]
fn workers_take_each_planned_gpu_once_and_the_router_lists_them() {
    for (keys, estimate) in every_kind() {
        let (deployment, folder) = (&estimate.deployment, Folder::of(estimate));
        let workers =
            deployment.pool.workers + deployment.prefill.as_ref().map_or(0, |pool| pool.workers);
        if workers == 1 && deployment.worker().nodes() == 1 {
            continue;
        }
        let nodes = deployment
            .gpus()
            .div_ceil(deployment.pool.gpu.gpus_per_node);
        let (mut gpus, mut addresses, mut routers) = (Vec::new(), BTreeSet::new(), Vec::new());
        for (node, calls) in folder.serve(nodes).into_iter().enumerate() {
            for call in calls {
                if call.is_router() {
                    routers.push(call);
                    continue;
                }
                let hosts = match call.has("mpirun") {
                    true => call.values("--host")[0]
                        .split(',')
                        .map(|slots| slots.split(':').next().unwrap().into())
                        .collect(),
                    false => vec![format!("n{node}")],
                };
                for host in hosts {
                    gpus.extend(
                        call.visible_gpus
                            .split(',')
                            .map(|gpu| format!("{host}/{gpu}")),
                    );
                }
                if !call.has("--headless") && call.number("--node-rank").unwrap_or(0) == 0 {
                    addresses.insert(format!("n{node}:{}", call.value("--port").unwrap()));
                }
            }
        }
        assert_eq!(gpus.len() as u32, deployment.gpus(), "{keys}");
        assert_eq!(BTreeSet::from_iter(&gpus).len(), gpus.len(), "{keys}");
        assert_eq!(addresses.len() as u32, workers, "{keys}");
        assert_eq!(routers.len(), usize::from(workers > 1), "{keys}");
        for router in routers {
            let listed = match (router.value("--config"), router.value("-p")) {
                (Some(path), _) => folder.read(path),
                (_, Some(prefix)) => folder.read(&format!("{prefix}/nginx.conf")),
                _ => router.words.join(" "),
            };
            assert!(
                addresses.iter().all(|address| listed.contains(address)),
                "{keys}: {listed}"
            );
        }
    }
}

#[test]
fn sglang_router_knows_each_prefill_workers_bootstrap_port() {
    let folder = Folder::of(&estimate(
        "model=qwen3-8b gpu=h100 engine=sglang prefill_tp=2",
    ));
    let calls = folder.serve(1).concat();
    let prefill = calls.iter().find(|call| call.has("prefill")).unwrap();
    assert_eq!(
        prefill.value("--disaggregation-bootstrap-port"),
        Some("20001")
    );
    let router = calls
        .iter()
        .find(|call| call.is_router())
        .unwrap()
        .words
        .join(" ");
    assert!(
        router.contains("--prefill http://n0:20000 20001 --decode http://n0:20200"),
        "{router}"
    );
}

#[test]
fn vllm_followers_start_from_their_own_rank() {
    let folder = Folder::of(&estimate(
        "model=deepseek-r1 gpu=b200 engine=vllm tp=4 dp=4 ep=16",
    ));
    let [leader, follower] = &folder.serve(2).concat()[..] else {
        panic!("one process on each node");
    };
    assert!(!leader.has("--headless") && follower.has("--headless"));
    assert_eq!(follower.number("--data-parallel-size-local"), Some(2));
    assert_eq!(follower.number("--data-parallel-start-rank"), Some(2));
    assert_eq!(follower.value("--data-parallel-address"), Some("n0"));
}

#[test]
fn a_script_for_several_nodes_asks_for_their_addresses() {
    let folder = Folder::of(&estimate("model=qwen3-8b gpu=h100 tp=8 workers=2"));
    for (node, hosts) in [("0", "a"), ("2", "a b"), ("one", "a b")] {
        let (output, calls) = folder.try_bash(&["serve.sh", node], &[("HOSTS", hosts)]);
        assert_eq!((output.status.code(), calls), (Some(2), vec![]));
        assert!(output.stderr.starts_with(b"usage: HOSTS="));
    }
}

#[test]
fn a_worker_that_fails_fails_the_script() {
    let folder = Folder::of(&estimate("model=qwen3-8b gpu=h100 workers=2"));
    let (output, _) = folder.try_bash(&["serve.sh"], &[("CALLS", "no-such-folder")]);
    assert!(!output.status.success());
}

#[test]
fn a_hostile_name_stays_text() {
    for engine in ENGINES {
        for layout in ["tp=1", "workers=2 prefill_workers=1"] {
            let keys = format!("model=qwen3-8b gpu=h100 engine={engine} {layout}");
            let estimate = with_hostile_name(estimate(&keys));
            let folder = Folder::of(&estimate);
            let mut calls = folder.bash(&["serve.sh"], &[]);
            calls.retain(|call| !call.is_router());
            calls.extend(folder.bash(&["bench.sh"], &[]));
            calls.extend(folder.bash(&["-c", &command(&estimate)], &[]));
            assert!(
                calls.len() >= 3 && calls.iter().all(|call| call.has(HOSTILE)),
                "{calls:?}"
            );
            assert!(!folder.0.path().join("pwned").exists());
            let planned: toml::Table = folder.read("planned.toml").parse().unwrap();
            assert_eq!(planned["model"].as_str(), Some(HOSTILE));
        }
    }
}

fn bench(keys: &str) -> (Folder, Call) {
    let folder = Folder::of(&estimate(&format!("model=qwen3-8b gpu=h100 {keys}")));
    let call = folder.bash(&["bench.sh"], &[]).remove(0);
    (folder, call)
}

#[test]
fn remote_code_runs_only_when_trusted() {
    for trusted in [false, true] {
        let (folder, bench) = bench(&format!("engine=trtllm trust_remote_code={trusted}"));
        assert_eq!(bench.has("--tokenizer-trust-remote-code"), trusted);
        let worker = folder.bash(&["serve.sh"], &[]).remove(0);
        assert_eq!(worker.has("--trust_remote_code"), trusted);
    }
}

#[test]
fn the_folder_names_its_release_and_context() {
    let (folder, _) = bench("engine=vllm engine_version=0.24.0 max_context=9000");
    let planned: toml::Table = folder.read("planned.toml").parse().unwrap();
    assert_eq!(planned["engine_version"].as_str(), Some("0.24.0"));
    assert_eq!(planned["max_context"].as_integer(), Some(9000));
    let manifest = folder.read("kubernetes.yaml");
    assert!(manifest.contains("vllm/vllm-openai:v0.24.0"), "{manifest}");
}

#[test]
fn a_steady_benchmark_ramps_up_and_runs_long() {
    let (_, call) = bench("input_tokens=4000 concurrency=30");
    let numbers =
        ["--isl", "--osl", "--concurrency", "--request-count"].map(|flag| call.number(flag));
    assert_eq!(numbers, [4000, 1000, 30, 700].map(Some));
    let ramp = call.value("--concurrency-ramp-duration").unwrap();
    assert!(
        (5.0..60.0).contains(&ramp.parse::<f64>().unwrap()),
        "one request's latency"
    );
}

#[test]
fn a_finite_benchmark_starts_cold_as_predicted() {
    let (_, call) = bench("requests=80 length_floor=0.8");
    assert_eq!(call.number("--request-count"), Some(80));
    assert!(!call.has("--concurrency-ramp-duration"));
    assert_eq!(call.value("--random-range-ratio"), Some("0.8"));
    assert_eq!(call.value("--random-corpus-style"), Some("sglang"));
}

#[test]
fn a_shared_prefix_is_part_of_the_prompt() {
    let (_, call) = bench(
        "request_rate=2 burstiness=0.5 shared_prefix_tokens=600 length_floor=0.8 method=steady",
    );
    assert_eq!(call.number("--prefix-prompt-length"), Some(600));
    // 200 to 400 tokens after the prefix, and 800 to 1,000 out.
    assert_eq!(
        [call.number("--isl"), call.number("--osl")],
        [Some(300), Some(900)]
    );
    assert_eq!(
        call.value("--random-range-ratio"),
        Some(r#"{"input":0.3333,"output":0.1111}"#)
    );
    assert_eq!(call.value("--arrival-smoothness"), Some("0.5"));
    assert_eq!(
        call.number("--num-dataset-entries"),
        call.number("--request-count")
    );
}

#[test]
fn a_trace_is_replayed_at_the_planned_rate() {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let line = |ms, hashes| {
        format!(r#"{{"timestamp":{ms},"input_length":600,"output_length":9,"hash_ids":{hashes}}}"#)
            + "\n"
    };
    std::fs::write(
        &trace,
        line(0, "[7,8]") + &line(500, "[7,9]") + &line(2000, "[1,2]"),
    )
    .unwrap();
    let (folder, call) = bench(&format!(
        "trace={} request_rate=4 requests=3",
        trace.path().display()
    ));
    assert!(call.has("--fixed-schedule") && call.has("trace.jsonl"));
    let scaled = line(0, r#"[0],"conversation":0"#)
        + &line(125, r#"[0],"conversation":0"#)
        + &line(500, r#"[3],"conversation":1"#);
    assert_eq!(folder.read("trace.jsonl"), scaled);
}
