//! Fleet files and demand as people write them, and workers packed into nodes.

use std::collections::BTreeMap;
use std::path::Path;

use super::FleetFile;
use super::bill::packed;
use super::demand::{Hour, Series};
use crate::error::Result;

const FILE: &str = r#"growth = "15%"
tpot = "30ms"
spare = 1

[[gpu]]
name = "h100"
owned = "64"

[[gpu]]
name = "h200"
price = 3.20
reserved-price = "$2.10"

[[service]]
name = "chat"
model = "qwen3-8b"
isl = 2000
osl = 400
TPOT = "20ms"
demand = "chat.csv"

[[service]]
name = "nightly"
model = "qwen3-8b"
input_tokens = 100
output_tokens = 10
requests_per_day = 1e6
start = "22:00"
deadline = 6
"#;

fn file(text: &str) -> Result<FleetFile> {
    FleetFile::from_bytes("fleet.toml", text.as_bytes())
}

fn series(text: &str) -> Result<Series> {
    Series::parse(Path::new("d.csv"), text, &mut |_| ())
}

fn means(text: &str) -> Vec<f64> {
    let hours = series(text).unwrap().hours;
    hours.iter().map(|hour| hour.mean).collect()
}

#[test]
fn services_inherit_the_keys_at_the_top_and_the_file_reads_back() {
    let read = file(FILE).unwrap();
    let [chat, nightly] = [0, 1].map(|place| &read.services[place].scenario);
    assert_eq!(
        [chat, nightly].map(|own| own.targets.tpot.unwrap().ms()),
        [20.0, 30.0]
    );
    assert_eq!((chat.spare, nightly.spare), (Some(1), None));
    assert_eq!(
        (read.growth, read.gpus[0].inventory.owned),
        (Some(0.15), 64)
    );
    assert_eq!(read.gpus[1].inventory.reserved, Some(2.1));
    let batch = read.services[1].batch.unwrap();
    assert_eq!((batch.start, batch.deadline), (22, 6));
    assert_eq!(file(&read.to_toml()).unwrap(), read);
}

#[test]
fn a_fault_in_the_file_names_its_entry_line_and_cause() {
    #[rustfmt::skip]
    let cases = [
        ("\"15%\"", "15", "line 1: `growth`: `15` is above 1"),
        ("growth", "format = 2\ngrowth", "is in format 2"),
        ("owned =", "ownd =", "gpu `h100`: line 7: unknown key `ownd`; the nearest is `owned`"),
        ("\"64\"", "-1", "gpu `h100`: line 7: `owned`: `-1` is negative"),
        ("\"20ms\"", "\"soon\"", "service `chat`: line 19: `tpot`: "),
        ("demand =", "demnd =", "line 20: unknown key `demnd`; the nearest is `demand`"),
        ("demand = \"chat.csv\"", "", "service `chat`: the demand is missing"),
        ("isl", "request_rate = 1\nisl", "each give the demand; keep one"),
        ("isl", "concurrency = 8\nisl", "`concurrency` has no place here"),
        ("isl", "api_input_price = 1\nisl", "give both `api_input_price` and"),
        ("isl", "deadline = 6\nisl", "needs `requests_per_day`"),
        ("\"22:00\"", "\"22:30\"", "`start`: `22:30` is not a whole hour"),
        ("\"nightly\"", "\"chat\"", "two services have the name `chat`"),
        ("name = \"chat\"\n", "", "line 15: a `[[service]]` has no `name`"),
        ("[[gpu]]", "[[gpus]]", "start each gpu with a line `[[gpu]]`"),
    ];
    for (old, new, wanted) in cases {
        let message = file(&FILE.replacen(old, new, 1)).unwrap_err().to_string();
        assert!(
            message.starts_with("fleet.toml: ") && message.contains(wanted),
            "{message}"
        );
    }
}

#[test]
fn demand_reads_alike_in_every_step_and_form_of_time() {
    for text in [
        "hour,requests\n0,3600\n1,7200\n",
        "Hour;Request rate\n2;2,0\n1;1,0\n",
        "hour,requests\n0,1800\n0.5,1800\n1,3600\n1.5,3600\n",
        "date,hour,rps\n2025-03-03,23,1\n2025-03-04,0,2\n",
        "hour,requests\n0,900.125\n0.5,2699.875\n1,3600\n1.5,3600\n",
        "time,rpm\n09:00,60\n10:00,120\n",
        "time,rps\n09:00,1.00 req/s\n10:00,2 req/s\n",
        "time,rate(prompt_tokens_total[5m]),rate(prompt_tokens_count[5m])\n09:00,900,1\n10:00,1800,2\n",
        "timestamp,requests\n2025-03-03T14:00:00+01:00,3600\n2025-03-03T15:00:00+01:00,7200\n",
        "timestamp,rps\n1741010400,1\n1741012201,1\n1741013999,2\n1741015800,2\n",
        "\"Time\",\"sum(rate(vllm:request_success_total[5m]))\"\n1741010400000,1\n1741014000000,2\n",
    ] {
        assert_eq!(means(text), [1.0, 2.0], "{text}");
    }
    assert_eq!(
        means("hour,requests\n0,7200\n2,14400\n"),
        [1.0, 1.0, 2.0, 2.0]
    );
}

