//! The benchmark reports a load that leaves the right rows, and no other.
#![cfg(test)]

use std::process::{Command, Output};

use rowfeed_testkit::program;

fn bench(arguments: &[&str]) -> Output {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_rowfeed-bench"));
    bench.args(["--rows", "1000", "--runs", "2"]).args(arguments).output().unwrap()
}

#[test]
fn the_csv_and_the_binary_copy_hold_the_same_rows() {
    let output = bench(&["psql"]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("| binary COPY |"));
}

#[test]
fn a_loader_that_only_claims_success_gets_no_figure() {
    let idler = program("true", "coreutils");
    for route in ["upsert", "CSV → SQLite", "first copy"] {
        let output = bench(&[route, "--rowfeed", idler.to_str().unwrap()]);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && complaint.contains("beside 1000|"), "{complaint}");
        assert!(!String::from_utf8_lossy(&output.stdout).contains('×'));
    }
}
