//! File-backed buffers.

use std::fs;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;
use vramp_io::{Access, File};
use vramp_runtime::Error;

use crate::rig::{Array, PAGE, Rig, config, eventually, stir};

/// Puts every word of the file at an odd offset.
const HEADER: u64 = 3;

/// A file, and arrays of random sizes that are mapped from all of it.
fn mapped(rig: &Rig, count: usize) -> (NamedTempFile, Vec<Array>) {
    let mut rng = fastrand::Rng::with_seed(1);
    let contents: Vec<Vec<u64>> =
        (0..count).map(|_| (0..rng.u64(1..PAGE / 4)).map(|_| rng.u64(..)).collect()).collect();
    let path = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let bytes: Vec<u8> = contents.iter().flatten().flat_map(|word| word.to_ne_bytes()).collect();
    path.as_file().write_all_at(&bytes, HEADER).unwrap();
    path.as_file().set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    let (file, mut offset) = (Arc::new(File::open(path.path(), Access::Read).unwrap()), HEADER);
    let arrays = contents.iter().map(|words| {
        let start = rig.runtime.map_file(&file, offset, 8 * words.len() as u64, 0).unwrap();
        offset += 8 * words.len() as u64;
        rig.adopt(start, words)
    });
    let arrays = arrays.collect();
    (path, arrays)
}

#[test]
fn they_load_at_first_use_and_need_no_host_memory() {
    let rig = Rig::new(config(12, 0));
    let mut others = rig.filled(3, PAGE);
    let (path, mut arrays) = mapped(&rig, 60);
    assert_eq!(rig.runtime.stats().file_read_bytes, 0);
    for round in 0..4 {
        rig.check(&mut arrays);
        rig.launch(0, &mut others, stir).unwrap();
        // Its neighbours' pages stay unchanged.
        rig.free(0, arrays.remove(10 * round).start).unwrap();
    }
    rig.check(&mut others);
    let (stats, size) = (rig.runtime.stats(), path.as_file().metadata().unwrap().len());
    assert!(stats.bytes_out == 0 && (3 * size..5 * size).contains(&stats.file_read_bytes), "{stats:?}");
    rig.finish();
}

#[test]
fn a_change_is_kept_and_never_reaches_the_file() {
    let rig = Rig::new(config(8, 16));
    let (path, mut arrays) = mapped(&rig, 60);
    let before = fs::read(&path).unwrap();
    arrays.chunks_mut(1).step_by(20).for_each(|array| rig.launch(0, array, stir).unwrap());
    (0..3).for_each(|_| rig.check(&mut arrays));
    assert!((1..=9 * PAGE).contains(&rig.runtime.stats().peak_host_bytes));
    assert!(fs::read(&path).unwrap() == before);
    rig.finish();
}

#[test]
fn changes_with_nowhere_to_go_are_an_error_and_stay() {
    let rig = Rig::new(config(8, 0));
    let (_path, mut arrays) = mapped(&rig, 60);
    let failed = arrays.chunks_mut(1).position(|array| match rig.launch(0, array, stir) {
        Ok(()) => false,
        Err(error) => matches!(error, Error::OutOfMemory { .. }) || panic!("{error}"),
    });
    rig.check(&mut arrays[..failed.unwrap()]);
    rig.finish();
}

#[test]
fn a_launch_over_the_budget_maps_the_rest_from_host_memory() {
    let rig = Rig::new(config(8, 40));
    let (_path, mut arrays) = mapped(&rig, 20);
    rig.launch(0, &mut arrays, stir).unwrap();
    rig.check(&mut arrays);
    assert_eq!(rig.runtime.stats().launches_from_host, 1);
    rig.finish();
}

#[test]
fn a_file_that_shrinks_or_changes_is_named() {
    let edits: [(fn(&fs::File), _); 2] = [
        (|file| file.set_len(10).unwrap(), "shrank"),
        (|file| file.write_all_at(b"x", 9).unwrap(), "changed"),
    ];
    for (edit, words) in edits {
        let rig = Rig::new(config(8, 0));
        let mut others = rig.filled(1, PAGE);
        let (path, mut arrays) = mapped(&rig, 60);
        (0..3).for_each(|_| rig.check(&mut arrays));
        edit(path.as_file());
        let error = arrays.chunks_mut(1).find_map(|array| rig.launch(0, array, |_| {}).err());
        let message = error.unwrap().to_string();
        assert!(message.contains(path.path().to_str().unwrap()) && message.contains(words), "{message}");
        rig.check(&mut others);
        rig.finish();
    }
}

#[test]
fn a_range_past_the_end_is_refused_and_a_free_lets_the_file_go() {
    let rig = Rig::new(config(8, 0));
    let (path, arrays) = mapped(&rig, 2);
    for array in arrays {
        let refusal = File::open(path.path(), Access::Create).unwrap_err().to_string();
        assert!(refusal.contains("backs live buffers"), "{refusal}");
        rig.free(0, array.start).unwrap();
    }
    let file = Arc::new(File::open(path.path(), Access::Read).unwrap());
    for (offset, bytes) in [(1, file.size()), (u64::MAX, 2), (0, 0)] {
        assert!(rig.runtime.map_file(&file, offset, bytes, 0).is_err());
    }
    let writable = Arc::new(File::open(path.path(), Access::Write).unwrap());
    assert!(
        rig.runtime.map_file(&writable, 0, 1, 0).unwrap_err().to_string().contains("open it for reading")
    );
    rig.free(0, rig.runtime.map_file(&file, 0, 1, 0).unwrap()).unwrap();
    assert_eq!(Arc::strong_count(&file), 1);
    rig.finish();
}

#[test]
fn a_file_that_was_freed_under_running_work_is_let_go_by_the_next_mapping() {
    let rig = Rig::new(config(8, 0));
    let (path, mut kept) = mapped(&rig, 1);
    let [first, second] = [(); 2].map(|()| Arc::new(File::open(path.path(), Access::Read).unwrap()));
    let start = rig.runtime.map_file(&first, 0, 1, 0).unwrap();
    let (release, stall) = std::sync::mpsc::channel::<()>();
    rig.check(&mut kept);
    rig.device.cpu.enqueue(rig.streams[0], move || _ = stall.recv()).unwrap();
    rig.launch(0, &mut kept, |_| {}).unwrap();
    rig.free(0, start).unwrap();
    // These are too long to take its place.
    let map_another = || rig.runtime.map_file(&second, 0, second.size(), 0).unwrap();
    map_another();
    assert_eq!(Arc::strong_count(&first), 2);
    drop(release);
    rig.synchronize().unwrap();
    eventually("the file is let go", || map_another() != start && Arc::strong_count(&first) == 1);
    rig.finish();
}
