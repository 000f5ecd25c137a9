//! The vramp runtime: one memory budget for a process, pooled and paged.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.

mod destination;
mod disk;
mod error;
mod files;
mod gds;
pub mod graphs;
mod host_limit;
mod marker;
mod observe;
mod operation;
mod placement;
mod runtime;
pub mod settings;
mod signals;
mod stats;
mod sync;
pub mod tasks;

pub use destination::Destination;
pub use disk::{Disk, DiskError};
pub use error::{Error, Result, Shortage};
pub use files::Part;
pub use host_limit::{HostMemory, host_limit};
pub use marker::{STARTED, mark, mark_hip};
pub use operation::{Blocks, Operation};
pub use runtime::{Account, Awaited, Buffer, Config, DormantLaunch, Layout, Queue, Runtime, Use};
pub use settings::{MIN_BUDGET, Mode, Settings, SettingsError};
pub use signals::without_signals;
pub use stats::Stats;
