//! CSV, Parquet and the pack: sound, malformed and mutated.

use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::*;
use crate::files::fuzz;
use crate::tables::table::Level;
use crate::units::Seconds;

const POINTS: [(u32, f64); 3] = [(1, 0.012), (64, 0.02), (8192, 0.4)];

/// The same table as `gemm_table("h200", points)`.
fn parquet_table(points: &[(u32, f64)]) -> Vec<u8> {
    let schema = "message table {
        required binary framework (UTF8); required binary version (UTF8); required binary Device (UTF8);
        required binary op_name (UTF8); optional binary gemm_dtype (UTF8);
        required int64 m; optional int64 n; required double k; optional double latency;
    }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    for &(tokens, ms) in points {
        let mut group = file.next_row_group().unwrap();
        for place in 0..9 {
            let mut column = group.next_column().unwrap().unwrap();
            let defined = Some(&[1][..]);
            let written = match place {
                0..5 => {
                    let word = ["SGLang", "9.9", "h200", "gemm", "bfloat16"][place];
                    let column = column.typed::<ByteArrayType>();
                    column.write_batch(&[ByteArray::from(word)], defined, None)
                }
                5 | 6 => {
                    let whole = [[tokens.into(), 4096][place - 5]];
                    (column.typed::<Int64Type>()).write_batch(&whole, defined, None)
                }
                _ => {
                    let figure = [[4096.0, ms][place - 7]];
                    (column.typed::<DoubleType>()).write_batch(&figure, defined, None)
                }
            };
            written.unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

fn import_file(bytes: &[u8]) -> Result<Import> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Importer::default().read(&[file.path().to_owned()], &Default::default(), None)
}

fn packed(import: Result<Import>) -> Vec<u8> {
    import.unwrap().pack.to_bytes().unwrap()
}

fn refusal(import: Result<Import>) -> String {
    match import {
        Err(Error::BadInput(message)) => message,
        other => panic!("not refused as bad input: {:?}", other.map(drop)),
    }
}

/// The header and a few rows of each founding table, and a GEMM table.
fn samples() -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/tables/founding");
    let paths = BTreeSet::from_iter(folder.read_dir().unwrap().map(|one| one.unwrap().path()));
    let head = |path| {
        let text = std::fs::read_to_string(path).unwrap();
        text.split_inclusive('\n').take(8).collect()
    };
    let heads = paths.into_iter().map(head);
    heads.chain([gemm_table("h200", &POINTS)]).collect()
}

/// Whatever was accepted must give finite times, on and off its grid.
fn exercise(import: Result<Import>) {
    let Ok(Import { pack, .. }) = import else {
        return;
    };
    let tables = Tables {
        as_given: false,
        built_in: Pack::default(),
        users: pack,
        warnings: Vec::new(),
        rules: Rules::get().unwrap(),
    };
    let sizes =
        [(1.0, 1.0), (3.0, 700.0), (1e6, 1e6)].map(|(count, length)| Size { count, length });
    for table in &tables.users.tables {
        let site = Site {
            gpu: table.sheet.unwrap_or(Gpu::named("h100").unwrap()),
            engine: &table.label.engine,
            engine_version: None,
        };
        let shape = table.body().unwrap().entries[0].shape;
        for shape in [shape, shape.map(|figure| figure.saturating_mul(3))] {
            let kernel = Kernel::new(table.label.kind, &shape);
            for latency in tables.lookup(site, &kernel, &sizes).unwrap().latencies {
                assert!(latency.total().0.is_finite() && latency.total() > Seconds::ZERO);
            }
        }
    }
    tables.score(&Vec::from_iter(&tables.users.tables)).unwrap();
}

#[test]
fn rounding_stays_within_half_a_percent() {
    for step in 0..100_000 {
        let time = Seconds(1e-7 * 1.000_27_f64.powi(step));
        assert!((Level::of(time).time() / time - 1.0).abs() < 0.005);
    }
}

