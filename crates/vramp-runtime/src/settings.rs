//! The settings that `vramp run` hands to a program in `VRAMP_*` variables.

use std::ffi::OsString;
use std::path::PathBuf;

use vramp_plan::policy::{Policy, PolicyError};
use vramp_plan::size::{Size, SizeError};

use crate::{Disk, DiskError};

/// The smallest VRAM budget, in bytes, that the pager can work in.
pub const MIN_BUDGET: u64 = 16 << 20;

/// What is done about pointers that a launch does not name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// They fault if their page is away.
    #[default]
    Fast,
    /// They always work: while a kernel runs, pages that are away are mapped from host memory.
    Safe,
    /// They always fault, and kernels run one at a time, so that the fault names its kernel.
    Check,
}

/// What the user asked of the runtime. `None` leaves the choice to vramp.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// `VRAMP_VRAM`: the most VRAM to hold on each device.
    pub vram: Option<Size>,
    /// `VRAMP_HOST`: the most host memory to pin. At zero, nothing can be paged.
    pub host: Option<Size>,
    /// `VRAMP_DISK`: where pages go that host memory has no room for.
    pub disk: Option<Disk>,
    /// `VRAMP_POLICY`: how pages are chosen to move.
    pub policy: Policy,
    /// `VRAMP_SAFE` or `VRAMP_CHECK`.
    pub mode: Mode,
    /// `VRAMP_KEEP_ALLOCATOR`: leave frameworks' allocators alone.
    pub keep_allocator: bool,
    /// `VRAMP_GDS`: whether to offer files to GPUDirect Storage.
    pub gds: Option<bool>,
    /// `VRAMP_MPI_IPC`: whether ranks on one machine may share device memory, as they do by default.
    pub mpi_ipc: Option<bool>,
    /// `VRAMP_GRAPH_CACHE`: the cap on each device's graph cache. Zero turns it off.
    pub graph_cache: Option<Size>,
    /// `VRAMP_QUIET`: print errors only.
    pub quiet: bool,
    /// `VRAMP_STATS`: where statistics go, as a pattern for a [`Destination`](crate::Destination).
    pub stats: Option<PathBuf>,
    /// `VRAMP_RECORD`: where a trace goes, as such a pattern.
    pub record: Option<PathBuf>,
    /// `VRAMP_TIMELINE`: where a timeline goes, as such a pattern.
    pub timeline: Option<PathBuf>,
    /// `VRAMP_MARKER`: a file of the launcher's, to which a process that allocates appends a byte.
    pub marker: Option<PathBuf>,
}

