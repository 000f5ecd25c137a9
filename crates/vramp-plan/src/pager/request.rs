//! Getting pages for a piece of work, and keeping them until it is queued.
//!
//! A claim whose pages are all in place is granted at once. Others queue, and only the first in the
//! queue holds its pages, so two launches never each hold half of what both need.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use super::page::{Page, Place};
use super::{BufferId, BufferInfo, PageId, Pager, Step, Tier};
use crate::order::Mark;
use crate::predict::Part;

/// How many missing pages one look at a request's progress covers, on average.
const PAGES_PER_LOOK: usize = 256;

/// The bytes that a piece of work names.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    /// In the order that they were named, with repeats.
    buffers: SmallVec<[(BufferId, Part); 8]>,
    /// Runs of pages, which may overlap.
    runs: SmallVec<[Range<u32>; 8]>,
}

impl Claim {
    /// Whether it names nothing.
    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    #[inline]
    pub(super) fn pages(&self) -> impl Iterator<Item = PageId> + '_ {
        self.runs.iter().cloned().flatten().map(PageId)
    }

    /// A claim on pages alone, which ends when its request is granted.
    pub(super) fn of_pages(runs: impl IntoIterator<Item = Range<u32>>) -> Claim {
        Claim { runs: runs.into_iter().collect(), ..Claim::default() }
    }

    pub(super) fn named(&self) -> &[(BufferId, Part)] {
        &self.buffers
    }

    pub(super) fn page_count(&self) -> u64 {
        self.runs.iter().map(|run| run.len() as u64).sum()
    }

    /// Makes the runs disjoint.
    pub(super) fn normalize(&mut self) {
        self.runs.sort_unstable_by_key(|run| run.start);
        self.runs.dedup_by(|run, earlier| {
            let touches = run.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(run.end);
            }
            touches
        });
    }
}

/// A claim that has to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(u64);

/// How far a request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Another request is ahead of it.
    Queued,
    /// Some pages are not in place yet: this many, or fewer in a very large request.
    Missing(usize),
    /// Every page is in place.
    Ready,
}

/// Where a page has to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    Resident,
    /// Mapped, from either tier.
    Mapped,
    /// Anywhere, as long as its addresses do not lead to another page's bytes.
    NotStale,
    /// Out of the program's reach, unless something else keeps it mapped.
    Unmapped,
}

#[derive(Debug)]
pub(super) struct Request {
    id: RequestId,
    claim: Claim,
    goal: Goal,
    /// `None` until it is first in the queue and holds its pages.
    missing: Option<VecDeque<(PageId, Goal)>>,
    /// How many looks at its progress there have been since one covered every page.
    looks: usize,
}

impl Pager {
    /// Adds the part of `buffer` that lies in `range` to a claim.
    #[inline]
    pub fn name(&self, claim: &mut Claim, buffer: BufferInfo, range: Range<u64>) {
        let part = range.start.max(buffer.start)..range.end.min(buffer.start + buffer.bytes);
        if !part.is_empty() {
            let within = part.start - buffer.start..part.end - buffer.start;
            claim.buffers.push((buffer.id, Part::new(within, buffer.bytes)));
            claim.runs.push(self.pages_of(part));
        }
    }

    /// Holds a claim's pages where they are, or queues a request for them. Either way, the claim
    /// ends in [`Pager::release`], unless its request is cancelled. Work that is about to be queued
    /// gives its `operation`: any number that is the same whenever the same kernel or copy runs.
    pub fn hold(&mut self, claim: &mut Claim, operation: Option<u64>) -> Option<RequestId> {
        if claim.is_empty() {
            return None;
        }
        claim.normalize();
        self.counters.launches += 1;
        claim.named().iter().for_each(|&(id, _)| self.note_named(id));
        self.note_launched(operation.unwrap_or(u64::MAX), claim);
        if claim.pages().all(|id| self.pages[id].is_resident()) {
            self.take_holds(claim);
            return None;
        }
        Some(self.enqueue(claim.clone(), Goal::Resident))
    }

    /// Ends a held claim. Its work, if it was queued, ends at `until`, which the clocks know of.
    pub fn release(&mut self, claim: &Claim, until: Option<Mark>) {
        claim.pages().for_each(|id| self.pages[id].holds -= 1);
        self.open_claims -= u32::from(!claim.is_empty());
        self.eviction.epoch += 1;
        let Some(mark) = until else { return };
        claim.pages().for_each(|id| self.pages[id].add_use(mark));
        for &(id, _) in &claim.buffers {
            self.buffers.get_mut(id).into_iter().for_each(|buffer| buffer.uses.add(mark));
        }
    }

