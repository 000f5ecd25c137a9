//! Finds the tables that kernels built while the job still fitted. Until then no table matters, and
//! looking at kernels would only cost time.

use std::ops::Range;
use std::sync::Once;

use vramp_device::Addr;
use vramp_runtime::Mode;

use super::{change, targets_in};
use crate::process::{self, Active};

/// How much is read where a table may start.
pub const WINDOW: u64 = 4 << 10;
/// A buffer larger than this is data or a workspace, and more than a table.
pub const LARGEST_TABLE_BUFFER: u64 = 2 << 20;
/// Once this much of a device's memory has been read, only a window of each buffer is.
const MOST_BYTES: u64 = 256 << 20;
/// No allocator hands out less, so a table of this size is freed whole.
const GRAIN: usize = 512;

static SURVEY: Once = Once::new();

/// Whether the survey has been made, after which kernels are looked at one by one.
#[inline]
pub fn is_done() -> bool {
    SURVEY.is_completed()
}

/// Makes the survey if pages are about to be unmapped under kernels for the first time.
#[inline]
pub fn make_if_due() {
    let is_due = |active: &&Active| match active.runtime.config().mode {
        Mode::Fast => active.runtime.has_paged(),
        Mode::Safe => false,
        Mode::Check => true,
    };
    if !is_done() && process::all().iter().any(is_due) {
        SURVEY.call_once(|| process::all().iter().for_each(|active| survey(active)));
    }
}

#[cold]
fn survey(active: &Active) {
    let mut read = 0;
    let worth_reading = |buffer: Range<Addr>| {
        let len = buffer.end - buffer.start;
        let len = if len <= LARGEST_TABLE_BUFFER && read < MOST_BYTES { len } else { len.min(WINDOW) };
        read += len;
        len
    };
    // An error of the device's will reach the program by itself.
    _ = active.runtime.survey(worth_reading, |start, bytes| {
        for (at, grain) in (start..).step_by(GRAIN).zip(bytes.chunks(GRAIN)) {
            let targets = targets_in(grain, at);
            if !targets.is_empty() {
                change(at, |links| links.add(at..at + grain.len() as u64, &targets));
            }
        }
    });
}
