//! The committed pack, under the rules.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::evidence::Evidence::{Extrapolated, Interpolated, Measured, Modelled};
use crate::precision::StateType;
use crate::tables::roofline::Roofline;
use crate::tables::rules::Action;
use crate::tables::surface::Surface;

const ENGINES: &[&str] = &["sglang", "trtllm", "vllm"];
const QWEN3_235B: [u32; 6] = [4096, 1536, 128, 8, 4, 1];
const DEEPSEEK: [u32; 6] = [7168, 2048, 256, 8, 8, 1];

fn at(site: Site, kernel: &Kernel, count: u32, length: u32) -> Found {
    find(&BUILT_IN_TABLES, site, kernel, count, length)
}

fn version(gpu: &str, version: &'static str) -> Site<'static> {
    Site {
        engine_version: Some(version),
        ..site(gpu, "sglang")
    }
}

fn gdn_prefill(site: Site) -> Found {
    let kernels = Kernel::gdn(Phase::Prefill, [16, 64, 128, 128], 4, StateType::Fp32);
    find_all(&BUILT_IN_TABLES, site, &kernels, 1, 4096)
}

#[test]
fn pack_codes_are_distinct_and_those_that_were_released() {
    let released = "gemm experts dispatched_experts attention mla mla_absorb_query \
        mla_absorb_output mla_module sparse_mla_module gdn_convolution gdn_delta_rule \
        engine_all_reduce all_reduce all_gather reduce_scatter all_to_all_dispatch all_to_all_combine \
        ungated_experts shared_index_mla_module pooled_mla_module csa_module hca_module \
        hyper_connections block_sparse_module kda_convolution kda kda_verify mamba2_convolution \
        mamba2_scan encoder_attention";
    for (code, name) in (0..).zip(released.split(' ')) {
        assert_eq!(name.parse::<Operator>().unwrap().spec().pack_code, code);
    }
    let codes = BTreeSet::from_iter(Operator::ALL.iter().map(|one| one.spec().pack_code));
    assert_eq!(codes.len(), Operator::ALL.len());
}

#[test]
fn the_pack_is_small_and_opens_without_decoding_a_table() {
    assert!(BUILT_IN.len() < 8_300_000);
    let tables = Tables::open(&[]).unwrap();
    let all = tables.built_in.tables.iter();
    let decoded = || all.clone().filter_map(|table| table.body.get()).count();
    assert_eq!(decoded(), 0);
    let gemm = Kernel::gemm(4096, 4096, Quant::Bf16);
    find(&tables, site("h200", "vllm"), &gemm, 8, 1);
    assert_eq!(decoded(), 1);
}

#[test]
fn every_gpu_and_engine_has_the_main_operators() {
    let kernels = [
        Kernel::gemm(4096, 4096, Quant::Bf16),
        experts(DEEPSEEK, Quant::Bf16, None),
        Kernel::attention(Phase::Decode, [32, 8, 128, 0], KvType::Bf16),
        Kernel::collective(Operator::EngineAllReduce, 2),
        Kernel::collective(Operator::AllGather, 2),
    ];
    let covers = |gpu, engine, kernel| BUILT_IN_TABLES.covers(site(gpu, engine), kernel);
    for gpu in Gpu::measured().unwrap().iter().map(|gpu| gpu.name.as_str()) {
        for engine in ENGINES {
            for kernel in &kernels {
                assert!(covers(gpu, engine, kernel), "{gpu} {engine} {kernel:?}");
            }
        }
    }
    let core = mla(Phase::Decode, KvType::Bf16);
    assert!(!covers("h200", "vllm", &core));
}

#[test]
fn the_pack_holds_the_founding_tables_as_the_reader_gives_them() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/tables/founding");
    let founding = Importer::default()
        .read(&[folder], &Default::default(), None)
        .unwrap()
        .pack
        .tables;
    assert_eq!(founding.len(), 14);
    for table in founding {
        let mut all = BUILT_IN_TABLES.built_in.tables.iter();
        let packed = all.find(|packed| packed.label == table.label).unwrap();
        assert!(packed.body() == table.body(), "{:?}", table.label);
    }
}

#[test]
fn each_rule_for_tables_meets_one_and_each_drop_has_dropped_rows() {
    let pack = &BUILT_IN_TABLES.built_in;
    for rule in &BUILT_IN_TABLES.rules.all {
        let meets = |table| {
            BUILT_IN_TABLES
                .rules_for(table)
                .iter()
                .any(|met| std::ptr::eq(*met, rule))
        };
        match rule.action {
            Action::Drop => assert!(pack.left_out.contains_key(&rule.reason), "{}", rule.reason),
            action if action.is_for_rows() => {}
            _ => assert!(pack.tables.iter().any(meets), "{}", rule.reason),
        }
    }
}

