//! The search on published problems, which are kept outside the repository.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::Path;

use vramp_plan::offsets::{Lifetime, Problem, Search, check, csv, lower_bound};

/// A bound on the work, which is the same on every machine.
const MOST_POLLS: u32 = 100_000;

fn mirrored_and_shuffled(problem: &Problem) -> Problem {
    let mut rows: Vec<_> = problem.ids().iter().zip(problem.lifetimes()).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut rows);
    let mut copy = Problem::default();
    for (id, one) in rows {
        copy.add(id.clone(), Lifetime { lower: -one.upper, upper: -one.lower, ..*one }).unwrap();
    }
    copy
}

#[test]
fn published_problems_fit_their_capacity_or_come_within_a_hundredth_of_their_bound() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/lifetimes");
    let Ok(expected) = fs::read_to_string(folder.join("expected.csv")) else {
        return eprintln!("skipped: ../shared/data/lifetimes is absent");
    };
    assert!(expected.lines().count() > 1);
    for row in expected.lines().skip(1) {
        let [name, _, bound, _] = row.split(',').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let problem = csv::read(File::open(folder.join(name)).unwrap()).unwrap().problem;
        let bound: u64 = bound.parse().unwrap();
        assert_eq!(lower_bound(problem.lifetimes()), bound, "{name}");
        let capacity = if name.starts_with("minimalloc") { 1_048_576 } else { bound + bound / 100 };
        for problem in [mirrored_and_shuffled(&problem), problem] {
            let (search, polls) = (Search::new(problem.lifetimes(), Some(capacity)), Cell::new(0));
            search.work(0, &|| polls.replace(polls.get() + 1) >= MOST_POLLS);
            let outcome = search.outcome();
            assert_eq!(outcome.lower_bound, bound, "{name}");
            assert_eq!(check(&problem, &outcome.offsets, capacity), Ok(outcome.peak), "{name}");
        }
    }
}
