//! `vramp replay`: runs a recorded trace through the real heap, and shows live and held memory.

mod budgets;
mod figures;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use vramp_plan::policy::Policy;
use vramp_plan::replay::{Link, Setup};
use vramp_plan::size::Size;

use self::figures::Figures;
pub use self::text::gaps;
use crate::input::{self, whole};
use crate::message::say;
use crate::{output, sizes};

const EXAMPLES: &str = "\
To record any job, with its launches:
  vramp run --record job.trace -- python train.py

To record a PyTorch job's allocations:
  torch.cuda.memory._record_memory_history(context=None, max_entries=2_000_000)
  ...  # build the model and run a few steps
  torch.cuda.memory._dump_snapshot(\"job.pickle\")

Examples:
  vramp replay job.trace --vram 8G,16G,24G
  vramp replay job.pickle
  vramp replay job.pickle --device 1 --json
  xzcat rmm.dev0.csv.xz | vramp replay -";

/// Show how much VRAM a recorded job would hold, and how fast it would run in less; needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A vramp trace, a PyTorch memory snapshot or an RMM log, gzipped or not; - reads standard input
    file: PathBuf,
    /// The device whose trace to replay [default: the one with the most events]
    #[arg(long, value_name = "N", value_parser = whole::<u32>, allow_negative_numbers = true)]
    device: Option<u32>,
    /// Predict the job's speed in these budgets, as in 8G,16G; 50% is half of its peak. Needs a trace of vramp's
    #[arg(long, value_name = "SIZE", num_args = 1, action = clap::ArgAction::Append, value_parser = sizes::budgets, allow_hyphen_values = true)]
    vram: Vec<Vec<Size>>,
    /// Leave the first N launches, such as start-up and warm-up, out of times and bytes moved
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true, value_parser = whole::<u64>, allow_negative_numbers = true)]
    skip: u64,
    /// The link's speed each way, as `vramp doctor` measures it
    #[arg(long, value_name = "SPEED", default_value = "55GB/s", value_parser = crate::sizes::speed, allow_hyphen_values = true)]
    link: f64,
    /// The link's speed both ways at once, added up [default: 1.8 times --link]
    #[arg(long, value_name = "SPEED", value_parser = crate::sizes::speed, allow_hyphen_values = true)]
    link_both: Option<f64>,
    /// How to choose the pages that move: predict or lru
    #[arg(long, value_name = "NAME", default_value_t)]
    policy: Policy,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

/// Replays the file, and prints what that found.
pub fn run(args: Args) -> Result<ExitCode> {
    let name = input::name(&args.file);
    let (figures, notices) = count(&args).with_context(|| name.clone())?;
    notices.iter().for_each(|notice| say(format_args!("{name}: {notice}")));
    if args.json {
        output::print_json(&figures)?;
    } else {
        output::print(&text::report(&name, &figures))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn setup(args: &Args) -> Setup {
    let link = Link::new(args.link);
    let link = Link { both_ways: args.link_both.unwrap_or(link.both_ways), ..link };
    Setup { policy: args.policy, link, ..Setup::default() }
}

/// The figures, and what the user must know to trust them.
fn count(args: &Args) -> Result<(Figures, Vec<String>)> {
    let recording = input::open(&args.file)?.recording()?;
    let (device, trace) = input::choose(&recording, args.device)?;
    let figures = Figures::count(&recording, device, trace, &args.vram.concat(), args.skip, setup(args))?;
    let mut notices = Vec::from_iter(input::other_devices(&recording, args.device, device, "replays"));
    notices.extend(text::gaps(&recording));
    notices.extend(figures.budgets.iter().filter_map(text::optimism));
    Ok((figures, notices))
}
