//! The Markdown table.

use std::thread::available_parallelism;

use crate::input::Records;
use crate::routes::Route;
use crate::runner::Pair;

pub fn print_heading(rows: i64, runs: u16, server_version: &str) {
    let cores = available_parallelism().map_or(1, usize::from);
    println!("{rows} records, median of {runs}, {cores} cores, PostgreSQL {server_version}.\n");
    println!("| Route | k rows/s | Baseline | k rows/s | Ratio | CPU ns/record | Peak MiB |");
    println!("|---|--:|---|--:|--:|--:|--:|");
}

pub fn print_row(route: &Route, rows: i64, pairs: &[Pair]) {
    let median = |figure: fn(&Pair) -> f64| {
        let mut figures: Vec<_> = pairs.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
    };
    let records = route.records().last_id(rows) as f64;
    // These measure start-up and latency, for which a rate means nothing.
    let is_tiny = matches!(route.records(), Records::Ten | Records::Paced);
    let speed = |seconds: f64| match is_tiny {
        true => format!("{:.1} ms", seconds * 1e3),
        false => format!("{:.0}", records / seconds / 1e3),
    };
    let (ours, theirs) = (median(|it| it.subject.seconds), median(|it| it.baseline.seconds));
    let is_rowfeed = route.is_rowfeed();
    let cell =
        |is_shown, figure: f64| if is_shown { format!("{figure:.0}") } else { String::new() };
    let cells = [
        route.name.to_owned(),
        speed(ours),
        route.baseline_name.to_owned(),
        speed(theirs),
        format!("{:.2}×", theirs / ours),
        cell(is_rowfeed && !is_tiny, median(|it| it.subject.cpu_seconds) * 1e9 / records),
        cell(is_rowfeed, median(|it| it.subject.peak_mib)),
    ];
    println!("| {} |", cells.join(" | "));
}
