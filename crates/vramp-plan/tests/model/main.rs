//! Seeded model tests of the pager: a random program on a simulated device, under random schedules
//! and injected failures.
//!
//! `VRAMP_TEST_SEEDS=20000` runs more seeds, and `VRAMP_TEST_SEEDS=17..18` repeats one.

mod audit;
mod buffers;
mod calls;
mod cases;
mod ending;
mod foresight;
mod memory;
mod pressure;
mod program;
mod routine;
mod streams;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use vramp_plan::policy::Policy;
use world::{Setup, World};

const DEFAULT_SEEDS: u64 = 1000;
const TURNS: u32 = 8000;
const MOST_FAILURES: usize = 100;

/// What a run of many seeds must have met, or it proves little.
const MUST_HAPPEN: &[&str] = &[
    "a named read",
    "a missed read",
    "a missed write",
    "a fault",
    "a failed create",
    "a failed destroy",
    "a failed map",
    "a failed unmap",
    "a failed check",
    "a failed save",
    "a failed load",
    "a failed write",
    "a failed read",
    "a failed fill",
    "a check",
    "a write",
    "a fill",
    "an unlock",
    "a map from host",
    "a refusal",
    "a cancel",
    "a pin",
    "a renewal",
    "a limit of nothing",
    "an eviction for a lower limit",
    "a freed false hit",
    "a grant past stalled work",
    "a homecoming",
    "a job that always fitted",
    "a return from standby",
];

/// What must happen under prediction, and never under LRU.
const FORESIGHT: &[&str] = &["a prefetch", "a read ahead", "a write-ahead", "a write during write-ahead"];

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("VRAMP_TEST_SEEDS") else { return 0..DEFAULT_SEEDS };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("VRAMP_TEST_SEEDS is a count or a range, like 17..18");
    number(first)..number(end)
}

#[test]
fn the_invariants_hold_under_random_schedules_and_failures() {
    let (mut seen, mut failed) = (BTreeMap::<(bool, &str), u64>::new(), Vec::new());
    for seed in seeds() {
        let mut rng = fastrand::Rng::with_seed(seed);
        let setup = Setup::random(&mut rng);
        let run = std::panic::catch_unwind(|| {
            let mut world = World::new(setup, rng);
            (0..TURNS).for_each(|_| world.take_turn());
            world.wind_down();
            world.seen
        });
        match run {
            Ok(met) => {
                let predicts = setup.policy == Policy::Predict;
                met.into_iter().for_each(|(what, times)| *seen.entry((predicts, what)).or_default() += times);
            }
            Err(_) => {
                eprintln!("repeat with VRAMP_TEST_SEEDS={seed}..{}: {setup:?}", seed + 1);
                failed.push(seed);
            }
        }
        assert!(failed.len() < MOST_FAILURES, "seeds {failed:?} failed, and the rest did not run");
    }
    assert!(failed.is_empty(), "seeds {failed:?} failed");
    if seeds().count() as u64 >= DEFAULT_SEEDS {
        for what in MUST_HAPPEN {
            let is_met = [false, true].iter().all(|&predicts| seen.contains_key(&(predicts, what)));
            assert!(is_met, "a policy never met {what}: {seen:?}");
        }
        for what in FORESIGHT {
            assert!(seen.contains_key(&(true, what)), "no seed met {what}: {seen:?}");
            assert!(!seen.contains_key(&(false, what)), "LRU met {what}: {seen:?}");
        }
    }
    println!("{seen:?}");
}
