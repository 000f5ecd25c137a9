//! The vramp runtime: one memory budget for a process, pooled and paged.

mod host_limit;
pub mod settings;

pub use host_limit::{HostMemory, host_limit};
pub use settings::{MIN_BUDGET, Settings, SettingsError};
