//! Stream capture, and the calls that break one. Streams that fork from a capture add their work to
//! the same list, in the order of the calls, which respects every dependency.

use std::cell::Cell;
use std::collections::HashMap;

use crate::abi::{Handle, Out};
use crate::driver::{Driver, lock, new_handle};
use crate::status::{Result, Status, require};
use crate::stream::{Kind, this_thread};
use crate::work::Work;

const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;

thread_local!(static THREAD_MODE: Cell<u32> = const { Cell::new(GLOBAL) });

pub struct Capture {
    pub id: u64,
    pub device: usize,
    /// Each piece of work, with the earlier ones that it depends on.
    work: Vec<(Work, Vec<usize>)>,
    /// What the next work on each stream will depend on.
    tails: HashMap<Handle, Vec<usize>>,
    /// The graph that it adds to, unless it makes a new one.
    graph: Option<Handle>,
    thread: usize,
    mode: u32,
    has_blocking_stream: bool,
    invalidated: bool,
}

impl Capture {
    pub fn add(&mut self, stream: Handle, work: Work) {
        let after = self.tails.insert(stream, vec![self.work.len()]).unwrap_or_default();
        self.work.push((work, after));
    }

    pub fn tail(&self, stream: Handle) -> Vec<usize> {
        self.tails.get(&stream).cloned().unwrap_or_default()
    }

    /// Makes the next work on `stream` depend on `others` too.
    pub fn follow(&mut self, stream: Handle, mut others: Vec<usize>) {
        let tail = self.tails.entry(stream).or_default();
        others.retain(|other| !tail.contains(other));
        tail.extend(others);
    }

    /// Whether `origin` has waited for all the work.
    fn is_joined(&self, origin: Handle) -> bool {
        let mut is_followed = vec![false; self.work.len()];
        let earlier = self.work.iter().flat_map(|(_, after)| after.iter().copied());
        earlier.chain(self.tail(origin)).for_each(|index| is_followed[index] = true);
        !is_followed.contains(&false)
    }

    /// Breaks the capture, and hands back `why`.
    pub fn invalidate(&mut self, why: Status) -> Status {
        self.invalidated = true;
        why
    }

    /// Whether work on the device's legacy stream would have to follow captured work.
    pub fn blocks_legacy(&self, device: usize) -> bool {
        self.device == device && self.has_blocking_stream
    }
}

impl Driver {
    /// Breaks the captures that `hit` picks, and fails with `why` if there are any.
    pub fn break_captures(&mut self, why: Status, hit: impl Fn(&Capture) -> bool) -> Result {
        let mut outcome = Ok(());
        for capture in self.captures.values_mut().filter(|capture| hit(capture)) {
            outcome = Err(capture.invalidate(why));
        }
        outcome
    }

    /// Guards a call that allocates, frees or observes work, as the thread's capture mode demands.
    pub fn unsafe_call(&mut self) -> Result {
        let (thread, mode) = (this_thread(), THREAD_MODE.get());
        self.break_captures(Status::CaptureUnsupported, |capture| {
            let own = capture.thread == thread && capture.mode != RELAXED && mode != RELAXED;
            own || (capture.mode == GLOBAL && mode == GLOBAL)
        })
    }

    /// The capture that a resolved stream is part of. A broken one is an error.
    pub fn capture_of(&mut self, stream: Handle) -> Result<Option<&mut Capture>> {
        match self.streams[&stream].capture.and_then(|origin| self.captures.get_mut(&origin)) {
            Some(capture) if capture.invalidated => Err(Status::CaptureInvalidated),
            capture => Ok(capture),
        }
    }

    /// Guards a call that cannot be captured.
    pub fn refuse_if_capturing(&mut self, stream: Handle) -> Result {
        self.capture_of(stream)?.map_or(Ok(()), |capture| Err(capture.invalidate(Status::CaptureUnsupported)))
    }

