//! A job that repeats is paged ahead of need, and keeps even the changes that a weak hash would miss.

use vramp_plan::policy::Policy;

use crate::rig::{PAGE, Rig, config};

const ARRAYS: usize = 48;
const ROUNDS: usize = 12;

/// Runs the job, in which every launch checks its array, and gives the bytes fetched.
fn fetched(policy: Policy, seed: u64) -> u64 {
    let mut config = config(32, 128);
    config.policy = policy;
    let (rig, mut rng) = (Rig::new(config), fastrand::Rng::with_seed(seed));
    let mut arrays = rig.filled(ARRAYS, PAGE - 16);
    for _ in 0..ROUNDS {
        for array in arrays.chunks_mut(1) {
            let (kind, [first, second]) = (rng.u8(..4), [(); 2].map(|()| rng.usize(..PAGE as usize / 8 - 2)));
            let edit = move |words: &mut [u64]| match kind {
                0 => words.swap(first, second),
                1 => [first, second].into_iter().for_each(|at| words[at] ^= 1 << 63),
                _ => {}
            };
            rig.launch(0, array, edit).unwrap();
        }
        rig.synchronize().unwrap();
    }
    rig.check(&mut arrays);
    let bytes_in = rig.runtime.stats().bytes_in;
    rig.finish();
    bytes_in
}

#[test]
fn swapped_words_and_flipped_signs_survive_paging_ahead() {
    for seed in 0..3 {
        let [predict, lru] = [Policy::Predict, Policy::Lru].map(|policy| fetched(policy, seed));
        println!("seed {seed}: {predict} bytes fetched, and {lru} under LRU");
        assert!(0 < predict && predict < lru, "seed {seed}: the loop was not learnt");
    }
}
