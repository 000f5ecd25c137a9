//! Files to and from the device: any range, in order with the queue, and with each fault.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::SystemTime;

use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;
use vramp_device::{Addr, Device};
use vramp_io::faults::{Call, Fault, inject};
use vramp_io::{Access, Cause, File};
use vramp_runtime::{Error, Operation, Part, Result, Use};

use crate::rig::{PAGE, Rig, config, device, eventually};
use crate::spy;

fn random(seed: u64, bytes: u64) -> Vec<u8> {
    let mut contents = vec![0; bytes as usize];
    fastrand::Rng::with_seed(seed).fill(&mut contents);
    contents
}

/// A file of random bytes, and a buffer of as many zeros.
struct Pair {
    file: File,
    path: PathBuf,
    contents: Vec<u8>,
    whole: Part,
    _dir: TempDir,
}

impl Rig {
    fn pair(&self, seed: u64, bytes: u64) -> Pair {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (path, contents) = (dir.path().join("data"), random(seed, bytes));
        fs::write(&path, &contents).unwrap();
        fs::File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let whole = Part { address: self.allocate(0, bytes).unwrap(), offset: 0, bytes };
        self.on_bytes(whole, |bytes| bytes.fill(0));
        self.synchronize().unwrap();
        Pair { file: File::open(&path, Access::Write).unwrap(), path, contents, whole, _dir: dir }
    }

    fn read_on(&self, stream: usize, file: &File, parts: &[Part]) -> Result<()> {
        // SAFETY: the streams live as long as the rig, and tests give their own memory.
        unsafe { self.runtime.read_file(file, parts, self.streams[stream].into()) }
    }

    fn write(&self, file: &File, parts: &[Part]) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.runtime.write_file(file, parts, self.streams[0].into()) }
    }

    /// Queues a kernel on the bytes of a part.
    fn on_bytes(&self, Part { address, bytes, .. }: Part, kernel: impl FnOnce(&mut [u8]) + Send + 'static) {
        // SAFETY: the stream lives as long as the rig, and the runtime keeps the bytes mapped.
        unsafe {
            let job = move || kernel(std::slice::from_raw_parts_mut(address as *mut u8, bytes as usize));
            let enqueue = || self.device.cpu.enqueue(self.streams[0], job).unwrap();
            let uses = [Use::Bytes(address..address + bytes)];
            self.runtime.submit(self.streams[0].into(), Operation::named("bytes"), &uses, enqueue).unwrap();
        }
    }

    fn bytes_of(&self, part: Part) -> Vec<u8> {
        let (sender, receiver) = mpsc::channel();
        self.on_bytes(part, move |bytes| sender.send(bytes.to_vec()).unwrap());
        receiver.recv().unwrap()
    }

    /// Holds the first stream up until the result is dropped.
    fn hold_up(&self) -> mpsc::Sender<()> {
        let (gate, opened) = mpsc::channel();
        self.device.cpu.enqueue(self.streams[0], move || _ = opened.recv()).unwrap();
        gate
    }
}

impl Pair {
    fn uncache(&self) {
        let plain = fs::File::open(&self.path).unwrap();
        plain.sync_all().unwrap();
        fadvise(&plain, 0, None, Advice::DontNeed).unwrap();
    }

    #[track_caller]
    fn cause_of(&self, result: Result<()>) -> Cause {
        let Err(Error::File(error)) = result else { panic!("{result:?} is no file's error") };
        assert!(error.to_string().contains(self.path.to_str().unwrap()), "{error}");
        error.cause()
    }
}

/// Ranges that do not overlap, of all lengths, and some side by side.
fn scatter(rng: &mut fastrand::Rng, bytes: u64) -> Vec<(u64, u64)> {
    let count = [2, 6, 200][rng.usize(..3)];
    let mut ends: Vec<_> = (0..count).map(|_| rng.u64(..bytes)).chain([bytes]).collect();
    ends.sort_unstable();
    let mut ranges: Vec<_> = ends.windows(2).map(|pair| (pair[0], pair[1] - pair[0])).collect();
    rng.shuffle(&mut ranges);
    ranges.truncate(count * 2 / 3);
    ranges
}

#[test]
fn any_parts_move_both_ways_in_a_buffer_larger_than_the_budget() {
    for seed in 0..4 {
        let (rig, mut rng) = (Rig::new(config(8, 64)), fastrand::Rng::with_seed(seed));
        let mut pair = rig.pair(seed, 24 * PAGE + rng.u64(..PAGE));
        let (Part { address, bytes: size, .. }, mut memory) = (pair.whole, vec![0; pair.contents.len()]);
        let (mut read, mut written) = (0, 0);
        for step in 0..8 {
            let (is_read, mut parts) = (step % 2 == 0, Vec::new());
            for (start, bytes) in scatter(&mut rng, size) {
                let other = rng.u64(..=size - bytes);
                let (at, offset) = if is_read { (start, other) } else { (other, start) };
                parts.push(Part { address: address + at, offset, bytes });
                let in_memory = &mut memory[at as usize..][..bytes as usize];
                let in_file = &mut pair.contents[offset as usize..][..bytes as usize];
                let (to, from, count) = if is_read {
                    (in_memory, in_file, &mut read)
                } else {
                    (in_file, in_memory, &mut written)
                };
                to.copy_from_slice(from);
                *count += bytes;
            }
            if step % 4 == 2 {
                pair.uncache();
            }
            if is_read { rig.read_on(0, &pair.file, &parts) } else { rig.write(&pair.file, &parts) }.unwrap();
        }
        assert!(rig.bytes_of(pair.whole) == memory, "seed {seed}");
        assert!(fs::read(&pair.path).unwrap() == pair.contents, "seed {seed}");
        let stats = rig.runtime.stats();
        assert_eq!((stats.file_read_bytes, stats.file_written_bytes), (read, written), "seed {seed}");
        assert!(stats.bytes_out > 0, "seed {seed} never paged");
        rig.finish();
    }
}

