#!/usr/bin/env python3
"""Saves a grid of deployments, and checks their Dynamo and llm-d files; see docs/platforms.md."""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jsonschema  # type: ignore
import kubernetes_validate  # type: ignore
import yaml  # type: ignore

ENGINES = ("vllm", "sglang", "trtllm")
TRAFFIC = "--input-tokens 1000 --output-tokens 100 --concurrency 16"
DEPLOYMENTS = (
    "--model qwen3-8b --gpu h100",
    "--model qwen3-32b --gpu h100 --weights fp8 --tp 2 --workers 2 --router cache_aware",
    "--model qwen3-8b --gpu h100 --workers 2 --prefill-workers 2 --router sticky",
    "--model qwen3.5-35b-a3b --gpu b200 --tp 2 --draft-tokens 2 --accept-rate 0.7",
    "--model deepseek-r1 --gpu b200 --tp 16",
    "--model deepseek-r1 --gpu b200 --dp 16 --ep 16 --prefill-dp 8 --prefill-ep 8",
)
KUBERNETES = "1.36"
# In the operator's v1beta1 types, and in none of the wheel's examples.
BESIDE_EXAMPLES = {"backendFramework", "multinode", "sharedMemorySize"}

Document = dict[str, Any]


def read(path: Path) -> list[Document]:
    return list(yaml.safe_load_all(path.read_text()))


def check_pod(template: Document) -> None:
    pod = {"apiVersion": "v1", "kind": "Pod", **template}
    kubernetes_validate.validate(pod, KUBERNETES, strict=True)


def expect(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def declared_flags(*files: Path) -> set[str]:
    text = "".join(file.read_text() for file in files)
    flags = set(re.findall(r'flag_name="(--[\w-]+)"', text))
    return flags | {f"--no-{flag[2:]}" for flag in flags}


def main_container(component: Document) -> Document:
    container: Document = component["podTemplate"]["spec"]["containers"][0]
    return container


def check_dynamo(path: Path, engine: str, package: Path) -> None:
    graph, *others = read(path)
    name = "disagg.yaml" if len(graph["spec"]["components"]) > 2 else "agg.yaml"
    (example,) = read(package / "profiler/templates/dgd" / engine / name)
    for field in ("apiVersion", "kind"):
        expect(graph[field] == example[field], f"{field} differs from the example")
    expect(set(graph["spec"]) <= set(example["spec"]) | BESIDE_EXAMPLES, "unknown field in spec")
    groups = package / "common/configuration/groups"
    flags = {
        "dynamo.frontend": declared_flags(
            package / "frontend/frontend_args.py", *groups.glob("*.py")
        ),
        "dynamo.trtllm": declared_flags(package / "trtllm/backend_args.py"),
    }
    pairs = zip(graph["spec"]["components"], example["spec"]["components"], strict=True)
    for ours, theirs in pairs:
        expect(set(ours) <= set(theirs) | BESIDE_EXAMPLES, "unknown field in a component")
        expect(ours["type"] == theirs["type"], f"{ours['type']} is not the example's type")
        container = main_container(ours)
        for field in ("name", "image"):
            expect(container[field] == main_container(theirs)[field], f"another {field}")
        used = {word for word in container["args"] if word.startswith("--")}
        unknown = used - flags.get(container["command"][-1], used)
        expect(not unknown, f"unknown flags {unknown}")
        check_pod(ours["podTemplate"])
    for other in others:
        kubernetes_validate.validate(other, KUBERNETES, strict=True)


def check_llm_d(path: Path, pool_schema: Document) -> None:
    for workload in read(path):
        if workload["kind"] == "LeaderWorkerSet":
            group = workload["spec"]["leaderWorkerTemplate"]
            check_pod(group["leaderTemplate"])
            check_pod(group["workerTemplate"])
        else:
            kubernetes_validate.validate(workload, KUBERNETES, strict=True)
    (values,) = read(path.with_name("llm-d-router.yaml"))
    servers = values["router"]["modelServers"]
    spec = {
        "selector": {"matchLabels": servers["matchLabels"]},
        "targetPorts": servers["targetPorts"],
        "endpointPickerRef": {"name": "epp", "port": {"number": 9002}},
    }
    jsonschema.validate({"spec": spec}, pool_schema)


def launch_folders(binary: Path, root: Path) -> Iterator[tuple[str, Path]]:
    for number, (engine, keys) in enumerate(itertools.product(ENGINES, DEPLOYMENTS)):
        folder = root / str(number)
        if engine == "trtllm":  # Its own routers do not read prompts.
            keys = keys.replace("cache_aware", "least_loaded")
        words = f"estimate --engine {engine} {keys} {TRAFFIC}".split()
        subprocess.run([binary, *words, "--save", folder], check=True, capture_output=True)
        yield engine, folder / "launch/rank-1"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--dynamo", type=Path, required=True, help="the unpacked ai-dynamo wheel")
    parser.add_argument("--inference-pool", type=Path, required=True, help="the InferencePool CRD")
    parser.add_argument("--keep", type=Path, help="a folder to save the deployments in")
    given = parser.parse_args()
    pool_schema = read(given.inference_pool)[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    graphs = pools = 0
    with tempfile.TemporaryDirectory() as scratch:
        for engine, folder in launch_folders(given.binary, given.keep or Path(scratch)):
            check_dynamo(folder / "dynamo.yaml", engine, given.dynamo / "dynamo")
            graphs += 1
            if (folder / "llm-d.yaml").exists():
                check_llm_d(folder / "llm-d.yaml", pool_schema)
                pools += 1
    print(f"{graphs} Dynamo and {pools} llm-d deployments pass")
    return 0


if __name__ == "__main__":
    sys.exit(main())
