//! Gathers the figures of a recorded job, which every form of its report shows.

mod sites;
mod view;

use anyhow::{Result, bail};
use serde::Serialize;
use vramp_plan::trace::{Change, Format, Journal, PassedOver, Tally, Unpacked};
use vramp_plan::usage::{self, Usage};

use super::Args;
use crate::{input, replay};

/// About how many moments JSON lists, unless all are asked for.
const SKETCH_MOMENTS: usize = 1000;

/// What the counting found. The names are those of `--json`.
#[derive(Serialize)]
pub struct Figures {
    format: String,
    device: u32,
    /// Allocations, frees, failures and changes to segments.
    events: usize,
    allocations: u64,
    /// Whether the file records everything that it mentions.
    complete: bool,
    /// Of the blocks whose allocation the file records.
    peak_live_bytes: u64,
    /// The blocks that were live before its first event.
    older_bytes: u64,
    /// The peak of both together, which the owners and the waste are about.
    peak_with_older_bytes: u64,
    peak_event: usize,
    peak_seconds: Option<f64>,
    peak_held_bytes: Option<u64>,
    /// Whether held bytes are what vramp's heap would hold, since the file records none.
    held_is_simulated: bool,
    waste_bytes: Option<u64>,
    waste: Option<Waste>,
    owners: Vec<Owner>,
    timeline: Vec<Moment>,
    #[serde(skip)]
    source: Source,
}

/// What the figures come from.
struct Source {
    format: Format,
    journal: Journal,
    usage: Usage,
    /// The microseconds from the start to each moment, or empty.
    micros: Vec<u64>,
    notices: Vec<String>,
    lists_timeline: bool,
}

#[derive(Serialize)]
struct Waste {
    rounding_bytes: u64,
    fragment_bytes: u64,
    idle_segment_bytes: u64,
    other_times_bytes: u64,
}

#[derive(Serialize)]
struct Owner {
    /// The call site in words.
    site: String,
    name: Option<String>,
    file: Option<String>,
    line: Option<u64>,
    bytes: u64,
    blocks: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    through: Vec<Owner>,
}

#[derive(Serialize)]
struct Moment {
    event: usize,
    seconds: Option<f64>,
    live_bytes: u64,
    held_bytes: Option<u64>,
}

impl Figures {
    pub fn count(input: Unpacked, args: &Args) -> Result<Figures> {
        let (mut recording, mut journals) =
            input.recording_with_journals().map_err(|error| input::not_a_trace(error, "an SDFG"))?;
        let for_sdfgs = [
            ("--symbol", !args.symbols.is_empty()),
            ("--arrays", args.arrays),
            ("--kernels", args.wants_kernels()),
        ];
        if let Some((flag, _)) = for_sdfgs.iter().find(|(_, is_given)| *is_given) {
            bail!("{flag} is for an SDFG, and this {} is not one; leave it out", recording.format);
        }
        let (device, trace) = input::choose(&recording, args.device)?;
        let journal = journals.swap_remove(recording.devices.partition_point(|(other, _)| *other < device));
        let usage = Usage::count(&journal, trace)?;
        let mut notices = Vec::from_iter(input::other_devices(&recording, args.device, device, "shows"));
        let (allocations, peak_live_bytes) = (trace.allocations(), trace.peak_live_bytes());
        // The report shows older blocks itself, and has no use for the times of launches.
        let (unmatched_frees, untraced_blocks) = Default::default();
        let passed_over = recording.passed_over;
        recording.passed_over =
            PassedOver { unmatched_frees, untraced_blocks, untimed_launches: 0, ..passed_over };
        notices.extend(replay::gaps(&recording));

        let (format, micros) = (recording.format, micros(&journal));
        let source = Source { format, journal, usage, micros, notices, lists_timeline: args.timeline };
        let Usage { live, peak, held, owners, .. } = &source.usage;
        let waste = held.as_ref().and_then(|held| held.waste);
        Ok(Figures {
            format: format.to_string(),
            device,
            events: source.journal.changes.len(),
            allocations,
            complete: passed_over == PassedOver::default(),
            peak_live_bytes,
            older_bytes: live[0],
            peak_with_older_bytes: live[*peak],
            peak_event: *peak,
            peak_seconds: source.moment(*peak).seconds,
            peak_held_bytes: held.as_ref().map(|held| held.peak),
            held_is_simulated: held.is_some() && waste.is_none(),
            waste_bytes: held.as_ref().map(|held| held.peak - live[*peak]),
            waste: waste.map(|usage::Waste { rounding, fragments, idle, other_times }| Waste {
                rounding_bytes: rounding,
                fragment_bytes: fragments,
                idle_segment_bytes: idle,
                other_times_bytes: other_times,
            }),
            owners: owners.iter().map(|owner| source.owner(owner)).collect(),
            timeline: source.timeline(),
            source,
        })
    }
}

