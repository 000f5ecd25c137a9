//! Copies and hashes in flight. They run on streams of their own, which never wait for the
//! program's, so they always finish.
//!
//! A copy engine serves one stream for as long as that has copies queued back to back. The
//! program's own copies would wait behind all of ours, and each map, which needs the engine that
//! copies out, would wait a millisecond. So loads take turns between two streams, and saves are cut
//! into pieces with an empty kernel after each, which costs the link a few percent.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use smallvec::SmallVec;
use vramp_device::{Addr, Device, Event, Result, Stream, hash};
use vramp_plan::pager::{Extents, Hash, Step};

use super::memory::Memory;
use crate::observe::{self, Observer, Track};

/// The size of the hash's grid: enough to fill the memory bus, and little of the device.
const HASH_BLOCKS: u32 = 64;
type Sums = [Hash; HASH_BLOCKS as usize];
/// More hashes than the pager ever has under way.
const HASH_SLOTS: u64 = 64;
const MAILBOX_BYTES: u64 = HASH_SLOTS * size_of::<Sums>() as u64;

/// The longest piece of a save. One map gets through after each.
const LONGEST_PIECE: u64 = 8 << 20;

const IN: usize = 0;
const OUT: usize = 1;
const HASH: usize = 2;
const OTHER_IN: usize = 3;

struct Transfer {
    step: Step,
    events: SmallVec<[Event; 2]>,
    sums: Option<Addr>,
}

pub(super) struct Transfers {
    device: Arc<dyn Device>,
    lanes: Vec<Stream>,
    /// The lane of the latest load.
    load_lane: usize,
    /// Absent if the hash cannot run here, in which case every victim is saved. Its first slot
    /// belongs to the empty kernels.
    mailbox: Option<Addr>,
    spare_sums: Vec<Addr>,
    key: [u64; 2],
    spare_events: Vec<Event>,
    in_flight: Vec<Transfer>,
    fetches_until_corruption: Option<u64>,
    pub observer: Option<Arc<Observer>>,
}

impl Transfers {
    pub fn new(device: Arc<dyn Device>, corrupt_fetch: Option<u64>) -> Result<Self> {
        let mailbox = device.load(&hash::KERNEL).and_then(|()| device.create_mailbox(MAILBOX_BYTES)).ok();
        let slots = mailbox.into_iter().flat_map(|at| (at..at + MAILBOX_BYTES).step_by(size_of::<Sums>()));
        let mut transfers = Transfers {
            device,
            lanes: Vec::new(),
            load_lane: IN,
            mailbox,
            spare_sums: slots.skip(1).collect(),
            key: [0, 1].map(|word| RandomState::new().hash_one(word)),
            spare_events: Vec::new(),
            in_flight: Vec::new(),
            fetches_until_corruption: corrupt_fetch,
            observer: None,
        };
        for _ in [IN, OUT, HASH, OTHER_IN] {
            transfers.lanes.push(transfers.device.create_stream()?);
        }
        Ok(transfers)
    }

    /// Queues a check, a save, a load, or the hash that ends a fill. If that fails, none of it is still running.
    pub fn start(&mut self, step: &Step, memory: &Memory) -> Result<()> {
        let mut transfer = Transfer { step: step.clone(), events: SmallVec::new(), sums: None };
        let queued = match step {
            Step::Check { frame, extents, .. } => self.hash(&mut transfer, memory.alias(*frame)?, extents),
            Step::Save { from, to, extents, .. } => {
                let (from, to) = (memory.alias(*from)?, memory.alias(*to)?);
                self.save(&mut transfer, to, from, extents)
                    .and_then(|()| self.hash(&mut transfer, from, extents))
            }
            Step::Load { from, to, extents, .. } => {
                let (from, to) = (memory.alias(*from)?, memory.alias(*to)?);
                self.corrupt_if_due(from, extents).and_then(|()| self.load(&mut transfer, to, from, extents))
            }
            Step::Fill { to, .. } => {
                self.hash(&mut transfer, memory.alias(*to)?, &Extents::from_elem(0..memory.page_bytes(), 1))
            }
            _ => unreachable!("only transfers are queued"),
        };
        match queued {
            Ok(()) => self.in_flight.push(transfer),
            Err(_) => {
                self.drain();
                self.recycle(transfer);
            }
        }
        queued
    }

    fn load(&mut self, transfer: &mut Transfer, to: Addr, from: Addr, parts: &Extents) -> Result<()> {
        self.load_lane = if self.load_lane == IN { OTHER_IN } else { IN };
        let lane = self.lanes[self.load_lane];
        if let Some(previous) = self.in_flight.iter().rfind(|other| matches!(other.step, Step::Load { .. })) {
            // SAFETY: the lane and the event are this value's own.
            unsafe { self.device.wait(lane, previous.events[0]) }?;
        }
        let timed = self.time(self.load_lane, parts);
        for part in parts {
            // SAFETY: both are aliases of frames that the step owns until it is reported.
            unsafe { self.device.copy(to + part.start, from + part.start, part.end - part.start, lane) }?;
        }
        drop(timed);
        self.fence(transfer, self.load_lane)
    }

    fn save(&mut self, transfer: &mut Transfer, to: Addr, from: Addr, parts: &Extents) -> Result<()> {
        let (lane, timed) = (self.lanes[OUT], self.time(OUT, parts));
        for part in parts {
            for start in part.clone().step_by(LONGEST_PIECE as usize) {
                // SAFETY: both are aliases of frames that the step owns until it is reported. A hash
                // of no cells only adds zero to the mailbox's first slot.
                unsafe {
                    self.device.copy(to + start, from + start, LONGEST_PIECE.min(part.end - start), lane)?;
                    if let Some(sums) = self.mailbox {
                        self.device.launch(&hash::KERNEL, 1, &[from, 0, 0, 0, 0, sums], lane)?;
                    }
                }
            }
        }
        drop(timed);
        self.fence(transfer, OUT)
    }

