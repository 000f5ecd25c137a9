//! Virtual memory as a GPU driver offers it: frames are extents of one memfd, and reservations are
//! address ranges that fault until a frame is mapped into them.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustc_hash::FxHashMap;
use rustix::fs::{FallocateFlags, MemfdFlags, Mode, OFlags, SeekFrom};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};

use super::refused;
use crate::{Addr, Error, Frame, Result, Tier};

/// Starts every new frame, so that code which counts on zeros fails. Filling the whole frame would
/// commit its memory.
const POISON: [u8; 4096] = [0xa5; 4096];

const INACCESSIBLE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

struct Extent {
    tier: Tier,
    len: u64,
    mappings: usize,
    /// The file and offset of a frame that processes share. Its memory lasts as long as that file.
    shared: Option<(OwnedFd, u64)>,
}

struct Mapping {
    len: u64,
    frame: Frame,
}

/// A device's frames, reservations and mappings.
pub struct Memory {
    /// One file for all frames: a descriptor each would soon reach the process's limit.
    file: OwnedFd,
    /// A frame's handle is its offset in the file. Offsets are never reused, so neither are handles.
    file_len: u64,
    granularity: u64,
    free_vram: u64,
    frames: FxHashMap<u64, Extent>,
    reservations: BTreeMap<Addr, u64>,
    mappings: BTreeMap<Addr, Mapping>,
}

pub fn os_error(call: &'static str) -> impl Fn(Errno) -> Error {
    move |errno| match errno {
        Errno::NOMEM | Errno::NOSPC => Error::OutOfMemory { call },
        _ => Error::Driver { call, code: errno.raw_os_error(), text: errno.kind().to_string() },
    }
}

/// Makes a range fault again, and keeps it reserved.
///
/// # Safety
/// The range must lie in a reservation.
unsafe fn cover(start: Addr, len: u64) -> rustix::io::Result<()> {
    let flags = INACCESSIBLE | MapFlags::FIXED;
    // SAFETY: only frames are mapped in a reservation, so no memory of Rust's is replaced.
    unsafe { rustix::mm::mmap_anonymous(start as *mut c_void, len as usize, ProtFlags::empty(), flags) }?;
    Ok(())
}

/// Gives addresses back to the kernel.
///
/// # Safety
/// The caller must own the range.
unsafe fn release(start: Addr, len: u64) -> rustix::io::Result<()> {
    if len == 0 {
        return Ok(());
    }
    // SAFETY: the caller owns the range.
    unsafe { rustix::mm::munmap(start as *mut c_void, len as usize) }
}

impl Memory {
    pub fn new(vram: u64, granularity: u64) -> Result<Memory> {
        Ok(Memory {
            file: rustix::fs::memfd_create("vramp-frames", MemfdFlags::CLOEXEC)
                .map_err(os_error("memfd_create"))?,
            file_len: 0,
            granularity,
            free_vram: vram,
            frames: FxHashMap::default(),
            reservations: BTreeMap::new(),
            mappings: BTreeMap::new(),
        })
    }

    pub fn free_vram(&self) -> u64 {
        self.free_vram
    }

    fn check_len(&self, call: &'static str, len: u64) -> Result<()> {
        if len == 0 || !len.is_multiple_of(self.granularity) {
            return Err(refused(call, format!("{len} is not a positive multiple of {}", self.granularity)));
        }
        Ok(())
    }

    /// Whether any byte of `start..end` is mapped.
    fn overlaps_mapping(&self, start: Addr, end: Addr) -> bool {
        self.mappings.range(..end).next_back().is_some_and(|(at, mapping)| at + mapping.len > start)
    }

