//! The program's streams: their numbers, their timelines, and the order between them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use rustc_hash::FxHashMap;
use vramp_device::{Device, Ordering, Result, Stream, StreamInfo};
use vramp_plan::order::{Clocks, Mark, Marks, StreamId};

use super::timeline::Timeline;
use crate::sync::Mutex;

/// A stream of the program's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    /// The stream.
    pub stream: Stream,
    /// Tells apart streams that share a handle, as per-thread default streams do.
    pub instance: u64,
}

impl From<Stream> for Queue {
    fn from(stream: Stream) -> Self {
        Queue { stream, instance: 0 }
    }
}

struct Entry {
    timeline: Arc<Mutex<Timeline>>,
    /// The timeline's last ticket, which can be read while another thread is busy with it.
    issued: Arc<AtomicU64>,
    info: StreamInfo,
    retired: bool,
}

#[derive(Default)]
pub(super) struct Queues {
    ids: FxHashMap<Queue, StreamId>,
    latest: Option<(Queue, StreamId)>,
    entries: Vec<Entry>,
    has_blocking: bool,
    /// The work that each of the program's events stands for.
    pub events: FxHashMap<usize, Marks>,
}

impl Queues {
    /// The number of a queue, which must be valid.
    #[inline]
    pub fn id(&mut self, queue: Queue, device: &dyn Device, clocks: &mut Clocks) -> Result<StreamId> {
        if let Some((_, id)) = self.latest.filter(|&(latest, _)| latest == queue) {
            return Ok(id);
        }
        let id = match self.ids.get(&queue) {
            Some(&id) => id,
            None => self.add(queue, device, clocks)?,
        };
        self.latest = Some((queue, id));
        Ok(id)
    }

    #[cold]
    fn add(&mut self, queue: Queue, device: &dyn Device, clocks: &mut Clocks) -> Result<StreamId> {
        // SAFETY: the caller's queue is valid.
        let info = unsafe { device.describe_stream(queue.stream) }?;
        self.poll(device, clocks)?;
        let ids = || (0..self.entries.len() as u32).map(StreamId);
        let done = ids().find(|&id| self.entries[id.0 as usize].retired && clocks.has_passed(clocks.now(id)));
        let id = done.unwrap_or_else(|| clocks.add_stream());
        let issued = Arc::new(AtomicU64::new(clocks.now(id).ticket));
        let timeline = Timeline::new(Stream { context: info.context, ..queue.stream }, issued.clone());
        let entry = Entry { timeline: Arc::new(Mutex::new(timeline)), issued, info, retired: false };
        match self.entries.get_mut(id.0 as usize) {
            Some(old) => _ = std::mem::replace(old, entry).timeline.lock().close(device),
            None => self.entries.push(entry),
        }
        self.has_blocking |= info.ordering == Ordering::Blocking;
        self.ids.insert(queue, id);
        Ok(id)
    }

    pub fn timeline(&self, id: StreamId) -> Arc<Mutex<Timeline>> {
        self.entries[id.0 as usize].timeline.clone()
    }

    /// Repeats a queue's last fence if that failed. The queue must be valid, and not capturing.
    pub fn mend(&self, id: StreamId, device: &dyn Device) -> Result<()> {
        self.entries[id.0 as usize].timeline.try_lock().map_or(Ok(()), |mut timeline| timeline.mend(device))
    }

    /// Fails if all the unfinished work is behind fences that failed, so that it will never be seen to end.
    pub fn check_fences(&self, clocks: &Clocks) -> Result<()> {
        let mut lost = Ok(());
        for Mark { stream, .. } in clocks.unfinished().iter() {
            lost = self.entries[stream.0 as usize].timeline.try_lock().map_or(Ok(()), |it| it.check());
            if lost.is_ok() {
                break;
            }
        }
        lost
    }

    /// The last ticket that a queue has given out.
    #[inline]
    pub fn issued(&self, id: StreamId) -> u64 {
        self.entries[id.0 as usize].issued.load(SeqCst)
    }

    /// Makes the tickets of later fences follow `mark`.
    pub fn issue_through(&self, mark: Mark) {
        self.entries[mark.stream.0 as usize].issued.fetch_max(mark.ticket, SeqCst);
    }

    pub fn info(&self, id: StreamId) -> StreamInfo {
        self.entries[id.0 as usize].info
    }

    fn is_implicitly_ordered(&self, a: StreamId, b: StreamId) -> bool {
        use Ordering::{Blocking, Legacy};
        matches!((self.info(a).ordering, self.info(b).ordering), (Legacy, Blocking) | (Blocking, Legacy))
    }

    /// The streams that the driver makes `id` wait for without being asked.
    pub fn implicitly_followed(&self, id: StreamId) -> impl Iterator<Item = StreamId> + '_ {
        let candidates = if self.has_blocking { self.entries.len() as u32 } else { 0 };
        (0..candidates).map(StreamId).filter(move |&other| self.is_implicitly_ordered(id, other))
    }

    /// The unfinished work that the driver makes `id` wait for without being asked.
    #[inline]
    pub fn implicit_order(&self, id: StreamId, clocks: &Clocks) -> Marks {
        let mut marks = Marks::default();
        if self.has_blocking {
            let precedes = |mark: &Mark| self.is_implicitly_ordered(id, mark.stream);
            clocks.unfinished().iter().filter(precedes).for_each(|mark| marks.add(mark));
        }
        marks
    }

    /// Brings the clocks up to date, but for streams that another thread is busy with.
    pub fn poll(&self, device: &dyn Device, clocks: &mut Clocks) -> Result<()> {
        for Mark { stream, .. } in clocks.unfinished().iter() {
            if let Some(mut timeline) = self.entries[stream.0 as usize].timeline.try_lock() {
                clocks.pass(Mark { stream, ticket: timeline.poll(device)? });
            }
        }
        Ok(())
    }

    /// Forgets the handles that `is_gone` picks. Their work is followed to its end.
    pub fn retire(&mut self, is_gone: impl Fn(Queue, StreamInfo) -> bool) {
        self.latest = None;
        self.ids.retain(|&queue, id| {
            let entry = &mut self.entries[id.0 as usize];
            entry.retired = is_gone(queue, entry.info);
            !entry.retired
        });
    }

    /// Forgets the streams of the contexts that `is_gone` picks, whose work has all finished.
    pub fn close(&mut self, is_gone: impl Fn(usize) -> bool, device: &dyn Device, clocks: &mut Clocks) {
        self.retire(|_, info| is_gone(info.context));
        self.events.clear();
        for (stream, entry) in (0..).map(StreamId).zip(&self.entries) {
            if is_gone(entry.info.context) {
                clocks.pass(Mark { stream, ticket: entry.timeline.lock().close(device) });
            }
        }
    }
}
