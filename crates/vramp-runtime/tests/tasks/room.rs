//! Data that outgrows a budget.

use vramp_runtime::tasks::Access::{Read, ReadWrite, Write};
use vramp_runtime::tasks::{DataId, Home, Place};

use crate::rig::{Lender, PAGE, Rig, WORDS};

const ROUNDS: u64 = 10;

/// Reads all of `data` in turn, again and again. That is the worst case for eviction without foresight.
fn scan(rig: &Rig, data: &[DataId]) {
    let gate = rig.gate();
    for (index, &id) in (0..ROUNDS).flat_map(|_| (0..).zip(data)) {
        rig.run(Place::Member(0), &[(id, Read)], move |words| {
            assert!(words[0].iter().all(|&word| word == index))
        });
    }
    drop(gate);
    rig.tasks.wait().unwrap();
}

#[test]
fn data_with_a_home_goes_there_without_the_pager() {
    let (rig, lender) = (Rig::new(&[50]), Lender::default());
    let data = rig.filled(64, || Home::Callbacks(Box::new(lender.clone())));
    scan(&rig, &data);
    let (tasks, pager) = (rig.tasks.stats(), rig.stats(0));
    assert!(tasks.bytes_to_device <= ROUNDS * 30 * PAGE && tasks.bytes_to_host <= 64 * PAGE, "{tasks:?}");
    assert!(pager.peak_host_bytes == 0 && pager.page_maps <= 50, "{pager:?}");
    rig.finish();
}

#[test]
fn the_pager_moves_other_data_by_the_queue() {
    let (rig, lender) = (Rig::new(&[50]), Lender { is_empty: true, ..Lender::default() });
    let data =
        [rig.filled(64, || Home::Temporary), rig.filled(1, || Home::Callbacks(Box::new(lender.clone())))];
    rig.tasks.wait().unwrap();
    scan(&rig, &data[0]);
    let fetched = rig.stats(0).bytes_in;
    assert!(rig.tasks.stats().peak_host_bytes == 0 && fetched <= ROUNDS * 32 * PAGE, "{}", fetched / PAGE);
    rig.run(Place::Any, &[(data[1][0], Read)], |words| assert_eq!(words[0][0], 0));
    rig.tasks.wait().unwrap();

    let (gate, fetched) = (rig.gate(), rig.stats(0).bytes_in);
    data[0].iter().for_each(|&id| rig.run(Place::Any, &[(id, Write)], |words| words[0].fill(1)));
    drop(gate);
    rig.tasks.wait().unwrap();
    // Only what was on its way by then.
    assert!(rig.stats(0).bytes_in - fetched <= 8 * PAGE);
    rig.finish();
}

#[test]
fn a_peer_with_room_takes_what_is_evicted() {
    let rig = Rig::new(&[16, 64]);
    let data = rig.filled(40, || Home::Temporary);
    scan(&rig, &data);
    let stats = rig.tasks.stats();
    assert!(stats.bytes_between_devices >= ROUNDS * 26 * PAGE, "{stats:?}");
    assert_eq!([stats.peak_host_bytes, rig.stats(0).peak_host_bytes, rig.stats(1).peak_host_bytes], [0; 3]);
    rig.finish();
}

#[test]
fn bodies_that_block_take_turns_when_their_data_does_not_fit_together() {
    let (rig, mut homes) = (Rig::with(&[16], 0, true), vec![vec![1u64; 10 * WORDS]; 4]);
    for home in &mut homes {
        let data = rig.data("data", home.len(), Home::Registered(home.as_mut_ptr() as u64));
        rig.run(Place::Any, &[(data, ReadWrite)], |words| words[0].fill(2));
    }
    rig.tasks.wait().unwrap();
    assert_eq!(rig.stats(0).peak_live_bytes, 10 * PAGE);
    rig.finish();
    assert!(homes.concat().iter().all(|&word| word == 2));
}

#[test]
fn data_leaves_a_budget_that_has_become_too_small_for_it() {
    let (rig, mut words) = (Rig::new(&[64]), vec![1u64; 40 * WORDS]);
    let data = rig.data("data", words.len(), Home::Registered(words.as_mut_ptr() as u64));
    rig.run(Place::Any, &[(data, ReadWrite)], |words| words[0].fill(2));
    rig.tasks.wait().unwrap();
    rig.runtimes[0].set_budget(16 * PAGE).unwrap();
    rig.tasks.destroy(data).unwrap();
    assert!(rig.stats(0).launches_from_host == 0 && words.iter().all(|&word| word == 2));
}
