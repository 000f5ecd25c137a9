//! Threads that do the file's side of pieces. They start as they are needed, and leave when they are not.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::sync::{Builder, Condvar, JoinHandle, Mutex, MutexGuard};
use crate::{Error, Result};

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// How long a worker stays without a job. Its ring and the kernel's threads for that go with it.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Board {
    jobs: VecDeque<Job<'static>>,
    /// By their numbers, which count the starts.
    threads: FxHashMap<u64, JoinHandle<()>>,
    started: u64,
    /// The bell of each idle thread. The latest is rung first, so that a surplus stays idle.
    idle: Vec<Arc<Condvar>>,
    /// The thread that left last. The next to leave joins it.
    gone: Option<JoinHandle<()>>,
    is_stopping: bool,
}

pub(crate) struct Workers {
    board: Arc<Mutex<Board>>,
    most: usize,
    /// Without it, threads stay.
    linger: Option<Duration>,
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
        Workers {
            board: Arc::default(),
            most,
            linger: Some(LINGER),
            on_start,
            kind: ("vramp-files", 2 << 20),
        }
    }

    /// Workers for the program's own code, with as much stack as its main thread has. They stay, since it
    /// may keep handles in each.
    pub fn for_program(most: usize) -> Self {
        Workers {
            board: Arc::default(),
            most,
            linger: None,
            on_start: || {},
            kind: ("vramp-worker", 8 << 20),
        }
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
        let mut board = self.board.lock();
        if let Some(bell) = board.idle.pop() {
            bell.notify_one();
        } else if board.threads.len() < self.most {
            board.started += 1;
            let number = board.started;
            board.threads.extend(self.spawn(number).map(|thread| (number, thread)));
        }
        if board.threads.is_empty() {
            drop(board);
            return job();
        }
        board.jobs.push_back(job);
    }

    fn spawn(&self, number: u64) -> Option<JoinHandle<()>> {
        let (board, linger, on_start) = (self.board.clone(), self.linger, self.on_start);
        let work = move || {
            _ = catch_unwind(on_start);
            if let Some(earlier) = serve(&board, number, linger) {
                _ = earlier.join();
            }
        };
        crate::without_signals(|| Builder::new().name(self.kind.0.into()).stack_size(self.kind.1).spawn(work))
            .ok()
    }
}

/// A worker's life. If it leaves for want of jobs, it gives the thread that it must join.
fn serve(board: &Mutex<Board>, number: u64, linger: Option<Duration>) -> Option<JoinHandle<()>> {
    let (mut board, bell) = (board.lock(), Arc::new(Condvar::new()));
    while !board.is_stopping {
        if let Some(job) = board.jobs.pop_front() {
            MutexGuard::unlocked(&mut board, job);
            continue;
        }
        board.idle.push(bell.clone());
        // The last one stays, since a new thread cannot start while its caller is inside `dlopen`.
        match linger.filter(|_| board.threads.len() > 1) {
            Some(limit) => _ = bell.wait_for(&mut board, limit),
            None => bell.wait(&mut board),
        }
        // Whoever rings a bell takes it off the board, also if the wait has just timed out.
        if let Some(place) = board.idle.iter().position(|other| Arc::ptr_eq(other, &bell)) {
            board.idle.remove(place);
            if board.threads.len() > 1 {
                let own = board.threads.remove(&number);
                return std::mem::replace(&mut board.gone, own);
            }
        }
    }
    None
}

impl Drop for Workers {
    fn drop(&mut self) {
        let mut board = self.board.lock();
        board.is_stopping = true;
        for bell in board.idle.drain(..) {
            bell.notify_one();
        }
        let (threads, gone) = (std::mem::take(&mut board.threads), board.gone.take());
        drop(board);
        threads.into_values().chain(gone).for_each(|thread| _ = thread.join());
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

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::time::Instant;

    use super::*;

    /// Has all threads work at once, and then gives them one job at a time.
    fn after_a_burst(workers: &Workers) -> impl Iterator<Item = usize> {
        let all = Barrier::new(workers.most);
        workers.with_crew(|crew| (0..workers.most).for_each(|_| crew.start(false, || Ok(all.wait()))));
        let start = Instant::now();
        std::iter::repeat_with(move || {
            assert!(start.elapsed() < Duration::from_secs(120));
            std::thread::sleep(Duration::from_millis(1));
            assert_eq!(workers.run(|| 7), Some(7));
            workers.board.lock().threads.len()
        })
    }

    #[test]
    fn a_surplus_leaves_while_jobs_go_on_and_comes_back_for_the_next_burst() {
        let mut workers = Workers::new(8, || {});
        workers.linger = Some(Duration::from_millis(50));
        for _ in 0..2 {
            assert!(after_a_burst(&workers).any(|threads| threads == 1));
        }
    }

    #[test]
    fn the_last_one_stays() {
        let mut workers = Workers::new(8, || {});
        workers.linger = Some(Duration::ZERO);
        assert!(after_a_burst(&workers).any(|threads| threads == 1));
        std::thread::sleep(Duration::from_millis(50));
        assert_eq!(workers.board.lock().threads.len(), 1);
    }
}
