//! Replays a trace, and gathers the figures that every form of the report shows.

use anyhow::Result;
use serde::Serialize;
use vramp_plan::replay::replay;
use vramp_plan::trace::{PassedOver, Recording, Trace};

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
    /// The live and the held bytes after each event.
    #[serde(skip)]
    pub levels: Vec<(u64, u64)>,
}

impl Figures {
    /// Replays `trace`, which is that of `device` in `recording`.
    pub fn count(recording: &Recording, device: u32, trace: &Trace) -> Result<Figures> {
        let replay = replay(trace)?;
        let (live, held) = (replay.counters.live.peak, replay.counters.held.peak);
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
            levels: replay.levels,
        })
    }
}
