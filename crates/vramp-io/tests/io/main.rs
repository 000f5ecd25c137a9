//! Source files and spill files on the disk that holds the build, with each fallback and each fault.

mod file;
mod spill;

use std::process::Command;

use tempfile::TempDir;
use vramp_io::ALIGN;

/// A directory that is not likely to be in memory, as `/tmp` may be.
fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn random(seed: u64, bytes: usize) -> Vec<u8> {
    let mut contents = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut contents);
    contents
}

/// A copy of `contents` that is aligned for direct I/O. It is never freed.
fn aligned(contents: &[u8]) -> &'static mut [u8] {
    let room = vec![0; contents.len() + ALIGN as usize].leak();
    let start = room.as_ptr().align_offset(ALIGN as usize);
    room[start..][..contents.len()].copy_from_slice(contents);
    &mut room[start..][..contents.len()]
}

/// Runs the tests that `filter` picks in a process of their own, with one variable set.
#[track_caller]
fn rerun(filter: &str, (variable, value): (&str, &str)) {
    let output =
        Command::new(std::env::current_exe().unwrap()).arg(filter).env(variable, value).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && !text.contains(" 0 passed"),
        "{variable}={value}: {}\n{text}",
        output.status
    );
}

#[test]
fn each_fallback_moves_the_same_bytes() {
    rerun("round_trip", ("VRAMP_TEST_IO", "threads"));
    rerun("round_trip", ("VRAMP_TEST_IO", "buffered"));
    rerun("round_trip", ("VRAMP_TEST_FAULT", "read:1+:partial,write:2+:no-pin"));
}

#[test]
fn a_limit_on_file_size_is_an_error_and_no_signal() {
    if std::env::var_os("LIMITED").is_none() {
        return rerun("a_limit_on_file_size", ("LIMITED", "1"));
    }
    let limit = rustix::process::Rlimit { current: Some(ALIGN), maximum: Some(ALIGN) };
    rustix::process::setrlimit(rustix::process::Resource::Fsize, limit).unwrap();
    let (dir, frame) = (scratch(), aligned(&[1; ALIGN as usize]));
    let spill = vramp_io::SpillFile::create(dir.path(), ALIGN).unwrap();
    let file = vramp_io::File::open(dir.path().join("out"), vramp_io::Access::Create).unwrap();
    spill.reserve(0).unwrap();
    file.write_at(0, frame).unwrap();
    // SAFETY: the frame is a slot's size, and aligned.
    let written = unsafe { spill.write(1, frame.as_ptr(), std::slice::from_ref(&(0..1))) };
    for error in [spill.reserve(1).unwrap_err(), written.unwrap_err(), file.write_at(1, frame).unwrap_err()] {
        assert!(error.is_full() && error.to_string().contains("ulimit -f"), "{error}");
    }
}
