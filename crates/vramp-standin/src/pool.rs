//! Stream-ordered allocation. A pool keeps the driver's figures, but caches no memory: a freed block
//! is unmapped as soon as its stream gets there, so a later use faults.

use vramp_device::{Addr, Tier};

use crate::abi::{Handle, In, Location, MemoryProps, Out};
use crate::driver::{Driver, lock, new_handle};
use crate::status::{Result, Status, require};

const REUSE_POLICIES: std::ops::RangeInclusive<u32> = 1..=3;
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_PEAK: u32 = 6;
const USED: u32 = 7;
const USED_PEAK: u32 = 8;

#[derive(Default)]
pub struct Pool {
    pub device: usize,
    reuse_policies: [i32; 3],
    release_threshold: u64,
    pub used: u64,
    used_peak: u64,
    reserved: u64,
    reserved_peak: u64,
}

impl Pool {
    pub fn new(device: usize) -> Pool {
        Pool { device, reuse_policies: [1; 3], ..Pool::default() }
    }

    fn charge(&mut self, len: u64) {
        self.used += len;
        self.used_peak = self.used_peak.max(self.used);
        self.reserved = self.reserved.max(self.used);
        self.reserved_peak = self.reserved_peak.max(self.reserved);
    }
}

impl Driver {
    fn pool(&mut self, pool: Handle) -> Result<&mut Pool> {
        self.pools.get_mut(&pool).ok_or(Status::InvalidValue)
    }
}

fn allocate(start: Out<Addr>, len: u64, pool: Option<Handle>, stream: Handle) -> Result {
    let mut driver = lock()?;
    let stream = driver.resolve(stream)?;
    if let Some(at) = driver.allocate_in_capture(stream, len)? {
        return start.set(at);
    }
    let pool = pool.unwrap_or(driver.gpus[driver.streams[&stream].device].default_pool);
    let device = driver.pool(pool)?.device;
    start.set(0)?;
    if len > 0 {
        start.set(driver.allocate(device, Tier::Vram, len, Some(pool))?)?;
        driver.pool(pool)?.charge(len);
    }
    Ok(())
}

entry_points! {
    #[since(11020, cuMemAllocAsync_ptsz)]
    fn cuMemAllocAsync(start: Out<Addr>, len: u64, stream: Handle) {
        allocate(start, len, None, stream)
    }

    #[since(11020, cuMemAllocFromPoolAsync_ptsz)]
    fn cuMemAllocFromPoolAsync(start: Out<Addr>, len: u64, pool: Handle, stream: Handle) {
        allocate(start, len, Some(pool), stream)
    }

    #[since(11020, cuMemFreeAsync_ptsz)]
    fn cuMemFreeAsync(start: Addr, stream: Handle) {
        let mut driver = lock()?;
        let stream = driver.resolve(stream)?;
        if start == 0 || driver.free_for_graph(stream, start)? {
            return Ok(());
        }
        let block = driver.take_block(start, Tier::Vram)?;
        driver.ordered(stream)?.enqueue(move || block.release(start).expect("the block is still mapped"))
    }

    #[since(11020)]
    fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) {
        pool.set(lock()?.gpu(device)?.default_pool)
    }

    #[since(11020)]
    fn cuDeviceGetMemPool(pool: Out<Handle>, device: i32) {
        pool.set(lock()?.gpu(device)?.default_pool)
    }

    #[since(11020)]
    fn cuMemPoolCreate(pool: Out<Handle>, props: In<MemoryProps>) {
        let (mut driver, props, handle) = (lock()?, props.get()?, new_handle());
        require(props.kind == MemoryProps::PINNED)?;
        if props.location.kind != Location::DEVICE {
            return Err(Status::NotSupported);
        }
        let device = driver.device(props.location.id)?;
        pool.set(handle)?;
        driver.pools.insert(handle, Pool::new(device));
        Ok(())
    }

    #[since(11020)]
    fn cuMemPoolDestroy(pool: Handle) {
        let mut driver = lock()?;
        require(driver.gpus.iter().all(|gpu| gpu.default_pool != pool))?;
        require(driver.pools.remove(&pool).is_some())
    }

    #[since(11020)]
    fn cuMemPoolTrimTo(pool: Handle, keep: u64) {
        let mut driver = lock()?;
        let pool = driver.pool(pool)?;
        pool.reserved = keep.clamp(pool.used, pool.reserved);
        Ok(())
    }

    #[since(11020)]
    fn cuMemPoolGetAttribute(pool: Handle, which: u32, value: Out<u64>) {
        let mut driver = lock()?;
        let pool = driver.pool(pool)?;
        match which {
            RELEASE_THRESHOLD => value.set(pool.release_threshold),
            RESERVED => value.set(pool.reserved),
            RESERVED_PEAK => value.set(pool.reserved_peak),
            USED => value.set(pool.used),
            USED_PEAK => value.set(pool.used_peak),
            _ if REUSE_POLICIES.contains(&which) => value.cast().set(pool.reuse_policies[which as usize - 1]),
            _ => Err(Status::InvalidValue),
        }
    }

    #[since(11020)]
    fn cuMemPoolSetAttribute(pool: Handle, which: u32, value: In<u64>) {
        let mut driver = lock()?;
        let pool = driver.pool(pool)?;
        match which {
            RELEASE_THRESHOLD => pool.release_threshold = value.get()?,
            RESERVED_PEAK if value.get()? == 0 => pool.reserved_peak = pool.reserved,
            USED_PEAK if value.get()? == 0 => pool.used_peak = pool.used,
            _ if REUSE_POLICIES.contains(&which) => pool.reuse_policies[which as usize - 1] = value.cast().get()?,
            _ => return Err(Status::InvalidValue),
        }
        Ok(())
    }
}
