//! This rank's copies and arithmetic in a reduction: on its device's streams, or on the host if it has no
//! buffer on one. After a failure it does nothing, and claims that all is done.

use vramp_capi::devices::Device;
use vramp_device::reduce::{Op, Type, on_host};
use vramp_device::{Addr, Event};

use super::slots::{self, Slots};
use crate::memory::{Lane, Pinned};
use crate::{Error, Result};

/// The size of a chunk that travels as a message.
pub const MESSAGE_BYTES: u64 = 8 << 20;
/// With three each way, a copy, a message and a reduction can all be under way.
pub const MESSAGE_SLOTS: u64 = 3;

/// Each direction has a stream and staging of its own.
#[derive(Clone, Copy)]
pub enum Way {
    Out,
    In,
}

enum Staging {
    Pinned(Pinned),
    Plain(Vec<u128>),
}

pub struct Worker {
    reduction: (Op, Type),
    /// Absent on the host.
    lanes: Option<[Lane; 2]>,
    /// By way and slot, each made at its first use.
    events: [[Option<Event>; MESSAGE_SLOTS as usize]; 2],
    staging: [[Option<Staging>; MESSAGE_SLOTS as usize]; 2],
    slots: Option<Slots>,
    scratch: Option<Addr>,
    host_scratch: Vec<u128>,
    failure: Option<Error>,
}

impl Worker {
    pub fn new(device: Option<&'static Device>, reduction: (Op, Type)) -> Worker {
        let lanes = device.map(|device| Ok([Lane::take(device)?, Lane::take(device)?])).transpose();
        let (lanes, failure) = lanes.map_or_else(|error| (None, Some(error)), |lanes| (lanes, None));
        let (events, staging, host_scratch) = Default::default();
        Worker { reduction, lanes, events, staging, slots: None, scratch: None, host_scratch, failure }
    }

    pub fn device(&self) -> Option<&'static Device> {
        self.lanes.as_ref().map(|[lane, _]| lane.device)
    }

    fn attempt<T>(&mut self, action: impl FnOnce(&mut Worker) -> Result<T>) -> Option<T> {
        self.failure.is_none().then_some(())?;
        action(self).map_err(|error| self.failure = Some(error)).ok()
    }

    pub fn shared_slots(&mut self) -> Option<Slots> {
        self.slots = self.slots.or_else(|| slots::take(self.device()?));
        self.slots
    }

    /// Takes the call's scratch, which all its work may use.
    pub fn scratch(&mut self, bytes: u64) -> Addr {
        let Some(device) = self.device().filter(|_| bytes > 0) else {
            self.host_scratch = vec![0; bytes.div_ceil(16) as usize];
            return self.host_scratch.as_mut_ptr() as Addr;
        };
        // SAFETY: no queue is named.
        self.scratch = self.attempt(|_| Ok(unsafe { device.runtime.allocate(bytes.into(), None) }?));
        self.scratch.unwrap_or(0)
    }

    /// Host memory for a message. Where none can be pinned, copies are only slower.
    pub fn staging(&mut self, way: Way, slot: u64) -> Addr {
        let device = self.device();
        let take = || match device.and_then(|device| Pinned::take(device, MESSAGE_BYTES).ok()) {
            Some(pinned) => Staging::Pinned(pinned),
            None => Staging::Plain(vec![0; MESSAGE_BYTES as usize / 16]),
        };
        match self.staging[way as usize][slot as usize].get_or_insert_with(take) {
            Staging::Pinned(pinned) => pinned.address,
            Staging::Plain(cells) => cells.as_mut_ptr() as Addr,
        }
    }

    /// Begins to make `to` a copy of `from`, or the reduction of the two in `operands`. It has done so once
    /// [`is_done`](Self::is_done) says that of the way and the slot.
    ///
    /// # Safety
    /// All must be memory of `bytes` that no other work writes. `to` may be an operand, and else overlaps none.
    pub unsafe fn begin(
        &mut self,
        (way, slot): (Way, u64),
        to: Addr,
        operands: (Addr, Option<Addr>),
        bytes: u64,
    ) {
        let (op, ty) = self.reduction;
        // SAFETY: as the caller promises. The lanes and the events are this value's own.
        self.attempt(|worker| unsafe {
            let Some(lane) = worker.lanes.as_ref().map(|lanes| &lanes[way as usize]) else {
                match operands {
                    (a, Some(b)) => on_host(op, ty, [a, b, to], bytes / ty.bytes()),
                    (from, None) => {
                        (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes as usize)
                    }
                }
                return Ok(());
            };
            match operands {
                (a, Some(b)) => {
                    lane.device.runtime.reduce(op, ty, [a, b, to], bytes / ty.bytes(), lane.queue)?
                }
                (from, None) => lane.copy(to, from, bytes)?,
            }
            let (backend, event) = (&lane.device.backend, &mut worker.events[way as usize][slot as usize]);
            let made = event.map_or_else(|| backend.create_event(lane.queue.stream), Ok)?;
            Ok(backend.record(*event.insert(made), lane.queue.stream)?)
        });
    }

    pub fn is_done(&mut self, way: Way, slot: u64) -> bool {
        let Some((device, event)) = self.device().zip(self.events[way as usize][slot as usize]) else {
            return true;
        };
        // SAFETY: the event is this value's own.
        self.attempt(|_| Ok(unsafe { device.backend.is_complete(event) }?)).unwrap_or_else(|| {
            self.drain();
            true
        })
    }

    /// Waits for work that a failure has left running. If even that fails, the device has stopped.
    fn drain(&self) {
        self.lanes.iter().flatten().for_each(|lane| _ = lane.finish());
    }

    pub fn finish(mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.drain();
        let Some(device) = self.device() else { return };
        // SAFETY: all of these are this value's own, and its work has run.
        unsafe {
            self.events.iter().flatten().flatten().for_each(|&event| _ = device.backend.destroy_event(event));
            self.scratch.into_iter().for_each(|scratch| _ = device.runtime.free(scratch, None));
        }
        self.slots.into_iter().for_each(|slots| slots::give_back(device, slots));
    }
}
