//! Each kind of device call fails in turn. Every case ends in the right bytes or an error.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use vramp_runtime::Error;

use crate::rig::{FOREVER, PAGE, Rig, config, device, stir};
use crate::spy::Fault;

/// Pages, frees and trims while calls fail, then checks every array on a device that works again.
/// It gives the number of calls that failed.
fn run_with(fault: Fault) -> u64 {
    let (device, mut config) = (device(1024), config(8, 64));
    config.patience = Duration::from_millis(2);
    device.set_fault(Some(fault.clone()));
    let expect_injected = |error| {
        let is_expected = matches!(error, Error::Device(_) | Error::OutOfMemory { .. });
        assert!(is_expected && device.injected() > 0, "{error}");
    };
    let Ok(rig) = Rig::on(device.clone(), config).map_err(expect_injected) else {
        assert_eq!(device.leaks(), [""; 0]);
        return device.injected();
    };
    let mut arrays = Vec::new();
    for _ in 0..2 {
        arrays.extend((0..4).filter_map(|_| rig.array(0, 2 * PAGE - 8).map_err(expect_injected).ok()));
        for array in arrays.chunks_mut(1) {
            rig.launch(0, array, stir).unwrap_or_else(expect_injected);
        }
    }
    rig.launch(0, &mut arrays, stir).unwrap_or_else(expect_injected);
    rig.synchronize().unwrap();
    for array in arrays.split_off(arrays.len() / 2) {
        rig.free(0, array.start).unwrap_or_else(expect_injected);
    }
    rig.runtime.trim(0);

    rig.runtime.stop_background();
    device.set_fault(None);
    // A driver that refused frames has shrunk the runtime's limits, which only time restores.
    for array in arrays.chunks_mut(1) {
        match rig.launch(0, array, stir) {
            Err(Error::OutOfMemory { .. }) if fault.as_out_of_memory => {}
            other => other.unwrap(),
        }
    }
    // A frame that the driver would not take back is all that may be left.
    let lost = if fault.call == "destroy_frame" { device.injected() } else { 0 };
    assert_eq!(rig.into_leaks(), vec!["create_frame"; lost as usize]);
    device.injected()
}

/// Fails one call, a few, and all from some turn on.
fn fail(call: &'static str, as_out_of_memory: bool) {
    let mut injected = 0;
    for turns in [0..1, 1..2, 2..3, 9..10, 5..12, 30..33, 0..u64::MAX, 20..u64::MAX] {
        let fault = Fault { call, turns, as_out_of_memory };
        println!("{fault:?}");
        let (sender, receiver) = channel();
        std::thread::spawn(move || sender.send(run_with(fault)));
        match receiver.recv_timeout(FOREVER) {
            Ok(count) => injected += count,
            Err(RecvTimeoutError::Timeout) => panic!("the last case hangs"),
            Err(RecvTimeoutError::Disconnected) => panic!("the last case failed"),
        }
    }
    assert!(injected > 0, "{call} was never called");
}

#[test]
fn failures_while_starting() {
    for call in ["reserve", "create_stream", "create_mailbox", "load", "describe_stream"] {
        fail(call, false);
    }
}

#[test]
fn failures_of_frames_and_mappings() {
    ["create_frame", "destroy_frame", "map", "unmap"].into_iter().for_each(|call| fail(call, false));
}

#[test]
fn a_driver_that_runs_out_of_memory() {
    ["create_frame", "map"].into_iter().for_each(|call| fail(call, true));
}

#[test]
fn failures_of_copies_hashes_and_events() {
    for call in ["copy", "launch", "create_event", "record", "is_complete"] {
        fail(call, false);
    }
}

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
