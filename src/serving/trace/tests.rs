use std::io::Write;

use super::*;
use crate::files::fuzz;
use crate::serving::Traffic;

const AZURE: &str = "TIMESTAMP,ContextTokens,GeneratedTokens
2024-03-09 23:59:59.5000000,300,40
2024-03-10 00:00:00.0000000,100,10
2024-03-10 00:00:03.5000000,200,70
";
const PLAIN: &str = "arrival_s,input_tokens,output_tokens,shared_prefix_tokens\n4,200,70,90\n0,300,40,\n0.5,100,10,0\n";
const MOONCAKE: &str = r#"{"timestamp": 1000, "input_length": 1100, "output_length": 40, "hash_ids": [0, 1, 2]}
{"timestamp": 1500, "input_length": 1600, "output_length": 10, "hash_ids": [0, 1, 3, 4]}

{"timestamp": 1500, "input_length": 600, "output_length": 10, "hash_ids": [0, -5]}
{"timestamp": 5000, "input_length": 700, "output_length": 0}
"#;
const BAILIAN: &str = r#"{"chat_id": 0, "parent_chat_id": -1, "timestamp": 0.0, "input_length": 40, "output_length": 9, "turn": 1, "hash_ids": [0, 1, 2]}
{"chat_id": 1, "parent_chat_id": -1, "timestamp": 10.5, "input_length": 32, "output_length": 9, "turn": 1, "hash_ids": [7, 1]}
{"chat_id": 2, "parent_chat_id": 0, "timestamp": 20.25, "input_length": 64, "output_length": 9, "turn": 2, "hash_ids": [0, 1, 3, 4]}
{"chat_id": 3, "parent_chat_id": 2, "timestamp": 30, "input_length": 16, "output_length": 9, "turn": 3, "hash_ids": [8]}
"#;
const WEKA: &str = r#"{"id": "a", "block_size": 64, "hash_id_scope": "local", "tool_tokens": 60, "system_tokens": 10,
 "requests": [
  {"t": 0.0, "type": "n", "in": 130, "out": 20, "hash_ids": [1, 2], "think_time": 0},
  {"t": 4.0, "type": "subagent", "requests": [{"t": 1.0, "in": 64, "out": 5, "hash_ids": [9]}]},
  {"t": 10.0, "type": "s", "in": 192, "out": 20, "hash_ids": [1, 2, 3], "think_time": 7.5}]}
"#;
const USAGE: &str = r#"{"id": "c1", "created": 1750000000, "choices": [{"text": "a"}], "usage": {"prompt_tokens": 1300, "completion_tokens": 40}}
{"id": "c2", "created": 1750000001, "usage": {"prompt_tokens": 2000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 1280}}}
{"id": "c3", "created": 1750000004, "usage": {"prompt_tokens": 700, "completion_tokens": 70, "prompt_tokens_details": null}}
"#;
const THREE: [(f64, u32, u32); 3] = [(0.0, 300, 40), (0.5, 100, 10), (4.0, 200, 70)];

fn parse(text: &str) -> Result<Trace> {
    Trace::parse(Path::new("t.csv"), text.to_owned())
}

fn parse_with(text: &str, change: impl FnOnce(&mut TraceSource)) -> Result<Trace> {
    let mut source = TraceSource::of("t.csv");
    change(&mut source);
    Trace::of_texts(&source, [Ok((Path::new("t.csv"), text.to_owned()))])
}

fn requests(trace: &Trace) -> Vec<(f64, u32, u32)> {
    let rows = trace.rows.iter();
    rows.map(|row| (row.time.0, row.input, row.output))
        .collect()
}

fn conversations(trace: &Trace) -> Vec<u32> {
    trace.rows.iter().map(|row| row.conversation).collect()
}

fn reused_tokens(trace: &Trace) -> f64 {
    (trace.moments.reused * trace.rows.len() as f64).round()
}

/// One JSON line for each time.
fn lines(time_name: &str, times: impl IntoIterator<Item = f64>) -> String {
    let line =
        |time| format!("{{\"{time_name}\": {time}, \"input_length\": 9, \"output_length\": 9}}\n");
    times.into_iter().map(line).collect()
}

fn sheet(time_name: &str, times: impl IntoIterator<Item = f64>) -> String {
    let rows = String::from_iter(times.into_iter().map(|time| format!("{time},9,9\n")));
    format!("{time_name},isl,osl\n{rows}")
}

