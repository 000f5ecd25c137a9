//! Turns a runtime's calls into a trace: it numbers what they name, and tells the program's own
//! time from the time that it waits.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use vramp_plan::trace::{Event, Used, Writer};

use super::output::Source;

/// The nanoseconds that a call takes to queue a copy.
const ORDINARY_COPY: u64 = 5_000;
/// Stands for the host where it waits for only some of a stream's launches.
const HOST_STREAM: u32 = u32::MAX;

/// A stream, and those that the driver makes it wait for without being asked.
pub(crate) struct Place {
    pub stream: u32,
    pub after: SmallVec<[u32; 4]>,
}

/// A buffer by its serial number, and the part of it that is named unless that is all.
pub(crate) type Named = (u64, Option<Range<u64>>);

/// How the driver's call for a launch went, and the nanoseconds that it took.
#[derive(Clone, Copy)]
pub(super) enum Call {
    /// All of its time was the host's.
    Queued { took: u64 },
    /// It was slow behind unfinished work, as when the launch queue is full.
    HeldUp { took: u64 },
    /// It waited until the stream had drained.
    Drained { took: u64 },
}

struct Known {
    name: Arc<str>,
    number: u32,
    quickest_call: u64,
}

#[derive(Default)]
pub(crate) struct Recorder {
    writer: Writer,
    /// The trace's number for each live buffer's serial number.
    buffers: FxHashMap<u64, u32>,
    operations: FxHashMap<u64, Known>,
    launches: FxHashMap<u32, u64>,
    /// For a stream and one that it implicitly follows, the launches that it is known to wait for.
    followed: FxHashMap<(u32, u32), u64>,
    /// The stream of each of the program's events, and that stream's launches before it.
    events: FxHashMap<usize, (u32, u64)>,
    /// When a thread last entered or left the runtime.
    last_crossing: u64,
    /// The program's own time since the last event.
    thought: u64,
    uses: Vec<Used>,
    seen: FxHashSet<Used>,
}

impl Recorder {
    pub(super) fn enter(&mut self, now: u64) {
        self.thought += now.saturating_sub(self.last_crossing);
        self.leave(now);
    }

    pub(super) fn leave(&mut self, now: u64) {
        self.last_crossing = self.last_crossing.max(now);
    }

    /// The writer, once it has the time that precedes the next event.
    fn after_thought(&mut self) -> &mut Writer {
        if let nanos @ 1.. = std::mem::take(&mut self.thought) {
            self.writer.event(&Event::Think { nanos });
        }
        &mut self.writer
    }

    fn launches(&self, stream: u32) -> u64 {
        self.launches.get(&stream).copied().unwrap_or(0)
    }

    /// Makes `stream` wait for the first `launches` of `on`.
    fn wait(&mut self, stream: u32, (on, launches): (u32, u64)) {
        // A trace ends long before it has 2^32 launches.
        let launches_back = (self.launches(on) - launches) as u32;
        self.after_thought().event(&Event::Wait { stream, on, launches_back });
    }

    fn arrive(&mut self, place: &Place) {
        for &on in &place.after {
            let launches = self.launches(on);
            if self.followed.insert((place.stream, on), launches).unwrap_or(0) != launches {
                self.wait(place.stream, (on, launches));
            }
        }
    }

    pub fn allocated(&mut self, serial: u64, bytes: u64, stream: u32) {
        let number = self.after_thought().allocate(bytes, stream);
        self.buffers.insert(serial, number);
    }

    pub fn freed(&mut self, serial: u64, stream: u32) {
        if let Some(buffer) = self.buffers.remove(&serial) {
            self.after_thought().event(&Event::Free { buffer, stream });
        }
    }

