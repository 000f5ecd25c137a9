//! The disk tier, and what happens when a disk fails.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use tempfile::TempDir;
use vramp_io::faults::{Call, Fault, inject_from};
use vramp_plan::policy::Policy;
use vramp_plan::size::Size;
use vramp_runtime::{Config, Disk, Error, Mode};

use crate::rig::{Array, PAGE, Rig, config, device, stir};

/// With its padding, such an array takes one page.
const ARRAY: u64 = PAGE - 512;

fn with_disk(mut config: Config, pages: u64) -> (Config, TempDir) {
    let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    config.disk = Some(Disk { dir: dir.path().into(), size: Some(Size::Bytes(pages * PAGE)) });
    (config, dir)
}

fn rig(vram: u64, host: u64, disk: u64) -> (Rig, TempDir) {
    let (config, dir) = with_disk(config(vram, host), disk);
    (Rig::new(config), dir)
}

/// The spill file, which has no name in its folder.
fn spill_file(dir: &Path) -> fs::File {
    let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten().map(|entry| entry.path());
    let path = descriptors.find(|path| fs::read_link(path).is_ok_and(|target| target.starts_with(dir)));
    fs::File::options().read(true).write(true).open(path.unwrap()).unwrap()
}

#[track_caller]
fn assert_names(error: &Error, dir: &TempDir, words: &str) {
    let message = error.to_string();
    assert!(message.contains(dir.path().to_str().unwrap()) && message.contains(words), "{message}");
}

fn first_error(rig: &Rig, arrays: &mut [Array]) -> Error {
    arrays.chunks_mut(1).find_map(|array| rig.launch(0, array, stir).err()).expect("a launch fails")
}

#[test]
fn random_work_is_right_in_three_tiers() {
    for seed in 0..6 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut config, _dir) = with_disk(config(12, [2, 8, 40][seed as usize % 3]), 200);
        config.policy = if seed < 3 { Policy::Predict } else { Policy::Lru };
        let rig = Rig::new(config);
        let new = |rng: &mut fastrand::Rng| rig.array(0, rng.u64(PAGE / 32..3 * PAGE / 8) * 8).unwrap();
        let mut arrays: Vec<_> = (0..50).map(|_| new(&mut rng)).collect();
        for turn in 0..400 {
            let at = if rng.u8(..4) == 0 { rng.usize(..49) } else { turn % 49 };
            match rng.u8(..10) {
                0 => rig.free(0, std::mem::replace(&mut arrays[at], new(&mut rng)).start).unwrap(),
                1..4 => rig.launch(0, &mut arrays[at..at + 2], stir).unwrap(),
                _ => rig.launch(0, &mut arrays[at..at + 2], |_| {}).unwrap(),
            }
        }
        rig.check(&mut arrays);
        assert!(rig.runtime.stats().disk_read_bytes > 50 * PAGE, "seed {seed}");
        rig.finish();
    }
}

#[test]
fn unchanged_pages_are_written_once_and_their_space_goes_back() {
    let (rig, dir) = rig(16, 8, 100);
    let mut arrays = rig.filled(64, ARRAY);
    (0..6).for_each(|_| rig.check(&mut arrays));
    let stats = rig.runtime.stats();
    assert!(stats.disk_written_bytes <= 64 * ARRAY && stats.disk_read_bytes >= 6 * 40 * ARRAY, "{stats:?}");

    let file = spill_file(dir.path());
    assert_eq!((file.metadata().unwrap().mode() & 0o777, fs::read_dir(&dir).unwrap().count()), (0o600, 0));
    arrays.iter().for_each(|array| rig.free(0, array.start).unwrap());
    crate::rig::eventually("the disk is empty", || {
        rig.runtime.trim(0);
        rig.runtime.stats().disk_bytes == 0
    });
    assert!(file.metadata().unwrap().blocks() * 512 < PAGE);
    rig.finish();
}

