use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::error::Result;

fn latencies(text: &str) -> Result<Vec<(String, Option<f64>)>> {
    let sheet = Sheet::parse(Path::new("t.csv"), text, &["op_name", "latency"])?;
    let (name, latency) = (sheet.require("op_name")?, sheet.require("latency")?);
    let mut rows = Vec::new();
    sheet.for_each(|row| {
        rows.push((row.text(name).to_owned(), row.number(latency)?));
        Ok(())
    })?;
    Ok(rows)
}

fn refusal(text: &str) -> String {
    latencies(text).unwrap_err().to_string()
}

#[test]
fn sheets_read_the_same_however_they_were_saved() {
    let expected = vec![
        ("a".to_owned(), Some(0.5)),
        ("b".to_owned(), Some(1.234)),
        ("c".to_owned(), None),
    ];
    for text in [
        "op_name,latency\na,0.5\nb,1.234\nc,\n",
        "op_name,latency\r\na,0.5\r\nb,1.234\r\nc",
        "op_name,latency\ra,0.5\rb,1.234\rc,N/A\r",
        "sep=;\nop_name;latency\na;0,5\nb;1,234\nc;\n",
        "Op Name\tLATENCY\na\t5,0E-01\nb\t1,234\nc\t\n",
        "op_name,latency\na,\"0,5\"\nb,\"1,234\"\nc,\n",
        "Latency\n\n,,\n latency , note, op_name,\n 0.5 ,x, \"a\"\n,,\n\n1.234,,b,,\n,,c\n",
        "op_name,latency\na,0.5\n# second run, a day later, same node\nop_name,latency\nb,1.234\nc,\n",
    ] {
        assert_eq!(latencies(text).unwrap(), expected, "{text:?}");
    }
}

#[test]
fn faults_in_a_sheet_name_the_place_and_cause() {
    for (text, expected) in [
        (
            "title\r\nop_name,latency\r\n\r\na,1\r\n\r\nb,x\r\n",
            "t.csv: line 6, column `latency`: `x` is not a number",
        ),
        (
            "op_name;latency\na;1,234\n",
            "line 2, column `latency`: `1,234` is ambiguous",
        ),
        ("op_name;latency\na;0,5\nb;1.234\n", "`1.234` is ambiguous"),
        (
            "op_name,latency\na,0,5\n",
            "line 2: has 3 cells, but the header has 2",
        ),
        ("op_name,latency\na,inf\n", "not a finite number"),
        ("op_name,latency,Latency\n", "two `latency` columns"),
        ("op_name,time\n", "no `latency` column"),
        ("a,0.5\n", "has no header"),
        (" \n", "is empty"),
    ] {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

#[test]
fn too_many_rows_are_refused_before_any_is_read() {
    let text = format!("latency\n{}", "\n".repeat(crate::limits::ROWS + 2));
    assert!(refusal(&text).contains("more rows than the limit"));
}

#[test]
fn counts_are_whole_and_never_guessed() {
    let count = |cell: &str| {
        let sheet = Sheet::parse(Path::new("t"), format!("n;m\n{cell};0"), &["n", "m"])?;
        let mut count = None;
        sheet.for_each(|row| row.whole(sheet.require("n")?).map(|read| count = read))?;
        Result::Ok(count)
    };
    assert_eq!(count("4096.0"), Ok(Some(4096)));
    assert_eq!(count("4 096"), Ok(Some(4096)));
    assert_eq!(count(""), Ok(None));
    for cell in ["1.000", "1,000", "1.5", "-1", "5e9"] {
        assert!(count(cell).is_err(), "{cell}");
    }
}

#[test]
fn numbers_take_any_unambiguous_spelling() {
    for (text, expected) in [
        ("0,125", 0.125),
        ("12,5", 12.5),
        ("1234,567", 1234.567),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1,234,567", 1_234_567.0),
        ("1\u{a0}234,5", 1234.5),
        ("1'234", 1234.0),
        ("−2", -2.0),
    ] {
        assert_eq!(parse_number(text), Ok(expected), "{text}");
    }
    for text in [
        "1,234", "1,2,3", "1 2", "0.5.1", "nan", "1e999", "", ",", "--1",
    ] {
        assert!(parse_number(text).is_err(), "{text}");
    }
}

#[test]
fn text_follows_its_byte_order_mark() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text");
    for bytes in [&b"\xef\xbb\xbfhi"[..], b"\xff\xfeh\0i\0", b"\xfe\xff\0h\0i"] {
        write_atomically(&path, bytes).unwrap();
        assert_eq!(read_text(&path, 6).unwrap(), "hi");
    }
    assert!(read_text(&path, 5).is_err());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn toml_faults_are_placed_and_newer_formats_refused() {
    let refusal = |text: &str| {
        let parsed = parse_toml::<toml::Table>(Path::new("s.toml"), text, 1);
        parsed.unwrap_err().to_string()
    };
    assert!(refusal("a = 1\nb = ?").starts_with("s.toml: line 2, column 5"));
    assert!(refusal("format = 2").contains("newer"));
    assert!(refusal(&format!("a = {}", "[".repeat(100_000))).len() < 300);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_sheet_gives_finite_numbers_or_names_the_file(body in "[-0-9a,;.\"\t\r\n é#]{0,60}") {
        match latencies(&format!("op_name,latency{body}")) {
            Ok(rows) => prop_assert!(rows.iter().flat_map(|row| row.1).all(f64::is_finite)),
            Err(error) => prop_assert!(error.to_string().starts_with("t.csv: ")),
        }
    }

    #[test]
    fn a_decimal_comma_never_changes_a_value(number in -1e7..1e7f64, places in 0..7usize) {
        let text = format!("{number:.places$}");
        match parse_number(&text.replace('.', ",")) {
            Ok(read) => prop_assert_eq!(read, text.parse::<f64>().unwrap()),
            Err(error) => prop_assert!(places == 3 && error.to_string().contains("ambiguous")),
        }
    }
}
