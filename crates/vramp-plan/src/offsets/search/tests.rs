//! Checks the search's plans, and compares them with those of brute force.

use std::cell::Cell;

use super::*;
use crate::offsets::lower_bound;

/// Searches on one thread, which is late after so many `polls`, and checks the plan.
fn solve(buffers: &[Lifetime], capacity: Option<u64>, polls: u32) -> Outcome {
    let (search, asked) = (Search::new(buffers, capacity), Cell::new(0));
    search.work(0, &|| asked.replace(asked.get() + 1) >= polls);
    let outcome = search.outcome();
    assert_eq!(outcome.lower_bound, lower_bound(buffers), "{buffers:?}");
    let placed: Vec<_> =
        buffers.iter().zip(&outcome.offsets).filter(|(one, _)| one.lower < one.upper).collect();
    for (at, &(a, &start)) in placed.iter().enumerate() {
        assert!(start % a.alignment == 0 && start + a.size <= outcome.peak, "{buffers:?}: {outcome:?}");
        assert!(
            placed[..at].iter().all(|&(b, &other)| !collide(a, start, b, other)),
            "{buffers:?}: {outcome:?}"
        );
    }
    outcome
}

fn collide(a: &Lifetime, a_start: u64, b: &Lifetime, b_start: u64) -> bool {
    a.lower.max(b.lower) < a.upper.min(b.upper)
        && a_start.max(b_start) < (a_start + a.size).min(b_start + b.size)
}

/// Tries every offset of every buffer.
fn fits(buffers: &[Lifetime], offsets: &mut Vec<u64>, capacity: u64) -> bool {
    let Some(next) = buffers.get(offsets.len()) else { return true };
    (0..(capacity + 1).saturating_sub(next.size)).step_by(next.alignment as usize).any(|start| {
        let is_free = buffers.iter().zip(&*offsets).all(|(other, &at)| !collide(next, start, other, at));
        offsets.push(start);
        let is_plan = is_free && fits(buffers, offsets, capacity);
        offsets.pop();
        is_plan
    })
}

/// Fills `height` at every moment: whenever some buffers end, others of the same total size begin. Unless
/// the freed room happens to be in one piece, that may have no plan of that height.
fn crowded(rng: &mut fastrand::Rng, moments: i64, height: u64) -> Vec<Lifetime> {
    let mut buffers: Vec<Lifetime> = Vec::new();
    for now in 0..moments {
        let mut free = height;
        for live in buffers.iter_mut().filter(|one| one.upper == now) {
            if rng.bool() {
                live.upper += 1;
                free -= live.size;
            }
        }
        while free > 0 {
            let size = if free < 4 { free } else { rng.u64(2..=free - 2) };
            buffers.push(Lifetime { lower: now, upper: now + 1, size, alignment: 1 });
            free -= size;
        }
    }
    buffers
}

#[test]
fn with_alignment_it_agrees_with_trying_everything() {
    let mut above_bound = [0; 2];
    for seed in 0..600 {
        let (rng, kind) = (&mut fastrand::Rng::with_seed(seed), seed as usize % 2);
        let mut buffers = crowded(rng, 4, 6);
        let shared = rng.u64(2..5);
        buffers.iter_mut().for_each(|one| one.alignment = [shared, rng.u64(1..4)][kind]);
        let best = (0..).find(|&capacity| fits(&buffers, &mut Vec::new(), capacity)).unwrap();
        above_bound[kind] += u32::from(best > lower_bound(&buffers));

        assert_eq!(solve(&buffers, Some(best), 10_000).peak, best, "seed {seed}");
        assert_eq!(solve(&buffers, Some(best - 1), 10_000).least, best, "seed {seed}");
        let free = solve(&buffers, None, 10_000);
        assert!(free.least <= best && best == free.peak, "seed {seed}");
    }
    assert!(above_bound.iter().all(|&count| count > 0), "{above_bound:?}");
}

