//! The limits that a runtime starts with.

use std::io::Write;
use std::time::Duration;

use vramp_plan::policy::Policy;
use vramp_plan::size::Size;

use crate::{Destination, Disk, Mode, graphs};

/// A runtime's limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The most VRAM that it may hold.
    pub vram: u64,
    /// The most pinned host memory that it may hold.
    pub host: u64,
    /// Where pages go that host memory has no room for.
    pub disk: Option<Disk>,
    /// How pages are chosen to move.
    pub policy: Policy,
    /// What is done about pointers that a launch does not name. All but the default page by LRU.
    pub mode: Mode,
    /// How long a launch waits for running work before it maps pages from host memory instead.
    pub patience: Duration,
    /// How long a frame stays unused before it goes back to the driver: once to twice this.
    pub linger: Duration,
    /// Whether files are offered to GPUDirect Storage. By default they are where it seems to be set up.
    pub gds: Option<bool>,
    /// The cap on the graph cache, in bytes of device and host memory. 0 turns it off.
    pub graph_cache: u64,
    /// What sees the program's own driver calls, if anything does.
    pub graph_hooks: Option<&'static dyn graphs::Hooks>,
    /// Damages the fetched page with this number, from 1, to prove that a check notices.
    pub corrupt_fetch: Option<u64>,
    /// Where to write a trace of what the program does.
    pub record: Option<Destination>,
    /// Where to write a timeline for Perfetto.
    pub timeline: Option<Destination>,
    /// Tells the user, in one line, of trouble with either file.
    pub say: fn(&str),
    /// The first thing that each background thread runs, if it calls the driver.
    pub on_background_start: fn(),
}

impl Config {
    /// Limits of `vram` and `host` bytes.
    pub fn new(vram: u64, host: u64) -> Config {
        Config {
            vram,
            host,
            disk: None,
            policy: Policy::default(),
            mode: Mode::default(),
            patience: Duration::from_secs(2),
            linger: Duration::from_secs(5),
            gds: None,
            graph_cache: graphs::DEFAULT_CAP,
            graph_hooks: None,
            corrupt_fetch: None,
            record: None,
            timeline: None,
            say: |text| _ = writeln!(std::io::stderr(), "vramp: {text}"),
            on_background_start: || {},
        }
    }

    /// The budget that `asked` comes to on a device with `free` of `total` bytes free. The default
    /// leaves a margin for the kernels, local memory and workspaces that the driver allocates later.
    pub fn budget(asked: Option<Size>, free: u64, total: u64) -> u64 {
        match asked {
            Some(asked) => asked.of(total).min(total),
            None => free - (total / 32).clamp(512 << 20, 2 << 30).min(free / 4),
        }
    }
}
