//! Puts a replay's figures, and the gaps in its recording, into words.

use vramp_plan::size::Bytes;
use vramp_plan::trace::{PassedOver, Recording};

use super::budgets::{Budget, Speed};
use super::figures::Figures;
use crate::chart;
use crate::output::row;

/// The report for people.
pub fn report(name: &str, figures: &Figures) -> String {
    let Figures { launches, skipped_launches: skipped, .. } = *figures;
    let time = figures.fitting_seconds.map(|seconds| {
        let note = if skipped > 0 { format!(", the first {skipped} skipped") } else { String::new() };
        row("Launches", format_args!("{launches}{note}"))
            + &row("Time", format_args!("{seconds:.3} s when it fits"))
    });
    let head = [
        row("Trace", format_args!("{name} ({}, device {})", figures.format, figures.device)),
        row("Allocations", figures.allocations),
        row("Peak live", Bytes(figures.peak_live_bytes)),
        time.unwrap_or_default(),
    ];
    if !figures.budgets.is_empty() {
        let scope = if skipped > 0 { "" } else { ", and include start-up; --skip leaves it out" };
        return format!("{}\n{}\nTimes come from a model{scope}.\n", head.concat(), table(&figures.budgets));
    }
    let ratio = figures.held_over_live.map(|ratio| format!(", {ratio:.3} times the live bytes"));
    [
        head.concat(),
        row("Peak held", format_args!("{}{}", Bytes(figures.peak_held_bytes), ratio.unwrap_or_default())),
        row("Page size", Bytes(figures.page_bytes)),
        chart::draw(&figures.levels).map(|chart| format!("\n{chart}")).unwrap_or_default(),
    ]
    .concat()
}

fn table(budgets: &[Budget]) -> String {
    let head =
        ["Budget", "Time", "Slowdown", "Fetched", "Optimum", "Written", "Host memory"].map(String::from);
    let rows = budgets.iter().map(|budget| {
        let Speed { seconds, bytes_in, optimal_bytes_in, bytes_out, peak_host_bytes, .. } = budget.speed;
        let [vram, fetched, optimum, written, host] =
            [budget.budget_bytes, bytes_in, optimal_bytes_in, bytes_out, peak_host_bytes]
                .map(|bytes| Bytes(bytes).to_string());
        [
            vram,
            format!("{seconds:.3} s"),
            format!("{:.2} x", budget.slowdown),
            fetched,
            optimum,
            written,
            host,
        ]
    });
    let lines =
        [head].into_iter().chain(rows).map(|cells| cells.map(|cell| format!("{cell:>12}")).concat() + "\n");
    lines.collect()
}

/// A warning if the budget's time is too low, since the model does not slow kernels that reach host memory.
pub fn optimism(budget: &Budget) -> Option<String> {
    let (launches, vram) = (budget.speed.launches_from_host, Bytes(budget.budget_bytes));
    (launches > 0).then(|| {
        format!("launches that run from host memory in {vram}: {launches}, timed as if in VRAM, so the job would be slower than this shows")
    })
}

/// One line for each way in which the traces fall short of what the program did.
pub fn gaps(recording: &Recording) -> Vec<String> {
    const TOO_LATE: &str =
        "left out, so the true peak may be higher by that much; record from the start, and keep every event";
    let PassedOver {
        unmatched_frees,
        untraced_blocks,
        missing_frees,
        failed_allocations,
        unknown_events,
        cut_short,
        untimed_launches,
    } = recording.passed_over;
    let scope = if recording.devices.len() > 1 { " on all devices" } else { "" };
    let tallies = [
        (unmatched_frees, "blocks freed but never allocated", TOO_LATE),
        (untraced_blocks, "blocks in use but never allocated", TOO_LATE),
        (
            missing_frees,
            "blocks whose free is missing",
            "freed when their address is used again, so the true peak may be lower",
        ),
        (failed_allocations, "failed allocations", "left out, so the program wanted more than this shows"),
    ];
    let tallies = tallies.into_iter().filter(|(tally, ..)| tally.count > 0).map(|(tally, what, effect)| {
        format!("{what}{scope}: {} ({}), {effect}", tally.count, Bytes(tally.bytes))
    });
    let unknown = (unknown_events > 0).then(|| {
        format!("events of an unknown kind{scope}: {unknown_events}, left out; a newer vramp may know them")
    });
    let cut = cut_short.then(|| "the trace is cut short: the program went on past its last event".to_owned());
    let untimed = (untimed_launches > 0).then(|| {
        format!(
            "launches without a duration: {untimed_launches}, given the median of their operation's others"
        )
    });
    tallies.chain(unknown).chain(cut).chain(untimed).collect()
}

#[cfg(test)]
mod tests {
    use vramp_plan::trace::{Format, Tally, Trace};

    use super::*;

    #[test]
    fn each_kind_of_gap_gets_a_line_with_its_own_figures() {
        let lines = |passed_over| {
            gaps(&Recording { format: Format::RmmLog, devices: vec![(0, Trace::default())], passed_over })
        };
        assert_eq!(lines(PassedOver::default()), [""; 0]);
        let tally = |count| Tally { count, bytes: count << 20 };
        let lines = lines(PassedOver {
            unmatched_frees: tally(1),
            untraced_blocks: tally(2),
            missing_frees: tally(3),
            failed_allocations: tally(4),
            unknown_events: 5,
            cut_short: true,
            untimed_launches: 6,
        });
        let parts = [
            "freed but never allocated: 1 (1 MiB)",
            "2 (2 MiB)",
            "3 (3 MiB)",
            "4 (4 MiB)",
            "kind: 5",
            "cut short",
            "duration: 6",
        ];
        assert_eq!(lines.len(), parts.len());
        assert!(lines.iter().zip(parts).all(|(line, part)| line.contains(part)), "{lines:#?}");
    }
}