#[test]
fn without_alignment_it_misses_the_lower_bound_only_where_every_plan_does() {
    let mut above_bound = 0;
    for seed in 0..1500 {
        let buffers = crowded(&mut fastrand::Rng::with_seed(seed), 12, 12);
        let outcome = solve(&buffers, None, 10_000);
        assert_eq!(outcome.least, outcome.peak, "seed {seed}");
        if outcome.peak > 12 {
            assert!(!fits(&buffers, &mut Vec::new(), outcome.peak - 1), "seed {seed}");
            above_bound += 1;
        }
    }
    assert!(above_bound > 0);
}

/// Drops buffers into the lowest level stretch of a box until it is full, so that a plan without waste exists.
fn jigsaw(rng: &mut fastrand::Rng, moments: usize, height: u64) -> Vec<Lifetime> {
    let (mut floors, mut buffers) = (vec![0; moments], Vec::new());
    loop {
        let (start, &floor) = floors.iter().enumerate().min_by_key(|&(_, floor)| floor).unwrap();
        if floor == height {
            return buffers;
        }
        let end = start + rng.usize(1..=floors[start..].iter().take_while(|&&next| next == floor).count());
        let beside = floors.get(start.wrapping_sub(1)).filter(|_| rng.bool());
        let top = beside.copied().unwrap_or(height.min(floor + rng.u64(1..height / 4)));
        floors[start..end].fill(top);
        buffers.push(Lifetime { lower: start as i64, upper: end as i64, size: top - floor, alignment: 1 });
    }
}

#[test]
fn it_packs_jigsaws_that_the_first_plan_does_not() {
    let mut hard = 0;
    for seed in 0..20 {
        let buffers = jigsaw(&mut fastrand::Rng::with_seed(seed), 24, 100);
        hard += u32::from(solve(&buffers, None, 0).peak > 100);
        assert_eq!(solve(&buffers, None, 100_000).peak, 100, "seed {seed}");
    }
    assert!(hard >= 10, "{hard}");
}

#[test]
fn problems_in_a_row_over_a_lasting_buffer_are_solved_one_by_one() {
    let mut buffers = vec![Lifetime { lower: 0, upper: 24 * 100, size: 7, alignment: 1 }];
    for at in 0..100 {
        let later =
            |one: Lifetime| Lifetime { lower: one.lower + 24 * at, upper: one.upper + 24 * at, ..one };
        buffers.extend(jigsaw(&mut fastrand::Rng::with_seed(at as u64 % 4), 24, 100).into_iter().map(later));
    }
    assert_eq!(solve(&buffers, None, 1_000_000).peak, 107);
}

#[test]
fn running_out_of_time_proves_nothing() {
    let jigsaws = (0..).map(|seed| jigsaw(&mut fastrand::Rng::with_seed(seed), 24, 100));
    let late = jigsaws.map(|buffers| solve(&buffers, Some(100), 0)).find(|late| late.peak > 100).unwrap();
    assert_eq!(late.least, 100);
}

#[test]
fn buffers_without_size_or_time_take_no_room() {
    let buffer = |lower, upper, size| Lifetime { lower, upper, size, alignment: 1 };
    assert_eq!(solve(&[], None, 9), Outcome { offsets: Vec::new(), peak: 0, least: 0, lower_bound: 0 });
    let outcome = solve(&[buffer(0, 4, 0), buffer(2, 2, 9), buffer(i64::MIN, i64::MAX, 1 << 61)], None, 9);
    assert_eq!(outcome, Outcome { offsets: vec![0; 3], peak: 1 << 61, least: 1 << 61, lower_bound: 1 << 61 });
}

#[test]
fn the_block_holds_a_buffer_that_is_never_live() {
    let buffer = |lower, upper, size| Lifetime { lower, upper, size, alignment: 1 };
    for capacity in [None, Some(8), Some(9)] {
        let outcome = solve(&[buffer(0, 4, 5), buffer(2, 2, 9)], capacity, 9);
        assert_eq!(outcome, Outcome { offsets: vec![0; 2], peak: 9, least: 9, lower_bound: 5 });
    }
}
