//! `fleet`, the cost at a plan's demand, and pools on different types of GPU.

use serde_json::Value;

use crate::support::{answer, refusal, rows, run};

/// Pins that leave little to search, and short answers that are quick to simulate.
const PINS: &str = "engine = 'vllm'\nmodel = 'qwen3-8b'\nserving = 'aggregated'\ntp = 1\ndp = 1\n\
    weights = 'bf16'\nkv = 'bf16'\nmax_batch_tokens = 8192\nisl = 4000\nosl = 4\nttft = '1s'\n";
const DAY: &str = "hour,request_rate\n0,5\n1,5\n2,5\n3,5\n4,5\n5,30\n6,30\n7,5\n";

struct Fleet(tempfile::TempDir);

impl Fleet {
    fn new(text: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("fleet.toml"), format!("{PINS}{text}")).unwrap();
        std::fs::write(folder.path().join("day.csv"), DAY).unwrap();
        Self(folder)
    }

    fn at(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn json(&self, flags: &str) -> (i32, Value) {
        let run = run(&format!(
            "fleet {} --format json {flags}",
            self.at("fleet.toml")
        ));
        (
            run.status,
            serde_json::from_str(&run.stdout).expect(&run.stderr),
        )
    }
}

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

fn column(json: &Value, name: &str) -> Vec<f64> {
    let rows = json["rows"].as_array().unwrap();
    rows.iter().map(|row| number(&row[name])).collect()
}

fn assert_close(found: f64, wanted: f64) {
    assert!((found / wanted - 1.0).abs() < 1e-4, "{found} for {wanted}");
}

#[test]
fn a_fleet_covers_each_hour_bills_what_it_rents_and_saves_files_that_reproduce_it() {
    let fleet = Fleet::new(
        "growth = '10%'\n[[gpu]]\nname = 'h100'\nowned = 2\nprice = 3\n\
         [[service]]\nname = '<b>chat</b>'\ndemand = 'day.csv'\nheadroom = '20%'\n\
         api_input_price = 0.1\napi_output_price = 1\n",
    );
    let (status, json) = fleet.json(&format!("--save {}", fleet.at("out")));
    assert_eq!((status, &json["runs_out_month"]), (0, &0.into()));
    let [gpus, starting, demand, capacity] =
        ["gpus_used", "starting", "demand", "capacity"].map(|name| column(&json, name));
    assert!((0..8).all(|hour| capacity[hour] >= 1.2 * demand[hour]));
    // The peak's replicas start an hour ahead of it.
    assert!(gpus[4] == gpus[5] && starting[4] == gpus[4] - gpus[3] && gpus[7] < gpus[6]);
    let rented: f64 = gpus.iter().map(|gpus| (gpus - 2.0).max(0.0)).sum();
    assert_close(number(&json["usd_per_month"]), rented * 3.0 / 8.0 * 730.0);
    assert_eq!(json["optimality_gap"], 0.0);
    assert_close(number(&json["power_upper_bound_kw"]), gpus[5] * 0.7);

    let (service, requests) = (&json["services"][0], 90.0 / 8.0 * 3600.0 * 730.0);
    let priced = |input: f64, output: f64| requests * (4000.0 * input + 4.0 * output) / 1e6;
    let [input, output] =
        ["input", "output"].map(|side| number(&service[format!("usd_per_million_{side}_tokens")]));
    assert_close(priced(input, output), number(&json["usd_per_month"]));
    assert_close(priced(0.1, 1.0), number(&service["api_usd_per_month"]));

    let again = format!(
        "estimate {} --row 6 --request-rate {} --check",
        fleet.at("out/schedule.csv"),
        capacity[5]
    );
    assert_eq!(number(&rows(&again)[0]["gpus_used"]), gpus[5]);
    let page = std::fs::read_to_string(fleet.at("out/report.html")).unwrap();
    assert!(page.contains("Demand against capacity") && !page.contains("<b>chat"));
    let manifest =
        std::fs::read_to_string(fleet.at("out/launch/b-chat-b-h100/kubernetes.yaml")).unwrap();
    assert!(manifest.contains(&format!("replicas: {}", gpus[5])));
    assert!(manifest.contains("name: b-chat-b-h100") && manifest.contains("NVIDIA-H100"));
    let saved = std::fs::read_to_string(fleet.at("out/fleet.toml")).unwrap();
    assert!(saved.contains(&fleet.at("day.csv")));
}

