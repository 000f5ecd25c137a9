//! Pages the one large region that a framework's own allocator maps for itself, as JAX's does.
//!
//! With `--keep-allocator`, a block of device memory that is larger than the whole budget is not
//! taken from the driver. The reservation that the thread makes for it next is a buffer in the heap,
//! and mapping the one at the other does nothing. Such a block cannot be exported, so a request for an
//! exportable one is refused, upon which JAX asks for a plain one.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use vramp_device::Addr;
use vramp_device::cuda::sys::{self, AllocationProperties, Status};
use vramp_runtime::Layout;

use super::context::PRIMARY_CONTEXT;
use crate::hook::hooks;
use crate::process::{self, Active};
use crate::{report, tables};

/// The driver's handles are addresses in the process, and so never this high.
const FIRST_HANDLE: u64 = 0xfa << 56;

/// Each region's start and size, and the handle that it was reserved for.
static REGIONS: Mutex<Vec<(Addr, u64, u64)>> = Mutex::new(Vec::new());

thread_local! {
    /// The block that this thread created last, if it has no reservation yet: its handle and size.
    static UNPLACED: Cell<Option<(&'static Active, u64, u64)>> = const { Cell::new(None) };
}

/// Whether `handle` stands for such a block.
pub fn is_handle(handle: u64) -> bool {
    handle >= FIRST_HANDLE
}

/// Whether `address` is the start of a region of `len` bytes.
pub fn is_region(address: Addr, len: u64) -> bool {
    process::owner_of(address).is_some()
        && REGIONS.lock().iter().any(|&(start, size, _)| (start, size) == (address, len))
}

/// Answers `cuMemCreate`, if the block is one for a region.
pub fn create(
    active: &'static Active,
    out: &mut u64,
    bytes: u64,
    properties: &AllocationProperties,
) -> Option<Status> {
    static NEXT: AtomicU64 = AtomicU64::new(FIRST_HANDLE);
    let (settings, _) = process::settings().ok()?;
    (settings.keep_allocator && bytes > active.runtime.config().vram).then_some(())?;
    if properties.handle_types != 0 {
        report::notice(
            "one block that is larger than the budget is paged, so it cannot be exportable; if the program needs that, raise --vram",
        );
        return Some(sys::NOT_SUPPORTED);
    }
    if let Some(error) = active.runtime.lack_of_room(bytes) {
        return Some(report::failure(error));
    }
    *out = NEXT.fetch_add(1, Ordering::Relaxed);
    UNPLACED.set(Some((active, *out, bytes)));
    Some(sys::SUCCESS)
}

/// Answers `cuMemMap` of such a block.
pub fn map(start: Addr, len: u64, offset: u64, handle: u64) -> Status {
    if offset == 0 && REGIONS.lock().contains(&(start, len, handle)) {
        return sys::SUCCESS;
    }
    report::refusal(
        "a block that is larger than the budget can be paged only if it is mapped whole, at a reservation made just after it; raise --vram, or leave out --keep-allocator",
    )
}

hooks! { |call, real|
    "cuMemAddressReserve" 10020 fn cuMemAddressReserve(out: *mut Addr, bytes: u64, align: u64, hint: Addr, flags: u64) {
        let Some(((active, handle, _), out)) = UNPLACED.take().filter(|&(.., size)| size == bytes).zip(out.as_mut()) else {
            return call.forward();
        };
        let layout = Layout { bytes, align: align.max(2 << 20), account: PRIMARY_CONTEXT };
        active.runtime.allocate(layout, None).map_or_else(report::failure, |start| {
            REGIONS.lock().push((start, bytes, handle));
            *out = start;
            sys::SUCCESS
        })
    }
    "cuMemAddressFree" 10020 fn cuMemAddressFree(start: Addr, len: u64) {
        let Some(active) = process::owner_of(start) else { return call.forward() };
        if !is_region(start, len) {
            return sys::INVALID_VALUE;
        }
        REGIONS.lock().retain(|region| region.0 != start);
        tables::forget_buffer(start);
        active.runtime.free(start, None).map_or_else(report::failure, |()| sys::SUCCESS)
    }
}
