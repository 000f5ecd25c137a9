//! What the demo tells its user, in words and as JSON.

use serde::Serialize;
use vramp_plan::size::Bytes;
use vramp_runtime::Stats;

use super::plate::{SWEEPS, WIDTH};
use super::setup::Setup;
use crate::output::row;

/// A finished run. The names are those of `--json`.
#[derive(Serialize)]
pub struct Report {
    pub backend: &'static str,
    pub backend_reason: String,
    pub device: String,
    pub correct: bool,
    pub cells: u64,
    pub wrong_cells: u64,
    pub sweeps: usize,
    pub data_bytes: u64,
    /// The whole run, with filling the plate and checking it.
    pub seconds: f64,
    pub sweep_seconds: f64,
    #[serde(flatten)]
    pub stats: Stats,
}

/// What is about to run.
pub fn opening(setup: &Setup) -> String {
    let Setup { device, reason, config, plate } = setup;
    let (data, times) = (Bytes(plate.bytes()), plate.bytes() as f64 / config.vram as f64);
    let device = match device.info().backend {
        "cpu" => row("Back end", "cpu: host memory plays the part of VRAM"),
        backend => row("Back end", format_args!("{backend}: {}", device.info().name)),
    };
    [
        format!("Heat diffusion on {WIDTH} x {} cells, {SWEEPS} sweeps\n\n", plate.rows()),
        device,
        row("Why", reason),
        row("VRAM budget", Bytes(config.vram)),
        row("Data", format_args!("{data} in {} tiles, {times:.1} times the budget", plate.tiles)),
    ]
    .concat()
}

/// How it went.
pub fn closing(report: &Report) -> String {
    let Report { cells, wrong_cells, seconds, sweep_seconds, stats, .. } = report;
    let (held, host) = (Bytes(stats.peak_held_bytes), Bytes(stats.peak_host_bytes));
    let verdict = match wrong_cells {
        0 => format!("correct: all {cells} cells match an independent result"),
        _ => format!("WRONG: {wrong_cells} of {cells} cells differ from an independent result"),
    };
    [
        row("Peak held", format_args!("{held} of VRAM, {host} of host memory")),
        row("Paged", format_args!("{} in, {} out", Bytes(stats.bytes_in), Bytes(stats.bytes_out))),
        row(
            "Time",
            format_args!("{sweep_seconds:.2} s for the sweeps, {seconds:.2} s with filling and checking"),
        ),
        row("Result", verdict),
    ]
    .concat()
}
