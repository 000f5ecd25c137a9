//! Diffuses the plate through the runtime. Each tile is a buffer, and each launch names what it
//! touches; where the bytes are in between is the runtime's business.

use std::sync::Arc;

use vramp_device::{Addr, Device, Stream};
use vramp_runtime::{Config, Operation, Result, Runtime, Stats, Use};

use super::kernel::HEAT;
use super::plate::{Plate, ROW_BYTES, WIDTH};

/// A plate on a device.
pub struct Solver {
    runtime: Runtime,
    device: Arc<dyn Device>,
    /// Valid until `drop`, and never capturing.
    stream: Stream,
    plate: Plate,
    /// From the top down.
    tiles: Vec<Addr>,
}

impl Solver {
    /// Starts with no tiles.
    pub fn new(device: Arc<dyn Device>, config: Config, plate: Plate) -> Result<Solver> {
        let runtime = Runtime::new(device.clone(), config)?;
        Ok(Solver { runtime, stream: device.create_stream()?, device, plate, tiles: Vec::new() })
    }

    /// Adds a tile of `cells` below the others.
    pub fn push(&mut self, cells: &[u8]) -> Result<()> {
        let tile = self.allocate()?;
        let uses = [Use::Bytes(tile..tile + cells.len() as u64)];
        // SAFETY: the stream is valid, and `submit` has the bytes mapped for the copy.
        unsafe {
            self.runtime.submit(self.stream.into(), Operation::COPY_IN, &uses, || {
                self.device.upload(tile, cells, self.stream)
            })??;
        }
        self.tiles.push(tile);
        Ok(())
    }

    /// Replaces each tile with its next state, and calls `on_tile` after queuing each.
    pub fn sweep(&mut self, on_tile: impl Fn()) -> Result<()> {
        let (old, rows) = (std::mem::take(&mut self.tiles), self.plate.tile_rows as u64);
        let last_row = |tile: Addr| tile + (rows - 1) * ROW_BYTES;
        for (index, &tile) in old.iter().enumerate() {
            let previous = index.checked_sub(1).map(|index| old[index]);
            // At the plate's edges, a row is its own neighbour.
            let above = previous.map_or(tile, last_row);
            let below = old.get(index + 1).copied().unwrap_or(last_row(tile));
            let next = self.allocate()?;
            let row = |start| Use::Bytes(start..start + ROW_BYTES);
            let uses = [Use::Buffer(next), Use::Buffer(tile), row(above), row(below)];
            let args = [next, tile, above, below, WIDTH as u64, rows];
            // SAFETY: the stream is valid, the arguments are the kernel's, and `uses` covers all
            // that it touches.
            unsafe {
                let launch = || self.device.launch(&HEAT, rows as u32, &args, self.stream);
                self.runtime.submit(self.stream.into(), Operation::named(HEAT.name), &uses, launch)??;
            }
            self.tiles.push(next);
            previous.map(|previous| self.free(previous)).transpose()?;
            on_tile();
        }
        old.last().map_or(Ok(()), |&last| self.free(last))
    }

    /// Copies a tile into `cells`.
    pub fn read(&self, index: usize, cells: &mut [u8]) -> Result<()> {
        let tile = self.tiles[index];
        let uses = [Use::Bytes(tile..tile + cells.len() as u64)];
        // SAFETY: the stream is valid, and `submit` has the bytes mapped for the copy.
        unsafe {
            Ok(self.runtime.submit(self.stream.into(), Operation::COPY_OUT, &uses, || {
                self.device.download(cells, tile, self.stream)
            })??)
        }
    }

    /// Waits for all queued work.
    pub fn finish(&self) -> Result<()> {
        // SAFETY: the stream is valid.
        Ok(unsafe { self.device.synchronize(self.stream) }?)
    }

    pub fn stats(&self) -> Stats {
        self.runtime.stats()
    }

    fn allocate(&self) -> Result<Addr> {
        // SAFETY: the stream is valid.
        unsafe { self.runtime.allocate(self.plate.tile_bytes().into(), Some(self.stream.into())) }
    }

    fn free(&self, tile: Addr) -> Result<()> {
        // SAFETY: the stream is valid, and `sweep` frees a tile only after the last launch that reads it.
        unsafe { self.runtime.free(tile, Some(self.stream.into())) }
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        // The runtime unmaps the tiles next, so no work may be left, even after an error.
        _ = self.finish();
        self.runtime.stop_background();
        // SAFETY: the stream is this value's own, and nothing is queued on it again.
        _ = unsafe { self.device.destroy_stream(self.stream) };
    }
}