    /// Adds a launch, and returns its number.
    pub(super) fn launch(
        &mut self,
        place: &Place,
        (key, name): (u64, &Arc<str>),
        named: &[Named],
        call: Call,
    ) -> u64 {
        // The handle of an unloaded kernel may come back as another's.
        if self.operations.get(&key).is_none_or(|known| known.name != *name) {
            let number = self.writer.operation(name);
            self.operations.insert(key, Known { name: name.clone(), number, quickest_call: u64::MAX });
        }
        let known = self.operations.get_mut(&key).expect("it was just added");
        let (Call::Queued { took } | Call::HeldUp { took } | Call::Drained { took }) = call;
        known.quickest_call = known.quickest_call.min(took);
        self.thought += match call {
            Call::Queued { .. } => took,
            Call::HeldUp { .. } => known.quickest_call,
            Call::Drained { .. } => took.min(ORDINARY_COPY),
        };
        let operation = known.number;

        self.uses.clear();
        self.seen.clear();
        for (serial, part) in named {
            // A stale pointer may name a buffer that another thread is allocating or has freed.
            let used = self.buffers.get(serial).map(|&buffer| Used { buffer, part: part.clone() });
            self.uses.extend(used.filter(|used| self.seen.insert(used.clone())));
        }
        self.arrive(place);
        self.after_thought();
        let number = self.writer.launch(operation, place.stream, &self.uses);
        *self.launches.entry(place.stream).or_default() += 1;
        if let Call::Drained { .. } = call {
            self.synchronized(place);
        }
        number
    }

    pub(super) fn duration(&mut self, launch: u64, nanos: u64) {
        self.writer.duration(launch, nanos);
    }

    pub fn recorded_event(&mut self, event: usize, place: &Place) {
        self.arrive(place);
        self.events.insert(event, (place.stream, self.launches(place.stream)));
    }

    pub fn forget_event(&mut self, event: usize) {
        self.events.remove(&event);
    }

    pub fn waited_for_event(&mut self, event: usize, place: &Place) {
        if let Some(&point) = self.events.get(&event).filter(|(on, _)| *on != place.stream) {
            self.wait(place.stream, point);
        }
    }

    pub fn synchronized(&mut self, place: &Place) {
        self.arrive(place);
        self.after_thought().event(&Event::Sync { stream: Some(place.stream) });
    }

    pub fn synchronized_all(&mut self) {
        self.after_thought().event(&Event::Sync { stream: None });
    }

    /// The host waited for an event. One that a graph recorded is not known, so if the host did
    /// block on it, it counts as having waited for everything.
    pub fn synchronized_event(&mut self, event: usize, has_blocked: bool) {
        let stream = match self.events.get(&event).copied() {
            Some((stream, launches)) if launches == self.launches(stream) => Some(stream),
            Some(point) => {
                self.wait(HOST_STREAM, point);
                Some(HOST_STREAM)
            }
            None if has_blocked => None,
            None => return,
        };
        self.after_thought().event(&Event::Sync { stream });
    }
}

impl Source for Recorder {
    const NAME: &str = "recording";
    const FLAG: &str = "--record";

    fn backlog(&self) -> usize {
        self.writer.backlog()
    }

    fn is_full(&self) -> bool {
        self.writer.is_full()
    }

    fn take(&mut self) -> Vec<u8> {
        self.writer.take()
    }

    fn end(&mut self) {
        self.after_thought().end();
    }
}

#[cfg(test)]
mod tests {
    use vramp_plan::trace::{Trace, read};

    use super::*;

    fn place() -> Place {
        Place { stream: 0, after: SmallVec::new() }
    }

    fn trace(mut recorder: Recorder) -> Trace {
        read(&recorder.take()[..]).unwrap().devices.remove(0).1
    }

    #[test]
    fn only_the_ordinary_cost_of_a_call_is_the_programs_own() {
        let (mut recorder, mut now) = (Recorder::default(), 0);
        let took = 9_000_000;
        for call in [
            Call::Queued { took: 4000 },
            Call::HeldUp { took },
            Call::Drained { took },
            Call::Queued { took },
        ] {
            recorder.enter(now + 100);
            recorder.launch(&place(), (1, &"work".into()), &[], call);
            now += 50_000_000;
            recorder.leave(now);
        }
        let think = |event| if let Event::Think { nanos } = event { Some(nanos) } else { None };
        let thoughts: Vec<_> = trace(recorder).events.into_iter().filter_map(think).collect();
        assert_eq!(thoughts, [4100, 4100, ORDINARY_COPY + 100, took + 100]);
    }

    #[test]
    fn a_key_that_comes_back_with_another_name_is_another_operation() {
        let mut recorder = Recorder::default();
        for (key, name) in [(1, "old"), (1, "old"), (2, "old"), (1, "new")] {
            recorder.launch(&place(), (key, &name.into()), &[], Call::Queued { took: 0 });
        }
        assert_eq!(trace(recorder).operations, ["old", "old", "new"]);
    }
}
