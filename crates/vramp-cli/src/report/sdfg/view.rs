//! Arranges an SDFG's figures as a document, charts and a table.

use std::cmp::Reverse;

use anyhow::Result;
use vramp_plan::size::Bytes;
use vramp_sdfg::{Array, Lifetime, Measure, Memory, StorageBytes};

use super::{Figures, Moment, Peaks, Speeds, Step, TimedKernel};
use crate::doctor::link::speed;
use crate::report::document::{Cell, Chart, Document, Table};
use crate::report::{Counted, csv};

impl Counted for Figures {
    fn notices(&self) -> Vec<String> {
        self.notices.clone()
    }

    fn document(&self, top: usize) -> Document {
        let mut tables = vec![self.storage_table()];
        for (_, title, peaks) in self.memories() {
            let Peaks { live_at_peak: live, allocated_at_peak: allocated, .. } = peaks;
            if live.arrays == allocated.arrays {
                tables.push(peak_table(&format!("{title}: live and allocated"), live, top));
            } else {
                tables.push(peak_table(&format!("{title}: live"), live, top));
                tables.push(peak_table(&format!("{title}: allocated"), allocated, top));
            }
        }
        tables.extend(self.lists_arrays.then(|| self.array_table()));
        tables.extend(self.speeds.as_ref().map(kernel_table));
        tables.extend(self.timeline.as_deref().map(timeline_table));
        let symbols = self.symbols.iter().map(|(name, value)| format!(", {name}={value}"));
        Document {
            subject: format!("SDFG {}{}", self.name, symbols.collect::<String>()),
            facts: self.facts(),
            levels: Vec::new(),
            tables,
            hints: self.hints(),
        }
    }

    fn charts(&self) -> Vec<Chart> {
        let steps = &self.liveness.steps;
        let chart = |(memory, title, _)| {
            let mut chart =
                Chart { title, unit: "step", moments: steps.len(), names: steps.clone(), ..Chart::default() };
            for buffer in self.liveness.buffers.iter().filter(|buffer| buffer.memory == memory) {
                chart.add_block(chart.owners.len(), buffer.array.bytes, &buffer.live);
                chart.owners.push(full_name(&buffer.array));
            }
            chart.set_held("allocated", &self.liveness.timeline(Measure::Allocated, Some(memory)));
            chart
        };
        self.memories().map(chart).collect()
    }

    fn json(&self) -> serde_json::Result<String> {
        serde_json::to_string_pretty(self)
    }

    fn csv(&self) -> Result<String> {
        const ARRAYS: &str =
            "name,graph,kind,storage,lifetime,bytes,view,transient,pooled,top_level,referenced";
        const STEPS: &str =
            "step,name,gpu_live_bytes,gpu_allocated_bytes,host_live_bytes,host_allocated_bytes";
        match (&self.speeds, &self.timeline) {
            (Some(speeds), _) => csv::table("label,graph,schedule,gpu,bytes,least_seconds", &speeds.kernels),
            (_, Some(steps)) => csv::table(STEPS, steps),
            _ => csv::table(ARRAYS, &self.arrays),
        }
    }
}

impl Figures {
    /// The memories that the program uses.
    fn memories(&self) -> impl Iterator<Item = (Memory, &'static str, &Peaks)> {
        let both = [(Memory::Gpu, "GPU memory", &self.gpu), (Memory::Host, "Host memory", &self.host)];
        both.into_iter().filter(|(.., peaks)| peaks.peak_allocated_bytes > 0)
    }

    fn facts(&self) -> Vec<(&'static str, Cell, String)> {
        let peak = |label, bytes: fn(&Peaks) -> u64| {
            let place = match (bytes(&self.gpu), bytes(&self.host)) {
                (0, 0) => String::new(),
                (_, 0) => "on the GPU".into(),
                (0, _) => "on the host".into(),
                (gpu, host) => format!("at most {} on the GPU and {} on the host", Bytes(gpu), Bytes(host)),
            };
            (label, Cell::Bytes(bytes(&self.peaks)), place)
        };
        let views = self.arrays.iter().filter(|array| array.view).count();
        let views = if views > 0 { format!("views among them: {views}") } else { String::new() };
        let mut facts = vec![
            ("Arrays", Cell::Count(self.arrays.len() as u64), views),
            peak("Peak live", |peaks| peaks.peak_live_bytes),
            peak("Peak allocated", |peaks| peaks.peak_allocated_bytes),
        ];
        if let Some(speeds @ Speeds { bandwidth_bytes_per_second: Some(bandwidth), .. }) = &self.speeds {
            let source = speeds.bandwidth_measured_on.as_ref().map(|gpu| format!("measured on {gpu}"));
            facts.push(("Bandwidth", Cell::Text(speed(*bandwidth)), source.unwrap_or("as given".into())));
            if let Some(sum) = speeds.kernels.iter().filter_map(|it| it.least_seconds).reduce(|a, b| a + b) {
                facts.push(("Least time", Cell::Seconds(sum), "for one run of each GPU kernel".into()));
            }
        }
        facts
    }

