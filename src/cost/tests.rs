use std::sync::{Arc, LazyLock};

use proptest::prelude::*;

use super::grid::{Grid, Point};
use super::lower::{GATHERED, PassKind, TOKENS};
use super::op::{Driver, Op, Resource, StageSize, Work};
use super::*;
use crate::deployment::{Deployment, Layout};
use crate::engine::Engine;
use crate::evidence::{Evidence, Latency};
use crate::model::{Block, Layers, Model};
use crate::precision::{Quant, Weights};
use crate::serving::{Batch, Ranks, StepCost, Traffic};
use crate::tables::Operator::{AllGather, EngineAllReduce};
use crate::tables::{self, Kernel, Phase};

static COMPILER: LazyLock<Compiler> = LazyLock::new(|| Compiler::new(Tables::open(&[]).unwrap()));

fn deployment(model: &str, engine: &str, [tp, dp, pp, ep]: [u32; 4]) -> Deployment {
    let mut deployment = Deployment::new(
        Arc::new(Model::load(model).unwrap()),
        Arc::new(Gpu::load("b200").unwrap()),
        Arc::new(Engine::load(engine).unwrap()),
    );
    deployment.pool.layout = Layout { tp, dp, pp, ep };
    deployment
}

fn compile(deployment: &Deployment) -> CompiledCost {
    let tuning = Parameters::built_in().unwrap().tuning(deployment.worker());
    COMPILER.compile(deployment.worker(), tuning).unwrap()
}

/// The target pass's operators of one driver and resource.
fn lowered(deployment: &Deployment, driver: Driver, resource: Resource) -> Vec<Op> {
    let mut ops = lower::lower(deployment.worker(), &COMPILER.tables, PassKind::Target).unwrap();
    ops.retain(|op| (op.driver, op.resource) == (driver, resource));
    ops
}

#[test]
fn compressed_attention_slows_with_a_long_cached_prefix_as_measured() {
    let cost = compile(&deployment("deepseek-v4-flash", "sglang", [8, 1, 1, 1]));
    let time = |chunk_prefix| {
        let mut step = step(0.0, 8192.0, 1.0);
        step[0].batch.chunk_prefix = chunk_prefix;
        part(&cost, Operator::Attention, step).total().0
    };
    // A million cached tokens add 28.1 ms to each of 21 layers, and 11.2 ms to each of 20.
    let ratio = (time(1e6) - time(0.0)) / (21.0 * 0.0281 + 20.0 * 0.0112);
    assert!((0.85..1.15).contains(&ratio), "{ratio}");
}

#[test]
fn the_older_vllm_cannot_fuse_an_all_reduce_across_hyper_connections() {
    let communication = |model, version| {
        let mut deployment = deployment(model, "vllm", [8, 1, 1, 1]);
        let releases = Engine::releases("vllm").unwrap();
        let release = releases.iter().find(|one| one.version == version);
        deployment.engine = Arc::new(Engine::clone(release.unwrap()));
        let cost = compile(&deployment);
        let time = part(&cost, Operator::Communication, step(16.0, 0.0, 1.0));
        time.total().0
    };
    let slowdown = |model| communication(model, "0.24.0") / communication(model, "0.35.0");
    // At 16 tokens the plain kernel takes 26 us, and the fused one 8.
    assert!(slowdown("deepseek-v4-pro") > 2.0);
    assert!(slowdown("deepseek-v3") < 1.05);
}

#[test]
fn mxfp8_experts_cost_between_one_and_two_and_a_half_times_nvfp4_ones() {
    let experts = |weights| {
        let mut deployment = deployment("minimax-m3", "vllm", [4, 1, 1, 1]);
        deployment.weights = weights;
        let cost = compile(&deployment);
        [step(32.0, 0.0, 1.0), step(0.0, 8192.0, 1.0)]
            .map(|step| part(&cost, Operator::Experts, step).total())
    };
    for (wide, narrow) in experts(Weights::Mxfp8)
        .into_iter()
        .zip(experts(Weights::Nvfp4))
    {
        assert!((1.0..2.5).contains(&(wide / narrow)), "{}", wide / narrow);
    }
}

