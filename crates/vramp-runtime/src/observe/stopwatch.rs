//! Times work on the device with a pair of timers, and places it on the host's clock.
//!
//! A device only tells how far apart two timers are. Each lap is measured from the one read before
//! it, and that chain is moved whenever it would start work before it was queued, or end it in the
//! future. So the clocks meet at each launch on an idle stream, and cannot drift apart.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vramp_device::{Device, Event, Stream};

/// With this many laps unread, more work goes untimed. A GPU queues far fewer launches.
const MOST_LAPS: usize = 1 << 14;

/// A sequence of work that runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Track {
    /// A stream of the program's.
    Stream(u32),
    In,
    Out,
    Hash,
}

impl Track {
    pub fn name(self) -> &'static str {
        match self {
            Track::Stream(_) => "stream",
            Track::In => "page in",
            Track::Out => "page out",
            Track::Hash => "hash",
        }
    }
}

/// The timers before and after a piece of work.
pub(super) struct Lap {
    timers: [Event; 2],
    context: usize,
    track: Track,
    queued_at: u64,
    /// Time before this is not the work's.
    pub not_before: u64,
}

/// What the program's threads touch. No driver call is made under its lock.
struct Desk<W> {
    spare: FxHashMap<usize, Vec<Event>>,
    arrived: Vec<(Lap, W)>,
    unread: usize,
}

/// What only the reader of laps touches.
struct Reading<W> {
    tracks: FxHashMap<Track, VecDeque<(Lap, W)>>,
    /// Each context's latest timer, and its time.
    anchors: FxHashMap<usize, (Event, u64)>,
}

/// Times are nanoseconds since `epoch`. Each lap carries a `W`. A failure leaves work untimed.
pub(super) struct Stopwatch<W> {
    device: Arc<dyn Device>,
    epoch: Instant,
    desk: Mutex<Desk<W>>,
    reading: Mutex<Reading<W>>,
}

impl<W> Stopwatch<W> {
    pub fn new(device: Arc<dyn Device>, epoch: Instant) -> Self {
        let desk = Mutex::new(Desk { spare: FxHashMap::default(), arrived: Vec::new(), unread: 0 });
        let reading = Mutex::new(Reading { tracks: FxHashMap::default(), anchors: FxHashMap::default() });
        Stopwatch { device, epoch, desk, reading }
    }

    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    fn recycle(&self, context: usize, timers: impl IntoIterator<Item = Event>) {
        self.desk.lock().spare.entry(context).or_default().extend(timers);
    }

    /// Starts a lap after the work now on `stream`.
    ///
    /// # Safety
    /// The stream must be valid and not capturing, and name its context.
    pub unsafe fn start(&self, stream: Stream, track: Track) -> Option<Lap> {
        let mut desk = Some(self.desk.lock()).filter(|desk| desk.unread < MOST_LAPS)?;
        let spare = desk.spare.entry(stream.context).or_default();
        let timers = [spare.pop(), spare.pop()];
        drop(desk);
        // SAFETY: the stream is valid.
        let timers = timers.map(|timer| timer.or_else(|| unsafe { self.device.create_timer(stream) }.ok()));
        let queued_at = self.now();
        if let [Some(start), Some(end)] = timers
            // SAFETY: the stream is valid, and the timers are this value's own and of its context.
            && unsafe { self.device.record(start, stream) }.is_ok()
        {
            return Some(Lap {
                timers: [start, end],
                context: stream.context,
                track,
                queued_at,
                not_before: 0,
            });
        }
        self.recycle(stream.context, timers.into_iter().flatten());
        None
    }

    /// Ends a lap after the work now on `stream`.
    ///
    /// # Safety
    /// The stream must be the one that the lap started on, and still valid.
    pub unsafe fn stop(&self, lap: Lap, stream: Stream) -> Option<Lap> {
        // SAFETY: the stream is valid, and the timer is the lap's own.
        let recorded = unsafe { self.device.record(lap.timers[1], stream) };
        recorded.inspect_err(|_| self.recycle(lap.context, lap.timers)).ok().map(|()| lap)
    }

