//! Changing the budget, the release threshold, and locks.

use vramp_runtime::Error;

use crate::rig::{PAGE, Rig, config, eventually, stir};

const ARRAY: u64 = PAGE - 512;

#[test]
fn a_lower_budget_pages_out_and_can_be_raised_again() {
    let rig = Rig::new(config(32, 12));
    let mut arrays = rig.filled(24, ARRAY);
    assert!(matches!(rig.runtime.set_budget(12 * PAGE), Err(Error::BudgetInUse { .. })));
    assert!(matches!(rig.runtime.set_budget(33 * PAGE), Err(Error::BudgetTooLarge { .. })));
    rig.runtime.set_budget(16 * PAGE).unwrap();
    rig.check(&mut arrays);
    let stats = rig.runtime.stats();
    assert_eq!((stats.budget_bytes, stats.held_bytes), (16 * PAGE, 16 * PAGE));
    // A background move that is under way as the budget rises can leave a spare frame.
    rig.runtime.stop_background();
    rig.runtime.set_budget(32 * PAGE).unwrap();
    rig.check(&mut arrays);
    assert_eq!(rig.runtime.stats().held_bytes, 24 * PAGE);
    rig.finish();
}

#[test]
fn unused_vram_is_kept_up_to_the_threshold() {
    let mut config = config(32, 0);
    config.linger = std::time::Duration::from_millis(2);
    let rig = Rig::new(config);
    rig.runtime.set_release_threshold(5 * PAGE);
    rig.filled(20, ARRAY).iter().for_each(|array| rig.free(0, array.start).unwrap());
    eventually("the excess goes back", || rig.runtime.stats().held_bytes <= 5 * PAGE);
    std::thread::sleep(std::time::Duration::from_millis(60));
    assert_eq!(rig.runtime.stats().held_bytes, 5 * PAGE);
    rig.finish();
}

#[test]
fn a_locked_buffer_stays_until_its_last_unlock_has_passed() {
    let rig = Rig::new(config(8, 64));
    let mut arrays = rig.filled(20, ARRAY);
    let (start, queue) = (arrays[0].start, Some(rig.streams[1].into()));
    rig.runtime.lock(&[start, start]).unwrap();
    let (go, wait) = std::sync::mpsc::channel::<()>();
    // SAFETY: the streams live as long as the rig, and the lock keeps the array mapped for the job.
    unsafe {
        rig.runtime.unlock(start, queue).unwrap();
        assert_eq!(rig.runtime.stats().pinned_bytes, ARRAY);
        let unseen = move || _ = (wait.recv(), (start as *const u64).read_volatile());
        rig.device.cpu.enqueue(rig.streams[1], unseen).unwrap();
        rig.runtime.unlock(start, queue).unwrap();
        assert_eq!(rig.runtime.unlock(start, None), Err(Error::NotLocked { address: start }));
    }
    arrays[1..].chunks_mut(1).for_each(|array| rig.launch(0, array, stir).unwrap());
    drop(go);
    rig.check(&mut arrays);
    assert_eq!(rig.runtime.stats().pinned_bytes, 0);
    rig.finish();
}
