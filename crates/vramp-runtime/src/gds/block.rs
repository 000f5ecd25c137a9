//! Aligned memory from an upstream that promises only a little alignment.

use vramp_device::storage::{BLOCK_ALIGNMENT, Storage};
use vramp_device::{Addr, Error, Result};

/// Aligned bytes, inside the larger block that was allocated for them.
#[derive(Debug)]
pub(super) struct Block {
    pub start: Addr,
    original: Addr,
}

impl Block {
    /// Takes `len` bytes that start at a multiple of `align`, which may be any power of two.
    pub fn allocate(upstream: &dyn Storage, len: u64, align: u64) -> Result<Block> {
        assert!(align.is_power_of_two());
        let padded = len.checked_add(align.saturating_sub(BLOCK_ALIGNMENT));
        let original = upstream.allocate(padded.ok_or(Error::OutOfMemory { call: "allocate" })?)?;
        Ok(Block { start: original.next_multiple_of(align), original })
    }

    /// # Safety
    /// It must have come from `upstream`, and be neither registered nor in use.
    pub unsafe fn free(self, upstream: &dyn Storage) -> Result<()> {
        // SAFETY: this is the address that `upstream` gave.
        unsafe { upstream.free(self.original) }
    }
}