#[test]
fn evidence_follows_the_place_in_the_table() {
    let h200 = site("h200", "sglang");
    let gemm = |outputs| Kernel::gemm(outputs, 4096, Quant::Bf16);
    let evidence = |outputs, tokens| at(h200, &gemm(outputs), tokens, 1).evidence;
    assert_eq!(evidence(4096, 128), Measured);
    assert_eq!(evidence(4096, 140), Interpolated);
    assert_eq!(evidence(4500, 128), Interpolated);
    assert_eq!(evidence(4096, 100_000), Extrapolated);
    assert_eq!(evidence(150_000, 128), Extrapolated);
    let unknown = experts([5000, 1400, 96, 6, 2, 1], Quant::Bf16, None);
    let unknown = at(h200, &unknown, 64, 1);
    assert_eq!(unknown.evidence, Modelled);
    unknown.says("sglang on h200 has no expert table at this shape");
}

#[test]
fn a_founding_table_serves_its_version_and_no_other() {
    let decode = mla(Phase::Decode, KvType::Bf16);
    let ms = |site| at(site, &decode, 1, 2).ms;
    // The file has this shape from a 64-head and from a 128-head model.
    at(version("h100", "0.5.9"), &decode, 1, 2).is((0.012970 + 0.012917) / 2.0, Measured);
    assert_eq!(
        ms(version("h100", "v0.5.9-cu130")),
        ms(version("h100", "0.5.9"))
    );
    assert_ne!(ms(version("h100", "0.5.9")), ms(site("h100", "sglang")));
    for unknown in ["0.5.3rc1", "nightly-dev-20260101", ""] {
        assert_eq!(ms(version("h100", unknown)), ms(site("h100", "sglang")));
    }
}

#[test]
fn the_founding_gdn_table_is_completed_and_flagged() {
    let old = gdn_prefill(version("h100", "0.5.9"));
    old.is(gdn_prefill(site("h100", "sglang")).ms, Measured);
    old.says("has no prefill scan");
}

#[test]
fn gdn_on_h200_escapes_its_erratic_rows() {
    let find = |gpu, phase, count, length| {
        let kernels = Kernel::gdn(phase, [16, 32, 128, 128], 4, StateType::Fp32);
        find_all(
            &BUILT_IN_TABLES,
            site(gpu, "sglang"),
            &kernels,
            count,
            length,
        )
    };
    for (phase, count, length) in [(Phase::Decode, 512, 1), (Phase::Prefill, 4, 16_384)] {
        let own = find("h200", phase, count, length);
        let ratio = own.ms / find("h100", phase, count, length).ms;
        // H200 has 1.43 times the bandwidth, and the same cores.
        assert!((0.69..=1.0).contains(&ratio), "{ratio}");
        own.says("erratic");
    }
    // Its sound rows stay.
    let [_, rule] = Kernel::gdn(Phase::Decode, [16, 32, 128, 128], 4, StateType::Fp32);
    find_all(&BUILT_IN_TABLES, site("h200", "sglang"), &[rule], 128, 1).is(0.137, Measured);
}

#[test]
fn the_founding_expert_table_adds_only_what_is_sound() {
    let backends = |site, shape, quant| {
        BUILT_IN_TABLES
            .measured_backends(site, &experts(shape, quant, None))
            .unwrap()
    };
    let (current, old) = (site("b200", "sglang"), version("b200", "0.5.6.post2"));
    assert_eq!(
        backends(current, QWEN3_235B, Quant::Bf16),
        ["flashinfer_trtllm", "triton"]
    );
    let triton = experts(QWEN3_235B, Quant::Bf16, Some("triton"));
    at(current, &triton, 64, 1).says("withdrawn");

    assert_eq!(
        backends(current, DEEPSEEK, Quant::Fp8Block),
        ["flashinfer_trtllm"]
    );
    let block_fp8 = experts(DEEPSEEK, Quant::Fp8Block, Some("triton"));
    assert!(!at(current, &block_fp8, 64, 1).notes.contains("0.5.6"));
    let asked_for = at(old, &block_fp8, 64, 1);
    assert_eq!(asked_for.evidence, Modelled);
    asked_for.says("per-tensor");
}

