//! The tables of sparse, compressed and recurrent blocks, and their traps. The figures in
//! milliseconds are upstream's rows.

use super::*;
use crate::evidence::Evidence::{Interpolated, Measured, Modelled};
use crate::precision::StateType::Fp32;
use Phase::{Decode, Prefill};

fn at(gpu: &str, engine: &'static str, kernel: &Kernel, count: u32, length: u32) -> Found {
    find(&BUILT_IN_TABLES, site(gpu, engine), kernel, count, length)
}

fn pro() -> CompressedShape {
    *BUILT_IN_TABLES
        .rules
        .compressed_model("DeepSeek-V4-Pro")
        .unwrap()
}

#[track_caller]
fn is_about(found: &Found, ms: f64) {
    assert!((found.ms / ms - 1.0).abs() < 0.03, "{found:?}, not {ms}");
}

#[test]
fn the_top_k_of_equal_scores_is_taken_out_of_csa() {
    let kernel = Kernel::compressed_attention(Decode, 8, pro(), Quant::Fp8Block);
    let sglang = at("b200", "sglang", &kernel, 32, 8193);
    is_about(&sglang, 0.178 - 0.062);
    assert_eq!(sglang.evidence, Measured);
    // Upstream's row reads 0.259.
    let trtllm = at("b200", "trtllm", &kernel, 32, 8193);
    assert!(
        trtllm.ms < 0.16 && trtllm.evidence == Interpolated,
        "{trtllm:?}"
    );
}

#[test]
fn a_block_with_only_a_window_is_scaled_from_hca() {
    let time = |ratio| {
        let block = CompressedShape {
            ratio,
            index_heads: 0,
            index_size: 0,
            top_k: 0,
            ..pro()
        };
        let kernel = Kernel::compressed_attention(Decode, 8, block, Quant::Fp8Block);
        at("b200", "vllm", &kernel, 32, 1025)
    };
    is_about(&time(128), 0.066);
    assert!(time(0).ms <= time(128).ms && time(0).evidence == Modelled);
}

#[test]
fn a_layer_without_its_indexer_has_a_table_of_its_own() {
    let block = BUILT_IN_TABLES.rules.sparse_architectures["GlmMoeDsaForCausalLM"];
    let kernel = Kernel::mla_module_without_indexer(Decode, 8, block, KvType::Fp8, Quant::Fp8Block);
    let time = |engine| at("b200", engine, kernel.as_ref().unwrap(), 32, 4096);
    is_about(&time("sglang"), 0.046);
    time("trtllm").is(time("vllm").ms, Modelled);
}

#[test]
fn the_pooled_index_tables_are_read_from_their_geometry() {
    let mut block = BUILT_IN_TABLES.rules.sparse_architectures["GlmMoeDsaForCausalLM"];
    (
        block.hidden,
        block.query_rank,
        block.nope_size,
        block.rope_size,
    ) = (4096, 1536, 256, 0);
    let kernel = Kernel::pooled_mla_module(Decode, 16, block, 4, KvType::Fp8, Quant::Fp8Block);
    let found = at("gb300", "sglang", &kernel, 32, 8192);
    is_about(&found, 0.107);
    assert_eq!(found.evidence, Measured);
}

#[test]
fn block_sparse_attention_escapes_erratic_rows_and_a_launch_floor() {
    let block = BlockSparseShape {
        hidden: 6144,
        query_heads: 16,
        kv_heads: 1,
        index_heads: 1,
        head_size: 128,
        index_size: 128,
        top_k: 2048,
    };
    let kernel = Kernel::block_sparse_module(Prefill, block, KvType::Bf16, Quant::Bf16);
    let time = |engine, length| at("b200", engine, &kernel, 1, length);
    time("sglang", 128).is(time("vllm", 128).ms, Modelled);
    time("sglang", 8192).is(1.790, Measured);
    assert!(time("trtllm", 8192).ms < 2.0);
    time("trtllm", 8192).says("erratic");
}

#[test]
fn hyper_connections_are_timed_for_one_block() {
    let kernel = Kernel::hyper_connections(4096, 4);
    is_about(
        &at("gb300", "sglang", &kernel, 8192, 1),
        (0.219 + 0.179) / 2.0,
    );
}

#[test]
fn kda_decodes_in_one_kernel_and_verifies_in_two() {
    let kernels = |phase| Kernel::kda(phase, [12, 128], 4, Fp32);
    let time = |phase, count, length| {
        find_all(
            &BUILT_IN_TABLES,
            site("h200", "vllm"),
            &kernels(phase),
            count,
            length,
        )
    };
    time(Decode, 256, 1).is(0.1157, Measured);
    let verify = Kernel::kda_verify([12, 128], 4, 4, Fp32);
    at("h200", "vllm", &verify, 256, 1).is(0.0137 + 0.2652, Measured);
    // Upstream's convolution alone takes 0.8.
    assert!(time(Prefill, 1, 1024).ms < 0.15);
}

#[test]
fn mamba2_borrows_its_scan_and_models_its_update() {
    let time = |phase, count, length| {
        let [_, scan] = Kernel::mamba2(phase, [64, 64, 128, 8], 4, Fp32);
        at("gb200", "vllm", &scan, count, length)
    };
    // Two rows time this shape, with chunks of 128 and 256 tokens.
    is_about(&time(Prefill, 1, 8192), (0.4185 + 0.3666) / 2.0);
    assert_eq!(time(Prefill, 1, 8192).evidence, Modelled);
    time(Decode, 256, 1).says("modelled from the roofline");
}

#[test]
fn encoders_and_ungated_experts_are_measured() {
    let encoder = Kernel::encoder_attention(16, 72);
    assert_eq!(at("h200", "vllm", &encoder, 4, 4096).evidence, Measured);
    let layer = Experts {
        hidden: 2688,
        width: 1856,
        experts: 128,
        top_k: 6,
        tp: 1,
        ep: 1,
        gated: false,
    };
    let experts = Kernel::experts(layer, Quant::Bf16, None);
    assert_eq!(at("h200", "vllm", &experts, 64, 1).evidence, Measured);
}

#[test]
fn a_type_without_tables_is_borrowed_from_the_one_with_like_scales() {
    let time = |gpu, quant| at(gpu, "vllm", &Kernel::gemm(4096, 4096, quant), 64, 1);
    time("b200", Quant::Mxfp8).says("from the fp8_block table");
    time("h200", Quant::Int8).says("from the fp8_tensor table");
    time("a100", Quant::Int8).says("from the trtllm table");
}

#[test]
fn fp4_dispatch_and_rebalanced_experts_serve_only_when_asked_for() {
    let time = |kernel: &Kernel, tokens| at("gb200", "trtllm", kernel, tokens, 1);
    let [dispatch, _] = Kernel::all_to_all(Decode, [32, 7168, 256, 8]);
    is_about(&time(&dispatch, 1024), 0.021 + 0.117);
    is_about(&time(&dispatch.sent_in_fp4(), 1024), 0.021 + 0.083);

    let layer = Experts {
        hidden: 7168,
        width: 2048,
        experts: 256,
        top_k: 8,
        tp: 1,
        ep: 32,
        gated: true,
    };
    let experts = Kernel::experts(layer, Quant::Nvfp4, Some(Decode));
    is_about(&time(&experts, 4096), 0.185);
    is_about(&time(&experts.rebalanced(), 4096), 0.130);
}
