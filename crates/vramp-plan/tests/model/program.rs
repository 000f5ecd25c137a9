//! The random program: threads that allocate, free, pin and launch, and keep the rules of streams.

use std::ops::Range;

use vramp_plan::order::{Mark, Marks, StreamId};
use vramp_plan::pager::{Claim, Progress, RequestId};

use crate::buffers::Buffer;
use crate::calls;
use crate::memory::CELL;
use crate::streams::{Access, Work};
use crate::world::World;

/// A launch, or a pin if it has no stream.
#[derive(Debug)]
pub struct Job {
    stream: Option<StreamId>,
    accesses: Vec<Access>,
    claim: Claim,
    pub claimed: Vec<Range<u64>>,
    /// Buffers that the claim names by mistake, and that any thread may free meanwhile.
    false_hits: Vec<usize>,
}

/// Where a thread is. It lets go of the runtime's lock between any two of these.
#[derive(Debug)]
pub enum Thread {
    Idle,
    Allocating(RequestId, usize),
    Waiting(RequestId, Job),
    Holding(Job),
    Queued(Job, Mark),
}

impl Thread {
    pub fn request(&self) -> Option<RequestId> {
        match *self {
            Thread::Allocating(request, _) | Thread::Waiting(request, _) => Some(request),
            _ => None,
        }
    }
}

impl World {
    pub fn run_thread(&mut self, thread: usize) {
        if let Some(request) = self.threads[thread].request() {
            if self.pager.progress(request) != Progress::Ready {
                return;
            }
            self.pager.grant(request);
        }
        self.threads[thread] = match std::mem::replace(&mut self.threads[thread], Thread::Idle) {
            Thread::Idle if self.setup.is_repeating && self.rng.u8(..30) > 0 => self.follow_routine(),
            Thread::Idle => self.start_something(),
            Thread::Allocating(_, buffer) => self.learn_address(buffer),
            Thread::Waiting(_, job) => Thread::Holding(job),
            Thread::Holding(job) => self.enqueue(job),
            Thread::Queued(job, mark) => self.end(job, Some(mark)),
        };
    }

    /// Gives up the thread's request, if it has one.
    pub fn cancel(&mut self, thread: usize) {
        let Some(request) = self.threads[thread].request() else { return };
        self.pager.cancel(request);
        self.note("a cancel");
        match std::mem::replace(&mut self.threads[thread], Thread::Idle) {
            Thread::Allocating(_, buffer) => self.free(buffer, self.buffers[buffer].born.map(|at| at.stream)),
            Thread::Waiting(_, job) => job.accesses.iter().for_each(|it| self.buffers[it.buffer].users -= 1),
            _ => unreachable!(),
        }
    }

    fn start_something(&mut self) -> Thread {
        let stream = self.any_stream();
        let stream_or_none = (self.rng.u8(..8) > 0).then_some(stream);
        match (self.rng.u8(..100), self.any_known_buffer()) {
            (0..30, _) | (_, None) => {
                let page_bytes = self.setup.geometry.page_bytes;
                let bytes = match self.rng.u8(..8) {
                    0 => self.rng.u64(1..=page_bytes / 8),
                    1 => self.rng.u64(1..=page_bytes / 2),
                    2 | 3 => self.rng.u64(1..=3) * page_bytes - self.rng.u64(..2),
                    4 => self.rng.u64(2..8) * 512 - CELL,
                    _ => self.rng.u64(1..=self.setup.largest_buffer),
                };
                let align = if self.rng.u8(..6) == 0 { 1 << self.rng.u32(..15) } else { 1 };
                if self.live_pages() + bytes.div_ceil(page_bytes) < self.setup.appetite.max(4) {
                    if self.setup.has_files && self.rng.bool() {
                        return self.allocate_filed(bytes);
                    }
                    return self.allocate(bytes, align, stream_or_none);
                }
                self.free_any(stream_or_none);
            }
            (30..40, _) => self.free_any(stream_or_none),
            (46..50, Some(buffer)) if self.setup.is_caching && !self.setup.is_repeating => self.cache(buffer),
            (50..56, _) if self.setup.is_caching => self.hand_out(),
            (56..60, Some(buffer)) if self.buffers[buffer].is_locked => self.unlock(buffer),
            (40..45, _) => {
                let other = self.any_stream();
                self.order(stream, self.pager.clocks.now(other));
            }
            (45, Some(buffer)) => return self.claim(None, vec![self.whole(buffer, false)], Vec::new()),
            _ => {
                let accesses = (0..self.rng.u8(1..5)).map(|_| self.any_access()).collect();
                let false_hits = match self.rng.u8(..40) {
                    0 => self.live.clone(),
                    1..8 => self.rng.choice(&self.live).copied().into_iter().collect(),
                    _ => Vec::new(),
                };
                return self.claim(Some(stream), accesses, false_hits);
            }
        }
        Thread::Idle
    }