#[test]
fn a_table_that_times_the_wrong_thing_is_replaced() {
    let gemm = Kernel::gemm(4096, 4096, Quant::Fp8Block);
    let prefill = mla(Phase::Prefill, KvType::Bf16);
    for (kernel, gpu, faulty, sound, reason) in [
        (gemm, "l40s", "vllm", "trtllm", "without CUDA graphs"),
        (prefill, "h200", "sglang", "trtllm", "absorbed form"),
    ] {
        let found = at(site(gpu, faulty), &kernel, 8, 4096);
        found.is(at(site(gpu, sound), &kernel, 8, 4096).ms, Modelled);
        found.says(reason);
    }
}

#[test]
fn all_to_all_over_nvlink_is_timed_by_the_kernel_that_the_engine_picks() {
    let kernels = Kernel::all_to_all(Phase::Decode, [4, 7168, 256, 8]);
    let on = |gpu| find_all(&BUILT_IN_TABLES, site(gpu, "trtllm"), &kernels, 128, 1);
    // Prepare, dispatch and combine. DeepEP takes 0.258 ms here.
    on("gb200").is(0.0551, Measured);
    on("b200").is(0.0551, Modelled);
}

#[test]
fn a_table_with_a_false_floor_yields_only_where_it_is_slower() {
    let kernel = Kernel::gemm(8192, 8192, Quant::Fp8Tensor);
    let time = |engine, tokens| at(site("h200", engine), &kernel, tokens, 1);
    time("trtllm", 4).is(time("sglang", 4).ms, Modelled);
    time("trtllm", 4).says("13 us floor");
    time("trtllm", 8192).is(0.8842, Measured);
}

#[test]
fn a_kernel_that_only_another_engine_timed_is_read_from_that_engine() {
    let kernel = |backend| experts(DEEPSEEK, Quant::Fp8Block, Some(backend));
    let time = |engine, backend| at(site("b200", engine), &kernel(backend), 4, 1);
    time("trtllm", "TRTLLM").is(time("sglang", "flashinfer_trtllm").ms, Modelled);
}

#[test]
fn a_table_that_times_too_little_is_completed() {
    let convolved = gdn_prefill(site("h200", "trtllm"));
    convolved.says("key channels alone");
    assert!(convolved.ms > 0.8 * gdn_prefill(site("h200", "sglang")).ms);

    let kernel = experts(DEEPSEEK, Quant::Nvfp4, Some("TRTLLM"));
    let size = Size {
        count: 4096.0,
        length: 1.0,
    };
    let latency = BUILT_IN_TABLES
        .lookup(site("b200", "trtllm"), &kernel, &[size])
        .unwrap()
        .latencies[0];
    // Reads 8 outputs of 7168 BF16 for each token and writes one, at half of 7.7 TB/s, after a launch.
    assert!(
        (latency[Modelled].ms() - 0.1403).abs() < 1e-3 && latency.share(Measured) > 0.5,
        "{latency:?}"
    );
}

#[test]
fn slow_fp8_mla_on_hopper_stands_and_is_flagged() {
    let [bf16, fp8] = [KvType::Bf16, KvType::Fp8]
        .map(|kv| at(site("h200", "sglang"), &mla(Phase::Decode, kv), 64, 16384));
    assert!(fp8.ms > 2.0 * bf16.ms && bf16.notes.is_empty());
    fp8.says("slower with an FP8 cache");
}

#[test]
fn sparse_decode_skips_eager_rows_and_lengths_timed_for_one_sequence() {
    let block = BUILT_IN_TABLES.rules.sparse_architectures["GlmMoeDsaForCausalLM"];
    let kernel = Kernel::mla_module(Phase::Decode, 8, block, KvType::Fp8, Quant::Fp8Block).unwrap();
    let on_h200 = |count, length| at(site("h200", "sglang"), &kernel, count, length);
    assert!(on_h200(512, 256).ms < 2.01 * on_h200(256, 256).ms);
    let between = on_h200(64, 1536);
    assert_eq!(between.evidence, Interpolated);
    assert!((on_h200(64, 1024).ms..on_h200(64, 2048).ms).contains(&between.ms));
}

#[test]
fn a_changed_or_unmeasured_gpu_is_scaled_by_the_roofline() {
    let h100 = Gpu::named("h100").unwrap();
    let gemm = Kernel::gemm(16384, 16384, Quant::Bf16);
    let sglang = site("h100", "sglang");
    let on = |gpu: &Gpu, tokens| at(Site { gpu, ..sglang }, &gemm, tokens, 1);
    let (reading, computing) = (on(h100, 1).ms, on(h100, 8192).ms);

    on(&h100.with_field("gpu_memory_gib", 200.0).unwrap(), 1).is(reading, Measured);
    let wide = h100.with_field("gpu_bandwidth_gb_s", 6700.0).unwrap();
    assert!((0.5..0.53).contains(&(on(&wide, 1).ms / reading)));
    assert_eq!(on(&wide, 1).evidence, Modelled);
    on(&wide, 1).says("changed figures of h100");
    on(&wide, 8192).is(computing, Measured);

    let twin = on(&h100.unmeasured_like("h100"), 1);
    twin.is(reading, Modelled);
    twin.says("scaled by the roofline from h100's");
}

