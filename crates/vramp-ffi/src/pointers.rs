//! What kind of memory an address is.

use vramp_device::Addr;
use vramp_device::cuda::{Placement, placement};

use crate::process;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    /// Device memory of any kind, managed memory included.
    Device,
    /// Pinned memory that the host can read at the same address.
    Pinned,
    /// Memory that the driver does not know.
    Pageable,
    Other,
}

pub fn memory_at(address: Addr) -> Memory {
    if process::owner_of(address).is_some() {
        return Memory::Device;
    }
    match placement(address) {
        Placement::Device(_) | Placement::Managed => Memory::Device,
        Placement::Pinned => Memory::Pinned,
        Placement::Pageable => Memory::Pageable,
        Placement::Other => Memory::Other,
    }
}
