//! The optimum, against a search of every way to page a few bytes.

use std::collections::BTreeMap;

use fastrand::Rng;
use vramp_plan::replay::optimal_bytes_in;
use vramp_plan::trace::{Event, Trace, Used};

/// The fewest fetches for launches that name these sets of bytes, one bit each. Bytes may leave at
/// any time, and their first use is free.
fn search(launches: &[u32], budget: u32) -> u64 {
    let (mut costs, mut written) = (BTreeMap::from([(0u32, 0)]), 0);
    for &named in launches {
        let mut next = BTreeMap::new();
        for (resident, cost) in costs {
            let cost = cost + u64::from((named & written & !resident).count_ones());
            let subsets =
                std::iter::successors(Some(resident), |&kept| Some(kept.checked_sub(1)? & resident));
            for after in subsets.map(|kept| kept | named).filter(|after| after.count_ones() <= budget) {
                next.entry(after).and_modify(|least| *least = cost.min(*least)).or_insert(cost);
            }
        }
        (costs, written) = (next, written | named);
    }
    costs.into_values().min().unwrap()
}

#[test]
fn the_optimum_is_the_least_that_any_schedule_fetches() {
    let mut paged = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let sizes: Vec<_> = (0..4).map(|_| rng.u64(1..=3)).collect();
        let mut events: Vec<_> = sizes.iter().map(|&bytes| Event::Allocate { bytes, stream: 0 }).collect();
        let mut launches = Vec::new();
        for _ in 0..14 {
            let (mut uses, mut named) = (Vec::new(), 0u32);
            for buffer in rng.choose_multiple(0..4, 2).into_iter().skip(rng.usize(..2)) {
                let start = rng.u64(..sizes[buffer]);
                let part = rng.bool().then(|| start..rng.u64(start..sizes[buffer]) + 1);
                part.clone()
                    .unwrap_or(0..sizes[buffer])
                    .for_each(|at| named |= 1 << (3 * buffer as u64 + at));
                uses.push(Used { buffer: buffer as u32, part });
            }
            launches.push(named);
            events.push(Event::Launch { operation: 0, stream: 0, uses, nanos: 1 });
        }
        let budget = launches.iter().map(|named| named.count_ones()).max().unwrap() + rng.u32(..2);
        let (trace, least) = (Trace { events, operations: vec![String::new()] }, search(&launches, budget));
        assert_eq!(optimal_bytes_in(&trace, budget.into()), least, "seed {seed}");
        paged += u32::from(least > 0);
    }
    assert!(paged > 200, "only {paged} cases paged");
}