    fn any_known_buffer(&mut self) -> Option<usize> {
        let known: Vec<_> = self.live.iter().copied().filter(|&id| self.buffers[id].is_known).collect();
        self.rng.choice(known)
    }

    /// A named access to all of a buffer.
    pub fn whole(&self, buffer: usize, writes: bool) -> Access {
        Access { buffer, range: self.buffers[buffer].range.clone(), writes, named: true }
    }

    pub fn any_access(&mut self) -> Access {
        let buffer = self.any_known_buffer().expect("the caller found one");
        let mut range = self.buffers[buffer].range.clone();
        if self.rng.u8(..3) == 0 {
            range.start = self.rng.u64(range.clone()) / CELL * CELL;
            range.end = self.rng.u64(range.clone()) + 1;
        }
        Access { buffer, range, writes: self.rng.bool(), named: self.rng.u8(..4) > 0 }
    }

    pub fn allocate(&mut self, bytes: u64, align: u64, stream: Option<StreamId>) -> Thread {
        let Ok(allocation) = calls::allocate(&mut self.pager, bytes, align, stream) else {
            self.audit_refusal(bytes, align);
            return Thread::Idle;
        };
        let (buffer, range) = (self.buffers.len(), allocation.start..allocation.start + bytes);
        self.buffers.push(Buffer::new(range, stream.map(|stream| self.pager.clocks.now(stream))));
        self.live.push(buffer);
        self.audit_placement(buffer, align);
        match allocation.request {
            Some(request) => Thread::Allocating(request, buffer),
            None => self.learn_address(buffer),
        }
    }

    fn allocate_filed(&mut self, bytes: u64) -> Thread {
        let allocation = self.pager.allocate_filed(bytes, 0).expect("only addresses bound it");
        let buffer = self.buffers.len();
        self.buffers.push(Buffer::new(allocation.start..allocation.start + bytes, None));
        self.live.push(buffer);
        self.back_by_file(buffer);
        self.audit.forgive_absence();
        self.audit_placement(buffer, 1);
        allocation.request.map_or_else(|| self.learn_address(buffer), |it| Thread::Allocating(it, buffer))
    }

    fn unlock(&mut self, buffer: usize) {
        let id = self.pager.find(self.buffers[buffer].range.start).unwrap().id;
        assert!(self.pager.unlock(id, &Marks::default()) && !self.pager.unlock(id, &Marks::default()));
        (self.buffers[buffer].is_pinned, self.buffers[buffer].is_locked) = (false, false);
        self.note("an unlock");
    }

    fn learn_address(&mut self, buffer: usize) -> Thread {
        self.buffers[buffer].is_known = true;
        self.audit_presence(buffer);
        Thread::Idle
    }

    fn free_any(&mut self, stream: Option<StreamId>) {
        if let Some(buffer) = self.any_known_buffer().filter(|&buffer| self.buffers[buffer].users == 0) {
            self.free(buffer, stream);
        }
    }

    pub fn free(&mut self, buffer: usize, stream: Option<StreamId>) {
        if let Some(stream) = stream {
            std::mem::take(&mut self.buffers[buffer].missed_uses)
                .iter()
                .for_each(|mark| self.order(stream, mark));
        }
        calls::free(&mut self.pager, self.buffers[buffer].range.start, stream);
        self.live.retain(|&other| other != buffer);
        self.dying.push((buffer, self.pager.clocks.unfinished()));
        self.audit_tenancy(buffer);
    }

