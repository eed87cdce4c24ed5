# Written by python/write_stubs.py from the vocabulary; do not edit.

from collections.abc import Iterable, Mapping
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, TypedDict

class _LikeModel(TypedDict, total=False):
    model: str | PathLike[str] | None
    """A name from `inferplan models`, a Hugging Face id, or a config.json, checkpoint folder or
    model TOML"""
    like: str | None
    """Read a config of an unknown architecture as this family, from `inferplan models
    architectures`"""
    gpu: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """A name from `inferplan gpus`, or a data sheet in TOML"""
    engine: str | Iterable[str] | None
    """sglang, vllm or trtllm"""
    engine_version: str | None
    """The release whose rules, flags and kernel tables apply [default: the newest described]"""
    input_tokens: int | str | None
    """Prompt length"""
    isl: int | str | None
    """The same as input_tokens"""
    output_tokens: int | str | None
    """Answer length"""
    osl: int | str | None
    """The same as output_tokens"""
    length_floor: float | str | None
    """Lengths are uniform from this share of each length up to it [default: 1]"""
    shared_prefix_tokens: int | str | None
    """Tokens that every prompt starts with; turns the prefix cache on"""
    prefix_groups: int | str | None
    """How many distinct prefixes of shared_prefix_tokens there are [default: 1]"""
    turns: float | str | None
    """Mean requests in a conversation; input_tokens is then the first prompt, and concurrency
    counts live conversations"""
    turn_tokens: int | str | None
    """New prompt tokens in each later request of a conversation"""
    think_time: float | str | timedelta | None
    """Mean pause before each later request, such as 30s; a bare number is ms [default: 0]"""
    images: int | str | None
    """Images in each request; their tokens are added to input_tokens"""
    image_size: str | None
    """Width and height of each image in pixels, such as 1024x768"""
    endpoint: Literal["completions", "embeddings", "rerank"] | None
    """What requests ask for; embeddings and rerank have one output token [default: the model's
    own]"""
    accept_rate: float | str | None
    """The chance that each next draft token is accepted, or `typical` for the model's own; allows
    speculation"""
    concurrency: int | str | Iterable[int | str] | None
    """Users over all workers, each sending a request when its last one ends"""
    request_rate: float | str | Iterable[float | str] | None
    """Requests a second over all workers, arriving whether or not earlier ones are done"""
    burstiness: float | str | None
    """Gamma shape of the gaps between arrivals: 1 is Poisson, less is burstier [default: 1]"""
    trace: str | PathLike[str] | None
    """Requests to replay, as a file or folder: CSV or JSON with lengths and arrival times, perhaps
    in gzip"""
    trace_format: Literal["weka", "bailian", "burstgpt", "vidur", "azure", "usage", "mooncake", "plain"] | None
    """The trace's format [default: by its column names]"""
    trace_time_unit: Literal["s", "ms", "us", "ns", "min", "h", "d"] | None
    """The unit of the trace's times [default: as stated in the answer]"""
    trace_block_tokens: int | str | None
    """Prompt tokens for each of the trace's prefix hashes [default: as stated in the answer]"""
    trace_class: str | None
    """Replay only this class of the trace's requests"""
    classes: Iterable[Mapping[str, Any]] | None
    """Kinds of traffic, each a dict with a name, a share, and its own lengths, targets and
    priority"""
    requests: int | str | None
    """Predict a benchmark of this many requests from a cold start, not the steady state"""
    serving: Literal["aggregated", "disaggregated"] | Iterable[Literal["aggregated", "disaggregated"]] | None
    """Whether prefill has workers of its own"""
    tp: int | str | Iterable[int | str] | None
    """Attention tensor parallelism; a worker has tp x dp x pp GPUs"""
    dp: int | str | Iterable[int | str] | None
    """Attention data parallelism"""
    pp: int | str | Iterable[int | str] | None
    """Pipeline stages"""
    ep: int | str | Iterable[int | str] | None
    """Expert parallelism; expert TP is tp x dp / ep"""
    workers: int | str | Iterable[int | str] | None
    """Identical workers; the decode workers when disaggregated"""
    prefill_gpu: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """The GPU of the prefill workers [default: that of the decode workers, or any that has its own
    budget or price]"""
    prefill_workers: int | str | Iterable[int | str] | None
    """Workers that only prefill"""
    prefill_tp: int | str | Iterable[int | str] | None
    """tp of a prefill worker"""
    prefill_dp: int | str | Iterable[int | str] | None
    """dp of a prefill worker"""
    prefill_pp: int | str | Iterable[int | str] | None
    """pp of a prefill worker"""
    prefill_ep: int | str | Iterable[int | str] | None
    """ep of a prefill worker"""
    weights: Literal["bf16", "fp8", "nvfp4", "mxfp4", "int4", "mxfp8", "int8", "w4a8"] | Iterable[Literal["bf16", "fp8", "nvfp4", "mxfp4", "int4", "mxfp8", "int8", "w4a8"]] | None
    """Weight type"""
    kv: Literal["bf16", "fp8"] | Iterable[Literal["bf16", "fp8"]] | None
    """Cache type"""
    state_dtype: Literal["fp32", "bf16"] | None
    """Type of the recurrent state"""
    attention_kernel: str | Iterable[str] | None
    """Attention backend, as the engine's own flag names it"""
    moe_kernel: str | Iterable[str] | None
    """MoE backend, as the engine's own flag names it"""
    max_batch_tokens: int | str | Iterable[int | str] | None
    """Token budget of a step; the prefill worker's when disaggregated"""
    max_running: int | str | None
    """The engine's limit on running requests [default: covers the load]"""
    prefill_max_running: int | str | None
    """The same for a prefill worker, when disaggregated"""
    max_context: int | str | None
    """The longest request that the launch admits [default: the model's context, or the most that
    the cache holds]"""
    prefix_cache: Literal["on", "off"] | None
    """The engine's prefix cache; on by default only if the traffic reuses prefixes"""
    memory_fraction: float | str | None
    """The engine's memory setting, in its own meaning"""
    draft_tokens: int | str | Iterable[int | str] | None
    """Tokens drafted for each step; needs accept_rate"""
    drafter: str | PathLike[str] | None
    """An EAGLE3 drafter's Hub id, folder or config.json, to speculate with [default: the model's
    own]"""
    stream_interval: int | str | None
    """Tokens between streamed chunks"""
    recv_interval: int | str | None
    """Decode steps between looks for new requests"""
    router: Literal["round_robin", "least_loaded", "sticky", "cache_aware"] | Iterable[Literal["round_robin", "least_loaded", "sticky", "cache_aware"]] | None
    """How requests are dealt to workers [default: round_robin; searched when there are many
    prefixes]"""
    offload_gib: float | str | Iterable[float | str] | None
    """Host memory for cache, for each GPU [default: 0]"""
    unbalanced_prefills: bool | None
    """Let attention-DP ranks prefill without waiting for each other, as engines do by default"""
    trust_remote_code: bool | None
    """Let the engine and the benchmark run code from the checkpoint"""
    method: Literal["steady", "simulate"] | None
    """Force a predictor [default: steady, unless the question needs the simulation]"""
    seed: int | str | None
    """Seed of the simulation's random numbers"""
    tables: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """Kernel tables, as a file or folder, to lay over the built-in ones"""
    tables_as_given: bool | None
    """Use `tables` without correcting their known faults or spikes"""

