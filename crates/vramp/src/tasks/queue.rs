//! The queue of tasks, and the ends of what belongs to it.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use super::{HostTask, Task, TaskStats};
use crate::{Device, Error, ErrorKind, Result, c, check, get};

/// A queue of tasks over some devices. Dropping it waits for them; call [`Tasks::wait`] first to hear
/// of failures. Its data and scopes then only give errors, but for [`into_vec`](super::Data::into_vec),
/// which gives any failure that no wait has.
#[derive(Debug)]
pub struct Tasks(pub(super) Arc<Queue>);

#[derive(Debug)]
pub(super) struct Queue {
    pub raw: c::RawTasks,
    /// What was dropped where it could not be destroyed, such as in a body.
    orphans: Mutex<Vec<Orphan>>,
    has_orphans: AtomicBool,
    /// How it ended, once vramp has let go of all its memory.
    end: Mutex<Option<Result<()>>>,
}

type Destroy = unsafe extern "C" fn(c::RawTasks, u64) -> c::Status;

/// Data or a scope that has no owner, and the memory that vramp may use until it is destroyed.
pub(super) struct Orphan {
    pub destroy: Destroy,
    pub raw: u64,
    pub _memory: Option<Box<dyn Send>>,
}

impl std::fmt::Debug for Orphan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.raw.fmt(f)
    }
}

/// Whether a call that destroys did so, and at most reports a failure of the work before.
fn has_destroyed(status: c::Status) -> bool {
    matches!(status, c::VRAMP_OK | c::VRAMP_ERROR_TASK | c::VRAMP_ERROR_DEVICE | c::VRAMP_ERROR_OUT_OF_MEMORY)
}

impl Queue {
    /// Destroys data or a scope. The outer error means that vramp may still be using it.
    pub fn destroy(&self, destroy: Destroy, raw: u64) -> Result<Result<()>> {
        if let Some(end) = &*self.end.lock().unwrap_or_else(PoisonError::into_inner) {
            return Ok(end.clone());
        }
        // SAFETY: the call takes plain numbers.
        match unsafe { destroy(self.raw, raw) } {
            status if has_destroyed(status) => Ok(check(status)),
            status => check(status).map(Ok),
        }
    }

    /// Destroys it now if that can be done, or else later.
    pub fn discard(&self, orphan: Orphan) {
        if let Err(error) = self.destroy(orphan.destroy, orphan.raw) {
            self.orphans.lock().unwrap_or_else(PoisonError::into_inner).push(orphan);
            // After any other error, only the queue's end frees it.
            self.has_orphans.fetch_or(error.kind() == ErrorKind::State, Relaxed);
        }
    }

    #[inline]
    pub fn sweep(&self) {
        if self.has_orphans.load(Relaxed) && self.has_orphans.swap(false, Relaxed) {
            let orphans = std::mem::take(&mut *self.orphans.lock().unwrap_or_else(PoisonError::into_inner));
            orphans.into_iter().for_each(|orphan| self.discard(orphan));
        }
    }
}

impl Tasks {
    /// Makes a queue on device 0.
    pub fn new() -> Result<Tasks> {
        Tasks::on(&[Device::new(0)?])
    }

    /// Makes a queue over 1 to 64 different devices.
    pub fn on(devices: &[Device]) -> Result<Tasks> {
        if devices.is_empty() {
            return Err(Error::invalid("the list of devices is empty; name at least one".into()));
        }
        let numbers: Vec<c_int> = devices.iter().map(|device| device.number).collect();
        // SAFETY: the list is that long, and the call writes its result.
        let raw = unsafe { get(|tasks| c::vramp_tasks_create(numbers.as_ptr(), numbers.len(), tasks)) }?;
        let (orphans, has_orphans, end) = Default::default();
        Ok(Tasks(Arc::new(Queue { raw, orphans, has_orphans, end })))
    }

    /// Begins a task for a device.
    pub fn task<'a>(&'a self, name: &'a str) -> Task<'a> {
        Task { queue: &self.0, name, device: None }
    }

    /// Begins a task for the host.
    pub fn host<'a>(&'a self, name: &'a str) -> HostTask<'a> {
        HostTask { queue: &self.0, name }
    }

    /// Waits for the tasks so far, and gives the first failure since the last wait.
    ///
    /// ```
    /// # vramp::configure("backend", "cpu")?;
    /// let tasks = vramp::Tasks::new()?;
    /// tasks.host("solve").run((), |()| Err("the matrix is singular".into()))?;
    /// let error = tasks.wait().unwrap_err().to_string();
    /// assert!(error.contains("solve") && error.contains("singular"));
    /// # Ok::<(), vramp::Error>(())
    /// ```
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the call takes a plain number.
        let outcome = check(unsafe { c::vramp_tasks_wait(self.0.raw) });
        self.0.sweep();
        outcome
    }

    /// Its figures so far. It does not wait.
    pub fn stats(&self) -> Result<TaskStats> {
        // SAFETY: the call fills as many bytes as it is told.
        unsafe {
            get(|stats: *mut TaskStats| {
                c::vramp_tasks_get_stats(self.0.raw, stats.cast(), size_of::<TaskStats>())
            })
        }
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        // SAFETY: the call takes a plain number.
        match unsafe { c::vramp_tasks_destroy(self.0.raw) } {
            status if has_destroyed(status) => {
                *self.0.end.lock().unwrap_or_else(PoisonError::into_inner) = Some(check(status));
                self.0.has_orphans.store(true, Relaxed);
                self.0.sweep();
            }
            // It may live on, as when its own body drops it, and so must the memory of its orphans.
            _ => std::mem::forget(self.0.clone()),
        }
    }
}
