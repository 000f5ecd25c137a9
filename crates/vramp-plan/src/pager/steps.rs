//! The steps that move pages: which comes next, and what its outcome changes.

use std::ops::Range;

use smallvec::SmallVec;

use super::page::{Place, Saved};
use super::spill::Purpose;
use super::{FrameId, Hash, PageId, Pager, Tier};

/// How many copies may be queued in each direction: enough to keep the link busy, and few enough
/// that an urgent one does not wait long.
pub(super) const QUEUE_DEPTH: u32 = 8;

/// The parts of a page that hold live bytes, as offsets from its start.
pub type Extents = SmallVec<[Range<u64>; 2]>;

/// One thing for the pager's driver to do. Steps are independent, and may run on any thread, in any
/// order and at the same time. Bytes move between frames only, never through a page's address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Step {
    /// Get a frame from the driver.
    Create(FrameId),
    /// Give a frame back to the driver.
    Destroy(FrameId),
    /// Map an unmapped page.
    Map { page: PageId, frame: FrameId },
    /// Unmap a page.
    Unmap { page: PageId },
    /// Hash a VRAM frame.
    Check { page: PageId, frame: FrameId, extents: Extents },
    /// Copy a VRAM frame to a host frame, and hash it.
    Save { page: PageId, from: FrameId, to: FrameId, extents: Extents },
    /// Copy a host frame to a VRAM frame.
    Load { page: PageId, from: FrameId, to: FrameId, extents: Extents },
    /// Copy a host frame to a disk frame.
    Write { page: PageId, from: FrameId, to: FrameId, extents: Extents },
    /// Copy all that was written to a disk frame to a host frame.
    Read { page: PageId, from: FrameId, to: FrameId },
    /// Copy the bytes of a page's file-backed buffers to a VRAM or a host frame, and hash all of a VRAM frame.
    Fill { page: PageId, to: FrameId, extents: Extents },
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is complete. A check, a save or a fill gives the hash, if the device can take one.
    Done(Option<Hash>),
    /// The driver or the disk had no room for a new frame.
    NoMemory,
    /// It did not happen, or left its destination undefined.
    Failed,
}

/// The steps under way.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub steps: u32,
    pub loads: u32,
    pub saves: u32,
    pub checks: u32,
    /// How many unmaps have ever begun.
    pub unmaps: u64,
    /// Pages that were loaded for no request, and are still to be mapped.
    pub arrived: Vec<PageId>,
}

fn bytes(extents: &Extents) -> u64 {
    extents.iter().map(|extent| extent.end - extent.start).sum()
}

impl Pager {
    /// Begins the most urgent step that can begin now.
    pub fn next_step(&mut self) -> Option<Step> {
        self.vacate_latest();
        self.study_unless_delegated();
        let step =
            self.shed_excess().or_else(|| self.continue_eviction()).or_else(|| match self.serve() {
                Ok(step) => Some(step),
                Err(frames_wanted) => self
                    .map_arrived()
                    .or_else(|| self.make_room(frames_wanted))
                    .or_else(|| self.write_behind())
                    .or_else(|| self.read_ahead())
                    .or_else(|| (frames_wanted == 0).then(|| self.prefetch())?)
                    .or_else(|| self.write_ahead())
                    .or_else(|| self.map_ahead())
                    .or_else(|| self.unmap_robbed())
                    .or_else(|| self.upkeep_step()),
            })?;
        self.traffic.steps += 1;
        Some(step)
    }

    /// Begins a step that brings it closer to its limit. It serves no request.
    pub fn next_shedding_step(&mut self) -> Option<Step> {
        let step = self.shed_excess().or_else(|| self.continue_eviction()).or_else(|| self.evict_excess())?;
        self.traffic.steps += 1;
        Some(step)
    }

    /// Whether no step is under way.
    pub fn is_idle(&self) -> bool {
        self.traffic.steps == 0
    }

    /// Whether a step with a file is under way, which may take far longer than any other.
    pub fn is_on_disk(&self) -> bool {
        self.spill.reads + self.spill.writes > 0 || (self.has_files && self.traffic.loads > 0)
    }

    pub(super) fn begin_create(&mut self, tier: Tier) -> Option<Step> {
        self.frames.begin_creating(tier).map(Step::Create)
    }

