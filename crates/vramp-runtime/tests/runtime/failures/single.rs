//! Failures at one chosen moment.

use vramp_runtime::Error;

use crate::rig::{PAGE, Rig, config, device, stir};
use crate::spy::Fault;

#[test]
fn a_launch_does_not_wait_for_a_fence_that_failed() {
    let rig = Rig::new(config(8, 64));
    rig.runtime.stop_background();
    let mut arrays = rig.filled(2, 6 * PAGE - 8);
    rig.device.set_fault(Some(Fault { call: "record", turns: 0..1, as_out_of_memory: false }));
    rig.launch(0, &mut arrays[1..], stir).unwrap_err();
    rig.check(&mut arrays);
    assert_eq!(rig.runtime.stats().launches_from_host, 0);
    rig.finish();
}

#[test]
fn a_panic_in_the_background_fails_later_work_instead_of_hanging_it() {
    let mut config = config(8, 8);
    config.on_background_start = || panic!("on purpose");
    let runtime = vramp_runtime::Runtime::new(device(8), config).unwrap();
    runtime.stop_background();
    assert_eq!(runtime.with_mapped(&[], || ()), Err(Error::Broken));
}

fn lose_a_fence(rig: &Rig, array: &mut [crate::rig::Array]) {
    rig.device.set_fault(Some(Fault { call: "record", turns: 0..1, as_out_of_memory: false }));
    rig.launch(0, array, stir).unwrap_err();
}

#[test]
fn a_launch_reports_another_streams_lost_fence_instead_of_waiting_for_it() {
    let mut config = config(8, 6);
    config.patience = std::time::Duration::from_millis(2);
    let rig = Rig::new(config);
    rig.runtime.stop_background();
    let mut arrays = rig.filled(2, 6 * PAGE - 512);
    lose_a_fence(&rig, &mut arrays[1..]);
    // It either finds a way round the busy pages, or says why they stay busy.
    if let Err(error) = rig.launch(1, &mut arrays[..1], stir) {
        assert!(error.to_string().starts_with("record failed"), "{error}");
    }
    rig.check(&mut arrays);
    rig.finish();
}

#[test]
fn work_that_must_follow_a_lost_fence_is_refused() {
    let rig = Rig::new(config(64, 64));
    rig.runtime.wake();
    let mut old = rig.filled(1, PAGE);
    lose_a_fence(&rig, &mut old);
    rig.free(0, old[0].start).unwrap();
    let mut new = [rig.array(0, PAGE).unwrap()];
    rig.runtime.doubt(new[0].start);
    assert!(rig.launch(1, &mut new, stir).unwrap_err().to_string().starts_with("record failed"));
    rig.check(&mut new);
    rig.finish();
}

#[test]
fn a_driver_that_never_has_memory_for_a_copy_fails_the_launch() {
    // The card has far more room than any margin takes, so frames that are given back can be had again.
    let rig = Rig::on(device(1 << 14), config(8, 64)).unwrap();
    rig.runtime.stop_background();
    let mut arrays = rig.filled(2, 6 * PAGE - 512);
    rig.free(0, arrays.pop().unwrap().start).unwrap();
    rig.device.set_fault(Some(Fault { call: "copy", turns: 0..u64::MAX, as_out_of_memory: true }));
    assert!(rig.launch(0, &mut arrays, |_| {}).unwrap_err().to_string().contains("out of memory"));
    rig.device.set_fault(None);
    rig.check(&mut arrays);
    rig.finish();
}
