//! `vramp doctor`: tries all that `vramp run` depends on, and says what to fix.

mod devices;
mod host;
pub mod link;
mod preload;
mod problems;
mod text;
mod variables;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use vramp_device::{Backend, cuda, hip};

use self::devices::Gpu;
use self::host::Host;
use self::problems::{Problems, Severity};
use crate::message::say;
use crate::output;
use crate::run::Environment;

const EXAMPLES: &str = "\
The status is 0 if `vramp run` can work here, warnings or not, and 1 if it cannot.

Examples:
  vramp doctor
  vramp doctor --json
  CUDA_VISIBLE_DEVICES=2 vramp doctor    touch only that GPU";

/// Check the driver, the GPUs, the link and the host's limits, and say what to fix
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Only tell, by the status, whether this library is in the process
    #[arg(long, hide = true, value_name = "LIBRARY")]
    is_loaded: Option<PathBuf>,
}

/// All findings. The names are those of `--json`.
#[derive(Serialize)]
struct Report {
    /// Whether `vramp run` can work.
    ok: bool,
    version: &'static str,
    /// What the driver supports, as in "12.4"; absent without a driver.
    cuda_version: Option<String>,
    /// The same for HIP's runtime, where that is the back end.
    hip_version: Option<String>,
    devices: Vec<Gpu>,
    host: Host,
    /// Absent unless it unpacks and loads.
    preload_library: Option<String>,
    problems: Problems,
}

/// Examines the machine, and fails if `vramp run` would.
pub fn run(args: Args) -> Result<ExitCode> {
    let status = |ok| if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    if let Some(library) = &args.is_loaded {
        return Ok(status(preload::is_loaded(library)));
    }
    let report = examine();
    if args.json {
        output::print_json(&report)?;
    } else {
        output::print(&text::report(&report))?;
    }
    report.problems.of(Severity::Error).for_each(say);
    Ok(status(report.ok))
}

fn examine() -> Report {
    let environment: Environment = std::env::vars_os().collect();
    let mut problems = Problems::default();
    let settings = variables::examine(&environment, &mut problems);
    let preload_library = preload::examine(&environment).map_err(|error| problems.error(error)).ok();
    let host = Host::read(settings.host);
    let backend =
        Backend::of_gpus().map_err(|error| problems.error(error)).unwrap_or_else(|()| Backend::of_machine());
    let devices = devices::examine(backend, &settings, &host, &mut problems);
    host.examine(devices.iter().filter_map(|gpu| gpu.geometry), &mut problems);
    let (cuda_version, hip_version) = match backend {
        Backend::Hip => {
            problems.warn("on AMD GPUs `vramp run` serves MPI calls and vramp's own interface, and pages no other memory");
            (None, hip::runtime_version().ok())
        }
        _ => (cuda::driver_version().ok(), None),
    };
    let ok = problems.of(Severity::Error).next().is_none();
    Report {
        ok,
        version: env!("CARGO_PKG_VERSION"),
        cuda_version: cuda_version.map(|version| format!("{}.{}", version / 1000, version % 1000 / 10)),
        hip_version: hip_version
            .map(|version| format!("{}.{}", version / 10_000_000, version / 100_000 % 100)),
        devices,
        host,
        preload_library: preload_library.map(|path| path.display().to_string()),
        problems,
    }
}