#[test]
fn every_format_and_row_order_gives_the_same_pack() {
    let pack = packed(import(gemm_table("h200", &POINTS)));
    let [first, second, third] = POINTS;
    let spreadsheet = gemm_table("NVIDIA H200", &POINTS)
        .to_uppercase()
        .replace(',', ";")
        .replace("0.", "0,");
    assert_eq!(
        packed(import(gemm_table("h200", &[third, first, second]))),
        pack
    );
    assert_eq!(packed(import(spreadsheet)), pack);
    assert_eq!(packed(import_file(&parquet_table(&POINTS))), pack);
    assert_eq!(packed(import(&pack)), pack);
}

#[test]
fn a_malformed_table_is_refused_with_its_line_and_column() {
    let sound = gemm_table("h200", &POINTS);
    let cases = [
        (
            ",0.02",
            ",fast",
            "mine.csv: line 3, column `latency`: `fast` is not a number",
        ),
        (
            ",0.02",
            ",-0.02",
            "`latency`: is -0.02; a time must be above 0",
        ),
        (",0.02", ",0", "line 3, column `latency`: is 0.0;"),
        (",0.02", ",nan", "line 3, column `latency`"),
        (",0.02", ",", "line 3, column `latency`: is blank"),
        (",64,", ",0,", "line 3, column `m`: is 0"),
        (
            ",64,",
            ",6.5,",
            "line 3, column `m`: `6.5` is not a whole number",
        ),
        (
            "bfloat16,64",
            "bfloat61,64",
            "line 3, column `gemm_dtype`: unknown",
        ),
        (",k,", ",kay,", "column `k`: the table has no such column"),
        ("op_name", "op", "has no `op_name` column"),
    ];
    for (right, wrong, expected) in cases {
        let message = refusal(import(sound.replace(right, wrong)));
        assert!(message.contains(expected), "{message}");
    }
    assert!(refusal(import(GEMM_HEADER)).contains("no rows"));
    assert!(
        refusal(import_file(sound.replace(",gemm,", ",gem,").as_bytes())).contains("op_name `gem`")
    );
    assert!(
        refusal(import_file(&parquet_table(&[(1, 0.1), (2, -1.0)])))
            .contains("row 2, column `latency`")
    );
}

#[test]
fn a_newer_cut_or_changed_pack_is_refused() {
    let pack = packed(import(gemm_table("h200", &POINTS)));
    let changed = |place: usize, change: u8| {
        let mut bytes = pack.clone();
        bytes[place] ^= change;
        refusal(import(bytes))
    };
    assert!(changed(pack::MAGIC.len(), 3).contains("format 2, which is newer"));
    assert!(changed(pack.len() - 6, 1).contains("mine.csv: the pack is damaged"));
    for length in pack::MAGIC.len()..pack.len() {
        assert!(refusal(import(&pack[..length])).contains("damaged"));
    }
}

#[test]
fn mutated_csv_never_panics() {
    fuzz::bytes(&samples(), 400, |bytes| exercise(import(bytes)));
}

#[test]
fn mutated_parquet_never_panics() {
    fuzz::bytes(&[parquet_table(&POINTS)], 400, |bytes| {
        exercise(import(bytes))
    });
}

#[test]
fn mutated_packs_never_panic() {
    let packs: Vec<_> = samples()
        .into_iter()
        .map(|sample| packed(import(sample)))
        .collect();
    fuzz::bytes(&packs, 400, |bytes| exercise(import(bytes)));
}

/// Checksums stop nearly every mutation of a whole pack, so this one mutates behind them.
#[test]
fn mutated_bodies_never_panic() {
    for pack in samples().into_iter().map(|sample| packed(import(sample))) {
        let first = || Pack::from_bytes(&pack).unwrap().tables.swap_remove(0);
        let body = zstd::decode_all(&first().packed[..]).unwrap();
        fuzz::bytes(&[body], 150, |bytes| {
            let packed = zstd::bulk::compress(bytes, 1).unwrap().into();
            let table = Table {
                packed,
                unpacked_bytes: bytes.len(),
                body: Default::default(),
                ..first()
            };
            let accepted = table.body().map(drop).map(|()| Pack {
                tables: vec![table],
                ..Pack::default()
            });
            exercise(accepted.map(|pack| Import {
                as_given: false,
                pack,
                warnings: Vec::new(),
            }));
        });
    }
}
