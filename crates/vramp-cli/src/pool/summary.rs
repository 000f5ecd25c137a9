//! What `vramp pool` changed and what that saves, as figures and as text.

use std::collections::BTreeMap;

use serde::Serialize;
use vramp_plan::size::Bytes;
use vramp_sdfg::pool::Decision;
use vramp_sdfg::{Error, Measure, Memory, Sdfg, Symbols};

use crate::output::{printable, row};

#[derive(Serialize)]
pub struct Summary {
    before: Option<Peaks>,
    after: Option<Peaks>,
    missing_symbols: Vec<String>,
    pooled: Vec<Entry>,
    kept: Vec<Entry>,
}

/// Of GPU memory.
#[derive(Clone, Copy, Serialize)]
struct Peaks {
    peak_allocated_bytes: u64,
    peak_live_bytes: u64,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    graph: String,
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

fn peaks(sdfg: &Sdfg, symbols: &Symbols) -> Result<Peaks, Error> {
    let liveness = vramp_sdfg::liveness(sdfg, symbols)?;
    let peak = |measure| liveness.peak(measure, Some(Memory::Gpu)).bytes;
    Ok(Peaks { peak_allocated_bytes: peak(Measure::Allocated), peak_live_bytes: peak(Measure::Live) })
}

impl Summary {
    /// Also gives the reason, if there are no figures.
    pub fn count(
        before: &Sdfg,
        after: &Sdfg,
        decisions: &[Decision],
        symbols: &Symbols,
    ) -> (Self, Option<Error>) {
        let figures =
            || Ok((vramp_sdfg::arrays(before, symbols)?, peaks(before, symbols)?, peaks(after, symbols)?));
        let (arrays, old, new, error) = match figures() {
            Ok((arrays, old, new)) => (arrays, Some(old), Some(new), None),
            Err(error) => (Vec::new(), None, None, Some(error)),
        };
        let sizes: BTreeMap<_, _> = arrays.iter().map(|array| (array.index, array.bytes)).collect();
        let entries = decisions.iter().map(|Decision { graph, array, kept }| Entry {
            name: before.graphs[*graph].arrays[*array].name.clone(),
            graph: before.graphs[*graph].path.clone(),
            bytes: sizes.get(&(*graph, *array)).copied(),
            reason: kept.as_ref().map(ToString::to_string),
        });
        let (pooled, kept) = entries.partition(|entry| entry.reason.is_none());
        let missing_symbols = match &error {
            Some(Error::MissingSymbols { names, .. }) => names.clone(),
            _ => Vec::new(),
        };
        (Summary { before: old, after: new, missing_symbols, pooled, kept }, error)
    }

    pub fn text(&self, output: &str) -> String {
        let mut text = row("Wrote", printable(output));
        text += &match self.pooled.len() + self.kept.len() {
            0 => row("Pooled", "nothing: no transient in GPU_Global storage is persistent"),
            all => row("Pooled", format!("{} of {all} persistent GPU transients", self.pooled.len())),
        };
        if let (Some(before), Some(after)) = (self.before, self.after) {
            let change = |old, new| format!("{} before, {} after", Bytes(old), Bytes(new));
            text += &row("GPU allocated", change(before.peak_allocated_bytes, after.peak_allocated_bytes));
            text += &row("GPU live", change(before.peak_live_bytes, after.peak_live_bytes));
        }
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.kept.iter().for_each(|entry| by_reason.entry(entry.reason.as_deref()).or_default().push(entry));
        for (reason, entries) in by_reason {
            text += &format!("\nKept: {}\n", printable(reason.unwrap_or_default()));
            for Entry { name, graph, bytes, .. } in entries {
                let size = bytes.map(|bytes| format!(", {}", Bytes(bytes))).unwrap_or_default();
                text += &format!("  {} in {}{size}\n", printable(name), printable(graph));
            }
        }
        text
    }
}
