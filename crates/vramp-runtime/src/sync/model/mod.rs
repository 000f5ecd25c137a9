//! Runs the runtime's own code under shuttle's seeded schedules. Outside [`check`], the locks and threads
//! here are the ordinary ones.
//!
//! Threads switch at each lock, wait, sleep and device call. A deadlock fails a check, and so does a schedule
//! that never ends.

mod cases;
mod device;
pub mod locks;
pub mod threads;

use std::cell::Cell;
use std::time::Duration;

use shuttle::scheduler::RandomScheduler;
use shuttle::{Config, FailurePersistence, MaxSteps, Runner};

thread_local! {
    /// The time, while this thread runs a check. All of shuttle's threads take turns on it.
    static CLOCK: Cell<Option<Duration>> = const { Cell::new(None) };
}

fn is_checking() -> bool {
    CLOCK.get().is_some()
}

/// Moves the check's time on, if there is a check.
fn advance(by: Duration) -> Option<Duration> {
    CLOCK.set(CLOCK.get().map(|now| now + by));
    CLOCK.get()
}

/// Runs `case` under many schedules. `VRAMP_TEST_SCHEDULES` says how many.
fn check(case: fn()) {
    let schedules = std::env::var("VRAMP_TEST_SCHEDULES").map_or(100, |count| count.parse().unwrap());
    let mut config = Config::new();
    (config.stack_size, config.max_steps) = (1 << 20, MaxSteps::FailAfter(200_000));
    // The seed is fixed, so a failure repeats without its schedule.
    (config.failure_persistence, config.silence_warnings) = (FailurePersistence::None, true);
    Runner::new(RandomScheduler::new_from_seed(1, schedules), config).run(move || {
        CLOCK.set(Some(Duration::ZERO));
        case();
    });
    CLOCK.set(None);
}