fn part(cost: &CompiledCost, operator: Operator, step: [Ranks; 1]) -> Latency {
    let parts = cost.breakdown(&step).parts();
    parts.iter().find(|part| part.0 == operator).unwrap().1
}

fn step(decoding: f64, chunk_tokens: f64, count: f64) -> [Ranks; 1] {
    let chunks = chunk_tokens.min(1.0);
    let batch = Batch {
        decoding,
        context: 2048.0,
        chunks,
        chunk_tokens,
        chunk_prefix: 0.0,
    };
    [Ranks { batch, count }]
}

/// The kind, GPUs and repeat of each kernel on the link.
fn collectives(deployment: &Deployment, driver: Driver) -> Vec<(tables::Operator, u32, u32)> {
    let of = |op: Op| match op.work {
        Work::Collective(kernel, _) | Work::Kernel(kernel) => {
            Some((kernel.kind.operator, kernel.shape[0], op.repeat))
        }
        _ => None,
    };
    let ops = lowered(deployment, driver, Resource::Link);
    ops.into_iter().filter_map(of).collect()
}

const DISPATCHED: Driver = Driver::Stage(StageSize::Dispatched(Phase::Decode));

#[test]
fn a_curve_is_linear_between_knots_and_proportional_past_them() {
    let values: Vec<f64> = Grid::Tokens
        .sizes()
        .iter()
        .map(|size| 10.0 + size.count)
        .collect();
    assert_eq!(Point::of_tokens(0.0).read(&values), 0.0);
    assert_eq!(Point::of_tokens(0.5).read(&values), 11.0);
    assert_eq!(Point::of_tokens(20.5).read(&values), 30.5);
    assert_eq!(
        Point::of_tokens(4_194_304.0).read(&values),
        2.0 * 2_097_162.0
    );
}

#[test]
fn llama_on_four_gpus_lowers_to_four_quarter_matrices_and_two_reductions() {
    let llama = deployment("llama-3.1-70b", "vllm", [4, 1, 1, 1]);
    let gemm = |(outputs, inputs)| (Work::Kernel(Kernel::gemm(outputs, inputs, Quant::Bf16)), 80);
    let gemms = lowered(&llama, TOKENS, Resource::Compute).into_iter();
    assert_eq!(
        Vec::from_iter(gemms.map(|op| (op.work, op.repeat))),
        [(2560, 8192), (8192, 2048), (14336, 8192), (8192, 7168)].map(gemm)
    );
    assert_eq!(collectives(&llama, TOKENS), [(EngineAllReduce, 4, 80); 2]);
}

#[test]
fn expert_parallelism_without_attention_dp_needs_no_all_to_all() {
    let split = deployment("deepseek-v3", "sglang", [8, 1, 1, 8]);
    assert!(collectives(&split, DISPATCHED).is_empty() && collectives(&split, GATHERED).is_empty());
    let reductions = [61, 3, 58].map(|repeat| (EngineAllReduce, 8, repeat));
    assert_eq!(collectives(&split, TOKENS), reductions);
}

#[test]
fn attention_dp_gathers_on_one_node_and_dispatches_across_nodes() {
    let node = deployment("deepseek-v3", "sglang", [1, 8, 1, 8]);
    assert!(collectives(&node, GATHERED).contains(&(AllGather, 8, 58)));
    assert!(collectives(&node, DISPATCHED).is_empty() && collectives(&node, TOKENS).is_empty());
    let four_nodes = deployment("deepseek-v3", "sglang", [1, 32, 1, 32]);
    let exchange =
        [tables::Operator::Dispatch, tables::Operator::Combine].map(|kind| (kind, 32, 58));
    assert_eq!(collectives(&four_nodes, DISPATCHED), exchange);
}

#[test]
fn tensor_parallelism_across_nodes_pays_for_the_network_and_says_so() {
    let cost = compile(&deployment("llama-3.1-405b", "vllm", [16, 1, 1, 1]));
    let communication = |cost| part(cost, Operator::Communication, step(64.0, 0.0, 1.0));
    let one_node = compile(&deployment("llama-3.1-405b", "vllm", [8, 1, 1, 1]));
    assert!(communication(&cost).total() > communication(&one_node).total() * 1.5);
    assert!(communication(&cost).share(Evidence::Modelled) > 0.2);
    assert!(cost.notes().any(|note| note.contains("between nodes")));
}

