//! Carries out the steps that involve files: to and from the spill file, and from the program's own.
//! They run on workers, which take none of the runtime's locks.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use vramp_device::Addr;
use vramp_io::{File, SpillFile};
use vramp_plan::pager::{FrameId, Geometry, Step};
use vramp_plan::size::Bytes;

use super::memory::Memory;
use crate::files::{Files, Workers};
use crate::sync::Mutex;
use crate::{Config, Error, Mode, Part, Result};

/// As many as the pager has reads of the spill file under way.
const WORKERS: usize = 16;
/// The fewest frames of host memory, and of the disk, that pages can move through.
const FEWEST_FRAMES: u32 = 2;

type Ended = Vec<(Step, Result<()>)>;

pub(super) struct Storage {
    spill: Option<Arc<SpillFile>>,
    page_bytes: u64,
    cap: u64,
    /// The bytes that this spill file and those that share its cap have taken.
    taken: Mutex<Arc<AtomicU64>>,
    workers: Workers,
    ended: Arc<Mutex<Ended>>,
}

impl Storage {
    /// Makes the spill file, if `config` asks for one, and adds it to `geometry`.
    pub fn new(config: &Config, geometry: &mut Geometry) -> Result<Storage> {
        let mut storage = Storage {
            spill: None,
            page_bytes: geometry.page_bytes,
            cap: 0,
            taken: Mutex::default(),
            workers: Workers::new(WORKERS, config.on_background_start),
            ended: Arc::default(),
        };
        let Some(disk) = &config.disk else { return Ok(storage) };
        let (spill, cap) = (SpillFile::create(&disk.dir, geometry.page_bytes)?, disk.bytes()?);
        *geometry = geometry.with_disk(cap);
        let least = Bytes(u64::from(FEWEST_FRAMES) * geometry.page_bytes);
        let flaw = if config.mode == Mode::Safe {
            "cannot go with --safe, which keeps every page in memory; choose one".to_owned()
        } else if geometry.host_frames < FEWEST_FRAMES {
            format!("moves pages through host memory; raise --host to {least} or more")
        } else if geometry.disk_frames < FEWEST_FRAMES {
            format!(
                "leaves {} only {}; give it {least} or more, or use another disk",
                spill.name(),
                Bytes(cap)
            )
        } else {
            (storage.spill, storage.cap) =
                (Some(Arc::new(spill)), u64::from(geometry.disk_frames) * geometry.page_bytes);
            return Ok(storage);
        };
        Err(Error::UnfitDisk(flaw))
    }

    pub fn cap(&self) -> u64 {
        self.cap
    }

    /// What messages call the spill file, if there is one.
    pub fn name(&self) -> Option<String> {
        self.spill.as_ref().map(|spill| spill.name())
    }

    /// Counts its spill file, which is still empty, against the same cap as another's.
    pub fn share_cap_with(&self, other: &Storage) {
        *self.taken.lock() = other.taken.lock().clone();
    }

    fn spill(&self) -> &Arc<SpillFile> {
        self.spill.as_ref().expect("only a pager with a disk has disk frames")
    }

    pub fn create(&self, frame: FrameId) -> Result<()> {
        let (taken, bytes) = (self.taken.lock().clone(), self.page_bytes);
        let within_cap = |taken| Some(taken + bytes).filter(|&taken| taken <= self.cap);
        let at_cap = vramp_device::Error::OutOfMemory { call: "the spill file" };
        taken.fetch_update(Relaxed, Relaxed, within_cap).map_err(|_| at_cap)?;
        Ok(self.spill().reserve(frame.index).inspect_err(|_| _ = taken.fetch_sub(bytes, Relaxed))?)
    }

    pub fn destroy(&self, frame: FrameId) {
        self.spill().release(frame.index);
        self.taken.lock().fetch_sub(self.page_bytes, Relaxed);
    }

    /// Starts a write to the spill file, or a read of it.
    pub fn start_spill(&self, step: &Step, memory: &Memory) -> Result<()> {
        let (host, slot, parts): (_, _, Option<Vec<Range<u64>>>) = match *step {
            Step::Write { from, to, ref extents, .. } => (from, to.index, Some(extents.to_vec())),
            Step::Read { from, to, .. } => (to, from.index, None),
            _ => unreachable!("no other step uses the spill file"),
        };
        let (spill, frame) = (self.spill().clone(), memory.host_alias(host)?);
        self.start(step, move || {
            // SAFETY: the step owns the frame and the slot until it is reported, and a frame is a whole page.
            unsafe {
                match parts {
                    Some(parts) => spill.write(slot, frame as *const u8, &parts),
                    None => spill.read(slot, frame as *mut u8),
                }
            }?;
            Ok(())
        });
        Ok(())
    }

    /// Starts a fill of the frame at `alias`. The parts' addresses count from its start.
    pub fn start_fill(&self, step: &Step, files: &Arc<Files>, alias: Addr, parts: Vec<(Arc<File>, Part)>) {
        let files = files.clone();
        self.start(step, move || {
            parts.chunk_by(|(a, _), (b, _)| Arc::ptr_eq(a, b)).try_for_each(|run| {
                let placed = run.iter().map(|&(_, part)| Part { address: alias + part.address, ..part });
                files.fill(&run[0].0, &placed.collect::<Vec<_>>())
            })
        });
    }

    fn start(&self, step: &Step, job: impl FnOnce() -> Result<()> + Send + 'static) {
        let (step, ended) = (step.clone(), self.ended.clone());
        self.workers.post(Box::new(move || {
            let result = catch_unwind(AssertUnwindSafe(job)).unwrap_or(Err(Error::Broken));
            ended.lock().push((step, result));
        }));
    }

    /// Takes out the steps whose part in files has ended.
    pub fn poll(&self) -> Ended {
        std::mem::take(&mut self.ended.lock())
    }
}
