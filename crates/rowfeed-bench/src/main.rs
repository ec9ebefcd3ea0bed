//! Measures rowfeed beside each baseline and prints a Markdown table.
//!
//! Absolute rates move from run to run, so a route and its baseline take turns on the same server,
//! and the figure to trust is their ratio. A load counts only if it leaves the right rows.

mod input;
mod kafka;
mod listener;
mod measure;
mod replication;
mod report;
mod routes;
mod runner;
mod sender;
mod watch;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, value_parser};

use runner::Runner;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Measures rowfeed beside each baseline, on generated data and a PostgreSQL of its own.
#[derive(Parser)]
struct Arguments {
    /// Run only the routes whose names contain one of these, in any case. "4 GB" runs only when named
    filters: Vec<String>,
    /// Records in each load
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(i64).range(1000..))]
    rows: i64,
    /// Runs to take the median of
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    runs: u16,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    rowfeed: Option<PathBuf>,
}

fn main() -> ExitCode {
    let outcome = measure::act_as_meter().unwrap_or_else(|| run(Arguments::parse()));
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(arguments: Arguments) -> Result<()> {
    let mut routes = routes::all();
    let filters = &arguments.filters;
    if let Some(stray) = filters.iter().find(|it| !routes.iter().any(|route| route.matches(it))) {
        let names = Vec::from_iter(routes.iter().map(|route| route.name)).join("\n  ");
        return Err(format!("no route matches {stray:?}; there are:\n  {names}").into());
    }
    routes.retain(|route| match filters.is_empty() {
        true => !route.is_huge(),
        false => filters.iter().any(|filter| route.matches(filter)),
    });
    let rowfeed = match arguments.rowfeed {
        Some(path) => std::path::absolute(path)?,
        None => env::current_exe()?.with_file_name("rowfeed"),
    };
    let runner = Runner::new(rowfeed, arguments.rows)?;
    report::print_heading(arguments.rows, arguments.runs, &runner.server_version());

    let mut failures = 0;
    for route in &routes {
        let runs = if route.is_huge() { 1 } else { arguments.runs };
        match (0..runs).map(|_| runner.compare(route)).collect::<Result<Vec<_>>>() {
            Ok(pairs) => report::print_row(route, arguments.rows, &pairs),
            Err(error) => {
                eprintln!("{} failed: {error}", route.name);
                failures += 1;
            }
        }
    }
    if failures == 0 { Ok(()) } else { Err(format!("{failures} routes failed").into()) }
}