#[test]
fn an_hours_peak_is_its_busiest_ten_minutes() {
    let rate = |minute: usize| [1, 1, 7, 1, 1, 1][minute / 10] + 10 * usize::from(minute == 55);
    let rows = (0..60).map(|minute| format!("2025-03-03 14:{minute:02},{}\n", rate(minute)));
    let hours = series(&format!("time,request_rate\n{}", String::from_iter(rows)))
        .unwrap()
        .hours;
    assert_eq!(
        hours,
        [Hour {
            mean: 2.16666666667,
            peak: 7.0
        }]
    );
}

#[test]
fn dated_series_line_up_by_the_clock_and_a_closing_row_is_the_first_hour_again() {
    let rows = (0..=24).map(|hour| format!("{},{hour}\n", 1_741_010_400 + 3600 * hour));
    let day = series(&format!("timestamp,rps\n{}", String::from_iter(rows))).unwrap();
    assert_eq!((day.hours.len(), day.hours[0].peak), (24, 24.0));
    let hours = day.over(day.first - 2, 48);
    assert_eq!([1, 3, 27].map(|hour| hours[hour].mean), [23.0, 1.0, 1.0]);
}

#[test]
fn demand_that_could_be_misread_is_refused() {
    #[rustfmt::skip]
    let cases = [
        ("hour,value\n0,1\n", "name it `requests` if it counts"),
        ("hour,requests,rps\n0,1,1\n", "has both `requests` and `rps`"),
        ("hour;requests\n0;28.504\n1;950\n", "`28.504` is ambiguous"),
        ("hour,rate(vllm:generation_tokens_total[5m])\n0,1\n", "has no column of demand"),
        ("hour,requests\n0,2 req/s\n", "is not a number"),
        ("hour,requests\n", "has no rows"),
        ("hour,requests\n0,1\n1,-2\n", "line 3, column `requests`: is negative"),
        ("hour,requests\n0,1\n1,1\n1,2\n", "lines 3 and 4: both have the same time"),
        ("hour,requests\n0,1\n1,1\n2,1\n3.5,1\n", "the step must be regular"),
        ("hour,requests\n0,1\n1,1\n2,1\n4,1\n", "near line 5: the file's hour 3 has no value; write 0"),
        ("time,requests\n0,1\n60,1\n", "is neither a date nor a Unix time"),
        ("time,requests\n03/04/2025 10:00,1\n", "is not a date and time such as"),
        ("hour,requests\n0,1\n9000,1\n", "above the limit of 744"),
        ("hour,request_rate\n0,1e9\n", "above the limit of 10000000"),
    ];
    for (text, wanted) in cases {
        let message = series(text).unwrap_err().to_string();
        assert!(
            message.starts_with("d.csv: ") && message.contains(wanted),
            "{message}"
        );
    }
}

#[test]
fn a_worker_is_never_partly_on_owned_gpus() {
    assert_eq!(packed(&BTreeMap::from([(8, 2)]), 12), 8);
    assert_eq!(packed(&BTreeMap::from([(8, 2), (2, 1), (1, 5)]), 12), 12);
    assert_eq!(packed(&BTreeMap::from([(16, 1), (4, 1)]), 8), 4);
}

#[test]
fn the_shipped_fleet_and_its_demand_are_read_without_a_warning() {
    let mut library = crate::resolve::Library::default();
    let demand = include_bytes!("../../configs/fleet-chat.csv");
    library = library.with_input("fleet-chat.csv".into(), demand.to_vec());
    let file = file(include_str!("../../configs/fleet.toml")).unwrap();
    let mut warn = |warning: String| panic!("{warning}");
    let gpus = super::gpus(&file, &library, &mut warn).unwrap();
    let (services, horizon) = super::service::read_all(&file, &gpus, &library, &mut warn).unwrap();
    assert_eq!(
        (services.len(), horizon.hours, services[0].demand[14].mean),
        (3, 24, 500.0)
    );
}
