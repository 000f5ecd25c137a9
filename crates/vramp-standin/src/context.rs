//! Contexts, and each thread's stack of current ones.

use std::cell::Cell;

use parking_lot::MutexGuard;
use vramp_device::cpu::Mark;

use crate::abi::{Handle, Out};
use crate::driver::{self, Driver, Gpu, lock, new_handle};
use crate::status::{Result, Status, complain};

/// A context. A primary one's handle stays the same over a reset.
pub struct Context {
    pub handle: Handle,
    retains: u32,
    active: bool,
    /// The last work of streams that were destroyed while busy.
    pub orphans: Vec<Mark>,
}

impl Context {
    pub fn new() -> Context {
        Context { handle: new_handle(), retains: 0, active: false, orphans: Vec::new() }
    }
}

const MAX_DEPTH: usize = 16;

thread_local! {
    /// The current context comes first, and zeros follow the last.
    static STACK: Cell<[Handle; MAX_DEPTH]> = const { Cell::new([0; MAX_DEPTH]) };
}

fn push(context: Handle) -> Result {
    let mut stack = STACK.get();
    stack.rotate_right(1);
    if std::mem::replace(&mut stack[0], context) != 0 {
        return Err(complain(Status::OutOfMemory, format_args!("contexts are pushed and never popped")));
    }
    STACK.set(stack);
    Ok(())
}

fn pop() -> Option<Handle> {
    let mut stack = STACK.get();
    let top = std::mem::take(&mut stack[0]);
    stack.rotate_left(1);
    STACK.set(stack);
    (top != 0).then_some(top)
}

impl Driver {
    /// The device of the calling thread's context.
    pub fn current(&self) -> Result<usize> {
        self.device_of(0)
    }

    /// The device of a live context; null means the current one.
    pub fn device_of(&self, context: Handle) -> Result<usize> {
        let device = self.owner(if context == 0 { STACK.get()[0] } else { context })?;
        if self.gpus[device].context.active { Ok(device) } else { Err(Status::ContextIsDestroyed) }
    }

    fn owner(&self, context: Handle) -> Result<usize> {
        self.gpus.iter().position(|gpu| gpu.context.handle == context).ok_or(Status::InvalidContext)
    }
}

/// Waits for all the work that a device has been given.
pub fn drain(driver: MutexGuard<Driver>, device: usize) -> Result {
    let streams = driver.streams.values().filter(|stream| stream.device == device);
    let mut marks = streams.map(|stream| stream.mark()).collect::<Result<Vec<_>>>()?;
    marks.extend(driver.gpus[device].context.orphans.iter().cloned());
    driver::wait(driver, device, marks)
}

fn synchronize(context: Handle) -> Result {
    let mut driver = lock()?;
    let device = driver.device_of(context)?;
    driver.break_captures(Status::CaptureUnsupported, |capture| capture.device == device)?;
    drain(driver, device)
}

/// Destroys all that a context owns. Pool memory, frames and mappings are not among that.
fn reset(device: usize) -> Result {
    drain(lock()?, device)?;
    let mut driver = lock()?;
    driver.context_peers.retain(|&(context, peer)| context != device && peer != device);
    driver.gpus[device].context.active = false;
    driver.captures.retain(|_, capture| capture.device != device);
    driver.streams.retain(|_, stream| stream.device != device);
    driver.events.retain(|_, event| event.device != device);
    driver.code.unload_device(device);
    driver.free_context_blocks(device)
}

fn destroy(context: Handle) -> Result {
    let driver = lock()?;
    let index = driver.owner(context)?;
    if index < driver.device_count || !driver.gpus[index].context.active {
        return Err(Status::InvalidContext);
    }
    drop(driver);
    if STACK.get()[0] == context {
        pop();
    }
    reset(index)
}

entry_points! {
    #[since(3020)]
    fn cuCtxCreate_v2(out: Out<Handle>, _flags: u32, device: i32) {
        let mut driver = lock()?;
        let gpu = Gpu { context: Context { active: true, ..Context::new() }, ..*driver.gpu(device)? };
        out.set(gpu.context.handle)?;
        push(gpu.context.handle)?;
        driver.gpus.push(gpu);
        Ok(())
    }

    #[since(4000)]
    fn cuCtxDestroy_v2(context: Handle) {
        destroy(context)
    }

    #[since(2000)]
    fn cuCtxDetach(context: Handle) {
        if STACK.get()[0] == context { destroy(context) } else { Err(Status::InvalidContext) }
    }

    #[since(7000)]
    fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) {
        let mut driver = lock()?;
        let device = driver.device(device)?;
        let primary = &mut driver.gpus[device].context;
        context.set(primary.handle)?;
        primary.retains += 1;
        primary.active = true;
        Ok(())
    }

    #[since(11000)]
    fn cuDevicePrimaryCtxRelease_v2(ordinal: i32) {
        let mut driver = lock()?;
        let device = driver.device(ordinal)?;
        let retains = &mut driver.gpus[device].context.retains;
        *retains = retains.checked_sub(1).ok_or(Status::InvalidContext)?;
        let was_last = *retains == 0;
        drop(driver);
        if was_last { reset(device) } else { Ok(()) }
    }

    #[since(11000)]
    fn cuDevicePrimaryCtxReset_v2(device: i32) {
        let device = lock()?.device(device)?;
        reset(device)
    }

    #[since(7000)]
    fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<i32>) {
        flags.set(0)?;
        active.set(lock()?.gpu(device)?.context.active.into())
    }

    #[since(4000)]
    fn cuCtxGetCurrent(context: Out<Handle>) {
        drop(lock()?);
        context.set(STACK.get()[0])
    }

    #[since(4000)]
    fn cuCtxSetCurrent(context: Handle) {
        let driver = lock()?;
        if context == 0 {
            pop();
            return Ok(());
        }
        driver.owner(context)?;
        pop();
        push(context)
    }

    #[since(4000)]
    fn cuCtxPushCurrent_v2(context: Handle) {
        lock()?.owner(context)?;
        push(context)
    }

    #[since(4000)]
    fn cuCtxPopCurrent_v2(context: Out<Handle>) {
        context.set_if_wanted(pop().ok_or(Status::InvalidContext)?);
        Ok(())
    }

    #[since(2000)]
    fn cuCtxGetDevice(device: Out<i32>) {
        let driver = lock()?;
        device.set(driver.gpus[driver.current()?].ordinal as i32)
    }

    #[since(13000)]
    fn cuCtxGetDevice_v2(device: Out<i32>, context: Handle) {
        let driver = lock()?;
        device.set(driver.gpus[driver.device_of(context)?].ordinal as i32)
    }

    #[since(5050)]
    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        lock()?.current()?;
        least.set_if_wanted(0);
        greatest.set_if_wanted(-5);
        Ok(())
    }

    #[since(2000)]
    fn cuCtxSynchronize() {
        synchronize(0)
    }

    #[since(13000)]
    fn cuCtxSynchronize_v2(context: Handle) {
        synchronize(context)
    }
}