    fn storage_table(&self) -> Table {
        let row = |(storage, sums): (&String, &StorageBytes)| {
            let bytes = [sums.total, sums.referenced, sums.unreferenced, sums.pooled, sums.top_level];
            [Cell::text(storage), Cell::Count(sums.count as u64)]
                .into_iter()
                .chain(bytes.map(Cell::Bytes))
                .collect()
        };
        Table {
            title: "Sums by storage, in which views own no memory".into(),
            head: vec!["Storage", "Arrays", "Total", "Referenced", "Unreferenced", "Pooled", "Top-level"],
            rows: self.storage.iter().map(row).collect(),
        }
    }

    fn array_table(&self) -> Table {
        let mut arrays: Vec<_> = self.arrays.iter().collect();
        arrays.sort_by_key(|array| (array.view, Reverse(array.bytes)));
        let row = |array: &Array| {
            let unused = if array.referenced { "" } else { ", unreferenced" };
            let texts = [array.storage.clone(), role(array) + unused, full_name(array)];
            [Cell::Bytes(array.bytes)].into_iter().chain(texts.map(Cell::Text)).collect()
        };
        let rows = arrays.into_iter().map(row).collect();
        Table { title: "Arrays".into(), head: vec!["Size", "Storage", "Kind", "Array"], rows }
    }

    fn hints(&self) -> Vec<String> {
        let on_gpu = self.liveness.buffers.iter().filter(|buffer| buffer.memory == Memory::Gpu);
        let persistent =
            on_gpu.map(|it| &it.array).filter(|it| it.transient && it.lifetime == Lifetime::Persistent);
        let bytes: u64 = persistent.map(|array| array.bytes).sum();
        let pool = (bytes > 0).then(|| {
            format!(
                "Persistent temporaries hold {} of GPU memory for the whole run. vramp pool lets those that \
                 carry no value between calls share it.",
                Bytes(bytes)
            )
        });
        let lacks_gpu =
            self.speeds.as_ref().is_some_and(|speeds| !speeds.kernels.iter().any(|it| it.kernel.gpu));
        let kernels =
            lacks_gpu.then(|| "No kernel is scheduled on the GPU, so none has a least time.".into());
        pool.into_iter().chain(kernels).collect()
    }
}

/// A name, with the nested graph that it belongs to.
fn placed(name: &str, graph: &str) -> String {
    graph.rsplit_once('/').map_or(name.to_owned(), |(_, nested)| format!("{name} in {nested}"))
}

fn full_name(array: &Array) -> String {
    placed(&array.name, &array.graph)
}

fn role(array: &Array) -> String {
    match array {
        Array { view: true, .. } => "view".into(),
        Array { transient: false, .. } => "argument".into(),
        Array { pooled: true, .. } => format!("{}, pooled", array.lifetime.name()),
        _ => array.lifetime.name().into(),
    }
}

fn peak_table(title: &str, moment: &Moment, top: usize) -> Table {
    let sum = |arrays: &[Array]| arrays.iter().map(|array| array.bytes).sum();
    let all = sum(&moment.arrays);
    let row = |bytes, kind, name| {
        vec![Cell::Bytes(bytes), Cell::Share(bytes, all), Cell::Text(kind), Cell::Text(name)]
    };
    let (shown, rest) = moment.arrays.split_at(top.min(moment.arrays.len()));
    let mut rows: Vec<_> =
        shown.iter().map(|array| row(array.bytes, role(array), full_name(array))).collect();
    if !rest.is_empty() {
        rows.push(row(sum(rest), String::new(), format!("({} more; --top shows them)", rest.len())));
    }
    let title = format!("{title} at the peak of {}, step {} ({})", Bytes(all), moment.step, moment.step_name);
    Table { title, head: vec!["Size", "Share", "Kind", "Array"], rows }
}

fn kernel_table(speeds: &Speeds) -> Table {
    let row = |TimedKernel { kernel, least_seconds }: &TimedKernel| {
        vec![
            Cell::Bytes(kernel.bytes),
            least_seconds.map_or(Cell::text("-"), Cell::Seconds),
            Cell::text(&kernel.schedule),
            Cell::Text(placed(&kernel.label, &kernel.graph)),
        ]
    };
    let rows = speeds.kernels.iter().map(row).collect();
    Table { title: "Kernels".into(), head: vec!["Moved", "Least time", "Schedule", "Kernel"], rows }
}

fn timeline_table(steps: &[Step]) -> Table {
    let row = |step: &Step| {
        let bytes =
            [step.gpu_live_bytes, step.gpu_allocated_bytes, step.host_live_bytes, step.host_allocated_bytes];
        let figures = [Cell::Count(step.step as u64)].into_iter().chain(bytes.map(Cell::Bytes));
        figures.chain([Cell::text(&step.name)]).collect()
    };
    let head = vec!["Step", "GPU live", "GPU allocated", "Host live", "Host allocated", "Name"];
    Table { title: "Timeline".into(), head, rows: steps.iter().map(row).collect() }
}