    /// Keeps a buffer's place for another, which will follow all work so far.
    fn cache(&mut self, buffer: usize) {
        let Buffer { ref range, born: Some(born), is_pinned: false, users: 0, .. } = self.buffers[buffer]
        else {
            return;
        };
        let range = range.clone();
        self.pager.blank(self.pager.find(range.start).unwrap());
        self.pager.clocks.unfinished().iter().for_each(|mark| self.order(born.stream, mark));
        self.live.retain(|&other| other != buffer);
        self.live.push(self.buffers.len());
        self.cached.push(self.buffers.len());
        self.buffers.push(Buffer::new(range, Some(born)));
        self.audit_tenancy(buffer);
    }

    pub fn hand_out(&mut self) {
        let Some(buffer) = self.cached.pop() else { return };
        let Buffer { range, born, is_known, .. } = &mut self.buffers[buffer];
        (*born, *is_known) = (born.map(|born| self.pager.clocks.now(born.stream)), true);
        if self.pager.renew(self.pager.find(range.start).unwrap()) {
            self.note("a renewal");
        }
    }

    /// Makes `stream` wait for `mark`. The pager may or may not learn what the wait is for.
    fn order(&mut self, stream: StreamId, mark: Mark) {
        if mark.stream == stream || self.pager.clocks.has_passed(mark) {
            return;
        }
        let (awaited, history) = match self.rng.u8(..4) {
            0 => (mark, Marks::default()),
            _ => (self.pager.clocks.now(mark.stream), self.pager.clocks.history(mark.stream)),
        };
        let wait = self.streams.push(stream, Work::Wait(awaited));
        self.pager.clocks.wait_for(wait, &history);
    }

    pub fn claim(
        &mut self,
        stream: Option<StreamId>,
        accesses: Vec<Access>,
        false_hits: Vec<usize>,
    ) -> Thread {
        for access in &accesses {
            self.buffers[access.buffer].users += 1;
            if let Some((stream, born)) = stream.zip(self.buffers[access.buffer].born) {
                self.order(stream, born);
            }
        }
        self.watch_claim(&accesses);
        let named = accesses.iter().filter(|access| access.named).map(|access| access.range.clone());
        let ranges: Vec<Range<u64>> =
            named.chain(false_hits.iter().map(|&buffer| self.buffers[buffer].range.clone())).collect();
        let (claim, request) = calls::hold(&mut self.pager, &ranges);
        let job = Job { stream, accesses, claim, claimed: ranges, false_hits };
        match request {
            Some(request) => Thread::Waiting(request, job),
            None => Thread::Holding(job),
        }
    }

    fn enqueue(&mut self, job: Job) -> Thread {
        let Some(stream) = job.stream else {
            let buffer = &mut self.buffers[job.accesses[0].buffer];
            if !std::mem::replace(&mut buffer.is_pinned, true) {
                buffer.is_locked = self.rng.bool();
                if buffer.is_locked { self.pager.lock(&job.claim) } else { self.pager.pin(&job.claim) }
            }
            self.note("a pin");
            return self.end(job, None);
        };
        for access in job.accesses.iter().filter(|access| access.named) {
            let is_mapped =
                self.memory.pages_of(&access.range).all(|page| self.memory.tier_at(page).is_some());
            assert!(is_mapped, "{access:?} was granted with a page unmapped");
        }
        let mark = self.streams.push(stream, Work::Kernel(job.accesses.clone()));
        Thread::Queued(job, mark)
    }

    fn end(&mut self, job: Job, until: Option<Mark>) -> Thread {
        calls::release(&mut self.pager, &job.claim, until);
        for access in &job.accesses {
            let buffer = &mut self.buffers[access.buffer];
            buffer.users -= 1;
            until.filter(|_| !access.named).into_iter().for_each(|mark| buffer.missed_uses.add(mark));
        }
        if job.false_hits.iter().any(|buffer| !self.live.contains(buffer)) {
            self.note("a freed false hit");
        }
        Thread::Idle
    }
}
