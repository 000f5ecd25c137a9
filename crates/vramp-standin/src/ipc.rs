//! Ordinary allocations that processes share. The CPU back end's shared memory takes the place of a block's own.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use vramp_device::{Addr, Device, Key, Tier};

use crate::abi::Out;
use crate::alloc::free;
use crate::context;
use crate::driver::{UNIT, lock};
use crate::status::{Result, Status, require};

/// The words of a handle that hold the block's offset in its first unit, and its length.
const SKEW: usize = 6;
const LEN: usize = 7;

/// The handle of each block that has one, by the block's id.
static HANDLES: Mutex<BTreeMap<u64, Key>> = Mutex::new(BTreeMap::new());

/// Moves the mapping at `shared` over the one at `start`.
///
/// # Safety
/// Both must be `len` bytes of the caller's, which nothing uses meanwhile.
unsafe fn cover(start: Addr, shared: Addr, len: u64) -> Result {
    let (len, flags) = (len as usize, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
    // SAFETY: as the caller promises.
    let moved = unsafe { libc::mremap(shared as _, len, len, flags, start) };
    if moved == libc::MAP_FAILED { Err(Status::OutOfMemory) } else { Ok(()) }
}

entry_points! {
    #[since(4010)]
    fn cuIpcGetMemHandle(handle: Out<Key>, start: Addr) {
        let driver = lock()?;
        let device = driver.current()?;
        context::drain(driver, device)?;
        let (driver, mut handles) = (lock()?, HANDLES.lock());
        let block = driver.blocks.get(&start).filter(|block| block.tier == Tier::Vram && block.pool.is_none());
        let block = block.ok_or(Status::InvalidValue)?;
        if let Some(&key) = handles.get(&block.id) {
            return handle.set(key);
        }
        let skew = start % UNIT;
        let len = (skew + block.len).next_multiple_of(UNIT);
        let (shared, mut key) = driver.gpus[device].cpu.create_shared(len)?;
        // SAFETY: the block has these units to itself, its work has run, and the shared memory is new.
        unsafe {
            (shared as *mut u8).copy_from_nonoverlapping((start - skew) as *const u8, len as usize);
            cover(start - skew, shared, len)?;
        }
        (key.0[SKEW], key.0[LEN]) = (skew, block.len);
        handles.insert(block.id, key);
        handle.set(key)
    }

    // Unlike the driver's, an opened block counts as VRAM again.
    #[since(11000)]
    fn cuIpcOpenMemHandle_v2(start: Out<Addr>, handle: Key, _flags: u32) {
        let mut driver = lock()?;
        let (device, skew) = (driver.current()?, handle.0[SKEW]);
        let len = skew.saturating_add(handle.0[LEN]).checked_next_multiple_of(UNIT).ok_or(Status::InvalidValue)?;
        let shared = driver.gpus[device].cpu.open_shared(&handle, len).map_err(|_| Status::InvalidValue)?;
        let at = driver.allocate(device, Tier::Vram, handle.0[LEN], None)?;
        require(at % UNIT == skew)?;
        // SAFETY: both are new, and that long.
        unsafe { cover(at - skew, shared, len) }?;
        start.set(at)
    }

    #[since(4010)]
    fn cuIpcCloseMemHandle(start: Addr) {
        require(start != 0)?;
        free(start, Tier::Vram)
    }
}
