//! Ordinary allocations of device memory and of pinned host memory.

use vramp_device::cpu::CpuDevice;
use vramp_device::{Addr, Device, Frame, Tier};

use crate::abi::{Handle, Out};
use crate::context;
use crate::device::PITCH_ALIGNMENT;
use crate::driver::{Driver, UNIT, lock, new_handle};
use crate::machine::Charge;
use crate::status::{Result, Status, require};

/// All the alignment that the driver promises.
const LEAST_ALIGNMENT: u64 = 256;

/// One allocation: a frame mapped at the start of a reservation. The unit after it stays unmapped.
pub struct Block {
    pub id: u64,
    pub device: usize,
    pub tier: Tier,
    /// The bytes asked for.
    pub len: u64,
    /// Without a pool, the block belongs to its context.
    pub pool: Option<Handle>,
    cpu: &'static CpuDevice,
    frame: Frame,
    _charge: Charge,
}

impl Block {
    /// Gives back the memory of a block that has left the table.
    pub fn release(self, start: Addr) -> Result {
        let (start, len) = (start - start % UNIT, (start % UNIT + self.len).next_multiple_of(UNIT));
        // SAFETY: the block owns the mapping, the frame and the reservation.
        unsafe {
            self.cpu.unmap(start, len)?;
            self.cpu.destroy_frame(self.frame)?;
            Ok(self.cpu.unreserve(start, len + UNIT)?)
        }
    }
}

impl Driver {
    pub fn allocate(&mut self, device: usize, tier: Tier, len: u64, pool: Option<Handle>) -> Result<Addr> {
        require(len > 0)?;
        let cpu = self.gpus[device].cpu;
        let is_skewed = tier == Tier::Vram && std::env::var_os("STANDIN_LEAST_ALIGNMENT").is_some();
        let skew = if is_skewed { LEAST_ALIGNMENT } else { 0 };
        let rounded = len.saturating_add(skew).checked_next_multiple_of(UNIT).ok_or(Status::OutOfMemory)?;
        let _charge = self.gpus[device].vram.charge(tier, rounded)?;
        let frame = cpu.create_frame(tier, rounded)?;
        let start = cpu.reserve(rounded + UNIT, UNIT).inspect_err(|_| {
            // SAFETY: the frame was never mapped.
            _ = unsafe { cpu.destroy_frame(frame) };
        })?;
        // SAFETY: the frame and the reservation are new.
        unsafe { cpu.map(start, &[frame], rounded) }?;
        let start = start + skew;
        self.blocks
            .insert(start, Block { id: new_handle() as u64, device, tier, len, pool, cpu, frame, _charge });
        Ok(start)
    }

    /// Takes the block that starts at `start` out of the table and out of its pool's figures.
    pub fn take_block(&mut self, start: Addr, tier: Tier) -> Result<Block> {
        require(self.blocks.get(&start).is_some_and(|block| block.tier == tier))?;
        let block = self.blocks.remove(&start).expect("it was just found");
        if let Some(pool) = block.pool.and_then(|pool| self.pools.get_mut(&pool)) {
            pool.used -= block.len;
        }
        Ok(block)
    }

    pub fn free_context_blocks(&mut self, device: usize) -> Result {
        let owned = self.blocks.iter().filter(|(_, block)| block.device == device && block.pool.is_none());
        let owned: Vec<_> = owned.map(|(&start, block)| (start, block.tier)).collect();
        owned.into_iter().try_for_each(|(start, tier)| self.take_block(start, tier)?.release(start))
    }
}

pub fn allocate(start: Out<Addr>, tier: Tier, len: u64) -> Result {
    let mut driver = lock()?;
    let device = driver.current()?;
    driver.unsafe_call()?;
    require(!start.is_null())?;
    start.set(driver.allocate(device, tier, len, None)?)
}

/// Waits for the whole device, as the driver does, except for a pool's block.
pub fn free(start: Addr, tier: Tier) -> Result {
    let mut driver = lock()?;
    if start == 0 {
        return Ok(());
    }
    driver.unsafe_call()?;
    let block = driver.take_block(start, tier)?;
    if block.pool.is_none() {
        context::drain(driver, block.device)?;
    }
    block.release(start)
}

entry_points! {
    #[since(3020)]
    fn cuMemAlloc_v2(start: Out<Addr>, len: u64) {
        allocate(start, Tier::Vram, len)
    }

    #[since(3020)]
    fn cuMemAllocPitch_v2(start: Out<Addr>, pitch: Out<u64>, width: u64, height: u64, element: u32) {
        require(matches!(element, 4 | 8 | 16))?;
        let row = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Status::InvalidValue)?;
        pitch.set(row)?;
        allocate(start, Tier::Vram, row.saturating_mul(height))
    }

    #[since(3020)]
    fn cuMemFree_v2(start: Addr) {
        free(start, Tier::Vram)
    }

    #[since(2020)]
    fn cuMemHostAlloc(start: Out<Addr>, len: u64, _flags: u32) {
        allocate(start, Tier::Host, len)
    }

    #[since(3020)]
    fn cuMemAllocHost_v2(start: Out<Addr>, len: u64) {
        allocate(start, Tier::Host, len)
    }

    #[since(2000)]
    fn cuMemFreeHost(start: Addr) {
        free(start, Tier::Host)
    }
}