#[test]
fn decoding_never_beats_reading_the_weights_once() {
    let deployment = deployment("llama-3.1-70b", "trtllm", [1, 1, 1, 1]);
    let reading = crate::units::Bytes(2.0 * 69.5e9) / deployment.pool.gpu.bandwidth;
    let ratio = compile(&deployment).time(&step(1.0, 0.0, 1.0)) / reading;
    assert!((1.0..1.6).contains(&ratio), "{ratio}");
}

#[test]
fn a_mixed_step_costs_less_than_its_halves_apart() {
    let cost = compile(&deployment("llama-3.1-70b", "vllm", [2, 1, 1, 1]));
    let time = |decoding, chunk_tokens| cost.time(&step(decoding, chunk_tokens, 1.0));
    assert!(time(64.0, 4000.0) > time(0.0, 4000.0));
    assert!(time(64.0, 4000.0) < time(0.0, 4000.0) + time(64.0, 0.0));
}

#[test]
fn a_cached_prefix_costs_attention_but_no_matrices() {
    let cost = compile(&deployment("llama-3.1-70b", "vllm", [2, 1, 1, 1]));
    let mut after_prefix = step(0.0, 4096.0, 1.0);
    after_prefix[0].batch.chunk_prefix = 4096.0;
    let halves = cost.time(&step(0.0, 4096.0, 1.0)) + cost.time(&after_prefix);
    let ratio = halves / cost.time(&step(0.0, 8192.0, 1.0));
    assert!((0.92..1.1).contains(&ratio), "{ratio}");
}

#[test]
fn a_stored_scale_saves_the_quantising_kernel() {
    let mut stored = deployment("llama-3.1-70b", "vllm", [4, 1, 1, 1]);
    stored.weights = Weights::Fp8;
    let gemms = lowered(&stored, TOKENS, Resource::Compute);
    assert!(
        gemms
            .iter()
            .all(|op| matches!(op.work, Work::Prequantised(_)))
    );
    let mut at_load = deployment("llama-2-70b", "vllm", [4, 1, 1, 1]);
    at_load.weights = Weights::Fp8;
    let projections = |of: &Deployment| {
        let mut tuning = Parameters::built_in().unwrap().tuning(of.worker());
        tuning.launch_overlap = crate::units::Seconds::ZERO;
        let cost = COMPILER.compile(of.worker(), tuning).unwrap();
        part(&cost, Operator::Projections, step(1.0, 0.0, 1.0)).total()
    };
    let saved_per_matrix = (projections(&at_load) - projections(&stored)).ms() * 1e3 / 160.0;
    assert!(
        (saved_per_matrix - 2.0).abs() < 0.01,
        "{saved_per_matrix} us"
    );
}

#[test]
fn a_shared_prefix_is_cheaper_to_read_for_all_requests_but_one() {
    let deployment = deployment("llama-2-7b", "vllm", [1, 1, 1, 1]);
    let (apart, shared) = (
        compile(&deployment),
        compile(&deployment).with_shared_prefix(2000),
    );
    let ratio =
        |decoding| shared.time(&step(decoding, 0.0, 1.0)) / apart.time(&step(decoding, 0.0, 1.0));
    assert_eq!(ratio(1.0), 1.0);
    assert!((0.5..0.8).contains(&ratio(64.0)), "{}", ratio(64.0));
}

#[test]
fn verifying_three_draft_tokens_costs_more_than_one_step_and_less_than_four() {
    let plain = deployment("qwen3.5-397b-a17b", "sglang", [8, 1, 1, 1]);
    let speculating = Deployment {
        draft_tokens: 3,
        ..plain.clone()
    };
    let step = step(16.0, 0.0, 1.0);
    let ratio = compile(&speculating).time(&step) / compile(&plain).time(&step);
    assert!((1.1..3.0).contains(&ratio), "{ratio}");
}

