//! Every key, declared once. Flags, help, scenario files and the schema all come from here.

use super::RankBy;
use super::key::{Key, Shape, Slot, Task};
use super::value::Kind::{self, *};
use crate::deployment::Serving;
use crate::hardware::Gpu;
use crate::limits;
use crate::model::catalogue;
use crate::precision::{KvType, StateType, Weights};
use crate::serving::{Endpoint, Method, Router, TimeUnit, trace_formats};

const EVERY: &[Task] = Task::ALL;
const PREDICTIONS: &[Task] = &[
    Task::Recommend,
    Task::Estimate,
    Task::Sweep,
    Task::Plan,
    Task::Validate,
    Task::Review,
];
const QUESTIONS: &[Task] = &[
    Task::Recommend,
    Task::Estimate,
    Task::Sweep,
    Task::Plan,
    Task::Review,
];
const SEARCHES: &[Task] = &[Task::Recommend, Task::Sweep, Task::Plan, Task::Review];
const BUDGETED: &[Task] = &[Task::Recommend, Task::Sweep];
const PLANS: &[Task] = &[Task::Plan];

const GPUS: Kind = Whole(1, limits::GPUS);
const TOKENS: Kind = Whole(1, limits::TOKENS);
const GPU_FIGURE: Kind = Number(1e-2, 1e7);

macro_rules! word {
    ($type:ty) => {
        Word(|| <$type>::ALL.iter().map(|word| word.name()).collect())
    };
}

/// The key has the name of the scenario's field.
macro_rules! key {
    ($name:ident $(in $part:ident)? $(| $alias:literal)*, $shape:ident, $kind:expr, $tasks:expr, $help:literal) => {
        Key {
            name: stringify!($name),
            aliases: &[$($alias),*],
            kind: $kind,
            shape: Shape::$shape,
            tasks: $tasks,
            help: $help,
            read: |scenario| scenario$(.$part)?.$name.atoms(),
            write: |scenario, atoms| scenario$(.$part)?.$name.fill(atoms),
        }
    };
}

macro_rules! gpu_field {
    ($name:literal, $help:literal) => {
        Key {
            name: $name,
            aliases: &[],
            kind: GPU_FIGURE,
            shape: Shape::One,
            tasks: PREDICTIONS,
            help: $help,
            read: |scenario| scenario.gpu_field($name),
            write: |scenario, atoms| scenario.set_gpu_field($name, atoms),
        }
    };
}

pub fn keys() -> impl Iterator<Item = &'static Key> {
    GROUPS.iter().flat_map(|(_, keys)| *keys)
}

/// The columns of a row that are results, and so no keys. A test of the reports keeps it complete.
const RESULTS: &str = "gpus_used output_tok_s output_tok_s_per_gpu requests_per_s overloaded \
    ttft_mean_ms ttft_p50_ms ttft_p90_ms ttft_p99_ms tpot_mean_ms tpot_p50_ms \
    tpot_p90_ms tpot_p99_ms e2e_mean_ms e2e_p50_ms e2e_p90_ms e2e_p99_ms \
    ttft_percentile_ms tpot_percentile_ms e2e_percentile_ms ttft_low_ms \
    ttft_high_ms tpot_low_ms tpot_high_ms meet_probability weights_gib cache_gib \
    cache_tokens prefix_hit_rate offload_hit_rate conversations_held \
    conversations_cut share_measured share_interpolated share_extrapolated \
    share_modelled uncovered calibrated calibrated_on_weights method usd_per_hour \
    usd_per_million_output_tokens usd_per_million_demand_tokens launch replicas \
    spares replica_gpus nodes demand capacity utilisation rank near_tie why \
    change gain may_cost_quality edit prefill_launch";

pub fn is_result(column: &str) -> bool {
    // A class's results have its name in front.
    let column = column.rsplit('.').next().unwrap_or(column);
    RESULTS.split(' ').any(|name| name == column)
}

