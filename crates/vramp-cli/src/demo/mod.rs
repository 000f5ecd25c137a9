//! `vramp demo`: diffuses heat over a plate four times the size of the budget, and checks every cell.

mod kernel;
mod plate;
mod reference;
mod report;
mod setup;
mod solver;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use vramp_plan::size::Size;
use vramp_runtime::HostMemory;

use self::plate::{SWEEPS, WIDTH, initial_heat};
use self::report::Report;
use self::setup::Setup;
use self::solver::Solver;
use crate::{output, sizes};

const EXAMPLES: &str = "\
The data is always four times the budget, so host memory must have room for that.

Examples:
  vramp demo                 a few seconds, on the GPU if there is one
  vramp demo --vram 2GiB     8 GiB of data in 2 GiB of VRAM
  vramp demo --cpu --json";

/// Compute on data four times the VRAM budget, and check the result
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The most VRAM to hold [default: 256MiB on a GPU, 32MiB on the CPU]
    #[arg(long, value_name = "SIZE", value_parser = sizes::budget, allow_hyphen_values = true)]
    vram: Option<Size>,
    /// Use the CPU back end even if there is a GPU
    #[arg(long)]
    cpu: bool,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

/// Runs the demo, and fails if any cell is wrong.
pub fn run(args: Args) -> Result<ExitCode> {
    let setup = Setup::choose(args.vram, args.cpu, HostMemory::read())?;
    if !args.json {
        output::print(&report::opening(&setup))?;
    }
    let report = compute(&setup, progress_bar()?)
        .map_err(|error| anyhow!("the demo stopped: {error}; `vramp doctor` may tell why"))?;
    if args.json {
        output::print_json(&report)?;
    } else {
        output::print(&report::closing(&report))?;
    }
    verdict(&report)
}

/// It draws on stderr, and only if that is a terminal.
fn progress_bar() -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg:15} [{bar:40}] {percent:>3}%")?.progress_chars("=> ");
    Ok(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
}

fn compute(setup: &Setup, bar: ProgressBar) -> vramp_runtime::Result<Report> {
    let (plate, start) = (setup.plate, Instant::now());
    let mut solver = Solver::new(setup.device.clone(), setup.config.clone(), plate)?;
    let mut tile = vec![0; plate.tile_bytes() as usize];
    bar.set_length((plate.tiles * (SWEEPS + 2)) as u64);

    bar.set_message("Filling");
    for index in 0..plate.tiles {
        for (bytes, cell) in tile.as_chunks_mut().0.iter_mut().zip(index * plate.tile_rows * WIDTH..) {
            *bytes = initial_heat(cell).to_ne_bytes();
        }
        solver.push(&tile)?;
        bar.inc(1);
    }

    let sweeps_start = Instant::now();
    for sweep in 1..=SWEEPS {
        bar.set_message(format!("Sweep {sweep} of {SWEEPS}"));
        solver.sweep(|| bar.inc(1))?;
    }
    solver.finish()?;
    let sweep_seconds = sweeps_start.elapsed().as_secs_f64();

    bar.set_message("Checking");
    let mut wrong_cells = 0;
    for index in 0..plate.tiles {
        solver.read(index, &mut tile)?;
        wrong_cells += reference::wrong_cells(&tile, index * plate.tile_rows, plate.rows());
        bar.inc(1);
    }
    Ok(Report {
        backend: setup.device.info().backend,
        backend_reason: setup.reason.clone(),
        device: setup.device.info().name.clone(),
        correct: wrong_cells == 0,
        cells: (plate.rows() * WIDTH) as u64,
        wrong_cells,
        sweeps: SWEEPS,
        data_bytes: plate.bytes(),
        seconds: start.elapsed().as_secs_f64(),
        sweep_seconds,
        stats: solver.stats(),
    })
}

fn verdict(report: &Report) -> Result<ExitCode> {
    ensure!(
        report.correct,
        "{} cells are wrong, so vramp or the hardware is at fault; report this with the output of `vramp doctor`",
        report.wrong_cells
    );
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_damaged_page_fails_the_check() {
        for (corrupt_fetch, correct) in [(None, true), (Some(1), false)] {
            let budget = Some(Size::Bytes(vramp_runtime::MIN_BUDGET));
            let mut setup = Setup::choose(budget, true, HostMemory::read()).unwrap();
            setup.config.corrupt_fetch = corrupt_fetch;
            let report = compute(&setup, ProgressBar::hidden()).unwrap();
            assert_eq!((report.correct, verdict(&report).is_ok()), (correct, correct));
            assert!(report.wrong_cells < report.cells / 100, "{} cells are wrong", report.wrong_cells);
        }
    }
}
