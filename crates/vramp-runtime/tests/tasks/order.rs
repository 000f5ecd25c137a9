//! What waits for what, and what does not.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use vramp_runtime::tasks::Access::{Read, ReadWrite, Write};
use vramp_runtime::tasks::{Home, Place};

use crate::rig::{FOREVER, Rig};

#[test]
fn independent_tasks_run_at_the_same_time() {
    for bodies_block in [false, true] {
        let (rig, all) = (Rig::with(&[16], 0, bodies_block), Arc::new(Barrier::new(5)));
        let source = rig.filled(1, || Home::Temporary)[0];
        for place in [Place::Host, Place::Any, Place::Any, Place::Host, Place::Any] {
            let (all, own) = (all.clone(), rig.data("own", 1, Home::Temporary));
            rig.run(place, &[(source, Read), (own, Write)], move |_| _ = all.wait());
            // A kernel that waits for a later task must not be what a copy to the host waits behind.
            rig.tasks.fetch(source).unwrap();
        }
        rig.finish();
    }
}

#[test]
fn a_token_orders_tasks_that_share_no_data() {
    let (rig, log) = (Rig::new(&[16, 16]), Arc::new(Mutex::new(Vec::new())));
    let token = rig.data("token", 0, Home::Temporary);
    for turn in 0..30 {
        let (place, log) = ([Place::Member(0), Place::Member(1), Place::Host][turn % 3], log.clone());
        rig.run(place, &[(token, ReadWrite)], move |_| {
            std::thread::sleep(Duration::from_micros(300 - 10 * turn as u64));
            log.lock().push(turn);
        });
    }
    rig.finish();
    assert_eq!(*log.lock(), Vec::from_iter(0..30));
}

#[test]
fn a_full_queue_holds_the_program_back() {
    let (rig, submitted, (done, is_done)) = (Rig::new(&[16]), AtomicU64::new(0), mpsc::channel());
    let (counter, gate) = (rig.filled(1, || Home::Temporary)[0], rig.gate());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..10_000 {
                rig.run(Place::Any, &[(counter, ReadWrite)], |words| words[0][0] += 1);
                submitted.fetch_add(1, SeqCst);
            }
            done.send(()).unwrap();
        });
        assert!(is_done.recv_timeout(Duration::from_millis(100)).is_err() && submitted.load(SeqCst) < 4096);
        drop(gate);
        is_done.recv_timeout(FOREVER).unwrap();
    });
    assert_eq!(rig.read(counter).unwrap()[0], 10_000);
    rig.finish();
}

#[test]
fn a_scope_runs_as_often_as_it_is_submitted() {
    let rig = Rig::with(&[16], 0, true);
    let (sum, term) = (rig.filled(1, || Home::Temporary)[0], rig.data("term", 1, Home::Temporary));
    let scope = rig.tasks.create_graph(0).unwrap();
    let add = |task| rig.tasks.add_to_graph(scope, task);
    add(rig.task(Place::Any, &[(term, Write)], |words| words[0][0] = 3)).unwrap();
    add(rig.task(Place::Any, &[(sum, ReadWrite), (term, Read)], |words| words[0][0] += words[1][0])).unwrap();
    assert!(add(rig.task(Place::Host, &[], |_| {})).unwrap_err().to_string().contains("host task"));
    (0..5).for_each(|_| rig.tasks.submit_graph(scope).unwrap());
    assert!(add(rig.task(Place::Any, &[], |_| {})).is_err());
    assert_eq!(rig.read(sum).unwrap()[0], 15);
    rig.tasks.destroy(term).unwrap();
    assert!(rig.tasks.submit_graph(scope).unwrap_err().to_string().contains("is destroyed"));
    rig.tasks.destroy_graph(scope).unwrap();
    rig.finish();
}

#[test]
fn a_chain_is_one_piece_of_work_unless_that_would_cost_overlap() {
    let (rig, both) = (Rig::new(&[16]), Arc::new(Barrier::new(2)));
    let [a, b, c] = rig.filled(3, || Home::Temporary)[..] else { unreachable!() };
    let (gate, before) = (rig.gate(), rig.stats(0).launches);
    for (from, to) in [(a, b), (b, a)].repeat(100) {
        rig.run(Place::Any, &[(from, Read), (to, Write)], |words| words[1][0] = words[0][0] + 1);
    }
    for to in [b, c] {
        let both = both.clone();
        rig.run(Place::Any, &[(a, Read), (to, Write)], move |_| _ = both.wait());
    }
    drop(gate);
    rig.tasks.wait().unwrap();
    assert!(rig.stats(0).launches - before <= 8);
    assert_eq!(rig.read(a).unwrap()[0], 200);
    rig.finish();
}
