//! Contexts: which device a call is on, and which context a buffer belongs to.

use std::ops::Range;

use parking_lot::RwLock;
use vramp_device::Stream;
use vramp_device::cuda::Scope;
use vramp_device::cuda::sys::{self, Handle};
use vramp_runtime::{Awaited, Operation, Queue};

use super::pools;
use super::sync::host_wait;
use crate::process::{self, Active};

vramp_device::driver_functions! {
    fn cuCtxSynchronize();
}

/// Contexts have the even accounts, and pools the odd ones.
pub const PRIMARY_CONTEXT: u32 = 0;
const FIRST_CREATED_CONTEXT: u32 = 2;

/// The other contexts in which the program has allocated. A destroyed one is 0.
static CREATED: RwLock<Vec<Handle>> = RwLock::new(Vec::new());

/// The account of this thread's context, which is on a runtime's device.
pub fn current_context_account(active: &Active) -> u32 {
    let context = current_context();
    if context == active.backend.context() {
        return PRIMARY_CONTEXT;
    }
    let mut created = CREATED.write();
    let place = |wanted| created.iter().position(|&other| other == wanted);
    let index = place(context).or_else(|| place(0)).unwrap_or(created.len());
    match created.get_mut(index) {
        Some(place) => *place = context,
        None => created.push(context),
    }
    FIRST_CREATED_CONTEXT + 2 * index as u32
}

/// The context that an account stands for, or 0.
pub fn context_of_account(active: &Active, account: u32) -> Handle {
    match account {
        _ if pools::is_pool(account) => 0,
        PRIMARY_CONTEXT => active.backend.context(),
        _ => CREATED.read()[(account - FIRST_CREATED_CONTEXT) as usize / 2],
    }
}

/// Frees the buffers of a context that is not a primary one.
///
/// # Safety
/// No work may use them any more.
pub unsafe fn close_account(context: Handle) {
    let Some(index) = CREATED.read().iter().position(|&other| other == context) else { return };
    for active in process::all() {
        // SAFETY: as the caller promises.
        unsafe { active.runtime.free_account(FIRST_CREATED_CONTEXT + 2 * index as u32) };
    }
    CREATED.write()[index] = 0;
}

/// Lets a runtime follow all work so far on `queue`, of which it may have seen only what named its heap.
///
/// # Safety
/// The queue must be valid, and not capturing.
#[inline]
pub unsafe fn fence_if_foreign(active: &Active, queue: Queue) -> vramp_runtime::Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        if process::watcher_of(queue.stream).is_some_and(|watcher| std::ptr::eq(watcher, active)) {
            return Ok(());
        }
        active.runtime.submit(queue, const { Operation::named("work of another device") }, &[], || {})
    }
}

/// This thread's context, or 0.
#[inline]
pub fn current_context() -> Handle {
    let mut context = 0;
    // SAFETY: the call only writes its result.
    unsafe { sys::cuCtxGetCurrent(&mut context) };
    context
}

/// The visible devices.
pub fn devices() -> Range<i32> {
    let mut count = 0;
    // SAFETY: the call only writes its result.
    unsafe { sys::cuDeviceGetCount(&mut count) };
    0..count
}

/// The device of this thread's context, if it has one.
pub fn current_device() -> Option<i32> {
    let mut device = 0;
    // SAFETY: the call only writes its result.
    (unsafe { sys::cuCtxGetDevice(&mut device) } == sys::SUCCESS).then_some(device)
}

/// The device that a stream runs on.
///
/// # Safety
/// The stream must be valid.
pub unsafe fn device_of(stream: Stream) -> Option<i32> {
    let mut context = stream.context;
    // SAFETY: the stream is valid, and so is the context that the driver names for it.
    unsafe {
        if context == 0 && sys::cuStreamGetCtx(stream.handle, &mut context) != sys::SUCCESS {
            return None;
        }
        let known = process::all().iter().find(|active| active.backend.context() == context);
        known
            .map(|active| active.device)
            .or_else(|| Scope::enter(context).ok().and_then(|_scope| current_device()))
    }
}

/// Waits for all work in `context`, or in the current one if that is 0. If that fails, the context
/// has stopped running work.
///
/// # Safety
/// The context must be valid.
pub unsafe fn drain(context: Handle) {
    // SAFETY: the context is valid.
    _ = unsafe {
        Scope::enter(context).map(|_scope| host_wait(|| Some(Awaited::Everything), || cuCtxSynchronize()))
    };
}
