//! Streams, and the implicit order between the legacy stream and the blocking ones.

use std::cell::Cell;

use parking_lot::MutexGuard;
use vramp_device::cpu::{CpuDevice, Mark};
use vramp_device::{Addr, Device};

use crate::abi::{Handle, Out};
use crate::driver::{self, Driver, lock, new_handle, stale};
use crate::export::PER_THREAD;
use crate::status::{Result, Status, require};
use crate::work::{HostFunction, Work};

const LEGACY: Handle = 1;
const OWN: Handle = 2;
const NON_BLOCKING: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Legacy,
    /// The default stream of the thread with this number, which is a blocking one.
    PerThread(usize),
    Blocking,
    NonBlocking,
}

impl Kind {
    pub fn is_blocking(self) -> bool {
        matches!(self, Kind::PerThread(_) | Kind::Blocking)
    }
}

pub struct Stream {
    pub device: usize,
    pub kind: Kind,
    /// The stream that began the capture which this one is part of.
    pub capture: Option<Handle>,
    cpu: &'static CpuDevice,
    queue: vramp_device::Stream,
}

impl Stream {
    pub fn mark(&self) -> Result<Mark> {
        Ok(self.cpu.mark(self.queue)?)
    }

    pub fn wait_mark(&self, mark: Mark) -> Result {
        Ok(self.cpu.wait_mark(self.queue, mark)?)
    }

    pub fn enqueue(&self, job: impl FnOnce() + Send + 'static) -> Result {
        Ok(self.cpu.enqueue(self.queue, job)?)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this value is the queue's only owner.
        unsafe { self.cpu.destroy_stream(self.queue) }.expect("the queue lives as long as its stream");
    }
}

/// A number that no other thread has had.
pub fn this_thread() -> usize {
    thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(new_handle());
    }
    NUMBER.get()
}

impl Driver {
    fn create_stream(&mut self, kind: Kind) -> Result<Handle> {
        let (device, handle) = (self.current()?, new_handle());
        let cpu = self.gpus[device].cpu;
        self.streams.insert(handle, Stream { device, kind, capture: None, cpu, queue: cpu.create_stream()? });
        Ok(handle)
    }

    /// Turns a caller's `CUstream` into a key of `streams`. A default stream needs a context.
    pub fn resolve(&mut self, stream: Handle) -> Result<Handle> {
        let kind = match (stream, PER_THREAD.get()) {
            (0, false) | (LEGACY, _) => Kind::Legacy,
            (0, true) | (OWN, _) => Kind::PerThread(this_thread()),
            _ if self.streams.contains_key(&stream) => return Ok(stream),
            _ => return Err(stale("stream", stream)),
        };
        let device = self.current()?;
        match self.streams.iter().find(|(_, stream)| stream.device == device && stream.kind == kind) {
            Some((&handle, _)) => Ok(handle),
            None => self.create_stream(kind),
        }
    }

    /// The work in other streams that the next operation on `stream` must follow.
    fn implicit_marks(&mut self, stream: Handle) -> Result<Vec<Mark>> {
        let Stream { device, kind, .. } = self.streams[&stream];
        if kind == Kind::Legacy {
            self.break_captures(Status::CaptureImplicit, |capture| capture.blocks_legacy(device))?;
        }
        let linked = |other: &&Stream| match kind {
            Kind::Legacy => other.kind.is_blocking(),
            _ => kind.is_blocking() && other.kind == Kind::Legacy,
        };
        self.streams
            .values()
            .filter(|other| other.device == device)
            .filter(linked)
            .map(Stream::mark)
            .collect()
    }

    /// Readies a resolved stream, which is not capturing, for its next operation.
    pub fn ordered(&mut self, stream: Handle) -> Result<&Stream> {
        let marks = self.implicit_marks(stream)?;
        let stream = &self.streams[&stream];
        marks.into_iter().try_for_each(|mark| stream.wait_mark(mark))?;
        Ok(stream)
    }

    /// Queues `work`, or adds it to the stream's capture.
    pub fn submit(&mut self, stream: Handle, work: Work) -> Result {
        self.current()?;
        let stream = self.resolve(stream)?;
        match self.capture_of(stream)? {
            Some(capture) => capture.add(stream, work),
            None => self.ordered(stream)?.enqueue(move || work.run())?,
        }
        Ok(())
    }

