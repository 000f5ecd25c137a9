//! Tasks that are about to be submitted.

use std::ffi::c_int;

use super::access::{Addresses, List};
use super::body::Header;
use super::queue::Queue;
use super::{Accesses, Frame, Outcome};
use crate::{Device, Result, c};

/// A task for a device. Unless it is placed, it goes where its data is, weighed against load.
#[derive(Debug)]
#[must_use = "nothing is submitted until `run`"]
pub struct Task<'a> {
    pub(super) queue: &'a Queue,
    pub(super) name: &'a str,
    pub(super) device: Option<Device>,
}

/// A task for the host.
#[derive(Debug)]
#[must_use = "nothing is submitted until `run`"]
pub struct HostTask<'a> {
    pub(super) queue: &'a Queue,
    pub(super) name: &'a str,
}

impl Task<'_> {
    /// Places it on one of the queue's devices.
    pub fn on(self, device: Device) -> Self {
        Task { device: Some(device), ..self }
    }

    /// Submits it, and waits only while the queue is full. On a GPU, `body` queues its work on
    /// [`Frame::stream`] and should not wait. On the CPU back end it does the work itself.
    pub fn run<A, F>(self, accesses: A, body: F) -> Result<()>
    where
        A: Accesses,
        F: for<'a> FnOnce(&Frame, A::OnDevice<'a>) -> Outcome + Send + 'static,
    {
        let place =
            self.device.map_or((c::VRAMP_ON_ANY_DEVICE, 0), |device| (c::VRAMP_ON_DEVICE, device.number));
        // SAFETY: it captures only `body`.
        unsafe {
            submit(self.queue, self.name, place, accesses, |frame, shape, at| {
                body(frame, A::on_device(shape, at))
            })
        }
    }
}

impl HostTask<'_> {
    /// Submits it, and waits only while the queue is full. Independent host tasks run at once.
    pub fn run<A, F>(self, accesses: A, body: F) -> Result<()>
    where
        A: Accesses,
        F: for<'a> FnOnce(A::OnHost<'a>) -> Outcome + Send + 'static,
    {
        let place = (c::VRAMP_ON_HOST, 0);
        // SAFETY: it captures only `body`.
        unsafe { submit(self.queue, self.name, place, accesses, |_, shape, at| body(A::on_host(shape, at))) }
    }
}

/// # Safety
/// `body` must be fit to run on another thread at any later time.
unsafe fn submit<A: Accesses>(
    queue: &Queue,
    name: &str,
    (place, device): (c_int, c_int),
    accesses: A,
    body: impl FnOnce(&Frame, &A::Shape, &mut Addresses<'_>) -> Outcome,
) -> Result<()> {
    queue.sweep();
    let mut list = List(Default::default());
    let (shape, mut body) = (accesses.list(&mut list), Some(body));
    let once = move |frame: &Frame, at: &mut Addresses<'_>| {
        body.take().expect("a task runs once")(frame, &shape, at)
    };
    // SAFETY: the caller vouches for the body, and the call gets a whole task.
    unsafe {
        Header { name, list: &list, place, device }
            .hand_over(once, |task, size| c::vramp_tasks_submit(queue.raw, task, size))
    }
}
