//! Allocating, freeing and pinning buffers, and copies between them and the host.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use vramp_device::{Addr, Stream};
use vramp_runtime::{Blocks, Error as RuntimeError, Layout, Operation, Use};

use crate::abi::{RawStream, null, out};
use crate::devices::{self, Device};
use crate::{Result, host};

/// A copy pages in at most this share of the budget at a time.
const WINDOWS_PER_BUDGET: u64 = 4;

/// The device of the live buffer that starts at `buffer`.
fn owner_of(buffer: *mut c_void) -> Result<(&'static Device, Addr)> {
    let address = buffer as Addr;
    let starts = |device: &&Device| device.runtime.find(address).is_some_and(|found| found.start == address);
    Ok((devices::owner_of(address)?.filter(starts).ok_or(RuntimeError::NotABuffer { address })?, address))
}

/// Has `copy` move each window of the `bytes` at `address`, given as offsets, while that is in place.
///
/// # Safety
/// The stream must be valid.
unsafe fn in_windows(
    (address, bytes): (Addr, u64),
    stream: RawStream,
    operation: Operation,
    mut copy: impl FnMut(&Device, Range<usize>, Stream) -> vramp_device::Result<()>,
) -> Result<()> {
    let holds = |device: &&Device| {
        device.runtime.find(address).is_some_and(|found| bytes <= found.start + found.bytes - address)
    };
    let device =
        devices::owner_of(address)?.filter(holds).ok_or(RuntimeError::OutOfBounds { address, bytes })?;
    let longest = 1 << (device.runtime.stats().budget_bytes / WINDOWS_PER_BUDGET).ilog2();
    // SAFETY: the stream is valid, and stays entered.
    unsafe {
        let (entered, operation) = (device.enter(stream)?, operation.blocking(Blocks::Always));
        for start in (0..bytes).step_by(longest as usize) {
            let end = bytes.min(start + longest);
            let window = || copy(device, start as usize..end as usize, entered.queue.stream);
            device.runtime.submit(
                entered.queue,
                operation,
                &[Use::Bytes(address + start..address + end)],
                window,
            )??;
        }
    }
    Ok(())
}

/// # Safety
/// The stream must be valid.
#[inline]
pub(crate) unsafe fn allocate(device: c_int, layout: Layout, stream: RawStream) -> Result<*mut c_void> {
    let device = devices::get(device)?;
    // SAFETY: as the caller promises, and an entered stream is not capturing.
    unsafe {
        let entered = device.enter(stream)?;
        let allocate = || device.runtime.allocate(layout, Some(entered.queue));
        Ok(allocate().or_else(|error| device.runtime.borrow_host(error, allocate))? as *mut c_void)
    }
}

/// # Safety
/// The stream must be valid, and no later work may use the buffer.
pub(crate) unsafe fn free(buffer: *mut c_void, stream: RawStream) -> Result<()> {
    let (device, address) = owner_of(buffer)?;
    // SAFETY: as the caller promises, and an entered stream is not capturing.
    unsafe {
        let entered = device.enter(stream)?;
        device.runtime.fence(entered.queue)?;
        host::get().freeing(address);
        Ok(device.runtime.free(address, Some(entered.queue))?)
    }
}

exports! {
    /// Allocates a buffer in stream order.
    fn vramp_alloc(device: c_int, bytes: u64, stream: RawStream, buffer: *mut *mut c_void) {
        out(buffer, "buffer")?.write(allocate(device, bytes.into(), stream)?);
    }

    /// Frees a buffer in stream order.
    fn vramp_free(buffer: *mut c_void, stream: RawStream) {
        if !buffer.is_null() {
            free(buffer, stream)?;
        }
    }

    /// Brings a buffer in, and keeps it there.
    fn vramp_pin(buffer: *mut c_void) {
        let (device, address) = owner_of(buffer)?;
        device.runtime.lock(&[address])?;
    }

    /// Takes a pin away in stream order.
    fn vramp_unpin(buffer: *mut c_void, stream: RawStream) {
        let (device, address) = owner_of(buffer)?;
        let entered = device.enter(stream)?;
        device.runtime.unlock(address, Some(entered.queue))?;
    }

    /// Copies from host memory.
    fn vramp_upload(to: *mut c_void, from: *const c_void, bytes: u64, stream: RawStream) {
        let (to, from) = (to as Addr, from.cast::<u8>());
        if bytes > 0 {
            (!from.is_null()).then_some(()).ok_or_else(|| null("from"))?;
            let source = |part: Range<usize>| std::slice::from_raw_parts(from.add(part.start), part.len());
            in_windows((to, bytes), stream, Operation::COPY_IN, |device, part, stream| {
                device.backend.upload(to + part.start as u64, source(part), stream)
            })?;
            host::get().uploaded(to, source(0..bytes as usize));
        }
    }

    /// Copies to host memory.
    fn vramp_download(to: *mut c_void, from: *const c_void, bytes: u64, stream: RawStream) {
        let (to, from) = (to.cast::<u8>(), from as Addr);
        if bytes > 0 {
            (!to.is_null()).then_some(()).ok_or_else(|| null("to"))?;
            in_windows((from, bytes), stream, Operation::COPY_OUT, |device, part, stream| {
                let target = std::slice::from_raw_parts_mut(to.add(part.start), part.len());
                device.backend.download(target, from + part.start as u64, stream)
            })?;
        }
    }
}
