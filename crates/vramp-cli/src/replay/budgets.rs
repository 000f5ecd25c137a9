//! Predicts how fast a recorded job would run in each of some budgets.

use anyhow::{Result, bail};
use serde::Serialize;
use vramp::MIN_BUDGET;
use vramp_plan::replay::{Replay, Setup, optimal_bytes_in, replay};
use vramp_plan::size::{Bytes, Size};
use vramp_plan::trace::Trace;

/// What paging cost in one replay. The names are those of `--json`.
#[derive(Clone, Copy, Serialize)]
pub struct Speed {
    pub seconds: f64,
    pub stall_seconds: f64,
    pub link_seconds: f64,
    pub bytes_in: u64,
    pub optimal_bytes_in: u64,
    pub bytes_out: u64,
    pub peak_host_bytes: u64,
}

impl Speed {
    pub fn of(replay: &Replay, optimal_bytes_in: u64) -> Speed {
        Speed {
            seconds: replay.seconds,
            stall_seconds: replay.stall_seconds,
            link_seconds: replay.link_seconds,
            bytes_in: replay.counters.bytes_in,
            optimal_bytes_in,
            bytes_out: replay.counters.bytes_out,
            peak_host_bytes: replay.counters.host.peak,
        }
    }
}

/// One budget's replay.
#[derive(Serialize)]
pub struct Budget {
    pub budget_bytes: u64,
    pub peak_held_bytes: u64,
    /// Its time over that of a run that fits.
    pub slowdown: f64,
    #[serde(flatten)]
    pub speed: Speed,
}

/// Replays `trace` in each budget, given its replay with no budget.
pub fn predict(trace: &Trace, budgets: &[Size], setup: Setup, fitting: &Replay) -> Result<Vec<Budget>> {
    let predict = |size: &Size| {
        let budget_bytes = size.of(fitting.counters.live.peak);
        if budget_bytes < MIN_BUDGET {
            let (budget, least) = (Bytes(budget_bytes), Bytes(MIN_BUDGET));
            bail!("{size} of the job's peak is {budget}, below the minimum budget of {least}; raise --vram");
        }
        let paged = replay(trace, Setup { vram: Some(budget_bytes), ..setup })?;
        Ok(Budget {
            budget_bytes,
            peak_held_bytes: paged.counters.held.peak,
            slowdown: if fitting.seconds > 0.0 { paged.seconds / fitting.seconds } else { 1.0 },
            speed: Speed::of(&paged, optimal_bytes_in(trace, budget_bytes)),
        })
    };
    budgets.iter().map(predict).collect()
}

/// Reads a link speed in GB/s, and returns bytes a second.
pub fn speed(text: &str) -> Result<f64> {
    let number = text.to_ascii_lowercase();
    match number.trim().trim_end_matches("gb/s").trim_end().parse() {
        Ok(speed @ 0.01..=10_000.0) => Ok(speed * 1e9),
        _ => bail!("{text:?} is not a speed from 0.01 to 10000 GB/s; write it like 25 or 12.5"),
    }
}
