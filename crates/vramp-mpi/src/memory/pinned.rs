//! Pinned host memory from a pool, which copies and kernels use at the host's own address.

use parking_lot::Mutex;
use vramp_capi::devices::Device;
use vramp_device::Addr;

use super::{generation, pool_of};
use crate::Result;

/// Blocks are powers of two from this size up.
const SMALLEST: u64 = 4 << 10;
/// Smaller blocks are cut from slabs of this size, since each pinning takes long.
const SLAB: u64 = 1 << 20;
/// What a device's pool keeps. Only blocks that are in use at once take it further.
const MOST: u64 = 256 << 20;
/// The same for memory that could as well be plain, and the largest block of it.
const MOST_OPTIONAL: u64 = 64 << 20;
const LARGEST_OPTIONAL: u64 = 8 << 20;

#[derive(Default)]
struct Pool {
    /// The length and the address of each block, latest last.
    idle: Vec<(u64, Addr)>,
    held: u64,
}

static POOLS: Mutex<Vec<(u64, Pool)>> = Mutex::new(Vec::new());

/// A block of pinned memory. No work may be using it when it is dropped.
pub struct Pinned {
    /// Its start.
    pub address: Addr,
    len: u64,
    device: &'static Device,
    generation: u64,
}

impl Pinned {
    /// Takes at least `bytes`, with undefined contents.
    pub fn take(device: &'static Device, bytes: u64) -> Result<Pinned> {
        Ok(Pinned::within(device, bytes, u64::MAX)?.expect("there is no limit"))
    }

    /// The same, unless that is much or the pool has grown large.
    pub fn if_spare(device: &'static Device, bytes: u64) -> Option<Pinned> {
        (bytes <= LARGEST_OPTIONAL).then(|| Pinned::within(device, bytes, MOST_OPTIONAL).ok())??
    }

    fn within(device: &'static Device, bytes: u64, limit: u64) -> Result<Option<Pinned>> {
        let len = bytes.max(SMALLEST).next_power_of_two();
        let block = |address| Some(Pinned { address, len, device, generation: generation(device) });
        let pools = &mut POOLS.lock();
        let pool = pool_of(pools, device);
        if let Some(at) = pool.idle.iter().rposition(|&(other, _)| other == len) {
            return Ok(block(pool.idle.remove(at).1));
        }
        let slab = len.max(SLAB);
        if pool.held + slab > limit {
            return Ok(None);
        }
        while pool.held + slab > MOST
            && let Some(at) = pool.idle.iter().position(|&(other, _)| other >= SLAB)
        {
            let (len, address) = pool.idle.remove(at);
            pool.held -= len;
            // SAFETY: a block of this size is a whole mailbox, and it is idle.
            unsafe { device.backend.destroy_mailbox(address, len) }?;
        }
        let start = device.backend.create_mailbox(slab)?;
        pool.held += slab;
        pool.idle.extend((1..slab / len).map(|index| (len, start + index * len)));
        Ok(block(start))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.generation == generation(self.device) {
            pool_of(&mut POOLS.lock(), self.device).idle.push((self.len, self.address));
        }
    }
}