    pub(super) fn begin_unmap(&mut self, page: PageId) -> Step {
        self.pages[page].moving = true;
        self.traffic.unmaps += 1;
        Step::Unmap { page }
    }

    pub(super) fn begin_map(&mut self, page: PageId, frame: FrameId) -> Step {
        self.note_away(page, false);
        self.pages[page].moving = true;
        Step::Map { page, frame }
    }

    fn map_arrived(&mut self) -> Option<Step> {
        while let Some(id) = self.traffic.arrived.pop() {
            let page = &self.pages[id];
            if let Place::Standby { frame, .. } | Place::Vram { frame, .. } = page.place
                && !(page.moving || page.leaving || page.mapping.is_some())
            {
                return Some(self.begin_map(id, frame));
            }
        }
        None
    }

    /// Chooses between a free frame and one on standby. A free one that a dead page is mapped to is
    /// better left for that page. But if many are free, the page on standby has left for a shortage
    /// that may never come.
    fn spare_frame(&mut self, free: Option<FrameId>) -> Option<FrameId> {
        let pool = self.frames.pool(Tier::Vram);
        let are_many = pool.free_count > pool.limit / 32;
        let is_spare = |&frame: &FrameId| are_many || self.frames.get(frame).last_page.is_none();
        free.filter(is_spare).or_else(|| self.reclaim_standby()).or(free)
    }

    /// The next step towards residence for a live page that is unmapped and not moving.
    pub(super) fn bring_in(&mut self, id: PageId) -> Option<Step> {
        match self.pages[id].place {
            Place::Vram { frame, .. } | Place::Standby { frame, .. } => {
                self.stay(id);
                Some(self.begin_map(id, frame))
            }
            Place::Nowhere => {
                let free = self.frame_for_new(&self.pages[id], Tier::Vram);
                let Some(frame) = self.spare_frame(free) else {
                    return self.begin_create(Tier::Vram);
                };
                self.hand_over(frame, id);
                self.note_taken(frame, id);
                self.pages[id].place = Place::Vram { frame, copy: None };
                Some(self.begin_map(id, frame))
            }
            Place::Stored if !self.pages[id].is_filed() => self.read_back(id),
            _ if self.traffic.loads >= QUEUE_DEPTH => None,
            place => {
                let Some(frame) = self.spare_frame(self.idle_frame(Tier::Vram)) else {
                    return self.begin_create(Tier::Vram);
                };
                self.frames.take(frame);
                self.note_taken(frame, id);
                self.note_away(id, false);
                let Place::Host(copy) = place else { return Some(self.begin_fill(id, frame)) };
                let page = &mut self.pages[id];
                (page.place, page.moving) = (Place::Standby { frame, copy: Some(copy) }, true);
                page.is_read_ahead = false;
                self.traffic.loads += 1;
                Some(Step::Load { page: id, from: copy.frame, to: frame, extents: self.extents(id) })
            }
        }
    }

    /// The next step towards mapping a page that is not in VRAM from host memory.
    pub(super) fn map_from_host(&mut self, id: PageId) -> Option<Step> {
        let is_filed = self.pages[id].is_filed();
        let frame = match self.pages[id].place {
            Place::Host(copy) => copy.frame,
            Place::Stored if !is_filed => return self.read_back(id),
            _ if !self.can_back(is_filed.into()) => return None,
            _ => match self.take_host_frame(Purpose::Arrival) {
                Ok(frame) if is_filed => return Some(self.begin_fill(id, frame)),
                Ok(frame) => frame,
                Err(step) => return step,
            },
        };
        // Kernels will write to the frame, so its hash and what is stored are void.
        self.drop_stored(id);
        self.pages[id].place = Place::Host(Saved { frame, hash: None });
        Some(self.begin_map(id, frame))
    }

    /// Takes an idle host frame. Failing that, the step that will make one, if there is any.
    pub(super) fn take_host_frame(&mut self, purpose: Purpose) -> Result<FrameId, Option<Step>> {
        loop {
            if let Some(frame) = self.idle_frame(Tier::Host) {
                self.frames.take(frame);
                return Ok(frame);
            }
            if let Some(step) = self.begin_create(Tier::Host) {
                return Err(Some(step));
            }
            if !self.reclaim_copy() {
                self.free_host_frame(purpose)?;
            }
        }
    }

