//! The promises that things end: requests are granted, pages come home and frames go back.

use vramp_plan::order::StreamId;
use vramp_plan::pager::{Progress, RequestId, Tier};

use crate::program::Thread;
use crate::streams::Access;
use crate::world::World;

impl World {
    /// Lets the threads that hold pages go on, and finds the one whose request is first.
    fn first_in_line(&mut self) -> Option<(usize, RequestId)> {
        for thread in 0..self.threads.len() {
            while matches!(self.threads[thread], Thread::Holding(_) | Thread::Queued(..)) {
                self.run_thread(thread);
            }
        }
        let mut waiting =
            self.threads.iter().enumerate().filter_map(|(at, it)| Some((at, it.request()?))).peekable();
        waiting.peek()?;
        Some(waiting.find(|&(_, id)| self.pager.progress(id) != Progress::Queued).expect("one is first"))
    }

    /// The pages that a request and the pinned buffers need together.
    fn pages_needed(&self, thread: usize) -> u64 {
        let wanted = match &self.threads[thread] {
            Thread::Waiting(_, job) => &job.claimed[..],
            Thread::Allocating(_, buffer) => std::slice::from_ref(&self.buffers[*buffer].range),
            _ => unreachable!("it has a request"),
        };
        self.pages_of(self.pinned_ranges().chain(wanted)).len() as u64
    }

    fn becomes_ready(&mut self, request: RequestId) -> bool {
        self.run_all_steps();
        self.pager.progress(request) == Progress::Ready
    }

    /// Once all work has finished, only pins or a driver that withholds frames can hold a request up.
    pub fn finish_first_request(&mut self) {
        let Some((thread, request)) = self.first_in_line() else { return };
        self.run_all_work();
        if !self.becomes_ready(request) {
            assert!(self.pager.is_stuck(), "there is no step, and nothing to wait for");
            let is_short =
                [Tier::Vram, Tier::Host, Tier::Disk].into_iter().any(|it| self.limit(it) < self.budget(it));
            assert!(
                is_short
                    || self.pages_needed(thread) > self.budget(Tier::Vram)
                    || self.live_pages() > self.capacity(),
                "stuck on an idle device: {:?}",
                self.threads[thread]
            );
            self.expire();
            if !self.becomes_ready(request) {
                let in_memory = self.limit(Tier::Vram) + self.limit(Tier::Host).saturating_sub(1);
                let is_full = self.live_pages() > self.capacity() || self.pages_needed(thread) > in_memory;
                assert!(is_full, "out of memory with room left");
                return self.cancel(thread);
            }
        }
        self.run_thread(thread);
    }

    /// If no running work ever ends, only a full host tier can hold an expired request up.
    pub fn finish_first_request_past_stalled_work(&mut self) {
        let Some((thread, request)) = self.first_in_line() else { return };
        if self.becomes_ready(request) {
            return;
        }
        self.expire();
        if self.becomes_ready(request) {
            self.note("a grant past stalled work");
            return self.run_thread(thread);
        }
        assert!(self.pager.is_stuck(), "there is no step, and nothing to wait for");
        let spare = u64::from(self.budget(Tier::Disk) > 0);
        let is_full = self.memory.frame_count(Tier::Host) + spare >= self.limit(Tier::Host)
            || self.live_pages() > self.limit(Tier::Host) && (spare > 0 || self.setup.has_files);
        assert!(is_full, "waiting for stalled work with host memory left: {:?}", self.threads[thread]);
    }

    pub fn finish_requests(&mut self) {
        while self.first_in_line().is_some() {
            self.finish_first_request();
        }
    }

    fn rest(&mut self) {
        self.run_all_work();
        for _ in 0..6 {
            self.run_all_steps();
            self.settle();
        }
        self.run_all_steps();
    }

    fn launch(&mut self, access: Access) {
        self.threads[0] = self.claim(Some(StreamId(0)), vec![access], Vec::new());
        self.finish_requests();
        self.run_all_work();
    }

    /// Reads every buffer a last time, and frees them all.
    pub fn wind_down(&mut self) {
        self.relieve();
        (0..self.cached.len()).for_each(|_| self.hand_out());
        self.finish_requests();
        if !self.audit.may_be_absent {
            self.note("a job that always fitted");
        }
        self.rest();
        self.live.clone().into_iter().for_each(|buffer| self.launch(self.whole(buffer, false)));
        while self.live_pages() > self.budget(Tier::Vram) {
            self.free(self.live[0], None);
        }
        self.expect_homecoming();
        while let Some(&buffer) = self.live.last() {
            let stream = self.any_stream();
            self.free(buffer, Some(stream));
        }
        if self.capacity() <= 32 {
            self.expect_all_tiers_usable();
        }
        self.rest();
        let counters = self.pager.counters();
        assert_eq!(
            [Tier::Vram, Tier::Host, Tier::Disk].map(|tier| self.memory.frame_count(tier)),
            [0; 3],
            "frames are left"
        );
        assert_eq!([counters.live.now, counters.held.now, counters.host.now, counters.disk.now], [0; 4]);
    }

    /// A job that fits again returns to VRAM, but for what was pinned in host memory.
    fn expect_homecoming(&mut self) {
        let bytes_in = self.pager.counters().bytes_in;
        self.rest();
        let (pinned, mut away) = (self.pages_of(self.pinned_ranges()), self.pages_of(self.live_ranges()));
        away.retain(|&page| self.memory.tier_at(page) != Some(Tier::Vram));
        let filed = self.live.iter().map(|&it| &self.buffers[it]).filter(|buffer| buffer.file.is_some());
        let filed = self.pages_of(filed.map(|buffer| &buffer.range));
        let stays =
            |&page| (pinned.contains(&page) && self.memory.tier_at(page).is_some()) || filed.contains(&page);
        assert!(away.iter().all(stays), "{away:?} never came home");
        if away.is_empty() {
            assert_eq!(self.memory.frame_count(Tier::Host), 0, "host frames are left");
        }
        if self.pager.counters().bytes_in > bytes_in {
            self.note("a homecoming");
        }
    }

    /// Whatever went wrong before, an empty heap can be filled to the brim.
    fn expect_all_tiers_usable(&mut self) {
        self.threads[0] = self.allocate(self.capacity() * self.setup.geometry.page_bytes, 1, None);
        self.finish_requests();
        let (buffer, range) = (self.live[0], self.buffers[self.live[0]].range.clone());
        // One launch can name all of memory, but not the disk as well.
        let piece = if self.budget(Tier::Disk) > 0 { self.setup.geometry.page_bytes } else { range.end };
        for writes in [true, false] {
            for start in range.clone().step_by(piece as usize) {
                let range = start..range.end.min(start + piece);
                self.launch(Access { range, ..self.whole(buffer, writes) });
            }
        }
        self.free(self.live[0], None);
    }
}