    pub fn reserve(&mut self, len: u64, align: u64) -> Result<Addr> {
        self.check_len("reserve", len)?;
        if align != 0 && !align.is_power_of_two() {
            return Err(refused("reserve", format!("the alignment {align} is not a power of two")));
        }
        let align = align.max(self.granularity);
        let padded = len.checked_add(align).ok_or(Error::OutOfMemory { call: "reserve" })?;
        // SAFETY: the kernel picks addresses that nothing uses.
        let base = unsafe {
            rustix::mm::mmap_anonymous(
                std::ptr::null_mut(),
                padded as usize,
                ProtFlags::empty(),
                INACCESSIBLE,
            )
        };
        let base = base.map_err(os_error("reserve"))? as Addr;
        let start = base.next_multiple_of(align);
        // SAFETY: both ranges are padding of the mapping just made.
        unsafe { release(base, start - base).and(release(start + len, base + align - start)) }
            .map_err(os_error("reserve"))?;
        self.reservations.insert(start, len);
        Ok(start)
    }

    pub fn unreserve(&mut self, start: Addr, len: u64) -> Result<()> {
        if self.reservations.get(&start) != Some(&len) {
            return Err(refused("unreserve", format!("{len} bytes at {start:#x} are not one reservation")));
        }
        if self.overlaps_mapping(start, start + len) {
            return Err(refused("unreserve", format!("the reservation at {start:#x} still has mappings")));
        }
        // SAFETY: the range is one of this device's reservations.
        unsafe { release(start, len) }.map_err(os_error("unreserve"))?;
        self.reservations.remove(&start);
        Ok(())
    }

    pub fn create_frame(&mut self, tier: Tier, len: u64) -> Result<Frame> {
        const CALL: &str = "create_frame";
        self.check_len(CALL, len)?;
        let offset = self.file_len;
        let end = offset.checked_add(len).filter(|_| tier == Tier::Host || len <= self.free_vram);
        let end = end.ok_or(Error::OutOfMemory { call: CALL })?;
        rustix::fs::ftruncate(&self.file, end).map_err(os_error(CALL))?;
        rustix::io::pwrite(&self.file, &POISON, offset).map_err(os_error(CALL))?;
        self.file_len = end;
        if tier == Tier::Vram {
            self.free_vram -= len;
        }
        self.frames.insert(offset, Extent { tier, len, mappings: 0, shared: None });
        Ok(Frame(offset))
    }

    pub fn destroy_frame(&mut self, frame: Frame) -> Result<()> {
        const CALL: &str = "destroy_frame";
        let Some(&Extent { tier, len, mappings: 0, ref shared }) = self.frames.get(&frame.0) else {
            return Err(refused(CALL, format!("{frame:?} is still mapped or does not exist")));
        };
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if shared.is_none() {
            rustix::fs::fallocate(&self.file, hole, frame.0, len).map_err(os_error(CALL))?;
        }
        self.frames.remove(&frame.0);
        if tier == Tier::Vram {
            self.free_vram += len;
        }
        Ok(())
    }

