//! Streams: queues of work that runs in order.

use std::ffi::c_void;
use std::sync::Arc;

use crate::{Buffer, Device, Result, c, check, get};

/// A stream of a device. Clones are the same stream, which lives as long as any clone or buffer of it.
#[derive(Clone, Debug)]
pub struct Stream(Arc<Handle>);

#[derive(Debug)]
struct Handle {
    device: Device,
    raw: usize,
    is_owned: bool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: the stream is this value's own.
            unsafe { c::vramp_stream_destroy(self.device.number, self.raw as c::RawStream) };
        }
    }
}

impl Stream {
    pub(crate) fn create(device: Device) -> Result<Stream> {
        // SAFETY: the call only writes its result.
        let raw = unsafe { get(|stream| c::vramp_stream_create(device.number, stream)) }?;
        Ok(Stream(Arc::new(Handle { device, raw: raw as usize, is_owned: true })))
    }

    /// Borrows a `CUstream` or `cudaStream_t` in the device's primary context.
    ///
    /// # Safety
    /// It must outlive this value, its clones and its buffers. If it is the per-thread stream, they
    /// must all stay on this thread.
    pub unsafe fn from_raw(device: Device, raw: *mut c_void) -> Stream {
        Stream(Arc::new(Handle { device, raw: raw as usize, is_owned: false }))
    }

    /// Its `CUstream`, to launch kernels on.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw as *mut c_void
    }

    /// Its device.
    pub fn device(&self) -> Device {
        self.0.device
    }

    pub(crate) fn is(&self, other: &Stream) -> bool {
        (self.0.device.number, self.0.raw) == (other.0.device.number, other.0.raw)
    }

    /// Allocates `bytes`, above 0, for the work queued on this stream from now on. The buffer is
    /// aligned to 512 bytes, and its contents are arbitrary.
    pub fn alloc(&self, bytes: u64) -> Result<Buffer> {
        // SAFETY: the stream is valid, and the call gives a new buffer of that size.
        unsafe {
            let address = get(|buffer| c::vramp_alloc(self.device().number, bytes, self.as_raw(), buffer))?;
            Ok(Buffer::own(address, bytes, self))
        }
    }

    /// Waits for its queued work.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is valid.
        check(unsafe { c::vramp_stream_synchronize(self.device().number, self.as_raw()) })
    }
}
