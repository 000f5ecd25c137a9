//! Buffers, and the pins that keep them in place.

use std::ffi::c_void;
use std::sync::Arc;

use crate::{Error, Result, Stream, c, check};

/// Device memory with one address for life. Its copies, its unpins and its freeing on drop are all
/// ordered on its stream, so work on another stream must be ordered against that one.
#[derive(Debug)]
pub struct Buffer {
    address: usize,
    bytes: u64,
    stream: Stream,
    /// The allocation that it is a view of, if it is none itself.
    whole: Option<Arc<Buffer>>,
}

impl Buffer {
    /// # Safety
    /// `address` must start a live buffer of `bytes` on the stream's device, which nothing else frees.
    pub(crate) unsafe fn own(address: *mut c_void, bytes: u64, stream: &Stream) -> Buffer {
        Buffer { address: address as usize, bytes, stream: stream.clone(), whole: None }
    }

    /// The `bytes` at `offset` of an allocation, which it keeps alive.
    pub(crate) fn view(whole: &Arc<Buffer>, offset: u64, bytes: u64) -> Result<Buffer> {
        let address = whole.part(offset, bytes)? as usize;
        Ok(Buffer { address, bytes, stream: whole.stream.clone(), whole: Some(whole.clone()) })
    }

    /// The start of its allocation.
    pub(crate) fn start(&self) -> *mut c_void {
        self.whole.as_deref().unwrap_or(self).as_ptr()
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.bytes
    }

    /// Its stream.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Its address. Unless vramp [sees launches](crate::sees_launches), kernels need a [`Pin`] to use it.
    pub fn as_ptr(&self) -> *mut c_void {
        self.address as *mut c_void
    }

    /// The address of `bytes` at `offset`, if it holds them.
    pub(crate) fn part(&self, offset: u64, bytes: u64) -> Result<*mut c_void> {
        match offset.checked_add(bytes).is_some_and(|end| end <= self.bytes) {
            true => Ok((self.address + offset as usize) as *mut c_void),
            false => Err(Error::invalid(format!(
                "{bytes} bytes at offset {offset} pass the end of a buffer of {} bytes; check both",
                self.bytes
            ))),
        }
    }

    /// Writes `bytes` at `offset` after the stream's queued work, and waits until that is done.
    ///
    /// ```
    /// # vramp::configure("backend", "cpu")?;
    /// let mut buffer = vramp::Device::new(0)?.default_stream().alloc(8)?;
    /// buffer.upload(4, b"fits")?;
    /// assert!(buffer.upload(5, b"over").is_err());
    /// # Ok::<(), vramp::Error>(())
    /// ```
    pub fn upload(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (to, len) = (self.part(offset, bytes.len() as u64)?, bytes.len() as u64);
        // SAFETY: both sides hold that many bytes, and the stream is valid.
        check(unsafe { c::vramp_upload(to, bytes.as_ptr().cast(), len, self.stream.as_raw()) })
    }

    /// Fills `bytes` from `offset` after the stream's queued work, and waits until that is done.
    pub fn download(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let (from, len) = (self.part(offset, bytes.len() as u64)?, bytes.len() as u64);
        // SAFETY: both sides hold that many bytes, and the stream is valid.
        check(unsafe { c::vramp_download(bytes.as_mut_ptr().cast(), from, len, self.stream.as_raw()) })
    }

    /// Brings it in, and keeps it in place for the work that is queued while the pin lives.
    ///
    /// ```
    /// # vramp::configure("backend", "cpu")?;
    /// let mut buffer = vramp::Device::new(0)?.default_stream().alloc(1)?;
    /// buffer.upload(0, &[42])?;
    /// let pin = buffer.pin()?;
    /// // SAFETY: on the CPU back end, a pinned buffer is plain memory.
    /// assert_eq!(unsafe { pin.as_ptr().cast::<u8>().read() }, 42);
    /// # Ok::<(), vramp::Error>(())
    /// ```
    pub fn pin(&self) -> Result<Pin<'_>> {
        // SAFETY: the buffer is live.
        check(unsafe { c::vramp_pin(self.start()) }).map(|()| Pin(self))
    }

    /// Frees it as dropping does, but reports a failure, after which it stays allocated.
    pub fn free(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        if let Some(whole) = self.whole.take() {
            self.address = 0;
            return Arc::into_inner(whole).map_or(Ok(()), Buffer::free);
        }
        // SAFETY: the buffer is this value's own, or null by now, and the stream is valid.
        check(unsafe {
            c::vramp_free(std::mem::take(&mut self.address) as *mut c_void, self.stream.as_raw())
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        _ = self.release();
    }
}

/// Keeps a buffer in place. Dropping it does not wait: the buffer stays until the work then on its
/// stream has run.
#[derive(Debug)]
#[must_use = "dropping it unpins the buffer"]
pub struct Pin<'a>(&'a Buffer);

impl Pin<'_> {
    /// The buffer's address.
    pub fn as_ptr(&self) -> *mut c_void {
        self.0.as_ptr()
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        // SAFETY: the buffer is live, and its stream valid. After a failure it stays pinned until freed.
        unsafe { c::vramp_unpin(self.0.start(), self.0.stream.as_raw()) };
    }
}
