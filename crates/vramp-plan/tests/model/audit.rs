//! The promises that are checked at each step, allocation and free.

use std::ops::Range;

use rustc_hash::FxHashMap;
use vramp_plan::pager::{Extents, FrameId, Hash, PageId, Step, Tier};

use crate::memory::CELL;
use crate::world::World;

/// The pager may copy a gap between live bytes if this many would fit in a page.
const GAPS_PER_PAGE: u64 = 256;

#[derive(Default)]
pub struct Audit {
    /// The job has outgrown VRAM, the driver has had less than the budget, or a wait has expired.
    pub may_be_absent: bool,
    /// What pages held when they were saved, for as long as the pager has no cause to drop the copy.
    saved: FxHashMap<PageId, (Extents, Hash)>,
}

impl Audit {
    pub fn forgive_absence(&mut self) {
        self.may_be_absent = true;
    }

    pub fn forgive_all_saves(&mut self) {
        self.saved.clear();
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

fn page_of(step: &Step) -> Option<PageId> {
    match *step {
        Step::Create(_) | Step::Destroy(_) => None,
        Step::Map { page, .. }
        | Step::Unmap { page }
        | Step::Check { page, .. }
        | Step::Save { page, .. }
        | Step::Load { page, .. }
        | Step::Write { page, .. }
        | Step::Read { page, .. }
        | Step::Fill { page, .. } => Some(page),
    }
}

fn frames_of(step: &Step) -> Vec<FrameId> {
    match *step {
        Step::Unmap { .. } => vec![],
        Step::Create(frame) | Step::Destroy(frame) | Step::Map { frame, .. } | Step::Check { frame, .. } => {
            vec![frame]
        }
        Step::Fill { to, .. } => vec![to],
        Step::Save { from, to, .. }
        | Step::Load { from, to, .. }
        | Step::Write { from, to, .. }
        | Step::Read { from, to, .. } => vec![from, to],
    }
}

impl World {
    pub fn budget(&self, tier: Tier) -> u64 {
        let geometry = self.setup.geometry;
        u64::from([geometry.vram_frames, geometry.host_frames, geometry.disk_frames][tier as usize])
    }

    /// The frames that `tier` may hold now.
    pub fn limit(&self, tier: Tier) -> u64 {
        self.pager.limit(tier) / self.setup.geometry.page_bytes
    }

    /// One host frame and one disk frame stay spare.
    pub fn capacity(&self) -> u64 {
        let outside = self.limit(Tier::Host).checked_sub(1);
        self.limit(Tier::Vram) + outside.map_or(0, |host| host + self.limit(Tier::Disk).saturating_sub(1))
    }

    pub fn audit_placement(&mut self, buffer: usize, align: u64) {
        let range = &self.buffers[buffer].range;
        assert_eq!(range.start % align.max(512), 0, "{range:?} is not aligned to {align}");
        assert!(range.end <= self.setup.geometry.span(), "{range:?} is outside the heap");
        let mut others = self.live.iter().filter(|&&other| other != buffer);
        assert!(others.all(|&other| !overlap(range, &self.buffers[other].range)), "{range:?} is taken");
        let live_pages = self.live_pages();
        let frames: u64 = [Tier::Vram, Tier::Host, Tier::Disk].map(|tier| self.budget(tier)).iter().sum();
        assert!(live_pages <= frames || self.setup.has_files, "{range:?} is overcommitted");
        self.audit.may_be_absent |= live_pages > self.budget(Tier::Vram);
        self.audit_tenancy(buffer);
    }

    pub fn audit_refusal(&mut self, bytes: u64, align: u64) {
        let (needed, live) = (bytes.max(align).div_ceil(self.setup.geometry.page_bytes), self.live_pages());
        assert!(live + needed > self.capacity(), "{bytes} bytes are refused beside {live} live pages");
        self.note("a refusal");
    }

    /// A buffer has come or gone.
    pub fn audit_tenancy(&mut self, buffer: usize) {
        self.memory.pages_of(&self.buffers[buffer].range).for_each(|page| _ = self.audit.saved.remove(&page));
        let live = self.live_ranges().map(|it| it.end - it.start);
        assert_eq!(self.pager.counters().live.now, live.sum::<u64>());
    }

    pub fn audit_presence(&self, buffer: usize) {
        for page in self.memory.pages_of(&self.buffers[buffer].range).filter(|_| !self.audit.may_be_absent) {
            assert_eq!(self.memory.tier_at(page), Some(Tier::Vram), "{page:?}, though the job fits");
        }
    }

    /// Copies may be dropped once the host tier is full.
    pub fn audit_host_pressure(&mut self) {
        let reserve = u64::from(self.budget(Tier::Disk) > 0) * self.limit(Tier::Host) / 32;
        if !self.audit.saved.is_empty()
            && self.memory.frame_count(Tier::Host) + self.steps.len() as u64 + reserve
                >= self.limit(Tier::Host)
        {
            self.audit.forgive_all_saves();
        }
    }

    pub fn audit_beginning(&mut self, step: &Step) {
        let (page, frames) = (page_of(step), frames_of(step));
        for (other, _) in &self.steps {
            let shares_frame = frames_of(other).iter().any(|frame| frames.contains(frame));
            assert!(!shares_frame && (page.is_none() || page != page_of(other)), "{step:?} races {other:?}");
        }
        // Frames that exist have distinct numbers, so this bounds how many there are.
        assert!(
            frames.iter().all(|it| u64::from(it.index) < self.budget(it.tier)),
            "{step:?} is over budget"
        );
        self.audit_effect(step);
        match step {
            Step::Check { extents, .. } if self.setup.has_files && *extents == self.memory.whole() => {
                self.note("a check")
            }
            Step::Write { page, extents, .. } | Step::Fill { page, extents, .. } => {
                self.audit.saved.remove(page);
                self.audit_extents(*page, extents);
                self.note(if matches!(step, Step::Fill { .. }) { "a fill" } else { "a write" });
            }
            Step::Read { page, .. } => _ = self.audit.saved.remove(page),
            Step::Check { page, extents, .. } => {
                self.audit_extents(*page, extents);
                self.note("a check");
            }
            Step::Load { page, extents, .. } => self.audit_extents(*page, extents),
            Step::Save { page, from, extents, .. } => {
                self.audit_extents(*page, extents);
                let contents = (extents.clone(), self.memory.hash(*from, extents));
                let before = self.audit.saved.insert(*page, contents.clone());
                let is_repeat = before == Some(contents) && !extents.is_empty();
                assert!(!(is_repeat && self.setup.is_hashing), "{step:?}: it has not changed");
            }
            Step::Map { page, frame } if frame.tier == Tier::Host => {
                self.audit.saved.remove(page);
                self.note("a map from host");
            }
            _ => {}
        }
    }

    /// Only an unmapped page is copied, and only the bytes that work may still read.
    fn audit_extents(&mut self, page: PageId, extents: &Extents) {
        assert_eq!(self.memory.tier_at(page), None, "{page:?} is copied while mapped");
        self.dying.retain(|(_, marks)| !self.pager.clocks.have_passed(marks));
        let buffers = self.live.iter().chain(self.dying.iter().map(|(buffer, _)| buffer));
        let bounds = self.memory.bytes_of(page);
        let mut alive: Vec<_> =
            buffers.map(|&it| &self.buffers[it].range).filter(|it| overlap(it, &bounds)).collect();
        alive.sort_by_key(|range| range.start);
        assert!(extents.windows(2).all(|pair| pair[0].end <= pair[1].start), "{extents:?} overlap");
        for extent in extents {
            let (mut covered, mut gap) = (bounds.start + extent.start, 0);
            for range in &alive {
                if range.start <= covered + gap && covered < range.end {
                    covered = range.end.next_multiple_of(CELL);
                    gap = self.setup.geometry.page_bytes / GAPS_PER_PAGE;
                }
            }
            assert!(
                bounds.start + extent.end <= covered.min(bounds.end),
                "{page:?} {extent:?} has dead bytes"
            );
        }
    }

    /// Nothing is taken from under unfinished work, from a pinned buffer, or from a job that fits.
    pub fn audit_effect(&self, step: &Step) {
        let named = || self.streams.accesses().filter(|access| access.named);
        match *step {
            Step::Unmap { page } => {
                let bounds = self.memory.bytes_of(page);
                assert!(
                    named().all(|access| !overlap(&access.range, &bounds)),
                    "{step:?} under running work"
                );
                for buffer in self.live.iter().map(|&buffer| &self.buffers[buffer]) {
                    if buffer.is_known && overlap(&buffer.range, &bounds) {
                        assert!(!buffer.is_pinned, "{step:?}: it is pinned");
                        assert!(self.audit.may_be_absent, "{step:?}, though the job has always fitted");
                    }
                }
            }
            Step::Create(_) | Step::Destroy(_) | Step::Map { .. } => {}
            _ => {
                let frames = frames_of(step);
                let mut pages = named().flat_map(|access| self.memory.pages_of(&access.range));
                assert!(
                    pages.all(|page| !frames.contains(&self.memory.table[&page])),
                    "{step:?} under running work"
                );
            }
        }
    }

    pub fn audit_failure(&mut self, step: &Step) {
        page_of(step).into_iter().for_each(|page| _ = self.audit.saved.remove(&page));
        self.note(match step {
            Step::Create(_) => "a failed create",
            Step::Destroy(_) => "a failed destroy",
            Step::Map { .. } => "a failed map",
            Step::Unmap { .. } => "a failed unmap",
            Step::Check { .. } => "a failed check",
            Step::Save { .. } => "a failed save",
            Step::Load { .. } => "a failed load",
            Step::Write { .. } => "a failed write",
            Step::Read { .. } => "a failed read",
            Step::Fill { .. } => "a failed fill",
        });
    }
}
