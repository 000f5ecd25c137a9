//! Files through the CUDA back end and the stand-ins for the driver and for cuFile.

use std::cell::Cell;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;
use vramp_device::cuda::{CudaDevice, Scope, sys};
use vramp_device::storage::Storage;
use vramp_device::{Addr, Device, Error, Stream};
use vramp_io::{Access, File};
use vramp_runtime::{Config, Operation, Part, Runtime, Use};

const MIB: u64 = 1 << 20;
const BUDGET: u64 = 64 * MIB;
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

vramp_device::driver_functions! {
    fn cuDevicePrimaryCtxReset_v2(device: i32);
    fn cuLaunchHostFunc(stream: usize, function: extern "C" fn(usize), argument: usize);
}

/// `standinCufile` in `cufile.c`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct Figures {
    opens: u64,
    offers: u64,
    files: u64,
    registrations: u64,
    buffers: u64,
    transfers: u64,
    misuses: u64,
    calls_off_workers: u64,
    faulty_transfer: u64,
    fault: i64,
    refuses_buffers: u64,
}

/// Loads both libraries by their paths, as a Python wheel would, and gives the address of the figures.
static CUFILE: LazyLock<Mutex<usize>> = LazyLock::new(|| {
    let (target, cufile) = (Path::new(SCRATCH).join("standin"), Path::new(SCRATCH).join("libcufile.so"));
    let run = |command: &mut Command| assert!(command.status().unwrap().success(), "{command:?}");
    run(Command::new(env!("CARGO"))
        .args(["build", "-q", "-p", "vramp-standin", "--target-dir"])
        .arg(&target));
    let flags = "-D_GNU_SOURCE -Wall -Wextra -Werror -shared -fPIC -pthread -Wl,-soname,libcufile.so.0";
    run(Command::new("cc")
        .args(flags.split(' '))
        .args(["../vramp-standin/cufile.c", "-ldl", "-o"])
        .arg(&cufile));
    // SAFETY: the other tests wait for this, and the names are C strings.
    unsafe {
        std::env::set_var("STANDIN_LEAST_ALIGNMENT", "1");
        let [_, cufile] = [target.join("debug/libcuda_standin.so"), cufile].map(|path| {
            let library =
                libc::dlopen(CString::new(path.as_os_str().as_bytes()).unwrap().as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null(), "cannot load {path:?}");
            library
        });
        Mutex::new(libc::dlsym(cufile, c"standinCufile".as_ptr()) as usize)
    }
});

/// A runtime that has the stand-ins to itself.
struct Rig {
    runtime: Runtime,
    device: Arc<CudaDevice>,
    stream: Cell<Stream>,
    folder: TempDir,
    cufile: Cufile,
}

