//! Members that share one CPU device, and tasks over words.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use vramp_device::Addr;
use vramp_device::cpu::CpuDevice;
use vramp_runtime::tasks::{Access, DataId, Frame, Home, HostAllocator, Member, Place, Task, Tasks};
use vramp_runtime::{Config, Result, Runtime, Stats};

pub const PAGE: u64 = 64 << 10;
/// The words in a page.
pub const WORDS: usize = PAGE as usize / 8;
pub const FOREVER: Duration = Duration::from_secs(120);

pub struct Rig {
    pub tasks: Tasks,
    pub cpu: Arc<CpuDevice>,
    pub runtimes: Vec<Arc<Runtime>>,
    lengths: Mutex<HashMap<DataId, usize>>,
}

/// Host memory that counts what it has out.
#[derive(Clone, Default)]
pub struct Lender {
    pub out: Arc<Mutex<HashMap<Addr, Vec<u64>>>>,
    pub is_empty: bool,
}

impl HostAllocator for Lender {
    fn allocate(&mut self, bytes: u64) -> Option<Addr> {
        let mut words = Some(vec![0xbad; bytes as usize / 8]).filter(|_| !self.is_empty)?;
        let address = words.as_mut_ptr() as Addr;
        self.out.lock().insert(address, words);
        Some(address)
    }

    fn release(&mut self, memory: Addr, bytes: u64) {
        assert_eq!(self.out.lock().remove(&memory).unwrap().len() as u64 * 8, bytes);
    }
}

impl Rig {
    /// Members with budgets of these many pages, which can all reach each other.
    pub fn new(budgets: &[u64]) -> Rig {
        Rig::with(budgets, u64::MAX, false)
    }

    pub fn with(budgets: &[u64], peers: u64, bodies_block: bool) -> Rig {
        let cpu = Arc::new(CpuDevice::new(4096 * PAGE, PAGE).unwrap());
        let start = |&pages: &u64| {
            let mut config = Config::new(pages * PAGE, 1024 * PAGE);
            (config.patience, config.linger) = (FOREVER, FOREVER);
            Arc::new(Runtime::new(cpu.clone(), config).unwrap())
        };
        let runtimes: Vec<_> = budgets.iter().map(start).collect();
        let members = runtimes.iter().map(|it| Member { runtime: Arc::new(it.clone()), peers, bodies_block });
        Rig { tasks: Tasks::new(members.collect()).unwrap(), cpu, runtimes, lengths: Mutex::default() }
    }

    pub fn data(&self, name: &str, words: usize, home: Home) -> DataId {
        // SAFETY: tests keep registered words until the data is destroyed.
        let id = unsafe { self.tasks.create(name, 8 * words as u64, home) }.unwrap();
        self.lengths.lock().insert(id, words);
        id
    }

    /// A task whose `kernel` gets the words of each access, on its stream if it has one.
    pub fn task(
        &self,
        place: Place,
        accesses: &[(DataId, Access)],
        kernel: impl Fn(&mut [&mut [u64]]) + Send + Sync + 'static,
    ) -> Task {
        let lengths: Vec<_> = accesses.iter().map(|(id, _)| self.lengths.lock()[id]).collect();
        let (cpu, kernel) = (self.cpu.clone(), Arc::new(kernel));
        let body = move |frame: &Frame<'_>| {
            let (parts, kernel): (Vec<_>, _) =
                (frame.addresses.iter().copied().zip(lengths.clone()).collect(), kernel.clone());
            let words = |&(address, len): &(Addr, usize)| match len {
                0 => &mut [][..],
                // SAFETY: the data is in place until the kernel has run, and kernels write only what they declare.
                _ => unsafe { std::slice::from_raw_parts_mut(address as *mut u64, len) },
            };
            let run = move || kernel(&mut parts.iter().map(words).collect::<Vec<_>>());
            match frame.stream {
                Some(stream) => cpu.enqueue(stream, run).unwrap(),
                None => run(),
            }
            Ok(())
        };
        Task { name: "kernel".into(), place, accesses: accesses.into(), body: Box::new(body) }
    }

    pub fn run(
        &self,
        place: Place,
        accesses: &[(DataId, Access)],
        kernel: impl Fn(&mut [&mut [u64]]) + Send + Sync + 'static,
    ) {
        self.tasks.submit(self.task(place, accesses, kernel)).unwrap();
    }

    /// Data of a page each, filled on the first member with their indices.
    pub fn filled(&self, count: u64, home: impl Fn() -> Home) -> Vec<DataId> {
        let fill = |index| {
            let id = self.data("page", WORDS, home());
            self.run(Place::Member(0), &[(id, Access::Write)], move |words| words[0].fill(index));
            id
        };
        (0..count).map(fill).collect()
    }

    pub fn read(&self, id: DataId) -> Result<Vec<u64>> {
        let address = self.tasks.fetch(id)?;
        // SAFETY: the copy holds until a later task writes the data.
        Ok(unsafe { std::slice::from_raw_parts(address as *const u64, self.lengths.lock()[&id]) }.to_vec())
    }

    /// Keeps later tasks from starting until the result is dropped, so that all of them are in the queue.
    pub fn gate(&self) -> std::sync::mpsc::Sender<()> {
        let ((open, opened), (arrive, arrived)) =
            (std::sync::mpsc::channel::<()>(), std::sync::mpsc::channel());
        let body = Box::new(move |_: &Frame<'_>| {
            _ = (arrive.send(()), opened.recv_timeout(FOREVER));
            Ok(())
        });
        self.tasks
            .submit(Task { name: "gate".into(), place: Place::Member(0), accesses: [][..].into(), body })
            .unwrap();
        arrived.recv().unwrap();
        open
    }

    pub fn stats(&self, member: usize) -> Stats {
        self.runtimes[member].stats()
    }

    /// Ends the tasks, which must leave nothing behind.
    #[track_caller]
    pub fn finish(self) {
        self.tasks.wait().unwrap();
        drop(self.tasks);
        for stats in self.runtimes.iter().map(|runtime| runtime.stats()) {
            assert!(stats.live_bytes == 0 && stats.peak_held_bytes <= stats.budget_bytes, "{stats:?}");
        }
    }
}
