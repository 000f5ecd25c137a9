//! The dispatcher's loop: it reads its mail, runs the jobs that are ready, and answers waits.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use rustc_hash::FxHashMap;
use vramp_plan::tasks::{LANES, Order};

use super::datum::Datum;
use super::job::{HOST, Job, Message, Reply, SERVED, Site, Work, discard, failure};
use super::queue::Post;
use super::room::Room;
use super::streams::{Points, Streams};
use super::{DataId, TaskStats};
use crate::files::Workers;
use crate::sync::{Instant, yield_now};
use crate::{Error, Result};

/// Mail and the devices' progress are looked at after this many jobs, and whenever none is ready.
const JOBS_PER_LOOK: u32 = 16;
/// How long it stays awake after its last job, since waking costs as much as ten launches.
const ATTENTION_SPAN: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_micros(500);

pub(super) type Data = FxHashMap<DataId, Box<Datum>>;

/// A site's share of the workers.
#[derive(Default)]
pub(super) struct Crew {
    pub free: usize,
    /// The size of the replicas that its jobs hold.
    pub held_bytes: u64,
    pub waiting: BinaryHeap<Reverse<u64>>,
}

struct Wait {
    /// The number of the first job that came after it, and then the end of the work of those before.
    before: u64,
    ends: Option<Points>,
    reply: Reply<()>,
}

pub(super) struct Dispatcher {
    pub number: u64,
    pub post: Arc<Post>,
    pub order: Order<Job>,
    pub data: Data,
    pub rooms: Vec<Room>,
    /// Jobs that wait for work on devices.
    pub parked: Vec<(u64, Points)>,
    /// Data whose host memory can go once the work on it has run.
    pub releases: VecDeque<DataId>,
    pub crews: FxHashMap<Site, Crew>,
    pub workers: Workers,
    pub stats: TaskStats,
    pub last_mail: Instant,
    waits: VecDeque<Wait>,
    /// The first failure since the last wait, and how many followed.
    failures: Option<(Arc<Error>, u64)>,
    /// The error with which a device has stopped. Every later task fails with it.
    pub fault: Option<Error>,
    is_stopping: bool,
    mail: Vec<Message>,
    pub streams: Streams,
}

impl Dispatcher {
    /// The thread's life.
    pub fn serve(number: u64, streams: Streams, post: Arc<Post>) {
        SERVED.set(number);
        let on_host = std::thread::available_parallelism().map_or(LANES, |cores| cores.get().max(LANES));
        let sites = (0..streams.members.len()).map(|site| (site, LANES)).chain([(HOST, on_host)]);
        let mut dispatcher = Dispatcher {
            number,
            post: post.clone(),
            order: Order::default(),
            data: FxHashMap::default(),
            rooms: streams.members.iter().map(|_| Room::default()).collect(),
            parked: Vec::new(),
            releases: VecDeque::new(),
            workers: Workers::for_program(sites.clone().map(|(_, free)| free).sum()),
            crews: sites.map(|(site, free)| (site, Crew { free, ..Crew::default() })).collect(),
            stats: TaskStats::default(),
            last_mail: Instant::now(),
            waits: VecDeque::new(),
            failures: None,
            fault: None,
            is_stopping: false,
            mail: Vec::new(),
            streams,
        };
        _ = catch_unwind(AssertUnwindSafe(|| dispatcher.run()));
        // After a panic, whoever is told of it may free memory that copies still use.
        dispatcher.streams.drain();
        let unread = post.inbox.lock().take();
        discard((dispatcher, unread));
    }

    pub fn datum(&mut self, id: DataId) -> &mut Datum {
        self.data.get_mut(&id).expect("data lives as long as its jobs")
    }

    fn run(&mut self) {
        let mut last_event = Instant::now();
        loop {
            let mut is_busy = self.read_mail();
            for _ in 0..JOBS_PER_LOOK {
                self.await_more_future();
                let Some((number, job)) = self.order.take_ready() else { break };
                self.dispatch(number, job);
                is_busy = true;
            }
            is_busy |= self.look_at_devices();
            if self.is_stopping && self.order.first() == self.order.end() && self.data.is_empty() {
                return;
            } else if is_busy {
                last_event = Instant::now();
            } else {
                self.rest(last_event.elapsed());
            }
        }
    }

    /// Returns whether there was any.
    pub fn read_mail(&mut self) -> bool {
        if !self.post.has_mail.load(Acquire) {
            return false;
        }
        let mut mail = std::mem::take(&mut self.mail);
        {
            let mut inbox = self.post.inbox.lock();
            self.post.has_mail.store(false, Relaxed);
            std::mem::swap(&mut mail, inbox.as_mut().expect("it is open while the dispatcher runs"));
        }
        for message in mail.drain(..) {
            match message {
                Message::Create(id, datum) => _ = self.data.insert(id, datum),
                Message::Job(job) => self.admit(job),
                Message::Ended(number, outcome) => {
                    let job = self.order.take(number);
                    let outcome = outcome.map(|()| 1).map_err(|cause| Arc::new(failure(&job.name, cause)));
                    self.finish(number, job, outcome);
                }
                Message::Wait(reply) => {
                    self.waits.push_back(Wait { before: self.order.end(), ends: None, reply })
                }
                Message::Stop => self.is_stopping = true,
            }
        }
        (self.mail, self.last_mail) = (mail, Instant::now());
        true
    }