    /// Opens the frames' file anew, at a position that gives both the frame's offset and its length.
    pub fn export_frame(&mut self, frame: Frame) -> Result<OwnedFd> {
        const CALL: &str = "export_frame";
        let unit = self.granularity;
        let extent = self.frames.get_mut(&frame.0).filter(|extent| extent.len / unit < unit);
        let extent =
            extent.ok_or_else(|| refused(CALL, format!("{frame:?} is too large or does not exist")))?;
        let (file, offset) = match &mut extent.shared {
            Some(shared) => shared,
            none => none
                .insert((rustix::io::fcntl_dupfd_cloexec(&self.file, 0).map_err(os_error(CALL))?, frame.0)),
        };
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let file =
            rustix::fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()).map_err(os_error(CALL))?;
        rustix::fs::seek(&file, SeekFrom::Start(*offset + extent.len / unit)).map_err(os_error(CALL))?;
        Ok(file)
    }

    /// A frame for what another process exported, and its length. It takes none of this device's VRAM.
    pub fn import_frame(&mut self, file: BorrowedFd<'_>) -> Result<(Frame, u64)> {
        const CALL: &str = "import_frame";
        let position = rustix::fs::tell(file).map_err(os_error(CALL))?;
        let units = position % self.granularity;
        let (frame, len) = (Frame(self.file_len), units * self.granularity);
        self.check_len(CALL, len)?;
        let file = rustix::io::fcntl_dupfd_cloexec(file, 0).map_err(os_error(CALL))?;
        self.file_len += len;
        let shared = Some((file, position - units));
        self.frames.insert(frame.0, Extent { tier: Tier::Host, len, mappings: 0, shared });
        Ok((frame, len))
    }

    pub fn map(&mut self, start: Addr, frames: &[Frame], frame_len: u64) -> Result<()> {
        let len = frame_len.saturating_mul(frames.len() as u64);
        self.check_len("map", len)?;
        let end = start.saturating_add(len);
        let reserved = self.reservations.range(..=start).next_back().is_some_and(|(at, len)| end <= at + len);
        if !reserved || !start.is_multiple_of(self.granularity) {
            return Err(refused("map", format!("{start:#x}..{end:#x} is misaligned or not reserved")));
        }
        if self.overlaps_mapping(start, end) {
            return Err(refused("map", format!("part of {start:#x}..{end:#x} is mapped already")));
        }
        if let Some(bad) = frames.iter().find(|f| self.frames.get(&f.0).is_none_or(|f| f.len != frame_len)) {
            return Err(refused("map", format!("{bad:?} is not a frame of {frame_len} bytes")));
        }
        let placed = || (start..end).step_by(frame_len as usize).zip(frames);
        for (at, frame) in placed() {
            let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
            let shared = self.frames[&frame.0].shared.as_ref();
            let (file, offset) = shared.map_or((&self.file, frame.0), |(file, offset)| (file, *offset));
            // SAFETY: the range is reserved and holds no mapping, as checked above.
            let mapped = unsafe {
                rustix::mm::mmap(at as *mut c_void, frame_len as usize, access, flags, file, offset)
            };
            if let Err(errno) = mapped {
                // SAFETY: the range is reserved.
                unsafe { cover(start, len) }.map_err(os_error("undoing a map"))?;
                return Err(os_error("map")(errno));
            }
        }
        for (at, &frame) in placed() {
            self.extent(frame).mappings += 1;
            self.mappings.insert(at, Mapping { len: frame_len, frame });
        }
        Ok(())
    }

    pub fn unmap(&mut self, start: Addr, len: u64) -> Result<()> {
        self.check_len("unmap", len)?;
        let end = start.saturating_add(len);
        let mut at = start;
        while let Some(mapping) = self.mappings.get(&at).filter(|_| at < end) {
            at += mapping.len;
        }
        if at != end {
            return Err(refused("unmap", format!("{start:#x}..{end:#x} is not a run of whole mappings")));
        }
        // SAFETY: mappings lie in reservations.
        unsafe { cover(start, len) }.map_err(os_error("unmap"))?;
        at = start;
        while at < end {
            let mapping = self.mappings.remove(&at).expect("the run was checked above");
            self.extent(mapping.frame).mappings -= 1;
            at += mapping.len;
        }
        Ok(())
    }

    fn extent(&mut self, frame: Frame) -> &mut Extent {
        self.frames.get_mut(&frame.0).expect("a mapped frame exists")
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for (&start, &len) in &self.reservations {
            // SAFETY: the device and its streams are gone, and their addresses go with them.
            let _ = unsafe { release(start, len) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destroyed_frame_gives_its_memory_back_to_the_system() -> Result<()> {
        const LEN: u64 = 4 << 20;
        let mut memory = Memory::new(LEN, LEN)?;
        let committed = |memory: &Memory| rustix::fs::fstat(&memory.file).unwrap().st_blocks as u64 * 512;
        let (start, frame) = (memory.reserve(LEN, 0)?, memory.create_frame(Tier::Vram, LEN)?);
        memory.map(start, &[frame], LEN)?;
        // SAFETY: the range was just mapped.
        unsafe { (start as *mut u8).write_bytes(1, LEN as usize) };
        assert!(committed(&memory) >= LEN);
        memory.unmap(start, LEN)?;
        memory.destroy_frame(frame)?;
        assert_eq!(committed(&memory), 0);
        Ok(())
    }
}