    fn hash(&mut self, transfer: &mut Transfer, frame: Addr, parts: &Extents) -> Result<()> {
        let Some(sums) = self.spare_sums.pop() else { return Ok(()) };
        transfer.sums = Some(sums);
        // SAFETY: a spare slot is an aligned part of the mailbox that no kernel is using.
        unsafe { (sums as *mut Sums).write_volatile([[0; 2]; _]) };
        let timed = self.time(HASH, parts);
        for part in parts {
            let (first, count) = (part.start / hash::CELL, (part.end - part.start) / hash::CELL);
            let args = [frame, first, count, self.key[0], self.key[1], sums];
            // SAFETY: the step owns the frame and the slot, which has a pair for each block.
            unsafe { self.device.launch(&hash::KERNEL, HASH_BLOCKS, &args, self.lanes[HASH]) }?;
        }
        drop(timed);
        self.fence(transfer, HASH)
    }

    /// Puts what is queued on a lane until the result is dropped on the timeline, if there is one.
    fn time(&self, lane: usize, parts: &Extents) -> Option<observe::Transfer<'_>> {
        let (observer, track) =
            (self.observer.as_ref()?, [Track::In, Track::Out, Track::Hash, Track::In][lane]);
        // SAFETY: the lane is this value's own, and the result borrows it.
        unsafe {
            observer.transfer(self.lanes[lane], track, parts.iter().map(|part| part.end - part.start).sum())
        }
    }

    fn fence(&mut self, transfer: &mut Transfer, lane: usize) -> Result<()> {
        // SAFETY: the lane and the events are this value's own.
        unsafe {
            let event =
                self.spare_events.pop().map_or_else(|| self.device.create_event(self.lanes[lane]), Ok)?;
            transfer.events.push(event);
            self.device.record(event, self.lanes[lane])
        }
    }

    fn corrupt_if_due(&mut self, frame: Addr, parts: &Extents) -> Result<()> {
        let due = self.fetches_until_corruption == Some(1);
        self.fetches_until_corruption = self.fetches_until_corruption.and_then(|left| left.checked_sub(1));
        parts.iter().filter(|_| due).try_for_each(|part| {
            let junk = vec![0x3c; (part.end - part.start) as usize];
            // SAFETY: the step owns the frame, and the part lies in it.
            unsafe { self.device.upload(frame + part.start, &junk, self.lanes[IN]) }
        })
    }

    /// Reads memory that is mapped, and that stays so meanwhile.
    pub fn read(&self, bytes: &mut [u8], from: Addr) -> Result<()> {
        // SAFETY: the lane is this value's own, and the caller keeps the range mapped.
        unsafe { self.device.download(bytes, from, self.lanes[HASH]) }
    }

    /// Takes out the steps that have ended, each with its hash or its error.
    pub fn poll(&mut self) -> SmallVec<[(Step, Result<Option<Hash>>); 2]> {
        let (mut ended, mut index) = (SmallVec::new(), 0);
        // A lane finishes its work in order, so one unfinished step speaks for later ones of its kind.
        let mut unfinished = SmallVec::<[_; 3]>::new();
        while let Some(transfer) = self.in_flight.get(index) {
            let kind = std::mem::discriminant(&transfer.step);
            let complete = transfer.events.iter().try_fold(!unfinished.contains(&kind), |so_far, &event| {
                // SAFETY: the event is this value's own.
                Ok(so_far && unsafe { self.device.is_complete(event) }?)
            });
            if complete == Ok(false) {
                unfinished.extend(Some(kind).filter(|kind| !unfinished.contains(kind)));
                index += 1;
                continue;
            }
            if complete.is_err() {
                self.drain();
            }
            let transfer = self.in_flight.remove(index);
            // SAFETY: the slot's kernels have finished.
            let sums = transfer.sums.map(|sums| unsafe { (sums as *const Sums).read_volatile() });
            let add = |sum: Hash, part: Hash| [sum[0].wrapping_add(part[0]), sum[1].wrapping_add(part[1])];
            let hash = sums.map(|sums| sums.into_iter().fold([0; 2], add));
            ended.push((self.recycle(transfer), complete.map(|_| hash)));
        }
        ended
    }

    fn recycle(&mut self, transfer: Transfer) -> Step {
        self.spare_events.extend(transfer.events);
        self.spare_sums.extend(transfer.sums);
        transfer.step
    }

    /// Waits for the lanes. If even that fails, the device has stopped running work.
    fn drain(&self) {
        // SAFETY: the lanes are this value's own.
        self.lanes.iter().for_each(|&lane| _ = unsafe { self.device.synchronize(lane) });
    }
}

impl Drop for Transfers {
    fn drop(&mut self) {
        self.drain();
        let events = self.in_flight.iter().flat_map(|transfer| &transfer.events).chain(&self.spare_events);
        // SAFETY: all of these are this value's own, and its work has finished.
        unsafe {
            events.for_each(|&event| _ = self.device.destroy_event(event));
            self.lanes.iter().for_each(|&lane| _ = self.device.destroy_stream(lane));
            self.mailbox.iter().for_each(|&start| _ = self.device.destroy_mailbox(start, MAILBOX_BYTES));
        }
    }
}
