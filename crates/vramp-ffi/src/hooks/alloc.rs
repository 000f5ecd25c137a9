//! Allocating and freeing.

use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_runtime::{Layout, Queue};

use super::context::{
    context_of_account, current_context_account, current_device, device_of, drain, fence_if_foreign,
};
use super::{capture, pools, unpaged};
use crate::hook::{Call, hooks};
use crate::process::{self, Active};
use crate::{pytorch, report, tables};

/// The pitch that the driver rounds rows up to, which suits textures on every device.
const PITCH_ALIGNMENT: u64 = 512;

/// # Safety
/// `out` must be writable, and the queue valid.
#[inline]
unsafe fn allocate(
    active: &Active,
    out: *mut Addr,
    bytes: u64,
    account: u32,
    queue: Option<Queue>,
) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        let allocate = || active.runtime.allocate(Layout { bytes, align: 1, account }, queue);
        let allocated = allocate().or_else(|error| active.runtime.borrow_host(error, allocate));
        allocated.map(|address| out.write(address)).map_or_else(report::failure, |()| sys::SUCCESS)
    }
}

/// Serves an allocation that names no stream. The driver answers for bad arguments.
///
/// # Safety
/// `out` must be null or writable.
unsafe fn allocate_now(call: &Call<impl Fn() -> Status>, out: *mut Addr, bytes: u64) -> Status {
    pytorch::attach();
    let active = match current_device().filter(|_| !out.is_null() && bytes > 0).map(process::runtime_for) {
        Some(Ok(Some(active))) => active,
        Some(Err(status)) => return status,
        _ => return call.forward(),
    };
    let segment_stream = pytorch::allocating_for();
    // SAFETY: `out` is not null, and PyTorch's current stream is valid.
    unsafe {
        let queue = segment_stream.and_then(|stream| call.queue(stream));
        let status = allocate(active, out, bytes, current_context_account(active), queue);
        if status == sys::SUCCESS && segment_stream.is_some() {
            active.runtime.doubt(*out);
            pytorch::add_segment(*out..*out + bytes);
        }
        status
    }
}

/// Serves a stream-ordered allocation from `pool`, or from the device's current pool. One in a
/// capture belongs to the graph, and stays with the driver.
///
/// # Safety
/// `out` must be null or writable, and the stream valid.
#[inline]
unsafe fn allocate_ordered(
    call: &Call<impl Fn() -> Status>,
    out: *mut Addr,
    bytes: u64,
    pool: Option<Handle>,
    stream: Handle,
) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        let Some(queue) = call.queue(stream).filter(|_| !out.is_null() && bytes > 0) else {
            let status = call.forward();
            if status == sys::SUCCESS && !out.is_null() {
                vramp_capi::seen::note_outside(*out, bytes);
            }
            return status;
        };
        let active = match process::sole().filter(|active| active.is_only_device) {
            Some(active) => Some(active),
            None => match pool
                .map_or_else(|| device_of(queue.stream), pools::device_of)
                .map(process::runtime_for)
                .transpose()
            {
                Ok(active) => active.flatten(),
                Err(status) => return status,
            },
        };
        match active.and_then(|active| Some((active, pools::account_in(active, pool)?))) {
            Some((active, account)) => allocate(active, out, bytes, account, Some(queue)),
            None => unpaged::allocate_from_pool(call, out, bytes),
        }
    }
}

hooks! { |call, real|
    "cuMemAlloc" 3020 fn cuMemAlloc_v2(out: *mut Addr, bytes: u64) {
        allocate_now(&call, out, bytes)
    }
    "cuMemAllocPitch" 3020 fn cuMemAllocPitch_v2(out: *mut Addr, pitch: *mut u64, width: u64, height: u64, element: u32) {
        let row = width.checked_next_multiple_of(PITCH_ALIGNMENT).filter(|_| matches!(element, 4 | 8 | 16));
        let Some((row, pitch)) = row.zip(pitch.as_mut()) else { return call.forward() };
        *pitch = row;
        allocate_now(&call, out, row.saturating_mul(height))
    }
    "cuMemAllocAsync" 11020 fn cuMemAllocAsync | cuMemAllocAsync_ptsz(out: *mut Addr, bytes: u64, stream: Handle) {
        allocate_ordered(&call, out, bytes, None, stream)
    }
    "cuMemAllocFromPoolAsync" 11020 fn cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz(
        out: *mut Addr, bytes: u64, pool: Handle, stream: Handle,
    ) {
        allocate_ordered(&call, out, bytes, Some(pool), stream)
    }

    "cuMemFree" 3020 fn cuMemFree_v2(address: Addr) {
        let Some(active) = process::owner_of(address) else { return unpaged::free(&call, address) };
        tables::forget_buffer(address);
        if pytorch::remove_segment(address) {
            return active.runtime.free_on_own_queue(address).map_or_else(report::failure, |()| sys::SUCCESS);
        }
        // Programs rely on the driver's habit of waiting for the device here. That would end a
        // capture, and the runtime does not need it.
        let context = active.runtime.find(address).map_or(0, |buffer| context_of_account(active, buffer.account));
        if context != 0 && !capture::is_any_open() {
            active.runtime.fence_dormant_launches();
            drain(context);
        }
        active.runtime.free(address, None).map_or_else(report::failure, |()| sys::SUCCESS)
    }
    "cuMemFreeAsync" 11020 fn cuMemFreeAsync | cuMemFreeAsync_ptsz(address: Addr, stream: Handle) {
        let Some(active) = process::owner_of(address) else { return unpaged::free(&call, address) };
        // A capture can free only what a graph allocated, and the driver says so.
        let Some(queue) = call.queue(stream) else { return call.forward() };
        tables::forget_buffer(address);
        fence_if_foreign(active, queue).and_then(|()| active.runtime.free(address, Some(queue))).map_or_else(report::failure, |()| sys::SUCCESS)
    }
}
