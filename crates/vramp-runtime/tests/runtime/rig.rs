//! A runtime on a watched CPU device, and arrays whose every use is checked against a host copy.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use vramp_device::cpu::CpuDevice;
use vramp_device::{Addr, Device, Stream};
use vramp_runtime::{Config, Layout, Operation, Result, Runtime, Use};

use crate::host::watched_by;
use crate::spy::Spy;

/// The page size of every budget that these tests use, on any system's own pages.
pub const PAGE: u64 = 64 << 10;
/// Ends a test that would otherwise hang. Nothing is expected to come near it.
pub const FOREVER: Duration = Duration::from_secs(120);

/// Budgets in pages. Nothing happens by the clock unless a test asks for it.
pub fn config(vram: u64, host: u64) -> Config {
    let mut config = Config::new(vram * PAGE, host * PAGE);
    (config.patience, config.linger) = (FOREVER, 10 * FOREVER);
    config
}

pub fn device(pages: u64) -> Arc<Spy> {
    Arc::new(Spy::new(CpuDevice::new(pages * PAGE, PAGE).unwrap()))
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < FOREVER, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A buffer of words, and what it will hold once the work queued so far has run.
pub struct Array {
    pub start: Addr,
    words: Arc<Vec<u64>>,
    is_written: bool,
}

pub struct Rig {
    pub runtime: Runtime,
    pub device: Arc<Spy>,
    /// Two streams for each of up to four threads.
    pub streams: [Stream; 8],
    arrays_made: AtomicU64,
}

impl Rig {
    pub fn new(config: Config) -> Rig {
        Rig::on(device(1024), config).unwrap()
    }

    pub fn on(device: Arc<Spy>, config: Config) -> Result<Rig> {
        let runtime = Runtime::new(device.clone(), config)?;
        let streams = watched_by(None, || [(); 8].map(|()| device.cpu.create_stream().unwrap()));
        Ok(Rig { runtime, device, streams, arrays_made: AtomicU64::new(0) })
    }

    pub fn allocate(&self, stream: usize, layout: impl Into<Layout>) -> Result<Addr> {
        // SAFETY: the streams live as long as the rig, and none captures.
        unsafe { self.runtime.allocate(layout.into(), Some(self.streams[stream].into())) }
    }

    pub fn free(&self, stream: usize, address: Addr) -> Result<()> {
        // SAFETY: the streams live as long as the rig, and tests launch nothing on what they freed.
        unsafe { self.runtime.free(address, Some(self.streams[stream].into())) }
    }

    /// An array that its first launch fills with words that no other holds.
    pub fn array(&self, stream: usize, bytes: u64) -> Result<Array> {
        let (start, number) =
            (self.allocate(stream, bytes)?, self.arrays_made.fetch_add(1, Ordering::Relaxed));
        let words = Arc::new((0..bytes / 8).map(|index| number << 32 | index).collect());
        Ok(Array { start, words, is_written: false })
    }

    /// An array that holds `words` already.
    pub fn adopt(&self, start: Addr, words: &[u64]) -> Array {
        Array { start, words: Arc::new(words.to_vec()), is_written: true }
    }

    /// Arrays that have been filled in turn.
    pub fn filled(&self, count: usize, bytes: u64) -> Vec<Array> {
        let mut arrays: Vec<_> = (0..count).map(|_| self.array(0, bytes).unwrap()).collect();
        self.check(&mut arrays);
        arrays
    }

    /// Queues one kernel that compares each array with its host copy, and then edits it. A wrong
    /// word fails the next `synchronize`.
    pub fn launch(
        &self,
        stream: usize,
        arrays: &mut [Array],
        edit: impl Fn(&mut [u64]) + Send + 'static,
    ) -> Result<()> {
        let uses: Vec<_> = arrays.iter().map(|array| Use::Buffer(array.start)).collect();
        let enqueue = || {
            let before: Vec<_> =
                arrays.iter().map(|it| (it.start, it.words.clone(), it.is_written)).collect();
            for array in arrays {
                edit(&mut Arc::make_mut(&mut array.words)[..]);
                array.is_written = true;
            }
            self.device.cpu.enqueue(self.streams[stream], move || {
                for (start, wanted, is_written) in before {
                    // SAFETY: the runtime keeps the array mapped, and tests order the kernels on it.
                    let words = unsafe { std::slice::from_raw_parts_mut(start as *mut u64, wanted.len()) };
                    if !is_written {
                        words.copy_from_slice(&wanted);
                    }
                    assert!(words == &wanted[..], "the array at {start:#x} holds wrong words");
                    edit(words);
                }
            })
        };
        // SAFETY: the streams live as long as the rig, and none captures.
        Ok(unsafe {
            let queue = self.streams[stream].into();
            match self.runtime.dormant_launch(queue) {
                Some(launch) => launch.run(enqueue),
                None => self.runtime.submit(queue, Operation::named("edit"), &uses, enqueue),
            }
        }??)
    }

    /// Makes one stream's later work wait for what another has now, and tells the runtime.
    pub fn order(&self, first: usize, then: usize) {
        let (cpu, event) = (&self.device.cpu, first);
        let (first, then) = (self.streams[first], self.streams[then]);
        let mut mark = None;
        // SAFETY: the streams live as long as the rig, and none captures.
        unsafe {
            self.runtime
                .record_event(event, first.into(), || mark.replace(cpu.mark(first).unwrap()).is_none())
                .unwrap();
            self.runtime
                .wait_event(event, then.into(), || cpu.wait_mark(then, mark.unwrap()).is_ok())
                .unwrap();
        }
    }

    pub fn synchronize(&self) -> vramp_device::Result<()> {
        self.streams.iter().try_for_each(|&stream| self.device.cpu.synchronize(stream))
    }

    /// Compares the arrays with their host copies, one launch at a time.
    #[track_caller]
    pub fn check(&self, arrays: &mut [Array]) {
        self.synchronize().unwrap();
        for array in arrays.chunks_mut(1) {
            self.launch(0, array, |_| {}).unwrap();
            self.synchronize().unwrap();
        }
    }

    /// Drops the runtime, and gives the call that made each thing that it left behind.
    #[track_caller]
    pub fn into_leaks(self) -> Vec<&'static str> {
        self.synchronize().unwrap();
        let stats = self.runtime.stats();
        assert!(stats.peak_held_bytes <= stats.budget_bytes, "{stats:?}");
        assert!(stats.peak_host_bytes <= stats.host_limit_bytes, "{stats:?}");
        assert!(stats.peak_disk_bytes <= stats.disk_limit_bytes, "{stats:?}");
        drop(self.runtime);
        assert_eq!(self.device.refused(), []);
        self.device.leaks()
    }

    #[track_caller]
    pub fn finish(self) {
        assert_eq!(self.into_leaks(), [""; 0]);
    }
}

/// Changes every word.
pub fn stir(words: &mut [u64]) {
    words.iter_mut().for_each(|word| *word = word.wrapping_mul(5).wrapping_add(1));
}