#[test]
fn pieces_of_full_size_keep_the_bytes_beside_their_edges() {
    let rig = Rig::on(device(1 << 17), config(1 << 17, 0)).unwrap();
    let mut pair = rig.pair(0, (13 << 20) + 321);
    pair.uncache();
    rig.read_on(0, &pair.file, &[pair.whole]).unwrap();
    rig.write(&pair.file, &[Part { offset: 1001, bytes: 12 << 20, ..pair.whole }]).unwrap();
    pair.contents.copy_within(..12 << 20, 1001);
    assert!(fs::read(&pair.path).unwrap() == pair.contents);
    assert_eq!(rig.device.count("copy"), 4 + 4);
    rig.finish();
}

#[test]
fn statistics_tell_cached_bytes_from_cold_ones() {
    let rig = Rig::new(config(32, 0));
    let pair = rig.pair(0, 8 * PAGE);
    rig.read_on(0, &pair.file, &[pair.whole]).unwrap();
    assert_eq!(rig.runtime.stats().file_cached_bytes, 8 * PAGE);
    pair.uncache();
    if pair.file.direct_fd().is_some() && !pair.file.is_cached(0, 8 * PAGE) {
        rig.read_on(0, &pair.file, &[pair.whole]).unwrap();
        let stats = rig.runtime.stats();
        assert_eq!((stats.file_read_bytes, stats.file_cached_bytes), (16 * PAGE, 8 * PAGE));
    }
    assert!(rig.bytes_of(pair.whole) == pair.contents);
    rig.finish();
}

#[test]
fn a_read_lands_between_its_neighbours_without_waiting_for_them() {
    let rig = Rig::new(config(32, 0));
    let (pair, gate) = (rig.pair(0, 3 * PAGE + 5), rig.hold_up());
    rig.on_bytes(pair.whole, |bytes| {
        bytes.iter_mut().for_each(|byte| assert_eq!(std::mem::replace(byte, 9), 0))
    });
    rig.read_on(0, &pair.file, &[pair.whole]).unwrap();
    rig.on_bytes(pair.whole, |bytes| bytes.reverse());
    let copy = File::open(pair.path.with_extension("copy"), Access::Create).unwrap();
    let copies = rig.device.count("copy");
    std::thread::scope(|scope| {
        scope.spawn(|| rig.write(&copy, &[Part { offset: 3, ..pair.whole }]).unwrap());
        eventually("the write queued a copy", || rig.device.count("copy") > copies);
        assert_eq!(copy.size(), 0);
        drop(gate);
    });
    assert!(fs::read(copy.path()).unwrap().iter().rev().eq(pair.contents.iter().chain(&[0; 3])));
    rig.finish();
}

#[test]
fn a_queue_that_is_held_up_takes_bounded_staging_and_stops_no_other() {
    let rig = Rig::new(config(100, 0));
    let (first, second) = (rig.pair(0, 50 * PAGE), rig.pair(1, 20 * PAGE));
    let (mailboxes, gate) = (rig.device.count("create_mailbox"), rig.hold_up());
    std::thread::scope(|scope| {
        scope.spawn(|| rig.read_on(0, &first.file, &[first.whole]).unwrap());
        eventually("staging ran out", || rig.runtime.stats().file_read_bytes == 32 * PAGE);
        rig.read_on(1, &second.file, &[second.whole]).unwrap();
        assert_eq!(rig.device.count("create_mailbox") - mailboxes, 33);
        drop(gate);
    });
    rig.synchronize().unwrap();
    assert!(rig.bytes_of(first.whole) == first.contents && rig.bytes_of(second.whole) == second.contents);
    rig.finish();
}

#[test]
fn memory_outside_the_heap_works_before_and_after_a_reset() {
    let rig = Rig::new(config(32, 0));
    let pair = rig.pair(0, 2 * PAGE);
    for _ in 0..2 {
        let mut memory = vec![0; 2 * PAGE as usize];
        rig.read_on(0, &pair.file, &[Part { address: memory.as_mut_ptr() as Addr, ..pair.whole }]).unwrap();
        rig.synchronize().unwrap();
        assert!(memory == pair.contents);
        // SAFETY: all work has finished, and the runtime is told of the context.
        unsafe {
            rig.runtime.forget_context(rig.device.describe_stream(rig.streams[0]).unwrap().context);
            rig.runtime.outlive_reset(|| assert!(!rig.device.leaks().contains(&"create_mailbox")));
        }
    }
    rig.finish();
}

