//! The program's own files.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use rustix::fs::{Advice, CWD, Mode, fadvise, mkfifoat};
use vramp_io::faults::{Call, Fault, inject};
use vramp_io::{ALIGN, Access, Cause, File};

use crate::{aligned, random, scratch};

#[test]
fn ranges_make_the_round_trip_and_leave_their_neighbours() {
    let (dir, mut rng) = (scratch(), fastrand::Rng::with_seed(1));
    let (path, mut model) = (dir.path().join("data"), random(0, 700_001));
    fs::write(&path, &model).unwrap();
    let (file, blocks) = (File::open(&path, Access::Write).unwrap(), aligned(&vec![0; 1 << 20]));
    for step in 0..24 {
        let (offset, new) =
            (rng.usize(..model.len() + 5000), random(step, rng.usize(1..600_000) >> (step % 3 * 6)));
        let staged = &mut blocks[offset % ALIGN as usize + usize::from(step % 4 == 3)..][..new.len()];
        staged.copy_from_slice(&new);
        file.write_at(offset as u64, staged).unwrap();
        model.resize(model.len().max(offset + new.len()), 0);
        model[offset..][..new.len()].copy_from_slice(&new);
        assert_eq!(file.size(), model.len() as u64, "step {step}");

        let bytes = rng.usize(1..600_000);
        let offset = if rng.bool() { model.len() - bytes } else { rng.usize(..model.len() - bytes) };
        file.read_blocks(offset as u64, bytes as u64, blocks).unwrap();
        assert!(blocks[offset % ALIGN as usize..][..bytes] == model[offset..][..bytes], "step {step}");
        file.read_at(offset as u64, &mut blocks[..bytes]).unwrap();
        assert!(blocks[..bytes] == model[offset..][..bytes], "step {step}");
    }
    assert!(fs::read(&path).unwrap() == model);
}

#[test]
fn what_is_no_regular_file_is_refused_by_name() {
    let dir = scratch();
    let pipe = dir.path().join("pipe");
    mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
    for access in [Access::Read, Access::Write, Access::Create] {
        for (path, kind) in
            [(&*pipe, "a pipe"), (dir.path(), "a directory"), ("/dev/null".as_ref(), "a device")]
        {
            let text = File::open(path, access).unwrap_err().to_string();
            assert_eq!(text, format!("{} is {kind}; give the path of a regular file", path.display()));
        }
    }
    let missing = dir.path().join("missing");
    let text = File::open(&missing, Access::Write).unwrap_err().to_string();
    assert_eq!(text, format!("cannot open {}: No such file or directory; check the path", missing.display()));
}

#[test]
fn access_and_size_are_kept_to() {
    let dir = scratch();
    let path = dir.path().join("data");
    fs::write(&path, [7; 10]).unwrap();
    let file = File::open(&path, Access::Read).unwrap();
    assert_eq!(file.write_at(0, &[1]).unwrap_err().cause(), Cause::ReadOnly);
    for offset in [9, u64::MAX] {
        assert_eq!(
            file.read_at(offset, &mut [0; 2]).unwrap_err().cause(),
            Cause::PastEnd { offset, bytes: 2, size: 10 }
        );
    }
    assert_eq!(File::open(&path, Access::Create).unwrap().size(), 0);
}

#[test]
fn another_writer_fails_every_later_read() {
    let dir = scratch();
    let path = dir.path().join("data");
    for (now, words) in
        [(5000, "shrank from 9000 to 5000"), (9000, "changed"), (9001, "grew from 9000 to 9001")]
    {
        let other = fs::File::create(&path).unwrap();
        other.set_len(9000).and_then(|()| other.set_modified(SystemTime::UNIX_EPOCH)).unwrap();
        let file = File::open(&path, Access::Write).unwrap();
        other.write_all_at(&[1], 0).and_then(|()| other.set_len(now)).unwrap();
        // A write of its own does not hide the other's.
        file.write_at(0, &[2]).unwrap();
        for result in [file.read_at(0, &mut [0; 9000]), file.read_blocks(0, 10, aligned(&[0; 4096]))] {
            let text = result.unwrap_err().to_string();
            assert!(text.starts_with(&format!("{} {words}", path.display())), "{text}");
        }
    }
}

#[test]
fn a_file_that_is_replaced_or_removed_stays_readable() {
    let dir = scratch();
    let (path, other, mut bytes) = (dir.path().join("data"), dir.path().join("new"), [0; 3]);
    fs::write(&path, "old").and_then(|()| fs::write(&other, "newer")).unwrap();
    let file = File::open(&path, Access::Read).unwrap();
    fs::rename(&other, &path).unwrap();
    file.read_at(0, &mut bytes).unwrap();
    assert_eq!(&bytes, b"old");
}

#[test]
fn direct_reads_leave_the_cache_cold_until_they_are_refused() {
    let dir = scratch();
    let (path, contents, blocks) = (dir.path().join("data"), random(2, 1 << 20), aligned(&vec![0; 1 << 20]));
    fs::write(&path, &contents).unwrap();
    let (file, plain) = (File::open(&path, Access::Read).unwrap(), fs::File::open(&path).unwrap());
    assert!(file.is_cached(5, 500_000));
    plain.sync_all().unwrap();
    fadvise(&plain, 0, None, Advice::DontNeed).unwrap();
    if file.direct_fd().is_none() || vramp_io::SpillFile::create(dir.path(), ALIGN).unwrap().is_in_memory() {
        return;
    }
    file.read_blocks(0, 1 << 20, blocks).unwrap();
    assert!(!file.is_cached(5, 500_000));

    let _fault = inject(&path, Call::Read, 1, Fault::NoDirect);
    blocks.fill(0);
    file.read_blocks(0, 1 << 20, blocks).unwrap();
    assert!(*blocks == contents && file.direct_fd().is_none() && file.is_cached(5, 500_000));
}
