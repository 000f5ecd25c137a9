//! `vramp replay`: runs a recorded trace through the real heap, and shows live and held memory.

mod chart;
mod figures;
mod input;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::figures::Figures;
use crate::message::say;
use crate::output;

const EXAMPLES: &str = "\
To record a PyTorch job:
  torch.cuda.memory._record_memory_history(context=None, max_entries=2_000_000)
  ...  # build the model and run a few steps
  torch.cuda.memory._dump_snapshot(\"job.pickle\")

Examples:
  vramp replay job.pickle
  vramp replay job.pickle --device 1 --json
  xzcat rmm.dev0.csv.xz | vramp replay -";

/// Show how much VRAM vramp would hold for a recorded job; needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A vramp trace, a PyTorch memory snapshot or an RMM log, gzipped or not; - reads standard input
    file: PathBuf,
    /// The device whose trace to replay [default: the one with the most events]
    #[arg(long, value_name = "N")]
    device: Option<u32>,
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

/// The figures, and what the user must know to trust them.
fn count(args: &Args) -> Result<(Figures, Vec<String>)> {
    let recording = input::read(&args.file)?;
    let (device, trace) = input::choose(&recording, args.device)?;
    let figures = Figures::count(&recording, device, trace)?;
    let mut notices = Vec::new();
    if args.device.is_none() && recording.devices.len() > 1 {
        notices.push(format!(
            "of devices {}, this replays {device}, which has the most events; --device picks another",
            input::list_devices(&recording)
        ));
    }
    notices.extend(text::gaps(&recording));
    Ok((figures, notices))
}
