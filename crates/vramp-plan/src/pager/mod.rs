//! The heap and the pager as one state machine. It decides; its driver carries out the [`Step`]s
//! that it returns and reports back. Addresses here are offsets into the reserved range.

mod buffers;
mod cached;
mod evict;
mod filed;
mod frames;
mod groundwork;
mod lending;
mod limit;
mod outlook;
mod page;
mod pins;
mod records;
mod request;
mod spill;
mod steps;
mod study;
mod told;
mod unnamed;
mod upkeep;

use std::collections::VecDeque;

pub use buffers::{Allocation, Ask, BufferId, BufferInfo, Effort, NotABuffer, Refusal};
pub use frames::{FrameId, Tier};
pub use page::{Hash, PageId};
pub use request::{Claim, Progress, RequestId};
pub use steps::{Extents, Outcome, Step};
pub use study::Study;

use crate::heap::Heap;
use crate::order::{Clocks, Marks};
use crate::policy::Policy;
pub use crate::predict::Expected;

/// The sizes that a pager works within.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// The size of a page and of a frame, a power of two.
    pub page_bytes: u64,
    /// The VRAM budget, in frames.
    pub vram_frames: u32,
    /// The host budget, in frames.
    pub host_frames: u32,
    /// The disk budget, in frames.
    pub disk_frames: u32,
}

impl Geometry {
    /// Moving a page costs driver calls whatever its size, and each hole wastes part of one. This
    /// size keeps the calls cheaper than the copy and the waste under 2%.
    const LARGEST_PAGE: u64 = 16 << 20;
    /// In a smaller budget than this that waste costs more than the calls do, and pages are smaller.
    const LARGE_BUDGET: u64 = 6 << 30;
    /// The most addresses that a heap reserves.
    const LARGEST_SPAN: u64 = 2 << 40;
    /// The pages of addresses that are added for file-backed buffers, which no budget bounds.
    const FILED_PAGES: u64 = 1 << 16;

    /// Cuts budgets given in bytes into frames that are multiples of `granularity`.
    pub fn new(vram: u64, host: u64, granularity: u64) -> Self {
        let share = if vram < Self::LARGE_BUDGET {
            (vram / 64).min(Self::LARGEST_PAGE / 2)
        } else {
            Self::LARGEST_PAGE
        };
        let page_bytes = (1 << share.max(1).ilog2()).max(granularity);
        let [vram_frames, host_frames] = [vram, host].map(|bytes| Self::frames(bytes, page_bytes));
        Geometry { page_bytes, vram_frames, host_frames, disk_frames: 0 }
    }

    /// Adds a disk budget of `bytes`.
    pub fn with_disk(self, bytes: u64) -> Self {
        Geometry { disk_frames: Self::frames(bytes, self.page_bytes), ..self }
    }

    fn frames(bytes: u64, page_bytes: u64) -> u32 {
        (bytes.min(Self::LARGEST_SPAN / 2) / page_bytes).min(1 << 24) as u32
    }

    /// The size of the heap's address range. Holes cost only addresses, so it is generous.
    pub fn span(&self) -> u64 {
        let frames = u64::from(self.vram_frames + self.host_frames + self.disk_frames);
        (((frames + 256) * 16 + Self::FILED_PAGES) * self.page_bytes).min(Self::LARGEST_SPAN)
    }
}

/// A level and its high-water mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauge {
    /// The level now.
    pub now: u64,
    /// The highest level so far.
    pub peak: u64,
}

impl Gauge {
    /// Raises the level.
    #[inline]
    pub fn add(&mut self, amount: u64) {
        self.now += amount;
        self.peak = self.peak.max(self.now);
    }
}

/// What a pager has done, in bytes unless named otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// The number of buffers allocated.
    pub allocations: u64,
    /// The number of launches, copies and memsets that named a buffer.
    pub launches: u64,
    /// The number of those that ran with pages mapped from host memory.
    pub launches_from_host: u64,
    /// The sizes that live buffers asked for.
    pub live: Gauge,
    /// VRAM frames.
    pub held: Gauge,
    /// Host frames.
    pub host: Gauge,
    /// Disk frames.
    pub disk: Gauge,
    /// The buffers that were pinned on request, but for small ones, which never move anyway.
    pub pinned: Gauge,
    /// Copied to VRAM.
    pub bytes_in: u64,
    /// Copied to host memory.
    pub bytes_out: u64,
    /// Read from disk frames.
    pub disk_read: u64,
    /// Written to disk frames.
    pub disk_written: u64,
    /// The number of pages mapped.
    pub maps: u64,
}