fn steps(start: f64, step: f64) -> impl Iterator<Item = f64> {
    (0..20).map(move |index| start + step * f64::from(index))
}

#[test]
fn every_spelling_gives_the_same_requests() {
    let zoned = AZURE
        .replace(" 00:00:00.0000000", "T01:00:00+01:00")
        .replace(".5000000", ".5Z");
    let spelled = AZURE
        .replace("2024-03-09", "9 Mar 2024")
        .replace("2024-03-10", "10.03.2024");
    let as_json = |time: &str, input: &str, output: &str| {
        let line = |(t, i, o)| format!(r#"{{"{time}": {t}, "{input}": {i}, "{output}": "{o}"}}"#);
        THREE.map(line)
    };
    let as_csv = |header: &str| {
        header.to_owned() + &THREE.map(|(t, i, o)| format!("\n{t},{i},{o}")).concat()
    };
    let cases = [
        (AZURE.to_owned(), "azure"),
        (zoned, "azure"),
        (spelled, "azure"),
        (PLAIN.to_owned(), "plain"),
        (
            "Note;Arrival MS;ISL;OSL\nx;7000;300;40\nx;7500;100;10\nx;11000;200;70".into(),
            "plain",
        ),
        (
            as_csv("Timestamp,Request tokens,Response tokens"),
            "burstgpt",
        ),
        (
            as_csv("arrived_at,num_prefill_tokens,num_decode_tokens"),
            "vidur",
        ),
        (
            as_csv("created,usage.prompt_tokens,usage.completion_tokens"),
            "usage",
        ),
        (
            as_json("arrival_s", "input_tokens", "output_tokens").join("\r\n"),
            "plain",
        ),
        (
            format!(
                "[\n{}\n]\n",
                as_json("timestamp", "prompt_tokens", "completion_tokens").join(",\n")
            ),
            "usage",
        ),
    ];
    for (text, format) in cases {
        let trace = parse(&text).unwrap();
        assert_eq!(requests(&trace), THREE, "{text}");
        assert_eq!((trace.reading.format, trace.doubts().count()), (format, 0));
    }
    let azure = parse(AZURE).unwrap();
    assert_eq!(azure.recorded_rate(), Ok(PerSecond(0.5)));
    assert_eq!(azure.start, Some(Seconds(1_710_028_799.5)));
}

#[test]
fn traffic_has_the_trace_s_lengths() {
    let traffic = |text| Traffic::of_trace(parse(text).unwrap().into());
    let azure = traffic(AZURE);
    let longest = azure.longest_context();
    assert_eq!(
        (azure.input_tokens, azure.output_tokens, longest),
        (200, 40, 340)
    );
    assert!(!azure.shares_prefixes() && traffic(PLAIN).shares_prefixes());
}

#[test]
fn hashes_give_reuse_and_conversations() {
    let trace = parse(MOONCAKE).unwrap();
    assert_eq!(
        requests(&trace),
        [
            (0.0, 1100, 40),
            (0.5, 1600, 10),
            (0.5, 600, 10),
            (4.0, 700, 1)
        ]
    );
    assert_eq!(reused_tokens(&trace), 1024.0 + 512.0);
    assert_eq!(conversations(&trace), [0, 0, 1, 2]);
}

#[test]
fn bailian_has_seconds_small_blocks_and_parents() {
    let trace = parse(BAILIAN).unwrap();
    assert_eq!((trace.rate(), trace.block_tokens), (PerSecond(0.1), 16));
    // The second request's block 1 follows another start, so it is no hit.
    assert_eq!(reused_tokens(&trace), 32.0);
    assert_eq!(conversations(&trace), [0, 1, 0, 0]);
}

#[test]
fn a_weka_conversation_has_its_subagents_and_pauses() {
    let trace = parse(WEKA).unwrap();
    assert_eq!(
        requests(&trace),
        [(0.0, 130, 20), (5.0, 64, 5), (10.0, 192, 20)]
    );
    assert_eq!(
        (conversations(&trace), reused_tokens(&trace)),
        (vec![0, 1, 0], 128.0)
    );
    assert_eq!(trace.rows[2].think_time, Some(Seconds(7.5)));
}

#[test]
fn weka_files_share_only_their_tools_and_system_prompt() {
    let mut inputs = Inputs::default();
    for name in ["a.json", "b.json", "README.md"] {
        inputs.insert(Path::new("folder").join(name), WEKA.into());
    }
    let trace = Trace::read(&TraceSource::of("folder"), &inputs).unwrap();
    let times = Vec::from_iter(trace.arrivals().map(|time| time.0));
    assert_eq!(times, [0.0, 5.0, 5.0, 10.0, 10.0, 15.0]);
    assert_eq!(reused_tokens(&trace), 128.0 + 64.0 + 128.0);

    inputs.insert("folder/c.csv".into(), PLAIN.into());
    let message = Trace::read(&TraceSource::of("folder"), &inputs).unwrap_err();
    assert!(
        message
            .to_string()
            .contains("c.csv: is not in the format of")
    );
}

#[test]
fn a_usage_log_keeps_its_cached_share() {
    let trace = parse(USAGE).unwrap();
    assert_eq!(
        requests(&trace),
        [(0.0, 1300, 40), (1.0, 2000, 10), (4.0, 700, 70)]
    );
    assert_eq!(
        (reused_tokens(&trace), conversations(&trace)),
        (1280.0, vec![0, 0, 1])
    );

    let apart = |time, new, read| {
        format!(
            r#"{{"time": {time}, "usage": {{"input_tokens": {new}, "cache_read_input_tokens": {read}, "cache_creation_input_tokens": 640, "output_tokens": 5}}}}"#
        )
    };
    let trace = parse(&(apart(0, 3, 0) + &apart(2, 7, 640))).unwrap();
    assert_eq!(requests(&trace), [(0.0, 643, 5), (2.0, 1287, 5)]);
    assert_eq!(reused_tokens(&trace), 640.0);
}

#[test]
fn a_session_resends_its_last_prompt_unless_it_shrinks() {
    let trace = parse(
        "Timestamp,Session ID,Request tokens,Response tokens\n\
         0,a,128,9\n1,,500,9\n2,a,300,9\n3,,500,9\n4,a,100,0\n",
    )
    .unwrap();
    assert_eq!(
        (conversations(&trace), reused_tokens(&trace)),
        (vec![0, 1, 0, 2, 0], 128.0)
    );
}

#[test]
fn unix_times_give_their_own_unit() {
    for scale in [1.0, 1e3, 1e6, 1e9] {
        let times = || steps(1.75e9 * scale, 2.0 * scale);
        for text in [lines("timestamp", times()), sheet("time", times())] {
            let trace = parse(&text).unwrap();
            assert_eq!((trace.rate().0, trace.start), (0.5, Some(Seconds(1.75e9))));
            assert!(trace.reading.times.contains("Unix times"));
        }
    }
    let month_in_ms = lines("timestamp", (0..3000).map(|index| f64::from(index) * 9e5));
    assert_eq!(parse(&month_in_ms).unwrap().start, None);
}

#[test]
fn an_odd_rate_names_the_likely_unit() {
    let refusals = [
        (
            sheet("timestamp", steps(0.0, 1000.0)),
            "likely in milliseconds, which gives 1.00",
        ),
        (
            lines("timestamp", steps(0.0, 0.05)),
            "likely in seconds, which gives 20.0",
        ),
        (
            lines("timestamp", steps(0.0, 2e6)),
            "likely in microseconds",
        ),
    ];
    for (text, cause) in refusals {
        let message = parse(&text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        let confirmed = parse_with(&text, |source| source.time_unit = Some(TimeUnit::Seconds));
        assert_eq!(confirmed.unwrap().doubts().count(), 0);
    }
    let warnings = [
        (
            sheet("timestamp", steps(0.0, 100.0)),
            "--trace-time-unit ms",
        ),
        (lines("timestamp", steps(0.0, 10.5)), "--trace-time-unit s"),
        (
            sheet("arrival_ms", steps(1.75e9, 10.0)),
            "--trace-time-unit s",
        ),
    ];
    for (text, advice) in warnings {
        let doubts = String::from_iter(parse(&text).unwrap().doubts());
        assert!(doubts.contains(advice), "{doubts}");
    }
}

#[test]
fn the_count_of_hashes_checks_the_block_size() {
    let line = |time: u32, first: u32| {
        let hashes = Vec::from_iter((0..2).chain(first..first + 62));
        format!(
            r#"{{"timestamp": {time}, "input_length": 4096, "output_length": 9, "hash_ids": {hashes:?}}}"#
        )
    };
    let text = line(0, 100) + "\n" + &line(1000, 200);
    let trace = parse(&text).unwrap();
    assert_eq!((trace.block_tokens, reused_tokens(&trace)), (64, 128.0));
    assert!(String::from_iter(trace.doubts()).contains("blocks of 64"));

    let given = |block| parse_with(&text, |source| source.block_tokens = Some(block));
    assert_eq!(reused_tokens(&given(16).unwrap()), 32.0);
    let message = given(512).unwrap_err().to_string();
    assert!(
        message.contains("line 1: 64 hashes are too many"),
        "{message}"
    );

    let few = parse(&text.replace("4096", "65536")).unwrap();
    assert!(
        String::from_iter(few.doubts()).contains("cover 50% of the prompts, and blocks of 1024")
    );
}

#[test]
fn lengths_alone_have_no_rate() {
    let trace = parse("prompt_tokens,completion_tokens\n300,40\n100,10\n").unwrap();
    assert_eq!((trace.moments.input, trace.moments.output), (200.0, 25.0));
    let message = trace.recorded_rate().unwrap_err().to_string();
    assert!(message.contains("give --request-rate or --concurrency"));
}

#[test]
fn a_class_column_names_each_request_s_class() {
    let trace = parse("time,isl,osl,class\n0,9,9,chat\n1,9,9,\n2,9,9,chat\n").unwrap();
    assert_eq!(trace.classes, ["chat", "other"]);
    assert_eq!(
        Vec::from_iter(trace.rows.iter().map(|row| row.class)),
        [0, 1, 0]
    );
    assert!(parse(PLAIN).unwrap().classes.is_empty());
}

#[test]
fn a_class_column_of_other_things_is_left_unread() {
    let trace = parse("time,isl,osl,class\n0,9,9,a\n1,9,9,b\n2,9,9,=A1\n").unwrap();
    assert!(trace.classes.is_empty() && trace.rows.iter().all(|row| row.class == 0));
    let doubts = String::from_iter(trace.doubts());
    assert!(
        doubts.contains("at line 4 `=A1` cannot name a class"),
        "{doubts}"
    );
}

#[test]
fn json_behind_a_comment_is_refused_as_json() {
    let text = format!("// exported\n{}", MOONCAKE.trim_start());
    let message = Trace::parse(Path::new("t.jsonl"), text)
        .unwrap_err()
        .to_string();
    assert!(message.contains("line 1, column 1"), "{message}");
}

#[test]
fn gzip_is_inflated_up_to_the_limit() {
    let gzip = |text: &str| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(text.as_bytes()).unwrap();
        packed.finish().unwrap()
    };
    let (head, tail) = AZURE.split_at(60);
    let mut inputs = Inputs::default();
    inputs.insert("joined.gz".into(), [gzip(head), gzip(tail)].concat());
    inputs.insert("cut.gz".into(), gzip(AZURE)[..30].into());
    inputs.insert("bomb.gz".into(), gzip(&"0".repeat(2 << 20)));
    let read = |name| Trace::read(&TraceSource::of(name), &inputs);
    assert_eq!(requests(&read("joined.gz").unwrap()), THREE);
    assert!(
        read("cut.gz")
            .unwrap_err()
            .to_string()
            .contains("damaged gzip")
    );
    let message = inputs.text(Path::new("bomb.gz"), 1 << 20).unwrap_err();
    assert!(
        message
            .to_string()
            .contains("inflates to more than the limit of 1 MiB")
    );
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let stray = |time| {
        steps(1.75e9, 1.0)
            .take(3)
            .chain([time])
            .chain(steps(1.75e9, 2.0))
    };
    #[rustfmt::skip]
    let cases = [
        (AZURE.replace(",100,", ",-100,"), "line 3, column `contexttokens`: `-100` is not a whole number"),
        (AZURE.replace(",70", ","), "line 4, column `generatedtokens`: is blank"),
        (AZURE.replace(",70", ",20000000"), "more than the limit of 16777216"),
        (AZURE.replace("2024-03-10", "03/10/2024"), "line 3, column `timestamp`: `03/10/2024 00:00:00.0000000` is not a date"),
        (AZURE.replace("2024-03-10 00:00:00.0000000", "12"), "use dates or numbers throughout"),
        (AZURE.replace("2024-03-09", "1970-01-01"), "line 2: its `timestamp` is 19,791 days before"),
        (sheet("time", stray(0.0)), "line 5: its `time` is 20,255 days before"),
        (lines("timestamp", stray(1.75e12)), "line 4: its `timestamp` is"),
        (sheet("arrival_s", steps(1.75e12, 1e3)), "holds Unix times in milliseconds"),
        (PLAIN.replace("output_tokens", "answer"), "no `output_tokens` column; name it one of `output_tokens`, `osl`"),
        (MOONCAKE.replace("input_length", "size"), "`prompt_tokens`"),
        (PLAIN.replace("shared_prefix_tokens", "isl"), "has both `input_tokens` and `isl`"),
        (PLAIN.replace(",90", ",900"), "is longer than the prompt"),
        ("time,isl,osl\n1,2,3".to_owned(), "needs at least two requests"),
        ("time,isl,osl\n1,2,3\n1,2,3".to_owned(), "no usable rate"),
        (MOONCAKE.replace("700", "7.5"), "line 5, `input_length`: 7.5 is not a whole number"),
        (MOONCAKE.replace("\"timestamp\": 5000, ", ""), "line 5, `timestamp`: is blank"),
        (MOONCAKE.replace("\"timestamp\": 1000, ", ""), "line 2, `time`: is given here, but not"),
        (MOONCAKE.replace("[0, -5]", "7"), "line 4, `hash_ids`: is not a list"),
        (MOONCAKE[..120].to_owned(), "line 2"),
        (WEKA.replace("\"out\": 5", "\"out\": null"), "`out`: is blank"),
        ("[1, 2]".to_owned(), "line 1: is not a JSON object"),
        (String::new(), "is empty"),
    ];
    for (text, cause) in cases {
        let message = parse(&text).unwrap_err().to_string();
        assert!(
            message.starts_with("t.csv: ") && message.contains(cause),
            "{message}"
        );
    }
    let idle_unit = parse_with(AZURE, |source| source.time_unit = Some(TimeUnit::Hours));
    let idle_block = parse_with(AZURE, |source| source.block_tokens = Some(16));
    for idle in [idle_unit, idle_block] {
        assert!(
            idle.unwrap_err()
                .to_string()
                .contains("means nothing to it")
        );
    }
}

#[test]
fn failed_requests_of_a_usage_log_are_left_out_and_counted() {
    let failed = r#"{"created": 1749999999, "error": {"message": "overloaded"}}"#;
    let chunk = r#"{"created": 1750000009, "usage": null}"#;
    let trace = parse(&format!("{failed}\n{USAGE}{chunk}\n")).unwrap();
    assert_eq!(requests(&trace), requests(&parse(USAGE).unwrap()));
    assert!(trace.doubts().any(|doubt| doubt.ends_with("left out: 2")));
}

#[test]
fn rows_that_are_not_whole_requests_are_refused_unless_confirmed() {
    let sums = "start_time,input_tokens,output_tokens,num_model_requests\n0,900,90,9\n5,800,80,8\n";
    let sessions = r#"{"session_id": "0", "input_length": 2000, "output_length": 40}
{"session_id": "0", "delay": 1500, "input_length": 300, "output_length": 40}"#;
    for (text, cause) in [(sums, "sums many"), (sessions, "line 2: has `session_id`")] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        assert!(parse_with(text, |source| source.format = Some("plain".into())).is_ok());
    }
}

#[test]
fn json_with_the_names_of_a_csv_in_seconds_is_doubted() {
    let mooncake = lines("timestamp", (0..20).map(|index| f64::from(index) * 10.0));
    assert_eq!(parse(&mooncake).unwrap().doubts().count(), 0);
    let plain = parse(&mooncake.replace("_length", "_tokens")).unwrap();
    assert!(
        plain
            .doubts()
            .any(|doubt| doubt.contains("as seconds in a CSV"))
    );
}

#[test]
fn a_mutated_trace_is_refused_or_usable() {
    let seeds = [AZURE, PLAIN, MOONCAKE, BAILIAN, WEKA, USAGE];
    fuzz::text(&seeds, 3000, |text| match parse(text) {
        Ok(trace) => {
            let moments = trace.moments;
            let computed = moments.input - moments.reused;
            let figures = [trace.rate().0, moments.output, moments.context, computed];
            assert!(
                figures
                    .iter()
                    .all(|figure| figure.is_finite() && *figure > 0.0)
            );
            assert!(trace.variability.is_finite());
        }
        Err(error) => assert!(matches!(error, Error::BadInput(_))),
    });
}
