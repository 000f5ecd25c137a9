//! A nameless file of equal slots, each holding one page under a checksum that stays in memory.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::Path;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{Advice, FallocateFlags, Mode, OFlags, fadvise, fallocate, fdatasync, fstatfs};
use rustix::io::{Errno, retry_on_intr};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::channel::{Channel, Span, Way, check_size_limit};
use crate::error::Name;
use crate::faults::{self, Call, Fault};
use crate::{ALIGN, Cause, Result};

/// The `statfs` types of tmpfs and ramfs.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];

/// Pages on disk. No other user can open the file, and it is gone when the process is, however that ends.
/// Any number of threads may use it, each on a slot of its own.
#[derive(Debug)]
pub struct SpillFile {
    name: Name,
    channel: Channel,
    slot_bytes: u64,
    pages: Mutex<FxHashMap<u32, Page>>,
    /// Held from a buffered write to its flush: the kernel reports a failed flush to one caller only.
    flushing: Mutex<()>,
}

#[derive(Clone, Debug)]
struct Page {
    blocks: Vec<Range<u64>>,
    checksum: u64,
}

impl SpillFile {
    /// Makes an empty file in `dir`, for slots whose size is a multiple of [`ALIGN`].
    pub fn create(dir: &Path, slot_bytes: u64) -> Result<SpillFile> {
        assert!(slot_bytes > 0 && slot_bytes.is_multiple_of(ALIGN), "a slot is whole blocks");
        let name = Name { path: dir.into(), is_spill: true };
        let fd = create_nameless(dir).map_err(name.refused("create"))?;
        // Should reads be buffered, they must not bring the next slot into the cache.
        let _ = fadvise(&fd, 0, None, Advice::Random);
        Ok(SpillFile {
            name,
            channel: Channel::direct(fd),
            slot_bytes,
            pages: Mutex::default(),
            flushing: Mutex::new(()),
        })
    }

    /// The bytes that this user may still write in `dir`.
    pub fn free_space(dir: &Path) -> Result<u64> {
        let name = Name { path: dir.into(), is_spill: true };
        let stat = rustix::fs::statvfs(dir).map_err(name.refused("find room for"))?;
        Ok(stat.f_bavail.saturating_mul(stat.f_frsize))
    }

    /// Whether the file system keeps its files in RAM.
    pub fn is_in_memory(&self) -> bool {
        fstatfs(&self.channel.fd).is_ok_and(|stat| IN_MEMORY.contains(&(stat.f_type as u32)))
    }

    /// Whether transfers go past the page cache.
    pub fn is_direct(&self) -> bool {
        self.channel.is_direct()
    }

    /// What messages call it: "the spill file in DIR".
    pub fn name(&self) -> String {
        self.name.to_string()
    }

    fn start(&self, slot: u32) -> u64 {
        u64::from(slot) * self.slot_bytes
    }

    /// Takes the slot's space on the disk, where the file system can, so that writing it finds room.
    pub fn reserve(&self, slot: u32) -> Result<()> {
        let (fd, start) = (&self.channel.fd, self.start(slot));
        let result = match faults::next(&self.name.path, Call::Reserve) {
            Some(Fault::Full) => Err(Errno::NOSPC),
            Some(Fault::Io) => Err(Errno::IO),
            _ => check_size_limit(start + self.slot_bytes).and_then(|()| {
                retry_on_intr(|| fallocate(fd, FallocateFlags::empty(), start, self.slot_bytes))
            }),
        };
        match result {
            Ok(()) | Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => Ok(()),
            Err(errno) => {
                // A call that ran out of room keeps what it got.
                if !self.pages.lock().contains_key(&slot) {
                    self.release(slot);
                }
                Err(self.name.refused("grow")(errno))
            }
        }
    }

    /// Forgets the slot's page, and gives its space back where the file system can.
    pub fn release(&self, slot: u32) {
        self.pages.lock().remove(&slot);
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = retry_on_intr(|| fallocate(&self.channel.fd, punch, self.start(slot), self.slot_bytes));
    }

