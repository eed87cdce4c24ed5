mod manifests;
mod platforms;
mod read_back;
mod reuse;
mod scripts;

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use crate::deployment::tests::question;
use crate::predict::Estimate;

const ENGINES: [&str; 3] = ["sglang", "vllm", "trtllm"];

/// Between them, every kind of layout, type and setting. Each is legal on every engine.
const KINDS: &[&str] = &[
    "model=qwen3-8b gpu=h100",
    "model=qwen3-8b gpu=h100 tp=2 workers=3 kv=fp8 stream_interval=4 request_rate=20",
    "model=qwen3-8b gpu=h100 tp=2 pp=2 max_running=40 memory_fraction=0.7 max_batch_tokens=4096",
    "model=qwen3-8b gpu=h100 workers=5 prefill_workers=3 prefill_tp=2 max_batch_tokens=16384",
    "model=gpt-oss-120b gpu=b200 tp=2 ep=2",
    "model=qwen3.5-397b-a17b gpu=b200 weights=nvfp4 tp=4 state_dtype=bf16 shared_prefix_tokens=512",
    "model=qwen3.5-397b-a17b gpu=b200 weights=fp8 tp=8 prefill_tp=8 draft_tokens=3 accept_rate=0.8",
    "model=deepseek-r1 gpu=b200 dp=8 ep=8 concurrency=500",
    "model=deepseek-r1 gpu=b200 dp=8",
    "model=deepseek-r1 gpu=b200 tp=16",
    "model=deepseek-r1 gpu=b200 tp=8 pp=2 workers=2",
    "model=deepseek-r1 gpu=gb200 dp=16 ep=16 concurrency=2000",
    "model=deepseek-r1 gpu=gb200 weights=nvfp4 kv=fp8 dp=24 ep=24 prefill_dp=16 prefill_ep=16 \
     draft_tokens=1 accept_rate=0.8 concurrency=6000",
];

/// Programs that only write down how they were called.
const STUBS: &[&str] = &[
    "sglang",
    "python",
    "vllm",
    "vllm-router",
    "trtllm-serve",
    "nginx",
    "mpirun",
    "aiperf",
];
const STUB: &str = r#"#!/bin/sh
printf '%s\0' "${CUDA_VISIBLE_DEVICES:-}" "${0##*/}" "$@" > "$CALLS/$$"
"#;

fn estimate(keys: &str) -> Estimate {
    let question = question(keys);
    let (deployment, load) = question.pinned().unwrap();
    assert_eq!(deployment.check(&question.traffic), Ok(()), "{keys}");
    question.estimate(&deployment, load).unwrap()
}

fn every_kind() -> &'static [(String, Estimate)] {
    static ALL: std::sync::LazyLock<Vec<(String, Estimate)>> = std::sync::LazyLock::new(|| {
        let shared = ENGINES.iter().flat_map(|engine| {
            KINDS
                .iter()
                .map(move |kind| format!("engine={engine} {kind}"))
        });
        let particular = [
            "engine=sglang model=llama-2-7b gpu=h100 weights=fp8 recv_interval=10",
            "engine=vllm model=llama-2-7b gpu=h100 weights=fp8",
            "engine=sglang model=deepseek-r1 gpu=b200 tp=2 dp=4 ep=4",
            "engine=vllm model=deepseek-r1 gpu=b200 tp=4 dp=4 ep=16",
        ];
        let all = shared.chain(particular.map(String::from));
        all.map(|keys| (keys.clone(), estimate(&format!("{keys} method=steady"))))
            .collect()
    });
    &ALL
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Eq, Ord)]
struct Call {
    words: Vec<String>,
    visible_gpus: String,
}

impl Call {
    fn of_command(command: &str) -> Self {
        Self {
            words: shlex::split(command).unwrap(),
            visible_gpus: String::new(),
        }
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|known| known == word)
    }

    /// What follows each use of the flag.
    fn values(&self, flag: &str) -> Vec<&str> {
        let uses = self.words.windows(2).filter(|pair| pair[0] == flag);
        uses.map(|pair| pair[1].as_str()).collect()
    }

    fn value(&self, flag: &str) -> Option<&str> {
        self.values(flag).last().copied()
    }

    fn number(&self, flag: &str) -> Option<u32> {
        self.value(flag).map(|text| text.parse().unwrap())
    }

    fn is_router(&self) -> bool {
        [
            "sglang_router.launch_router",
            "vllm-router",
            "nginx",
            "disaggregated",
        ]
        .iter()
        .any(|word| self.has(word))
    }
}

/// A launch folder, with stubs in place of the engines.
struct Folder(tempfile::TempDir);

impl Folder {
    fn of(estimate: &Estimate) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let root = folder.0.path();
        std::fs::create_dir(root.join("bin")).unwrap();
        let stub = root.join("stub");
        // Written by another process: a file that a thread of this one holds open cannot be run.
        let written = Command::new("sh")
            .args(["-c", r#"printf %s "$0" > "$1""#, STUB])
            .arg(&stub)
            .status();
        assert!(written.unwrap().success());
        std::fs::set_permissions(&stub, PermissionsExt::from_mode(0o755)).unwrap();
        for name in STUBS {
            std::os::unix::fs::symlink(&stub, root.join("bin").join(name)).unwrap();
        }
        for file in super::files(estimate).unwrap() {
            std::fs::write(root.join(file.path), file.text).unwrap();
        }
        folder
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn try_bash(&self, arguments: &[&str], variables: &[(&str, &str)]) -> (Output, Vec<Call>) {
        let (root, calls) = (self.0.path(), tempfile::tempdir().unwrap());
        let output = Command::new("bash")
            .args(arguments)
            .current_dir(root)
            .env_clear()
            .env(
                "PATH",
                format!("{}/bin:{}", root.display(), std::env::var("PATH").unwrap()),
            )
            .env("CALLS", calls.path())
            .env("TMPDIR", root)
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let read = |entry: std::io::Result<std::fs::DirEntry>| {
            let text = std::fs::read_to_string(entry.unwrap().path()).unwrap();
            let mut words: Vec<_> = text.split_terminator('\0').map(String::from).collect();
            let visible_gpus = words.remove(0);
            Call {
                words,
                visible_gpus,
            }
        };
        let mut calls: Vec<_> = calls.path().read_dir().unwrap().map(read).collect();
        calls.sort();
        (output, calls)
    }

    fn bash(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Vec<Call> {
        let (output, calls) = self.try_bash(arguments, variables);
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        calls
    }

    /// What `serve.sh` starts on each of the nodes `n0`, `n1` and so on.
    fn serve(&self, nodes: u32) -> Vec<Vec<Call>> {
        let hosts: Vec<_> = (0..nodes).map(|node| format!("n{node}")).collect();
        let hosts = hosts.join(" ");
        let start = |node: u32| self.bash(&["serve.sh", &node.to_string()], &[("HOSTS", &hosts)]);
        (0..nodes).map(start).collect()
    }
}
