//! What an audited decision costs, through a real Envoy and beside the peers. `scripts/bench` runs it.

mod allow_all;
mod callers;
mod case;
mod chart;
#[path = "../../src/serve/coalescing.rs"]
mod coalescing;
mod database;
mod distance;
#[path = "../../tests/integration/support/issuer/mod.rs"]
#[allow(dead_code, clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "the tests' own")]
mod issuer;
mod load;
#[path = "../../tests/integration/support/local/mod.rs"]
#[allow(dead_code, reason = "shared with the tests")]
mod local;
mod measure;
mod proxy;
mod report;
mod services;
mod stage;
mod usage;

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

use case::{Case, Installation};
use load::Load;
use report::Results;
use stage::Stage;

/// Measures Tollbook and its peers through a real Envoy, in interleaved rounds
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Args {
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// The length of each run. Many short ones even out a machine whose speed drifts
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=600))]
    seconds: u32,
    /// Requests a second in the open-loop runs
    #[arg(long, default_value_t = 2_000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rate: u32,
    /// Measure only these cases
    #[arg(long, value_delimiter = ',', value_name = "CASES")]
    only: Vec<Case>,
    /// Leave these cases out
    #[arg(long, value_delimiter = ',', value_name = "CASES")]
    skip: Vec<Case>,
    /// Also measure this build of tollbook, on its own schema, in the same rounds
    #[arg(long, value_name = "BINARY")]
    baseline: Option<PathBuf>,
    /// Write the throughput chart to this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Be the allow-all server, which is measured as a process of its own
    #[arg(long, hide = true)]
    allow_all: Option<SocketAddr>,
    /// The gate whose answer the allow-all server repeats
    #[arg(long, hide = true)]
    repeat: Option<SocketAddr>,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(address) = args.allow_all {
        return allow_all::serve(address, args.repeat).await;
    }
    let cases: Vec<Case> = Case::all()
        .filter(|case| (args.only.is_empty() || args.only.contains(case)) && !args.skip.contains(case))
        .filter(|case| args.baseline.is_some() || case.installation() != Some(Installation::Baseline))
        .collect();
    let stage = Stage::set_up(&cases, args.baseline.as_deref()).await?;

    eprintln!("warming up");
    for &case in &cases {
        measure::warm_up(&stage, case).await.with_context(|| format!("cannot warm up: {}", case.label()))?;
    }
    let mut results = Results::default();
    for round in 0..args.rounds {
        eprintln!("round {} of {}", round + 1, args.rounds);
        for load in [Load::Saturating, Load::Serial, Load::OpenLoop { rate: args.rate }] {
            // Each round starts with another case, so that none always follows the same one.
            for &case in cases.iter().cycle().skip(round as usize).take(cases.len()) {
                if case.is_measured_under(load) {
                    let sample = measure::run(&stage, case, load, args.seconds).await;
                    results.add(
                        load,
                        case,
                        sample.with_context(|| format!("the run is void: {}, {load}", case.label()))?,
                    );
                }
            }
        }
    }

    println!(
        "{}\nMedians of {} runs of {} s. A ratio is the median of each round's.",
        stage.describe()?,
        args.rounds,
        args.seconds
    );
    println!("\n{}\n{}", results.table(), results.ratios(args.rate));
    println!("Every one of {} admitted requests had its audit row.", results.audited_requests());
    println!("An audit row takes {} bytes with its indexes.", stage.bytes_per_audit_row().await?);
    if let Some(file) = args.chart {
        fs::write(&file, chart::svg(&results)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}