class _LikeGpus(TypedDict, total=False):
    gpus: int | str | Mapping[str, int] | None
    """The most GPUs to use, or the most of each type, such as h100=16,b200=8"""

class _LikeTtft(TypedDict, total=False):
    ttft: float | str | timedelta | None
    """Time to first token, such as 2s; a bare number is ms"""
    tpot: float | str | timedelta | None
    """Time per output token, such as 30ms"""
    e2e: float | str | timedelta | None
    """Time for a whole request"""
    percentile: float | str | None
    """Apply the targets to this percentile, such as 99 [default: the mean]"""
    confidence: float | str | None
    """The least chance that the targets hold on real hardware, such as 0.9"""
    price: str | Iterable[str] | Mapping[str, float] | None
    """USD per GPU-hour, such as h100=2.50,b200=5.50"""
    calibration: str | PathLike[str] | None
    """A file from `inferplan calibrate`"""
    gpu_memory_gib: float | str | None
    """Memory"""
    gpu_bandwidth_gb_s: float | str | None
    """Memory bandwidth"""
    gpu_bf16_tflops: float | str | None
    """Dense BF16 peak"""
    gpu_fp8_tflops: float | str | None
    """Dense FP8 peak"""
    gpu_fp4_tflops: float | str | None
    """Dense FP4 peak"""
    gpu_link_gb_s: float | str | None
    """NVLink or PCIe bandwidth, one way"""
    gpu_network_gb_s: float | str | None
    """Network bandwidth for one GPU, one way"""
    gpu_host_memory_gib: float | str | None
    """Host memory of a whole node"""
    gpu_host_link_gb_s: float | str | None
    """Bandwidth from the host to one GPU"""

class _LikeTop(TypedDict, total=False):
    top: int | str | None
    """Rows to list; in a sweep, for each cell"""
    explore: bool | None
    """Also search kinds of deployment that no measurement backs, such as pipelines"""
    exhaustive: bool | None
    """Try every candidate, without the bounds; slow. On mean targets the rows are the same; where
    the search simulates, they may be a little better"""

class _LikeRankBy(TypedDict, total=False):
    rank_by: Literal["throughput", "cost"] | None
    """Most output tokens a second, or fewest dollars a token"""

class _LikeSpare(TypedDict, total=False):
    spare: int | str | None
    """Replicas that may be lost while the targets hold"""
    headroom: float | str | None
    """Added to the demand, such as 20%"""

class _LikeVary(TypedDict, total=False):
    vary: Mapping[str, Any] | None
    """Keys to sweep, each with a list of values or a range such as '20..50:10'"""

class CalibrateKeys(_LikeModel): ...

class EstimateKeys(_LikeModel, _LikeGpus, _LikeTtft): ...

class PlanKeys(_LikeModel, _LikeGpus, _LikeTtft, _LikeTop, _LikeSpare, _LikeVary): ...

class RecommendKeys(_LikeModel, _LikeGpus, _LikeTtft, _LikeTop, _LikeRankBy): ...

class ReviewKeys(_LikeModel, _LikeGpus, _LikeTtft, _LikeTop): ...

class SweepKeys(_LikeModel, _LikeGpus, _LikeTtft, _LikeTop, _LikeRankBy, _LikeVary): ...

class ValidateKeys(_LikeModel, _LikeTtft): ...