/// Under their headings, in the order that help and saved scenarios list them.
#[rustfmt::skip]
pub static GROUPS: &[(&str, &[Key])] = &[
    ("What to serve", &[
        key!(model, One, NameOrPath(|name| matches!(catalogue::find(name), Ok(Some(_)))), EVERY,
            "A name from `inferplan models`, a Hugging Face id, or a config.json, checkpoint folder or model TOML"),
        key!(like, One, Name, EVERY,
            "Read a config of an unknown architecture as this family, from `inferplan models architectures`"),
        key!(gpu, List, NameOrPath(|name| Gpu::named(name).is_ok()), EVERY,
            "A name from `inferplan gpus`, or a data sheet in TOML"),
        Key {
            name: "gpus",
            aliases: &[],
            kind: Budget,
            shape: Shape::One,
            tasks: QUESTIONS,
            help: "The most GPUs to use, or the most of each type, such as h100=16,b200=8",
            read: |scenario| scenario.budget(),
            write: |scenario, atoms| scenario.set_budget(atoms),
        },
        key!(engine, List, Name, EVERY, "sglang, vllm or trtllm"),
        key!(engine_version, One, Name, EVERY, "The release whose rules, flags and kernel tables apply [default: the newest described]"),
    ]),
    ("Traffic", &[
        key!(input_tokens | "isl", One, TOKENS, EVERY, "Prompt length"),
        key!(output_tokens | "osl", One, TOKENS, EVERY, "Answer length"),
        key!(length_floor, One, Share(0.0, 1.0), EVERY,
            "Lengths are uniform from this share of each length up to it [default: 1]"),
        key!(shared_prefix_tokens, One, Whole(0, limits::TOKENS), EVERY,
            "Tokens that every prompt starts with; turns the prefix cache on"),
        key!(prefix_groups, One, Whole(1, limits::PREFIX_GROUPS), EVERY,
            "How many distinct prefixes of shared_prefix_tokens there are [default: 1]"),
        key!(turns, One, Number(1.0, limits::TURNS), EVERY,
            "Mean requests in a conversation; input_tokens is then the first prompt, and concurrency counts live conversations"),
        key!(turn_tokens, One, TOKENS, EVERY, "New prompt tokens in each later request of a conversation"),
        key!(think_time, One, Pause, EVERY, "Mean pause before each later request, such as 30s; a bare number is ms [default: 0]"),
        key!(images, One, Whole(0, limits::IMAGES), EVERY,
            "Images in each request; their tokens are added to input_tokens"),
        key!(image_size, One, Name, EVERY, "Width and height of each image in pixels, such as 1024x768"),
        key!(endpoint, One, word!(Endpoint), EVERY,
            "What requests ask for; embeddings and rerank have one output token [default: the model's own]"),
        key!(accept_rate, One, Kind::AcceptRate, EVERY,
            "The chance that each next draft token is accepted, or `typical` for the model's own; allows speculation"),
        key!(concurrency, List, Whole(1, limits::CONCURRENCY), EVERY,
            "Users over all workers, each sending a request when its last one ends"),
        key!(request_rate, List, Number(1e-6, limits::REQUEST_RATE), EVERY,
            "Requests a second over all workers, arriving whether or not earlier ones are done"),
        key!(burstiness, One, Number(0.01, 1000.0), EVERY,
            "Gamma shape of the gaps between arrivals: 1 is Poisson, less is burstier [default: 1]"),
        key!(trace, One, Path, EVERY,
            "Requests to replay, as a file or folder: CSV or JSON with lengths and arrival times, perhaps in gzip"),
        key!(trace_format, One, Word(trace_formats), EVERY, "The trace's format [default: by its column names]"),
        key!(trace_time_unit, One, word!(TimeUnit), EVERY, "The unit of the trace's times [default: as stated in the answer]"),
        key!(trace_block_tokens, One, Whole(1, 65_536), EVERY,
            "Prompt tokens for each of the trace's prefix hashes [default: as stated in the answer]"),
        key!(trace_class, One, Name, EVERY, "Replay only this class of the trace's requests"),
        key!(class | "classes", List, Name, EVERY,
            "A kind of traffic with its own lengths, targets and priority, such as 'chat: share=70% isl=2000 osl=400 ttft=1s priority=1'; give the flag once for each"),
        key!(requests, One, Whole(1, limits::REQUESTS), EVERY,
            "Predict a benchmark of this many requests from a cold start, not the steady state"),
    ]),
    ("Targets", &[
        key!(ttft in targets, One, Duration, PREDICTIONS, "Time to first token, such as 2s; a bare number is ms"),
        key!(tpot in targets, One, Duration, PREDICTIONS, "Time per output token, such as 30ms"),
        key!(e2e in targets, One, Duration, PREDICTIONS, "Time for a whole request"),
        key!(percentile in targets, One, Percentile, PREDICTIONS,
            "Apply the targets to this percentile, such as 99 [default: the mean]"),
        key!(confidence in targets, One, Share(0.01, 0.999), PREDICTIONS,
            "The least chance that the targets hold on real hardware, such as 0.9"),
    ]),
    ("Layout", &[
        key!(serving, List, word!(Serving), EVERY, "Whether prefill has workers of its own"),
        key!(tp, List, GPUS, EVERY, "Attention tensor parallelism; a worker has tp x dp x pp GPUs"),
        key!(dp, List, GPUS, EVERY, "Attention data parallelism"),
        key!(pp, List, GPUS, EVERY, "Pipeline stages"),
        key!(ep, List, GPUS, EVERY, "Expert parallelism; expert TP is tp x dp / ep"),
        key!(workers, List, GPUS, EVERY, "Identical workers; the decode workers when disaggregated"),
        key!(prefill_gpu, List, NameOrPath(|name| Gpu::named(name).is_ok()), EVERY,
            "The GPU of the prefill workers [default: that of the decode workers, or any that has its own budget or price]"),
        key!(prefill_workers, List, GPUS, EVERY, "Workers that only prefill"),
        key!(prefill_tp, List, GPUS, EVERY, "tp of a prefill worker"),
        key!(prefill_dp, List, GPUS, EVERY, "dp of a prefill worker"),
        key!(prefill_pp, List, GPUS, EVERY, "pp of a prefill worker"),
        key!(prefill_ep, List, GPUS, EVERY, "ep of a prefill worker"),
    ]),
    ("Types and kernels", &[
        key!(weights, List, word!(Weights), EVERY, "Weight type"),
        key!(kv, List, word!(KvType), EVERY, "Cache type"),
        key!(state_dtype, One, word!(StateType), EVERY, "Type of the recurrent state"),
        key!(attention_kernel, List, Name, EVERY, "Attention backend, as the engine's own flag names it"),
        key!(moe_kernel, List, Name, EVERY, "MoE backend, as the engine's own flag names it"),
    ]),
    ("Engine settings", &[
        key!(max_batch_tokens, List, Whole(64, limits::TOKENS), EVERY,
            "Token budget of a step; the prefill worker's when disaggregated"),
        key!(max_running, One, Whole(1, limits::CONCURRENCY), EVERY,
            "The engine's limit on running requests [default: covers the load]"),
        key!(prefill_max_running, One, Whole(1, limits::CONCURRENCY), EVERY,
            "The same for a prefill worker, when disaggregated"),
        key!(max_context, One, TOKENS, EVERY, "The longest request that the launch admits [default: the model's context, or the most that the cache holds]"),
        key!(prefix_cache, One, word!(crate::deployment::PrefixCache), EVERY,
            "The engine's prefix cache; on by default only if the traffic reuses prefixes"),
        key!(memory_fraction, One, Share(0.01, 1.0), EVERY, "The engine's memory setting, in its own meaning"),
        key!(draft_tokens, List, Whole(0, limits::DRAFT_TOKENS), EVERY,
            "Tokens drafted for each step; needs accept_rate"),
        key!(drafter, One, NameOrPath(|_| false), EVERY,
            "An EAGLE3 drafter's Hub id, folder or config.json, to speculate with [default: the model's own]"),
        key!(stream_interval, One, TOKENS, EVERY, "Tokens between streamed chunks"),
        key!(recv_interval, One, Whole(1, 10_000), EVERY, "Decode steps between looks for new requests"),
        key!(router, List, word!(Router), EVERY,
            "How requests are dealt to workers [default: round_robin; searched when there are many prefixes]"),
        key!(offload_gib, List, Number(0.0, limits::OFFLOAD_GIB), EVERY, "Host memory for cache, for each GPU [default: 0]"),
        key!(unbalanced_prefills, One, Switch, EVERY, "Let attention-DP ranks prefill without waiting for each other, as engines do by default"),
        key!(trust_remote_code, One, Switch, EVERY, "Let the engine and the benchmark run code from the checkpoint"),
    ]),
    ("Ranking and cost", &[
        key!(top, One, Whole(1, limits::TOP), SEARCHES, "Rows to list; in a sweep, for each cell"),
        key!(price, List, Price, PREDICTIONS, "USD per GPU-hour, such as h100=2.50,b200=5.50"),
        key!(rank_by, One, word!(RankBy), BUDGETED, "Most output tokens a second, or fewest dollars a token"),
        key!(spare, One, Whole(0, limits::GPUS), PLANS, "Replicas that may be lost while the targets hold"),
        key!(headroom, One, Share(0.0, 100.0), PLANS, "Added to the demand, such as 20%"),
        key!(explore, One, Switch, SEARCHES, "Also search kinds of deployment that no measurement backs, such as pipelines"),
        key!(exhaustive, One, Switch, SEARCHES, "Try every candidate, without the bounds; slow. On mean targets the rows are the same; where the search simulates, they may be a little better"),
    ]),
    ("Prediction", &[
        key!(method, One, word!(Method), EVERY,
            "Force a predictor [default: steady, unless the question needs the simulation]"),
        key!(seed, One, Whole(0, u32::MAX), EVERY, "Seed of the simulation's random numbers"),
        key!(tables, List, Path, EVERY, "Kernel tables, as a file or folder, to lay over the built-in ones"),
        key!(tables_as_given, One, Switch, EVERY, "Use `tables` without correcting their known faults or spikes"),
        key!(calibration, One, Path, PREDICTIONS, "A file from `inferplan calibrate`"),
    ]),
    ("What if the GPU differed", &[
        gpu_field!("gpu_memory_gib", "Memory"),
        gpu_field!("gpu_bandwidth_gb_s", "Memory bandwidth"),
        gpu_field!("gpu_bf16_tflops", "Dense BF16 peak"),
        gpu_field!("gpu_fp8_tflops", "Dense FP8 peak"),
        gpu_field!("gpu_fp4_tflops", "Dense FP4 peak"),
        gpu_field!("gpu_link_gb_s", "NVLink or PCIe bandwidth, one way"),
        gpu_field!("gpu_network_gb_s", "Network bandwidth for one GPU, one way"),
        gpu_field!("gpu_host_memory_gib", "Host memory of a whole node"),
        gpu_field!("gpu_host_link_gb_s", "Bandwidth from the host to one GPU"),
    ]),
];
