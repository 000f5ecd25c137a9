//! Jobs that fit in neither VRAM nor host memory keep the disk busy with little more than the overflow.

use vramp_plan::policy::Policy;
use vramp_plan::replay::{Disk, Setup, optimal_bytes_in, replay};

use crate::jobs::{self, STEPS};
use crate::program::Program;

const LEARNING_STEPS: usize = 4;
const READ_RATE: f64 = 2.4e9;

/// The later steps' bytes read and written, each over the fewest that must be read, and their seconds
/// over those that reading that much takes.
fn on_a_third_each(job: &Program, policy: Policy) -> [f64; 3] {
    let (whole, start) = (&job.trace, &job.trace.start(job.step_ends[LEARNING_STEPS - 1]).unwrap());
    let third = whole.peak_live_bytes() / 3;
    let disk = Some(Disk { beyond_host: third, read: READ_RATE, write: 1.4e9 });
    let [all, early] = [whole, start]
        .map(|trace| replay(trace, Setup { vram: Some(third), policy, disk, ..Setup::default() }).unwrap());
    let least = (optimal_bytes_in(whole, 2 * third) - optimal_bytes_in(start, 2 * third)) as f64;
    let figures = [
        (all.counters.disk_read - early.counters.disk_read) as f64,
        (all.counters.disk_written - early.counters.disk_written) as f64,
        (all.seconds - early.seconds) * READ_RATE,
    ];
    println!("{policy}, {} steps: {:.2?}", STEPS - LEARNING_STEPS, figures.map(|figure| figure / least));
    figures.map(|figure| figure / least)
}

#[test]
fn a_cyclic_scan_reads_only_the_overflow_and_stops_writing() {
    let [read, written, time] = on_a_third_each(&jobs::scan(), Policy::Predict);
    assert!(read <= 1.35 && time <= 1.02 * read && written == 0.0);
}

#[test]
fn prediction_is_never_much_worse_than_lru() {
    for (index, job) in jobs::all().iter().enumerate() {
        let [[read, _, time], [_, _, lru_time]] =
            [Policy::Predict, Policy::Lru].map(|it| on_a_third_each(job, it));
        assert!(read <= 1.7 && time < 1.05 * lru_time, "job {index}");
    }
}
