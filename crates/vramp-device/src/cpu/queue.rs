//! A stream: a thread that runs jobs in order, and marks that tell how far it has come.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Shared;
use crate::{Error, Result};

type Job = Box<dyn FnOnce() + Send>;

#[derive(Debug, Default)]
struct Progress {
    finished: Mutex<u64>,
    advanced: Condvar,
}

/// The work that a stream had been given at some moment. It outlives the stream.
#[derive(Clone, Debug)]
pub struct Mark {
    progress: Arc<Progress>,
    jobs: u64,
}

impl Mark {
    /// Whether that work has finished, or was dropped after a fault.
    pub fn is_reached(&self) -> bool {
        *self.progress.finished.lock() >= self.jobs
    }

    /// Waits for the work, at most for `limit`, and tells whether it has finished.
    #[must_use]
    pub fn wait_for(&self, limit: Duration) -> bool {
        let mut finished = self.progress.finished.lock();
        self.progress.advanced.wait_while_for(&mut finished, |finished| *finished < self.jobs, limit);
        *finished >= self.jobs
    }

    /// Waits as long as the work takes. Marks only name earlier work, so waits form no cycle.
    pub(super) fn wait(&self) {
        self.progress.advanced.wait_while(&mut self.progress.finished.lock(), |done| *done < self.jobs);
    }
}

/// The submitting end of a stream. Once it is dropped, the thread finishes its jobs and ends.
pub struct Queue {
    jobs: mpsc::Sender<Job>,
    tail: Mark,
}

impl Queue {
    /// The thread holds `shared`, which keeps memory mapped for work that outlives the device.
    pub fn spawn(shared: Arc<Shared>) -> Result<Queue> {
        let (jobs, inbox) = mpsc::channel::<Job>();
        let progress = Arc::<Progress>::default();
        let tail = Mark { progress: progress.clone(), jobs: 0 };
        let work = move || {
            for job in inbox {
                if shared.fault.get().is_none()
                    && let Err(panic) = catch_unwind(AssertUnwindSafe(job))
                {
                    shared.fault.get_or_init(|| fault(&*panic));
                }
                *progress.finished.lock() += 1;
                progress.advanced.notify_all();
            }
        };
        let thread = std::thread::Builder::new().name("vramp-stream".into()).spawn(work);
        thread.map_err(|error| Error::Driver {
            call: "create_stream",
            code: error.raw_os_error().unwrap_or(libc::EAGAIN),
            text: error.kind().to_string(),
        })?;
        Ok(Queue { jobs, tail })
    }

    pub fn push(&mut self, job: Job) {
        self.jobs.send(job).expect("the thread lives as long as its queue");
        self.tail.jobs += 1;
    }

    pub fn mark(&self) -> Mark {
        self.tail.clone()
    }
}

fn fault(panic: &(dyn std::any::Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::Driver { call: "a kernel", code: libc::EFAULT, text: text.unwrap_or("it panicked").into() }
}
