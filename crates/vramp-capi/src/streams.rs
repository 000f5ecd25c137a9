//! The program's streams: from a raw handle to a queue that the runtime can follow.

use std::ffi::c_int;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use vramp_device::cuda::sys::{self, Handle};
use vramp_device::cuda::{CudaDevice, Scope, check};
use vramp_device::hip::{self, HipDevice};
use vramp_device::{Device as _, Stream};
use vramp_runtime::{Awaited, Queue, without_signals};

use crate::abi::{RawStream, out};
use crate::devices::{self, Device, Kind};
use crate::{Error, Result, host};

vramp_device::driver_functions! {
    fn cuStreamGetId(stream: Handle, id: *mut u64);
}

/// The answer about the legacy stream while a blocking one is being captured.
const CAPTURE_IMPLICIT: sys::Status = 906;
/// Of the streams that may have ended unseen, the runtime follows about this many: the latest used.
const MOST_FOLLOWED: usize = 64;

#[derive(Default)]
pub struct Streams {
    /// The handles from `vramp_stream_create`.
    made: Mutex<FxHashSet<Handle>>,
    /// Queues that may end unseen, latest last, each with the number of calls that are using it.
    followed: Mutex<Vec<(Queue, u32)>>,
}

/// A queue that is valid and not capturing. Its context is current while this lives.
pub struct Entered<'a> {
    pub queue: Queue,
    followed_in: Option<&'a Streams>,
    _scope: Current,
}

/// What keeps a device current.
#[expect(dead_code, reason = "the scopes are only held")]
enum Current {
    Cuda(Scope),
    Hip(hip::Scope),
    Cpu,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        if let Some(streams) = self.followed_in {
            streams
                .followed
                .lock()
                .iter_mut()
                .rfind(|entry| entry.0 == self.queue)
                .expect("it is in use")
                .1 -= 1;
        }
    }
}

fn no_such_stream(handle: Handle) -> Error {
    Error::invalid(format!("{handle:#x} is not a live stream that vramp made on this device"))
}

fn is_captured(handle: Handle) -> Error {
    Error::state(format!(
        "stream {handle:#x} is part of a graph capture, which vramp's calls cannot join; make them before or after it"
    ))
}

