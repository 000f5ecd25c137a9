//! The CPU back end: real virtual memory and a thread per stream, so that a page which is touched
//! while unmapped faults as it would on a GPU.

mod ipc;
mod memory;
mod queue;
mod stamp;
#[cfg(test)]
mod tests;

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    Addr, Device, Error, Event, Frame, Info, Kernel, Ordering as StreamOrdering, Result, Stream, StreamInfo,
    Tier,
};
use memory::Memory;
pub use queue::Mark;
use queue::Queue;
pub use stamp::Stamp;

/// What a device shares with its streams' threads.
struct Shared {
    memory: Mutex<Memory>,
    /// The first panic of any job. Later jobs are dropped, and every call about work reports it.
    fault: OnceLock<Error>,
}

/// A device made of host memory and threads. Its addresses are ordinary pointers.
///
/// ```
/// use vramp_device::{Device, Error, Tier, cpu::CpuDevice};
///
/// let device = CpuDevice::new(2 << 20, 2 << 20)?;
/// device.create_frame(Tier::Vram, 2 << 20)?;
/// assert!(matches!(device.create_frame(Tier::Vram, 2 << 20), Err(Error::OutOfMemory { .. })));
/// # Ok::<(), Error>(())
/// ```
pub struct CpuDevice {
    info: Info,
    shared: Arc<Shared>,
    next_handle: AtomicUsize,
    streams: Mutex<FxHashMap<usize, Queue>>,
    /// An event that was never recorded has no mark.
    events: Mutex<FxHashMap<usize, Option<Mark>>>,
    /// The events that are timers.
    stamps: Mutex<FxHashMap<usize, Stamp>>,
}

fn refused(call: &'static str, text: String) -> Error {
    Error::Driver { call, code: libc::EINVAL, text }
}

fn unknown(call: &'static str, handle: impl std::fmt::Debug) -> Error {
    refused(call, format!("{handle:?} does not exist"))
}

impl CpuDevice {
    /// Makes a device with `total_memory` bytes of VRAM. `granularity` must be a power of two, and
    /// no smaller than the system's page.
    pub fn new(total_memory: u64, granularity: u64) -> Result<CpuDevice> {
        let page = rustix::param::page_size() as u64;
        if !granularity.is_power_of_two() || granularity < page {
            return Err(Error::Unavailable(format!(
                "the CPU back end cannot map in units of {granularity} bytes; use a power of two from {page}"
            )));
        }
        let memory = Mutex::new(Memory::new(total_memory, granularity)?);
        Ok(CpuDevice {
            info: Info { backend: "cpu", name: "CPU".into(), total_memory, granularity },
            shared: Arc::new(Shared { memory, fault: OnceLock::new() }),
            next_handle: AtomicUsize::new(1),
            streams: Mutex::default(),
            events: Mutex::default(),
            stamps: Mutex::default(),
        })
    }

    /// Reports the panic of an earlier job, if there was one.
    pub fn check(&self) -> Result<()> {
        self.shared.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// Queues `job` to run on the stream's thread.
    pub fn enqueue(&self, stream: Stream, job: impl FnOnce() + Send + 'static) -> Result<()> {
        self.check()?;
        let mut streams = self.streams.lock();
        streams.get_mut(&stream.handle).ok_or_else(|| unknown("enqueue", stream))?.push(Box::new(job));
        Ok(())
    }

    /// Names all the work queued on `stream` so far.
    pub fn mark(&self, stream: Stream) -> Result<Mark> {
        self.streams.lock().get(&stream.handle).map(Queue::mark).ok_or_else(|| unknown("mark", stream))
    }

    /// Holds the stream's later work back until `mark` is reached.
    pub fn wait_mark(&self, stream: Stream, mark: Mark) -> Result<()> {
        if mark.is_reached() { self.check() } else { self.enqueue(stream, move || mark.wait()) }
    }

    /// Holds the stream's later work back until the work that `event` now stands for has finished.
    pub(crate) fn wait_event(&self, stream: Stream, event: Event) -> Result<()> {
        let mark = self.events.lock().get(&event.0).ok_or_else(|| unknown("wait_event", event))?.clone();
        mark.map_or(Ok(()), |mark| self.wait_mark(stream, mark))
    }

    /// Waits as long as the stream's queued work takes. [`Mark::wait_for`] takes a limit.
    pub fn synchronize(&self, stream: Stream) -> Result<()> {
        self.mark(stream)?.wait();
        self.check()
    }

    /// A frame for a descriptor from [`Device::export_frame`], and its length.
    pub fn import_frame(&self, file: BorrowedFd<'_>) -> Result<(Frame, u64)> {
        self.shared.memory.lock().import_frame(file)
    }

    fn new_handle(&self) -> usize {
        self.next_handle.fetch_add(1, Ordering::Relaxed)
    }
}

impl Device for CpuDevice {
    fn info(&self) -> &Info {
        &self.info
    }

    fn free_memory(&self) -> Result<u64> {
        Ok(self.shared.memory.lock().free_vram())
    }

    fn reserve(&self, len: u64, align: u64) -> Result<Addr> {
        self.shared.memory.lock().reserve(len, align)
    }

    unsafe fn unreserve(&self, start: Addr, len: u64) -> Result<()> {
        self.shared.memory.lock().unreserve(start, len)
    }

    fn create_frame(&self, tier: Tier, len: u64) -> Result<Frame> {
        self.shared.memory.lock().create_frame(tier, len)
    }