    /// Makes a resolved stream part of the capture with this id.
    pub fn join_capture(&mut self, stream: Handle, id: u64) -> Result {
        let found = self.captures.iter_mut().find(|(_, capture)| capture.id == id);
        let (&origin, capture) = found.ok_or(Status::CapturedEvent)?;
        let stream = self.streams.get_mut(&stream).expect("the stream is resolved");
        if stream.kind == Kind::Legacy {
            return Err(capture.invalidate(Status::CaptureImplicit));
        }
        capture.has_blocking_stream |= stream.kind.is_blocking();
        stream.capture = Some(origin);
        Ok(())
    }

    /// Ends the capture that `origin` began, for all its streams.
    pub fn take_capture(&mut self, origin: Handle) -> Option<Capture> {
        for stream in self.streams.values_mut() {
            stream.capture.take_if(|began| *began == origin);
        }
        self.captures.remove(&origin)
    }
}

fn begin(stream: Handle, graph: Option<Handle>, mode: u32) -> Result {
    require(mode <= RELAXED)?;
    let mut driver = lock()?;
    let origin = driver.resolve(stream)?;
    let stream = &driver.streams[&origin];
    if stream.kind == Kind::Legacy {
        return Err(Status::CaptureUnsupported);
    }
    if stream.capture.is_some() {
        return Err(Status::IllegalState);
    }
    let id = new_handle() as u64;
    let capture = Capture {
        id,
        device: stream.device,
        work: Vec::new(),
        tails: HashMap::new(),
        graph,
        thread: this_thread(),
        mode,
        has_blocking_stream: false,
        invalidated: false,
    };
    driver.captures.insert(origin, capture);
    driver.join_capture(origin, id)
}

entry_points! {
    #[since(10010)]
    fn cuThreadExchangeStreamCaptureMode(mode: Out<u32>) {
        require(mode.get()? <= RELAXED)?;
        mode.set(THREAD_MODE.replace(mode.get()?))
    }

    #[since(10010, cuStreamBeginCapture_v2_ptsz)]
    fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) {
        begin(stream, None, mode)
    }

    #[since(12030, cuStreamBeginCaptureToGraph_ptsz)]
    fn cuStreamBeginCaptureToGraph(stream: Handle, graph: Handle, _after: usize, _edges: usize, _count: usize, mode: u32) {
        begin(stream, Some(graph), mode)
    }

    #[since(10000, cuStreamEndCapture_ptsz)]
    fn cuStreamEndCapture(stream: Handle, graph: Out<Handle>) {
        let mut driver = lock()?;
        let stream = driver.resolve(stream)?;
        graph.set(0)?;
        if driver.streams[&stream].capture.ok_or(Status::IllegalState)? != stream {
            return Err(Status::CaptureUnmatched);
        }
        let capture = driver.take_capture(stream).expect("the stream began a capture");
        if capture.mode != RELAXED && capture.thread != this_thread() {
            return Err(Status::CaptureWrongThread);
        }
        if capture.invalidated {
            return Err(Status::CaptureInvalidated);
        }
        if !capture.is_joined(stream) {
            return Err(Status::CaptureUnjoined);
        }
        let filled = capture.graph.unwrap_or_else(|| driver.graphs.create());
        let first = driver.graphs.graph(filled)?.len();
        for (work, after) in capture.work {
            driver.graphs.append(filled, work, after.iter().map(|index| first + index).collect())?;
        }
        graph.set(filled)
    }

    #[since(10000, cuStreamIsCapturing_ptsz)]
    fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) {
        let mut driver = lock()?;
        let stream = driver.resolve(stream)?;
        let stream = &driver.streams[&stream];
        if stream.kind == Kind::Legacy && driver.captures.values().any(|c| c.blocks_legacy(stream.device)) {
            return Err(Status::CaptureImplicit);
        }
        status.set(match stream.capture.map(|origin| driver.captures[&origin].invalidated) {
            None => 0,
            Some(false) => 1,
            Some(true) => 2,
        })
    }
}
