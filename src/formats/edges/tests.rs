//! Blocks are tiny here, so these cover the seams. The Python tests cover the kinds of file.

use std::fmt::Write;
use std::fs;

use fastrand::Rng;

use super::numbers::{Decimal, Flaw, leading_digits};
use super::*;
use crate::{ContextOptions, ErrorKind};

fn read_bytes(bytes: &[u8], options: &ReadOptions, threads: usize) -> Result<Csr> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let context = Context::new(ContextOptions { threads: Some(threads), ..Default::default() })?;
    Ok(read(&context, file.path(), options, &mut |_| ControlFlow::Continue(()))?.csr)
}

fn edges_of(csr: &Csr) -> Vec<[i32; 2]> {
    let (indptr, indices) = (csr.indptr().as_slice::<i64>(), csr.indices().as_slice::<i32>());
    let rows = indptr.unwrap().windows(2).enumerate().flat_map(|(row, span)| {
        let targets = &indices.unwrap()[span[0] as usize..span[1] as usize];
        targets.iter().map(move |&target| [row as i32, target])
    });
    rows.collect()
}

/// A file whose lines are each written in some other way, its edges, and its count of lines.
fn untidy_file(rng: &mut Rng, edge_count: usize) -> (String, Vec<[i32; 2]>, usize) {
    let separator = rng.choice([",", ";", "\t", " ", "|"]).unwrap();
    let line_end = rng.choice(["\n", "\r\n", "\r"]).unwrap();
    let mut text = format!("note{separator}to{separator}from{line_end}");
    let mut edges = Vec::new();
    for _ in 0..edge_count {
        let edge = [rng.i32(0..3000), rng.i32(0..3000)];
        let [source, target] = edge.map(|id| match rng.u8(..20) {
            0 => format!("{id}.0"),
            1 => format!("{:.6e}", f64::from(id)),
            2 => format!("\"{id}\""),
            3 => format!(" {id} "),
            _ => id.to_string(),
        });
        let note = match rng.u8(..20) {
            0 => format!("\"a{line_end}1{separator}2{separator}3{line_end}\"\"b\"\"\""),
            1 => "5\"".to_owned(),
            _ => "x".to_owned(),
        };
        let extra = rng.choice(["# a \"comment", "", "  "]).filter(|_| rng.u8(..10) == 0);
        extra.into_iter().for_each(|line| write!(text, "{line}{line_end}").unwrap());
        write!(text, "{note}{separator}{target}{separator}{source}{line_end}").unwrap();
        edges.push(edge);
    }
    edges.sort_unstable();
    let lines = text.matches(line_end).count();
    (text, edges, lines)
}

#[test]
fn untidy_files_give_their_edges_and_a_bad_line_its_number_wherever_the_seams_fall() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (count, threads) = (rng.usize(50..2000), rng.usize(1..4));
        let (mut text, edges, lines) = untidy_file(rng, count);
        let csr = read_bytes(text.trim_end().as_bytes(), &ReadOptions::default(), threads);
        assert_eq!(edges_of(&csr.unwrap()), edges, "seed {seed}");

        text = format!("{text}oops\n{text}");
        let error = read_bytes(text.as_bytes(), &ReadOptions::default(), threads).unwrap_err();
        assert!(error.to_string().contains(&format!(": line {}: ", lines + 1)), "{seed}: {error}");
    }
}

#[test]
fn a_line_or_a_quote_without_end_is_refused_before_it_fills_memory() {
    for tail in ["7".repeat(20_000), format!("\"{}", "3,4\n".repeat(5000))] {
        let text = format!("0,1\n1,2\n{tail}");
        let error = read_bytes(text.as_bytes(), &ReadOptions::default(), 2).unwrap_err();
        assert!(error.to_string().contains("line 3: it runs on"), "{error}");
    }
}

#[test]
fn damaged_files_never_panic() {
    let samples = [
        "Title\n\nsource,target,weight\n1,2,0.5\n\"3\",4.0,1e3\n5,6,7\n",
        "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 .5\n3 3 1\n",
        "% bip unweighted\n1 1 1\n2 1 1\n",
        "sep=;\n# from;to\nann;bob\nbob;cy\n",
    ];
    let (rng, mut accepted) = (&mut Rng::with_seed(0), 0);
    for _ in 0..3000 {
        let mut bytes = rng.choice(samples).unwrap().as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let start = rng.usize(..=bytes.len());
            let end = bytes.len().min(start + rng.choice([0, 1, 1, 30]).unwrap());
            bytes.splice(start..end, rng.choice(*b"\n\r\t ,;\"'#%/{.-e09a\0\xff"));
        }
        let options = ReadOptions {
            renumber: rng.bool(),
            header: rng.choice([None, None, Some(true), Some(false)]).unwrap(),
            weight_column: rng.choice([None, None, Some("2".to_owned())]).unwrap(),
            ..Default::default()
        };
        match read_bytes(&bytes, &options, 1) {
            Ok(_) => accepted += 1,
            Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "{error}"),
        }
    }
    assert!(accepted > 100);
}

#[test]
fn digits_are_read_by_the_word_as_they_would_be_one_by_one() {
    let rng = &mut Rng::with_seed(1);
    for length in 0..=16 {
        for next in (0..=255).filter(|byte: &u8| !byte.is_ascii_digit()) {
            let digits = String::from_iter((0..length).map(|_| rng.digit(10)));
            let text = [digits.as_bytes(), &[next], &[rng.u8(..); 16]].concat();
            assert_eq!(leading_digits(&text), digits.parse().ok().map(|value| (value, length)));
        }
    }
}

#[test]
fn whole_numbers_are_exact_or_refused() {
    let cases = [
        ("9223372036854775807", Ok(i64::MAX)),
        ("9223372036854775808", Err(Flaw::TooLarge)),
        ("1.230000000000000000e+02", Ok(123)),
        ("1200e-2", Ok(12)),
        ("-7,00", Ok(-7)),
        ("7.", Ok(7)),
        ("1.2e+07", Ok(12_000_000)),
        ("0e9999", Ok(0)),
        ("1e9999", Err(Flaw::TooLarge)),
        ("1e-9999", Err(Flaw::Fraction)),
        ("1.0000000000000000001", Err(Flaw::Fraction)),
        ("1.23457e+06", Err(Flaw::Rounded)),
        ("1.2E+11", Err(Flaw::Rounded)),
        ("9007199254740994.0", Err(Flaw::Rounded)),
        (".", Err(Flaw::NotANumber)),
        ("1e", Err(Flaw::NotANumber)),
        ("1,2,3", Err(Flaw::NotANumber)),
    ];
    for (text, expected) in cases {
        let number = Decimal::parse(text.as_bytes()).ok_or(Flaw::NotANumber);
        assert_eq!(number.and_then(Decimal::exact_whole), expected, "{text}");
    }
}
