//! Allocating and freeing: mistakes, alignment, running out, and the cost of the hot path.

use vramp_runtime::{Error, Layout};

use crate::rig::{PAGE, Rig, config, device};
use crate::spy::CALLS;

#[test]
fn double_interior_and_foreign_frees_are_errors_that_harm_nothing() {
    let (rig, other) = (Rig::new(config(8, 0)), Rig::new(config(8, 0)));
    let mut kept = rig.filled(2, PAGE);
    let (freed, foreign) = (rig.allocate(0, PAGE).unwrap(), other.allocate(0, PAGE).unwrap());
    rig.free(0, freed).unwrap();
    let heap = rig.runtime.heap();
    for address in [freed, foreign, kept[0].start + 512, kept[0].start + PAGE, 0, heap.end, u64::MAX] {
        assert_eq!(rig.free(0, address), Err(Error::NotABuffer { address }));
    }
    assert_eq!(rig.runtime.stats().live_bytes, 2 * PAGE);
    rig.check(&mut kept);
    rig.finish();
}

#[test]
fn addresses_are_aligned_as_asked() {
    let rig = Rig::new(config(64, 0));
    for align in (0..=21).map(|bits| 1 << bits) {
        let start = rig.allocate(0, Layout { bytes: 100, align, account: 0 }).unwrap();
        assert_eq!(start % align.max(512), 0, "aligned to {align}");
    }
    for (bytes, align) in [(0, 1), (8, 0), (8, 3), (8, 1 << 31)] {
        let layout = Layout { bytes, align, account: 0 };
        assert_eq!(rig.allocate(0, layout), Err(Error::BadAllocation { bytes, align }));
    }
    rig.finish();
}

#[test]
fn a_program_that_ran_out_of_memory_can_free_some_and_go_on() {
    for host in [0, 1, 2, 9] {
        let rig = Rig::new(config(8, host));
        // One host frame stays spare.
        let mut arrays = rig.filled(8 + host.saturating_sub(1) as usize, PAGE - 8);
        assert_eq!(rig.runtime.room(), 0);
        for bytes in [PAGE, 1, u64::MAX] {
            assert!(matches!(rig.allocate(0, bytes), Err(Error::OutOfMemory { .. })), "{bytes} bytes");
        }
        rig.check(&mut arrays);
        arrays.drain(..3).for_each(|array| rig.free(0, array.start).unwrap());
        arrays.extend(rig.filled(1, 3 * PAGE));
        rig.check(&mut arrays);
        rig.finish();
    }
}

#[test]
fn a_card_with_less_than_the_budget_pages_sooner() {
    let rig = Rig::on(device(5), config(16, 32)).unwrap();
    let mut arrays = rig.filled(6, 2 * PAGE - 8);
    rig.check(&mut arrays);
    assert_eq!(rig.runtime.stats().peak_held_bytes, 5 * PAGE);
    rig.finish();
}

#[test]
fn allocating_and_freeing_make_no_device_call_once_warm() {
    let rig = Rig::new(config(64, 0));
    let round = || {
        let starts =
            [100, PAGE / 2, PAGE, 3 * PAGE + 5, 4 * PAGE].map(|bytes| rig.allocate(0, bytes).unwrap());
        starts.into_iter().for_each(|start| rig.free(0, start).unwrap());
    };
    round();
    let cold = CALLS.take();
    // Work that the runtime has not seen end is what it would be tempted to ask about.
    rig.launch(0, &mut [], |_| {}).unwrap();
    CALLS.set(0);
    (0..100).for_each(|_| round());
    assert!(cold > 0);
    assert_eq!(CALLS.get(), 0);
    rig.finish();
}

#[test]
fn a_job_that_fits_maps_each_frame_once() {
    let rig = Rig::new(config(8, 64));
    rig.allocate(0, 6 * PAGE - 8).unwrap();
    assert_eq!([rig.device.count("create_frame"), rig.device.count("map")], [6, 6]);
    rig.finish();
}
