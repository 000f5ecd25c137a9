//! Counted holds on memory. A hold may be given up anywhere: during a stream capture, in a host
//! callback, at exit. So that only tells a thread of this module's, which makes the driver's calls.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use vramp_device::Addr;
use vramp_runtime::without_signals;

use super::Block;
use crate::abi::VRAMP_ERROR_OUT_OF_MEMORY;
use crate::devices::{Device, Kind};
use crate::{Error, Result, alone, export, figures, host};

/// How long the giver of a hold waits for its end, so that its next allocation finds the room.
const COURTESY: Duration = Duration::from_millis(50);
const LONGEST_COLLECTION: Duration = Duration::from_secs(30);
const LONGEST_WAIT_AT_EXIT: Duration = Duration::from_secs(5);

pub enum Memory {
    Buffer { device: &'static Device, address: Addr, is_freed: AtomicBool },
    Host { _blocks: Vec<Block> },
}

/// Keeps memory alive. Dropping one without [`Hold::release`] would leak that.
pub struct Hold {
    memory: Arc<Memory>,
    /// Whether it has a pin, for work that vramp does not see.
    is_pinned: bool,
}

struct Backlog {
    holds: Vec<Hold>,
    given: u64,
    done: u64,
    /// Whether a wait for the holds that are being ended has run out.
    is_overdue: bool,
    has_thread: bool,
    is_stopped: bool,
}

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog {
    holds: Vec::new(),
    given: 0,
    done: 0,
    is_overdue: false,
    has_thread: false,
    is_stopped: false,
});
static GIVEN: Condvar = Condvar::new();
static DONE: Condvar = Condvar::new();

fn sees_work_on(device: &Device) -> bool {
    host::is_preload() && matches!(device.kind, Kind::Cuda { .. })
}

impl Hold {
    pub fn first(memory: Memory) -> Result<*mut Hold> {
        let backlog = &mut *BACKLOG.lock();
        if !backlog.has_thread {
            without_signals(|| std::thread::Builder::new().name("vramp-release".into()).spawn(serve))
                .map_err(|error| {
                    Error::Refused(VRAMP_ERROR_OUT_OF_MEMORY, format!("cannot start a thread: {error}"))
                })?;
            backlog.has_thread = true;
        }
        Ok(Box::into_raw(Box::new(Hold { memory: Arc::new(memory), is_pinned: false })))
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Another hold, under which the program's own work may use the memory.
    pub fn lend(&self) -> Result<Hold> {
        let is_pinned = match *self.memory {
            Memory::Buffer { device, address, .. } if !sees_work_on(device) => {
                device.runtime.lock(&[address]).map(|()| true)?
            }
            _ => false,
        };
        Ok(Hold { memory: self.memory.clone(), is_pinned })
    }

    /// It calls neither the driver nor the runtime, and waits at most for `COURTESY`.
    pub fn release(self) {
        if alone::is_forked() {
            return;
        }
        let mut backlog = BACKLOG.lock();
        if backlog.is_stopped {
            return;
        }
        // Only under the preload do others allocate from the budget without first collecting.
        let is_shared_room = matches!(*self.memory, Memory::Buffer { device, .. } if sees_work_on(device));
        let waits = is_shared_room && backlog.done == backlog.given;
        backlog.holds.push(self);
        backlog.given += 1;
        GIVEN.notify_one();
        if waits {
            DONE.wait_for(&mut backlog, COURTESY);
        }
    }

    fn pinned_on(&self) -> Option<&'static Device> {
        match *self.memory {
            Memory::Buffer { device, .. } if self.is_pinned => Some(device),
            _ => None,
        }
    }

    /// # Safety
    /// All work under the hold that vramp has not seen must have run.
    unsafe fn end(self) -> Result<()> {
        let Memory::Buffer { device, address, .. } = *self.memory else { return Ok(()) };
        // SAFETY: no queue is named, and with the last hold goes the last way to name the buffer.
        unsafe {
            if self.is_pinned {
                device.runtime.unlock(address, None)?;
            }
            if let Some(Memory::Buffer { is_freed, .. }) = Arc::into_inner(self.memory)
                && !is_freed.into_inner()
            {
                host::get().freeing(address);
                device.runtime.fence_dormant_launches();
                device.runtime.free(address, None)?;
            }
        }
        Ok(())
    }
}

/// Waits as long as the work that may use the memory takes, as `cudaFree` does. That work may be waiting for
/// the caller, so in the end it goes on without the memory.
pub fn collect() {
    collect_within(LONGEST_COLLECTION);
}

fn collect_within(limit: Duration) {
    let mut backlog = BACKLOG.lock();
    let given = backlog.given;
    DONE.wait_while_for(&mut backlog, |backlog| backlog.done < given && !backlog.is_overdue, limit);
    backlog.is_overdue |= backlog.done < given;
}

pub fn stop() {
    let mut backlog = BACKLOG.lock();
    backlog.is_stopped = true;
    DONE.wait_while_for(&mut backlog, |backlog| backlog.done < backlog.given, LONGEST_WAIT_AT_EXIT);
}

fn serve() {
    let (mut backlog, mut has_told) = (BACKLOG.lock(), false);
    loop {
        GIVEN.wait_while(&mut backlog, |backlog| backlog.holds.is_empty());
        let (mut holds, given) = (std::mem::take(&mut backlog.holds), backlog.given);
        if !backlog.is_stopped {
            MutexGuard::unlocked(&mut backlog, || {
                export::guard(&mut || {
                    if let Err(error) = end_all(std::mem::take(&mut holds))
                        && !std::mem::replace(&mut has_told, true)
                    {
                        figures::say(format_args!("a buffer that Python let go of stays allocated: {error}"));
                    }
                    Ok(())
                })
            });
        }
        (backlog.done, backlog.is_overdue) = (given, false);
        DONE.notify_all();
    }
}

/// A hold whose device cannot be waited for stays for good.
fn end_all(holds: Vec<Hold>) -> Result<()> {
    let (mut waited, mut outcome) = (Vec::new(), Ok(()));
    for hold in holds {
        if let Some(device) = hold.pinned_on().filter(|device| !waited.contains(&device.number)) {
            if let Err(error) = device.backend.await_unseen_work() {
                std::mem::forget(hold);
                outcome = Err(error.into());
                continue;
            }
            waited.push(device.number);
        }
        // SAFETY: a pinned hold's device has been waited for since the hold was given up.
        outcome = unsafe { hold.end() }.and(outcome);
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_that_never_ends_is_waited_for_only_once() {
        BACKLOG.lock().given += 1;
        collect_within(Duration::from_millis(1));
        assert!(BACKLOG.lock().is_overdue);
        collect_within(Duration::MAX);
    }
}