    /// The stream's device, and all that must finish for the stream to be idle.
    fn pending(&mut self, stream: Handle) -> Result<(usize, Vec<Mark>)> {
        let stream = self.resolve(stream)?;
        self.refuse_if_capturing(stream)?;
        let mut marks = self.implicit_marks(stream)?;
        let stream = &self.streams[&stream];
        if stream.kind != Kind::Legacy {
            marks.clear();
        }
        marks.push(stream.mark()?);
        Ok((stream.device, marks))
    }

    fn context_of(&mut self, stream: Handle) -> Result<Handle> {
        let stream = self.resolve(stream)?;
        Ok(self.gpus[self.streams[&stream].device].context.handle)
    }
}

pub fn synchronize(mut driver: MutexGuard<Driver>, stream: Handle) -> Result {
    let (device, marks) = driver.pending(stream)?;
    driver::wait(driver, device, marks)
}

fn create(stream: Out<Handle>, flags: u32) -> Result {
    require(flags <= NON_BLOCKING)?;
    stream.set(lock()?.create_stream(if flags == NON_BLOCKING {
        Kind::NonBlocking
    } else {
        Kind::Blocking
    })?)
}

fn submit_word(stream: Handle, at: Addr, work: Work) -> Result {
    let mut driver = lock()?;
    require(at.is_multiple_of(4))?;
    driver.require_reachable(at, 4)?;
    driver.submit(stream, work)
}

entry_points! {
    #[since(2000)]
    fn cuStreamCreate(stream: Out<Handle>, flags: u32) {
        create(stream, flags)
    }

    #[since(5050)]
    fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _priority: i32) {
        create(stream, flags)
    }

    #[since(4000)]
    fn cuStreamDestroy_v2(handle: Handle) {
        let mut driver = lock()?;
        let stream = driver.streams.remove(&handle).ok_or_else(|| stale("stream", handle))?;
        driver.take_capture(handle);
        let orphans = &mut driver.gpus[stream.device].context.orphans;
        orphans.push(stream.mark()?);
        orphans.retain(|mark| !mark.is_reached());
        Ok(())
    }

    #[since(2000, cuStreamSynchronize_ptsz)]
    fn cuStreamSynchronize(stream: Handle) {
        let mut driver = lock()?;
        driver.unsafe_call()?;
        synchronize(driver, stream)
    }

    #[since(2000, cuStreamQuery_ptsz)]
    fn cuStreamQuery(stream: Handle) {
        let mut driver = lock()?;
        driver.unsafe_call()?;
        let (device, marks) = driver.pending(stream)?;
        driver.readiness(device, marks.iter().all(Mark::is_reached))
    }

    #[since(9020, cuStreamGetCtx_ptsz)]
    fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) {
        context.set(lock()?.context_of(stream)?)
    }

    #[since(12050, cuStreamGetCtx_v2_ptsz)]
    fn cuStreamGetCtx_v2(stream: Handle, context: Out<Handle>, green_context: Out<Handle>) {
        green_context.set_if_wanted(0);
        context.set(lock()?.context_of(stream)?)
    }

    #[since(5050, cuStreamGetFlags_ptsz)]
    fn cuStreamGetFlags(stream: Handle, flags: Out<u32>) {
        let mut driver = lock()?;
        let stream = driver.resolve(stream)?;
        flags.set(u32::from(driver.streams[&stream].kind == Kind::NonBlocking))
    }

    #[since(12000, cuStreamGetId_ptsz)]
    fn cuStreamGetId(stream: Handle, id: Out<u64>) {
        id.set(lock()?.resolve(stream)? as u64)
    }

    #[since(10000, cuLaunchHostFunc_ptsz)]
    fn cuLaunchHostFunc(stream: Handle, function: Option<HostFunction>, data: usize) {
        lock()?.submit(stream, Work::Host(function.ok_or(Status::InvalidValue)?, data))
    }

    #[since(11070, cuStreamWriteValue32_v2_ptsz)]
    fn cuStreamWriteValue32_v2(stream: Handle, at: Addr, value: u32, _flags: u32) {
        submit_word(stream, at, Work::WriteWord { at, value })
    }

    #[since(11070, cuStreamWaitValue32_v2_ptsz)]
    fn cuStreamWaitValue32_v2(stream: Handle, at: Addr, value: u32, flags: u32) {
        let passes: fn(u32, u32) -> bool = match flags {
            0 => |word, value| word.wrapping_sub(value) as i32 >= 0,
            1 => |word, value| word == value,
            2 => |word, value| word & value != 0,
            3 => |word, value| !(word | value) != 0,
            _ => return Err(Status::InvalidValue),
        };
        submit_word(stream, at, Work::WaitWord { at, value, passes })
    }
}