#[test]
fn a_borrowed_shape_is_no_more_efficient_than_its_neighbours() {
    let site = site("h200", "vllm");
    for shape in [
        [9000, 4000, 200, 8, 1, 1],
        [3000, 500, 64, 4, 2, 1],
        [16384, 16384, 512, 16, 1, 2],
    ] {
        let kernel = experts(shape, Quant::Fp8Block, None);
        let candidates = BUILT_IN_TABLES.built_in.serving(kernel.kind.operator);
        let choice = BUILT_IN_TABLES
            .query(site, &kernel, false)
            .choose(candidates)
            .unwrap()
            .unwrap();
        let efficiency = |&(index, _): &(usize, f64)| {
            let series = choice.table.body().unwrap().series(index);
            let roofline = Roofline::new(choice.table.label.kind, series.shape, choice.measured_on);
            Surface::new(choice.table, series, roofline).best_efficiency()
        };
        let best = choice
            .neighbours
            .weights
            .iter()
            .map(efficiency)
            .fold(0.0, f64::max);
        for tokens in [1, 100, 10_000, 1_000_000] {
            let least = Roofline::new(kernel.kind, shape, site.gpu).at(Size {
                count: tokens.into(),
                length: 1.0,
            });
            assert!(least.ms() / at(site, &kernel, tokens, 1).ms <= best * (1.0 + 1e-9));
        }
    }
}

fn any_kernel() -> impl Strategy<Value = Kernel> {
    let figures = (1..20_000u32, 1..20_000u32, 1..130u32, 1..17u32);
    let types = (select(Quant::ALL), select(KvType::ALL), select(Phase::ALL));
    let kernel =
        |(which, (wide, deep, heads, few), (quant, kv, phase)): (_, (u32, u32, u32, u32), _)| {
            let mut block = BUILT_IN_TABLES.rules.sparse_architectures["GlmMoeDsaForCausalLM"];
            (block.hidden, block.kv_rank, block.top_k) = (wide, 64 * few, deep * (few % 2));
            let attention = [heads * few, few, 1 + deep % 512, wide * (wide % 2)];
            let (state, step) = (StateType::ALL[wide as usize % 2], deep as usize % 2);
            match which {
                0 => Kernel::gemm(wide, deep, quant),
                1 => experts(
                    [wide, deep, heads * few, few, 1, few],
                    quant,
                    Some("triton"),
                ),
                2 => Kernel::attention(phase, attention, kv),
                3 => Kernel::mla_core(phase, heads, block, kv),
                4 | 5 => Kernel::mla_module(phase, heads, block, kv, quant).unwrap(),
                6 => Kernel::gdn(phase, [few, heads, 128, 128], few, state)[step].clone(),
                7 => Kernel::mla_absorb(heads, block, quant)[step].clone(),
                8 => Kernel::collective(Operator::EngineAllReduce, 1 + few),
                _ => Kernel::all_to_all(phase, [1 + heads, wide, 256, few])[step].clone(),
            }
        };
    (0..10, figures, types).prop_map(kernel)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(300) })]

    #[test]
    fn every_lookup_answers_no_faster_than_the_roofline_and_names_what_it_borrows(
        gpu in select(Gpu::measured().unwrap()),
        engine in select(ENGINES),
        kernel in any_kernel(),
        (count, length) in (0..20u32, 0..20u32).prop_map(|(count, length)| (1 << count, 1 << length)),
    ) {
        let found = at(site(&gpu.name, engine), &kernel, count, length);
        let length = if kernel.kind.has_length() { length } else { 1u32 };
        let unrecorded = kernel.unrecorded.as_ref().map(|[own, _]| own);
        let roofline = Roofline { unrecorded, ..Roofline::new(kernel.kind, kernel.shape, &gpu) };
        let least = roofline.at(Size { count: count.into(), length: length.into() });
        prop_assert!(found.ms.is_finite() && found.ms >= 0.999_999 * least.ms());
        prop_assert!(found.evidence != Modelled || !found.notes.is_empty());
    }
}
