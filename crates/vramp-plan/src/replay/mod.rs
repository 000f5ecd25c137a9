//! Runs a trace through the real heap and pager, with a model in place of the device.

mod machine;
mod optimum;
mod simulation;
mod streams;

pub use machine::{Disk, Link};
pub use optimum::optimal_bytes_in;
use simulation::Simulation;

use crate::order::Marks;
use crate::pager::{Ask, Claim, Counters, Effort, Geometry, Pager};
use crate::policy::Policy;
use crate::size::Bytes;
use crate::trace::{Event, Trace, Used};

/// The most memory that a trace may have live.
const LARGEST_TRACE: u64 = 1 << 40;
const GRANULARITY: u64 = 2 << 20;

/// The machine to replay on.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The VRAM budget, or `None` for as much as the trace needs.
    pub vram: Option<u64>,
    /// How pages are chosen to move.
    pub policy: Policy,
    /// The link to host memory.
    pub link: Link,
    /// What takes the pages beyond a cap on host memory, if there is one.
    pub disk: Option<Disk>,
}

impl Default for Setup {
    fn default() -> Self {
        Setup { vram: None, policy: Policy::default(), link: Link::new(55e9), disk: None }
    }
}

/// What a replay found.
#[derive(Clone, Debug)]
pub struct Replay {
    /// The pager's own counts.
    pub counters: Counters,
    /// The size of a page.
    pub page_bytes: u64,
    /// The live and the held bytes after each allocation and free.
    pub levels: Vec<(u64, u64)>,
    /// The time from the first event to the end of the last launch.
    pub seconds: f64,
    /// The part of it that the program spent waiting for pages.
    pub stall_seconds: f64,
    /// The part of it in which the link was copying.
    pub link_seconds: f64,
}

/// A trace that needs more memory than a heap can have.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("event {event} finds no room with {live} live; a heap holds at most {}", Bytes(LARGEST_TRACE))]
pub struct TooLarge {
    event: usize,
    live: Bytes,
}

/// A buffer is young for this many launches.
const YOUTH: u64 = 16;

/// The trace's buffers: where each is while it lives, and how many launches came before it.
type Buffers = Vec<(Option<u64>, u64)>;

/// Replays `trace`. One without launches says nothing of running work, so each free in it counts as
/// finished when it appears.
pub fn replay(trace: &Trace, setup: Setup) -> Result<Replay, TooLarge> {
    let host = setup.disk.map_or(setup.vram.map_or(0, |_| LARGEST_TRACE), |disk| disk.beyond_host);
    let geometry = Geometry::new(setup.vram.unwrap_or(LARGEST_TRACE), host, GRANULARITY)
        .with_disk(setup.disk.map_or(0, |_| LARGEST_TRACE));
    let mut model = Simulation::new(Pager::new(geometry, setup.policy), setup.link, setup.disk);
    let (mut buffers, mut levels) = (Vec::new(), Vec::new());
    let last_launch = trace.events.iter().rposition(|event| matches!(event, Event::Launch { .. }));
    for (index, event) in trace.events.iter().enumerate() {
        // A program can take seconds to exit, which is no part of its work.
        if matches!(event, Event::Think { .. }) && Some(index) > last_launch {
            continue;
        }
        let too_large = TooLarge { event: index, live: Bytes(model.pager.counters().live.now) };
        play(&mut model, &mut buffers, event).ok_or(too_large)?;
        if let Event::Allocate { .. } | Event::Free { .. } = event {
            levels.push((model.pager.counters().live.now, model.pager.counters().held.now));
        }
    }
    model.run_until(model.streams.idle_at(None));
    let seconds = |nanos: u64| nanos as f64 / 1e9;
    Ok(Replay {
        counters: *model.pager.counters(),
        page_bytes: geometry.page_bytes,
        levels,
        seconds: seconds(model.now),
        stall_seconds: seconds(model.stalled),
        link_seconds: seconds(model.lanes.busy),
    })
}

/// `None` if the heap has no room for the event.
fn play(model: &mut Simulation, buffers: &mut Buffers, event: &Event) -> Option<()> {
    let launches = model.pager.counters().launches;
    match *event {
        Event::Allocate { bytes: 0, .. } => buffers.push((None, launches)),
        Event::Allocate { bytes, stream } => {
            let stream = Some(model.streams.id(stream, &mut model.pager.clocks));
            let ask = Ask { bytes, align: 1, stream, tag: 0 };
            let pager = &mut model.pager;
            let allocation =
                pager.allocate(ask, Effort::Quick).or_else(|_| pager.allocate(ask, Effort::Full)).ok()?;
            allocation.request.is_none_or(|request| model.fulfil(request)).then_some(())?;
            buffers.push((Some(allocation.start), launches));
        }
        Event::Free { buffer, stream } => {
            let stream = model.streams.id(stream, &mut model.pager.clocks);
            if let Some(start) = buffers[buffer as usize].0.take() {
                model.pager.free(start, Some(stream), &Marks::default()).expect("the buffer is live");
            }
        }
        Event::Launch { operation, stream, ref uses, nanos } => {
            let stream = model.streams.id(stream, &mut model.pager.clocks);
            let mut claim = Claim::default();
            // A trace does not say what a launch writes. Take that to be its young buffers, or all
            // of them if it has none.
            let is_young = |buffer: u32| launches - buffers[buffer as usize].1 < YOUTH;
            let is_in_place = !uses.iter().any(|used| is_young(used.buffer));
            for Used { buffer, part } in uses {
                let Some(found) = buffers[*buffer as usize].0.and_then(|start| model.pager.find(start))
                else {
                    continue;
                };
                let part = part.clone().unwrap_or(0..found.bytes);
                let range =
                    found.start + part.start.min(found.bytes)..found.start + part.end.min(found.bytes);
                if is_in_place || is_young(*buffer) {
                    model.note_write(range.clone());
                }
                model.pager.name(&mut claim, found, range);
            }
            let request = model.pager.hold(&mut claim, Some(operation.into()));
            request.is_none_or(|request| model.fulfil(request)).then_some(())?;
            let bookkeeping = u64::from(model.pager.is_paging()) * machine::BOOKKEEPING;
            model.run_until(model.streams.has_room_at(stream).max(model.now.saturating_add(bookkeeping)));
            let mark = model.streams.launch(stream, model.now, nanos, &mut model.pager.clocks);
            model.pager.release(&claim, Some(mark));
        }
        Event::Think { nanos } => model.think(nanos),
        Event::Wait { stream, on, launches_back } => {
            let [stream, on] = [stream, on].map(|number| model.streams.id(number, &mut model.pager.clocks));
            model.streams.wait(stream, on, launches_back, &mut model.pager.clocks);
        }
        Event::Sync { stream } => model.run_until(model.streams.idle_at(stream)),
    }
    Some(())
}
