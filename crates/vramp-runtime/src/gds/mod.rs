//! GPUDirect Storage: which bytes take that way between a file and VRAM, and the pool that they pass through.
//!
//! The vendor's library calls the driver, so it runs only on workers, whose calls bypass any hooks. Only a
//! thread of the program's offers a file or grows the pool, since a charge waits for the pager. The pager's
//! own reads use what they find.

mod attached;
mod block;
mod pool;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

pub(crate) use attached::Attached;
use pool::Pool;
pub(crate) use pool::{BUDGET_PER_POOL, Budget};
use vramp_device::Device;
use vramp_device::storage::{Storage, TRANSFER_ALIGNMENT};
use vramp_io::File;

use crate::Part;
use crate::files::Workers;

const _: () = assert!(TRANSFER_ALIGNMENT == vramp_io::ALIGN, "pieces lie alike in both kinds of buffer");

/// Shorter transfers gain nothing from it.
const LEAST_BYTES: u64 = 64 << 10;

pub(crate) struct Gds {
    device: Arc<dyn Device>,
    is_on: OnceLock<bool>,
    pub pool: Pool,
}

/// Parts for GPUDirect Storage, and parts for pinned memory.
pub(crate) type Split = (Vec<Part>, Vec<Part>);

impl Gds {
    pub fn new(device: Arc<dyn Device>, is_on: Option<bool>, page_bytes: u64) -> Gds {
        let is_on = is_on.map_or_else(OnceLock::new, OnceLock::from);
        Gds { pool: Pool::new(device.clone(), page_bytes), is_on, device }
    }

    /// The library, if files are offered to it.
    pub fn storage(&self) -> Option<&dyn Storage> {
        self.device.storage().filter(|storage| *self.is_on.get_or_init(|| storage.is_set_up()))
    }

    /// Whether a transfer of `parts` may go this way, as far as is known without an offer.
    pub fn is_worth_trying(&self, file: &File, parts: &[Part]) -> bool {
        self.storage().is_some()
            && (file.attachment().get().is_none() || Attached::of(file).is_some())
            && parts.iter().fold(0, |sum: u64, part| sum.saturating_add(part.bytes)) >= LEAST_BYTES
    }

    /// Offers `file`, and makes the pool if it is accepted.
    pub fn prepare(&self, file: &File, workers: &Workers, budget: &dyn Budget) {
        if let Some(storage) = self.storage()
            && Attached::offer(file, &self.device, workers).is_some()
        {
            self.pool.grow(storage, workers, budget);
        }
    }

    /// Gives the pool's idle buffers back, and returns the bytes to refund. It may wait for the device.
    pub fn release(&self, workers: &Workers) -> u64 {
        self.device.storage().map_or(0, |storage| self.pool.release(storage, workers))
    }
}

/// Sets the whole blocks of a write apart from its ragged edges.
pub(crate) fn split_write(parts: &[Part]) -> Split {
    let (mut whole, mut edges) = Split::default();
    for part in parts.iter().filter(|part| part.bytes > 0) {
        let head = (part.offset.wrapping_neg() % TRANSFER_ALIGNMENT).min(part.bytes);
        let tail = part.bytes - (part.bytes - head) % TRANSFER_ALIGNMENT;
        let between = |start: u64, end: u64| {
            (start < end).then(|| Part {
                address: part.address + start,
                offset: part.offset + start,
                bytes: end - start,
            })
        };
        whole.extend(between(head, tail));
        edges.extend(between(0, head).into_iter().chain(between(tail, part.bytes)));
    }
    (whole, edges)
}
