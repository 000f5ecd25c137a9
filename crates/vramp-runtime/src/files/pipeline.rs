//! Keeps many pieces under way, each from its file to staging to the device, or the other way.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use vramp_device::{Addr, Stream};

use super::pieces::{Piece, cut};
use super::staging::{Lease, Staging};
use super::{Files, Holder, Part, Route};
use crate::gds::Budget;
use crate::{Error, Result};

/// Reading over this many unwanted bytes costs less than another request.
const LONGEST_GAP: u64 = 64 << 10;
/// A disk gains from a deeper queue, but this many threads fill the link from the page cache.
const MOST_CACHED_READS: usize = 16;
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
    /// What new buffers in VRAM count against. A caller that must not wait for the pager gives none.
    pub budget: Option<&'a dyn Budget>,
}

/// Moves a piece between its file and a buffer. It gives no route if the piece has to go another way.
type FileSide<'a> = &'a (dyn Fn(&mut Lease<'_>, &Piece) -> vramp_io::Result<Option<Route>> + Sync);

/// One kind of staging, and the file's side of a transfer through it.
pub(super) struct Way<'a> {
    pub staging: &'a Staging,
    pub file_side: FileSide<'a>,
}

impl<'a> Way<'a> {
    /// Whether the calling thread does the file's side. With stocked buffers, that calls the driver.
    fn is_alone(&self, pieces: &[Piece]) -> bool {
        pieces.len() == 1 && !self.staging.is_stocked()
    }

    /// The first waiting piece and a buffer for it, if there are both. Where it would have to wait for
    /// another holder, all that wait are `left`.
    fn next_piece<'b>(
        &self,
        waiting: &mut &'b [Piece],
        left: &mut Vec<Part>,
        target: &Target<'_>,
    ) -> Result<Option<(&'b Piece, Lease<'a>)>> {
        let Some((piece, rest)) = waiting.split_first() else { return Ok(None) };
        let lease = self.staging.take(target.holder)?;
        if lease.is_some() {
            *waiting = rest;
        } else if self.staging.is_out_of_stock(target.holder) {
            left.extend(std::mem::take(waiting).iter().flat_map(|piece| &piece.parts));
        }
        Ok(lease.map(|lease| (piece, lease)))
    }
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
    /// Reads `parts` and queues their copies. Returns those that `way` could not take.
    ///
    /// # Safety
    /// The target's stream must be valid, and the parts' addresses good for copies that it has put in place.
    pub(super) unsafe fn read_by(
        &self,
        way: &Way<'_>,
        parts: &[Part],
        target: &Target<'_>,
    ) -> Result<Vec<Part>> {
        let (pieces, mut left) = (cut(parts, way.staging.piece_bytes, LONGEST_GAP), Vec::new());
        let (mut waiting, mut pace) = (&pieces[..], Pace(Instant::now()));
        let (is_alone, mut is_cached) = (way.is_alone(&pieces), true);
        self.workers.with_crew(|crew| {
            while !waiting.is_empty() || !crew.is_idle() {
                let has_room = !is_cached || crew.running() < MOST_CACHED_READS;
                let started = if has_room { way.next_piece(&mut waiting, &mut left, target)? } else { None };
                let pause = pace.pause(started.is_some(), crew.is_idle())?;
                if let Some((piece, mut lease)) = started {
                    crew.start(is_alone, move || Ok((piece, (way.file_side)(&mut lease, piece)?, lease)));
                }
                let mut ended = crew.next(pause)?;
                while let Some((piece, route, mut lease)) = ended {
                    if route.is_some() {
                        // SAFETY: as the caller promises.
                        unsafe { self.copy(piece, &mut lease, target, |device, staged| (device, staged)) }?;
                    }
                    self.count(route, piece, &mut left);
                    (pace, is_cached) = (Pace(Instant::now()), route == Some(Route::CachedRead));
                    ended = crew.next(Duration::ZERO)?;
                }
            }
            Ok(left)
        })
    }

    /// Writes `parts`, and returns those that `way` could not take.
    ///
    /// # Safety
    /// As for [`read_by`](Self::read_by).
    pub(super) unsafe fn write_by(
        &self,
        way: &Way<'_>,
        parts: &[Part],
        target: &Target<'_>,
    ) -> Result<Vec<Part>> {
        let (pieces, mut left) = (cut(parts, way.staging.piece_bytes, 0), Vec::new());
        let (mut waiting, mut pace) = (&pieces[..], Pace(Instant::now()));
        let (mut copying, is_alone) = (VecDeque::new(), way.is_alone(&pieces));
        self.workers.with_crew(|crew| {
            while !waiting.is_empty() || !copying.is_empty() || !crew.is_idle() {
                let mut has_advanced = false;
                if let Some((piece, mut lease)) = way.next_piece(&mut waiting, &mut left, target)? {
                    // SAFETY: as the caller promises.
                    unsafe { self.copy(piece, &mut lease, target, |device, staged| (staged, device)) }?;
                    copying.push_back((piece, lease));
                    has_advanced = true;
                }
                if copying.front_mut().map_or(Ok(false), |(_, lease)| lease.is_settled())? {
                    let (piece, mut lease) = copying.pop_front().expect("it has a front");
                    crew.start(is_alone, move || Ok((piece, (way.file_side)(&mut lease, piece)?)));
                    has_advanced = true;
                }
                if let Some((piece, route)) = crew.next(pace.pause(has_advanced, crew.is_idle())?)? {
                    self.count(route, piece, &mut left);
                    pace = Pace(Instant::now());
                }
            }
            Ok(left)
        })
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

    fn count(&self, route: Option<Route>, piece: &Piece, left: &mut Vec<Part>) {
        let Some(route) = route else { return left.extend(&piece.parts) };
        self.moved[route as usize].fetch_add(piece.parts.iter().map(|part| part.bytes).sum(), Relaxed);
    }
}
