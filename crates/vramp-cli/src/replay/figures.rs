//! Replays a trace, and gathers the figures that every form of the report shows.

use anyhow::{Result, bail};
use serde::Serialize;
use vramp_plan::replay::{Setup, replay};
use vramp_plan::size::Size;
use vramp_plan::trace::{PassedOver, Recording, Trace};

use super::budgets::{self, Budget, Speed};

/// What a replay found. The names are those of `--json`.
#[derive(Serialize)]
pub struct Figures {
    pub format: String,
    pub device: u32,
    pub events: usize,
    /// Zero-sized ones included.
    pub allocations: u64,
    /// Skipped ones included.
    pub launches: u64,
    /// The first launches, which times and bytes moved leave out.
    pub skipped_launches: u64,
    pub peak_live_bytes: u64,
    pub peak_held_bytes: u64,
    /// Absent if no byte was ever live.
    pub held_over_live: Option<f64>,
    pub page_bytes: u64,
    /// Whether the file records everything that it mentions.
    pub complete: bool,
    /// For a trace with launches: the first budget's figures, or those of a run that fits.
    #[serde(flatten)]
    pub first: Option<Speed>,
    /// The time of a run that fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fitting_seconds: Option<f64>,
    /// Each budget's figures.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Budget>,
    /// The live and the held bytes after each event.
    #[serde(skip)]
    pub levels: Vec<(u64, u64)>,
}

impl Figures {
    /// Replays `trace`, which is that of `device` in `recording`.
    pub fn count(
        recording: &Recording,
        device: u32,
        trace: &Trace,
        budgets: &[Size],
        skip: u64,
        setup: Setup,
    ) -> Result<Figures> {
        let launches = trace.launches();
        let has_launches = launches > 0;
        if !has_launches && (!budgets.is_empty() || skip > 0) {
            let flag = if budgets.is_empty() { "--skip" } else { "--vram" };
            bail!("{flag} needs launches, and this trace has none; record one with vramp run --record");
        }
        let Some(skipped) = trace.start(skip) else {
            bail!(
                "--skip {skip} is past the end of the trace; give at most {launches}, its number of launches"
            );
        };
        let replay = replay(trace, setup)?;
        let fitting = Speed::after(&skipped, trace, &replay, setup)?;
        let predict = |size| {
            Budget::predict(
                &skipped,
                trace,
                budgets::bytes(size, replay.counters.live.peak)?,
                setup,
                &fitting,
            )
        };
        let budgets = budgets.iter().map(predict).collect::<Result<Vec<_>>>()?;
        let first = budgets.first();
        let (live, held) = (
            replay.counters.live.peak,
            first.map_or(replay.counters.held.peak, |first| first.peak_held_bytes),
        );
        Ok(Figures {
            format: recording.format.to_string(),
            device,
            events: trace.events.len(),
            allocations: trace.allocations(),
            launches,
            skipped_launches: skip,
            peak_live_bytes: live,
            peak_held_bytes: held,
            held_over_live: (live > 0).then(|| held as f64 / live as f64),
            page_bytes: first.map_or(replay.page_bytes, |first| first.page_bytes),
            complete: recording.passed_over == PassedOver::default(),
            first: has_launches.then(|| first.map_or(fitting, |first| first.speed)),
            fitting_seconds: has_launches.then_some(fitting.seconds),
            budgets,
            levels: replay.levels,
        })
    }
}
