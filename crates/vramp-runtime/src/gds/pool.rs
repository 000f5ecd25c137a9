//! The buffers that GPUDirect Storage reads to and writes from, each registered once.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vramp_device::storage::{Storage, TRANSFER_ALIGNMENT};
use vramp_device::{Addr, Device};

use super::block::Block;
use crate::files::{Staging, Workers};
use crate::sync::Mutex;

/// What a buffer takes of VRAM, unless pages are smaller.
const BLOCK_BYTES: u64 = 4 << 20;
const MOST_BUFFERS: u64 = 16;
/// The pool takes this share of the budget at most, or else one buffer.
pub(crate) const BUDGET_PER_POOL: u64 = 16;

/// The budget that buffers count against.
pub(crate) trait Budget {
    fn bytes(&self) -> u64;
    /// Counts `bytes` against it if it can spare them now, and says whether it could.
    fn try_charge(&self, bytes: u64) -> bool;
    fn refund(&self, bytes: u64);
}

pub(crate) struct Pool {
    /// Lends the buffers out, and follows their copies.
    pub staging: Staging,
    block_bytes: u64,
    blocks: Mutex<Vec<Block>>,
    /// Taken before the pager's lock, and never by a fill.
    growing: Mutex<()>,
    /// Whether the driver has refused a buffer. It is asked again after a release.
    is_refused: AtomicBool,
}

impl Pool {
    pub fn new(device: Arc<dyn Device>, page_bytes: u64) -> Pool {
        let block_bytes = BLOCK_BYTES.min(page_bytes).max(2 * TRANSFER_ALIGNMENT);
        Pool {
            // The padding comes out of the buffer, or the driver would round each block up by a whole page.
            staging: Staging::stocked(device, block_bytes - TRANSFER_ALIGNMENT),
            block_bytes,
            blocks: Mutex::default(),
            growing: Mutex::default(),
            is_refused: AtomicBool::new(false),
        }
    }

    /// The VRAM that it holds.
    pub fn bytes(&self) -> u64 {
        self.blocks.lock().len() as u64 * self.block_bytes
    }

    /// Makes the buffers that it lacks, as far as the budget and the driver allow.
    pub fn grow(&self, storage: &dyn Storage, workers: &Workers, budget: &dyn Budget) {
        let _alone = self.growing.lock();
        let wanted = (budget.bytes() / BUDGET_PER_POOL / self.block_bytes).clamp(1, MOST_BUFFERS);
        while self.bytes() < wanted * self.block_bytes
            && !self.is_refused.load(Relaxed)
            && budget.try_charge(self.block_bytes)
        {
            let Some(block) = self.registered_block(storage, workers) else {
                self.is_refused.store(true, Relaxed);
                return budget.refund(self.block_bytes);
            };
            let start = block.start;
            self.blocks.lock().push(block);
            self.staging.stock(start);
        }
    }

    fn registered_block(&self, storage: &dyn Storage, workers: &Workers) -> Option<Block> {
        let len = self.staging.piece_bytes;
        let block = Block::allocate(storage, len, TRANSFER_ALIGNMENT).ok()?;
        // SAFETY: the block is new, and holds `len` aligned bytes.
        unsafe {
            if let Some(Ok(())) = workers.run(|| storage.register(block.start, len)) {
                return Some(block);
            }
            _ = block.free(storage);
        }
        None
    }

    /// Gives the idle buffers back to the driver, and returns the bytes to refund.
    pub fn release(&self, storage: &dyn Storage, workers: &Workers) -> u64 {
        self.is_refused.store(false, Relaxed);
        let release = |start: Addr| {
            let block = self.blocks.lock().extract_if(.., |block| block.start == start).next();
            // SAFETY: the buffer is registered and idle, and this thread alone knows of it now.
            unsafe {
                _ = workers.run(|| storage.deregister(start));
                _ = block.expect("each buffer has a block").free(storage);
            }
            self.block_bytes
        };
        self.staging.take_idle().into_iter().map(release).sum()
    }
}
