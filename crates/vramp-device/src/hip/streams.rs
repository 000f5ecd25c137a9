//! The program's streams. HIP has no contexts, so a stream's is one more than its device's ordinal.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::sys::{self, Handle};
use super::{HipDevice, Scope, check};
use crate::{Error, Ordering, Result, Stream, StreamInfo};

/// Not every call of ROCm 6 knows the legacy stream's own handle, and all know the null stream.
pub(super) fn raw(stream: Stream) -> Handle {
    if stream.handle == sys::STREAM_LEGACY { 0 } else { stream.handle }
}

impl HipDevice {
    /// The context of its streams.
    pub fn context(&self) -> usize {
        self.ordinal as usize + 1
    }

    /// Which stream a default handle means, and where an event is made, depend on the current device.
    pub(super) fn enter_for(&self, stream: Stream) -> Result<Scope> {
        Scope::enter(stream.context.checked_sub(1).map_or(self.ordinal, |ordinal| ordinal as i32))
    }

    pub(super) fn stream_with(&self, priority: i32) -> Result<Stream> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its result.
        let handle = unsafe { call!(hipStreamCreateWithPriority(out, sys::STREAM_NON_BLOCKING, priority)) }?;
        Ok(Stream { handle, context: self.context() })
    }

    /// # Safety
    /// The stream must be valid.
    pub(super) unsafe fn describe(&self, stream: Stream) -> Result<StreamInfo> {
        let _scope = self.enter_for(stream)?;
        let (mut ordinal, mut flags) = (0, 0);
        // SAFETY: the stream is valid, and the calls only write their results.
        unsafe {
            if stream.handle > sys::STREAM_PER_THREAD {
                call!(hipStreamGetDevice(stream.handle, &mut ordinal))?;
                call!(hipStreamGetFlags(stream.handle, &mut flags))?;
            } else {
                call!(hipGetDevice(&mut ordinal))?;
            }
        }
        let ordering = match (raw(stream), flags & sys::STREAM_NON_BLOCKING) {
            (0, _) => Ordering::Legacy,
            (_, 0) => Ordering::Blocking,
            _ => Ordering::Independent,
        };
        Ok(StreamInfo { context: ordinal as usize + 1, ordering })
    }

    /// Tells apart the streams that have had one handle, as far as it matters. Destroying a stream waits for
    /// its work in ROCm, so a successor that is ordered alike may pass for it.
    pub fn instance_of(stream: Stream, info: StreamInfo) -> u64 {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Relaxed));
        match stream.handle {
            sys::STREAM_PER_THREAD => THREAD.with(|&thread| thread),
            _ => (info.ordering == Ordering::Blocking).into(),
        }
    }

    /// Whether work on a stream would be captured, or would spoil a capture.
    ///
    /// # Safety
    /// The stream must be valid.
    pub unsafe fn is_capturing(&self, stream: Stream) -> Result<bool> {
        let (_scope, mut status) = (self.enter_for(stream)?, 0);
        // SAFETY: the stream is valid, and the call only writes its result.
        match unsafe { call!(hipStreamIsCapturing(raw(stream), &mut status)) } {
            Err(Error::Driver { code: sys::CAPTURE_IMPLICIT, .. }) => Ok(true),
            asked => asked.map(|()| status != 0),
        }
    }
}
