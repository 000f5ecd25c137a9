//! The device trait, in HIP's calls.

use std::ffi::c_void;

use super::streams::raw;
use super::{HipDevice, check, memory, sys};
use crate::graphs::Graphs;
use crate::{
    Addr, BLOCK_THREADS, Device, Event, Frame, Info, Kernel, Key, Memory, Result, Stream, StreamInfo, Tier,
};

impl Device for HipDevice {
    fn info(&self) -> &Info {
        &self.info
    }

    fn free_memory(&self) -> Result<u64> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its results.
        unsafe { call!(hipMemGetInfo(out, &mut 0)) }
    }

    fn graphs(&self) -> Option<&dyn Graphs> {
        Some(self)
    }

    fn memory_at(&self, at: Addr) -> Result<Memory> {
        self.enter().map(|_scope| self.classify(at))
    }

    fn reserve(&self, len: u64, align: u64) -> Result<Addr> {
        self.reserve_aligned(len, align)
    }

    unsafe fn unreserve(&self, start: Addr, len: u64) -> Result<()> {
        // SAFETY: the caller owns the reservation.
        unsafe { self.free_aligned(start, len) }
    }

    fn maps_host_frames(&self) -> bool {
        self.host_node.is_some()
    }

    fn create_frame(&self, tier: Tier, len: u64) -> Result<Frame> {
        let Some(location) = self.location(tier) else {
            return self
                .create_mailbox(len)
                .inspect(|&at| _ = self.fixed_frames.lock().insert(at))
                .map(Frame);
        };
        let _scope = self.enter()?;
        // SAFETY: the call reads the properties and writes its result.
        unsafe { call!(hipMemCreate(out, len, &self.properties(location), 0)) }.map(Frame)
    }

    unsafe fn destroy_frame(&self, frame: Frame) -> Result<()> {
        let (_scope, is_fixed) = (self.enter()?, self.fixed_frames.lock().remove(&frame.0));
        // SAFETY: the caller owns the frame.
        unsafe { if is_fixed { call!(hipHostFree(frame.0)) } else { call!(hipMemRelease(frame.0)) } }
    }

    unsafe fn map(&self, start: Addr, frames: &[Frame], frame_len: u64) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.map_each(start, frames, frame_len) }
    }

    unsafe fn unmap(&self, start: Addr, len: u64) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.unmap_each(start, len) }
    }

    unsafe fn open_to_host(&self, start: Addr, len: u64) -> Result<()> {
        let Some(node) = self.host_node else { return Ok(()) };
        let _scope = self.enter()?;
        // SAFETY: the caller owns the mapping.
        unsafe { call!(hipMemSetAccess(start, len, &memory::access(sys::LOCATION_HOST_NUMA, node), 1)) }
    }

    unsafe fn pin_host(&self, start: Addr, len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller's memory is valid.
        unsafe { call!(hipHostRegister(start, len, sys::REGISTER_PORTABLE)) }
    }

    unsafe fn unpin_host(&self, start: Addr) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller pinned it.
        unsafe { call!(hipHostUnregister(start)) }
    }

    fn create_shared(&self, len: u64) -> Result<(Addr, Key)> {
        let (_scope, mut key) = (self.enter()?, Key([0; 8]));
        // SAFETY: a key has the size of a `hipIpcMemHandle_t`, and the calls only write their results.
        unsafe {
            let start = call!(hipMalloc(out, len))?;
            call!(hipIpcGetMemHandle(&mut key, start)).inspect_err(|_| _ = sys::hipFree(start))?;
            Ok((start, key))
        }
    }

    fn open_shared(&self, key: &Key, _len: u64) -> Result<Addr> {
        let _scope = self.enter()?;
        // SAFETY: the runtime checks the key, and only writes its result.
        unsafe { call!(hipIpcOpenMemHandle(out, *key, sys::LAZY_ENABLE_PEER_ACCESS)) }
    }

    fn create_mailbox(&self, len: u64) -> Result<Addr> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its result. Memory that is mapped is also coherent.
        unsafe { call!(hipHostMalloc(out, len, sys::HOST_PORTABLE_AND_MAPPED)) }
    }

    unsafe fn destroy_mailbox(&self, start: Addr, _len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the mailbox.
        unsafe { call!(hipHostFree(start)) }
    }

    fn create_stream(&self) -> Result<Stream> {
        // Streams of one priority share a few hardware queues, so paging must not have the program's.
        let (_scope, mut greatest) = (self.enter()?, 0);
        // SAFETY: the call only writes its results.
        unsafe { call!(hipDeviceGetStreamPriorityRange(&mut 0, &mut greatest)) }?;
        self.stream_with(greatest)
    }

    fn create_work_stream(&self) -> Result<Stream> {
        self.stream_with(0)
    }

    fn make_current(&self) -> Result<()> {
        // SAFETY: the call changes this thread's state alone.
        unsafe { call!(hipSetDevice(self.ordinal)) }
    }

    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()> {
        let _scope = self.enter_for(stream)?;
        // SAFETY: the caller owns the stream.
        unsafe { call!(hipStreamDestroy(stream.handle)) }
    }

    unsafe fn describe_stream(&self, stream: Stream) -> Result<StreamInfo> {
        // SAFETY: the stream is valid.
        unsafe { self.describe(stream) }
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<()> {
        let scope = self.enter_for(stream);
        // SAFETY: the stream is valid.
        let waited = unsafe { call!(hipStreamSynchronize(raw(stream))) };
        scope.and(waited)
    }

    fn await_default_streams(&self) -> Result<()> {
        let streams = [0, sys::STREAM_PER_THREAD].map(|handle| Stream { handle, context: self.context() });
        // SAFETY: every device has these streams.
        streams
            .into_iter()
            .try_for_each(|it| unsafe { if self.is_capturing(it)? { Ok(()) } else { self.synchronize(it) } })
    }

    /// `hipDeviceSynchronize` may end a capture that another thread has open. `hipFree` waits too, and does not.
    fn await_unseen_work(&self) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: nothing else knows the byte.
        unsafe {
            match call!(hipMalloc(out, 1)) {
                Ok(byte) => call!(hipFree(byte)),
                Err(_) => call!(hipDeviceSynchronize()),
            }
        }
    }

    unsafe fn create_event(&self, stream: Stream) -> Result<Event> {
        let _scope = self.enter_for(stream)?;
        // SAFETY: the call only writes its result.
        unsafe { call!(hipEventCreateWithFlags(out, sys::EVENT_DISABLE_TIMING)) }.map(Event)
    }

    unsafe fn create_timer(&self, stream: Stream) -> Result<Event> {
        let _scope = self.enter_for(stream)?;
        // SAFETY: the call only writes its result.
        unsafe { call!(hipEventCreateWithFlags(out, 0)) }.map(Event)
    }

    unsafe fn elapsed(&self, from: Event, to: Event) -> Result<i64> {
        let _scope = self.enter()?;
        // SAFETY: the events are valid, and the call only writes its result.
        let millis: f32 = unsafe { call!(hipEventElapsedTime(out, from.0, to.0)) }?;
        Ok((f64::from(millis) * 1e6).round() as i64)
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the event.
        unsafe { call!(hipEventDestroy(event.0)) }
    }

    unsafe fn record(&self, event: Event, stream: Stream) -> Result<()> {
        let _scope = self.enter_for(stream)?;
        // SAFETY: the event and the stream are valid.
        unsafe { call!(hipEventRecord(event.0, raw(stream))) }
    }

    unsafe fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        let _scope = self.enter_for(stream)?;
        // SAFETY: the stream and the event are valid.
        unsafe { call!(hipStreamWaitEvent(raw(stream), event.0, 0)) }
    }

    unsafe fn is_complete(&self, event: Event) -> Result<bool> {
        let _scope = self.enter()?;
        // SAFETY: the event is valid.
        match unsafe { sys::hipEventQuery(event.0) } {
            sys::NOT_READY => Ok(false),
            status => check("hipEventQuery", status).map(|()| true),
        }
    }

    unsafe fn copy(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.copy_pieces(to, from, len, stream) }
    }

    unsafe fn upload(&self, to: Addr, bytes: &[u8], stream: Stream) -> Result<()> {
        // SAFETY: the caller keeps `to` mapped, and `bytes` is borrowed until all that was queued has run.
        unsafe {
            self.copy(to, bytes.as_ptr() as Addr, bytes.len() as u64, stream).and(self.synchronize(stream))
        }
    }

    unsafe fn download(&self, bytes: &mut [u8], from: Addr, stream: Stream) -> Result<()> {
        // SAFETY: the caller keeps `from` mapped, and `bytes` is borrowed until all that was queued has run.
        unsafe {
            self.copy(bytes.as_mut_ptr() as Addr, from, bytes.len() as u64, stream)
                .and(self.synchronize(stream))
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
        let (params, extra, threads) = (params.as_mut_ptr(), std::ptr::null_mut(), BLOCK_THREADS);
        let (_scope, stream) = (self.enter()?, raw(stream));
        // SAFETY: the caller passes the kernel's arguments, which the runtime only reads.
        unsafe {
            call!(hipModuleLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, params, extra))
        }
    }
}
