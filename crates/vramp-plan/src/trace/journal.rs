//! What a file says of one device beyond its [`Trace`]: times, addresses, call sites, the memory
//! that the allocator held, and blocks older than the history.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Event, Trace};

/// A place in a program: a frame of a stack, or an operation, which has only a name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// The function or the operation.
    pub name: String,
    /// Empty if unknown.
    pub file: String,
    /// 0 if unknown.
    pub line: u64,
}

/// Who asked for a block, as indices into [`Journal::sites`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The program's own line, or else what comes closest to one.
    pub site: Option<u32>,
    /// The line of a library that allocated on its behalf.
    pub(crate) through: Option<u32>,
}

/// One allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// 0 in a vramp trace.
    pub(crate) address: u64,
    /// The size asked for.
    pub bytes: u64,
    /// Who asked for it.
    pub origin: Origin,
    /// Whether it is live from the start, and so in no [`Trace`].
    pub is_older: bool,
}

/// One thing that happened to memory. Blocks are indices into [`Journal::blocks`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// A block is allocated.
    Allocate(u32),
    /// A block is freed.
    Free(u32),
    /// The allocator takes these addresses' memory from the driver.
    Hold(Range<u64>),
    /// It gives them back.
    Release(Range<u64>),
    /// An allocation of this many bytes fails.
    Fail(u64),
}

/// The history of one device's memory. Its allocations, and its frees of blocks that are not older,
/// are those of the device's [`Trace`], in the same order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Journal {
    /// Every block, in order of first mention.
    pub blocks: Vec<Block>,
    /// Oldest first.
    pub changes: Vec<Change>,
    /// The time of each change in microseconds, from any origin. Empty unless all have one.
    pub micros: Vec<u64>,
    /// What the allocator holds after the last change, if the file says.
    pub(crate) segments: Vec<Range<u64>>,
    /// No two are alike.
    pub sites: Vec<Site>,
}

impl Journal {
    /// The journal of a vramp trace. A buffer's site is the first operation that uses it.
    pub fn of(trace: &Trace) -> Journal {
        let mut scribe = Scribe::default();
        let mut sites = vec![None; trace.operations.len()];
        for event in &trace.events {
            match event {
                Event::Allocate { bytes, .. } => scribe.allocate(0, *bytes),
                Event::Free { buffer, .. } => scribe.free(*buffer),
                Event::Launch { operation, uses, .. } => {
                    let name = &trace.operations[*operation as usize];
                    let site = *sites[*operation as usize]
                        .get_or_insert_with(|| scribe.site(Site { name: name.clone(), ..Site::default() }));
                    for used in uses {
                        scribe.journal.blocks[used.buffer as usize].origin.site.get_or_insert(site);
                    }
                }
                _ => {}
            }
        }
        scribe.finish()
    }
}

/// A journal in the making. A reader sets `now` and `origin` before each event.
#[derive(Default)]
pub(super) struct Scribe {
    pub(super) now: Option<u64>,
    pub(super) origin: Origin,
    pub(super) journal: Journal,
    /// The block of each of the trace's buffers.
    buffers: Vec<u32>,
    sites: FxHashMap<Site, u32>,
}

impl Scribe {
    pub(super) fn site(&mut self, site: Site) -> u32 {
        *self.sites.entry(site).or_insert_with_key(|site| {
            self.journal.sites.push(site.clone());
            self.journal.sites.len() as u32 - 1
        })
    }

    pub(super) fn note(&mut self, change: Change) {
        self.journal.changes.push(change);
        self.journal.micros.extend(self.now);
    }

    pub(super) fn allocate(&mut self, address: u64, bytes: u64) {
        let block = self.add(Block { address, bytes, origin: self.origin, is_older: false });
        self.buffers.push(block);
        self.note(Change::Allocate(block));
    }

    pub(super) fn free(&mut self, buffer: u32) {
        self.note(Change::Free(self.buffers[buffer as usize]));
    }

    /// Frees a block that the history never allocates. The stack of a free does not say who made it.
    pub(super) fn free_older(&mut self, address: u64, bytes: u64) {
        let block = self.add(Block { address, bytes, origin: Origin::default(), is_older: true });
        self.note(Change::Free(block));
    }

    /// Notes a block that is in use at the end: the trace's `buffer`, or else an older one.
    pub(super) fn remains(&mut self, buffer: Option<u32>, address: u64, bytes: u64, origin: Origin) {
        match buffer.map(|buffer| &mut self.journal.blocks[self.buffers[buffer as usize] as usize]) {
            Some(block) if block.origin.site.is_none() => block.origin = origin,
            Some(_) => {}
            None => _ = self.add(Block { address, bytes, origin, is_older: true }),
        }
    }

    pub(super) fn finish(mut self) -> Journal {
        if self.journal.micros.len() < self.journal.changes.len() {
            self.journal.micros = Vec::new();
        }
        self.journal
    }

    fn add(&mut self, block: Block) -> u32 {
        self.journal.blocks.push(block);
        self.journal.blocks.len() as u32 - 1
    }
}
