//! `vramp run`: starts a program with the preload library between it and the CUDA driver.

mod allocators;
mod child;
mod environment;
mod files;
mod inherited;
mod marker;
mod payload;
mod private_folder;
mod signals;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use vramp_device::Backend;
use vramp_plan::policy::Policy;
use vramp_plan::size::Size;
use vramp_runtime::{Disk, Mode, Settings};

pub use self::allocators::set_up_allocators;
use self::child::Child;
pub use self::child::Ending;
pub use self::environment::Environment;
use self::marker::Marker;
pub use self::payload::{unpack, unpack_one};
pub use self::signals::is_ignored;
use crate::message::{cause, say};
use crate::sizes;

const EXAMPLES: &str = "\
Sizes read like 16G, 16GiB, \"16 gb\", 1.5g or 50%. All units are binary.

Examples:
  vramp run --vram 12GiB -- python train.py
  vramp run --vram 4GiB --host 4GiB --disk /scratch:100GiB -- python serve.py
  vramp run --vram 50% --host 64G --stats stats.json -- ./solver input.dat
  mpirun -n 4 vramp run --vram 20% --stats rank-%p.json -- ./solver";

/// NCCL would hand the program's buffers to network cards, which address frames and not pages.
const NO_REGISTRATION: [&str; 2] = ["NCCL_GRAPH_REGISTER", "NCCL_LOCAL_REGISTER"];