#[test]
fn a_fleet_that_cannot_fit_names_the_service_the_hour_and_the_fewest_gpus() {
    let owning = |gpus: u64| {
        let text = format!(
            "[[gpu]]\nname = 'h100'\nowned = {gpus}\n[[service]]\nname = 'chat'\ndemand = 'day.csv'\n"
        );
        Fleet::new(&text).json("")
    };
    let (status, json) = owning(1);
    let shortfall = &json["shortfall"];
    assert_eq!(
        (status, &shortfall["service"], &shortfall["hour"]),
        (3, &"chat".into(), &5.into())
    );
    assert!(
        json["why"]
            .as_str()
            .unwrap()
            .contains("`chat` does not fit in hour 5")
    );
    let enough = 1 + shortfall["add"][0]["gpus"].as_u64().unwrap();
    let (status, json) = owning(enough);
    assert_eq!((status, column(&json, "gpus_used")[5]), (0, enough as f64));
}

#[test]
fn growth_outruns_the_owned_gpus_in_the_month_that_their_capacity_gives() {
    let fleet = Fleet::new(
        "growth = '50%'\nmethod = 'steady'\n[[gpu]]\nname = 'h100'\nowned = 1\n[[service]]\nname = 'chat'\nrequest_rate = 1\n",
    );
    let (_, json) = fleet.json("");
    let month = column(&json, "capacity")[0].log(1.5).ceil();
    assert_eq!(
        (number(&json["runs_out_month"]), &json["usd_per_month"]),
        (month, &0.0.into())
    );
    assert_eq!(
        json["to_add"][0]["add"][0],
        serde_json::json!({"gpu": "h100", "gpus": 1})
    );
}

#[test]
fn a_batch_is_done_by_its_deadline_in_hours_that_are_idle() {
    let fleet = Fleet::new(
        "method = 'steady'\n[[gpu]]\nname = 'h100'\nowned = 6\nprice = 3\n[[service]]\nname = 'chat'\ndemand = 'day.csv'\n\
         [[service]]\nname = 'nightly'\nrequests_per_day = 360000\nstart = 20\ndeadline = 6\n",
    );
    let (_, json) = fleet.json("");
    let batch = &column(&json, "demand")[24..];
    assert_close(batch.iter().sum::<f64>() * 3600.0, 360_000.0);
    assert!(batch[6..20].iter().all(|rate| *rate == 0.0));
    assert_eq!(json["usd_per_month"], 0.0);
}

#[test]
fn a_trace_gives_the_demand_of_each_of_its_hours() {
    let fleet = Fleet::new(
        "method = 'steady'\n[[gpu]]\nname = 'h100'\nowned = 1\n[[service]]\nname = 'chat'\ndemand = 'log.csv'\n",
    );
    let times = (0..3600).step_by(100).chain((3600..=7200).step_by(10));
    let log = String::from_iter(times.map(|time| format!("{time},100,10\n")));
    std::fs::write(
        fleet.at("log.csv"),
        format!("arrival_s,input_tokens,output_tokens\n{log}"),
    )
    .unwrap();
    let demand = column(&fleet.json("").1, "demand");
    assert_close(demand[0], 35.0 / 3600.0);
    assert_close(demand[1], 361.0 / 3600.0);
}