    /// Whether all that was queued ahead of a lap has finished.
    pub fn has_begun(&self, lap: &Lap) -> bool {
        // SAFETY: the timer is the lap's own.
        unsafe { self.device.is_complete(lap.timers[0]) }.unwrap_or(false)
    }

    /// Has [`collect`](Self::collect) report a stopped lap once it is over.
    pub fn follow(&self, lap: Lap, work: W) {
        let desk = &mut self.desk.lock();
        desk.unread += 1;
        desk.arrived.push((lap, work));
    }

    pub fn is_half_full(&self) -> bool {
        self.desk.lock().unread >= MOST_LAPS / 2
    }

    pub fn is_idle(&self) -> bool {
        self.desk.lock().unread == 0
    }

    /// Reports the laps that are over, in order on each track. It waits for no work.
    pub fn collect(&self, mut report: impl FnMut(W, Track, Range<u64>)) {
        let Reading { tracks, anchors } = &mut *self.reading.lock();
        self.admit(tracks);
        tracks.retain(|&track, laps| {
            // SAFETY: the timer is the lap's own.
            let is_over = |lap: &Lap| unsafe { self.device.is_complete(lap.timers[1]) } != Ok(false);
            while laps.front().is_some_and(|(lap, _)| is_over(lap)) {
                let (lap, work) = laps.pop_front().expect("it has a front");
                if let Some(time) = self.read(&lap, anchors) {
                    report(work, track, time);
                }
                self.desk.lock().unread -= 1;
            }
            !laps.is_empty()
        });
    }

    fn admit(&self, tracks: &mut FxHashMap<Track, VecDeque<(Lap, W)>>) {
        let arrived = std::mem::take(&mut self.desk.lock().arrived);
        arrived.into_iter().for_each(|entry| tracks.entry(entry.0.track).or_default().push_back(entry));
    }

    /// When a finished lap ran. Its last timer becomes the anchor.
    fn read(&self, lap: &Lap, anchors: &mut FxHashMap<usize, (Event, u64)>) -> Option<Range<u64>> {
        // SAFETY: the timers are this value's own, and of one context.
        let elapsed = |from, to| unsafe { self.device.elapsed(from, to) }.ok();
        let [first, last] = lap.timers;
        let Some(nanos) = elapsed(first, last).map(|nanos| nanos.max(0) as u64) else {
            self.recycle(lap.context, lap.timers);
            return None;
        };
        let anchor = anchors.get(&lap.context).copied();
        let chained =
            anchor.and_then(|(timer, time)| Some(time.saturating_add_signed(elapsed(timer, first)?)));
        let start = chained.unwrap_or(0).min(self.now().saturating_sub(nanos)).max(lap.queued_at);
        let end = start + nanos;
        anchors.insert(lap.context, (last, end));
        self.recycle(lap.context, anchor.map(|(timer, _)| timer).into_iter().chain([first]));
        Some(lap.not_before.clamp(start, end)..end)
    }

    /// Destroys the timers of the contexts that `is_gone` picks. Their unread laps are lost.
    pub fn close(&self, is_gone: impl Fn(usize) -> bool) {
        let Reading { tracks, anchors } = &mut *self.reading.lock();
        self.admit(tracks);
        let mut timers = Vec::new();
        for laps in tracks.values_mut() {
            timers
                .extend(laps.iter().filter(|(lap, _)| is_gone(lap.context)).flat_map(|(lap, _)| lap.timers));
            laps.retain(|(lap, _)| !is_gone(lap.context));
        }
        let mut desk = self.desk.lock();
        desk.unread -= timers.len() / 2;
        timers.extend(desk.spare.extract_if(|&context, _| is_gone(context)).flat_map(|(_, spare)| spare));
        drop(desk);
        timers.extend(anchors.extract_if(|&context, _| is_gone(context)).map(|(_, (timer, _))| timer));
        // SAFETY: the timers are this value's own. A failure leaks nothing but the timer.
        timers.into_iter().for_each(|timer| _ = unsafe { self.device.destroy_event(timer) });
    }
}
