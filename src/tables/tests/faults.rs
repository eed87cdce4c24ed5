//! The known faults in a user's table, under a version that no rule names.

use super::*;
use crate::evidence::Evidence::{Measured, Modelled};

const TOKENS: [u32; 16] = [
    1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768,
];

fn square(quant: Quant) -> Kernel {
    Kernel::gemm(4096, 4096, quant)
}

fn built_in(engine: &'static str, quant: Quant, tokens: u32) -> f64 {
    find(
        &BUILT_IN_TABLES,
        site("h200", engine),
        &square(quant),
        tokens,
        1,
    )
    .ms
}

/// SGLang's BF16 table, with each time changed.
fn changed(change: impl Fn(f64) -> f64) -> String {
    let points = TOKENS.map(|m| (m, change(built_in("sglang", Quant::Bf16, m))));
    gemm_table("h200", &points)
}

fn on_h200(tables: &Tables, tokens: u32) -> Found {
    find(
        tables,
        site("h200", "sglang"),
        &square(Quant::Bf16),
        tokens,
        1,
    )
}

fn as_given(text: &str) -> Tables {
    let mut importer = Importer::default().keeping_faults(true);
    importer
        .add(Path::new("mine.csv"), text.as_bytes(), true)
        .unwrap();
    Tables::under(importer.finish().unwrap()).unwrap()
}

#[track_caller]
fn is_near(found: &Found, ms: f64) {
    assert!((found.ms / ms - 1.0).abs() < 0.02, "{found:?}, not {ms}");
}

#[test]
fn a_table_that_is_only_slower_or_faster_is_used_as_it_is() {
    for factor in [0.9, 1.3, 4.0] {
        let tables = with_users(&changed(|ms| ms * factor));
        assert_eq!(tables.warnings(), [""; 0]);
        on_h200(&tables, 4).is(factor * built_in("sglang", Quant::Bf16, 4), Measured);
    }
}

#[test]
fn a_launch_floor_is_taken_out_at_the_level_of_the_rest_of_the_table() {
    let text = changed(|ms| (1.2 * ms).max(0.06));
    let tables = with_users(&text);
    let small = on_h200(&tables, 4);
    is_near(&small, 1.2 * built_in("sglang", Quant::Bf16, 4));
    assert_eq!(small.evidence, Modelled);
    small.says("sit on a floor");
    assert!(tables.warnings()[0].contains("sglang bf16 gemm"));
    on_h200(&tables, 32768).is(1.2 * built_in("sglang", Quant::Bf16, 32768), Measured);

    let tables = as_given(&text);
    on_h200(&tables, 4).is(0.06, Measured);
    assert_eq!(tables.warnings(), [""; 0]);
}

#[test]
fn a_table_with_the_curves_of_a_faulty_one_is_corrected_like_it() {
    let (site, kernel) = (site("h200", "sglang"), mla(Phase::Prefill, KvType::Bf16));
    let mut all = BUILT_IN_TABLES.built_in.tables.iter();
    let is_absorbed = |table: &&Table| {
        let label = &table.label;
        label.kind == kernel.kind && label.gpu == "h200" && label.engine == "sglang"
    };
    let body = all.find(is_absorbed).unwrap().body().unwrap();
    let mut text =
        "framework,version,device,op_name,kv_cache_dtype,num_heads,batch_size,isl,latency\n"
            .to_owned();
    for (size, time) in body.series(body.find(kernel.shape).unwrap()).points() {
        let (count, length, ms) = (size.count, size.length, 1.5 * time.ms());
        text += &format!("sglang,9.9,h200,mla_context,bfloat16,64,{count},{length},{ms}\n");
    }
    let sound = find(&BUILT_IN_TABLES, site, &kernel, 1, 8192).ms;
    let corrected = find(&with_users(&text), site, &kernel, 1, 8192);
    is_near(&corrected, 1.5 * sound);
    corrected.says("absorbed form");
    assert!(find(&as_given(&text), site, &kernel, 1, 8192).ms > 3.0 * sound);
}

#[test]
fn a_sound_table_is_not_blamed_for_its_version() {
    let points = TOKENS.map(|m| (m, 1.1 * built_in("vllm", Quant::Fp8Block, m)));
    let text = gemm_table("h200", &points).replace("SGLang,9.9", "vLLM,0.24.0");
    let tables = with_users(&text.replace("bfloat16", "fp8_block"));
    let found = find(
        &tables,
        site("h200", "vllm"),
        &square(Quant::Fp8Block),
        4,
        1,
    );
    found.is(points[2].1, Measured);
    assert_eq!(found.notes, "");
}

#[test]
fn expert_rows_that_ep_does_not_speed_up_are_left_out() {
    let table = |ms_with_ep: f64| {
        let row = |ep, ms| {
            format!(
                "sglang,9.9,h200,moe,triton,bfloat16,8192,4096,1536,8,128,1,{ep},power_law_1.01,{ms}\n"
            )
        };
        "framework,version,device,op_name,kernel_source,moe_dtype,num_tokens,hidden_size,inter_size,\
         topk,num_experts,moe_tp_size,moe_ep_size,distribution,latency\n"
            .to_owned()
            + &row(1, 8.0)
            + &row(8, ms_with_ep)
    };
    let shapes = |tables: Tables| tables.users.tables[0].counts.shapes;
    assert_eq!(shapes(with_users(&table(2.0))), 2);
    assert_eq!(shapes(with_users(&table(7.5))), 1);
    assert_eq!(shapes(as_given(&table(7.5))), 2);
}
