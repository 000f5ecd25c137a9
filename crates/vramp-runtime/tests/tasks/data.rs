//! Which copies are made, and when host memory is taken.

use vramp_runtime::tasks::Access::{Read, ReadWrite, Write};
use vramp_runtime::tasks::{Home, Place};

use crate::rig::{Lender, PAGE, Rig, WORDS};

#[test]
fn nothing_is_copied_that_is_current_or_overwritten() {
    let (rig, mut words) = (Rig::new(&[16, 16]), vec![7u64; WORDS]);
    let data = rig.data("data", WORDS, Home::Registered(words.as_mut_ptr() as u64));
    let [first, second] = [Place::Member(0), Place::Member(1)];
    let copies_after = |steps: &[_]| {
        steps.iter().for_each(|&(place, access)| rig.run(place, &[(data, access)], |_| {}));
        rig.tasks.wait().unwrap();
        let stats = rig.tasks.stats();
        [stats.bytes_to_device, stats.bytes_between_devices, stats.bytes_to_host].map(|bytes| bytes / PAGE)
    };
    assert_eq!(
        copies_after(&[(Place::Host, Read), (first, Read), (first, Read), (Place::Host, Read)]),
        [1, 0, 0]
    );
    assert_eq!(copies_after(&[(first, ReadWrite), (second, Read), (first, Read), (second, Read)]), [1, 1, 0]);
    assert_eq!(copies_after(&[(Place::Host, Write), (second, Write), (first, Write)]), [1, 1, 0]);
    assert_eq!(copies_after(&[(Place::Host, Read), (Place::Host, Read)]), [1, 1, 1]);
    rig.run(second, &[(data, Write)], |words| words[0].fill(9));
    rig.finish();
    assert_eq!(words, [9; WORDS]);
}

#[test]
fn temporaries_that_fit_take_no_host_memory() {
    let (rig, lender) = (Rig::new(&[16]), Lender::default());
    for _ in 0..40 {
        let data =
            [rig.filled(6, || Home::Temporary), rig.filled(6, || Home::Callbacks(Box::new(lender.clone())))];
        data.concat().into_iter().for_each(|id| rig.tasks.destroy(id).unwrap());
    }
    rig.tasks.wait().unwrap();
    assert_eq!((rig.tasks.stats().peak_host_bytes, rig.stats(0).peak_host_bytes), (0, 0));
    rig.finish();
}

#[test]
fn host_memory_lasts_until_the_device_has_the_only_current_copy() {
    let (rig, lender) = (Rig::new(&[16]), Lender::default());
    let data = rig.filled(1, || Home::Callbacks(Box::new(lender.clone())))[0];
    let taken =
        || rig.tasks.wait().map(|()| (lender.out.lock().len(), rig.tasks.stats().host_bytes)).unwrap();
    assert_eq!(taken(), (0, 0));
    rig.tasks.push(data).unwrap();
    rig.run(Place::Any, &[(data, Read)], |_| {});
    assert_eq!(taken(), (1, PAGE));
    rig.run(Place::Any, &[(data, ReadWrite)], |_| {});
    assert_eq!(taken(), (0, 0));
    rig.run(Place::Host, &[(data, Read)], |_| {});
    assert_eq!(taken(), (1, PAGE));
    rig.finish();
    assert!(lender.out.lock().is_empty());
}

#[test]
fn reading_what_was_never_written_names_it() {
    let rig = Rig::new(&[16]);
    let data = rig.data("pressure", 1, Home::Temporary);
    let task = rig.task(Place::Any, &[(data, Write), (data, Read)], |_| {});
    for error in [rig.tasks.submit(task).unwrap_err(), rig.tasks.push(data).unwrap_err()] {
        assert!(error.to_string().contains("\"pressure\", which was never written"), "{error}");
    }
    rig.finish();
}

#[test]
fn memory_is_registered_only_once() {
    let (rig, mut words) = (Rig::new(&[16]), [0u64; 8]);
    let start = words.as_mut_ptr() as u64;
    // SAFETY: the words outlive the tasks.
    let register = |name, first: u64, count: u64| unsafe {
        rig.tasks.create(name, 8 * count, Home::Registered(start + 8 * first))
    };
    let middle = register("middle", 2, 3).unwrap();
    assert!(register("left", 0, 2).is_ok() && register("right", 5, 3).is_ok());
    assert!(register("again", 4, 1).unwrap_err().to_string().contains("overlaps that of data \"middle\""));
    rig.tasks.destroy(middle).unwrap();
    assert!(register("again", 4, 1).is_ok());
    rig.finish();
}
