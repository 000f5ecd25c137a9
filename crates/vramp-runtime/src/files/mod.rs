//! Moves bytes between files and device memory, piece by piece through staging buffers.
//!
//! Workers do the file's side of each piece, and never wait for a stream. The calling thread queues the
//! device's side on one stream, which puts it in order with that stream's other work.

mod pieces;
mod pipeline;
mod staging;
mod ways;
mod workers;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use pieces::Part;
pub(crate) use pipeline::Target;
pub(crate) use staging::{Holder, Staging};
use vramp_device::{Device, Stream};
use vramp_io::File;
pub(crate) use workers::Workers;

use crate::gds::Gds;
use crate::sync::Mutex;
use crate::{Config, Result, Stats};

/// The size of a piece, unless pages are smaller. Smaller ones cost too many driver calls.
const PIECE_BYTES: u64 = 4 << 20;
/// How many pieces are under way at once.
const DEPTH: usize = 32;

/// The way that a piece took between its file and its staging buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    CachedRead,
    DiskRead,
    DiskWrite,
    GdsRead,
    GdsWrite,
}

/// What one device needs to read and write files. It takes no thread and no memory before its first use.
pub(crate) struct Files {
    device: Arc<dyn Device>,
    workers: Workers,
    staging: Staging,
    gds: Gds,
    /// The idle streams of fills.
    lanes: Mutex<Vec<Stream>>,
    /// The bytes that have taken each route.
    moved: [AtomicU64; 5],
}

/// The size of a piece and the depth. `VRAMP_TEST_PIECES=MIBxDEPTH` sets them for measurements.
fn shape(page_bytes: u64) -> (u64, usize) {
    let asked = std::env::var("VRAMP_TEST_PIECES").ok().and_then(|text| {
        let (mebibytes, depth) = text.split_once('x')?;
        Some((mebibytes.parse::<u64>().ok()?.clamp(1, 64) << 20, depth.parse::<usize>().ok()?.clamp(1, 256)))
    });
    asked.unwrap_or((PIECE_BYTES.min(page_bytes), DEPTH))
}

impl Files {
    pub fn new(device: Arc<dyn Device>, config: &Config, page_bytes: u64) -> Files {
        let (piece_bytes, depth) = shape(page_bytes);
        Files {
            workers: Workers::new(depth, config.on_background_start),
            staging: Staging::new(device.clone(), piece_bytes, depth),
            gds: Gds::new(device.clone(), config.gds, page_bytes),
            lanes: Mutex::default(),
            moved: Default::default(),
            device,
        }
    }

    /// Reads `parts` into mapped frames for the pager, and returns once no copy is running, even if it
    /// fails. It waits for no stream of the program's, and has staging that no such stream can take.
    pub fn fill(&self, file: &File, parts: &[Part]) -> Result<()> {
        let idle = self.lanes.lock().pop();
        let stream = idle.map_or_else(|| self.device.create_stream(), Ok)?;
        let target = Target { holder: Holder::Pager, stream, around: &|_, copy| Ok(copy()?), budget: None };
        // SAFETY: the lane is this call's own, and the pager keeps the frames mapped until it returns.
        let (read, drained) = unsafe { (self.read(file, parts, &target), self.device.synchronize(stream)) };
        self.lanes.lock().push(stream);
        read.and(drained.map_err(Into::into))
    }

    /// Forgets the copies on the streams of a context, which have all run.
    pub fn forget_context(&self, context: usize) {
        self.staging.forget_context(context);
        self.gds.pool.staging.forget_context(context);
    }

    /// Gives back what a reset of the device would destroy, and returns the VRAM to refund. No transfer may
    /// be under way.
    pub fn clear(&self) -> u64 {
        self.staging.clear();
        self.gds.pool.staging.clear();
        // SAFETY: the lanes are its own, and idle.
        self.lanes.lock().drain(..).for_each(|lane| _ = unsafe { self.device.destroy_stream(lane) });
        self.release_gds()
    }

    /// The figures of files, with all others zero.
    pub fn stats(&self) -> Stats {
        let moved = |route: Route| self.moved[route as usize].load(Relaxed);
        let [cached, gds_read, gds_written] = [Route::CachedRead, Route::GdsRead, Route::GdsWrite].map(moved);
        Stats {
            file_read_bytes: cached + gds_read + moved(Route::DiskRead),
            file_written_bytes: gds_written + moved(Route::DiskWrite),
            file_cached_bytes: cached,
            gds_read_bytes: gds_read,
            gds_written_bytes: gds_written,
            ..Stats::default()
        }
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use vramp_device::Addr;
    use vramp_device::cpu::CpuDevice;
    use vramp_io::Access;

    use super::*;

    #[test]
    fn fills_go_on_while_held_up_queues_have_all_the_staging_they_can_get() {
        const PAGE: u64 = 64 << 10;
        let (source, mut contents) = (tempfile::NamedTempFile::new().unwrap(), vec![0; 10 * PAGE as usize]);
        fastrand::Rng::with_seed(0).fill(&mut contents);
        std::fs::write(&source, &contents).unwrap();
        let file = File::open(&source, Access::Read).unwrap();
        let device = Arc::new(CpuDevice::new(PAGE, PAGE).unwrap());
        let files = Files::new(device.clone(), &Config::new(0, 0), PAGE);

        let (stream, (gate, opened)) = (device.create_stream().unwrap(), mpsc::channel::<()>());
        device.enqueue(stream, move || _ = opened.recv()).unwrap();
        let mut held = 0;
        for instance in 0..100 {
            if let Some(mut lease) =
                files.staging.take(Holder::Queue(crate::Queue { stream, instance })).unwrap()
            {
                // SAFETY: the stream is the device's.
                unsafe { lease.copying(stream, || Ok(())) }.unwrap();
                held += 1;
            }
        }
        assert_eq!(held, DEPTH + 4);

        let fill = |offset: u64| {
            let mut frame = vec![0; 9 * PAGE as usize];
            files
                .fill(&file, &[Part { address: frame.as_mut_ptr() as Addr, offset, bytes: 9 * PAGE }])
                .unwrap();
            assert!(contents[offset as usize..].starts_with(&frame));
        };
        std::thread::scope(|scope| (0..3).for_each(|number| _ = scope.spawn(move || fill(number * 777))));
        assert_eq!(files.stats().file_read_bytes, 27 * PAGE);
        drop(gate);
    }
}
