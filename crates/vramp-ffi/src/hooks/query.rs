//! Questions about pointers and memory. The driver would describe the reservation or one page, so
//! the answers come from the runtime's records.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::OnceLock;

use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Status};
use vramp_runtime::{Buffer, Config};

use super::context::{context_of_account, current_device};
use crate::abi::{MEMORY_DEVICE, items};
use crate::hook::hooks;
use crate::ipc;
use crate::process::{self, Active};

const SYNC_MEMORY_OPERATIONS: u32 = 6;
const HOST_POINTER: u32 = 4;
/// Keeps buffer ids apart from each other's, and from the driver's, which count up from 1.
const IDS_PER_DEVICE: u64 = 1 << 48;

/// Writes one `CUpointer_attribute` of the buffer at `address`, if there is such an attribute.
///
/// # Safety
/// `out` must be null or point to the attribute's type.
unsafe fn describe(
    active: &Active,
    buffer: Buffer,
    address: Addr,
    attribute: u32,
    out: *mut c_void,
) -> Status {
    let pool = active.pools.pool_of(buffer.account) as u64;
    let (value, size): (u64, usize) = match attribute {
        1 => (context_of_account(active, buffer.account) as u64, 8), // context
        2 => (MEMORY_DEVICE.into(), 4),                              // memory type
        3 => (address, 8),                                           // device pointer
        HOST_POINTER => (0, 8),
        SYNC_MEMORY_OPERATIONS | 8 | 10 | 15 | 21 => (0, 4), // managed; fit for IPC, RDMA, decompression
        7 | 20 => (IDS_PER_DEVICE * (1 + active.device as u64) + buffer.serial, 8), // buffer id, block id
        9 => (active.device as u64, 4),                      // device
        11 | 19 => (buffer.start, 8),                        // start of the range, of the mapping
        12 | 18 => (buffer.bytes, 8),                        // size of the range, of the mapping
        13 => (1, 4),                                        // mapped
        14 => (0, 8),                                        // handle types
        16 => (3, 4),                                        // access: read and write
        17 => (pool, 8),                                     // pool
        _ => return sys::INVALID_VALUE,
    };
    if out.is_null() {
        return sys::INVALID_VALUE;
    }
    // SAFETY: `out` points to `size` bytes.
    unsafe { out.cast::<u8>().copy_from_nonoverlapping(value.to_le_bytes().as_ptr(), size) };
    sys::SUCCESS
}

/// Corrects one attribute of another process's buffer, of which the driver sees only pages.
///
/// # Safety
/// The driver must have written the attribute to `out`.
unsafe fn describe_import(buffer: &Range<Addr>, attribute: u32, out: *mut c_void) {
    let value = match attribute {
        11 | 19 => buffer.start,
        12 | 18 => buffer.end - buffer.start,
        _ => return,
    };
    // SAFETY: these attributes are 64 bits wide.
    unsafe { out.cast::<u64>().write_unaligned(value) };
}

/// Forwards a query of `attributes` about an address outside every heap.
///
/// # Safety
/// The call must write each attribute to its place in `outs`.
unsafe fn ask_driver(
    forward: impl Fn() -> Status,
    address: Addr,
    attributes: &[u32],
    outs: &[*mut c_void],
) -> Status {
    let status = forward();
    if let Some(buffer) = ipc::imported(address).filter(|_| status == sys::SUCCESS) {
        for (&attribute, &out) in attributes.iter().zip(outs).filter(|(_, out)| !out.is_null()) {
            // SAFETY: the call has succeeded.
            unsafe { describe_import(&buffer, attribute, out) };
        }
    }
    status
}

/// The memory that a device appears to have: all tiers together. A framework's own allocator may take
/// a share of that as one buffer, which no kernel could name if it needed the disk too.
fn apparent_total(total: u64) -> Result<u64, Status> {
    static DISK: OnceLock<u64> = OnceLock::new();
    let (settings, host_limit) = process::settings()?;
    let disk = settings.disk.as_ref().filter(|_| !settings.keep_allocator);
    let disk = disk.map_or(0, |disk| *DISK.get_or_init(|| disk.bytes().unwrap_or(0)));
    Ok(settings
        .vram
        .map_or(total, |vram| vram.of(total).min(total))
        .saturating_add(*host_limit)
        .saturating_add(disk))
}