struct Cufile(MutexGuard<'static, usize>);

impl Cufile {
    fn get(&self) -> Figures {
        // SAFETY: no call of the library is running.
        unsafe { *(*self.0 as *const Figures) }
    }

    fn set(&self, edit: impl FnOnce(&mut Figures)) {
        // SAFETY: no call of the library is running.
        edit(unsafe { &mut *(*self.0 as *mut Figures) });
    }
}

impl Drop for Cufile {
    fn drop(&mut self) {
        let left @ Figures { files, buffers, misuses, calls_off_workers, opens, .. } = self.get();
        assert!(
            std::thread::panicking() || (files + buffers + misuses + calls_off_workers == 0 && opens <= 1),
            "{left:?}"
        );
    }
}

impl Rig {
    fn new(gds: bool) -> Rig {
        let cufile = Cufile(CUFILE.lock());
        cufile.set(|figures| *figures = Figures { opens: figures.opens, ..Figures::default() });
        let (device, mut config) = (Arc::new(CudaDevice::open(0).unwrap()), Config::new(BUDGET, 4 * BUDGET));
        config.gds = Some(gds);
        let runtime = Runtime::new(device.clone(), config).unwrap();
        let stream = Cell::new(device.create_stream().unwrap());
        Rig { runtime, device, stream, folder: TempDir::new_in(SCRATCH).unwrap(), cufile }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A file of random bytes, none of which the page cache has.
    fn cold_file(&self, name: &str, len: u64) -> (File, Vec<u8>) {
        let mut bytes = vec![0; len as usize];
        fastrand::Rng::with_seed(len).fill(&mut bytes);
        std::fs::write(self.path(name), &bytes).unwrap();
        self.chill(name);
        (File::open(self.path(name), Access::Write).unwrap(), bytes)
    }

    fn chill(&self, name: &str) {
        let file = std::fs::File::open(self.path(name)).unwrap();
        file.sync_data().unwrap();
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }

    fn allocate(&self, bytes: u64) -> Addr {
        // SAFETY: no queue is named.
        unsafe { self.runtime.allocate(bytes.into(), None) }.unwrap()
    }

    fn read(&self, file: &File, address: Addr, offset: u64, bytes: u64) -> vramp_runtime::Result<()> {
        // SAFETY: the stream is the rig's, and the address is in the heap.
        unsafe { self.runtime.read_file(file, &[Part { address, offset, bytes }], self.stream.get().into()) }
    }

    fn write(&self, file: &File, address: Addr, offset: u64, bytes: u64) {
        // SAFETY: the stream is the rig's, and the address is in the heap.
        unsafe {
            self.runtime.write_file(file, &[Part { address, offset, bytes }], self.stream.get().into())
        }
        .unwrap();
    }

    #[track_caller]
    fn assert_holds(&self, address: Addr, wanted: &[u8]) {
        for (at, wanted) in (address..).step_by(4 * MIB as usize).zip(wanted.chunks(4 * MIB as usize)) {
            let (mut found, stream) = (vec![0; wanted.len()], self.stream.get());
            let uses = [Use::Bytes(at..at + wanted.len() as u64)];
            // SAFETY: the stream is the rig's, and `submit` puts the bytes in place.
            let copied = unsafe {
                self.runtime.submit(stream.into(), Operation::COPY_OUT, &uses, || {
                    self.device.download(&mut found, at, stream)
                })
            };
            copied.unwrap().unwrap();
            assert!(found == wanted, "wrong bytes from {} on", at - address);
        }
    }

    /// Reads a whole file into a new buffer and checks it. Returns how much went through cuFile.
    #[track_caller]
    fn load(&self, (file, bytes): &(File, Vec<u8>)) -> u64 {
        let (before, buffer) = (self.runtime.stats(), self.allocate(file.size()));
        self.read(file, buffer, 0, file.size()).unwrap();
        self.assert_holds(buffer, bytes);
        let after = self.runtime.stats();
        assert_eq!(after.file_read_bytes - before.file_read_bytes, file.size());
        after.gds_read_bytes - before.gds_read_bytes
    }
}

#[test]
fn any_range_is_read_and_written_through_buffers_that_are_registered_once() {
    let (rig, mut rng) = (Rig::new(true), fastrand::Rng::with_seed(5));
    assert_eq!(rig.runtime.stats().unpaged_bytes, 0);
    let (source, bytes) = rig.cold_file("source", 6 * MIB + 77);
    let (target, mut expected) = rig.cold_file("target", MIB + 5);
    let (buffer, mut in_all, mut whole) = (rig.allocate(7 * MIB), 0, 0);
    for round in 0..8 {
        let (offset, skew, place) = (rng.u64(..3 * MIB), rng.u64(..999), rng.u64(..5 * MIB));
        let len = if round % 2 == 0 { source.size() - offset } else { rng.u64(MIB / 8..3 * MIB) };
        let wanted = &bytes[offset as usize..][..len as usize];
        rig.read(&source, buffer + skew, offset, len).unwrap();
        rig.assert_holds(buffer + skew, wanted);
        rig.write(&target, buffer + skew, place, len);
        expected.resize(expected.len().max((place + len) as usize), 0);
        expected[place as usize..][..len as usize].copy_from_slice(wanted);
        in_all += len;
        whole += (place + len) / 4096 * 4096 - place.next_multiple_of(4096);
    }
    assert!(std::fs::read(target.path()).unwrap() == expected);
    target.check_unchanged().unwrap();
    let (stats, figures) = (rig.runtime.stats(), rig.cufile.get());
    assert_eq!(
        (stats.gds_read_bytes, stats.gds_written_bytes, stats.file_written_bytes),
        (in_all, whole, in_all)
    );
    assert_eq!((figures.offers, figures.registrations), (2, figures.buffers));
    assert_eq!(stats.unpaged_bytes, BUDGET / 16);
}

#[test]
fn a_file_larger_than_the_budget_pages_with_the_pool_inside_the_budget() {
    let rig = Rig::new(true);
    let free = rig.device.free_memory().unwrap();
    assert_eq!(rig.load(&rig.cold_file("large", BUDGET + 8 * MIB)), BUDGET + 8 * MIB);
    let stats = rig.runtime.stats();
    assert!(stats.bytes_out > 0 && stats.peak_held_bytes + stats.unpaged_bytes <= BUDGET, "{stats:?}");
    assert!(free - rig.device.free_memory().unwrap() <= BUDGET);
}

#[test]
fn file_backed_buffers_use_the_pool_that_they_find_and_never_make_it() {
    let rig = Rig::new(true);
    let (file, bytes) = rig.cold_file("weights", 3 * MIB);
    let file = Arc::new(File::open(file.path(), Access::Read).unwrap());
    let map = || rig.runtime.map_file(&file, 77, 3 * MIB - 77, 0).unwrap();
    let first = map();
    rig.assert_holds(first, &bytes[77..]);
    let read = rig.runtime.stats().gds_read_bytes;
    assert_eq!(read, 3 * MIB - 77);
    let second = map();
    rig.runtime.set_budget(BUDGET / 2).unwrap();
    rig.assert_holds(second, &bytes[77..]);
    let stats = rig.runtime.stats();
    assert_eq!((stats.gds_read_bytes, stats.unpaged_bytes), (read, 0));
}

#[test]
fn a_declined_file_is_offered_once_takes_no_pool_and_spoils_no_other() {
    let rig = Rig::new(true);
    let declined = rig.cold_file("declined", MIB);
    assert_eq!([rig.load(&declined), rig.load(&declined)], [0, 0]);
    rig.write(&declined.0, rig.allocate(MIB), 0, MIB);
    let (stats, figures) = (rig.runtime.stats(), rig.cufile.get());
    assert_eq!((figures.offers, figures.registrations, stats.peak_unpaged_bytes), (1, 0, 0));
    assert_eq!(rig.load(&rig.cold_file("other", MIB)), MIB);
}

#[test]
fn nothing_is_offered_when_it_is_off_or_the_bytes_are_few_or_cached() {
    let rig = Rig::new(false);
    assert_eq!((rig.load(&rig.cold_file("cold", MIB)), rig.cufile.get().offers), (0, 0));
    drop(rig);
    let rig = Rig::new(true);
    let (small, cached) = (rig.cold_file("small", 5000), rig.cold_file("cached", MIB));
    std::fs::read(cached.0.path()).unwrap();
    assert_eq!([rig.load(&small), rig.load(&cached), rig.cufile.get().offers], [0; 3]);
}

#[test]
fn after_an_error_or_a_short_transfer_the_file_goes_through_pinned_memory() {
    let rig = Rig::new(true);
    let len = 5 * MIB;
    for fault in [-1, -5030, 0, 8192] {
        let fail_second = || rig.cufile.set(|it| (it.faulty_transfer, it.fault) = (it.transfers + 2, fault));
        let source = rig.cold_file(&format!("source{fault}"), len);
        fail_second();
        assert!((1..len).contains(&rig.load(&source)), "{fault}");
        let (buffer, transfers) = (rig.allocate(len), rig.cufile.get().transfers);
        rig.read(&source.0, buffer, 0, len).unwrap();
        assert_eq!(rig.cufile.get().transfers, transfers);

        let target = File::open(rig.path("target"), Access::Create).unwrap();
        let before = rig.runtime.stats();
        fail_second();
        rig.write(&target, buffer, 0, len);
        assert!(std::fs::read(target.path()).unwrap() == source.1, "{fault}");
        let after = rig.runtime.stats();
        assert_eq!(after.file_written_bytes - before.file_written_bytes, len);
        assert!((1..len).contains(&(after.gds_written_bytes - before.gds_written_bytes)), "{fault}");
    }
}

#[test]
fn a_file_that_shrinks_or_changes_fails_by_name_and_leaves_the_buffer_alone() {
    let rig = Rig::new(true);
    let changes: [fn(&std::fs::File); 2] = [
        |file| file.set_len(MIB / 2).unwrap(),
        |file| file.write_all_at(b"new", 9).and_then(|()| file.set_modified(std::time::UNIX_EPOCH)).unwrap(),
    ];
    for change in changes {
        let ((file, bytes), buffer) = (rig.cold_file("weights", MIB), rig.allocate(MIB));
        rig.read(&file, buffer, 0, MIB).unwrap();
        change(&std::fs::File::options().write(true).open(file.path()).unwrap());
        rig.chill("weights");
        let transfers = rig.cufile.get().transfers;
        let message = rig.read(&file, buffer, 0, MIB).unwrap_err().to_string();
        assert!(message.contains("weights") && rig.cufile.get().transfers > transfers, "{message}");
        rig.assert_holds(buffer, &bytes);
    }
}

#[test]
fn buffers_that_are_refused_or_over_the_budget_cost_nothing() {
    let rig = Rig::new(true);
    let file = rig.cold_file("file", MIB);
    rig.runtime.charge(BUDGET / 2);
    assert_eq!([rig.load(&file), rig.cufile.get().registrations], [0, 0]);
    rig.runtime.refund(BUDGET / 2);

    rig.cufile.set(|figures| figures.refuses_buffers = 1);
    let outside = || rig.device.free_memory().unwrap() + rig.runtime.stats().held_bytes;
    let before = outside();
    assert_eq!([rig.load(&file), rig.runtime.stats().unpaged_bytes, outside()], [0, 0, before]);
    rig.cufile.set(|figures| figures.refuses_buffers = 0);
    rig.runtime.trim(0);
    assert_eq!(rig.load(&file), MIB);
}

#[test]
fn a_trim_or_a_reset_gives_the_pool_back_and_the_next_read_makes_it_again() {
    let rig = Rig::new(true);
    let file = rig.cold_file("file", MIB);
    let outside = || rig.device.free_memory().unwrap() + rig.runtime.stats().held_bytes;
    let before = outside();
    assert_eq!(rig.load(&file), MIB);
    rig.runtime.trim(BUDGET);
    assert_eq!(before - outside(), rig.runtime.stats().unpaged_bytes);
    assert_ne!(outside(), before);
    rig.runtime.trim(0);
    assert_eq!([rig.cufile.get().buffers, rig.runtime.stats().unpaged_bytes, outside()], [0, 0, before]);

    assert_eq!(rig.load(&file), MIB);
    // SAFETY: all work has finished, and the stream is replaced.
    unsafe {
        rig.runtime.forget_context(rig.device.context());
        let reset = || assert_eq!(cuDevicePrimaryCtxReset_v2(0), sys::SUCCESS);
        rig.runtime.outlive_reset(|| assert_eq!(rig.device.across_reset(true, reset), Ok(true)));
    }
    rig.stream.set(rig.device.create_stream().unwrap());
    assert_eq!([rig.cufile.get().buffers, rig.runtime.stats().unpaged_bytes], [0, 0]);
    assert_eq!(rig.load(&file), MIB);
}

#[test]
fn readers_share_the_pool_and_streams_that_are_held_up_stop_no_other() {
    static GATE: Mutex<()> = Mutex::new(());
    extern "C" fn pass_gate(_: usize) {
        drop(GATE.lock());
    }
    let (rig, len) = (Rig::new(true), MIB / 8);
    let (file, bytes) = rig.cold_file("file", len);
    let (free_stream, buffer) = (rig.stream.get(), rig.allocate(len));
    rig.read(&file, buffer, 0, len).unwrap();
    rig.assert_holds(buffer, &bytes);
    let (pool, gate) = (rig.cufile.get().buffers, GATE.lock());
    let hold_one = |_| {
        let (stream, buffer) = (rig.device.create_stream().unwrap(), rig.allocate(len));
        // SAFETY: the stream is new.
        let status = unsafe {
            Scope::enter(stream.context).map(|_scope| cuLaunchHostFunc(stream.handle, pass_gate, 0))
        };
        assert_eq!(status, Ok(sys::SUCCESS));
        rig.stream.set(stream);
        rig.read(&file, buffer, 0, len).unwrap();
        (stream, buffer)
    };
    let held: Vec<_> = (0..pool).map(hold_one).collect();
    assert_eq!(rig.runtime.stats().gds_read_bytes, (1 + pool) * len);
    rig.stream.set(free_stream);
    let file = (file, bytes);
    assert_eq!(rig.load(&file), 0);
    rig.runtime.trim(0);
    assert_eq!(rig.cufile.get().buffers, pool);
    drop(gate);
    for (stream, buffer) in held {
        rig.stream.set(stream);
        rig.assert_holds(buffer, &file.1);
    }
    assert_eq!([rig.load(&file), rig.cufile.get().registrations], [len, pool]);
}

#[test]
fn the_standin_refuses_what_would_not_be_direct() {
    let rig = Rig::new(true);
    let ((file, _), storage) = (rig.cold_file("file", 8192), &*rig.device as &dyn Storage);
    fn code<T>(result: vramp_device::Result<T>) -> i32 {
        match result {
            Err(Error::Driver { code, .. }) => code,
            _ => 0,
        }
    }
    let block = storage.allocate(MIB).unwrap();
    let buffer = block.next_multiple_of(4096);
    assert_eq!(block % 512, 256);
    // SAFETY: the stand-in checks every argument.
    unsafe {
        let handle = storage.attach(file.direct_fd().unwrap()).unwrap();
        assert_eq!(code(storage.attach(file.direct_fd().unwrap())), 5028);
        assert_eq!(code(storage.register(block, 4096)), 5022);
        assert_eq!(code(storage.register(rig.allocate(8 * MIB).next_multiple_of(4096), 4096)), 5013);
        assert_eq!(code(storage.register(buffer, MIB)), 5014);
        assert_eq!(code(storage.read(handle, buffer, 4096, 0)), 5024);
        storage.register(buffer, 4096).unwrap();
        assert_eq!(code(storage.register(buffer, 4096)), 5023);
        assert_eq!(code(storage.read(handle, buffer, 4096, 512)), 5022);
        assert_eq!(code(storage.read(handle, buffer, 8192, 0)), 5017);
        storage.deregister(buffer).unwrap();
        assert_eq!(code(storage.free(buffer)), sys::INVALID_VALUE);
        storage.free(block).unwrap();
        storage.detach(handle);
    }
    let Figures { misuses, calls_off_workers, .. } = rig.cufile.get();
    assert!(misuses == 8 && calls_off_workers > 0);
    rig.cufile.set(|figures| (figures.misuses, figures.calls_off_workers) = (0, 0));
}