#[test]
fn the_disk_stays_unused_while_memory_has_room() {
    let (rig, _dir) = rig(16, 40, 100);
    let mut arrays = rig.filled(40, ARRAY);
    (0..4).for_each(|_| rig.check(&mut arrays));
    assert_eq!(rig.runtime.stats().peak_disk_bytes, 0);
    rig.finish();
}

#[test]
fn an_allocation_beyond_all_three_tiers_fails_and_the_rest_go_on() {
    let (rig, dir) = rig(8, 4, 10);
    let mut arrays = rig.filled(8 + 3 + 9, ARRAY);
    assert_names(&rig.array(0, ARRAY).err().unwrap(), &dir, "the size in --disk");
    (0..3).for_each(|_| rig.check(&mut arrays));
    rig.finish();
}

#[test]
fn a_launch_may_name_all_of_memory_but_no_more() {
    let (rig, _dir) = rig(8, 6, 40);
    let mut arrays = rig.filled(30, ARRAY);
    rig.launch(0, &mut arrays[..13], stir).unwrap();
    let message = rig.launch(0, &mut arrays[5..25], stir).unwrap_err().to_string();
    assert!(message.contains("those of one launch cannot be on disk"), "{message}");
    rig.check(&mut arrays);
    rig.finish();
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let (rig, dir) = rig(8, 4, 100);
    let _full = inject_from(dir.path(), Call::Reserve, 6, Fault::Full);
    let mut arrays: Vec<_> = std::iter::from_fn(|| rig.array(0, ARRAY).ok()).collect();
    assert_eq!(arrays.len(), 8 + 3 + 4);
    assert_names(&rig.array(0, ARRAY).err().unwrap(), &dir, "No space left");
    (0..3).for_each(|_| rig.check(&mut arrays));
    rig.finish();
}

#[test]
fn a_failed_write_or_read_is_named_and_keeps_the_page() {
    let faults = [
        (Call::Write, Fault::Io, "Input/output error"),
        (Call::Write, Fault::Full, "No space left"),
        (Call::Read, Fault::Io, "Input/output error"),
        (Call::Read, Fault::Short, "came up short"),
    ];
    for (call, fault, words) in faults {
        let (rig, dir) = rig(8, 4, 100);
        let mut arrays = rig.filled(30, ARRAY);
        let failing = inject_from(dir.path(), call, 3, fault);
        assert_names(&first_error(&rig, &mut arrays), &dir, words);
        drop(failing);
        // A step that was under way may still report it.
        crate::rig::eventually("it recovers", || rig.launch(0, &mut arrays[..1], |_| {}).is_ok());
        rig.check(&mut arrays);
        rig.finish();
    }
}

#[test]
fn a_flipped_bit_never_reaches_the_program() {
    let (rig, dir) = rig(8, 4, 100);
    let mut arrays = rig.filled(30, ARRAY);
    let (file, mut byte) = (spill_file(dir.path()), [0]);
    // Any one frame may be spare, or hold a page that is in memory too.
    for at in (0..10).map(|frame| frame * PAGE + 100) {
        file.read_exact_at(&mut byte, at).unwrap();
        file.write_all_at(&[byte[0] ^ 16], at).unwrap();
    }
    let errors: Vec<_> =
        arrays.chunks_mut(1).filter_map(|array| rig.launch(0, array, |_| {}).err()).collect();
    assert!((1..=10).contains(&errors.len()), "{errors:?}");
    errors.iter().for_each(|error| assert_names(error, &dir, "fails its checksum"));
    rig.finish();
}

#[test]
fn settings_that_cannot_work_with_a_disk_are_refused() {
    let refusal = |config| Rig::on(device(64), config).err().unwrap().to_string();
    let (mut config, dir) = with_disk(config(8, 1), 8);
    assert!(refusal(config.clone()).contains("raise --host to 128 KiB"));
    (config.host, config.mode) = (8 * PAGE, Mode::Safe);
    assert!(refusal(config.clone()).contains("--safe"));
    drop(dir);
    assert!(refusal(config).contains("No such file"));
}