#[test]
fn drafts_accepted_on_the_gpu_cost_the_host_nothing_for_each_request() {
    let added = |engine| {
        let speculating = Deployment {
            draft_tokens: 1,
            ..deployment("deepseek-v3", engine, [8, 1, 1, 1])
        };
        let time = |request_us| {
            let mut tuning = Parameters::built_in().unwrap().tuning(speculating.worker());
            tuning.speculation_request = crate::units::Seconds::from_us(request_us);
            let cost = COMPILER.compile(speculating.worker(), tuning).unwrap();
            cost.time(&step(100.0, 0.0, 1.0))
        };
        (time(10.0) - time(0.0)).ms()
    };
    assert!((added("sglang") - 1.0).abs() < 1e-9);
    assert_eq!(added("trtllm"), 0.0);
}

#[test]
fn a_network_is_predicted_alike_however_its_blocks_are_grouped_into_layers() {
    for (name, pp) in [
        ("llama-3.1-8b", 1),
        ("deepseek-v3", 3),
        ("qwen3.5-35b-a3b", 7),
    ] {
        let paired = deployment(name, "vllm", [2, 1, pp, 1]);
        let mut model = Model::clone(&paired.model);
        let alone = |(block, repeat): (&Block, u32)| Layers {
            repeat,
            blocks: vec![block.clone()],
        };
        model.layers = paired.model.blocks().map(alone).collect();
        let mut single = paired.clone();
        single.model = Arc::new(model);
        let predicted = |deployment: &Deployment| {
            let (cost, worker) = (compile(deployment), deployment.worker());
            let times = [step(8.0, 0.0, 1.0), step(0.0, 600.0, 1.0)].map(|step| cost.time(&step));
            (
                times,
                format!("{:?}", worker.memory(&Traffic::fixed(1000, 100))),
            )
        };
        assert_eq!(predicted(&single), predicted(&paired), "{name}");
    }
}

/// The time of one operator, and its modelled share, with a line of the model's file replaced.
fn with_line(
    name: &str,
    engine: &str,
    [old, new]: [&str; 2],
    operator: Operator,
    step: [Ranks; 1],
) -> (f64, f64) {
    let mut edited = deployment(name, engine, [4, 1, 1, 1]);
    let text = edited.model.to_toml().unwrap();
    assert!(text.contains(old), "{old}");
    let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
    std::fs::write(&file, text.replace(old, new)).unwrap();
    edited.model = Arc::new(Model::load(file.path().to_str().unwrap()).unwrap());
    let latency = part(&compile(&edited), operator, step);
    (latency.total().ms(), latency.share(Evidence::Modelled))
}

#[test]
fn a_size_that_no_table_records_changes_the_time_and_is_modelled() {
    let mut long = step(64.0, 0.0, 1.0);
    long[0].batch.context = 32_768.0;
    let (sparse, dense) = ("deepseek-v3.2", "deepseek-v3");
    for (name, engine, key, [less, own, more]) in [
        (sparse, "trtllm", "top_k", [64, 2048, 32_768]),
        (sparse, "trtllm", "\nheads", [16, 64, 256]),
        (sparse, "trtllm", "head_size", [64, 128, 256]),
        ("glm-5", "sglang", "query_rank", [512, 2048, 8192]),
        (dense, "sglang", "kv_rank", [128, 512, 2048]),
        (dense, "sglang", "rope_size", [32, 64, 128]),
        (dense, "vllm", "kv_rank", [128, 512, 2048]),
        (dense, "vllm", "hidden", [7040, 7168, 7296]),
        ("qwen3.5-27b", "sglang", "conv_width", [2, 4, 8]),
    ] {
        let operator = match key {
            "conv_width" => Operator::Recurrence,
            _ => Operator::Attention,
        };
        let [less, own, more] = [less, own, more].map(|value| {
            let lines = [own, value].map(|value| format!("{key} = {value}"));
            with_line(name, engine, [&lines[0], &lines[1]], operator, long)
        });
        assert!(
            less.0 < own.0 && own.0 < more.0,
            "{name} {key}: {less:?} {own:?} {more:?}"
        );
        assert!(
            less.1.min(more.1) > own.1,
            "{name} {key}: {less:?} {own:?} {more:?}"
        );
    }
}