    fn admit(&mut self, job: Job) {
        for &(id, access) in &job.accesses {
            let datum = self.data.get_mut(&id).expect("the queue has checked it");
            datum.uses.push_back((self.order.end(), job.site, access));
            self.order.declare(&mut datum.history, access);
        }
        self.order.push(job);
    }

    /// Ends a job that is out of the queue, with the number of tasks that it ran or with its failure.
    pub fn finish(&mut self, number: u64, job: Job, outcome: std::result::Result<u64, Arc<Error>>) {
        let mut let_go = 0;
        for &(id, access) in &job.accesses {
            let datum = self.datum(id);
            let index = datum.uses.partition_point(|&(earlier, ..)| earlier < number);
            datum.uses.remove(index);
            if job.is_holding && datum.bytes > 0 {
                datum.at_mut(job.site).holders -= 1;
                let_go += if datum.at_mut(job.site).holders == 0 { datum.bytes } else { 0 };
            }
            if let Some(error) = outcome.as_ref().err().filter(|_| access.writes()) {
                (datum.version, datum.spoilt) = (datum.version + 1, Some(error.clone()));
                self.drop_stale(id);
            }
        }
        // A job that was resumed for a free worker may have failed without taking it.
        if job.has_worker || job.is_holding || outcome.is_err() {
            let crew = self.crews.get_mut(&job.site).expect("each site has a crew");
            crew.free += usize::from(job.has_worker);
            crew.held_bytes -= let_go;
            let next = std::iter::from_fn(|| crew.waiting.pop()).take(crew.free);
            next.for_each(|Reverse(next)| self.order.resume(next));
        }
        let is_task = matches!(job.work, Work::Task(..) | Work::Graph(_));
        match &outcome {
            Ok(tasks) => self.stats.tasks += tasks,
            Err(error) if is_task => {
                self.stats.failed_tasks += 1;
                self.note_failure(error);
            }
            Err(_) => {}
        }
        self.conclude(job, outcome.map(drop));
        self.order.finish(number);
        self.post.ended.store(self.order.first(), Release);
    }

    pub fn note_failure(&mut self, error: &Arc<Error>) {
        match &mut self.failures {
            Some((_, later)) => *later += 1,
            none => *none = Some((error.clone(), 0)),
        }
    }

    /// Whether `points` have passed. After a fault all have, since no work runs any more.
    pub fn have_passed(&mut self, points: &Points) -> bool {
        self.streams.have_passed(points).unwrap_or_else(|error| {
            self.streams.drain();
            self.fault.get_or_insert(error);
            true
        })
    }

    /// Acts on the work that has finished, and returns whether there was any that mattered.
    fn look_at_devices(&mut self) -> bool {
        let (mut parked, mut is_busy) = (std::mem::take(&mut self.parked), false);
        parked.retain(|(number, points)| {
            let has_passed = self.have_passed(points);
            if has_passed {
                self.order.resume(*number);
                is_busy = true;
            }
            !has_passed
        });
        self.parked = parked;
        self.release_host_memory(false);
        while self.waits.front().is_some_and(|wait| wait.before <= self.order.first()) {
            let ends = self.waits[0].ends.take().unwrap_or_else(|| self.streams.ends());
            if !self.have_passed(&ends) {
                self.waits[0].ends = Some(ends);
                break;
            }
            self.release_host_memory(true);
            self.publish();
            let outcome = self.take_failure();
            _ = self.waits.pop_front().map(|wait| wait.reply.send(outcome));
            is_busy = true;
        }
        self.publish();
        is_busy
    }

    pub fn publish(&self) {
        *self.post.stats.lock() = self.stats;
    }

    fn take_failure(&mut self) -> Result<()> {
        match self.failures.take().map(|(error, later)| (Error::clone(&error), later)) {
            Some((Error::Task { name, cause, .. }, skipped)) => Err(Error::Task { name, cause, skipped }),
            Some((error, _)) => Err(error),
            None => self.fault.clone().map_or(Ok(()), Err),
        }
    }

    fn rest(&mut self, quiet_for: Duration) {
        if quiet_for < ATTENTION_SPAN {
            return yield_now();
        }
        if self.order.first() == self.order.end() {
            self.stop_foretelling();
        }
        let is_watching = !(self.parked.is_empty() && self.releases.is_empty() && self.waits.is_empty());
        let mut inbox = self.post.inbox.lock();
        match inbox.as_ref().is_some_and(Vec::is_empty) {
            true if is_watching => {
                _ = self.post.arrived.wait_for(&mut inbox, (quiet_for / 64).min(LONGEST_NAP))
            }
            true => self.post.arrived.wait(&mut inbox),
            false => {}
        }
    }
}
