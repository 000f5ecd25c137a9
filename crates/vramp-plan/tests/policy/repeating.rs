//! A job that repeats is learnt in two steps, and moves little more than it must.

use vramp_plan::policy::Policy;
use vramp_plan::replay::optimal_bytes_in;

use crate::jobs::{self, STEPS};
use crate::program::{MIB, Program, run};

const LEARNING_STEPS: usize = 2;

/// Checks the steps after the first two, in budgets that are these percentages of the peak.
#[track_caller]
fn assert_learnt(job: &Program, percents: &[u64], most_over_optimum: f64) {
    let (whole, start) = (&job.trace, &job.trace.start(job.step_ends[LEARNING_STEPS - 1]).unwrap());
    for percent in percents {
        let budget = whole.peak_live_bytes() * percent / 100;
        let [(fetched, seconds), (lru_fetched, lru_seconds)] = [Policy::Predict, Policy::Lru].map(|policy| {
            let [whole, start] = [whole, start].map(|trace| run(trace, budget, policy));
            (whole.counters.bytes_in - start.counters.bytes_in, whole.seconds - start.seconds)
        });
        let least = (optimal_bytes_in(whole, budget) - optimal_bytes_in(start, budget)) as f64;
        let (ratio, lru_ratio) = (fetched as f64 / least, lru_fetched as f64 / least);
        println!(
            "{percent}%: {ratio:.2} x optimum in {seconds:.3} s; LRU {lru_ratio:.2} x in {lru_seconds:.3} s"
        );
        assert!(ratio <= most_over_optimum, "{percent}%: it fetches {ratio} times the optimum");
        assert!(seconds < lru_seconds, "{percent}%: it takes {seconds} s, and LRU {lru_seconds} s");
    }
}

#[test]
fn a_cyclic_scan_is_learnt() {
    assert_learnt(&jobs::scan(), &[50, 75], 1.35);
}

#[test]
fn training_is_learnt() {
    assert_learnt(&jobs::training(), &[50, 75], 1.35);
}

#[test]
fn training_is_learnt_though_shapes_and_kernels_change() {
    assert_learnt(&jobs::changing_shapes(), &[35, 50], 1.35);
}

#[test]
fn phases_of_training_and_evaluation_are_learnt() {
    assert_learnt(&jobs::phases(), &[50, 75], 1.35);
}

#[test]
fn gradient_accumulation_is_learnt() {
    assert_learnt(&jobs::accumulation(), &[35, 50], 1.35);
}

#[test]
fn training_is_learnt_though_every_buffer_is_new_each_step() {
    assert_learnt(&jobs::functional(), &[50, 75], 1.35);
}

#[test]
fn a_short_stencil_loop_is_learnt() {
    assert_learnt(&jobs::stencil(), &[50, 75], 1.45);
}

#[test]
fn pages_that_do_not_change_are_written_once() {
    let job = jobs::scan();
    let peak = job.trace.peak_live_bytes();
    for policy in [Policy::Predict, Policy::Lru] {
        let counters = run(&job.trace, peak / 2, policy).counters;
        assert!(counters.bytes_in >= peak / 2 * (STEPS as u64 - 1), "{policy}: {counters:?}");
        // The small results share a page, which changes all the time.
        assert!((peak / 2..=peak + MIB).contains(&counters.bytes_out), "{policy}: {counters:?}");
    }
}

#[test]
fn a_job_that_fits_never_pages() {
    for (index, job) in jobs::all().iter().enumerate() {
        let budget = job.trace.peak_live_bytes() * 21 / 20;
        assert_eq!(optimal_bytes_in(&job.trace, budget), 0, "job {index}");
        for policy in [Policy::Predict, Policy::Lru] {
            let counters = run(&job.trace, budget, policy).counters;
            assert_eq!((counters.bytes_in, counters.bytes_out, counters.host.peak), (0, 0, 0), "job {index}");
        }
    }
}
