//! The program's streams: from a raw handle to a queue that the runtime can follow.

use std::ffi::c_int;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use vramp_device::Stream;
use vramp_device::cuda::sys::{self, Handle};
use vramp_device::cuda::{CudaDevice, Scope, check};
use vramp_runtime::{Awaited, Queue, without_signals};

use crate::abi::{RawStream, out};
use crate::devices::{self, Device, Kind};
use crate::{Error, Result, host};

vramp_device::driver_functions! {
    fn cuStreamCreate(stream: *mut Handle, flags: u32);
    fn cuStreamGetId(stream: Handle, id: *mut u64);
}

const NON_BLOCKING: u32 = 1;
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
    _scope: Option<Scope>,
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

impl Device {
    /// # Safety
    /// On a GPU, the stream must be valid.
    pub(crate) unsafe fn enter(&self, stream: RawStream) -> Result<Entered<'_>> {
        let handle = stream as Handle;
        let stream = match &self.kind {
            // SAFETY: as the caller promises.
            Kind::Gpu { ordinal, gpu } => return unsafe { self.enter_gpu(*ordinal, gpu, handle) },
            Kind::Cpu { .. } if self.streams.made.lock().contains(&handle) => Stream { handle, context: 0 },
            Kind::Cpu { default_stream } if handle <= sys::STREAM_PER_THREAD => *default_stream,
            Kind::Cpu { .. } => return Err(no_such_stream(handle)),
        };
        Ok(Entered { queue: stream.into(), followed_in: None, _scope: None })
    }

    /// # Safety
    /// The stream must be valid.
    unsafe fn enter_gpu(&self, ordinal: u32, gpu: &CudaDevice, handle: Handle) -> Result<Entered<'_>> {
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
            let _scope = Some(Scope::enter(primary)?);
            let status = sys::cuStreamIsCapturing(handle, &mut capture);
            if status == CAPTURE_IMPLICIT || capture != 0 {
                return Err(Error::state(format!(
                    "stream {handle:#x} is part of a graph capture, which vramp's calls cannot join; make them before or after it"
                )));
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
        let mut handle = 0;
        match &self.kind {
            // The back end's own streams have the highest priority, which is for paging.
            // SAFETY: the device keeps its context, and the call only writes its result.
            Kind::Gpu { gpu, .. } => unsafe {
                let _scope = Scope::enter(gpu.context())?;
                check("cuStreamCreate", cuStreamCreate(&mut handle, NON_BLOCKING))?;
            },
            Kind::Cpu { .. } => handle = without_signals(|| self.backend.create_stream())?.handle,
        }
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
