//! Gets from the command line to one device's trace.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use vramp_plan::trace::{self, Recording, Trace};

use crate::message::cause;

fn is_stdin(file: &Path) -> bool {
    file.as_os_str() == "-"
}

/// What messages call the input.
pub fn name(file: &Path) -> String {
    if is_stdin(file) { "standard input".to_owned() } else { file.display().to_string() }
}

/// Reads the file, or standard input.
pub fn read(file: &Path) -> Result<Recording> {
    if is_stdin(file) {
        ensure!(!io::stdin().is_terminal(), "it is a terminal; pipe a trace in, or name a file");
        return Ok(trace::read(io::stdin().lock())?);
    }
    ensure!(!file.is_dir(), "it is a folder; name one trace in it");
    let file = File::open(file).map_err(|error| anyhow!("{}; check the path", cause(&error)))?;
    Ok(trace::read(file)?)
}

/// The device that was asked for, or else the first of those with the most events.
pub fn choose(recording: &Recording, asked: Option<u32>) -> Result<(u32, &Trace)> {
    let devices = recording.devices.iter().map(|(device, trace)| (*device, trace));
    let candidates = devices.filter(|&(device, _)| asked.is_none_or(|asked| asked == device));
    candidates.min_by_key(|(_, trace)| Reverse(trace.events.len())).with_context(|| {
        let (asked, present) = (asked.unwrap_or_default(), list_devices(recording));
        format!("device {asked} has no events; give --device one that has: {present}")
    })
}

/// The devices that have events, as in "0, 2".
pub fn list_devices(recording: &Recording) -> String {
    recording.devices.iter().map(|(device, _)| device.to_string()).collect::<Vec<_>>().join(", ")
}