    unsafe fn destroy_frame(&self, frame: Frame) -> Result<()> {
        self.shared.memory.lock().destroy_frame(frame)
    }

    unsafe fn export_frame(&self, frame: Frame) -> Result<OwnedFd> {
        self.shared.memory.lock().export_frame(frame)
    }

    unsafe fn map(&self, start: Addr, frames: &[Frame], frame_len: u64) -> Result<()> {
        self.shared.memory.lock().map(start, frames, frame_len)
    }

    unsafe fn unmap(&self, start: Addr, len: u64) -> Result<()> {
        self.shared.memory.lock().unmap(start, len)
    }

    fn create_shared(&self, len: u64) -> Result<(Addr, crate::Key)> {
        ipc::create(len).map_err(memory::os_error("create_shared"))
    }

    fn open_shared(&self, key: &crate::Key, len: u64) -> Result<Addr> {
        ipc::open(key, len).map_err(memory::os_error("open_shared"))
    }

    fn create_mailbox(&self, len: u64) -> Result<Addr> {
        Ok(Box::into_raw(vec![0u128; len.div_ceil(16) as usize].into_boxed_slice()).cast::<u128>() as Addr)
    }

    unsafe fn destroy_mailbox(&self, start: Addr, len: u64) -> Result<()> {
        let cells = std::ptr::slice_from_raw_parts_mut(start as *mut u128, len.div_ceil(16) as usize);
        // SAFETY: `create_mailbox` leaked this very box, and the caller is done with it.
        drop(unsafe { Box::from_raw(cells) });
        Ok(())
    }

    fn create_stream(&self) -> Result<Stream> {
        let (handle, queue) = (self.new_handle(), Queue::spawn(self.shared.clone())?);
        self.streams.lock().insert(handle, queue);
        Ok(Stream { handle, context: 0 })
    }

    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()> {
        self.streams.lock().remove(&stream.handle).map(drop).ok_or_else(|| unknown("destroy_stream", stream))
    }

    unsafe fn describe_stream(&self, stream: Stream) -> Result<StreamInfo> {
        self.mark(stream).map(|_| StreamInfo { context: 0, ordering: StreamOrdering::Independent })
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<()> {
        CpuDevice::synchronize(self, stream)
    }

    unsafe fn create_event(&self, _stream: Stream) -> Result<Event> {
        let handle = self.new_handle();
        self.events.lock().insert(handle, None);
        Ok(Event(handle))
    }

    unsafe fn create_timer(&self, stream: Stream) -> Result<Event> {
        // SAFETY: the stream is valid.
        unsafe { self.create_event(stream) }
            .inspect(|timer| _ = self.stamps.lock().insert(timer.0, Stamp::default()))
    }

    unsafe fn elapsed(&self, from: Event, to: Event) -> Result<i64> {
        let stamps = self.stamps.lock();
        let nanos = stamps.get(&from.0).zip(stamps.get(&to.0)).and_then(|(from, to)| from.until(to));
        nanos.ok_or_else(|| refused("elapsed", format!("{from:?} and {to:?} are not both complete timers")))
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<()> {
        self.stamps.lock().remove(&event.0);
        self.events.lock().remove(&event.0).map(drop).ok_or_else(|| unknown("destroy_event", event))
    }

    unsafe fn record(&self, event: Event, stream: Stream) -> Result<()> {
        if let Some(stamp) = self.stamps.lock().get_mut(&event.0) {
            *stamp = Stamp::default();
            self.enqueue(stream, stamp.job())?;
        }
        let mark = self.mark(stream)?;
        *self.events.lock().get_mut(&event.0).ok_or_else(|| unknown("record", event))? = Some(mark);
        self.check()
    }

    unsafe fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        self.wait_event(stream, event)
    }

    unsafe fn is_complete(&self, event: Event) -> Result<bool> {
        let events = self.events.lock();
        let mark = events.get(&event.0).ok_or_else(|| unknown("is_complete", event))?;
        let reached = mark.as_ref().is_none_or(Mark::is_reached);
        // Checked second: a mark that a panic let through must not read as success.
        self.check().map(|()| reached)
    }

    unsafe fn copy(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        if to.abs_diff(from) < len {
            return Err(refused("copy", format!("{len} bytes at {from:#x} and at {to:#x} overlap")));
        }
        // SAFETY: the ranges are disjoint, and the caller keeps them mapped until the job has run.
        self.enqueue(stream, move || unsafe {
            std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, len as usize);
        })
    }

    unsafe fn upload(&self, to: Addr, bytes: &[u8], stream: Stream) -> Result<()> {
        // SAFETY: `bytes` stays borrowed until the stream has passed the copy; the caller maps `to`.
        unsafe { self.copy(to, bytes.as_ptr() as Addr, bytes.len() as u64, stream) }?;
        self.synchronize(stream)
    }

    unsafe fn download(&self, bytes: &mut [u8], from: Addr, stream: Stream) -> Result<()> {
        // SAFETY: `bytes` stays borrowed until the stream has passed the copy; the caller maps `from`.
        unsafe { self.copy(bytes.as_mut_ptr() as Addr, from, bytes.len() as u64, stream) }?;
        self.synchronize(stream)
    }

    fn load(&self, _kernel: &'static Kernel) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(
        &self,
        kernel: &'static Kernel,
        _blocks: u32,
        args: &[u64],
        stream: Stream,
    ) -> Result<()> {
        let args = args.to_vec();
        // SAFETY: the caller passes the arguments that the kernel expects.
        self.enqueue(stream, move || unsafe { (kernel.cpu)(&args) })
    }
}
