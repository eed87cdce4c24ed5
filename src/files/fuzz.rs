//! Seeded mutation of sample files, for testing that a reader never panics.
//!
//! `INFERPLAN_FUZZ_CASES` lengthens every run, and `INFERPLAN_FUZZ_SEED` picks other mutations.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const VALUES: &str = "0 1 2 3 -1 -0 0.5 1e-320 1e308 1e999 nan inf 4096 65536 1048576 16777216 \
    2147483648 4294967295 4294967296 9223372036854775807 18446744073709551615 \
    99999999999999999999999 1,5 null true false \"\" \"x\" [] [0] [[]] {} é 💥";
const MARKS: &[u8] = b"\0\r\n\t \"',;:=.-*[]{}#\\\xff";

/// Gives `read` this many mutations of the samples. A panic fails the test and keeps the input.
pub fn bytes<S: AsRef<[u8]>>(samples: &[S], cases: u64, mut read: impl FnMut(&[u8])) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    let seed = setting("INFERPLAN_FUZZ_SEED").unwrap_or(0);
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    for case in 0..setting("INFERPLAN_FUZZ_CASES").unwrap_or(cases) {
        let mut input = pick(samples, &mut random).as_ref().to_vec();
        for _ in 0..random.random_range(1..=3) {
            let donor = pick(samples, &mut random).as_ref();
            mutate(&mut input, donor, &mut random);
        }
        if catch_unwind(AssertUnwindSafe(|| read(&input))).is_err() {
            let (_, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
            std::fs::write(&path, &input).unwrap();
            panic!("seed {seed}, case {case}: the input is in {path:?}");
        }
    }
}

/// As [`bytes`], for a reader of text.
pub fn text<S: AsRef<[u8]>>(samples: &[S], cases: u64, mut read: impl FnMut(&str)) {
    bytes(samples, cases, |input| {
        read(&String::from_utf8_lossy(input));
    });
}

/// Most changes keep the syntax whole, so that they reach the code behind the parser.
fn mutate(input: &mut Vec<u8>, donor: &[u8], random: &mut ChaCha8Rng) {
    let in_number = |byte: u8| byte.is_ascii_digit() || byte == b'.';
    let in_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_.".contains(&byte);
    let in_line = |byte: u8| byte != b'\n';
    let values: Vec<&str> = VALUES.split(' ').collect();
    let value = pick(&values, random).as_bytes();
    let at = random.random_range(0..=input.len());
    let one_byte = at..input.len().min(at + 1);
    let (range, replacement) = match random.random_range(0..16) {
        0..=5 => (run(input, in_number, random), value.to_vec()),
        6 => (run(input, in_word, random), value.to_vec()),
        7 | 8 => {
            let word = &donor[run(donor, in_word, random)];
            (run(input, in_word, random), word.to_vec())
        }
        9 | 10 => (run(input, in_line, random), Vec::new()),
        11 => {
            let start = run(input, in_line, random).start;
            let line = &donor[run(donor, in_line, random)];
            (start..start, [line, b"\n"].concat())
        }
        12 => (one_byte, vec![random.random()]),
        13 => (one_byte, Vec::new()),
        14 => {
            let count = *pick(&[1, 1, 2, 300], random);
            (at..at, vec![*pick(MARKS, random); count])
        }
        _ => (at..input.len(), Vec::new()),
    };
    input.splice(range, replacement);
}

/// A random stretch of bytes that all `belong`; empty if there is none past a random place.
fn run(input: &[u8], belong: impl Fn(u8) -> bool, random: &mut ChaCha8Rng) -> Range<usize> {
    let from = random.random_range(0..=input.len());
    let length = |bytes: &mut dyn Iterator<Item = &u8>, wanted| {
        bytes.take_while(|byte| belong(**byte) == wanted).count()
    };
    let inside = from + length(&mut input[from..].iter(), false);
    let before = length(&mut input[..inside].iter().rev(), true);
    inside - before..inside + length(&mut input[inside..].iter(), true)
}

fn pick<'a, T>(all: &'a [T], random: &mut ChaCha8Rng) -> &'a T {
    &all[random.random_range(0..all.len())]
}

#[test]
fn mutations_are_seeded_and_mostly_differ_from_the_sample() {
    let sample = "width = 128\nname = \"a\"\n";
    let inputs = || {
        let mut seen = Vec::new();
        text(&[sample, ""], 200, |input| seen.push(input.to_owned()));
        seen
    };
    let first = inputs();
    assert_eq!(first, inputs());
    assert!(first.iter().filter(|input| *input == sample).count() < first.len() / 10);
}
