//! What the runtime gives back when a job needs less.

use std::time::Duration;

use crate::rig::{PAGE, Rig, config, eventually};
use crate::spy::Fault;

fn hasty_rig() -> Rig {
    let mut config = config(8, 64);
    config.linger = Duration::from_millis(3);
    Rig::new(config)
}

#[test]
fn the_host_pool_grows_and_shrinks_and_pages_return_once_the_job_fits() {
    let rig = hasty_rig();
    let (mut kept, stats) = (rig.filled(3, 2 * PAGE - 8), || rig.runtime.stats());
    assert_eq!(stats().peak_host_bytes, 0);
    let extra = rig.filled(10, 2 * PAGE - 8);
    assert!((18 * PAGE..32 * PAGE).contains(&stats().host_bytes), "{:?}", stats());
    extra.iter().for_each(|array| rig.free(0, array.start).unwrap());
    eventually("only the live pages are held", || (stats().host_bytes, stats().held_bytes) == (0, 6 * PAGE));
    let fetched = stats().bytes_in;
    rig.check(&mut kept);
    assert_eq!((fetched, stats().bytes_in), (6 * PAGE, 6 * PAGE));
    kept.iter().for_each(|array| rig.free(0, array.start).unwrap());
    eventually("nothing is held", || stats().held_bytes == 0);
    rig.finish();
}

#[test]
fn trimming_keeps_what_it_is_told_to() {
    let rig = Rig::new(config(8, 0));
    rig.runtime.stop_background();
    rig.free(0, rig.allocate(0, 6 * PAGE).unwrap()).unwrap();
    for keep in [4 * PAGE, 0] {
        rig.runtime.trim(keep);
        assert_eq!(rig.runtime.stats().held_bytes, keep);
    }
    rig.finish();
}

#[test]
fn one_failed_step_does_not_stop_frames_from_going_back() {
    for (rig, trims) in [(hasty_rig(), false), (Rig::new(config(8, 0)), true)] {
        let start = rig.allocate(0, 6 * PAGE).unwrap();
        rig.device.set_fault(Some(Fault { call: "unmap", turns: 0..1, as_out_of_memory: false }));
        rig.free(0, start).unwrap();
        eventually("nothing is held", || {
            trims.then(|| rig.runtime.trim(0));
            rig.runtime.stats().held_bytes == 0
        });
        assert_eq!(rig.device.injected(), 1);
        rig.finish();
    }
}