/// The memory that appears free. Libraries size workspaces by it, so it is what would fit in VRAM,
/// but never so little that a program gives up while there is room to page.
fn apparent_free(budget: u64, live: u64, room: u64) -> u64 {
    (budget - budget / 16).saturating_sub(live).max(budget / 4).min(room)
}

hooks! { |call, real|
    "cuPointerGetAttribute" 4000 fn cuPointerGetAttribute(out: *mut c_void, attribute: u32, address: Addr) {
        let Some(active) = process::owner_of(address) else { return ask_driver(|| call.forward(), address, &[attribute], &[out]) };
        let buffer = active.runtime.find(address).filter(|_| attribute != HOST_POINTER);
        buffer.map_or(sys::INVALID_VALUE, |buffer| describe(active, buffer, address, attribute, out))
    }
    "cuPointerGetAttributes" 7000 fn cuPointerGetAttributes(count: u32, attributes: *const u32, outs: *const *mut c_void, address: Addr) {
        let Some(active) = process::owner_of(address) else {
            return ask_driver(|| call.forward(), address, items(attributes, count as usize), items(outs, count as usize));
        };
        // The driver has its own answers for an address that is not memory.
        let Some(buffer) = active.runtime.find(address) else { return real(count, attributes, outs, 0) };
        let asked = items(attributes, count as usize).iter().zip(items(outs, count as usize));
        let mut statuses = asked.map(|(&attribute, out)| match describe(active, buffer, address, attribute, *out) {
            sys::SUCCESS => sys::SUCCESS,
            _ => real(1, &attribute, out, 0),
        });
        statuses.find(|&status| status != sys::SUCCESS).unwrap_or(sys::SUCCESS)
    }
    "cuPointerSetAttribute" 6000 fn cuPointerSetAttribute(value: usize, attribute: u32, address: Addr) {
        match process::owner_of(address).map(|active| active.runtime.find(address)) {
            Some(Some(_)) if attribute == SYNC_MEMORY_OPERATIONS => sys::SUCCESS,
            Some(_) => sys::INVALID_VALUE,
            None => call.forward(),
        }
    }
    "cuMemGetAddressRange" 3020 fn cuMemGetAddressRange_v2(start: *mut Addr, len: *mut u64, address: Addr) {
        let buffer = match process::owner_of(address).map(|active| active.runtime.find(address)) {
            Some(Some(buffer)) => Some(buffer.start..buffer.start + buffer.bytes),
            Some(None) => return sys::NOT_FOUND,
            None => ipc::imported(address),
        };
        let Some(buffer) = buffer else { return call.forward() };
        start.as_mut().into_iter().for_each(|start| *start = buffer.start);
        len.as_mut().into_iter().for_each(|len| *len = buffer.end - buffer.start);
        sys::SUCCESS
    }

    "cuMemGetInfo" 3020 fn cuMemGetInfo_v2(free_out: *mut u64, total_out: *mut u64) {
        let (mut free, mut total) = (0, 0);
        let Some(device) = current_device().filter(|_| real(&mut free, &mut total) == sys::SUCCESS) else {
            return call.forward();
        };
        let (settings, apparent) = match process::settings().and_then(|(settings, _)| Ok((settings, apparent_total(total)?))) {
            Ok(both) => both,
            Err(status) => return status,
        };
        let others = process::all().iter().filter(|active| active.device != device);
        let to_borrow = others.map(|active| active.runtime.spare_host()).sum::<u64>();
        let mut live = 0;
        let free = match process::on_device(device) {
            Some(Active { runtime, .. }) => {
                let stats = runtime.stats();
                live = stats.live_bytes;
                apparent_free(stats.budget_bytes, live + stats.unpaged_bytes, runtime.room() + to_borrow)
            }
            None => apparent_free(Config::budget(settings.vram, free, total), 0, u64::MAX),
        };
        free_out.as_mut().into_iter().for_each(|out| *out = free);
        // File-backed buffers are bounded by no tier.
        total_out.as_mut().into_iter().for_each(|out| *out = apparent.max(live + free));
        sys::SUCCESS
    }
    "cuDeviceTotalMem" 3020 fn cuDeviceTotalMem_v2(total: *mut u64, device: i32) {
        match call.forward() {
            sys::SUCCESS => apparent_total(*total).map_or_else(|status| status, |apparent| {
                *total = apparent;
                sys::SUCCESS
            }),
            status => status,
        }
    }
}
