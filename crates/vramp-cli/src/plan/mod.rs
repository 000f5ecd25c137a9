//! `vramp plan`: gives buffers with known lifetimes their offsets in one block.

mod buffers;
mod figures;
mod solve;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use vramp_plan::offsets::csv;
use vramp_plan::size::Size;

use self::buffers::Memory;
use self::figures::{Figures, Verdict};
use self::solve::Clock;
use crate::input::{self, whole};
use crate::message::say;
use crate::output;
use crate::symbols::SymbolArgs;

const EXAMPLES: &str = "\
A CSV file has the columns id, lower, upper and size. A buffer is live from lower up to, but not at, upper.

Exit status: 0 with a plan, 3 if none can fit the capacity, 4 if none that fits was found in time.

Examples:
  vramp plan buffers.csv -o plan.csv
  vramp plan buffers.csv --capacity 1MiB --alignment 64 --time-limit 60
  vramp plan dycore.sdfgz --symbol N=512 --symbol K=80 -o plan.csv
  vramp plan job.pickle --json";

/// Pack buffers with known lifetimes into the smallest block; needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A CSV file of lifetimes, an SDFG or a trace, gzipped or not; - reads standard input
    file: PathBuf,
    /// Find a plan that fits in this size, as in 1048576 or 16GiB [default: the smallest in reach]
    #[arg(long, value_name = "SIZE", value_parser = bytes, allow_hyphen_values = true)]
    capacity: Option<u64>,
    /// Make every offset a multiple of this [default: 1 for a CSV file, else 256]
    #[arg(long, value_name = "SIZE", value_parser = alignment, allow_hyphen_values = true)]
    alignment: Option<u64>,
    /// Stop searching in time to end by then; reading and a first plan always finish
    #[arg(long, value_name = "SECONDS", default_value = "9", value_parser = seconds, allow_negative_numbers = true)]
    time_limit: Duration,
    #[command(flatten)]
    symbols: SymbolArgs,
    /// Which of an SDFG's arrays to plan [default: gpu, if it has any there]
    #[arg(long, value_name = "KIND")]
    memory: Option<Memory>,
    /// The device whose trace to plan [default: the one with the most events]
    #[arg(long, value_name = "N", value_parser = whole::<u32>, allow_negative_numbers = true)]
    device: Option<u32>,
    /// Write the plan in MiniMalloc's CSV form; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the figures and the offsets as JSON
    #[arg(long)]
    json: bool,
}

/// Plans the file, and prints and writes what that found.
pub fn run(args: Args) -> Result<ExitCode> {
    let (clock, name) = (Clock { start: Instant::now(), limit: args.time_limit }, input::name(&args.file));
    let fills_stdout = args.output.as_deref().is_some_and(output::is_stdout);
    ensure!(!(fills_stdout && args.json), "--json and -o both want standard output; give -o a file");
    args.output.iter().try_for_each(|to| output::spare_input(&args.file, to))?;

    let (table, origin) = buffers::read(&args).with_context(|| name.clone())?;
    let csv::Table { problem, offsets: fixed, notices } = table;
    notices.iter().for_each(|notice| say(format_args!("{name}: {notice}")));
    let plan = match fixed {
        Some(offsets) => solve::keep(&problem, offsets).with_context(|| name.clone())?,
        None => solve::search(&problem, args.capacity, clock)?,
    };
    let figures = Figures::count(&problem, &plan, args.capacity);
    let written = match &args.output {
        Some(path) if figures.verdict == Verdict::Fits => {
            output::write_file(path, csv::write(&problem, &plan.offsets).as_bytes())
        }
        _ => Ok(()),
    };
    // The search's result is not lost to a file that cannot be written.
    if args.json {
        output::print_json(&figures)?;
    } else if !fills_stdout {
        output::print(&figures.text(&format!("{name} ({origin})")))?;
    }
    written?;
    if let Some(failure) = figures.failure(args.time_limit) {
        let unwritten = args.output.map(|path| format!("; nothing is written to {}", path.display()));
        say(format_args!("{name}: {failure}{}", unwritten.unwrap_or_default()));
    }
    Ok(figures.verdict.status())
}

fn bytes(text: &str) -> Result<u64> {
    let is_bare_fraction = text.contains('.') && !text.contains(char::is_alphabetic);
    match text.parse()? {
        Size::Bytes(bytes) if !is_bare_fraction => Ok(bytes),
        _ => bail!("{text:?} is not a number of bytes; write it like 1048576, 64KiB or 1.5GiB"),
    }
}

fn alignment(text: &str) -> Result<u64> {
    let bytes = bytes(text)?;
    ensure!(bytes > 0, "an alignment must be above 0; 1 means none");
    Ok(bytes)
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.trim().trim_end_matches('s').parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .with_context(|| format!("{text:?} is not a number of seconds; write it like 30 or 0.5"))
}
