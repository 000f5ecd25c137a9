//! The streams that tasks and their copies run on, and the order between them.

use smallvec::SmallVec;
use vramp_device::Stream;
use vramp_plan::order::Mark;
use vramp_plan::tasks::{LANES, Lanes};

use super::Member;
use super::job::Site;
use crate::{Operation, Queue, Result, Runtime, Use};

/// After a member's lanes for tasks come those for copies: to it, for evictions, and for the host's needs.
pub(super) const IN: usize = LANES;
pub(super) const OUT: usize = LANES + 1;
pub(super) const TO_HOST: usize = LANES + 2;
const PER_MEMBER: usize = LANES + 3;

/// One stream of one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lane(usize);

impl Lane {
    pub fn new(site: Site, kind: usize) -> Lane {
        Lane(site * PER_MEMBER + kind)
    }

    pub fn site(self) -> Site {
        self.0 / PER_MEMBER
    }

    fn kind(self) -> usize {
        self.0 % PER_MEMBER
    }
}

/// The end of some work on each of some lanes, as a ticket.
#[derive(Clone, Debug, Default)]
pub(super) struct Points(SmallVec<[(Lane, u64); 2]>);

impl Points {
    pub fn add_all(&mut self, other: &Points) {
        for &(lane, ticket) in &other.0 {
            match self.0.iter_mut().find(|(known, _)| *known == lane) {
                Some((_, known)) => *known = ticket.max(*known),
                None => self.0.push((lane, ticket)),
            }
        }
    }

    /// A lane of `site` that has some of the work.
    pub fn lane_on(&self, site: Site) -> Option<Lane> {
        self.0.iter().rev().map(|&(lane, _)| lane).find(|lane| lane.site() == site)
    }
}

struct State {
    queue: Queue,
    /// The end of its last task or copy.
    tail: Mark,
    passed: u64,
    /// The latest ticket of each lane that it has waited for.
    awaited: Vec<u64>,
}

pub(super) struct Streams {
    pub members: Vec<Member>,
    lanes: Vec<State>,
    choosers: Vec<Lanes>,
    /// Each member's streams for capturing graphs, once it has captured one.
    capture_lanes: Vec<Vec<Stream>>,
}

impl Streams {
    pub fn new(members: Vec<Member>) -> Result<Streams> {
        let (count, choosers) = (members.len(), members.iter().map(|_| Lanes::default()).collect());
        let mut streams =
            Streams { members, lanes: Vec::new(), choosers, capture_lanes: vec![Vec::new(); count] };
        for lane in (0..count * PER_MEMBER).map(Lane) {
            let runtime = streams.runtime(lane.site());
            runtime.wake();
            // The preload's hooks spell a stream without its context, and must find the same queue.
            let queue = Queue::from(Stream { context: 0, ..runtime.device().create_work_stream()? });
            // SAFETY: the stream was just made.
            let destroy = || _ = unsafe { runtime.device().destroy_stream(queue.stream) };
            let tail = runtime.end_of(queue).inspect_err(|_| destroy())?;
            streams.lanes.push(State {
                queue,
                tail,
                passed: tail.ticket,
                awaited: vec![0; count * PER_MEMBER],
            });
        }
        Ok(streams)
    }

    pub fn runtime(&self, site: Site) -> &Runtime {
        &self.members[site].runtime
    }

    pub fn queue(&self, lane: Lane) -> Queue {
        self.lanes[lane.0].queue
    }

    pub fn capture_lanes(&mut self, site: Site) -> Result<Vec<Stream>> {
        while self.capture_lanes[site].len() < LANES {
            let stream = self.runtime(site).device().create_work_stream()?;
            self.capture_lanes[site].push(stream);
        }
        Ok(self.capture_lanes[site].clone())
    }

    /// The lane for a task that has to follow `hazards`.
    pub fn choose(&mut self, site: Site, hazards: &Points) -> Lane {
        let is_tail = |&&(lane, ticket): &&(Lane, u64)| {
            lane.site() == site && lane.kind() < LANES && self.lanes[lane.0].tail.ticket == ticket
        };
        Lane::new(
            site,
            self.choosers[site].choose(hazards.0.iter().filter(is_tail).map(|(lane, _)| lane.kind())),
        )
    }

    /// Makes later work on `lane` wait for `points`.
    pub fn follow(&mut self, lane: Lane, points: &Points) -> Result<()> {
        for &(other, ticket) in points.0.iter().filter(|&&(other, _)| other != lane) {
            if ticket > self.lanes[lane.0].awaited[other.0] {
                let mark = Mark { ticket, ..self.lanes[other.0].tail };
                // SAFETY: lanes live as long as this value, and never capture.
                unsafe {
                    self.runtime(lane.site()).follow(self.queue(lane), self.runtime(other.site()), mark)
                }?;
                self.lanes[lane.0].awaited[other.0] = ticket;
            }
        }
        Ok(())
    }

    /// The end of all that has been put on `lane`.
    pub fn now(&self, lane: Lane) -> Points {
        let end = self.runtime(lane.site()).end_of(self.queue(lane)).expect("the runtime knows the lane");
        Points(SmallVec::from_slice(&[(lane, end.ticket)]))
    }

    /// The same, just after a task or a copy.
    pub fn end_of(&mut self, lane: Lane) -> Points {
        let end = self.now(lane);
        self.lanes[lane.0].tail.ticket = end.0[0].1;
        end
    }

    /// The end of all work.
    pub fn ends(&self) -> Points {
        let mut ends = Points::default();
        (0..self.lanes.len()).for_each(|lane| ends.add_all(&self.now(Lane(lane))));
        ends
    }

    /// Has `enqueue` put work that names `uses` of `site` on a lane, which may be another member's.
    pub fn submit<T>(
        &self,
        (site, lane): (Site, Lane),
        operation: Operation,
        uses: &[Use],
        enqueue: impl FnOnce(Stream) -> T,
    ) -> Result<T> {
        let queue = self.queue(lane);
        // SAFETY: lanes live as long as this value, and never capture.
        unsafe { self.runtime(site).submit(queue, operation, uses, || enqueue(queue.stream)) }
    }

    /// Whether `points` have passed. It asks the device only about those that it does not know to have.
    pub fn have_passed(&mut self, points: &Points) -> Result<bool> {
        for &(lane, ticket) in &points.0 {
            if ticket > self.lanes[lane.0].passed {
                self.lanes[lane.0].passed =
                    self.runtime(lane.site()).progress_towards(self.lanes[lane.0].tail)?;
                if ticket > self.lanes[lane.0].passed {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Waits for all lanes. If even that fails, the device has stopped running work.
    pub fn drain(&self) {
        for (lane, state) in self.lanes.iter().enumerate() {
            // SAFETY: the lane is this value's own.
            _ = unsafe { self.runtime(Lane(lane).site()).device().synchronize(state.queue.stream) };
        }
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.drain();
        let is_lane =
            |queue: Queue| self.lanes.iter().any(|lane| lane.queue.stream.handle == queue.stream.handle);
        self.members.iter().for_each(|member| member.runtime.forget_queues(is_lane));
        let lanes =
            self.lanes.iter().enumerate().map(|(lane, state)| (Lane(lane).site(), state.queue.stream));
        let captures = self
            .capture_lanes
            .iter()
            .enumerate()
            .flat_map(|(site, lanes)| lanes.iter().map(move |&it| (site, it)));
        for (site, stream) in lanes.chain(captures) {
            // SAFETY: the stream is this value's own.
            _ = unsafe { self.runtime(site).device().destroy_stream(stream) };
        }
    }
}
