//! Launches that go by unread while the job is roomy, and the ways in which that ends.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use crate::rig::{Array, FOREVER, PAGE, Rig, config, eventually, stir};
use crate::spy::CALLS;

/// Stirs the arrays in a dormant kernel that starts only when the result is dropped.
fn launch_held_up(rig: &Rig, arrays: &mut [Array]) -> Sender<()> {
    let (sender, receiver) = channel();
    rig.device.cpu.enqueue(rig.streams[0], move || _ = receiver.recv_timeout(FOREVER)).unwrap();
    rig.launch(0, arrays, stir).unwrap();
    assert!(rig.runtime.is_dormant());
    sender
}

/// Works on more than the budget of 8 pages.
fn outgrow(rig: &Rig, stream: usize) -> Vec<Array> {
    let mut arrays: Vec<_> = (0..8).map(|_| rig.array(stream, 2 * PAGE - 8).unwrap()).collect();
    arrays.chunks_mut(1).for_each(|array| rig.launch(stream, array, stir).unwrap());
    arrays
}

#[test]
fn most_dormant_launches_make_no_device_call_and_all_are_counted() {
    let rig = Rig::new(config(16, 0));
    let mut arrays = rig.filled(2, PAGE);
    let is_silent = |_: &u32| {
        CALLS.set(0);
        rig.launch(0, &mut arrays, stir).unwrap();
        rig.free(0, rig.allocate(0, 100).unwrap()).unwrap();
        CALLS.get() == 0
    };
    assert!((300..320).contains(&(0..320).filter(is_silent).count()));
    assert_eq!(rig.runtime.stats().launches, 322);
    rig.finish();
}

#[test]
fn a_slow_dormant_kernel_keeps_its_buffer_when_the_job_outgrows_the_budget() {
    let mut config = config(8, 64);
    config.patience = Duration::from_millis(5);
    let rig = Rig::new(config);
    let mut first = rig.filled(1, 2 * PAGE - 8);
    let gate = launch_held_up(&rig, &mut first);
    let mut others = outgrow(&rig, 0);
    assert_eq!((rig.runtime.is_dormant(), rig.runtime.stats().bytes_out), (false, 0));
    drop(gate);
    rig.check(&mut others);
    rig.check(&mut first);
    rig.finish();
}

#[test]
fn a_launch_in_flight_on_waking_holds_its_buffer_and_delays_no_one() {
    let rig = Rig::new(config(8, 64));
    let start = rig.allocate(0, 2 * PAGE - 8).unwrap();
    // SAFETY: the stream lives as long as the rig, and does not capture.
    let launch = unsafe { rig.runtime.dormant_launch(rig.streams[0].into()) }.unwrap();
    let mut others = outgrow(&rig, 1);
    assert!(rig.runtime.stats().bytes_out > 0);
    // SAFETY: the launch keeps the buffer mapped.
    let write = move || unsafe { (start as *mut u64).write_volatile(1) };
    launch.run(|| rig.device.cpu.enqueue(rig.streams[0], write)).unwrap().unwrap();
    rig.check(&mut others);
    rig.finish();
}

#[test]
fn another_thread_can_wake_the_runtime_while_launches_race() {
    for _ in 0..20 {
        let rig = Rig::new(config(8, 64));
        let mut first = rig.filled(1, PAGE - 8);
        let mut others = std::thread::scope(|scope| {
            let waker = scope.spawn(|| outgrow(&rig, 1));
            (0..100).for_each(|_| rig.launch(0, &mut first, stir).unwrap());
            waker.join().unwrap()
        });
        rig.check(&mut others);
        rig.check(&mut first);
        rig.finish();
    }
}

#[test]
fn a_dormant_free_goes_to_other_work_only_once_its_own_has_passed() {
    for frees_on_its_stream in [true, false] {
        let rig = Rig::new(config(32, 0));
        let mut first = rig.filled(1, 2 * PAGE - 8);
        let gate = launch_held_up(&rig, &mut first);
        let queue = frees_on_its_stream.then(|| rig.streams[0].into());
        // SAFETY: the stream lives as long as the rig, and nothing more is launched on the buffer.
        unsafe { rig.runtime.free(first[0].start, queue) }.unwrap();
        let mut second = [rig.array(1, 2 * PAGE - 8).unwrap()];
        assert_ne!(second[0].start, first[0].start);
        rig.launch(1, &mut second, stir).unwrap();
        rig.device.cpu.synchronize(rig.streams[1]).unwrap();
        drop(gate);
        rig.check(&mut second);
        assert_eq!(rig.allocate(1, 2 * PAGE - 8), Ok(first[0].start));
        rig.finish();
    }
}

#[test]
fn an_event_does_not_stand_for_dormant_launches_after_it() {
    let (rig, mut mark) = (Rig::new(config(32, 0)), None);
    let (cpu, [one, other, ..]) = (&rig.device.cpu, rig.streams);
    let mut arrays = rig.filled(2, 2 * PAGE - 8);
    rig.free(0, arrays.remove(0).start).unwrap();
    let record = || mark.replace(cpu.mark(one).unwrap()).is_none();
    // SAFETY: the stream lives as long as the rig, and does not capture.
    unsafe { rig.runtime.record_event(1, one.into(), record) }.unwrap();
    let gate = launch_held_up(&rig, &mut arrays);
    rig.free(0, arrays[0].start).unwrap();
    let wait = || cpu.wait_mark(other, mark.unwrap()).is_ok();
    // SAFETY: as above.
    unsafe { rig.runtime.wait_event(1, other.into(), wait) }.unwrap();
    rig.launch(1, &mut [rig.array(1, 4 * PAGE - 8).unwrap()], stir).unwrap();
    cpu.synchronize(other).unwrap();
    drop(gate);
    rig.finish();
}

#[test]
fn idle_frames_go_back_while_dormant() {
    for trims in [false, true] {
        let mut config = config(16, 0);
        config.linger = if trims { FOREVER } else { Duration::from_millis(3) };
        let rig = Rig::new(config);
        rig.free(0, rig.filled(1, 3 * PAGE)[0].start).unwrap();
        eventually("nothing is held", || {
            trims.then(|| rig.runtime.trim(0));
            rig.runtime.stats().held_bytes == 0
        });
        assert!(rig.runtime.is_dormant());
        rig.finish();
    }
}
