//! The pager, the device and the program together, and the scheduler that picks who acts next.

use std::collections::BTreeMap;

use fastrand::Rng;
use vramp_plan::order::{Marks, StreamId};
use vramp_plan::pager::{Geometry, Outcome, Pager, Step};
use vramp_plan::policy::Policy;

use crate::audit::Audit;
use crate::buffers::Buffer;
use crate::calls;
use crate::foresight::Foresight;
use crate::memory::Memory;
use crate::program::Thread;
use crate::routine::Routine;
use crate::streams::{Streams, Work};

/// What stays the same for a whole run.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub geometry: Geometry,
    pub streams: u32,
    pub threads: usize,
    pub steps_in_flight: usize,
    /// The program allocates up to this many pages, and then frees.
    pub appetite: u64,
    pub largest_buffer: u64,
    /// How often kernels run, against 10 for the program.
    pub device_speed: u32,
    pub failures_in_100: u32,
    pub is_hashing: bool,
    /// Whether waits expire and requests are cancelled for no reason.
    pub is_impatient: bool,
    pub policy: Policy,
    /// Whether the program mostly repeats a loop of launches.
    pub is_repeating: bool,
    /// Whether VRAM's limit changes as it runs.
    pub is_squeezed: bool,
    /// Whether the program keeps some buffers in a cache of its own.
    pub is_caching: bool,
    /// Whether some of its buffers are file-backed.
    pub has_files: bool,
}

impl Setup {
    pub fn random(rng: &mut Rng) -> Self {
        let (page_bytes, vram_frames) = (4096 << rng.u32(..2), rng.choice([2, 4, 8, 8, 12, 16, 40]).unwrap());
        let host_frames = rng.choice([0, 1, 2, 3, 8, 20, 200, 200]).unwrap();
        let has_disk = rng.u8(..3) == 0;
        let disk_frames = if has_disk { rng.choice([1, 2, 3, 8, 200, 200]).unwrap() } else { 0 };
        let host_frames = if has_disk { rng.choice([1, 2, 3, 8, 20, 34]).unwrap() } else { host_frames };
        Setup {
            geometry: Geometry { page_bytes, vram_frames, host_frames, disk_frames },
            streams: rng.u32(1..5),
            threads: rng.usize(1..5),
            steps_in_flight: rng.choice([1, 3, 20]).unwrap(),
            appetite: u64::from(vram_frames) * rng.choice([1, 1, 2, 3]).unwrap()
                + u64::from(has_disk) * u64::from(host_frames),
            largest_buffer: page_bytes * rng.choice([1, 2, 3, u64::from(vram_frames) + 2]).unwrap(),
            device_speed: rng.choice([1, 4, 12]).unwrap(),
            failures_in_100: rng.choice([0, 0, 2, 15]).unwrap(),
            is_hashing: rng.u8(..8) > 0,
            is_impatient: rng.bool(),
            policy: if rng.u8(..4) == 0 { Policy::Lru } else { Policy::Predict },
            is_repeating: rng.u8(..8) < if host_frames + disk_frames > vram_frames { 5 } else { 1 },
            is_squeezed: rng.u8(..3) == 0,
            is_caching: rng.u8(..3) == 0,
            has_files: rng.u8(..4) == 0,
        }
    }
}

pub struct World {
    pub setup: Setup,
    pub rng: Rng,
    pub pager: Pager,
    pub memory: Memory,
    pub streams: Streams,
    /// Steps that have begun, each with its outcome once it has taken effect.
    pub steps: Vec<(Step, Option<Outcome>)>,
    pub threads: Vec<Thread>,
    /// Every buffer so far. `live` and `dying` are indices into it.
    pub buffers: Vec<Buffer>,
    pub live: Vec<usize>,
    /// Freed buffers, with the work that was unfinished then.
    pub dying: Vec<(usize, Marks)>,
    /// Live buffers that are blank, which the program will not use until it hands them out.
    pub cached: Vec<usize>,
    /// The last value that a kernel wrote.
    pub written: u32,
    pub routine: Routine,
    pub audit: Audit,
    pub foresight: Foresight,
    pub seen: BTreeMap<&'static str, u64>,
}

