//! Finds the best deployment on each of three GPUs, then asks what half the load would feel like.
//!
//! Run it with `cargo run --release --example compare_gpus`.

use inferplan::{Planner, Result, Scenario};

fn main() -> Result<()> {
    let mut scenario = Scenario::new();
    for (key, value) in [
        ("model", "Qwen/Qwen3-32B"),
        ("gpus", "2"),
        ("serving", "aggregated"),
        ("input_tokens", "4000"),
        ("output_tokens", "1000"),
        ("tpot", "15ms"),
    ] {
        scenario.set(key, value)?;
    }

    let planner = Planner::new();
    for gpu in ["l40s", "h100", "b200"] {
        scenario.set("gpu", gpu)?;
        let answer = planner.recommend(&scenario)?;
        let Some(best) = answer.rows().into_iter().next() else {
            println!("{gpu}: {}", answer.why().unwrap_or_default());
            continue;
        };
        let users = best.number("concurrency").unwrap_or_default();
        println!(
            "{gpu}: {:.0} tokens/s for {users} users, on {} with {} weights",
            best.number("output_tok_s").unwrap_or_default(),
            best.text("engine").unwrap_or_default(),
            best.text("weights").unwrap_or_default(),
        );

        let mut lighter = best.to_scenario()?;
        lighter.set("concurrency", &(users / 2.0).ceil().to_string())?;
        for row in planner.estimate(&lighter)?.rows() {
            let tpot = row.number("tpot_mean_ms").unwrap_or_default();
            println!("  with half as many, a token takes {tpot:.1} ms");
        }
    }
    Ok(())
}
