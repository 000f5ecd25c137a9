//! Copies and hashes in flight. They run on streams of their own, which never wait for the
//! program's, so they always finish.
//!
//! A copy engine serves one stream for as long as that has copies queued, so the program's own
//! copies would wait behind all of ours. Each direction therefore takes turns between two streams.
//! Mapping a page needs the engine that copies out, and gets it only once that is idle or after a
//! millisecond, so saves are queued one at a time while pages are being mapped.

use std::collections::VecDeque;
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

/// After this many saves without a map between them, two are queued at a time.
const CALM_SAVES: u64 = 3;

/// The first of each kind of lane.
const IN: usize = 0;
const OUT: usize = 2;
const HASH: usize = 4;

struct Transfer {
    step: Step,
    /// The end of its copy and of its hash, for as long as each is queued and unfinished.
    events: [Option<Event>; 2],
    /// Whether it is a save whose copy is yet to be queued.
    is_held_back: bool,
    sums: Option<Addr>,
}

pub(super) struct Transfers {
    device: Arc<dyn Device>,
    lanes: Vec<Stream>,
    /// Absent if the hash cannot run here, in which case every victim is saved.
    mailbox: Option<Addr>,
    spare_sums: Vec<Addr>,
    key: [u64; 2],
    spare_events: Vec<Event>,
    in_flight: VecDeque<Transfer>,
    /// Which of its two lanes each direction used last.
    turns: [usize; 2],
    /// The number of maps that are known to have ended, and of saves queued since the last.
    maps_seen: u64,
    saves_since_map: u64,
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
            mailbox,
            spare_sums: slots.collect(),
            key: [0, 1].map(|word| RandomState::new().hash_one(word)),
            spare_events: Vec::new(),
            in_flight: VecDeque::new(),
            turns: [0; 2],
            maps_seen: 0,
            saves_since_map: 0,
            fetches_until_corruption: corrupt_fetch,
            observer: None,
        };
        for _ in IN..=HASH {
            transfers.lanes.push(transfers.device.create_stream()?);
        }
        Ok(transfers)
    }

    /// Begins a check, a save or a load, which `poll` sees to its end. If this fails, none of it is
    /// still running.
    pub fn start(&mut self, step: &Step, memory: &Memory) -> Result<()> {
        let mut transfer =
            Transfer { step: step.clone(), events: [None; 2], is_held_back: false, sums: None };
        let queued = match step {
            Step::Check { frame, extents, .. } => self.hash(&mut transfer, memory.alias(*frame), extents),
            Step::Save { from, extents, .. } => {
                transfer.is_held_back = true;
                self.hash(&mut transfer, memory.alias(*from), extents)
            }
            Step::Load { from, to, extents, .. } => self
                .corrupt_if_due(memory.alias(*from), extents)
                .and_then(|()| self.copy(&mut transfer, IN, memory.alias(*to), memory.alias(*from), extents)),
            _ => unreachable!("only transfers are queued"),
        };
        match queued {
            Ok(()) => self.in_flight.push_back(transfer),
            Err(_) => {
                self.drain();
                self.recycle(transfer);
            }
        }
        queued
    }

    fn copy(
        &mut self,
        transfer: &mut Transfer,
        lane: usize,
        to: Addr,
        from: Addr,
        parts: &Extents,
    ) -> Result<()> {
        let kind = std::mem::discriminant(&transfer.step);
        let alike = self.in_flight.iter().filter(|other| std::mem::discriminant(&other.step) == kind);
        let previous = alike.filter_map(|other| other.events[0]).next_back();
        self.turns[lane / 2] ^= 1;
        let lane = lane + self.turns[lane / 2];
        // SAFETY: the lane and the event are this value's own.
        previous.map_or(Ok(()), |event| unsafe { self.device.wait(self.lanes[lane], event) })?;
        let timed = self.time(lane, parts);
        for part in parts {
            // SAFETY: both are aliases of frames that the step owns until it is reported.
            unsafe {
                self.device.copy(to + part.start, from + part.start, part.end - part.start, self.lanes[lane])
            }?;
        }
        drop(timed);
        self.fence(transfer, lane)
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
        let (observer, track) = (self.observer.as_ref()?, [Track::In, Track::Out, Track::Hash][lane / 2]);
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
            transfer.events[usize::from(lane == HASH)] = Some(event);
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

    /// Notes which events of one transfer have completed, and queues its copy if its turn has come.
    /// `running` counts the unfinished loads, saves and hashes ahead of it.
    fn advance(&mut self, transfer: &mut Transfer, running: &mut [u32; 3], memory: &Memory) -> Result<()> {
        let copies = usize::from(matches!(transfer.step, Step::Save { .. }));
        for (slot, kind) in transfer.events.iter_mut().zip([copies, 2]) {
            // Each kind finishes in order, so one that is unfinished speaks for those behind it.
            // SAFETY: the event is this value's own.
            let is_complete = |event| Ok(running[kind] == 0 && unsafe { self.device.is_complete(event) }?);
            match slot.map(is_complete).transpose()? {
                Some(true) => self.spare_events.extend(slot.take()),
                Some(false) => running[kind] += 1,
                None => {}
            }
        }
        if let (Step::Save { from, to, extents, .. }, true) = (&transfer.step, transfer.is_held_back) {
            let (begun, ended) = memory.maps();
            if begun != self.maps_seen {
                (self.maps_seen, self.saves_since_map) = (ended, 0);
            }
            if running[1] <= u32::from(self.saves_since_map >= CALM_SAVES) {
                let (to, from, extents) = (memory.alias(*to), memory.alias(*from), extents.clone());
                (transfer.is_held_back, self.saves_since_map) = (false, self.saves_since_map + 1);
                self.copy(transfer, OUT, to, from, &extents)?;
            }
            running[1] += 1;
        }
        Ok(())
    }

    /// Keeps the lanes fed, and takes out the steps that have ended, each with its hash or its error.
    pub fn poll(&mut self, memory: &Memory) -> SmallVec<[(Step, Result<Option<Hash>>); 2]> {
        let (mut ended, mut running) = (SmallVec::new(), [0; 3]);
        for _ in 0..self.in_flight.len() {
            let mut transfer = self.in_flight.pop_front().expect("it is not empty");
            let complete = self.advance(&mut transfer, &mut running, memory);
            if complete.is_err() {
                self.drain();
            } else if transfer.is_held_back || transfer.events != [None; 2] {
                self.in_flight.push_back(transfer);
                continue;
            }
            // SAFETY: the slot's kernels have finished.
            let sums = transfer.sums.map(|sums| unsafe { (sums as *const Sums).read_volatile() });
            let add = |sum: Hash, part: Hash| [sum[0].wrapping_add(part[0]), sum[1].wrapping_add(part[1])];
            let hash = sums.map(|sums| sums.into_iter().fold([0; 2], add));
            ended.push((self.recycle(transfer), complete.map(|()| hash)));
        }
        ended
    }

    fn recycle(&mut self, transfer: Transfer) -> Step {
        self.spare_events.extend(transfer.events.into_iter().flatten());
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
        let events = self
            .in_flight
            .iter()
            .flat_map(|transfer| transfer.events.iter().flatten())
            .chain(&self.spare_events);
        // SAFETY: all of these are this value's own, and its work has finished.
        unsafe {
            events.for_each(|&event| _ = self.device.destroy_event(event));
            self.lanes.iter().for_each(|&lane| _ = self.device.destroy_stream(lane));
            self.mailbox.iter().for_each(|&start| _ = self.device.destroy_mailbox(start, MAILBOX_BYTES));
        }
    }
}