#[test]
fn ungated_experts_take_two_thirds_of_the_time() {
    let [gated, ungated] = ["top_k = 2", "top_k = 2\ngated = false"].map(|line| {
        let prefill = step(0.0, 8192.0, 1.0);
        with_line(
            "mixtral-8x22b",
            "sglang",
            ["top_k = 2", line],
            Operator::Experts,
            prefill,
        )
    });
    assert!(
        (ungated.0 / gated.0 - 2.0 / 3.0).abs() < 0.03 && ungated.1 > 0.9,
        "{gated:?} {ungated:?}"
    );
}

#[test]
fn an_engine_without_fitted_parameters_is_an_error() {
    let mut parameters = Parameters::built_in().unwrap();
    parameters
        .all
        .retain(|one| one.engine.as_deref() != Some("vllm"));
    let compile = |engine| {
        let deployment = deployment("qwen3-8b", engine, [1, 1, 1, 1]);
        COMPILER
            .compile(deployment.worker(), parameters.tuning(deployment.worker()))
            .map(drop)
    };
    let message = compile("vllm").unwrap_err().to_string();
    assert!(
        message.contains("vllm has no fitted parameter `layer_kernels_us`"),
        "{message}"
    );
    assert!(compile("sglang").is_ok());
}

#[test]
fn an_unknown_parameter_is_refused_with_the_nearest() {
    let text =
        include_str!("../../data/parameters.toml").replace("front_delay_ms", "front_dely_ms");
    let error = toml::from_str::<Parameters>(&text).unwrap_err().to_string();
    assert!(error.contains("the nearest is `front_delay_ms`"), "{error}");
}

fn at_version(version: &str, deployment: &Deployment) -> Deployment {
    Deployment {
        engine_version: Some(version.into()),
        ..deployment.clone()
    }
}

#[test]
fn a_release_has_the_changes_up_to_it_and_a_newer_one_the_latest() {
    let mut parameters = Parameters::built_in().unwrap();
    for entry in &mut parameters.all {
        entry.value = if entry.since.is_some() { 0.5 } else { 16.0 };
    }
    let llama = deployment("llama-3.1-8b", "sglang", [1, 1, 1, 1]);
    let us = |version| {
        let tuning = parameters.tuning(at_version(version, &llama).worker());
        (tuning.layer_kernels.0 * 1e6).round()
    };
    let versions = [
        "0.5.6",
        "0.5.8.post1",
        "0.5.11",
        "nightly-20260601",
        "0.5.14",
        "9.0.0",
    ];
    assert_eq!(versions.map(us), [16.0, 8.0, 4.0, 2.0, 1.0, 1.0]);
}

#[test]
fn a_known_regression_slows_only_its_releases_and_models() {
    let slowdown = |model| {
        let deployment = deployment(model, "sglang", [8, 1, 1, 1]);
        let [slow, mended] = ["0.5.11", "0.5.12"].map(|version| {
            compile(&at_version(version, &deployment)).time(&step(0.0, 8192.0, 1.0))
        });
        slow / mended
    };
    assert!(slowdown("deepseek-r1") > 3.0);
    assert!(slowdown("llama-3.3-70b") < 1.2);
}

#[test]
fn no_engine_escapes_the_hosts_cost_of_recurrent_blocks() {
    for engine in ["sglang", "vllm", "trtllm"] {
        let cost = compile(&deployment("qwen3.5-0.8b", engine, [1, 1, 1, 1]));
        let [decode, prefill] = [0.0, 64.0].map(|prompt| cost.time(&step(1.0, prompt, 1.0)));
        assert!(prefill > decode * 2.0, "{engine}");
    }
}

/// With 0 to 4 draft tokens, and the attention-DP ranks.
static DRAFTING: LazyLock<Vec<([CompiledCost; 5], f64)>> = LazyLock::new(|| {
    let all = [
        deployment("qwen3.5-397b-a17b", "trtllm", [1, 8, 1, 8]),
        deployment("qwen3.5-397b-a17b", "sglang", [4, 1, 1, 1]),
        deployment("glm-5", "sglang", [8, 1, 1, 1]),
        deployment("deepseek-r1", "trtllm", [1, 8, 1, 8]),
    ];
    Vec::from_iter(all.iter().map(|plain| {
        let drafting = |draft_tokens| {
            compile(&Deployment {
                draft_tokens,
                ..plain.clone()
            })
        };
        (
            [0, 1, 2, 3, 4].map(drafting),
            f64::from(plain.pool.layout.dp),
        )
    }))
});