    /// Asks for what a new buffer's pages need: frames if the job fits, else only safety.
    pub(super) fn request_backing(&mut self, pages: Range<u32>, pinned: bool) -> Option<RequestId> {
        self.request_pages(pages, if pinned || self.fits() { Goal::Resident } else { Goal::NotStale })
    }

    pub(super) fn request_pages(&mut self, pages: Range<u32>, goal: Goal) -> Option<RequestId> {
        let claim = Claim::of_pages([pages]);
        let is_done = claim.pages().all(|id| self.has_reached(&self.pages[id], goal));
        (!is_done).then(|| self.enqueue(claim, goal))
    }

    pub(super) fn enqueue(&mut self, claim: Claim, goal: Goal) -> RequestId {
        self.vacate_latest();
        self.next_request += 1;
        let id = RequestId(self.next_request);
        self.requests.push_back(Request { id, claim, goal, missing: None, looks: 0 });
        self.admit();
        id
    }

    pub(super) fn take_holds(&mut self, claim: &Claim) {
        self.open_claims += u32::from(!claim.is_empty());
        for id in claim.pages() {
            let page = &mut self.pages[id];
            page.holds += 1;
            page.last_use = self.counters.launches;
        }
    }

    /// Lets the first request hold its pages. Those beyond the budget may come from host memory.
    fn admit(&mut self) {
        let Some(mut request) = self.requests.pop_front() else { return };
        if request.missing.is_none() {
            self.take_holds(&request.claim);
            request.claim.pages().for_each(|id| self.stay(id));
            let mut missing: Vec<_> = request.claim.pages().map(|id| (id, request.goal)).collect();
            let room = self.frames.pool(Tier::Vram).limit.saturating_sub(self.pinned_pages) as usize;
            if request.goal == Goal::Resident && missing.len() > room {
                missing.sort_by_key(|&(id, _)| match self.pages[id].place {
                    Place::Vram { .. } | Place::Standby { .. } => 0,
                    _ => 1 + u8::from(self.pages[id].is_mapped_from_host()),
                });
                let unpinned = missing.iter_mut().filter(|(id, _)| self.pages[*id].pins == 0);
                unpinned.skip(room).for_each(|(_, goal)| *goal = Goal::Mapped);
            }
            request.missing = Some(missing.into());
        }
        self.requests.push_front(request);
    }

    pub(super) fn has_reached(&self, page: &Page, goal: Goal) -> bool {
        let cannot_move = || page.pins > 0 || page.uses.iter().any(|mark| self.clocks.is_stalled(mark));
        match goal {
            _ if !page.is_live() => true,
            Goal::Unmapped => !page.moving && (page.mapping.is_none() || page.holds > 1 || cannot_move()),
            _ if page.is_resident() => true,
            Goal::NotStale => !page.is_stale(),
            Goal::Mapped => page.is_mapped_from_host(),
            Goal::Resident => page.is_mapped_from_host() && cannot_move(),
        }
    }

    /// How far a request has come.
    pub fn progress(&mut self, id: RequestId) -> Progress {
        let Some(first) = self.requests.front_mut().filter(|first| first.id == id) else {
            return Progress::Queued;
        };
        let mut missing = first.missing.take().expect("the first request is admitted");
        // Pages are served from the front, so most looks at a large request go no further.
        first.looks = if (first.looks + 1) * PAGES_PER_LOOK < missing.len() { first.looks + 1 } else { 0 };
        let most = if first.looks == 0 { missing.len() } else { PAGES_PER_LOOK };
        let (mut seen, mut kept) = (0, 0);
        while seen < missing.len() && kept < most {
            let (id, goal) = missing[seen];
            if !self.has_reached(&self.pages[id], goal) {
                missing[kept] = (id, goal);
                kept += 1;
            }
            seen += 1;
        }
        missing.drain(kept..seen);
        let progress = if missing.is_empty() { Progress::Ready } else { Progress::Missing(missing.len()) };
        self.requests[0].missing = Some(missing);
        progress
    }

    /// Ends a request that is ready. A claim from [`Pager::hold`] now holds its pages.
    pub fn grant(&mut self, id: RequestId) {
        let request = self.requests.pop_front().filter(|first| first.id == id).expect("it is ready");
        if request.claim.buffers.is_empty() {
            self.release(&request.claim, None);
        } else if request.goal == Goal::Resident
            && request.claim.pages().any(|id| self.pages[id].is_mapped_from_host())
        {
            self.counters.launches_from_host += 1;
        }
        self.admit();
    }