/// One device's heap and pager.
pub struct Pager {
    /// The streams' progress, which the driver of the pager keeps up to date.
    pub clocks: Clocks,
    page_shift: u32,
    counters: Counters,
    policy: Policy,

    /// Small buffers, whose pages stay resident, then all others.
    heaps: [Heap; 2],
    small_region: u64,
    buffers: records::Buffers,
    /// Freed blocks that several streams may still be using.
    deferred: Vec<(records::Block, Marks)>,

    pages: page::Pages,
    live_pages: u32,
    pinned_pages: u32,
    maps_host_frames: bool,
    /// Live pages whose home is in files, and whether there has ever been one.
    filed_pages: u32,
    has_files: bool,
    frames: frames::Frames,
    burden: limit::Burden,

    requests: VecDeque<request::Request>,
    next_request: u64,
    /// Claims that hold their pages, the first request's included.
    open_claims: u32,
    eviction: evict::Eviction,
    spill: spill::Spill,
    outlook: outlook::Outlook,
    groundwork: groundwork::Groundwork,
    learning: study::Learning,
    traffic: steps::Traffic,
    upkeep: upkeep::Upkeep,
}

impl Pager {
    /// An empty heap.
    pub fn new(geometry: Geometry, policy: Policy) -> Self {
        let small_region = u64::from(geometry.vram_frames / 8).max(1) * geometry.page_bytes;
        Pager {
            clocks: Clocks::default(),
            page_shift: geometry.page_bytes.ilog2(),
            counters: Counters::default(),
            policy,
            heaps: [Heap::new(0..small_region), Heap::new(small_region..geometry.span())],
            small_region,
            buffers: Default::default(),
            deferred: Vec::new(),
            pages: Default::default(),
            live_pages: 0,
            pinned_pages: 0,
            maps_host_frames: true,
            filed_pages: 0,
            has_files: false,
            frames: frames::Frames::new(geometry),
            burden: Default::default(),
            requests: VecDeque::new(),
            next_request: 0,
            open_claims: 0,
            eviction: Default::default(),
            spill: Default::default(),
            outlook: Default::default(),
            groundwork: Default::default(),
            learning: Default::default(),
            traffic: Default::default(),
            upkeep: Default::default(),
        }
    }

    /// Never maps a page from host memory: work then waits for VRAM, or fails if it cannot fit.
    pub fn forbid_host_mappings(&mut self) {
        self.maps_host_frames = false;
    }

    /// What it has done so far.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// The size of a page.
    #[inline]
    pub fn page_bytes(&self) -> u64 {
        1 << self.page_shift
    }

    /// The bytes that `tier` may hold: its budget, or less if it is charged or the driver had no more.
    pub fn limit(&self, tier: Tier) -> u64 {
        u64::from(self.frames.pool(tier).limit) << self.page_shift
    }

    /// The bytes of pages that can still come to life before all tiers are full.
    pub fn room(&mut self) -> u64 {
        self.vacate_latest();
        u64::from(self.capacity().saturating_sub(self.homeless_pages())) << self.page_shift
    }

    /// Whether VRAM can hold every live page.
    #[inline]
    pub fn fits(&self) -> bool {
        self.live_pages <= self.frames.pool(Tier::Vram).limit
    }

    /// Whether the job has been over its budget lately, so that steps may come up at any time.
    #[inline]
    pub fn is_paging(&self) -> bool {
        self.outlook.has_overflowed || !self.fits()
    }

    /// Whether live pages fill more than half of VRAM. From then on every launch must be seen, both
    /// to learn from it and to know what it uses.
    #[inline]
    fn is_near_budget(&self) -> bool {
        self.live_pages > self.frames.pool(Tier::Vram).limit / 2
    }

    /// The live pages that need a frame in some tier.
    #[inline]
    fn homeless_pages(&self) -> u32 {
        self.live_pages - self.filed_pages
    }

    /// How many of those can be outside VRAM. One disk frame stays spare, so that a host frame can
    /// always be emptied for a page on its way in.
    #[inline]
    fn backing(&self) -> u32 {
        match self.frames.pool(Tier::Host).limit {
            0 => 0,
            host => host + self.frames.pool(Tier::Disk).limit.saturating_sub(1),
        }
    }

    /// How many can be live. One more frame stays spare, so that two pages can trade places.
    #[inline]
    fn capacity(&self) -> u32 {
        self.frames.pool(Tier::Vram).limit + self.backing().saturating_sub(1)
    }
}
