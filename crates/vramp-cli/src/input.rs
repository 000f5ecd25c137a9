//! Opens the file that a command is given, tells its kind from its content, and picks a trace's device.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use vramp_plan::offsets::csv;
use vramp_plan::trace::{ReadError, Recording, Trace, Unpacked};

use crate::message::cause;

/// What a file holds, as far as its start tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Any JSON object: the reader of SDFGs says what is wrong with another.
    Sdfg,
    /// A table with the columns of lifetimes, or all but one.
    Lifetimes,
    /// All else: the reader of traces says what a file seems to be, if it is none.
    Trace,
}

impl Kind {
    pub fn of(input: &Unpacked) -> Kind {
        // Printable ASCII is enough to go by, and is the same in every encoding.
        let text = input.start().iter().filter(|byte| matches!(byte, b'\t'..=b'~'));
        let text: String = text.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
        if matches!(input.start(), [0x80 | 0x89, ..] | [b'P', b'K', 3, 4, ..]) {
            return Kind::Trace;
        }
        if text.trim_start().starts_with('{') {
            return Kind::Sdfg;
        }
        if csv::is_table(input.start()) { Kind::Lifetimes } else { Kind::Trace }
    }
}

fn is_stdin(file: &Path) -> bool {
    file.as_os_str() == "-"
}

/// What messages call the input.
pub fn name(file: &Path) -> String {
    if is_stdin(file) { "standard input".to_owned() } else { file.display().to_string() }
}

/// Opens the file, or standard input, and unpacks it if it is gzipped.
pub fn open(file: &Path) -> Result<Unpacked<'static>> {
    let input: Box<dyn Read> = if is_stdin(file) {
        ensure!(!io::stdin().is_terminal(), "it is a terminal; pipe a file in, or name one");
        Box::new(io::stdin().lock())
    } else {
        ensure!(!file.is_dir(), "it is a folder; name one file in it");
        Box::new(File::open(file).map_err(|error| anyhow!("{}; check the path", cause(&error)))?)
    };
    Ok(Unpacked::open(input)?)
}

/// Reads a trace, for a command that also takes `others`, as in "an SDFG".
pub fn recording(input: Unpacked, others: &str) -> Result<Recording> {
    input.recording().map_err(|error| not_a_trace(error, others))
}

/// Why a file gave no trace, for such a command.
pub fn not_a_trace(error: ReadError, others: &str) -> anyhow::Error {
    match error {
        ReadError::UnknownFormat { .. } => anyhow!("{error}, or {others}"),
        error => error.into(),
    }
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
fn list_devices(recording: &Recording) -> String {
    recording.devices.iter().map(|(device, _)| device.to_string()).collect::<Vec<_>>().join(", ")
}

/// Tells of the other devices, if [`choose`] was left to pick `device`. `verb` is as in "replays".
pub fn other_devices(recording: &Recording, asked: Option<u32>, device: u32, verb: &str) -> Option<String> {
    (asked.is_none() && recording.devices.len() > 1).then(|| {
        let all = list_devices(recording);
        format!("of devices {all}, this {verb} {device}, which has the most events; --device picks another")
    })
}

/// Reads a whole number, such as a device's.
pub fn whole<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse()
        .map_err(|_| anyhow!("{text:?} is not a whole number in range; write digits only, like 0 or 12"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_tells_the_kind() {
        let wide: Vec<u8> =
            "\u{feff}ID\tLower\tUpper\tSize\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let cases: [(&[u8], Kind); 7] = [
            (b"\xef\xbb\xbf\r\n {\"type\": \"SDFG\", \"a\": [\"x\",\"lower\",1]}", Kind::Sdfg),
            (b"Buffers of a job\n\"id\";\"lower\";\"upper\";\"size\"\n", Kind::Lifetimes),
            (&wide, Kind::Lifetimes),
            (b"id,lower,size\n", Kind::Lifetimes),
            (b"Log of the upper rack\nThread,Time,Action,Pointer,Size,Stream,lower\n", Kind::Trace),
            (b"\x80\x02{,lower,", Kind::Trace),
            (b"", Kind::Trace),
        ];
        for (bytes, kind) in cases {
            assert_eq!(Kind::of(&Unpacked::open(bytes).unwrap()), kind, "{}", bytes.escape_ascii());
        }
    }
}
