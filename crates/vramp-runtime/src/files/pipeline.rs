//! Keeps many pieces under way, each from its file to staging to the device, or the other way.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use vramp_device::{Addr, Stream};
use vramp_io::File;

use super::pieces::{Piece, cut};
use super::staging::Lease;
use super::{Files, Holder, Part, Route};
use crate::{Error, Result};

/// Reading over this many unwanted bytes costs less than another request.
const LONGEST_GAP: u64 = 64 << 10;
/// How long a transfer waits for a stream that does not move.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// The least and the most time between two looks at a stream.
const POLL_INTERVALS: (Duration, Duration) = (Duration::from_micros(10), Duration::from_millis(1));

/// Queues one copy.
type Enqueue<'a> = &'a dyn Fn() -> vramp_device::Result<()>;

/// The device's side of a transfer.
pub(crate) struct Target<'a> {
    pub holder: Holder,
    /// Where the copies run. It names its context.
    pub stream: Stream,
    /// Queues a copy of these device bytes, and has them in place until it has run.
    pub around: &'a dyn Fn(Range<Addr>, Enqueue<'_>) -> Result<()>,
}

/// When a transfer last got ahead.
struct Pace(Instant);

impl Pace {
    /// How long to wait now: not at all after progress, then for longer and longer. A call that the disk
    /// is working on cannot be abandoned, so only a wait for the stream alone can time out.
    fn pause(&mut self, has_advanced: bool, is_disk_idle: bool) -> Result<Duration> {
        if has_advanced {
            self.0 = Instant::now();
            return Ok(Duration::ZERO);
        }
        match self.0.elapsed() {
            quiet if quiet > LONGEST_WAIT && is_disk_idle => Err(Error::Stalled { seconds: quiet.as_secs() }),
            quiet => Ok((quiet / 8).clamp(POLL_INTERVALS.0, POLL_INTERVALS.1)),
        }
    }
}

impl Files {
    /// Returns once all of `parts` have been read, and their copies queued.
    ///
    /// # Safety
    /// The target's stream must be valid, and the parts' addresses good for copies that it has put in place.
    pub unsafe fn read(&self, file: &File, parts: &[Part], target: &Target<'_>) -> Result<()> {
        parts.iter().try_for_each(|part| file.check_range(part.offset, part.bytes))?;
        let pieces = cut(parts, self.staging.piece_bytes, LONGEST_GAP);
        let (mut waiting, mut pace) = (&pieces[..], Pace(Instant::now()));
        let is_alone = pieces.len() == 1;
        self.workers.with_crew(|crew| {
            while !waiting.is_empty() || !crew.is_idle() {
                let started = self.next_piece(&mut waiting, target)?;
                let pause = pace.pause(started.is_some(), crew.is_idle())?;
                if let Some((piece, mut lease)) = started {
                    crew.start(is_alone, move || Ok((piece, lease.read(file, piece)?, lease)));
                }
                let mut ended = crew.next(pause)?;
                while let Some((piece, route, mut lease)) = ended {
                    // SAFETY: as the caller promises.
                    unsafe { self.copy(piece, &mut lease, target, |device, staged| (device, staged)) }?;
                    self.count(route, piece);
                    pace = Pace(Instant::now());
                    ended = crew.next(Duration::ZERO)?;
                }
            }
            Ok(())
        })
    }

    /// Returns once all of `parts` have been written.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    pub unsafe fn write(&self, file: &File, parts: &[Part], target: &Target<'_>) -> Result<()> {
        let end =
            parts.iter().filter(|part| part.bytes > 0).map(|part| part.offset.saturating_add(part.bytes));
        drop(file.begin_write(0, end.max().unwrap_or(0))?);
        let pieces = cut(parts, self.staging.piece_bytes, 0);
        let (mut waiting, mut pace) = (&pieces[..], Pace(Instant::now()));
        let (mut copying, is_alone) = (VecDeque::new(), pieces.len() == 1);
        self.workers.with_crew(|crew| {
            while !waiting.is_empty() || !copying.is_empty() || !crew.is_idle() {
                let mut has_advanced = false;
                if let Some((piece, mut lease)) = self.next_piece(&mut waiting, target)? {
                    // SAFETY: as the caller promises.
                    unsafe { self.copy(piece, &mut lease, target, |device, staged| (staged, device)) }?;
                    copying.push_back((piece, lease));
                    has_advanced = true;
                }
                if copying.front_mut().map_or(Ok(false), |(_, lease)| lease.is_settled())? {
                    let (piece, mut lease) = copying.pop_front().expect("it has a front");
                    crew.start(is_alone, move || Ok((piece, lease.write(file, piece)?)));
                    has_advanced = true;
                }
                if let Some((piece, route)) = crew.next(pace.pause(has_advanced, crew.is_idle())?)? {
                    self.count(route, piece);
                    pace = Pace(Instant::now());
                }
            }
            Ok(())
        })
    }

    /// The first waiting piece and a buffer for it, if there are both.
    fn next_piece<'a>(
        &'a self,
        waiting: &mut &'a [Piece],
        target: &Target<'_>,
    ) -> Result<Option<(&'a Piece, Lease<'a>)>> {
        let Some((piece, rest)) = waiting.split_first() else { return Ok(None) };
        Ok(self.staging.take(target.holder)?.map(|lease| {
            *waiting = rest;
            (piece, lease)
        }))
    }

    /// Queues a piece's copies. From a device address and a staged one, `ends` makes a destination and a source.
    unsafe fn copy(
        &self,
        piece: &Piece,
        lease: &mut Lease<'_>,
        target: &Target<'_>,
        ends: fn(Addr, Addr) -> (Addr, Addr),
    ) -> Result<()> {
        let start = lease.start();
        let copy = |part: &Part| {
            let (to, from) = ends(part.address, start + piece.place_of(part.offset));
            // SAFETY: the target keeps its bytes in place, and the lease its own, until the copy has run.
            let enqueue = || unsafe { self.device.copy(to, from, part.bytes, target.stream) };
            (target.around)(part.address..part.address + part.bytes, &enqueue)
        };
        // SAFETY: the caller's stream is valid.
        unsafe { lease.copying(target.stream, || piece.parts.iter().try_for_each(copy)) }
    }

    fn count(&self, route: Route, piece: &Piece) {
        self.moved[route as usize].fetch_add(piece.parts.iter().map(|part| part.bytes).sum(), Relaxed);
    }
}
