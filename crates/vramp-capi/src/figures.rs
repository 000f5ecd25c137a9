//! The figures of all of a process's runtimes, and the file that they go to at its end.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use vramp_runtime::{Destination, Runtime, Stats};

/// Writes one line to standard error.
pub fn say(text: impl Display) {
    _ = std::io::stderr().write_all(format!("vramp: {}\n", crate::error::in_users_terms(text)).as_bytes());
}

/// A device's own figures.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct DeviceFigures {
    pub device: u32,
    #[serde(flatten)]
    pub stats: Stats,
}

/// What `--stats` writes.
#[derive(Serialize)]
pub struct Figures {
    /// All devices together.
    #[serde(flatten)]
    pub total: Stats,
    /// Each by itself, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceFigures>,
}

impl Figures {
    /// Reads the runtimes of these devices.
    pub fn of(runtimes: &[(u32, &Runtime)]) -> Figures {
        let several = runtimes.iter().filter(|_| runtimes.len() > 1);
        Figures {
            total: Stats::of_group(runtimes.iter().map(|&(_, runtime)| runtime)),
            devices: several
                .map(|&(device, runtime)| DeviceFigures { device, stats: runtime.stats() })
                .collect(),
        }
    }

    pub(crate) fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("statistics are plain numbers") + "\n"
    }

    /// Writes them to this process's file for `pattern`, and tells the user of any trouble.
    pub fn write(&self, pattern: &Path) {
        let destination = Destination::new(pattern, std::process::id());
        let written = destination
            .claim()
            .and_then(|(mut file, path)| file.write_all(self.json().as_bytes()).map(|()| path));
        let asked = &destination.path;
        match written {
            Ok(path) if path == *asked => {}
            Ok(path) => say(format_args!(
                "another process has {asked:?}, so statistics go to {path:?}; put %p in --stats"
            )),
            Err(error) => say(format_args!(
                "cannot write the statistics to {asked:?}: {error}; give --stats another path"
            )),
        }
    }
}
