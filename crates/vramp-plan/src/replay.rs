//! Runs a trace through the heap and the pager, with no device.

use crate::order::{Marks, StreamId};
use crate::pager::{Ask, Counters, Effort, Geometry, Outcome, Pager, Progress, Refusal};
use crate::policy::Lru;
use crate::size::Bytes;
use crate::trace::{Event, Trace};

/// The most memory that a trace may have live.
const LARGEST_TRACE: u64 = 1 << 40;

/// What a replay found.
#[derive(Clone, Debug)]
pub struct Replay {
    /// The pager's own counts.
    pub counters: Counters,
    /// The size of a page.
    pub page_bytes: u64,
    /// The live and the held bytes after each event.
    pub levels: Vec<(u64, u64)>,
}

/// A trace that needs more memory than a heap can have.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("event {event} allocates {bytes} with {live} live; a heap holds at most {}", Bytes(LARGEST_TRACE))]
pub struct TooLarge {
    event: usize,
    bytes: Bytes,
    live: Bytes,
}

/// Replays `trace` with all the VRAM that it needs. A trace of allocations says nothing of running
/// work, so each free counts as finished when it appears.
pub fn replay(trace: &Trace) -> Result<Replay, TooLarge> {
    let mut pager = Pager::new(Geometry::new(LARGEST_TRACE, 0, 2 << 20), Box::new(Lru));
    let stream = pager.clocks.add_stream();
    let (mut starts, mut levels) = (Vec::new(), Vec::with_capacity(trace.events.len()));
    for (index, event) in trace.events.iter().enumerate() {
        match *event {
            Event::Allocate { bytes: 0, .. } => starts.push(None),
            Event::Allocate { bytes, .. } => {
                let live = Bytes(pager.counters().live.now);
                let too_large = |Refusal| TooLarge { event: index, bytes: Bytes(bytes), live };
                starts.push(Some(allocate(&mut pager, bytes, stream).map_err(too_large)?));
            }
            Event::Free { buffer, .. } => {
                if let Some(start) = starts[buffer as usize].take() {
                    pager.free(start, Some(stream), &Marks::default()).expect("the buffer is live");
                }
            }
            Event::Launch { .. } | Event::Think { .. } | Event::Wait { .. } | Event::Sync { .. } => {}
        }
        levels.push((pager.counters().live.now, pager.counters().held.now));
    }
    Ok(Replay { counters: *pager.counters(), page_bytes: pager.page_bytes(), levels })
}

fn allocate(pager: &mut Pager, bytes: u64, stream: StreamId) -> Result<u64, Refusal> {
    let allocation = pager.allocate(Ask { bytes, align: 1, stream: Some(stream), tag: 0 }, Effort::Full)?;
    if let Some(request) = allocation.request {
        while let Some(step) = pager.next_step() {
            pager.finish(&step, Outcome::Done(None));
        }
        assert_eq!(pager.progress(request), Progress::Ready);
        pager.grant(request);
    }
    Ok(allocation.start)
}