    /// Stores the blocks of `frame` that hold `parts`, in place of the slot's page, and returns their size.
    /// After an error the slot holds no page.
    ///
    /// # Safety
    /// `frame` is a slot's size and aligned to [`ALIGN`], and nothing writes it meanwhile.
    pub unsafe fn write(&self, slot: u32, frame: *const u8, parts: &[Range<u64>]) -> Result<u64> {
        let blocks = blocks_of(parts);
        assert!(blocks.iter().all(|block| block.end <= self.slot_bytes), "parts are within the frame");
        self.pages.lock().remove(&slot);
        let spans = self.spans(slot, frame.cast_mut(), &blocks);
        let flushing = (!self.is_direct()).then(|| self.flushing.lock());
        // SAFETY: the spans are within the frame, which the caller vouches for.
        unsafe { self.channel.transfer(&self.name, Way::Write, &spans) }?;
        if !self.is_direct() {
            retry_on_intr(|| fdatasync(&self.channel.fd)).map_err(self.name.refused("write"))?;
            self.uncache(slot);
        }
        drop(flushing);
        // SAFETY: as above.
        let checksum = unsafe { checksum(&spans) };
        self.pages.lock().insert(slot, Page { blocks, checksum });
        Ok(spans.iter().map(|span| span.bytes).sum())
    }

    /// Brings back the blocks that the last write stored, checks them, and returns their size. After an
    /// error the frame holds nothing of use.
    ///
    /// # Safety
    /// `frame` is a slot's size and aligned to [`ALIGN`], and nothing else uses it meanwhile.
    pub unsafe fn read(&self, slot: u32, frame: *mut u8) -> Result<u64> {
        let offset = self.start(slot);
        let page = self.pages.lock().get(&slot).cloned();
        let page = page.ok_or_else(|| self.name.error(Cause::Ended { offset }))?;
        let spans = self.spans(slot, frame, &page.blocks);
        // SAFETY: the spans are within the frame, which the caller vouches for.
        unsafe { self.channel.transfer(&self.name, Way::Read, &spans) }?;
        if !self.is_direct() {
            self.uncache(slot);
        }
        // SAFETY: as above.
        match unsafe { checksum(&spans) } == page.checksum {
            true => Ok(spans.iter().map(|span| span.bytes).sum()),
            false => Err(self.name.error(Cause::Corrupt { offset })),
        }
    }

    fn spans(&self, slot: u32, frame: *mut u8, blocks: &[Range<u64>]) -> Vec<Span> {
        let span = |run: &Range<u64>| {
            Span::whole(
                self.start(slot) + run.start,
                frame.wrapping_add(run.start as usize),
                run.end - run.start,
            )
        };
        blocks.iter().map(span).collect()
    }

    /// A page was spilled to save memory, so the page cache must not keep it.
    fn uncache(&self, slot: u32) {
        let _ =
            fadvise(&self.channel.fd, self.start(slot), NonZeroU64::new(self.slot_bytes), Advice::DontNeed);
    }
}

fn create_nameless(dir: &Path) -> rustix::io::Result<OwnedFd> {
    // With O_TMPFILE, O_EXCL means that the file can never be given a name.
    let (flags, mode) = (OFlags::RDWR | OFlags::CLOEXEC | OFlags::EXCL, Mode::RUSR | Mode::WUSR);
    match rustix::fs::open(dir, flags | OFlags::TMPFILE, mode) {
        Err(Errno::OPNOTSUPP | Errno::ISDIR | Errno::INVAL) => {
            let path = dir.join(format!(".vramp-{:016x}", RandomState::new().hash_one(std::process::id())));
            let fd = rustix::fs::open(&path, flags | OFlags::CREATE, mode)?;
            rustix::fs::unlink(&path).map(|()| fd)
        }
        result => result,
    }
}

/// Rounds sorted parts outwards to whole blocks, and joins those that then touch.
fn blocks_of(parts: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut blocks: Vec<Range<u64>> = Vec::new();
    for part in parts.iter().filter(|part| !part.is_empty()) {
        let (start, end) = (part.start - part.start % ALIGN, part.end.next_multiple_of(ALIGN));
        match blocks.last_mut() {
            Some(last) if (last.start..=last.end).contains(&start) => last.end = last.end.max(end),
            _ => blocks.push(start..end),
        }
    }
    blocks
}

unsafe fn checksum(spans: &[Span]) -> u64 {
    spans.iter().fold(0, |seed, span| {
        // SAFETY: the caller vouches for the memory.
        xxh3_64_with_seed(unsafe { std::slice::from_raw_parts(span.memory, span.bytes as usize) }, seed)
    })
}
