//! Runs the search on the machine's cores until time is up, and checks what comes of it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use vramp_plan::offsets::{Outcome, Problem, Search, check, lower_bound};

const MOST_WORKERS: usize = 8;

/// Time kept back to stop the workers and to sync a file, and then to check and write each buffer.
const TIME_TO_END: Duration = Duration::from_millis(150);
const TIME_PER_BUFFER: Duration = Duration::from_micros(3);

/// The time that the whole command has.
#[derive(Clone, Copy)]
pub struct Clock {
    pub start: Instant,
    pub limit: Duration,
}

/// A checked plan.
pub struct Plan {
    pub offsets: Vec<u64>,
    pub peak: u64,
    /// No plan is smaller.
    pub least: u64,
    /// The most bytes that are live at once.
    pub lower_bound: u64,
    /// Whether the offsets are the file's own.
    pub is_fixed: bool,
}

/// The best plan that there is time to find, or the first that fits.
pub fn search(problem: &Problem, capacity: Option<u64>, clock: Clock) -> Result<Plan> {
    let buffers = problem.lifetimes();
    let began = Instant::now();
    let search = Search::new(buffers, capacity);
    // A quick plan runs to its end, and takes about as long as the first one did.
    let kept_back =
        began.elapsed() + TIME_TO_END.min(clock.limit / 4) + TIME_PER_BUFFER * buffers.len() as u32;
    let is_late = || clock.start.elapsed() + kept_back >= clock.limit;
    thread::scope(|scope| {
        let (search, is_late) = (&search, &is_late);
        for worker in 1..thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS) {
            // Where no thread can be had, fewer search.
            _ = thread::Builder::new().spawn_scoped(scope, move || search.work(worker, is_late));
        }
        search.work(0, is_late);
    });
    let Outcome { offsets, peak: claimed, least, lower_bound } = search.outcome();
    let peak = check(problem, &offsets, claimed)
        .map_err(|fault| anyhow!("the plan failed its check: {fault}; please report this bug"))?;
    ensure!(
        least <= peak,
        "the plan of {peak} bytes is below its proved bound of {least}; please report this bug"
    );
    Ok(Plan { offsets, peak, least, lower_bound, is_fixed: false })
}

/// The plan that a file's own offsets make. As in MiniMalloc, they may not move.
pub fn keep(problem: &Problem, offsets: Vec<u64>) -> Result<Plan> {
    let peak = check(problem, &offsets, u64::MAX)
        .map_err(|fault| anyhow!("{fault}; delete the offset column to place the buffers afresh"))?;
    Ok(Plan { offsets, peak, least: peak, lower_bound: lower_bound(problem.lifetimes()), is_fixed: true })
}
