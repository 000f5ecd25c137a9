//! What the Python package needs in native code, mostly to lend buffers through DLPack. The functions
//! are private to it, and so not in `vramp.h`.

mod capsule;
mod holds;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;

use vramp_device::Addr;
use vramp_plan::size::Size;
use vramp_runtime::Error as RuntimeError;

use self::holds::{Hold, Memory};
use crate::abi::{RawStream, VRAMP_ERROR_OUT_OF_MEMORY, out};
use crate::{Error, buffers, devices};

/// The unit of a copy on the host, aligned as DLPack asks.
#[derive(Clone, Copy)]
#[repr(C, align(256))]
pub struct Block([u8; 256]);

exports! {
    /// Reads a size such as "8MiB".
    fn vramp_py_size(text: *const c_char, bytes: *mut u64) {
        let text = CStr::from_ptr(text).to_string_lossy();
        match text.parse::<Size>().map_err(|error| Error::invalid(error.to_string()))? {
            Size::Bytes(size) => out(bytes, "bytes")?.write(size),
            Size::Percent(_) => Err(Error::invalid(format!("{text:?} is a share; give a size such as 8MiB")))?,
        };
    }

    /// Makes the later work on `then` wait for the work now on `first`.
    fn vramp_py_order(device: c_int, first: RawStream, then: RawStream) {
        let device = devices::get(device)?;
        let (first, then, backend) = (device.enter(first)?, device.enter(then)?, &device.backend);
        if first.queue != then.queue {
            let event = backend.create_event(first.queue.stream)?;
            let ordered = backend.record(event, first.queue.stream).and_then(|()| backend.wait(then.queue.stream, event));
            backend.destroy_event(event).and(ordered)?;
            device.runtime.fence(then.queue)?;
        }
    }

    /// Takes a buffer over, and gives the first hold on it.
    fn vramp_py_adopt(buffer: *mut c_void, hold: *mut *mut Hold) {
        let (hold, address) = (out(hold, "hold")?, buffer as Addr);
        let device = devices::owner_of(address)?.ok_or(RuntimeError::NotABuffer { address })?;
        hold.write(Hold::first(Memory::Buffer { device, address, is_freed: false.into() })?);
    }

    /// Allocates host memory, and gives the first hold on it.
    fn vramp_py_host(bytes: u64, start: *mut *mut c_void, hold: *mut *mut Hold) {
        let (start, hold) = (out(start, "start")?, out(hold, "hold")?);
        let mut blocks = Vec::<Block>::new();
        blocks.try_reserve_exact((bytes as usize).div_ceil(size_of::<Block>())).map_err(|_| {
            Error::Refused(VRAMP_ERROR_OUT_OF_MEMORY, format!("the host has no room for a copy of {bytes} bytes"))
        })?;
        start.write(blocks.as_mut_ptr().cast());
        hold.write(Hold::first(Memory::Host { _blocks: blocks })?);
    }

    /// Gives another hold, under which the program's own work may use the memory.
    fn vramp_py_lend(hold: *const Hold, loan: *mut *mut Hold) {
        out(loan, "loan")?.write(Box::into_raw(Box::new((*hold).lend()?)));
    }

    /// Frees a buffer that has never been lent, in stream order. The hold must still be released.
    fn vramp_py_free(hold: *const Hold, stream: RawStream) {
        if let Memory::Buffer { address, is_freed, .. } = (*hold).memory() {
            buffers::free(*address as *mut c_void, stream)?;
            is_freed.store(true, SeqCst);
        }
    }

    /// Gives up a hold.
    fn vramp_py_release(hold: *mut Hold) {
        Box::from_raw(hold).release();
    }

    /// Waits until the holds given up so far have been dealt with.
    fn vramp_py_collect() {
        holds::collect();
    }

    /// Leaves whatever is given up from now on to the end of the process.
    fn vramp_py_stop() {
        holds::stop();
    }
}
