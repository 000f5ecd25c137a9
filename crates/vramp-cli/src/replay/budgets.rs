//! Predicts how fast a recorded job would run in each of some budgets.

use anyhow::{Result, bail};
use serde::Serialize;
use vramp_plan::replay::{Replay, Setup, optimal_bytes_in, replay};
use vramp_plan::size::{Bytes, Size};
use vramp_plan::trace::Trace;
use vramp_runtime::MIN_BUDGET;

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
    pub launches_from_host: u64,
}

impl Speed {
    /// What `whole`, the replay of `trace` on `setup`, cost after the start that is `skipped`.
    pub fn after(skipped: &Trace, trace: &Trace, whole: &Replay, setup: Setup) -> Result<Speed> {
        let start = replay(skipped, setup)?;
        let optimum = |trace| setup.vram.map_or(0, |budget| optimal_bytes_in(trace, budget));
        // The start runs until its work ends, and may page meanwhile where the whole has no need to.
        Ok(Speed {
            seconds: (whole.seconds - start.seconds).max(0.0),
            stall_seconds: (whole.stall_seconds - start.stall_seconds).max(0.0),
            link_seconds: (whole.link_seconds - start.link_seconds).max(0.0),
            bytes_in: whole.counters.bytes_in.saturating_sub(start.counters.bytes_in),
            optimal_bytes_in: optimum(trace).saturating_sub(optimum(skipped)),
            bytes_out: whole.counters.bytes_out.saturating_sub(start.counters.bytes_out),
            peak_host_bytes: whole.counters.host.peak,
            launches_from_host: whole
                .counters
                .launches_from_host
                .saturating_sub(start.counters.launches_from_host),
        })
    }
}

/// One budget's replay.
#[derive(Serialize)]
pub struct Budget {
    pub budget_bytes: u64,
    pub peak_held_bytes: u64,
    pub page_bytes: u64,
    /// Its time over that of a run that fits.
    pub slowdown: f64,
    #[serde(flatten)]
    pub speed: Speed,
}

impl Budget {
    /// Replays `trace` in `budget_bytes`, and gives its speed after the start that is `skipped`.
    pub fn predict(
        skipped: &Trace,
        trace: &Trace,
        budget_bytes: u64,
        setup: Setup,
        fitting: &Speed,
    ) -> Result<Budget> {
        let setup = Setup { vram: Some(budget_bytes), ..setup };
        let paged = replay(trace, setup)?;
        let speed = Speed::after(skipped, trace, &paged, setup)?;
        let slowdown = if fitting.seconds > 0.0 { speed.seconds / fitting.seconds } else { 1.0 };
        Ok(Budget {
            budget_bytes,
            peak_held_bytes: paged.counters.held.peak,
            page_bytes: paged.page_bytes,
            slowdown,
            speed,
        })
    }
}

/// The bytes in a budget, for a job with `peak` bytes live.
pub fn bytes(size: &Size, peak: u64) -> Result<u64> {
    let bytes = size.of(peak);
    if bytes < MIN_BUDGET {
        let (budget, least) = (Bytes(bytes), Bytes(MIN_BUDGET));
        bail!("{size} of the job's peak is {budget}, below the minimum budget of {least}; raise --vram");
    }
    Ok(bytes)
}
