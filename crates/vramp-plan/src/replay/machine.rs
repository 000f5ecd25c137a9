//! What a replay assumes of the link and the driver, and a model of the link.

use std::collections::VecDeque;

use crate::pager::Step;

/// Nanoseconds since the trace began.
pub(super) type Time = u64;

// Means from the timeline of a paging job on an H200 with driver 580.
pub(super) const MAP: Time = 75_000;
pub(super) const UNMAP: Time = 55_000;
pub(super) const CREATE_VRAM: Time = 45_000;
pub(super) const PIN_PER_MIB: Time = 240_000;
/// What a launch costs the program's thread beyond its recorded time while the job is paging.
pub(super) const BOOKKEEPING: Time = 6_000;
/// The share of a map or an unmap on another thread by which the program's thread is held up.
pub(super) const CONTENTION_PERCENT: Time = 60;
/// Reading one note or item of history.
pub(super) const STUDY: Time = 35;
/// Queuing a copy or a hash.
pub(super) const SUBMIT: Time = 6_000;
/// What a copy costs the link besides its bytes.
const COPY_OVERHEAD: f64 = 3_000.0;
/// A save runs in pieces of this many bytes, and the link idles this long after each.
const SAVE_PIECE: u64 = 8 << 20;
const SAVE_GAP: f64 = 12_000.0;
/// From queuing a hash to its end, beside running kernels.
pub(super) const HASH: Time = 60_000;
/// How many launches the driver queues on a stream before it makes the host wait.
pub(super) const LAUNCH_QUEUE: usize = 1024;

/// The speed of the link, in bytes a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// One way.
    pub one_way: f64,
    /// Both ways at once, added up.
    pub both_ways: f64,
}

impl Link {
    /// A link whose two directions slow each other as little as PCIe 5's do.
    pub fn new(one_way: f64) -> Link {
        Link { one_way, both_ways: 1.8 * one_way }
    }
}

/// A disk that serves one transfer at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disk {
    /// The cap on host memory.
    pub beyond_host: u64,
    /// Its speed at reading, in bytes a second.
    pub read: f64,
    /// Its speed at writing.
    pub write: f64,
}

/// The copies queued in each direction, each with the bytes that it has yet to move.
pub(super) struct Lanes {
    link: Link,
    now: Time,
    queues: [VecDeque<(Step, f64)>; 2],
    /// How long at least one direction has been busy.
    pub busy: Time,
}

impl Lanes {
    pub fn new(link: Link) -> Self {
        Lanes { link, now: 0, queues: Default::default(), busy: 0 }
    }

    fn bytes_per_nanosecond(&self) -> f64 {
        let both = self.queues.iter().all(|queue| !queue.is_empty());
        self.link.one_way.min(if both { self.link.both_ways / 2.0 } else { f64::MAX }) / 1e9
    }

    pub fn push(&mut self, step: Step, bytes: u64) {
        let gaps = if let Step::Save { .. } = step { bytes.div_ceil(SAVE_PIECE) } else { 0 };
        let overhead = (COPY_OVERHEAD + gaps as f64 * SAVE_GAP) * self.link.one_way / 1e9;
        self.queues[usize::from(matches!(step, Step::Save { .. }))]
            .push_back((step, bytes as f64 + overhead));
    }

    /// When the piece of a save that is running ends, or now if none is.
    pub fn save_ends_at(&self) -> Time {
        let left = self.queues[1].front().map_or(0.0, |&(_, left)| left % SAVE_PIECE as f64);
        self.now.saturating_add((left / self.bytes_per_nanosecond()) as Time)
    }

    /// When the next copy ends.
    pub fn next_end(&self) -> Option<Time> {
        let left = self.queues.iter().filter_map(|queue| Some(queue.front()?.1)).reduce(f64::min)?;
        Some(self.now.saturating_add((left / self.bytes_per_nanosecond()).ceil() as Time))
    }

    /// Moves on to `time`, which is no later than the next end, and returns the copies that end.
    pub fn advance(&mut self, time: Time) -> [Option<Step>; 2] {
        let moved = (time - self.now) as f64 * self.bytes_per_nanosecond();
        self.busy += if self.queues.iter().all(VecDeque::is_empty) { 0 } else { time - self.now };
        self.now = time;
        self.queues.each_mut().map(|queue| {
            let (_, left) = queue.front_mut()?;
            *left -= moved;
            (*left < 1.0).then(|| queue.pop_front())?.map(|(step, _)| step)
        })
    }
}