    /// Reports the end of a step.
    pub fn finish(&mut self, step: &Step, outcome: Outcome) {
        self.traffic.steps -= 1;
        let (done, hash) = match outcome {
            Outcome::Done(hash) => (true, hash),
            Outcome::NoMemory | Outcome::Failed => (false, None),
        };
        let id = match *step {
            Step::Create(frame) => return self.finish_create(frame, outcome),
            Step::Destroy(frame) => {
                self.frames.pool_mut(frame.tier).destroying -= 1;
                if !done {
                    return self.frames.give_back(frame, None);
                }
                self.gauge(frame.tier).now -= 1 << self.page_shift;
                return self.frames.forget(frame);
            }
            Step::Map { page, frame } => {
                if done {
                    self.finish_map(page, frame);
                }
                page
            }
            Step::Unmap { page } => {
                if done {
                    self.finish_unmap(page);
                }
                page
            }
            Step::Check { page, .. } => {
                self.finish_check(page, hash);
                page
            }
            Step::Save { page, from, to, ref extents } => {
                self.traffic.saves -= 1;
                if done {
                    self.counters.bytes_out += bytes(extents);
                    self.finish_save(page, from, Saved { frame: to, hash }, extents);
                }
                page
            }
            Step::Load { page, to, ref extents, .. } => {
                self.traffic.loads -= 1;
                let Place::Standby { copy: Some(copy), .. } = self.pages[page].place else { unreachable!() };
                if done {
                    self.counters.bytes_in += bytes(extents);
                    self.traffic.arrived.push(page);
                    // No check could tell that the page is still what is stored.
                    if self.pages[page].stored.is_some_and(|stored| stored.hash.is_none()) {
                        self.drop_stored(page);
                    }
                } else {
                    self.pages[page].place = Place::Host(copy);
                    self.frames.give_back(to, None);
                }
                page
            }
            Step::Write { page, to, ref extents, .. } => {
                self.frames.get_mut(to).bytes = bytes(extents);
                self.counters.disk_written += u64::from(done) * bytes(extents);
                self.finish_write(page, to, extents, done);
                page
            }
            Step::Read { page, from, .. } => {
                self.counters.disk_read += u64::from(done) * self.frames.get(from).bytes;
                self.finish_read(page, done);
                page
            }
            Step::Fill { page, to, ref extents } => {
                self.counters.bytes_in += u64::from(done && to.tier == Tier::Vram) * bytes(extents);
                self.finish_fill(page, to, done, hash);
                page
            }
        };
        self.pages[id].moving = false;
        self.eviction.epoch += 1;
        self.tidy(id);
        self.note_leaving(id);
    }

    fn gauge(&mut self, tier: Tier) -> &mut super::Gauge {
        match tier {
            Tier::Vram => &mut self.counters.held,
            Tier::Host => &mut self.counters.host,
            Tier::Disk => &mut self.counters.disk,
        }
    }

    fn finish_create(&mut self, frame: FrameId, outcome: Outcome) {
        self.frames.pool_mut(frame.tier).creating -= 1;
        if let Outcome::Done(_) = outcome {
            let page_bytes = self.page_bytes();
            self.gauge(frame.tier).add(page_bytes);
            return self.frames.give_back(frame, None);
        }
        self.frames.forget(frame);
        if outcome == Outcome::NoMemory {
            // Someone else has the memory: make do with the frames that exist.
            let pool = self.frames.pool_mut(frame.tier);
            pool.ceiling = pool.count;
            self.set_limits();
        }
    }

    fn finish_map(&mut self, id: PageId, frame: FrameId) {
        self.counters.maps += 1;
        self.frames.get_mut(frame).mapped_at.push(id);
        let page = &mut self.pages[id];
        (page.mapping, page.last_use) = (Some(frame), self.counters.launches);
        page.remains.clear();
        if let Place::Standby { copy, .. } = page.place {
            page.place = Place::Vram { frame, copy };
        }
    }

    fn finish_unmap(&mut self, id: PageId) {
        let page = &mut self.pages[id];
        let frame = self.frames.get_mut(page.mapping.take().expect("it was mapped"));
        frame.mapped_at.retain(|page| *page != id);
        frame.last_page = frame.last_page.filter(|&last| last != id);
        (page.unmapped_at, page.guard) = (self.counters.allocations, None);
    }
}
