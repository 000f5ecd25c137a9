//! The pool's logic on the CPU back end, over an upstream that only keeps books.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;

use parking_lot::Mutex;
use vramp_device::cpu::CpuDevice;
use vramp_device::storage::StorageFile;
use vramp_device::{Addr, Error, Result};

use super::block::Block;
use super::*;

const PAGE: u64 = 64 << 10;

#[derive(Default)]
struct Upstream {
    /// How far each block starts from a multiple of any alignment.
    skew: u64,
    most_blocks: usize,
    blocks: Mutex<BTreeMap<Addr, u64>>,
    registered: Mutex<Vec<Addr>>,
}

impl Upstream {
    fn holds(&self, start: Addr, len: u64) -> bool {
        self.blocks.lock().iter().any(|(&block, &size)| block <= start && start + len <= block + size)
    }
}

impl Storage for Upstream {
    fn allocate(&self, len: u64) -> Result<Addr> {
        let mut blocks = self.blocks.lock();
        if blocks.len() == self.most_blocks {
            return Err(Error::OutOfMemory { call: "allocate" });
        }
        let start = ((blocks.len() as u64 + 1) << 44) + self.skew;
        blocks.insert(start, len);
        Ok(start)
    }

    unsafe fn free(&self, block: Addr) -> Result<()> {
        self.blocks.lock().remove(&block).expect("it is the start of a block");
        Ok(())
    }

    unsafe fn register(&self, buffer: Addr, len: u64) -> Result<()> {
        assert!((buffer | len).is_multiple_of(TRANSFER_ALIGNMENT) && self.holds(buffer, len));
        self.registered.lock().push(buffer);
        Ok(())
    }

    unsafe fn deregister(&self, buffer: Addr) -> Result<()> {
        assert!(self.holds(buffer, 1));
        self.registered.lock().retain(|&other| other != buffer);
        Ok(())
    }

    fn is_set_up(&self) -> bool {
        unreachable!()
    }

    unsafe fn attach(&self, _: BorrowedFd<'_>) -> Result<StorageFile> {
        unreachable!()
    }

    unsafe fn detach(&self, _: StorageFile) {
        unreachable!()
    }

    unsafe fn read(&self, _: StorageFile, _: Addr, _: u64, _: u64) -> Result<u64> {
        unreachable!()
    }

    unsafe fn write(&self, _: StorageFile, _: Addr, _: u64, _: u64) -> Result<u64> {
        unreachable!()
    }
}

/// A budget of 128 pages, and the bytes that it can spare.
struct Spare(Cell<u64>);

impl Budget for Spare {
    fn bytes(&self) -> u64 {
        128 * PAGE
    }

    fn try_charge(&self, bytes: u64) -> bool {
        self.0.get().checked_sub(bytes).map(|left| self.0.set(left)).is_some()
    }

    fn refund(&self, bytes: u64) {
        self.0.set(self.0.get() + bytes);
    }
}

#[test]
fn every_power_of_two_is_met_inside_the_block_and_the_original_is_freed() {
    for align in (0..40).map(|shift| 1 << shift) {
        for skew in [0, 256, 768, 4096, (1 << 40) - 256] {
            let upstream = Upstream { skew, most_blocks: 1, ..Upstream::default() };
            let block = Block::allocate(&upstream, 1000, align).unwrap();
            assert!(block.start.is_multiple_of(align) && upstream.holds(block.start, 1000), "{block:?}");
            assert_eq!(upstream.blocks.lock().values().sum::<u64>(), 1000 + align.max(256) - 256);
            // SAFETY: it came from there.
            unsafe { block.free(&upstream) }.unwrap();
        }
    }
}

#[test]
fn padding_that_overflows_is_out_of_memory() {
    let upstream = Upstream { most_blocks: 1, ..Upstream::default() };
    assert!(matches!(Block::allocate(&upstream, u64::MAX - 100, 4096), Err(Error::OutOfMemory { .. })));
}

#[test]
fn the_pool_stops_at_its_share_the_budget_or_the_driver_and_is_charged_for_what_it_holds() {
    let (device, workers) = (Arc::new(CpuDevice::new(PAGE, PAGE).unwrap()), Workers::new(1, || {}));
    for (spare, most_blocks, buffers) in [(99, 99, 8), (3, 99, 3), (99, 5, 5), (0, 99, 0), (99, 0, 0)] {
        let upstream = Upstream { skew: 256, most_blocks, ..Upstream::default() };
        let (pool, budget) = (Pool::new(device.clone(), PAGE), Spare(Cell::new(spare * PAGE)));
        for _ in 0..2 {
            pool.grow(&upstream, &workers, &budget);
            assert_eq!(upstream.registered.lock().len() as u64, buffers);
            assert_eq!([pool.bytes(), spare * PAGE - budget.0.get()], [buffers * PAGE; 2]);
            assert!(upstream.blocks.lock().values().all(|&len| len <= PAGE));
        }
        assert_eq!([pool.release(&upstream, &workers), pool.bytes()], [buffers * PAGE, 0]);
        assert!(upstream.blocks.lock().is_empty() && upstream.registered.lock().is_empty());
    }
}

#[test]
fn only_whole_blocks_are_written_directly() {
    let part = |offset, bytes| Part { address: 7 + offset, offset, bytes };
    let (whole, edges) =
        split_write(&[part(4000, 8300), part(16384, 4096), part(20481, 4096), part(30000, 5)]);
    assert_eq!(whole, [part(4096, 8192), part(16384, 4096)]);
    assert_eq!(edges, [part(4000, 96), part(12288, 12), part(20481, 4095), part(24576, 1), part(30000, 5)]);
}
