//! What can go wrong in the runtime.

use std::fmt;

use vramp_device::Addr;
use vramp_plan::size::Bytes;

/// A runtime call's outcome.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed runtime call. Unless it is `Broken`, the runtime stays usable and no bytes are lost.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Error {
    /// Every tier is full.
    #[error("no room for {asked} beside the {live} in use: {shortage}")]
    OutOfMemory { asked: Bytes, live: Bytes, shortage: Shortage },
    /// File-backed buffers have used up the heap's addresses.
    #[error("no room for {asked} of a file in the heap's {heap} of addresses; map less at a time")]
    OutOfAddresses { asked: Bytes, heap: Bytes },
    /// A buffer cannot be kept in VRAM for another process.
    #[error(
        "cannot share {bytes} with another process: it must stay in VRAM, where vramp has {limit} and {pinned} is pinned already; raise --vram or share less"
    )]
    Unshareable { bytes: Bytes, limit: Bytes, pinned: Bytes },
    /// The budget is too small to page in.
    #[error(
        "a VRAM budget of {budget} is below the least of {least}; raise --vram or free memory on the GPU"
    )]
    BudgetTooSmall { budget: Bytes, least: Bytes },
    /// The buffers would not fit in a lower budget.
    #[error(
        "a budget of {budget} cannot hold the pinned buffers and those that the other tiers have no room for; unpin or free some first"
    )]
    BudgetInUse { budget: Bytes },
    /// The heap was laid out for a lower budget.
    #[error("a budget of {budget} is above the {most} that the device started with; set it before first use")]
    BudgetTooLarge { budget: Bytes, most: Bytes },
    /// Work cannot be captured or launched as a graph. The text names the cause.
    #[error("{0}")]
    BadGraph(String),
    /// A reduction that makes no sense. The text names the cause and the way out.
    #[error("{0}")]
    BadReduction(String),
    /// The disk tier cannot work with the other settings.
    #[error("--disk {0}")]
    UnfitDisk(String),
    /// An unlock without a lock.
    #[error("the buffer at {address:#x} is not pinned; unpin once for each pin")]
    NotLocked { address: Addr },
    /// An allocation of nothing, or with an alignment that is not a power of two.
    #[error("{}", bad_allocation(*bytes, *align))]
    BadAllocation { bytes: u64, align: u64 },
    /// A free of an address where no live buffer starts.
    #[error("{address:#x} is not the start of a live buffer: it was freed already, or never allocated here")]
    NotABuffer { address: Addr },
    /// A copy or a memset of bytes that no one buffer holds.
    #[error(
        "the {bytes} bytes at {address:#x} are not within one live buffer; check the size, and that the buffer is not freed"
    )]
    OutOfBounds { address: Addr, bytes: u64 },
    /// Running work kept every frame busy, and host memory had no room to stand in.
    #[error(
        "waited {seconds} s for running work to let go of memory, with host memory full; raise --vram or --host"
    )]
    Timeout { seconds: u64 },
    /// A file's bytes could not be copied, since the work before them did not end.
    #[error(
        "waited {seconds} s for a stream to reach a file's copies; check that its work does not wait for this thread"
    )]
    Stalled { seconds: u64 },
    /// A task failed, and so did those that depend on it.
    #[error("task {name:?} failed: {cause}{}", if *skipped > 0 { format!("; {skipped} later tasks failed or were skipped") } else { String::new() })]
    Task { name: String, cause: String, skipped: u64 },
    /// A task reads data that has no bytes yet.
    #[error(
        "{task} reads data {data:?}, which was never written; write it first, or declare the access as write-only"
    )]
    NeverWritten { task: String, data: String },
    /// A call about tasks that makes no sense. The text names the cause and the way out.
    #[error("{0}")]
    BadTask(String),
    /// The background thread panicked, so where pages are is no longer known.
    #[error("an internal error stopped vramp's background thread; please report it")]
    Broken,
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] vramp_io::Error),
    /// The device failed.
    #[error(transparent)]
    Device(#[from] vramp_device::Error),
}

fn bad_allocation(bytes: u64, align: u64) -> String {
    match bytes {
        0 => "cannot allocate 0 bytes; the size must be above 0".into(),
        _ => format!("cannot align a buffer to {align}; the alignment must be a power of two up to 1 GiB"),
    }
}

/// What bounds each tier when all are full.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub(crate) vram: Bytes,
    pub(crate) unpaged: Bytes,
    pub(crate) is_card_full: bool,
    pub(crate) host: Bytes,
    pub(crate) is_pinning_refused: bool,
    pub(crate) disk: DiskShortage,
}

/// Why the disk is of no more help.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DiskShortage {
    Unused,
    /// It has room, but what is asked for must be in memory all at once.
    OutOfReach,
    AtCap {
        file: String,
        cap: Bytes,
    },
    Full(vramp_io::Error),
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shortage { vram, unpaged, is_card_full, host, is_pinning_refused, ref disk } = *self;
        match (is_card_full, unpaged) {
            (true, Bytes(0)) => write!(f, "other processes and the driver leave only {vram} of VRAM"),
            (true, _) => write!(
                f,
                "other processes, the driver and {unpaged} that vramp cannot page leave only {vram} of VRAM"
            ),
            (false, Bytes(0)) => write!(f, "VRAM is at its budget of {vram}"),
            (false, _) => {
                write!(f, "the budget leaves {vram} of VRAM beside {unpaged} that vramp cannot page")
            }
        }?;
        match is_pinning_refused {
            true => write!(f, ", and the system refuses to pin more than {host} of host memory"),
            false => write!(f, ", and host memory is at its cap of {host}"),
        }?;
        match disk {
            DiskShortage::Unused => Ok(()),
            DiskShortage::OutOfReach => {
                write!(f, "; pinned buffers and those of one launch cannot be on disk")
            }
            DiskShortage::AtCap { file, cap } => {
                return write!(f, ", as is {file} at {cap}; raise --vram, --host or the size in --disk");
            }
            DiskShortage::Full(error) => return write!(f, "; {error}"),
        }?;
        f.write_str(match (is_card_full, is_pinning_refused) {
            (false, false) => "; raise --vram or --host",
            (true, false) => "; free memory on the GPU or raise --host",
            (false, true) => "; raise --vram or free host memory",
            (true, true) => "; free memory on the GPU or on the host",
        })
    }
}
