//! Carries out the pager's steps against a clock, as the runtime does against a device.

use std::collections::VecDeque;
use std::ops::Range;

use super::machine::{self, Disk, Lanes, Link, Time};
use super::streams::Streams;
use crate::pager::{Extents, FrameId, Hash, Outcome, PageId, Pager, Progress, RequestId, Step, Study, Tier};

/// The threads that carry out steps.
const PROGRAM: usize = 0;
const MOVER: usize = 1;

/// The pager, and a model of all that is around it.
pub(super) struct Simulation {
    pub pager: Pager,
    pub streams: Streams,
    pub lanes: Lanes,
    pub now: Time,
    pub stalled: Time,
    /// A number for each page that changes when a launch may have written to it.
    versions: Vec<u64>,
    /// The call that each thread is in, and when it returns.
    calls: [Option<(Time, Step)>; 2],
    /// The driver maps and unmaps for one thread at a time.
    driver_free_at: Time,
    /// How long the program's own calls have been held up by the mover's.
    held_up: Time,
    study: Option<(Time, Box<Study>)>,
    hashes: VecDeque<(Time, Step)>,
    disk: Option<Disk>,
    disk_queue: VecDeque<(Time, Step)>,
}

fn bytes(extents: &Extents) -> u64 {
    extents.iter().map(|extent| extent.end - extent.start).sum()
}

impl Simulation {
    pub fn new(mut pager: Pager, link: Link, disk: Option<Disk>) -> Self {
        pager.delegate_studies();
        Simulation {
            pager,
            streams: Streams::default(),
            lanes: Lanes::new(link),
            now: 0,
            stalled: 0,
            versions: Vec::new(),
            calls: [None, None],
            driver_free_at: 0,
            held_up: 0,
            study: None,
            hashes: VecDeque::new(),
            disk,
            disk_queue: VecDeque::new(),
        }
    }

    /// Notes that the bytes at these offsets in the heap change.
    pub fn note_write(&mut self, range: Range<u64>) {
        let [first, end] =
            [range.start / self.pager.page_bytes(), range.end.div_ceil(self.pager.page_bytes())];
        self.versions.resize(self.versions.len().max(end as usize), 0);
        self.versions[first as usize..end as usize].iter_mut().for_each(|version| *version += 1);
    }

    /// Lets the program run for `nanos` of its own. Its driver calls wait for the mover's.
    pub fn think(&mut self, nanos: Time) {
        let mut left = nanos;
        while left > 0 {
            let held_up = self.held_up;
            self.run_until(self.now.saturating_add(left));
            left = self.held_up - held_up;
        }
    }

    /// Lets time pass while the program waits for the device.
    pub fn run_until(&mut self, time: Time) {
        while self.now < time {
            self.begin_step(MOVER);
            self.advance(self.next_event().map_or(time, |next| next.min(time)));
        }
    }

    /// Waits for a request, and says whether it was granted.
    pub fn fulfil(&mut self, request: RequestId) -> bool {
        let (start, mut expired) = (self.now, false);
        while self.calls[PROGRAM].is_some() || self.pager.progress(request) != Progress::Ready {
            self.begin_step(PROGRAM);
            self.begin_step(MOVER);
            match self.next_event() {
                Some(next) => self.advance(next),
                None if expired => return false,
                None => {
                    self.pager.expire();
                    expired = true;
                }
            }
        }
        self.pager.grant(request);
        self.stalled += self.now - start;
        true
    }

    fn begin_step(&mut self, thread: usize) {
        if thread == MOVER && self.calls[MOVER].is_none() && self.study.is_none() {
            self.study =
                self.pager.begin_study().map(|mut study| (self.now + study.run() * machine::STUDY, study));
        }
        if self.calls[thread].is_some()
            || (thread == MOVER && (self.study.is_some() || !self.pager.is_paging()))
        {
            return;
        }
        let Some(step) = self.pager.next_step() else { return };
        let mut in_driver = |cost: Time| {
            // A map needs the engine that copies out.
            let start = if matches!(step, Step::Map { .. }) { self.lanes.save_ends_at() } else { self.now };
            self.driver_free_at = self.driver_free_at.max(start) + cost;
            self.held_up += cost * machine::CONTENTION_PERCENT / 100;
            self.driver_free_at
        };
        let end = match step {
            Step::Create(FrameId { tier: Tier::Host, .. }) => {
                in_driver((machine::PIN_PER_MIB * self.pager.page_bytes()) >> 20)
            }
            Step::Create(FrameId { tier: Tier::Disk, .. }) => self.now + machine::SUBMIT,
            Step::Create(_) | Step::Destroy(_) => in_driver(machine::CREATE_VRAM),
            Step::Map { .. } => in_driver(machine::MAP),
            Step::Unmap { .. } => in_driver(machine::UNMAP),
            Step::Save { .. } => self.now + 2 * machine::SUBMIT,
            _ => self.now + machine::SUBMIT,
        };
        self.calls[thread] = Some((end, step));
    }

    fn next_event(&self) -> Option<Time> {
        let queued = self.hashes.front().into_iter().chain(self.disk_queue.front());
        let calls = self.calls.iter().flatten().chain(queued).map(|&(end, _)| end);
        calls
            .chain(self.study.as_ref().map(|&(end, _)| end))
            .chain(self.lanes.next_end())
            .chain(self.streams.next_end())
            .min()
            .map(|time| time.max(self.now))
    }

    fn advance(&mut self, time: Time) {
        self.now = time;
        self.streams.advance(time, &mut self.pager.clocks);
        self.lanes.advance(time).into_iter().flatten().for_each(|step| self.finish(&step));
        let ended = |queue: &mut VecDeque<(Time, Step)>| {
            queue.front().is_some_and(|&(end, _)| end <= time).then(|| queue.pop_front())?
        };
        while let Some((_, step)) = ended(&mut self.hashes).or_else(|| ended(&mut self.disk_queue)) {
            self.finish(&step);
        }
        self.study
            .take_if(|(end, _)| *end <= time)
            .into_iter()
            .for_each(|(_, study)| self.pager.end_study(study));
        for thread in [PROGRAM, MOVER] {
            let Some((_, step)) = self.calls[thread].take_if(|(end, _)| *end <= time) else { continue };
            match &step {
                Step::Check { .. } => self.hashes.push_back((time + machine::HASH, step)),
                Step::Save { extents, .. } | Step::Load { extents, .. } => {
                    self.lanes.push(step.clone(), bytes(extents));
                }
                Step::Write { .. } | Step::Read { .. } => self.queue_on_disk(step),
                _ => self.finish(&step),
            }
        }
    }

    fn queue_on_disk(&mut self, step: Step) {
        let disk = self.disk.expect("only a pager with a disk uses one");
        let seconds = match &step {
            Step::Write { extents, .. } => bytes(extents) as f64 / disk.write,
            _ => self.pager.page_bytes() as f64 / disk.read,
        };
        let start = self.disk_queue.back().map_or(self.now, |&(end, _)| end);
        self.disk_queue.push_back((start + (seconds * 1e9) as Time, step));
    }

    fn finish(&mut self, step: &Step) {
        let hash = |page: PageId, extents| -> Hash {
            [self.versions.get(page.0 as usize).copied().unwrap_or(0), bytes(extents)]
        };
        let hash = match step {
            Step::Check { page, extents, .. } | Step::Save { page, extents, .. } => {
                Some(hash(*page, extents))
            }
            _ => None,
        };
        self.pager.finish(step, Outcome::Done(hash));
    }
}
