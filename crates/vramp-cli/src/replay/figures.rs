//! Replays a trace, and gathers the figures that every form of the report shows.

use anyhow::{Result, bail};
use serde::Serialize;
use vramp_plan::replay::{Setup, replay};
use vramp_plan::size::Size;
use vramp_plan::trace::{Event, PassedOver, Recording, Trace};

use super::budgets::{self, Budget, Speed};

/// What a replay found. The names are those of `--json`.
#[derive(Serialize)]
pub struct Figures {
    pub format: String,
    pub device: u32,
    pub events: usize,
    /// Zero-sized ones included.
    pub allocations: u64,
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
        setup: Setup,
    ) -> Result<Figures> {
        let has_launches = trace.events.iter().any(|event| matches!(event, Event::Launch { .. }));
        if !has_launches && !budgets.is_empty() {
            bail!("--vram needs launches, and this trace has none; record one with vramp run --record");
        }
        let replay = replay(trace, setup)?;
        let budgets = budgets::predict(trace, budgets, setup, &replay)?;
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
            peak_live_bytes: live,
            peak_held_bytes: held,
            held_over_live: (live > 0).then(|| held as f64 / live as f64),
            page_bytes: replay.page_bytes,
            complete: recording.passed_over == PassedOver::default(),
            first: has_launches.then(|| first.map_or_else(|| Speed::of(&replay, 0), |first| first.speed)),
            fitting_seconds: has_launches.then_some(replay.seconds),
            budgets,
            levels: replay.levels,
        })
    }
}