/// Threads note their events a little out of order, so time is made to stand still rather than go back.
fn micros(journal: &Journal) -> Vec<u64> {
    let Some(&start) = journal.micros.first() else { return Vec::new() };
    let mut latest = 0;
    let since_start = [&start].into_iter().chain(&journal.micros).map(|time| {
        latest = time.saturating_sub(start).max(latest);
        latest
    });
    since_start.collect()
}

impl Source {
    fn moment(&self, event: usize) -> Moment {
        Moment {
            event,
            seconds: self.micros.get(event).map(|&micros| micros as f64 / 1e6),
            live_bytes: self.usage.live[event],
            held_bytes: self.usage.held.as_ref().map(|held| held.bytes[event]),
        }
    }

    /// Every moment, or else those with the most live and held bytes in each stretch.
    fn timeline(&self) -> Vec<Moment> {
        let (live, count) = (&self.usage.live, self.usage.live.len());
        let held = self.usage.held.as_ref().map_or(live, |held| &held.bytes);
        let stretch = if self.lists_timeline || count <= SKETCH_MOMENTS {
            1
        } else {
            count.div_ceil(SKETCH_MOMENTS / 2)
        };
        let highest = (0..count).step_by(stretch).flat_map(|first| {
            [live, held].map(|bytes| (first..count.min(first + stretch)).rev().max_by_key(|&at| bytes[at]))
        });
        let mut events: Vec<_> = highest.flatten().collect();
        events.sort_unstable();
        events.dedup();
        events.into_iter().map(|event| self.moment(event)).collect()
    }

    fn failures(&self) -> impl Iterator<Item = (usize, u64)> {
        (1..).zip(&self.journal.changes).filter_map(|(moment, change)| match change {
            Change::Fail(bytes) => Some((moment, *bytes)),
            _ => None,
        })
    }

    /// A site in words, or else why blocks have none.
    fn label(&self, site: Option<u32>, is_older: bool) -> String {
        match (site, self.format) {
            (Some(site), _) => sites::label(&self.journal.sites[site as usize]),
            _ if is_older => "(allocated before the recording began)".into(),
            (None, Format::VrampTrace) => "(used by no operation)".into(),
            (None, _) => "(no call site recorded)".into(),
        }
    }

    fn owner(&self, owner: &usage::Owner) -> Owner {
        let describe = |index: Option<u32>, blocks: Tally| {
            let site = index.map(|index| &self.journal.sites[index as usize]);
            Owner {
                site: self.label(index, owner.is_older),
                name: site.map(|site| site.name.clone()),
                file: site.map(|site| site.file.clone()).filter(|file| !file.is_empty()),
                line: site.map(|site| site.line).filter(|&line| line > 0),
                bytes: blocks.bytes,
                blocks: blocks.count,
                through: Vec::new(),
            }
        };
        let through = owner.through.iter().map(|&(site, blocks)| describe(Some(site), blocks)).collect();
        Owner { through, ..describe(owner.site, owner.blocks) }
    }
}
