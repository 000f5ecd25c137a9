//! Sends what it can of a transfer through GPUDirect Storage, and the rest through pinned memory.

use vramp_io::File;

use super::pieces::{Piece, cut};
use super::pipeline::Way;
use super::staging::Lease;
use super::{Files, Part, Route, Target};
use crate::Result;
use crate::gds::{Attached, Budget, split_write};

impl Files {
    /// Returns once all of `parts` have been read, and their copies queued.
    ///
    /// # Safety
    /// The target's stream must be valid, and the parts' addresses good for copies that it has put in place.
    pub unsafe fn read(&self, file: &File, parts: &[Part], target: &Target<'_>) -> Result<()> {
        parts.iter().try_for_each(|part| file.check_range(part.offset, part.bytes))?;
        let pinned =
            Way { staging: &self.staging, file_side: &|lease, piece| lease.read(file, piece).map(Some) };
        let file_side = |lease: &mut Lease<'_>, piece: &Piece| {
            let has_read = self.gds.storage().zip(Attached::of(file)).is_some_and(|(storage, attached)| {
                // SAFETY: the lease is one of the pool's buffers, which holds any piece's blocks.
                unsafe { attached.read(storage, lease.start(), piece.offset, piece.bytes) }
            });
            file.check_unchanged().map(|()| has_read.then_some(Route::GdsRead))
        };
        let direct = Way { staging: &self.gds.pool.staging, file_side: &file_side };
        // SAFETY: as the caller promises.
        let read = |parts: &[Part], way: &Way<'_>| unsafe { self.read_by(way, parts, target) };
        if !self.gds.is_worth_trying(file, parts) {
            return read(parts, &pinned).map(drop);
        }
        // The page cache is faster than any disk.
        let (mut cold, mut rest) = (Vec::new(), Vec::new());
        for piece in cut(parts, direct.staging.piece_bytes, 0) {
            if file.is_cached(piece.offset, piece.bytes) { &mut rest } else { &mut cold }.extend(piece.parts);
        }
        rest.extend(if self.is_ready(file, &cold, target) { read(&cold, &direct)? } else { cold });
        read(&rest, &pinned).map(drop)
    }

    /// Returns once all of `parts` have been written.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    pub unsafe fn write(&self, file: &File, parts: &[Part], target: &Target<'_>) -> Result<()> {
        let end =
            parts.iter().filter(|part| part.bytes > 0).map(|part| part.offset.saturating_add(part.bytes));
        drop(file.begin_write(0, end.max().unwrap_or(0))?);
        let pinned =
            Way { staging: &self.staging, file_side: &|lease, piece| lease.write(file, piece).map(Some) };
        let file_side = |lease: &mut Lease<'_>, &Piece { offset, bytes, .. }: &Piece| {
            let Some((storage, attached)) = self.gds.storage().zip(Attached::of(file)) else {
                return Ok(None);
            };
            // SAFETY: the lease is one of the pool's buffers, whose copies have run, and the piece is aligned.
            let write = || unsafe { attached.write(storage, lease.start(), offset, bytes) };
            Ok(file.write_directly(offset, bytes, write)?.then_some(Route::GdsWrite))
        };
        let direct = Way { staging: &self.gds.pool.staging, file_side: &file_side };
        // SAFETY: as the caller promises.
        let write = |parts: &[Part], way: &Way<'_>| unsafe { self.write_by(way, parts, target) };
        let split = self.gds.is_worth_trying(file, parts).then(|| split_write(parts));
        let Some((whole, mut rest)) = split.filter(|(whole, _)| self.is_ready(file, whole, target)) else {
            return write(parts, &pinned).map(drop);
        };
        rest.extend(write(&whole, &direct)?);
        write(&rest, &pinned).map(drop)
    }

    fn is_ready(&self, file: &File, parts: &[Part], target: &Target<'_>) -> bool {
        self.gds.is_worth_trying(file, parts) && {
            target.budget.into_iter().for_each(|budget| self.gds.prepare(file, &self.workers, budget));
            Attached::of(file).is_some()
        }
    }

    /// Makes ready for the pager to read `part`, which it cannot do itself. It may wait for the pager.
    pub fn expect_fills(&self, file: &File, part: Part, budget: &dyn Budget) {
        if self.gds.is_worth_trying(file, &[part]) && !file.is_cached(part.offset, part.bytes) {
            self.gds.prepare(file, &self.workers, budget);
        }
    }

    /// The VRAM that the pool holds.
    pub fn gds_bytes(&self) -> u64 {
        self.gds.pool.bytes()
    }

    /// Gives the pool's idle buffers back, and returns the bytes to refund. It may wait for the device.
    pub fn release_gds(&self) -> u64 {
        self.gds.release(&self.workers)
    }
}
