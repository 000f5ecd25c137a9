//! Spill files.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use vramp_io::faults::{Call, Fault, inject};
use vramp_io::{ALIGN, Access, Cause, File, Result, SpillFile};

use crate::{aligned, random, scratch};

const SLOT: u64 = 64 << 10;
const WHOLE: &[Range<u64>] = std::slice::from_ref(&(0..SLOT));

fn write(spill: &SpillFile, slot: u32, page: &[u8], parts: &[Range<u64>]) -> Result<u64> {
    // SAFETY: tests give pages of a slot's size, and the copy is aligned.
    unsafe { spill.write(slot, aligned(page).as_ptr(), parts) }
}

fn read(spill: &SpillFile, slot: u32, bytes: u64) -> Result<&'static [u8]> {
    let frame = aligned(&vec![0; bytes as usize]);
    // SAFETY: tests give a slot's size, and the frame is aligned.
    unsafe { spill.read(slot, frame.as_mut_ptr()) }.map(|_| &*frame)
}

/// The only way to the spill file in `dir`: this process's own descriptor.
fn descriptor_in(dir: &Path) -> PathBuf {
    let dir = dir.canonicalize().unwrap();
    let mut links = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    links.find(|link| fs::read_link(link).is_ok_and(|to| to.parent() == Some(&dir))).unwrap()
}

#[test]
fn pages_make_the_round_trip_from_many_threads() {
    const BYTES: u64 = 5 << 20;
    let dir = scratch();
    let spill = &SpillFile::create(dir.path(), BYTES).unwrap();
    let trip = |slot: u32| {
        let (mut rng, page) = (fastrand::Rng::with_seed(slot.into()), random(slot.into(), BYTES as usize));
        spill.reserve(slot).unwrap();
        // One part of several pieces, a few parts, and more than a ring holds at once.
        for count in [0, 3, 150] {
            let mut ends: Vec<_> = (0..2 * count).map(|_| rng.u64(..BYTES)).chain([0, BYTES]).collect();
            ends.sort_unstable();
            let parts: Vec<_> = ends.chunks(2).map(|pair| pair[0]..pair[1]).collect();
            let (written, back) =
                (write(spill, slot, &page, &parts).unwrap(), read(spill, slot, BYTES).unwrap());
            let wanted: u64 = parts.iter().map(|part| part.end - part.start).sum();
            assert!((wanted..=wanted + 2 * ALIGN * count).contains(&written), "slot {slot}");
            for part in parts.iter().map(|part| part.start as usize..part.end as usize) {
                assert!(back[part.clone()] == page[part], "slot {slot}, {count} gaps");
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|slot| _ = scope.spawn(move || trip(slot))));
}

#[test]
fn it_is_private_and_nameless_and_gives_space_back() {
    let dir = scratch();
    let spill = SpillFile::create(dir.path(), SLOT).unwrap();
    let inspect = || fs::metadata(descriptor_in(dir.path())).unwrap();
    assert_eq!((inspect().nlink(), inspect().mode() & 0o777), (0, 0o600));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    assert!(SpillFile::free_space(dir.path()).unwrap() > 0);
    write(&spill, 3, &random(0, SLOT as usize), WHOLE).unwrap();
    spill.release(3);
    assert!(inspect().blocks() * 512 < SLOT);
    assert!(read(&spill, 3, SLOT).is_err());
}

#[test]
fn a_directory_that_is_missing_or_in_memory_is_told() {
    let text = SpillFile::create("/no/such".as_ref(), SLOT).unwrap_err().to_string();
    assert_eq!(text, "cannot create the spill file in /no/such: No such file or directory; check the path");
    if let Ok(spill) = SpillFile::create("/dev/shm".as_ref(), SLOT) {
        assert!(spill.is_in_memory());
    }
}

#[test]
fn damage_on_the_disk_is_an_error_that_names_the_file() {
    let (dir, page) = (scratch(), random(0, SLOT as usize));
    let spill = SpillFile::create(dir.path(), SLOT).unwrap();
    (0..3).for_each(|slot| assert_eq!(write(&spill, slot, &page, WHOLE), Ok(SLOT)));
    let disk = fs::OpenOptions::new().write(true).open(descriptor_in(dir.path())).unwrap();
    disk.write_all_at(&[page[777] ^ 4], SLOT + 777).and_then(|()| disk.set_len(2 * SLOT + 5000)).unwrap();
    for (slot, cause) in [(1, Cause::Corrupt { offset: SLOT }), (2, Cause::Ended { offset: 2 * SLOT + 5000 })]
    {
        let error = read(&spill, slot, SLOT).unwrap_err();
        assert!(error.cause() == cause && error.to_string().contains(&spill.name()), "{error}");
    }
    assert!(read(&spill, 0, SLOT).unwrap() == page);
}

#[test]
fn a_call_that_fails_can_be_repeated() {
    let (dir, page) = (scratch(), random(0, SLOT as usize));
    let spill = SpillFile::create(dir.path(), SLOT).unwrap();
    let trip =
        || spill.reserve(0).and_then(|()| write(&spill, 0, &page, WHOLE)).and_then(|_| read(&spill, 0, SLOT));
    for (call, fault, words) in [
        (Call::Reserve, Fault::Full, "No space left on device; free space"),
        (Call::Write, Fault::Full, "No space left on device; free space"),
        (Call::Write, Fault::Io, "Input/output error"),
        (Call::Read, Fault::Io, "Input/output error"),
        (Call::Read, Fault::Short, "came up short"),
        (Call::Read, Fault::Flip, "fails its checksum"),
    ] {
        let _fault = inject(dir.path(), call, 1, fault);
        let error = trip().unwrap_err();
        assert!(error.to_string().contains(words) && error.to_string().contains(&spill.name()), "{error}");
        assert_eq!(error.is_full(), fault == Fault::Full);
        assert!(trip().unwrap() == page, "after {fault:?}");
    }
}

#[test]
fn refusals_of_direct_io_fall_back_and_cache_nothing() {
    for fault in [Fault::Partial, Fault::NoPin, Fault::NoDirect] {
        for call in [Call::Write, Call::Read] {
            let (dir, page) = (scratch(), random(0, SLOT as usize));
            let spill = SpillFile::create(dir.path(), SLOT).unwrap();
            let (was_direct, injected) = (spill.is_direct(), inject(dir.path(), call, 1, fault));
            for slot in 0..2 {
                write(&spill, slot, &page, WHOLE).unwrap();
                assert!(read(&spill, slot, SLOT).unwrap() == page, "{fault:?} in {call:?}");
            }
            assert!(injected.has_struck());
            assert_eq!(spill.is_direct(), was_direct && fault != Fault::NoDirect);
            let view = File::open(descriptor_in(dir.path()), Access::Read).unwrap();
            assert!(spill.is_in_memory() || !(view.is_cached(0, SLOT) || view.is_cached(SLOT, SLOT)));
        }
    }
}
