//! Contents survive paging, whatever the threads, the streams and the size of a launch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use vramp_plan::policy::Policy;
use vramp_runtime::{Error, Result, Use};

use crate::rig::{Array, PAGE, Rig, config, eventually, stir};

/// One thread's random program, on two streams of its own.
fn run_program(rig: &Rig, thread: usize, mut rng: fastrand::Rng) -> Result<Vec<Array>> {
    let (mut arrays, mut stream) = (Vec::<Array>::new(), 2 * thread);
    for _ in 0..120 {
        rng.shuffle(&mut arrays);
        match rng.u8(..10) {
            0..3 if arrays.len() < 8 => {
                let most = rng.choice([PAGE / 8, PAGE, 3 * PAGE, 3 * PAGE]).unwrap();
                arrays.push(rig.array(stream, rng.u64(1..=most / 8) * 8)?);
            }
            0 | 3 => arrays.pop().map_or(Ok(()), |array| rig.free(stream, array.start))?,
            4 => {
                rig.order(stream, stream ^ 1);
                stream ^= 1;
            }
            5 if rng.u8(..4) == 0 => rig.runtime.trim(0),
            _ => {
                let (count, edit) =
                    (rng.usize(1..4).min(arrays.len()), rng.choice([stir, |_: &mut [u64]| {}]));
                rig.launch(stream, &mut arrays[..count], edit.unwrap())?;
            }
        }
    }
    Ok(arrays)
}

#[test]
fn contents_survive_paging_on_several_threads_and_streams() {
    let seeds = std::env::var("VRAMP_TEST_RUNTIME_SEEDS").map_or(12, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut config = config(8, 256);
        if rng.bool() {
            (config.patience, config.linger) = (Duration::from_micros(200), Duration::from_millis(2));
        }
        let rig = Rig::new(config);
        let mut arrays: Vec<_> = std::thread::scope(|scope| {
            let spawn = |thread| {
                let (rig, rng) = (&rig, rng.fork());
                scope.spawn(move || run_program(rig, thread, rng))
            };
            [0, 1, 2, 3].map(spawn).into_iter().flat_map(|thread| thread.join().unwrap().unwrap()).collect()
        });
        rig.check(&mut arrays);
        assert!(rig.runtime.stats().bytes_in > 0, "it never paged");
        rig.finish();
    }
}

#[test]
fn a_damaged_fetch_is_noticed_by_these_tests() {
    let mut config = config(8, 32);
    config.corrupt_fetch = Some(1);
    let rig = Rig::new(config);
    let mut arrays = rig.filled(12, PAGE - 8);
    let ran = rig.launch(0, &mut arrays[..1], stir).and_then(|()| Ok(rig.synchronize()?));
    assert!(ran.unwrap_err().to_string().contains("wrong words"));
}

#[test]
fn a_launch_larger_than_the_budget_runs_with_the_excess_in_host_memory() {
    let rig = Rig::new(config(8, 32));
    let mut arrays = rig.filled(10, 3 * PAGE - 8);
    (0..3).for_each(|_| rig.launch(0, &mut arrays, stir).unwrap());
    rig.check(&mut arrays);
    assert_eq!(rig.runtime.stats().launches_from_host, 3);
    rig.finish();
}

#[test]
fn a_kernel_that_waits_for_later_work_does_not_deadlock() {
    let mut config = config(8, 32);
    config.patience = Duration::from_millis(5);
    let rig = Rig::new(config);
    let mut arrays = rig.filled(2, 8 * PAGE);
    let (later, blocked) = arrays.split_at_mut(1);
    let (flag, before) = (Arc::new(AtomicBool::new(false)), rig.runtime.stats().launches_from_host);
    let seen = flag.clone();
    let wait = move || eventually("the later work ran", || seen.load(Ordering::Acquire));
    rig.device.cpu.enqueue(rig.streams[0], wait).unwrap();
    rig.launch(0, blocked, stir).unwrap();
    rig.launch(1, later, stir).unwrap();
    rig.device.cpu.enqueue(rig.streams[1], move || flag.store(true, Ordering::Release)).unwrap();
    assert!(rig.runtime.stats().launches_from_host > before);
    rig.check(&mut arrays);
    rig.finish();
}

#[test]
fn only_pages_that_changed_are_written_again() {
    // Under LRU a scan evicts every page in each round.
    let mut config = config(8, 32);
    config.policy = Policy::Lru;
    let rig = Rig::new(config);
    let mut arrays = rig.filled(16, PAGE - 16);
    rig.check(&mut arrays);
    let saved = rig.runtime.stats().bytes_out;
    assert_eq!(saved, 16 * (PAGE - 16));
    type Edit = fn(&mut [u64]);
    let edits: [(Edit, u64); 4] = [
        (|_| {}, 0),
        (|words| words.swap(3, 4000), 1),
        (|words| words.swap(6, 7), 2),
        (|words| words[..2].iter_mut().for_each(|word| *word ^= 1 << 63), 3),
    ];
    for (edit, rewrites) in edits {
        rig.launch(0, &mut arrays[..1], edit).unwrap();
        rig.check(&mut arrays);
        assert_eq!(rig.runtime.stats().bytes_out, saved + rewrites * (PAGE - 16));
    }
    rig.check(&mut arrays);
    rig.finish();
}

#[test]
fn a_pinned_buffer_stays_mapped_while_others_page() {
    let rig = Rig::new(config(8, 32));
    let mut arrays = rig.filled(12, 2 * PAGE - 8);
    let start = arrays[0].start;
    rig.runtime.pin(&[start]).unwrap();
    rig.check(&mut arrays[1..]);
    // SAFETY: the array is pinned, and no kernel is running.
    assert_eq!(unsafe { (start as *const u64).add(9000).read_volatile() }, 9000);
    rig.finish();
}

#[test]
fn bytes_beyond_a_buffer_are_refused_before_the_work_is_queued() {
    let rig = Rig::new(config(8, 0));
    let address = rig.allocate(0, 1024).unwrap();
    let ran = rig.runtime.with_mapped(&[Use::Bytes(address..address + 1025)], || ());
    assert_eq!(ran, Err(Error::OutOfBounds { address, bytes: 1025 }));
    rig.finish();
}