#[test]
fn a_fleet_in_the_terminal() {
    let fleet = Fleet::new(
        "method = 'steady'\ngrowth = '10%'\n[[gpu]]\nname = 'h100'\nowned = 2\nprice = 3\nreserved_price = 2\n\
         [[service]]\nname = 'chat'\ndemand = 'day.csv'\napi_input_price = 0.1\napi_output_price = 1\n",
    );
    let text = answer(&format!("fleet {}", fleet.at("fleet.toml")));
    assert!(
        text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
    insta::assert_snapshot!(text);
}

#[test]
fn a_plan_prices_tokens_at_the_demand_too() {
    let plan = "plan --model qwen3-8b --gpu h100 --engine vllm --serving aggregated --tp 1 --weights bf16 --kv bf16 \
        --isl 1000 --osl 100 --tpot 30ms --request-rate 10 --headroom 50% --price h100=2 --method steady";
    let row = &rows(plan)[0];
    let at_demand = number(&row["usd_per_hour"]) / (10.0 * 100.0 * 3600.0 / 1e6);
    assert_close(number(&row["usd_per_million_demand_tokens"]), at_demand);
    assert_close(
        number(&row["usd_per_million_output_tokens"]),
        at_demand / 1.5,
    );
}

const MIXED: &str = "--model qwen3-8b --engine sglang --weights bf16 --kv bf16 --tp 1 --dp 1 \
    --isl 4000 --osl 200 --tpot 20ms --max-batch-tokens 8192";

#[test]
fn each_type_keeps_its_own_budget_and_a_mixed_row_is_estimated_again() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().display();
    let search = format!("recommend {MIXED} --gpus h100=2,b200=1 --price h100=2,b200=5 --ttft 1s");
    let found = rows(&format!("{search} --save {saved}"));
    for row in &found {
        let mut used = std::collections::BTreeMap::new();
        let prefill_gpu = row["prefill_gpu"].as_str().or(row["gpu"].as_str());
        *used.entry(row["gpu"].as_str()).or_insert(0.0) += number(&row["workers"]);
        *used.entry(prefill_gpu).or_insert(0.0) +=
            number(&row["gpus_used"]) - number(&row["workers"]);
        let [h100, b200] = ["h100", "b200"].map(|gpu| used.get(&Some(gpu)).copied().unwrap_or(0.0));
        assert!(h100 <= 2.0 && b200 <= 1.0, "{row}");
        assert_close(number(&row["usd_per_hour"]), 2.0 * h100 + 5.0 * b200);
    }
    let speeds =
        |rows: &[Value]| Vec::from_iter(rows.iter().map(|row| number(&row["output_tok_s"])));
    assert_eq!(
        speeds(&rows(&format!("{search} --exhaustive"))),
        speeds(&found)
    );

    let place = found
        .iter()
        .position(|row| row["prefill_gpu"] == "b200")
        .unwrap();
    let again = &rows(&format!("estimate {saved}/ranked.csv --row {}", place + 1))[0];
    for name in [
        "prefill_gpu",
        "output_tok_s",
        "ttft_mean_ms",
        "usd_per_hour",
    ] {
        assert_eq!(again[name], found[place][name]);
    }
    let launch = |name: &str| {
        std::fs::read_to_string(format!("{saved}/launch/rank-{}/{name}", place + 1)).unwrap()
    };
    assert!(launch("serve.sh").contains("# Node 0 has H100 GPUs. Node 1 has B200 GPUs."));
    assert!(
        ["NVIDIA-B200", "NVIDIA-H100"]
            .iter()
            .all(|label| launch("kubernetes.yaml").contains(label))
    );
}

#[test]
fn pools_of_different_types_transfer_over_the_network() {
    let ttft = |flags: &str| {
        number(
            &rows(&format!(
                "estimate {MIXED} --gpu h100 --concurrency 1 {flags}"
            ))[0]["ttft_mean_ms"],
        )
    };
    let slow = "--gpu-network-gb-s 1";
    assert_eq!(
        ttft("--prefill-gpu h100"),
        ttft(&format!("--prefill-gpu h100 {slow}"))
    );
    // A prompt's cache is 0.59 GB.
    assert!(ttft(&format!("--prefill-gpu h200 {slow}")) > ttft("--prefill-gpu h200") + 400.0);
}

#[test]
fn a_budget_by_type_must_cover_each_type() {
    for (flags, wanted) in [
        (
            "recommend --gpu h100,h200 --gpus h100=8",
            "`gpus` has no number for h200",
        ),
        (
            "recommend --gpus h100=8,h100_sxm=4",
            "`gpus` has two numbers for h100",
        ),
        (
            "recommend --gpus h100=8,4",
            "`4` is not a GPU and its number",
        ),
        (
            "estimate --gpu h100 --prefill-gpu b200 --prefill-workers 2 --gpus h100=8,b200=1",
            "takes 2 b200 GPUs",
        ),
    ] {
        let message = refusal(&format!("{flags} {MIXED}"));
        assert!(message.contains(wanted), "{message}");
    }
}
