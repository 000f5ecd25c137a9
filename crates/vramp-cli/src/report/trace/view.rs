//! Arranges a recorded job's figures as a document, a chart and a table.

use std::collections::HashMap;

use anyhow::Result;
use vramp_plan::size::Bytes;
use vramp_plan::trace::Format;

use super::{Figures, Moment, Owner, Waste};
use crate::report::document::{Cell, Chart, Document, Table};
use crate::report::{Counted, csv};

/// How many of the library frames below a call site are shown.
const PARTS: usize = 3;

impl Counted for Figures {
    fn notices(&self) -> Vec<String> {
        let older = (self.older_bytes > 0).then(|| {
            format!(
                "blocks of {} are older than the recording; the peak of live bytes leaves them out, and all \
                 other figures count them; record from the start, and keep every event",
                Bytes(self.older_bytes)
            )
        });
        self.source.notices.iter().cloned().chain(older).collect()
    }

    fn document(&self, top: usize) -> Document {
        let usage = &self.source.usage;
        let held = usage.held.as_ref().map_or(&usage.live, |held| &held.bytes);
        let timeline = self.source.lists_timeline.then(|| self.timeline_table());
        let waste = self.waste.as_ref().map(|waste| self.waste_table(waste));
        Document {
            subject: format!("{}, device {}", self.format, self.device),
            facts: self.facts(),
            levels: usage.live.iter().copied().zip(held.iter().copied()).skip(1).collect(),
            tables: [self.owner_table(top)].into_iter().chain(waste).chain(timeline).collect(),
            hints: self.hints(),
        }
    }

    fn charts(&self) -> Vec<Chart> {
        let source = &self.source;
        let mut chart = Chart {
            title: "Memory",
            unit: "event",
            moments: source.usage.live.len(),
            micros: source
                .micros
                .iter()
                .scan(0, |last, &now| Some(now - std::mem::replace(last, now)))
                .collect(),
            failures: source.failures().collect(),
            ..Chart::default()
        };
        let mut owners = HashMap::new();
        for (block, life) in source.journal.blocks.iter().zip(&source.usage.lives) {
            let (site, is_older) = (block.origin.site, block.is_older && block.origin.site.is_none());
            let owner = *owners.entry((site, is_older)).or_insert_with(|| {
                chart.owners.push(source.label(site, is_older));
                chart.owners.len() - 1
            });
            chart.add_block(owner, block.bytes, life);
        }
        if let Some(held) = &source.usage.held {
            chart.set_held(if self.held_is_simulated { "held (simulated)" } else { "held" }, &held.bytes);
        }
        vec![chart]
    }

    fn json(&self) -> serde_json::Result<String> {
        serde_json::to_string_pretty(self)
    }

    fn csv(&self) -> Result<String> {
        if !self.source.lists_timeline {
            return csv::table("site,name,file,line,bytes,blocks", &self.owners);
        }
        let held = if self.held_is_simulated { "simulated_held_bytes" } else { "held_bytes" };
        Ok(csv::table("event,seconds,live_bytes,held_bytes", &self.timeline)?.replacen("held_bytes", held, 1))
    }
}

impl Figures {
    fn facts(&self) -> Vec<(&'static str, Cell, String)> {
        let time = self.peak_seconds.map(|seconds| format!(" ({} in)", Cell::Seconds(seconds)));
        let when = format!("at event {} of {}{}", self.peak_event, self.events, time.unwrap_or_default());
        let mut facts = vec![("Allocations", Cell::Count(self.allocations), String::new())];
        if self.older_bytes > 0 {
            facts.push(("Peak live", Cell::Bytes(self.peak_live_bytes), "of recorded blocks".into()));
            facts.push(("With older ones", Cell::Bytes(self.peak_with_older_bytes), when));
        } else {
            facts.push(("Peak live", Cell::Bytes(self.peak_live_bytes), when));
        }
        if let Some((held, waste)) = self.peak_held_bytes.zip(self.waste_bytes) {
            let (holder, kind) = match self.held_is_simulated {
                true => ("simulated: what vramp's heap would hold", ", simulated: the unused parts of pages"),
                false => ("by PyTorch's allocator", ""),
            };
            facts.push(("Peak held", Cell::Bytes(held), holder.into()));
            facts.push(("Waste", Cell::Bytes(waste), format!("{} of that{kind}", Cell::Share(waste, held))));
        }
        if let Some((event, bytes)) = self.source.failures().last() {
            let Moment { live_bytes, .. } = self.source.moment(event);
            let when = format!("at event {event}, with {} live", Bytes(live_bytes));
            facts.push(("Last failure", Cell::Bytes(bytes), when));
        }
        facts
    }

