//! Where nothing repeats, prediction does no harm.

use fastrand::Rng;
use vramp_plan::policy::Policy;

use crate::program::{MIB, Program, run};

const BUFFERS: usize = 128;

/// Launches on buffers that are drawn with weights of 1 over their rank to the power `skew`.
fn assert_no_worse_than_lru(skew: f64) {
    for (seed, (operations, uses, percent)) in (0..).zip([(1, 1, 50), (1, 3, 75), (8, 1, 25), (8, 2, 50)]) {
        let (mut rng, mut program) = (Rng::with_seed(seed), Program::default());
        let buffers = program.filled(BUFFERS, 16 * MIB);
        let weights = (1..=BUFFERS).map(|rank| (rank as f64).powf(-skew));
        let bounds: Vec<_> =
            weights.scan(0.0, |sum, weight| Some(std::mem::replace(sum, *sum + weight) + weight)).collect();
        for _ in 0..3000 {
            let mut draw = || {
                let drawn = rng.f64() * bounds[BUFFERS - 1];
                buffers[bounds.partition_point(|&bound| bound < drawn)]
            };
            let mut named: Vec<_> = (0..uses).map(|_| draw()).collect();
            named.sort_unstable();
            named.dedup();
            program.launch(&rng.u32(..operations).to_string(), &named);
        }
        let budget = program.trace.peak_live_bytes() * percent / 100;
        let [predict, lru] = [Policy::Predict, Policy::Lru]
            .map(|policy| run(&program.trace, budget, policy).counters.bytes_in);
        println!("seed {seed}: {:.3} times LRU's fetches", predict as f64 / lru as f64);
        assert!(lru > budget && predict * 100 <= lru * 102, "seed {seed}: {predict} bytes, and LRU {lru}");
    }
}

#[test]
fn uniform_access_fetches_no_more_than_under_lru() {
    assert_no_worse_than_lru(0.0);
}

#[test]
fn zipf_access_fetches_no_more_than_under_lru() {
    assert_no_worse_than_lru(1.0);
}
