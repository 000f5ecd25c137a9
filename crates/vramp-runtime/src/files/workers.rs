//! Threads that do the file's side of pieces. They start as they are needed, and stay.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::sync::{Builder, Condvar, JoinHandle, Mutex, MutexGuard};
use crate::{Error, Result};

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

#[derive(Default)]
struct Board {
    jobs: VecDeque<Job<'static>>,
    threads: Vec<JoinHandle<()>>,
    is_stopping: bool,
}

pub(crate) struct Workers {
    shared: Arc<(Mutex<Board>, Condvar)>,
    most: usize,
    on_start: fn(),
    /// Each thread's name, and the size of its stack.
    kind: (&'static str, usize),
}

/// The jobs of one call, which may borrow from it.
pub(crate) struct Crew<'a, T> {
    workers: &'a Workers,
    sender: mpsc::Sender<Result<T>>,
    results: mpsc::Receiver<Result<T>>,
    running: usize,
    /// Keeps `'a` from shrinking to that of a borrow which ends before the crew.
    borrows: std::marker::PhantomData<&'a mut &'a ()>,
}

impl Workers {
    pub fn new(most: usize, on_start: fn()) -> Self {
        Workers { shared: Arc::default(), most, on_start, kind: ("vramp-files", 2 << 20) }
    }

    /// Workers for the program's own code, with as much stack as its main thread has.
    pub fn for_program(most: usize) -> Self {
        Workers { shared: Arc::default(), most, on_start: || {}, kind: ("vramp-worker", 8 << 20) }
    }

    /// Calls `lead` with a crew, and returns once all its jobs have ended.
    pub(super) fn with_crew<'a, T: Send + 'a, R>(&'a self, lead: impl FnOnce(&mut Crew<'a, T>) -> R) -> R {
        let (sender, results) = mpsc::channel();
        lead(&mut Crew { workers: self, sender, results, running: 0, borrows: std::marker::PhantomData })
    }

    /// Does one job on a worker. It gives nothing if the job panics.
    pub fn run<T: Send>(&self, job: impl FnOnce() -> T + Send) -> Option<T> {
        self.with_crew(|crew| {
            crew.start(false, || Ok(job()));
            crew.next(Duration::MAX).ok()?
        })
    }

    /// Starts a job, which must not panic.
    pub fn post(&self, job: Job<'static>) {
        let mut board = self.shared.0.lock();
        if !self.shared.1.notify_one() && board.threads.len() < self.most {
            board.threads.extend(self.spawn());
        }
        if board.threads.is_empty() {
            drop(board);
            return job();
        }
        board.jobs.push_back(job);
    }

    fn spawn(&self) -> Option<JoinHandle<()>> {
        let (shared, on_start) = (self.shared.clone(), self.on_start);
        let work = move || {
            _ = catch_unwind(on_start);
            let mut board = shared.0.lock();
            while !board.is_stopping {
                match board.jobs.pop_front() {
                    Some(job) => MutexGuard::unlocked(&mut board, job),
                    None => shared.1.wait(&mut board),
                }
            }
        };
        crate::without_signals(|| Builder::new().name(self.kind.0.into()).stack_size(self.kind.1).spawn(work))
            .ok()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let mut board = self.shared.0.lock();
        board.is_stopping = true;
        let threads = std::mem::take(&mut board.threads);
        drop(board);
        self.shared.1.notify_all();
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

impl<'a, T: Send + 'a> Crew<'a, T> {
    /// Starts a job. If `is_alone`, there is nothing to overlap it with, and this thread does it.
    pub fn start(&mut self, is_alone: bool, job: impl FnOnce() -> Result<T> + Send + 'a) {
        let sender = self.sender.clone();
        let job: Job<'a> = Box::new(move || {
            _ = sender.send(catch_unwind(AssertUnwindSafe(job)).unwrap_or(Err(Error::Broken)))
        });
        self.running += 1;
        if is_alone {
            return job();
        }
        // SAFETY: a job has used up what it borrows when it sends its result, and `drop` awaits every result.
        self.workers.post(unsafe { std::mem::transmute::<Job<'a>, Job<'static>>(job) });
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn is_idle(&self) -> bool {
        self.running == 0
    }

    /// The result of a job that has ended, or that ends within `limit`.
    pub fn next(&mut self, limit: Duration) -> Result<Option<T>> {
        self.results.recv_timeout(limit).ok().inspect(|_| self.running -= 1).transpose()
    }
}

impl<T> Drop for Crew<'_, T> {
    fn drop(&mut self) {
        self.results.iter().take(self.running).for_each(drop);
    }
}