    /// Ends a request that will not be granted.
    pub fn cancel(&mut self, id: RequestId) {
        let index = self.requests.iter().position(|request| request.id == id);
        let request = index.and_then(|index| self.requests.remove(index)).expect("it is queued");
        if request.missing.is_some() {
            self.release(&request.claim, None);
        }
        self.admit();
    }

    /// Stops the first request from waiting on running work: busy pages stay, and what is missing
    /// is mapped from host memory.
    pub fn expire(&mut self) {
        self.clocks.declare_stalled();
        let missing = self.requests.front_mut().and_then(|first| first.missing.as_mut());
        for (_, goal) in missing.into_iter().flatten().filter(|(_, goal)| *goal == Goal::Resident) {
            *goal = Goal::Mapped;
        }
    }

    /// Whether the first request waits for a page.
    pub fn is_awaited(&self, page: PageId) -> bool {
        self.pages[page].holds > 0
    }

    /// Whether waiting is pointless: no step or other claim is under way, and no stream has work but those that
    /// have not moved since a wait expired. It holds only right after `next_step` gave nothing.
    pub fn is_stuck(&self) -> bool {
        self.is_idle()
            && self.open_claims <= 1
            && self.clocks.unfinished().iter().all(|mark| self.clocks.is_stalled(mark))
    }

    /// The next step for the first request. Failing that, how many VRAM frames it still needs.
    pub(super) fn serve(&mut self) -> Result<Step, u32> {
        let Some(missing) = self.requests.front_mut().and_then(|first| first.missing.take()) else {
            return Err(0);
        };
        let (mut frames_wanted, mut host_is_full, mut can_map) = (0, false, None);
        // Whether a page has found no VRAM frame, and whether one has found no way from the disk.
        let mut is_blocked = [false; 2];
        let step = missing.iter().find_map(|&(id, goal)| {
            let page = &self.pages[id];
            if page.moving || self.has_reached(page, goal) {
                return None;
            }
            if page.mapping.is_some() {
                // Stale, or mapped from host memory. Only this request may be holding it.
                let can_go = (page.is_stale() || page.holds == 1) && self.clocks.have_passed(&page.uses);
                return can_go.then(|| self.begin_unmap(id));
            }
            let in_vram = page.is_in_vram();
            // A search for a host frame that fails looks at every page, so one is enough.
            let is_on_disk = matches!(page.place, Place::Stored) && !page.is_filed();
            if goal == Goal::Mapped
                && !in_vram
                && (!host_is_full || matches!(page.place, Place::Host(_)))
                && *can_map.get_or_insert_with(|| self.maps_host_frames && self.can_map_from_host())
            {
                match self.map_from_host(id) {
                    Some(step) => return Some(step),
                    None => host_is_full = true,
                }
            }
            // Once one page found no frame, the others only count.
            let may_go = in_vram || !(is_blocked[0] || (is_on_disk && is_blocked[1]));
            let step = if may_go { self.bring_in(id) } else { None };
            is_blocked[usize::from(is_on_disk)] = true;
            frames_wanted += u32::from(step.is_none());
            step
        });
        self.requests[0].missing = Some(missing);
        step.ok_or(frames_wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pager::{Ask, Effort, Geometry, Outcome};
    use crate::policy::Policy;

    #[test]
    fn a_look_at_a_huge_request_seldom_covers_all_of_it() {
        const PAGES: u32 = 4096;
        let geometry = Geometry { page_bytes: 1 << 21, vram_frames: 32, host_frames: PAGES, disk_frames: 0 };
        let mut pager = Pager::new(geometry, Policy::Lru);
        let ask = Ask { bytes: (u64::from(PAGES) << 21) - 512, align: 1, stream: None, tag: 0 };
        let start = pager.allocate(ask, Effort::Full).ok().unwrap().start;
        let mut claim = Claim::default();
        pager.name(&mut claim, pager.find(start).unwrap(), 0..u64::MAX);
        let request = pager.hold(&mut claim, None).unwrap();

        let (mut looks, mut covered) = (0, 0);
        while let Progress::Missing(missing) = pager.progress(request) {
            looks += 1;
            covered += if pager.requests[0].looks == 0 { missing } else { PAGES_PER_LOOK };
            let step = pager.next_step().unwrap();
            pager.finish(&step, Outcome::Done(None));
        }
        assert!(covered <= 2 * PAGES_PER_LOOK * looks, "{covered} pages in {looks} looks");
        assert!(claim.pages().all(|id| pager.pages[id].mapping.is_some()));
    }
}