static COSTS: LazyLock<Vec<(CompiledCost, f64)>> = LazyLock::new(|| {
    let speculating = Deployment {
        draft_tokens: 2,
        ..deployment("deepseek-v3", "trtllm", [1, 8, 1, 8])
    };
    [
        deployment("qwen3.5-397b-a17b", "sglang", [4, 2, 1, 8]),
        deployment("gpt-oss-120b", "vllm", [2, 1, 2, 1]),
        deployment("deepseek-v3.2", "sglang", [1, 16, 1, 16]),
        speculating,
    ]
    .iter()
    .map(|deployment| (compile(deployment), f64::from(deployment.pool.layout.dp)))
    .collect()
});

fn batches() -> impl Strategy<Value = Batch> {
    let chunk = prop_oneof![Just((0, 0)), (1..4u32, 1..400u32), (1..4u32, 1..9000u32)];
    (0..300u32, 1..40_000u32, chunk, 0..9000u32).prop_map(
        |(decoding, context, (chunks, length), prefix)| Batch {
            decoding: decoding.into(),
            context: context.into(),
            chunks: chunks.into(),
            chunk_tokens: (chunks * length).into(),
            chunk_prefix: prefix.into(),
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_breakdown_adds_up_to_the_time(batch in batches()) {
        for (cost, count) in COSTS.iter() {
            let step = [Ranks { batch, count: *count }];
            let ratio = cost.breakdown(&step).latency().total() / cost.time(&step);
            prop_assert!((ratio - 1.0).abs() < 1e-9, "{ratio}");
        }
    }

    /// Verifying k drafts beats k + 1 plain steps, and no further draft doubles a step.
    #[test]
    fn verifying_drafts_has_no_cliff(decoding in 1..256u32, context in 100..40_000u32) {
        let batch = Batch { decoding: decoding.into(), context: context.into(), ..Batch::default() };
        for (costs, count) in DRAFTING.iter() {
            let times = costs.each_ref().map(|cost| cost.time(&[Ranks { batch, count: *count }]));
            for (drafts, pair) in (1..).zip(times.windows(2)) {
                prop_assert!(pair[1] <= times[0] * f64::from(drafts + 1), "{times:?}");
                prop_assert!((0.9..2.0).contains(&(pair[1] / pair[0])), "{times:?}");
            }
        }
    }

    #[test]
    fn no_larger_step_beats_the_bound(small in batches(), more in batches(), growth in 0.0..1.0f64) {
        let grow = |small: f64, more: f64| small + (more * growth.powi(4)).floor();
        let length = |batch: Batch| batch.chunk_tokens / batch.chunks.max(1.0);
        let chunks = if small.chunks > 0.0 { grow(small.chunks, more.chunks) } else { 0.0 };
        let large = Batch {
            decoding: grow(small.decoding, more.decoding),
            context: grow(small.context, more.context),
            chunks,
            chunk_tokens: chunks * grow(length(small), length(more)),
            chunk_prefix: grow(small.chunk_prefix, more.chunk_prefix),
        };
        for (cost, count) in COSTS.iter() {
            let step = |batch| [Ranks { batch, count: *count }];
            prop_assert!(cost.least_time(&step(small)) <= cost.time(&step(large)) * (1.0 + 1e-12));
        }
    }
}

#[test]
fn a_hybrid_attends_to_a_cached_prefix_as_fast_on_h200_as_on_h100() {
    let added = |gpu| {
        let mut deployment = deployment("qwen3.5-35b-a3b", "sglang", [1, 1, 1, 1]);
        deployment.pool.gpu = Arc::new(Gpu::load(gpu).unwrap());
        let cost = compile(&deployment);
        let time = |chunk_prefix| {
            let mut step = step(0.0, 8192.0, 1.0);
            step[0].batch.chunk_prefix = chunk_prefix;
            part(&cost, Operator::Attention, step).total().0
        };
        time(1e5) - time(0.0)
    };
    // It is all arithmetic, and the two have the same cores.
    let ratio = added("h200") / added("h100");
    assert!((0.8..1.2).contains(&ratio), "{ratio}");
}
