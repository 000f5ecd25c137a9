//! The device trait, in the driver's calls.

use std::ffi::c_void;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;

use super::{CudaDevice, Scope, check, ipc, share, sys};
use crate::{
    Addr, BLOCK_THREADS, Device, Event, Frame, Info, Kernel, Ordering, Result, Stream, StreamInfo, Tier,
};

/// Where reservations go if they can. The driver's own choice, near 2^40, makes pairs of ordinary
/// integers in kernel parameters look like pointers.
const UNLIKELY_ADDRESS: Addr = 0x6db7_0000_0000;
/// The lowest address asked for so far. Later reservations go just below, so one range covers all.
static LOWEST_HINT: Mutex<Option<Addr>> = Mutex::new(None);

impl Device for CudaDevice {
    fn info(&self) -> &Info {
        &self.info
    }

    fn free_memory(&self) -> Result<u64> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its results.
        unsafe { call!(cuMemGetInfo_v2(out, &mut 0)) }
    }

    fn storage(&self) -> Option<&dyn crate::storage::Storage> {
        Some(self)
    }

    fn graphs(&self) -> Option<&dyn crate::graphs::Graphs> {
        Some(self)
    }

    fn memory_at(&self, at: Addr) -> Result<crate::Memory> {
        self.classify(at)
    }

    fn reserve(&self, len: u64, align: u64) -> Result<Addr> {
        let _scope = self.enter()?;
        let mut lowest = LOWEST_HINT.lock();
        let below = |lowest: Addr| lowest.saturating_sub(len) & !(align.max(self.info.granularity) - 1);
        let hint = lowest.map_or(UNLIKELY_ADDRESS, below);
        *lowest = Some(hint);
        // SAFETY: the call only writes its result.
        unsafe {
            call!(cuMemAddressReserve(out, len, align, hint, 0))
                .or_else(|_| call!(cuMemAddressReserve(out, len, align, 0, 0)))
        }
    }

    unsafe fn unreserve(&self, start: Addr, len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the reservation.
        unsafe { call!(cuMemAddressFree(start, len)) }
    }

    fn create_frame(&self, tier: Tier, len: u64) -> Result<Frame> {
        let _scope = self.enter()?;
        // SAFETY: the call reads the properties and writes its result.
        unsafe { call!(cuMemCreate(out, len, &self.properties(tier), 0)) }.map(Frame)
    }

    unsafe fn destroy_frame(&self, frame: Frame) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the frame.
        unsafe { call!(cuMemRelease(frame.0)) }
    }

    unsafe fn export_frame(&self, frame: Frame) -> Result<OwnedFd> {
        let _scope = self.enter()?;
        // SAFETY: the caller's frame is valid, and in VRAM.
        unsafe { share::export(frame, self.handle_types) }
    }

    unsafe fn map(&self, start: Addr, frames: &[Frame], frame_len: u64) -> Result<()> {
        let _scope = self.enter()?;
        let (users, mut mapped) = (self.users.read(), 0);
        // SAFETY: the caller owns the range and the frames. Only what was mapped here is undone.
        unsafe {
            let map = |frame: &Frame| {
                call!(cuMemMap(start + mapped, frame_len, 0, frame.0, 0)).map(|()| mapped += frame_len)
            };
            let result = frames.iter().try_for_each(map);
            let result =
                result.and_then(|()| call!(cuMemSetAccess(start, mapped, users.as_ptr(), users.len())));
            if result.is_ok() {
                self.mappings
                    .lock()
                    .extend((start..start + mapped).step_by(frame_len as usize).map(|at| (at, frame_len)));
            } else if mapped > 0 {
                sys::cuMemUnmap(start, mapped);
            }
            result
        }
    }

    unsafe fn unmap(&self, start: Addr, len: u64) -> Result<()> {
        let (_scope, _users) = (self.enter()?, self.users.read());
        // SAFETY: the caller owns the mappings.
        unsafe { call!(cuMemUnmap(start, len)) }?;
        let mut mappings = self.mappings.lock();
        while let Some((&at, _)) = mappings.range(start..start + len).next() {
            mappings.remove(&at);
        }
        Ok(())
    }

    unsafe fn open_to_host(&self, start: Addr, len: u64) -> Result<()> {
        let access = sys::Access { location: self.location(Tier::Host), flags: sys::ACCESS_READ_WRITE };
        let _scope = self.enter()?;
        // SAFETY: the caller owns the mapping.
        unsafe { call!(cuMemSetAccess(start, len, &access, 1)) }
    }

    unsafe fn pin_host(&self, start: Addr, len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller's memory is valid.
        unsafe { call!(cuMemHostRegister_v2(start, len, sys::HOST_PORTABLE)) }
    }

    unsafe fn unpin_host(&self, start: Addr) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller pinned it.
        unsafe { call!(cuMemHostUnregister(start)) }
    }

    fn create_shared(&self, len: u64) -> Result<(Addr, crate::Key)> {
        self.enter().and_then(|_scope| ipc::create(len))
    }

    fn open_shared(&self, key: &crate::Key, _len: u64) -> Result<Addr> {
        self.enter().and_then(|_scope| ipc::open(*key))
    }

    fn create_mailbox(&self, len: u64) -> Result<Addr> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its result.
        unsafe { call!(cuMemHostAlloc(out, len, sys::HOST_PORTABLE_AND_MAPPED)) }
    }

    unsafe fn destroy_mailbox(&self, start: Addr, _len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the mailbox.
        unsafe { call!(cuMemFreeHost(start)) }
    }

    fn create_stream(&self) -> Result<Stream> {
        let _scope = self.enter()?;
        let mut greatest = 0;
        // SAFETY: the calls only write their results.
        let handle = unsafe {
            call!(cuCtxGetStreamPriorityRange(&mut 0, &mut greatest))?;
            call!(cuStreamCreateWithPriority(out, sys::STREAM_NON_BLOCKING, greatest))?
        };
        Ok(Stream { handle, context: self.context() })
    }

    fn create_work_stream(&self) -> Result<Stream> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its result.
        let handle = unsafe { call!(cuStreamCreateWithPriority(out, sys::STREAM_NON_BLOCKING, 0)) }?;
        Ok(Stream { handle, context: self.context() })
    }

    fn make_current(&self) -> Result<()> {
        // SAFETY: the device keeps its context retained.
        unsafe {
            match call!(cuCtxGetCurrent(out))? == self.context() {
                true => Ok(()),
                false => call!(cuCtxSetCurrent(self.context())),
            }
        }
    }

    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the stream.
        unsafe { call!(cuStreamDestroy_v2(stream.handle)) }
    }

    unsafe fn describe_stream(&self, stream: Stream) -> Result<StreamInfo> {
        // SAFETY: the stream is valid, and so is the context that the driver names for it.
        unsafe {
            let mut context = stream.context;
            if context == 0 {
                call!(cuStreamGetCtx(stream.handle, &mut context))?;
            }
            let _scope = Scope::enter(context)?;
            let mut flags = 0;
            if stream.handle > sys::STREAM_PER_THREAD {
                call!(cuStreamGetFlags(stream.handle, &mut flags))?;
            }
            let ordering = match (stream.handle, flags & sys::STREAM_NON_BLOCKING) {
                (0 | sys::STREAM_LEGACY, _) => Ordering::Legacy,
                (_, 0) => Ordering::Blocking,
                _ => Ordering::Independent,
            };
            Ok(StreamInfo { context, ordering })
        }
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<()> {
        // SAFETY: the stream and its context are valid.
        unsafe {
            let scope = Scope::enter(stream.context);
            let waited = call!(cuStreamSynchronize(stream.handle));
            scope.and(waited)
        }
    }

    /// Those of this thread's context count too.
    fn await_default_streams(&self) -> Result<()> {
        // SAFETY: both contexts are alive, every context has these streams, and queries only write their results.
        unsafe {
            let other = Some(call!(cuCtxGetCurrent(out))?).filter(|&it| it != 0 && it != self.context());
            for context in other.into_iter().chain([self.context()]) {
                let _scope = Scope::enter(context)?;
                for stream in [sys::STREAM_LEGACY, sys::STREAM_PER_THREAD] {
                    let mut capture = 0;
                    if (sys::cuStreamIsCapturing(stream, &mut capture), capture) == (sys::SUCCESS, 0) {
                        call!(cuStreamSynchronize(stream))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// `cuCtxSynchronize` would end any capture that another thread has open, and without the preload there
    /// is no telling whether one has. `cuMemFree` waits too, and is allowed beside a capture.
    fn await_unseen_work(&self) -> Result<()> {
        let (_scope, mut byte) = (self.enter()?, 0);
        // SAFETY: nothing else knows the byte.
        unsafe {
            match sys::cuMemAlloc_v2(&mut byte, 1) {
                sys::SUCCESS => call!(cuMemFree_v2(byte)),
                _ => call!(cuCtxSynchronize()),
            }
        }
    }

    unsafe fn create_event(&self, stream: Stream) -> Result<Event> {
        // SAFETY: the stream's context is valid, and the call only writes its result.
        unsafe {
            let _scope = Scope::enter(stream.context)?;
            call!(cuEventCreate(out, sys::EVENT_DISABLE_TIMING)).map(Event)
        }
    }

    unsafe fn create_timer(&self, stream: Stream) -> Result<Event> {
        // SAFETY: the stream's context is valid, and the call only writes its result.
        unsafe { Scope::enter(stream.context).and_then(|_scope| call!(cuEventCreate(out, 0))).map(Event) }
    }

    unsafe fn elapsed(&self, from: Event, to: Event) -> Result<i64> {
        let _scope = self.enter()?;
        // SAFETY: the events are valid, and the call only writes its result.
        let millis: f32 = unsafe { call!(cuEventElapsedTime(out, from.0, to.0)) }?;
        Ok((f64::from(millis) * 1e6).round() as i64)
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the event.
        unsafe { call!(cuEventDestroy_v2(event.0)) }
    }

    unsafe fn record(&self, event: Event, stream: Stream) -> Result<()> {
        // SAFETY: the event, the stream and its context are valid.
        unsafe {
            // Every capture mode allows this call, so only another context needs a scope.
            let is_elsewhere = stream.context != 0 && call!(cuCtxGetCurrent(out))? != stream.context;
            let _scope = is_elsewhere.then(|| Scope::enter(stream.context)).transpose()?;
            call!(cuEventRecord(event.0, stream.handle))
        }
    }

    unsafe fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the stream and the event are valid.
        unsafe { call!(cuStreamWaitEvent(stream.handle, event.0, 0)) }
    }

    unsafe fn is_complete(&self, event: Event) -> Result<bool> {
        let _scope = self.enter()?;
        // SAFETY: the event is valid.
        match unsafe { sys::cuEventQuery(event.0) } {
            sys::NOT_READY => Ok(false),
            status => check("cuEventQuery", status).map(|()| true),
        }
    }

    unsafe fn copy(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        // Which stream a default handle means depends on the context.
        let context = if stream.context == 0 { self.context() } else { stream.context };
        // SAFETY: the stream's context is valid, and the caller keeps both ranges mapped.
        unsafe { Scope::enter(context).and_then(|_scope| call!(cuMemcpyAsync(to, from, len, stream.handle))) }
    }

    unsafe fn upload(&self, to: Addr, bytes: &[u8], stream: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller keeps `to` mapped, and `bytes` is borrowed until the copy has run.
        unsafe {
            call!(cuMemcpyHtoDAsync_v2(to, bytes.as_ptr(), bytes.len(), stream.handle))?;
            self.synchronize(stream)
        }
    }

    unsafe fn download(&self, bytes: &mut [u8], from: Addr, stream: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller keeps `from` mapped, and `bytes` is borrowed until the copy has run.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), from, bytes.len(), stream.handle))?;
            self.synchronize(stream)
        }
    }

    fn load(&self, kernel: &'static Kernel) -> Result<()> {
        self.function(kernel).map(drop)
    }

    unsafe fn launch(
        &self,
        kernel: &'static Kernel,
        blocks: u32,
        args: &[u64],
        stream: Stream,
    ) -> Result<()> {
        let function = self.function(kernel)?;
        let mut params: Vec<*mut c_void> = args.iter().map(|arg| std::ptr::from_ref(arg) as _).collect();
        let (params, extra) = (params.as_mut_ptr(), std::ptr::null_mut());
        let _scope = self.enter()?;
        // SAFETY: the caller passes the kernel's arguments, which the driver only reads.
        unsafe {
            call!(cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                BLOCK_THREADS,
                1,
                1,
                0,
                stream.handle,
                params,
                extra
            ))
        }
    }
}