impl World {
    pub fn new(setup: Setup, mut rng: Rng) -> Self {
        let mut pager = calls::new_pager(setup.geometry, setup.policy);
        (0..setup.streams).for_each(|_| _ = pager.clocks.add_stream());
        World {
            setup,
            routine: Routine::random(&setup, &mut rng),
            rng,
            pager,
            memory: Memory::new(setup.geometry),
            streams: Streams::new(setup.streams),
            steps: Vec::new(),
            threads: (0..setup.threads).map(|_| Thread::Idle).collect(),
            buffers: Vec::new(),
            live: Vec::new(),
            cached: Vec::new(),
            dying: Vec::new(),
            written: 0,
            audit: Audit::default(),
            foresight: Foresight::default(),
            seen: BTreeMap::new(),
        }
    }

    pub fn note(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn any_stream(&mut self) -> StreamId {
        StreamId(self.rng.u32(..self.setup.streams))
    }

    pub fn take_turn(&mut self) {
        let (stream, thread) = (self.any_stream(), self.rng.usize(..self.threads.len()));
        match self.rng.u32(..400 + 10 * self.setup.device_speed) {
            0..120 => self.run_thread(thread),
            120..200 if self.steps.len() < self.setup.steps_in_flight => _ = self.begin_step(),
            120..370 => self.advance_step(self.setup.failures_in_100),
            370..390 => self.pager.clocks.pass(self.streams.finished(stream)),
            390 if self.setup.is_impatient => self.expire(),
            391 if self.setup.is_impatient => self.cancel(thread),
            392 => self.pager.trim(self.rng.u64(..3) * self.setup.geometry.page_bytes),
            393 => self.settle(),
            394 => self.finish_first_request(),
            395 if self.setup.is_impatient => self.finish_first_request_past_stalled_work(),
            396 if self.setup.is_squeezed => self.squeeze(),
            397 if self.setup.is_squeezed => _ = self.begin_shedding_step(),
            390..400 => {}
            _ => _ = self.run_work(stream),
        }
    }

    pub fn expire(&mut self) {
        self.audit.forgive_absence();
        self.pager.expire();
    }

    pub fn settle(&mut self) {
        self.audit.forgive_all_saves();
        self.pager.set_free(u64::MAX);
        self.pager.settle();
    }

    pub fn run_work(&mut self, stream: StreamId) -> bool {
        let work = self.streams.pop(stream);
        if let Some(Work::Kernel(accesses)) = &work {
            accesses.iter().for_each(|access| self.touch(access));
        }
        work.is_some()
    }

    pub fn run_all_work(&mut self) {
        while self.streams.ids().any(|stream| self.run_work(stream)) {}
        self.streams.ids().for_each(|stream| self.pager.clocks.pass(self.streams.finished(stream)));
    }

    pub fn begin_step(&mut self) -> bool {
        self.begin(Pager::next_step)
    }

    pub fn begin_shedding_step(&mut self) -> bool {
        self.begin(Pager::next_shedding_step)
    }

    fn begin(&mut self, next: fn(&mut Pager) -> Option<Step>) -> bool {
        self.audit_host_pressure();
        let Some(step) = next(&mut self.pager) else { return false };
        self.audit_beginning(&step);
        self.watch_step(&step);
        self.memory.begin(&step);
        self.steps.push((step, None));
        true
    }

    /// Makes some step take effect, or reports one that has.
    pub fn advance_step(&mut self, failures_in_100: u32) {
        let Some(index) = self.rng.choice(0..self.steps.len()) else { return };
        if let Some(outcome) = self.steps[index].1 {
            return self.pager.finish(&self.steps.swap_remove(index).0, outcome);
        }
        let step = self.steps[index].0.clone();
        let outcome = if self.rng.u32(..100) >= failures_in_100 {
            self.audit_effect(&step);
            if let Step::Fill { page, to, extents } = &step {
                self.fill(*page, *to, extents);
            }
            Outcome::Done(self.memory.apply(&step).filter(|_| self.setup.is_hashing))
        } else {
            self.audit_failure(&step);
            if matches!(step, Step::Create(_)) && self.rng.bool() {
                self.audit.forgive_absence();
                Outcome::NoMemory
            } else {
                Outcome::Failed
            }
        };
        self.steps[index].1 = Some(outcome);
    }

    /// Carries out steps, without failures, until the pager has no more.
    pub fn run_all_steps(&mut self) {
        self.run_steps(World::begin_step);
    }

    pub fn run_steps(&mut self, begin: fn(&mut World) -> bool) {
        for _ in 0..100_000 {
            if self.steps.is_empty() && !begin(self) {
                return assert!(self.pager.is_idle());
            }
            self.advance_step(0);
        }
        panic!("the steps never end; the last is {:?}", self.steps);
    }
}