#[test]
fn one_bad_part_is_refused_before_any_is_copied() {
    let rig = Rig::new(config(32, 0));
    let pair = rig.pair(0, 1000);
    let whole = pair.whole;
    for offset in [1, u64::MAX] {
        let result = rig.read_on(0, &pair.file, &[whole, Part { offset, ..whole }]);
        assert_eq!(pair.cause_of(result), Cause::PastEnd { offset, bytes: 1000, size: 1000 });
    }
    for address in [whole.address + 1, 0, u64::MAX, rig.runtime.heap().start - 1] {
        let (parts, stray) =
            ([whole, Part { address, ..whole }], Err(Error::OutOfBounds { address, bytes: 1000 }));
        assert_eq!(
            [rig.read_on(0, &pair.file, &parts), rig.write(&pair.file, &parts)],
            [stray.clone(), stray]
        );
    }
    let too_far = pair.cause_of(rig.write(&pair.file, &[whole, Part { offset: u64::MAX, ..whole }]));
    assert_eq!(too_far, Cause::System { action: "write", errno: libc::EFBIG });
    assert_eq!(
        pair.cause_of(rig.write(&File::open(&pair.path, Access::Read).unwrap(), &[whole])),
        Cause::ReadOnly
    );
    rig.write(&pair.file, &[Part { offset: 5000, bytes: 0, ..whole }]).unwrap();
    assert_eq!((rig.device.count("copy"), pair.file.size()), (0, 1000));
    rig.finish();
}

#[test]
fn a_disk_that_fails_is_named_and_no_wrong_byte_lands() {
    let rig = Rig::new(config(64, 0));
    for (seed, fault, call) in [
        (0, Fault::Io, Call::Read),
        (1, Fault::Short, Call::Read),
        (2, Fault::Full, Call::Write),
        (3, Fault::Io, Call::Write),
    ] {
        let pair = rig.pair(seed, 12 * PAGE);
        let trip =
            || rig.read_on(0, &pair.file, &[pair.whole]).and_then(|()| rig.write(&pair.file, &[pair.whole]));
        let _fault = inject(&pair.path, call, 5, fault);
        match (pair.cause_of(trip()), fault) {
            (Cause::System { errno: libc::EIO, .. }, Fault::Io)
            | (Cause::System { errno: libc::ENOSPC, .. }, Fault::Full)
            | (Cause::Ended { .. }, Fault::Short) => {}
            wrong => panic!("{wrong:?}"),
        }
        assert!(
            rig.bytes_of(pair.whole)
                .iter()
                .zip(&pair.contents)
                .all(|(&got, &wanted)| got == 0 || got == wanted)
        );
        trip().unwrap();
        assert!(rig.bytes_of(pair.whole) == pair.contents && fs::read(&pair.path).unwrap() == pair.contents);
    }
    rig.finish();
}

#[test]
fn a_source_that_shrinks_or_changes_midway_gives_none_of_its_new_bytes() {
    for now in [46 * PAGE, 33 * PAGE + 1] {
        let rig = Rig::new(config(64, 0));
        let (pair, gate) = (rig.pair(0, 46 * PAGE), rig.hold_up());
        let result = std::thread::scope(|scope| {
            let reader = scope.spawn(|| rig.read_on(0, &pair.file, &[pair.whole]));
            eventually("staging ran out", || rig.runtime.stats().file_read_bytes == 32 * PAGE);
            fs::write(&pair.path, random(1, now)).unwrap();
            drop(gate);
            reader.join().unwrap()
        });
        assert_eq!(pair.cause_of(result), Cause::Changed { was: 46 * PAGE, now });
        let mut wanted = pair.contents.clone();
        wanted[32 * PAGE as usize..].fill(0);
        assert!(rig.bytes_of(pair.whole) == wanted);
        rig.finish();
    }
}

#[test]
fn a_device_call_that_fails_leaks_nothing_and_spoils_no_later_transfer() {
    for call in ["create_mailbox", "create_event", "copy", "record", "is_complete"] {
        for turns in [0..1, 3..4, 3..u64::MAX] {
            let rig = Rig::new(config(64, 0));
            let pair = rig.pair(0, 20 * PAGE);
            rig.runtime.stop_background();
            let trip = || {
                rig.read_on(0, &pair.file, &[pair.whole]).and_then(|()| rig.write(&pair.file, &[pair.whole]))
            };
            rig.device.set_fault(Some(spy::Fault { call, turns: turns.clone(), as_out_of_memory: false }));
            let result = trip();
            assert!(
                matches!(result, Err(Error::Device(_))) || call == "create_mailbox",
                "{call} {turns:?}: {result:?}"
            );
            rig.device.set_fault(None);
            trip().unwrap();
            assert!(
                rig.bytes_of(pair.whole) == pair.contents && fs::read(&pair.path).unwrap() == pair.contents
            );
            rig.finish();
        }
    }
}
