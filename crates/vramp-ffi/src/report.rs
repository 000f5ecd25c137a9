//! What the library tells the user: errors as they happen, and a summary at exit.

use parking_lot::Mutex;
pub use vramp_capi::figures::say;
use vramp_capi::figures::{DeviceFigures, Figures};
use vramp_device::Error as DeviceError;
use vramp_device::cuda::sys::{self, Status};
use vramp_plan::size::Bytes;
use vramp_runtime::{Error, Settings, Stats};

use crate::process;

/// Programs probe for the largest allocation and retry failed calls, so each kind of message stops
/// after this many.
const REPEATS: usize = 3;

/// Says `text`, unless texts that start with the same words were said `most` times.
fn say_at_most(most: usize, text: &str) {
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let kind = text.split(char::is_whitespace).filter(|word| word.chars().all(char::is_alphabetic)).take(3);
    let kind = &kind.collect::<String>();
    let mut said = SAID.lock();
    if said.iter().filter(|said| *said == kind).count() < most {
        said.push(kind.to_owned());
        say(text);
    }
}

/// Says `text` once, unless the user asked for quiet.
pub fn notice(text: &str) {
    if process::settings().is_ok_and(|(settings, _)| !settings.quiet) {
        say_at_most(1, text);
    }
}

/// Says why a call is not supported, and returns the status for that.
pub fn refusal(text: &str) -> Status {
    say_at_most(1, text);
    sys::NOT_SUPPORTED
}

/// Says why an IPC handle cannot be opened, and returns the status for that.
pub fn bad_handle(text: &str) -> Status {
    say_at_most(REPEATS, text);
    sys::INVALID_HANDLE
}

/// Says why a call failed, and returns the status that the driver would have given.
#[cold]
pub fn failure(error: Error) -> Status {
    // Threads that outlive the driver at exit get the same status without vramp.
    if !matches!(error, Error::Device(DeviceError::Driver { code: sys::DEINITIALIZED, .. })) {
        say_at_most(REPEATS, &error.to_string());
    }
    match error {
        Error::OutOfMemory { .. } | Error::BudgetTooSmall { .. } | Error::Timeout { .. } => {
            sys::OUT_OF_MEMORY
        }
        Error::Device(DeviceError::OutOfMemory { .. }) | Error::Unshareable { .. } => sys::OUT_OF_MEMORY,
        Error::Device(DeviceError::Driver { code, .. }) => code,
        Error::Device(DeviceError::Unavailable(_)) => sys::NOT_SUPPORTED,
        Error::File(error) if error.is_full() => sys::OUT_OF_MEMORY,
        Error::File(_) => sys::OPERATING_SYSTEM,
        Error::Broken => sys::UNKNOWN,
        _ => sys::INVALID_VALUE,
    }
}

/// Does the same for a runtime that cannot start, perhaps because of a setting.
#[cold]
pub fn cannot_start(error: vramp_capi::Error) -> Status {
    match error {
        vramp_capi::Error::Runtime(error) => failure(error),
        vramp_capi::Error::Refused(_, text) => {
            say_at_most(1, &text);
            sys::INVALID_VALUE
        }
    }
}

/// What stayed outside the pager's reach, if anything did.
fn unpaged(stats: &Stats) -> Option<String> {
    let kinds = [
        (stats.peak_unpaged_bytes, "of VRAM held by the driver"),
        (stats.peak_pinned_bytes, "in pinned buffers"),
        (stats.peak_managed_bytes, "of managed memory"),
    ];
    let parts = kinds.iter().filter(|(bytes, _)| *bytes > 0);
    let parts: Vec<_> = parts.map(|(bytes, kind)| format!("{} {kind}", Bytes(*bytes))).collect();
    (!parts.is_empty()).then(|| format!("could not page: at most {}", parts.join(", ")))
}

fn summary(stats: &Stats) -> impl Iterator<Item = String> {
    let withheld = Some(stats.peak_withheld_bytes).filter(|&bytes| bytes > 0).map(|bytes| {
        format!("the GPU was full, and at times had only {} for vramp", Bytes(stats.budget_bytes - bytes))
    });
    paged(stats).into_iter().chain(unpaged(stats)).chain(withheld)
}

fn paged(stats: &Stats) -> Vec<String> {
    let (live, held, budget) =
        (Bytes(stats.peak_live_bytes), Bytes(stats.peak_held_bytes), Bytes(stats.budget_bytes));
    let memory = format!("at most {live} live and {held} of VRAM held, in a budget of {budget}");
    if stats.peak_host_bytes == 0 && stats.bytes_in == 0 {
        return vec![format!("{memory}; nothing was paged")];
    }
    let (fetched, evicted, host) =
        (Bytes(stats.bytes_in), Bytes(stats.bytes_out), Bytes(stats.peak_host_bytes));
    let stalled = stats.stall_seconds;
    let paging =
        format!("paged {fetched} in and {evicted} out through {host} of host memory; waited {stalled:.2} s");
    let from_host = Some(stats.launches_from_host).filter(|&count| count > 0).map(|count| {
        format!(
            "{count} of {} launches ran partly from host memory, which is slow; raise --vram",
            stats.launches
        )
    });
    let spilled = (stats.peak_disk_bytes > 0).then(|| {
        let [read, written, most] =
            [stats.disk_read_bytes, stats.disk_written_bytes, stats.peak_disk_bytes].map(Bytes);
        format!("read {read} from disk and wrote {written}, in at most {most} of space")
    });
    [memory, paging].into_iter().chain(spilled).chain(from_host).collect()
}

/// Prints the summary and writes the statistics file, as far as the settings ask.
pub fn conclude(settings: &Settings) {
    let figures = Figures::of(&vramp_capi::on_gpus(process::numbered()));
    if !settings.quiet {
        summary(&figures.total).for_each(say);
        for DeviceFigures { device, stats } in &figures.devices {
            summary(stats).for_each(|line| say(format_args!("GPU {device}: {line}")));
        }
    }
    settings.stats.iter().for_each(|pattern| figures.write(pattern));
}

/// Says that a launch is refused because its parameters cannot be read, and returns the status.
#[cold]
pub fn unreadable_launch(error: DeviceError) -> Status {
    say_at_most(
        REPEATS,
        "refusing to launch a kernel whose parameters cannot be read, since it could miss a page",
    );
    failure(error.into())
}
