//! Tasks that fail.

use std::sync::Arc;

use vramp_runtime::Error;
use vramp_runtime::tasks::Access::{Read, ReadWrite, Write};
use vramp_runtime::tasks::{Frame, Home, Place, Task};

use crate::rig::{Lender, Rig, WORDS};

#[test]
fn a_failure_names_its_task_and_stops_only_its_dependants() {
    for (place, bodies_block, panics) in
        [(Place::Any, false, false), (Place::Any, true, true), (Place::Host, false, true)]
    {
        let (rig, owned) = (Rig::with(&[16], 0, bodies_block), Arc::new(()));
        let [spoilt, later, other] = rig.filled(3, || Home::Temporary)[..] else { unreachable!() };
        let body =
            Box::new(move |_: &Frame<'_>| if panics { panic!("no pivot") } else { Err("no pivot".into()) });
        let accesses = [(spoilt, ReadWrite), (other, Read)][..].into();
        rig.tasks.submit(Task { name: "solve".into(), place, accesses, body }).unwrap();
        for accesses in [&[(spoilt, Read), (later, Write)][..], &[(later, Read)]] {
            let owned = owned.clone();
            rig.run(Place::Any, accesses, move |_| unreachable!("{owned:?}"));
        }
        rig.run(Place::Any, &[(other, ReadWrite)], |words| words[0][0] += 40);

        let Err(Error::Task { name, cause, skipped: 2 }) = rig.tasks.wait() else {
            panic!("it did not fail so")
        };
        assert!(name == "solve" && cause.ends_with("no pivot") && Arc::strong_count(&owned) == 1);
        assert!(rig.read(later).unwrap_err().to_string().starts_with("task \"solve\" failed"));
        rig.run(Place::Any, &[(spoilt, Write)], |words| words[0].fill(5));
        assert_eq!([spoilt, other].map(|id| rig.read(id).unwrap()[0]), [5, 42]);
        rig.finish();
    }
}

#[test]
fn a_task_with_no_room_fails_alone() {
    let (rig, lender) = (Rig::new(&[16]), Lender { is_empty: true, ..Lender::default() });
    let homeless = rig.filled(1, || Home::Callbacks(Box::new(lender.clone())))[0];
    rig.run(Place::Host, &[(homeless, Read)], |_| {});
    assert!(rig.tasks.wait().unwrap_err().to_string().contains("its allocator has no 64 KiB"));
    rig.run(
        Place::Any,
        &[(homeless, Read), (rig.data("huge", 5000 * WORDS, Home::Temporary), Write)],
        |_| {},
    );
    assert!(rig.tasks.wait().unwrap_err().to_string().contains("no room for"));
    rig.run(Place::Any, &[(homeless, Read)], |words| assert_eq!(words[0][0], 0));
    rig.finish();
}

#[test]
fn a_fault_on_the_device_keeps_wrong_bytes_from_the_host() {
    let (rig, mut words) = (Rig::new(&[16]), vec![1u64; WORDS]);
    let data = rig.data("data", WORDS, Home::Registered(words.as_mut_ptr() as u64));
    rig.run(Place::Any, &[(data, ReadWrite)], |_| panic!("an illegal address"));
    (0..20).for_each(|_| rig.run(Place::Host, &[(data, Read)], |_| std::process::abort()));
    for error in [rig.tasks.wait().unwrap_err(), rig.tasks.destroy(data).unwrap_err()] {
        assert!(error.to_string().contains("an illegal address"), "{error}");
    }
}

#[test]
fn a_body_cannot_wait_for_its_own_queue() {
    let rig = Arc::new(Rig::new(&[16]));
    for place in [Place::Any, Place::Host] {
        let (inner, data) = (rig.clone(), rig.data("dropped", 1, Home::Temporary));
        let body = move |_: &Frame<'_>| {
            inner.tasks.destroy(data).and(inner.tasks.wait()).map_err(|it| it.to_string())
        };
        rig.tasks
            .submit(Task { name: "nested".into(), place, accesses: [][..].into(), body: Box::new(body) })
            .unwrap();
        assert!(rig.tasks.wait().unwrap_err().to_string().contains("its own queue"));
    }
}

#[test]
fn a_failure_in_a_chain_spoils_only_what_comes_after_it() {
    let rig = Rig::new(&[16]);
    let [a, b] = rig.filled(2, || Home::Temporary)[..] else { unreachable!() };
    let gate = rig.gate();
    rig.run(Place::Any, &[(a, ReadWrite), (b, ReadWrite)], |words| words[0][0] = 7);
    let (accesses, body) =
        ([(a, Read), (b, ReadWrite)][..].into(), Box::new(|_: &Frame<'_>| Err("no".into())));
    rig.tasks.submit(Task { name: "second".into(), place: Place::Any, accesses, body }).unwrap();
    rig.run(Place::Any, &[(a, Write), (b, Write)], |words| words.iter_mut().for_each(|words| words[0] = 9));
    rig.run(Place::Any, &[(a, ReadWrite), (b, Read)], |words| words[0][0] += words[1][0]);
    drop(gate);
    assert_eq!(rig.tasks.wait().unwrap_err().to_string(), "task \"second\" failed: no");
    assert_eq!(rig.read(a).unwrap()[0], 18);
    rig.finish();
}

#[test]
fn closing_reports_a_write_back_that_fails() {
    for (is_lost, expected) in [(false, Some(7)), (true, None)] {
        let (rig, mut words) = (Rig::new(&[16]), vec![1u64; WORDS]);
        let data = rig.data("data", WORDS, Home::Registered(words.as_mut_ptr() as u64));
        rig.run(Place::Any, &[(data, ReadWrite)], |words| words[0][0] = 7);
        rig.tasks.wait().unwrap();
        if is_lost {
            // The runtime refuses to copy from a buffer that has gone.
            let (send, address) = std::sync::mpsc::channel();
            rig.run(Place::Any, &[(data, Read)], move |words| send.send(words[0].as_ptr() as u64).unwrap());
            rig.tasks.wait().unwrap();
            // SAFETY: no work uses it.
            unsafe { rig.runtimes[0].free(address.recv().unwrap(), None) }.unwrap();
        }
        assert_eq!(rig.tasks.close().ok().map(|()| words[0]), expected);
    }
}
