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

fn parse(text: &str) -> Result<Trace> {
    Trace::parse(Path::new("t.csv"), text.to_owned())
}

fn requests(text: &str) -> Vec<(f64, u32, u32)> {
    parse(text)
        .unwrap()
        .rows
        .iter()
        .map(|row| (row.time.0, row.input, row.output))
        .collect()
}

#[test]
fn csv_gives_times_from_the_first_request() {
    let zoned = AZURE
        .replace(" 00:00:00.0000000", "T01:00:00+01:00")
        .replace(".5000000", ".5Z");
    let in_ms = "Time (ignored);Arrival MS;ISL;OSL\nx;7000;300;40\nx;7500;100;10\nx;11000;200;70";
    let spelled = AZURE
        .replace("2024-03-09", "9 Mar 2024")
        .replace("2024-03-10", "10.03.2024");
    for text in [AZURE, PLAIN, &zoned, in_ms, &spelled] {
        assert_eq!(
            requests(text),
            [(0.0, 300, 40), (0.5, 100, 10), (4.0, 200, 70)]
        );
    }
    assert_eq!(parse(AZURE).unwrap().rate(), PerSecond(0.5));
}

#[test]
fn traffic_has_the_trace_s_lengths() {
    let traffic = |text| Traffic::of_trace(parse(text).unwrap().into());
    let azure = traffic(AZURE);
    assert_eq!(
        (
            azure.input_tokens,
            azure.output_tokens,
            azure.longest_context()
        ),
        (200, 40, 340)
    );
    assert!(!azure.shares_prefixes() && traffic(PLAIN).shares_prefixes());
}

#[test]
fn hashes_give_reuse_and_conversations() {
    assert_eq!(
        requests(MOONCAKE),
        [
            (0.0, 1100, 40),
            (0.5, 1600, 10),
            (0.5, 600, 10),
            (4.0, 700, 1)
        ]
    );
    let trace = parse(MOONCAKE).unwrap();
    assert_eq!(trace.moments.reused, (1024.0 + 512.0) / 4.0);
    assert_eq!(
        trace
            .rows
            .iter()
            .map(|row| row.conversation)
            .collect::<Vec<_>>(),
        [0, 0, 1, 2]
    );
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let cases = [
        (
            AZURE.replace(",100,", ",-100,"),
            "line 3, column `contexttokens`: `-100` is not a whole number",
        ),
        (
            AZURE.replace(",70", ","),
            "line 4, column `generatedtokens`: is blank",
        ),
        (
            AZURE.replace(",70", ",20000000"),
            "more than the limit of 16777216",
        ),
        (
            AZURE.replace("2024-03-10", "03/10/2024"),
            "line 3, column `timestamp`: `03/10/2024 00:00:00.0000000` is not a date",
        ),
        (
            AZURE.replace("2024-03-10 00:00:00.0000000", "12"),
            "use dates or numbers throughout",
        ),
        (
            PLAIN.replace("\n4,", "\n1700000000000,"),
            "name the column `arrival_ms`",
        ),
        (
            PLAIN.replace("arrival_s", "when"),
            "has no `arrival_s` column",
        ),
        (
            PLAIN.replace("shared_prefix_tokens", "isl"),
            "has both `input_tokens` and `isl`",
        ),
        (PLAIN.replace(",90", ",900"), "is longer than the prompt"),
        (
            "time,isl,osl\n1,2,3".to_owned(),
            "needs at least two requests",
        ),
        ("time,isl,osl\n1,2,3\n1,2,3".to_owned(), "no usable rate"),
        (
            MOONCAKE.replace("700", "7.5"),
            "line 5, `input_length`: 7.5 is not a whole number",
        ),
        (
            MOONCAKE.replace("\"timestamp\": 5000, ", ""),
            "line 5, column 41: missing field `timestamp`",
        ),
        (MOONCAKE[..120].to_owned(), "line 2"),
        (format!("[{MOONCAKE}]"), "is a JSON array"),
        (String::new(), "is empty"),
    ];
    for (text, cause) in cases {
        let message = parse(&text).unwrap_err().to_string();
        assert!(
            message.starts_with("t.csv: ") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_mutated_trace_is_refused_or_usable() {
    fuzz::text(&[AZURE, PLAIN, MOONCAKE], 3000, |text| match parse(text) {
        Ok(trace) => {
            let Moments {
                input,
                output,
                context,
                reused,
                ..
            } = trace.moments;
            let figures = [trace.rate().0, input, output, context, input - reused];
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
