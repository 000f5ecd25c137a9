//! Runs the ranks' plans on values that remember how they were summed.

use std::collections::{BTreeMap, VecDeque};

use super::*;

/// Which element it is, the ranks that it sums, and a hash of the order in which it was worked out.
type Value = (u64, u32, u64);
const JUNK: Value = (u64::MAX, 0, 0);

/// Runs every rank's plan, and gives their outputs.
fn run(ranks: usize, count: u64, is_in_place: bool, plan: impl Fn(Plan) -> Plan) -> Vec<Vec<Value>> {
    let plans: Vec<_> = (0..ranks).map(|rank| plan(Plan::new(rank, ranks))).collect();
    let input = |rank: usize| (0..count).map(|index| (index, 1 << rank, rank as u64)).collect();
    let memory = |(rank, plan): (usize, &Plan)| {
        [input(rank), vec![JUNK; count as usize], vec![JUNK; plan.scratch as usize]]
    };
    let mut memories: Vec<[Vec<Value>; 3]> = plans.iter().enumerate().map(memory).collect();
    let index = |buffer: Buffer| if is_in_place && buffer == Buffer::Output { 0 } else { buffer as usize };
    let mut steps: Vec<VecDeque<_>> = plans.iter().map(|plan| plan.steps.iter().copied().collect()).collect();
    let mut mail = BTreeMap::<(usize, usize), VecDeque<Vec<Value>>>::new();
    for rank in (0..200).flat_map(|_| 0..ranks) {
        let memory = &mut memories[rank];
        let read =
            |(buffer, at): Spot, count: u64| memory[index(buffer)][at as usize..][..count as usize].to_vec();
        let (to, values) = match steps[rank].pop_front() {
            None => continue,
            Some(Step::Copy { to, from, count }) => (to, read(from, count)),
            Some(Step::Exchange(out, into)) => {
                out.iter().for_each(|out| {
                    mail.entry((rank, out.peer)).or_default().push_back(read(out.from, out.count))
                });
                let Some(Incoming { peer, to, count, with }) = into else { continue };
                let Some(mut values) = mail.entry((peer, rank)).or_default().pop_front() else {
                    steps[rank].push_front(Step::Exchange(None, into));
                    continue;
                };
                assert!(values.len() as u64 == count && plans[peer].peers().contains(&rank));
                for (theirs, own) in
                    values.iter_mut().zip(with.map(|with| read(with, count)).unwrap_or_default())
                {
                    assert!(theirs.0 == own.0 && theirs.1 & own.1 == 0, "{theirs:?} and {own:?}");
                    let [first, second] = if peer < rank { [theirs.2, own.2] } else { [own.2, theirs.2] };
                    *theirs = (
                        own.0,
                        theirs.1 | own.1,
                        (first.wrapping_mul(0x9e37_79b9) + 1).rotate_left(17) ^ second,
                    );
                }
                (to, values)
            }
        };
        memory[index(to.0)][to.1 as usize..][..values.len()].copy_from_slice(&values);
    }
    assert!(steps.iter().all(VecDeque::is_empty) && mail.values().all(VecDeque::is_empty));
    memories.into_iter().map(|mut memory| std::mem::take(&mut memory[index(Buffer::Output)])).collect()
}

#[track_caller]
fn assert_sums(output: &[Value], elements: Range<u64>, ranks: usize) {
    assert!(
        elements.zip(output).all(|(index, value)| (value.0, value.1) == (index, (1 << ranks) - 1)),
        "{output:?}"
    );
}

fn cases() -> impl Iterator<Item = (usize, u64, bool)> {
    (1..=13).flat_map(|ranks| [0, 1, 29].map(|count| [(ranks, count, false), (ranks, count, true)])).flatten()
}

#[test]
fn an_allreduce_gives_all_ranks_the_same_bits() {
    for (ranks, count, is_in_place) in cases() {
        for algorithm in [Algorithm::Doubling, Algorithm::Halving, Algorithm::Ring] {
            let outputs = run(ranks, count, is_in_place, |plan| plan.allreduce(count, algorithm));
            assert_sums(&outputs[0], 0..count, ranks);
            assert!(outputs.iter().all(|output| *output == outputs[0]), "{algorithm:?} on {ranks}");
        }
    }
}

#[test]
fn a_reduce_reaches_any_root() {
    for (ranks, count, is_in_place) in cases() {
        for root in 0..ranks {
            assert_sums(
                &run(ranks, count, is_in_place, |plan| plan.reduce(count, root, 8))[root],
                0..count,
                ranks,
            );
        }
    }
}

#[test]
fn a_reduce_scatter_serves_blocks_of_any_size() {
    let mut rng = fastrand::Rng::with_seed(0);
    for (ranks, count, is_in_place) in cases().flat_map(|case| [case; 5]) {
        let mut starts: Vec<_> = (1..ranks).map(|_| rng.u64(..=count)).chain([0, count]).collect();
        starts.sort_unstable();
        let outputs = run(ranks, count, is_in_place, |plan| plan.reduce_scatter(&starts, is_in_place, 4));
        outputs
            .iter()
            .zip(starts.windows(2))
            .for_each(|(output, block)| assert_sums(output, block[0]..block[1], ranks));
    }
}

#[test]
fn a_scan_sums_the_ranks_below() {
    for (ranks, count, is_in_place) in cases() {
        for is_inclusive in [false, true] {
            let outputs = run(ranks, count, is_in_place, |plan| plan.scan(count, is_inclusive, 8));
            for (rank, output) in outputs.iter().enumerate().skip(usize::from(!is_inclusive)) {
                assert_sums(output, 0..count, rank + usize::from(is_inclusive));
            }
        }
    }
}

#[test]
fn the_algorithm_goes_by_size_and_ranks() {
    let cases = [(4 << 20, 5), (1 << 30, 2), (5 << 20, 4), (5 << 20, 100), (5 << 20, 5)];
    use Algorithm::{Doubling, Halving, Ring};
    assert_eq!(
        cases.map(|(bytes, ranks)| Algorithm::choose(bytes, ranks)),
        [Doubling, Doubling, Halving, Halving, Ring]
    );
}
