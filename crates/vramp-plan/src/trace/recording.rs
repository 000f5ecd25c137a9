//! Tells a file's format from its content, and reads it with the matching reader.

use std::fmt;
use std::io::Read;

use super::{Journal, ReadError, Trace, Unpacked, native, rmm, snapshot};

/// The tool that wrote a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A file from `vramp run --record`.
    VrampTrace,
    /// A pickle from `torch.cuda.memory._dump_snapshot`.
    PyTorchSnapshot,
    /// A CSV file from RMM's logging adaptor.
    RmmLog,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Format::VrampTrace => "vramp trace",
            Format::PyTorchSnapshot => "PyTorch memory snapshot",
            Format::RmmLog => "RMM log",
        })
    }
}

/// Everything that one file records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recording {
    /// The file's format.
    pub format: Format,
    /// Each device that has events, by ascending index; never empty. A vramp trace and an RMM log
    /// do not name their device, and are given index 0. Only a vramp trace may have no events.
    pub devices: Vec<(u32, Trace)>,
    /// Where the traces fall short of what the program did, over all devices.
    pub passed_over: PassedOver,
}

/// A number of blocks, and the sum of their sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many.
    pub count: u64,
    /// Their sizes, added up.
    pub bytes: u64,
}

impl Tally {
    pub(crate) fn add(&mut self, bytes: u64) {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

/// What a file mentions but does not record in full. All is zero for a complete, successful run.
///
/// The first two are blocks older than the history, which started late or was a ring buffer. They
/// are in no trace, so the program's true peak is higher by at most the sum of their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PassedOver {
    /// Blocks that are freed but never allocated.
    pub unmatched_frees: Tally,
    /// Blocks that a snapshot lists as still in use, but that its history never allocates.
    pub untraced_blocks: Tally,
    /// Blocks whose address is allocated again with no free between. Their trace frees them at
    /// that point, which may be later than the program did.
    pub missing_frees: Tally,
    /// Allocations that failed. They are in no trace.
    pub failed_allocations: Tally,
    /// Events of a snapshot whose action this reader does not know.
    pub unknown_events: u64,
    /// Whether a vramp trace stops before the program's end.
    pub cut_short: bool,
    /// Launches whose duration the file lacks. Each has the median of its operation's others.
    pub untimed_launches: u64,
}

/// Reads a vramp trace, a PyTorch memory snapshot or an RMM log, gzipped or not, within
/// [`limits`](super::limits). A pickle is parsed as data and never executed. `input` needs no
/// buffering.
///
/// ```
/// # use vramp_plan::trace::{read, Format};
/// let log = "Thread,Time,Action,Pointer,Size,Stream\n7,10:00:00.000000,allocate,0x1000,256,0\n";
/// let recording = read(log.as_bytes()).unwrap();
/// assert_eq!(recording.format, Format::RmmLog);
/// assert_eq!(recording.devices[0].1.peak_live_bytes(), 256);
///
/// let cut = read(&log.as_bytes()[..log.len() - 4]).unwrap_err();
/// assert!(cut.to_string().starts_with("line 2: the file ends in the middle of this row"));
/// ```
pub fn read(input: impl Read) -> Result<Recording, ReadError> {
    Unpacked::open(input)?.recording()
}

impl Unpacked<'_> {
    /// Reads the file as [`read`] does.
    pub fn recording(self) -> Result<Recording, ReadError> {
        self.parse(false).map(|(recording, _)| recording)
    }

    /// The same, with a journal for each of [`Recording::devices`].
    pub fn recording_with_journals(self) -> Result<(Recording, Vec<Journal>), ReadError> {
        self.parse(true)
    }

    fn parse(self, with_journals: bool) -> Result<(Recording, Vec<Journal>), ReadError> {
        let found = match self.start() {
            [0x89, b'V', ..] => {
                let recording = native::read(self)?;
                let journals = with_journals.then(|| Journal::of(&recording.devices[0].1));
                return Ok((recording, journals.into_iter().collect()));
            }
            [0x80, ..] => return snapshot::read(self, with_journals),
            [] => "the file is empty",
            [b'P', b'K', 3, 4, ..] => "the file is a zip archive, as from torch.save or a spreadsheet",
            [0x1f, 0x8b, ..] => "the file is gzipped twice",
            [0x28, 0xb5, 0x2f, 0xfd, ..] => "the file is compressed with zstd",
            [0xfd, b'7', b'z', b'X', b'Z', ..] => "the file is compressed with xz",
            [b'B', b'Z', b'h', ..] => "the file is compressed with bzip2",
            _ => return rmm::read(self, with_journals),
        };
        Err(ReadError::UnknownFormat { found })
    }
}