/// A variable whose value makes no sense.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    /// The variable should hold a size.
    #[error("{variable}: {cause}")]
    Size {
        /// The variable's name.
        variable: &'static str,
        /// What is wrong with its value.
        cause: SizeError,
    },
    /// `VRAMP_DISK` is no folder and size.
    #[error("VRAMP_DISK: {0}")]
    Disk(#[from] DiskError),
    /// `VRAMP_POLICY` names no policy.
    #[error("VRAMP_POLICY: {0}")]
    Policy(#[from] PolicyError),
    /// Two modes are on.
    #[error("VRAMP_SAFE (--safe) and VRAMP_CHECK (--check) are both on; choose one")]
    TwoModes,
    /// The variable should say on or off.
    #[error("{variable}: {value:?} is neither on nor off; write 1 or 0")]
    Switch {
        /// The variable's name.
        variable: &'static str,
        /// Its value.
        value: String,
    },
}

impl Settings {
    /// Reads the variables of an environment. An empty one counts as unset.
    pub fn from_lookup(lookup: impl Fn(&'static str) -> Option<OsString>) -> Result<Settings, SettingsError> {
        let get = |variable| lookup(variable).filter(|value| !value.is_empty());
        let size = |variable| {
            let parsed = get(variable).map(|value| value.to_string_lossy().parse());
            parsed.transpose().map_err(|cause| SettingsError::Size { variable, cause })
        };
        let is_on = |variable| switch(variable, get(variable));
        Ok(Settings {
            vram: size("VRAMP_VRAM")?,
            host: size("VRAMP_HOST")?,
            disk: get("VRAMP_DISK").map(|text| Disk::parse(&text)).transpose()?,
            policy: get("VRAMP_POLICY")
                .map_or(Ok(Policy::default()), |name| name.to_string_lossy().parse())?,
            mode: match (is_on("VRAMP_SAFE")?, is_on("VRAMP_CHECK")?) {
                (false, false) => Mode::Fast,
                (true, false) => Mode::Safe,
                (false, true) => Mode::Check,
                (true, true) => return Err(SettingsError::TwoModes),
            },
            keep_allocator: is_on("VRAMP_KEEP_ALLOCATOR")?,
            mpi_ipc: get("VRAMP_MPI_IPC").map(|_| is_on("VRAMP_MPI_IPC")).transpose()?,
            gds: get("VRAMP_GDS").map(|_| is_on("VRAMP_GDS")).transpose()?,
            graph_cache: size("VRAMP_GRAPH_CACHE")?,
            quiet: is_on("VRAMP_QUIET")?,
            stats: get("VRAMP_STATS").map(PathBuf::from),
            record: get("VRAMP_RECORD").map(PathBuf::from),
            timeline: get("VRAMP_TIMELINE").map(PathBuf::from),
            marker: get("VRAMP_MARKER").map(PathBuf::from),
        })
    }
}

/// Reads the value of an on-or-off variable. Unset or empty is off.
fn switch(variable: &'static str, value: Option<OsString>) -> Result<bool, SettingsError> {
    let value = value.unwrap_or_default().to_string_lossy().into_owned();
    match value.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(SettingsError::Switch { variable, value }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, SettingsError> {
        Settings::from_lookup(|name| variables.iter().find(|v| v.0 == name).map(|v| v.1.into()))
    }

    #[test]
    fn each_variable_sets_its_field() {
        let settings = read(&[
            ("VRAMP_VRAM", "50%"),
            ("VRAMP_HOST", "0"),
            ("VRAMP_DISK", "/d:1G"),
            ("VRAMP_QUIET", "True"),
            ("VRAMP_SAFE", "1"),
            ("VRAMP_GDS", "0"),
            ("VRAMP_GRAPH_CACHE", "0"),
            ("VRAMP_KEEP_ALLOCATOR", "yes"),
            ("VRAMP_STATS", "/s.json"),
            ("VRAMP_RECORD", "/r"),
            ("VRAMP_TIMELINE", "/t"),
            ("VRAMP_MARKER", "/m"),
        ]);
        let expected = Settings {
            policy: Policy::Predict,
            vram: Some(Size::Percent(50.0)),
            host: Some(Size::Bytes(0)),
            disk: Some(Disk { dir: "/d".into(), size: Some(Size::Bytes(1 << 30)) }),
            mode: Mode::Safe,
            keep_allocator: true,
            gds: Some(false),
            mpi_ipc: None,
            graph_cache: Some(Size::Bytes(0)),
            quiet: true,
            stats: Some("/s.json".into()),
            record: Some("/r".into()),
            timeline: Some("/t".into()),
            marker: Some("/m".into()),
        };
        assert_eq!(settings, Ok(expected));
    }

    #[test]
    fn modes_exclude_each_other() {
        assert_eq!(read(&[("VRAMP_SAFE", "0"), ("VRAMP_CHECK", "1")]).unwrap().mode, Mode::Check);
        assert_eq!(read(&[("VRAMP_SAFE", "1"), ("VRAMP_CHECK", "1")]), Err(SettingsError::TwoModes));
    }

    #[test]
    fn empty_means_unset() {
        assert_eq!(Settings::from_lookup(|_| Some("".into())), Ok(Settings::default()));
        assert_eq!(read(&[("VRAMP_QUIET", "0")]), Ok(Settings::default()));
    }

    #[test]
    fn errors_name_the_variable_and_its_value() {
        for variable in ["VRAMP_VRAM", "VRAMP_HOST", "VRAMP_GDS", "VRAMP_GRAPH_CACHE", "VRAMP_QUIET"] {
            let message = read(&[(variable, "lots")]).unwrap_err().to_string();
            assert!(message.starts_with(&format!("{variable}: \"lots\"")), "{message}");
        }
    }
}
