//! `vramp selftest`: runs the conformance suite on one device, and shows each verdict as it comes.

use std::ops::ControlFlow;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use vramp_device::cpu::CpuDevice;
use vramp_device::{Backend, Device};
use vramp_selftest::{Outcome, Progress, Subject, Verdict};

use crate::message::say;
use crate::output;
use crate::run::{Ending, is_ignored};

const EXAMPLES: &str = "\
The status is 1 if a case fails. A case is skipped if the back end lacks what it is about.

Examples:
  vramp selftest                           check the first GPU
  vramp selftest --backend hip --device 1  check the second AMD GPU
  vramp selftest --backend cpu --json      check the CPU back end";

/// For each case. One has to compile all the reductions.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const CPU_MEMORY: u64 = 1 << 30;
/// No smaller than any system's page.
const CPU_GRANULARITY: u64 = 256 << 10;

/// Check that a GPU and its driver do all that vramp relies on
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The back end [default: that of this machine's GPUs]
    #[arg(long, value_name = "NAME", value_parser = ["cuda", "hip", "cpu"])]
    backend: Option<String>,
    /// The device, among those that are visible
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
    /// Be the process that touches the device
    #[arg(long, hide = true)]
    worker: bool,
}

/// The names are those of `--json`.
#[derive(Default, Serialize)]
struct Report {
    ok: bool,
    #[serde(flatten)]
    subject: Option<Subject>,
    passed: u32,
    skipped: u32,
    failed: u32,
    cases: Vec<Outcome>,
}

impl Report {
    /// Takes note, and gives the text to show.
    fn add(&mut self, progress: Progress) -> String {
        let outcome = match progress {
            Progress::Opened(subject) => {
                let Subject { backend, device } = self.subject.insert(subject);
                return format!("{device}, through the {backend} back end");
            }
            Progress::Ended(outcome) => outcome,
        };
        let (count, text) = match &outcome.verdict {
            Verdict::Passed => (&mut self.passed, format!("passed   {}", outcome.name)),
            Verdict::Skipped(why) => (&mut self.skipped, format!("skipped  {} ({why})", outcome.name)),
            Verdict::Failed(why) => (&mut self.failed, format!("FAILED   {} ({why})", outcome.name)),
        };
        *count += 1;
        self.cases.push(outcome);
        text
    }
}

fn open(args: &Args) -> Result<Arc<dyn Device>> {
    // The CPU has to be asked for, so that its pass is never taken for a GPU's.
    let named = Backend::named(args.backend.as_deref().unwrap_or_default().as_ref())?;
    let backend = named.map_or_else(Backend::of_gpus, Ok)?;
    let (ordinal, count) = (args.device, backend.gpu_count()?.max(1));
    ensure!(ordinal < count, "there is no device {ordinal}; give --device a number below {count}");
    Ok(match backend {
        Backend::Cpu => Arc::new(CpuDevice::new(CPU_MEMORY, CPU_GRANULARITY)?),
        _ => backend.open_gpu(ordinal)?,
    })
}

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Lets a first Ctrl-C end only the worker, so that the temporary files can be removed.
fn defer_interrupts() {
    extern "C" fn note(_: libc::c_int) {
        IS_INTERRUPTED.store(true, SeqCst);
    }
    // SAFETY: all zeros are a valid action, and the handler only stores a flag.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) =
            (note as *const () as usize, libc::SA_RESETHAND | libc::SA_RESTART);
        if !is_ignored(libc::SIGINT) {
            libc::sigaction(libc::SIGINT, &action, std::ptr::null_mut());
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.worker {
        vramp_selftest::serve(|| open(&args));
        return Ok(ExitCode::SUCCESS);
    }
    let program = std::env::current_exe().context("cannot find the vramp command")?;
    let worker = || {
        let mut command = Command::new(&program);
        command.args(std::env::args_os().skip(1)).arg("--worker");
        command
    };
    let (mut report, mut printed) = (Report::default(), Ok(()));
    defer_interrupts();
    let ran = vramp_selftest::run(worker, TIME_LIMIT, |progress| {
        if IS_INTERRUPTED.load(SeqCst) {
            return ControlFlow::Break(());
        }
        let line = output::printable(&report.add(progress)) + "\n";
        printed = if args.json { Ok(()) } else { output::print(&line) };
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    if IS_INTERRUPTED.load(SeqCst) {
        return Ok(Ending::Killed(libc::SIGINT).imitate());
    }
    ran.and(printed)?;
    report.ok = report.failed == 0;
    match args.json {
        true => output::print_json(&report)?,
        false => {
            let Report { passed, skipped, failed, .. } = report;
            output::print(&format!("{passed} passed, {skipped} skipped, {failed} failed\n"))?;
        }
    }
    if !report.ok {
        say("this device failed, so vramp may give wrong results on it; please report the output of --json");
    }
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