    fn owner_table(&self, top: usize) -> Table {
        let row = |bytes, blocks, name| {
            vec![
                Cell::Bytes(bytes),
                Cell::Share(bytes, self.peak_with_older_bytes),
                Cell::Count(blocks),
                name,
            ]
        };
        let (shown, rest) = self.owners.split_at(top.min(self.owners.len()));
        let mut rows = Vec::new();
        for Owner { bytes, blocks, site, through, .. } in shown {
            rows.push(row(*bytes, *blocks, Cell::text(site)));
            for part in through.iter().take(PARTS) {
                rows.push(row(part.bytes, part.blocks, Cell::Part(format!("through {}", part.site))));
            }
        }
        if !rest.is_empty() {
            let (bytes, blocks) = rest.iter().fold((0, 0), |sum, it| (sum.0 + it.bytes, sum.1 + it.blocks));
            rows.push(row(bytes, blocks, Cell::Text(format!("({} more; --top shows them)", rest.len()))));
        }
        let site = if self.source.format == Format::VrampTrace { "First used by" } else { "Call site" };
        Table { title: "Owners at the peak".into(), head: vec!["Size", "Share", "Blocks", site], rows }
    }

    fn waste_table(&self, waste: &Waste) -> Table {
        let causes = [
            (waste.idle_segment_bytes, "cached segments with no live block at the peak"),
            (waste.fragment_bytes, "gaps in segments that have live blocks"),
            (waste.rounding_bytes, "rounding blocks up to 512 bytes"),
            (waste.other_times_bytes, "held on top of that, before or after the peak"),
        ];
        let all = self.waste_bytes.unwrap_or(0);
        let row = |(bytes, cause)| vec![Cell::Bytes(bytes), Cell::Share(bytes, all), Cell::text(cause)];
        let rows = causes.into_iter().filter(|&(bytes, _)| bytes > 0).map(row).collect();
        Table { title: "Waste".into(), head: vec!["Size", "Share", "Cause"], rows }
    }

    fn timeline_table(&self) -> Table {
        let row = |moment: &Moment| {
            vec![
                Cell::Count(moment.event as u64),
                moment.seconds.map_or(Cell::text(""), Cell::Seconds),
                Cell::Bytes(moment.live_bytes),
                moment.held_bytes.map_or(Cell::text(""), Cell::Bytes),
            ]
        };
        let head =
            vec!["Event", "Time", "Live", if self.held_is_simulated { "Simulated held" } else { "Held" }];
        Table { title: "Timeline".into(), head, rows: self.timeline.iter().map(row).collect() }
    }

    fn hints(&self) -> Vec<String> {
        let sites = match self.source.format {
            _ if !self.source.journal.sites.is_empty() => None,
            Format::PyTorchSnapshot => Some(
                "The snapshot has no call sites. To record them, call \
                 torch.cuda.memory._record_memory_history() without context=None.",
            ),
            Format::RmmLog => Some(
                "An RMM log has no call sites. A trace from vramp run --record names the kernel that first \
                 uses each buffer.",
            ),
            Format::VrampTrace => None,
        };
        let held = match (&self.waste, self.source.format) {
            (Some(_), _) => None,
            (None, Format::PyTorchSnapshot) => Some(
                "The snapshot's segments do not account for its blocks, so it does not tell what was held. \
                 Save it unchanged with torch.cuda.memory._dump_snapshot().",
            ),
            (None, _) => Some("The file does not record what was held. vramp run --stats measures that."),
        };
        sites.into_iter().chain(held).map(String::from).collect()
    }
}