impl Device {
    /// # Safety
    /// On a GPU, the stream must be valid.
    pub(crate) unsafe fn enter(&self, stream: RawStream) -> Result<Entered<'_>> {
        let handle = stream as Handle;
        let stream = match &self.kind {
            // SAFETY: as the caller promises.
            Kind::Cuda { ordinal, gpu } => return unsafe { self.enter_cuda(*ordinal, gpu, handle) },
            // SAFETY: likewise.
            Kind::Hip { gpu, .. } => return unsafe { self.enter_hip(gpu, handle) },
            Kind::Cpu { .. } if self.streams.made.lock().contains(&handle) => Stream { handle, context: 0 },
            Kind::Cpu { default_stream } if handle <= sys::STREAM_PER_THREAD => *default_stream,
            Kind::Cpu { .. } => return Err(no_such_stream(handle)),
        };
        Ok(Entered { queue: stream.into(), followed_in: None, _scope: Current::Cpu })
    }

    /// # Safety
    /// The stream must be valid.
    unsafe fn enter_cuda(&self, ordinal: u32, gpu: &CudaDevice, handle: Handle) -> Result<Entered<'_>> {
        let (handle, primary) = (handle.max(sys::STREAM_LEGACY), gpu.context());
        let is_default = handle <= sys::STREAM_PER_THREAD;
        let (mut context, mut current_gpu, mut capture, mut id) = (primary, 0, 0, 0);
        // SAFETY: the stream is valid, the device keeps its context, and each query only writes its result.
        unsafe {
            if is_default
                && sys::cuCtxGetDevice(&mut current_gpu) == sys::SUCCESS
                && current_gpu as u32 == ordinal
            {
                check("cuCtxGetCurrent", sys::cuCtxGetCurrent(&mut context))?;
            }
            let _scope = Current::Cuda(Scope::enter(primary)?);
            let status = sys::cuStreamIsCapturing(handle, &mut capture);
            if status == CAPTURE_IMPLICIT || capture != 0 {
                return Err(is_captured(handle));
            }
            check("cuStreamIsCapturing", status)?;
            if !is_default {
                check("cuStreamGetCtx", sys::cuStreamGetCtx(handle, &mut context))?;
            }
            if context != primary {
                return Err(Error::invalid(format!(
                    "stream {handle:#x} is not in the primary context of device {}; use a stream that is",
                    self.number
                )));
            }
            // The preload's hooks spell a stream this way too.
            let stream = Stream { handle, context: if is_default { primary } else { 0 } };
            if let Some(instance) = host::get().instance_of(handle).filter(|_| !self.is_further) {
                return Ok(Entered { queue: Queue { stream, instance }, followed_in: None, _scope });
            }
            check("cuStreamGetId", cuStreamGetId(handle, &mut id))?;
            let queue = Queue { stream, instance: id };
            self.follow(queue);
            Ok(Entered { queue, followed_in: Some(&self.streams), _scope })
        }
    }

    /// # Safety
    /// The stream must be valid.
    unsafe fn enter_hip(&self, gpu: &HipDevice, handle: Handle) -> Result<Entered<'_>> {
        let stream = Stream { handle: handle.max(hip::sys::STREAM_LEGACY), context: gpu.context() };
        let _scope = Current::Hip(gpu.enter()?);
        // SAFETY: the stream is valid.
        let (is_capturing, info) = unsafe { (gpu.is_capturing(stream)?, gpu.describe_stream(stream)) };
        let info = if is_capturing { return Err(is_captured(handle)) } else { info? };
        if info.context != gpu.context() {
            return Err(Error::invalid(format!(
                "stream {handle:#x} is not on the GPU of device {}; use a stream that is",
                self.number
            )));
        }
        let queue = Queue { stream, instance: HipDevice::instance_of(stream, info) };
        self.follow(queue);
        Ok(Entered { queue, followed_in: Some(&self.streams), _scope })
    }

    /// Counts a use of `queue`. Forgetting a stream that lives costs only its head start on its own frees.
    fn follow(&self, queue: Queue) {
        let mut followed = self.streams.followed.lock();
        let users = followed.iter().rposition(|entry| entry.0 == queue).map_or(0, |at| followed.remove(at).1);
        followed.push((queue, users + 1));
        if followed.len() > MOST_FOLLOWED
            && let Some(stalest) = followed.iter().position(|&(_, users)| users == 0)
        {
            let (stalest, _) = followed.remove(stalest);
            self.runtime.forget_queues(|queue| queue == stalest);
        }
    }

    fn create_stream(&self) -> Result<Handle> {
        let handle = without_signals(|| self.backend.create_work_stream())?.handle;
        self.streams.made.lock().insert(handle);
        Ok(handle)
    }
}

exports! {
    /// Makes a stream.
    fn vramp_stream_create(device: c_int, stream: *mut RawStream) {
        out(stream, "stream")?.write(devices::get(device)?.create_stream()? as RawStream);
    }

    /// Destroys a stream.
    fn vramp_stream_destroy(device: c_int, stream: RawStream) {
        let (device, handle) = (devices::get(device)?, stream as Handle);
        if !device.streams.made.lock().contains(&handle) {
            return Err(no_such_stream(handle));
        }
        let entered = device.enter(stream)?;
        device.streams.made.lock().remove(&handle);
        for (_, runtime) in devices::started()? {
            runtime.forget_queues(|queue| queue.stream.handle == handle);
        }
        device.backend.destroy_stream(entered.queue.stream)?;
    }

    /// Waits for a stream.
    fn vramp_stream_synchronize(device: c_int, stream: RawStream) {
        let device = devices::get(device)?;
        let (entered, mut waited) = (device.enter(stream)?, Ok(()));
        device.runtime.fence_dormant_launches();
        device.runtime.host_wait(Awaited::Queue(entered.queue), || {
            waited = device.backend.synchronize(entered.queue.stream);
            waited.is_ok()
        });
        waited?;
        device.runtime.release_excess();
    }
}
