//! Cleaning users' tables, and laying them over the built-in ones.

use super::*;
use crate::evidence::Evidence::{Extrapolated, Interpolated, Measured, Modelled};

fn square() -> Kernel {
    Kernel::gemm(4096, 4096, Quant::Bf16)
}

fn on_h200(tables: &Tables, tokens: u32) -> Found {
    find(tables, site("h200", "sglang"), &square(), tokens, 1)
}

#[test]
fn a_users_table_wins_whatever_its_version_and_the_built_in_one_fills_its_gaps() {
    let tables = with_users(&gemm_table("NVIDIA H200", &[(8, 0.1), (16, 0.14)]));
    on_h200(&tables, 8).is(0.1, Measured);
    on_h200(&tables, 10).is(0.11, Interpolated);
    let pinned = Site {
        engine_version: Some("0.5.14"),
        ..site("h200", "sglang")
    };
    find(&tables, pinned, &square(), 8, 1).is(0.1, Measured);

    on_h200(&tables, 4096).is(on_h200(&BUILT_IN_TABLES, 4096).ms, Measured);
    let wider = Kernel::gemm(5120, 4096, Quant::Bf16);
    let in_fp8 = Kernel::gemm(4096, 4096, Quant::Fp8Block);
    for (gpu, engine, kernel, note) in [
        ("h200", "sglang", wider, "lack a shape"),
        ("h200", "sglang", in_fp8, "lack a shape"),
        ("h200", "vllm", square(), "tables is for vllm on h200"),
        ("h100", "sglang", square(), "tables is for sglang on h100"),
    ] {
        let site = site(gpu, engine);
        let found = find(&tables, site, &kernel, 8, 1);
        found.is(find(&BUILT_IN_TABLES, site, &kernel, 8, 1).ms, Measured);
        found.says(note);
    }
}

#[test]
fn a_users_table_for_another_kernel_is_offered_but_does_not_replace_the_default() {
    let tables = with_users(
        "framework,version,device,op_name,kernel_source,moe_dtype,num_tokens,hidden_size,inter_size,topk,num_experts,moe_tp_size,moe_ep_size,distribution,latency\n\
         SGLang,9.9,NVIDIA B200,moe,sglang_fused_moe_triton,fp8_block,64,7168,2048,8,256,8,1,power_law_1.2,3.0\n",
    );
    let b200 = site("b200", "sglang");
    let kernel = |backend| experts([7168, 2048, 256, 8, 8, 1], Quant::Fp8Block, backend);
    assert_eq!(
        tables.measured_backends(b200, &kernel(None)).unwrap(),
        ["flashinfer_trtllm", "triton"]
    );
    find(&tables, b200, &kernel(Some("triton")), 64, 1).is(3.0, Measured);
    for default in [None, Some("flashinfer_trtllm")] {
        assert!(find(&tables, b200, &kernel(default), 64, 1).ms < 1.0);
    }
}

#[test]
fn a_users_gpu_takes_its_own_tables_and_borrows_the_rest() {
    let gpu = Gpu::named("h200").unwrap().unmeasured_like("h100");
    let site = Site {
        gpu: &gpu,
        ..site("h200", "sglang")
    };
    let tables = with_users(&gemm_table("Unmeasured H200", &[(8, 0.1), (16, 0.14)]));
    find(&tables, site, &square(), 8, 1).is(0.1, Measured);
    assert_eq!(
        find(&tables, site, &mla(Phase::Decode, KvType::Bf16), 8, 1024).evidence,
        Modelled
    );
    // Far past a short table, the whole table of the GPU that it is like knows better.
    find(&tables, site, &square(), 8192, 1).is(
        find(&BUILT_IN_TABLES, site, &square(), 8192, 1).ms,
        Modelled,
    );
}

#[test]
fn past_its_edge_a_table_grows_with_its_work() {
    let tables = with_users(&gemm_table(
        "h200",
        &[(1, 0.012), (32768, 2.0), (65536, 4.0)],
    ));
    let far = on_h200(&tables, 655_360);
    assert!(
        far.evidence == Extrapolated && (39.5..40.5).contains(&far.ms),
        "{far:?}"
    );
}

#[test]
fn repeats_take_their_median_and_spikes_their_neighbours() {
    let points = [
        (1, 0.10),
        (1, 0.50),
        (1, 0.11),
        (2, 0.12),
        (3, 0.90),
        (4, 0.14),
        (5, 0.02),
        (6, 0.16),
    ];
    let tables = with_users(&gemm_table("h200", &points));
    for (tokens, ms) in [(1, 0.11), (3, 0.13), (4, 0.14), (5, 0.15)] {
        on_h200(&tables, tokens).is(ms, Measured);
    }
    let counts = tables.users.tables[0].counts;
    assert_eq!((counts.points, counts.repeats, counts.spikes), (6, 2, 2));
}

#[test]
fn a_time_below_the_roofline_is_raised_to_it() {
    let tables = with_users(&gemm_table("h200", &[(8192, 0.2)]));
    on_h200(&tables, 8192).is(2.0 * 8192.0 * 4096.0 * 4096.0 / 989e9, Measured);
    assert_eq!(tables.users.tables[0].counts.too_fast, 1);
    assert!(tables.warnings().is_empty());
}

#[test]
fn a_table_in_the_wrong_unit_is_warned_of_on_any_gpu() {
    for device in ["h200", "Next GPU"] {
        for (factor, unit) in [(1e3, "microseconds"), (1e-3, "seconds")] {
            let tables = with_users(&gemm_table(
                device,
                &[(1, 0.012 * factor), (8192, 0.4 * factor)],
            ));
            let [warning] = tables.warnings() else {
                panic!("{:?}", tables.warnings())
            };
            assert!(
                warning.starts_with("mine.csv: ") && warning.contains(&format!("such as {unit}"))
            );
        }
    }
}

#[test]
fn a_misspelt_engine_is_warned_of() {
    let tables = with_users(&gemm_table("h200", &[(8, 0.1)]).replace("SGLang", "SGLnag"));
    assert!(tables.warnings()[0].contains("`sglnag`, which is no known engine"));
}

#[test]
fn eager_all_reduce_rows_serve_only_without_graph_rows() {
    let header = "framework,version,device,op_name,kernel_source,num_gpus,message_size,latency\n";
    let eager = "vLLM,1,h200,all_reduce,vLLM_custom_eager,8,8192,0.031\n";
    let graph = "vLLM,1,h200,all_reduce,vLLM_custom_graph,8,8192,0.004\n";
    let kernel = Kernel::collective(Operator::EngineAllReduce, 8);
    for (text, ms) in [
        ([header, eager, graph].concat(), 0.004),
        ([header, eager].concat(), 0.031),
    ] {
        find(&with_users(&text), site("h200", "vllm"), &kernel, 8192, 1).is(ms, Measured);
    }
}

#[test]
fn all_to_all_rows_are_in_microseconds_and_their_steps_add_up() {
    let tables = with_users(
        "framework,version,device,op_name,node_num,hidden_size,num_token,num_topk,num_experts,dispatch_transmit_us,dispatch_notify_us,combine_transmit_us,combine_notify_us\n\
         sglang,1,NVIDIA GB200,normal,2,7168,16,8,256,100,0,200,30\n",
    );
    let kernel = Kernel::all_to_all(Phase::Prefill, [8, 7168, 256, 8]);
    find_all(&tables, site("gb200", "sglang"), &kernel, 16, 1).is(0.33, Measured);
}