// The statuses that env(1) and shells use, which few programs use for themselves.
const LAUNCHER_FAILED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a CUDA program in a VRAM budget, paging what does not fit
#[derive(clap::Args, Default)]
#[command(after_help = EXAMPLES, override_usage = "vramp run [OPTIONS] [--] <PROGRAM> [ARGS]...")]
pub struct Args {
    /// The most VRAM to hold [default: what the card has free] [env: VRAMP_VRAM]
    #[arg(long, value_name = "SIZE", value_parser = sizes::budget, allow_hyphen_values = true)]
    vram: Option<Size>,
    /// The most host memory to pin [default: most of the available RAM] [env: VRAMP_HOST]
    #[arg(long, value_name = "SIZE", value_parser = sizes::host, allow_hyphen_values = true)]
    host: Option<Size>,
    /// Page to a folder on disk once host memory is full [default size: most of its free space] [env: VRAMP_DISK]
    #[arg(long, value_name = "DIR[:SIZE]", value_parser = OsStringValueParser::new().try_map(|text| Disk::parse(&text)))]
    disk: Option<Disk>,
    /// How to choose the pages that move: predict or lru [default: predict] [env: VRAMP_POLICY]
    #[arg(long, value_name = "NAME")]
    policy: Option<Policy>,
    /// Print errors only: no summary and no notices [env: VRAMP_QUIET]
    #[arg(long, short)]
    quiet: bool,
    /// Write statistics as JSON; %p becomes the process id [env: VRAMP_STATS]
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Write a trace of allocations and launches for `vramp replay` [env: VRAMP_RECORD]
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Write a timeline of kernels, copies and stalls for Perfetto [env: VRAMP_TIMELINE]
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Be right for any program, however it hides its pointers; slower [env: VRAMP_SAFE]
    #[arg(long, conflicts_with = "check")]
    safe: bool,
    /// Unmap the pages that a kernel does not name, so that a fault names the kernel; very slow [env: VRAMP_CHECK]
    #[arg(long)]
    check: bool,
    /// Leave PyTorch, JAX, CuPy and TensorFlow on their own allocators [env: VRAMP_KEEP_ALLOCATOR]
    #[arg(long)]
    keep_allocator: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Runs the program, and ends as it did.
pub fn run(args: Args) -> Result<ExitCode> {
    Ok(launch(&args).map_or_else(
        |error| {
            say(format_args!("{error:#}"));
            ExitCode::from(LAUNCHER_FAILED)
        },
        Ending::imitate,
    ))
}

fn launch(args: &Args) -> Result<Ending> {
    let mut environment: Environment = std::env::vars_os().collect();
    let settings = settle(args, &mut environment)?;
    let (program, arguments) = args.command.split_first().context("no program to run")?;
    if let Err(error) = child::find(program.as_ref(), environment.get("PATH")) {
        return Ok(not_started(program.as_ref(), &error));
    }
    if let Some(disk) = &settings.disk {
        disk.examine().context("--disk")?.iter().filter(|_| !settings.quiet).for_each(say);
    }
    let backend = Backend::named(environment.get(Backend::VARIABLE).unwrap_or_default())?;
    backend.unwrap_or_else(Backend::of_machine).find()?;

    let payload = unpack(&environment)?;
    environment.prepend_path("LD_PRELOAD", &payload.library, b": ");
    NO_REGISTRATION.iter().for_each(|variable| environment.set(variable, "0"));
    if !settings.keep_allocator {
        let notices = set_up_allocators(&mut environment, &payload.python_path);
        notices.iter().filter(|_| !settings.quiet).for_each(say);
    }
    files::clear(&settings)?;
    // From here on a signal waits for the child, and cannot leave the marker behind.
    signals::block_all();
    let marker = Marker::create(&payload.folder)?;
    environment.set("VRAMP_MARKER", marker.path());

    let child = match Child::spawn(Command::new(program).args(arguments).env_clear().envs(environment)) {
        Ok(child) => child,
        Err(error) => return Ok(not_started(program.as_ref(), &error)),
    };
    let pid = child.id();
    let ending = child.supervise().context("cannot wait for the program")?;
    if marker.has_runtime() {
        // An enclosing `vramp run` has our descendants too.
        settings.marker.as_deref().into_iter().for_each(vramp_runtime::mark);
        return Ok(ending);
    }
    if !settings.quiet && !marker.is_marked() {
        say("no CUDA allocation was intercepted; if the program did use a GPU, check that it is linked \
             dynamically and keeps LD_PRELOAD for its children");
    }
    match files::write_zeros(&settings, pid) {
        // The program's own failure says more than the launcher's would.
        Err(error) if ending != Ending::Exited(0) => say(error),
        written => written?,
    }
    Ok(ending)
}

/// What a run without flags would make of `environment`.
pub fn read_variables(environment: &Environment) -> Result<Settings> {
    settle(&Args::default(), &mut environment.clone())
}

/// Lays the flags over their variables. Returns the settings that the program will read.
fn settle(args: &Args, environment: &mut Environment) -> Result<Settings> {
    let switch = |is_on: bool| OsString::from(if is_on { "1" } else { "0" });
    // The flag of either mode wins over the variables of both.
    let has_mode = args.safe || args.check;
    let flags = [
        ("VRAMP_VRAM", args.vram.map(|size| size.to_string().into())),
        ("VRAMP_HOST", args.host.map(|size| size.to_string().into())),
        ("VRAMP_DISK", args.disk.as_ref().map(Disk::text)),
        ("VRAMP_POLICY", args.policy.map(|policy| policy.to_string().into())),
        ("VRAMP_SAFE", has_mode.then(|| switch(args.safe))),
        ("VRAMP_CHECK", has_mode.then(|| switch(args.check))),
        ("VRAMP_QUIET", args.quiet.then(|| switch(true))),
        ("VRAMP_STATS", args.stats.clone().map(OsString::from)),
        ("VRAMP_RECORD", args.record.clone().map(OsString::from)),
        ("VRAMP_TIMELINE", args.timeline.clone().map(OsString::from)),
        ("VRAMP_KEEP_ALLOCATOR", args.keep_allocator.then(|| switch(true))),
    ];
    if let (None, Some(text)) = (args.vram, environment.text("VRAMP_VRAM")) {
        sizes::budget(&text).context("VRAMP_VRAM")?;
    }
    if let (None, Some(text)) = (args.host, environment.text("VRAMP_HOST")) {
        sizes::host(&text).context("VRAMP_HOST")?;
    }
    for (variable, value) in flags {
        if let Some(value) = value {
            environment.set(variable, value);
        }
    }
    files::anchor(environment)?;
    let lookup = |variable| environment.get(variable).map(OsString::from);
    let mut settings = Settings::from_lookup(lookup)?;
    if let Some(disk) = &mut settings.disk {
        ensure!(
            settings.mode != Mode::Safe,
            "--safe keeps every page in memory, so it cannot go with --disk; choose one"
        );
        ensure!(
            settings.host != Some(Size::Bytes(0)),
            "--disk moves pages through host memory; raise --host"
        );
        // The program may change its directory.
        disk.dir = std::path::absolute(&disk.dir).context("--disk: cannot find the current folder")?;
        environment.set("VRAMP_DISK", disk.text());
    }
    files::check(&settings)?;
    Ok(settings)
}

fn not_started(program: &Path, error: &io::Error) -> Ending {
    let is_path = child::is_path(program);
    let (status, way_out) = match error.kind() {
        io::ErrorKind::NotFound if is_path && program.exists() => {
            (NOT_FOUND, "its interpreter is missing, so check its first line".to_owned())
        }
        io::ErrorKind::NotFound if is_path => (NOT_FOUND, "check the path".to_owned()),
        io::ErrorKind::NotFound if program.is_file() => (NOT_FOUND, format!("write ./{}", program.display())),
        io::ErrorKind::NotFound => (NOT_FOUND, "check its name and PATH".to_owned()),
        _ => (NOT_EXECUTABLE, "name an executable file, or put its interpreter first".to_owned()),
    };
    say(format_args!("cannot run {program:?}: {}; {way_out}", cause(error)));
    Ending::Exited(status)
}
