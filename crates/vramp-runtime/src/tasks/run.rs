//! Taking one job from ready to its end. A job that has to wait goes back in the queue, and starts over.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;
use vramp_device::Addr;

use super::chains::Ran;
use super::dispatch::{Data, Dispatcher};
use super::job::{Accesses, HOST, Job, Message, SERVED, Site, Work, call, discard, failure};
use super::streams::{Lane, Points, TO_HOST};
use super::{Access, Frame};
use crate::{Error, Result, Use};

/// How far a job has come.
enum Turn {
    /// It has ended, after running this many tasks.
    Done(u64),
    /// It has ended, and so have the tasks that were chained to it.
    Chain(Ran),
    AwaitsDevices(Points),
    AwaitsWorker,
    OnWorker,
}

fn blame(job: &Job, error: Error) -> Arc<Error> {
    Arc::new(if let Error::Task { .. } = error { error } else { failure(&job.name, error) })
}

pub(super) fn addresses(data: &Data, accesses: &Accesses, site: Site) -> SmallVec<[Addr; 4]> {
    accesses.iter().map(|(id, _)| data[id].at(site).map_or(0, |replica| replica.address)).collect()
}

impl Dispatcher {
    pub(super) fn dispatch(&mut self, number: u64, mut job: Job) {
        let mut inputs = job.accesses.iter().filter(|(_, access)| access.reads());
        let turn = match inputs.find_map(|(id, _)| self.data[id].spoilt.clone()) {
            Some(earlier) => Err(earlier),
            None => self.take_turn(number, &mut job).map_err(|error| blame(&job, error)),
        };
        match turn {
            Ok(Turn::Done(tasks)) => return self.finish(number, job, Ok(tasks)),
            Ok(Turn::Chain(Ran { last, failure })) => {
                for link in number..last {
                    self.finish(link, job, Ok(1));
                    job = self.order.take(link + 1);
                }
                let outcome = failure.map_or(Ok(1), |error| Err(blame(&job, error)));
                return self.finish(last, job, outcome);
            }
            Ok(Turn::AwaitsDevices(points)) => self.parked.push((number, points)),
            Ok(Turn::AwaitsWorker) => self.crews.entry(job.site).or_default().waiting.push(Reverse(number)),
            Ok(Turn::OnWorker) => {}
            Err(error) => return self.finish(number, job, Err(error)),
        }
        self.order.put_back(number, job);
    }

    fn take_turn(&mut self, number: u64, job: &mut Job) -> Result<Turn> {
        match job.work {
            // A scope's kernels may use what its bodies own.
            Work::Destroy(_, Some(_)) => return self.start_when_clear(number, job),
            Work::Destroy(..) if !job.accesses[0].1.reads() => return Ok(Turn::Done(0)),
            _ => {}
        }
        self.fault.clone().map_or(Ok(()), Err)?;
        match job.site {
            HOST => self.on_host(number, job),
            site if self.streams.members[site].bodies_block => self.on_blocking_member(number, job),
            _ => self.on_stream(number, job),
        }
    }

    /// The work that accesses at a site have to follow, among the replicas that are there.
    fn hazards(&self, accesses: &Accesses, site: Site) -> Points {
        let mut points = Points::default();
        for (id, access) in accesses {
            let datum = &self.data[id];
            points.add_all(&datum.at(site).unwrap_or(&datum.token).hazards(*access));
        }
        points
    }

    fn uses(&self, job: &Job) -> SmallVec<[Use; 4]> {
        addresses(&self.data, &job.accesses, job.site).into_iter().map(Use::Buffer).collect()
    }

    fn on_stream(&mut self, number: u64, job: &mut Job) -> Result<Turn> {
        let (last, accesses) = self.chain_from(number, job);
        // Graphs share their capture's streams, and so whatever libraries keep for each stream.
        let lane = match job.work {
            Work::Graph(_) => Lane::new(job.site, 0),
            _ => self.streams.choose(job.site, &self.hazards(&accesses, job.site)),
        };
        self.bring_in(job, lane)?;
        self.streams.follow(lane, &self.hazards(&accesses, job.site))?;
        let uses = self.uses(job);
        let turn = match &job.work {
            Work::Graph(scope) => {
                self.launch_scope(&mut scope.clone().lock(), job, lane, &uses).map(Turn::Done)
            }
            _ => Ok(Turn::Chain(self.run_chain((number, job), last, lane, &uses))),
        };
        // A body that failed may have queued some of its work.
        let end = self.streams.end_of(lane);
        self.note_work(&accesses, job.site, &end);
        self.rooms[job.site].note_task(end);
        turn
    }

    fn on_blocking_member(&mut self, number: u64, job: &mut Job) -> Result<Turn> {
        if (!job.is_holding && self.is_crowded_out(job)) || !self.take_worker(job) {
            return Ok(Turn::AwaitsWorker);
        }
        if !job.is_holding {
            let lane = self.streams.choose(job.site, &Points::default());
            self.bring_in(job, lane)?;
            self.hold(job);
        }
        self.start_when_clear(number, job)
    }

    /// The size of a job's data that no job holds at its site.
    fn unheld_bytes(&self, job: &Job) -> u64 {
        let data = job.accesses.iter().map(|(id, _)| &self.data[id]);
        let unheld = data.filter(|datum| datum.at(job.site).is_none_or(|replica| replica.holders == 0));
        unheld.fold(0, |sum, datum| sum.saturating_add(datum.bytes))
    }

    /// Whether a job's data has no room beside that of the running bodies, which cannot be evicted.
    fn is_crowded_out(&self, job: &Job) -> bool {
        let (held, more) = (self.crews[&job.site].held_bytes, self.unheld_bytes(job));
        held > 0 && more > 0 && held.saturating_add(more) > self.measure(job.site, 0).2
    }

    fn on_host(&mut self, number: u64, job: &mut Job) -> Result<Turn> {
        // A copy to memory that is not pinned blocks until it has run, so its source must be ready first.
        let mut sources = Points::default();
        for (id, _) in
            job.accesses.iter().filter(|(id, access)| access.reads() && !self.data[id].is_current_at(HOST))
        {
            self.data[id].current().take(1).for_each(|source| sources.add_all(&source.written));
        }
        if !self.have_passed(&sources) {
            return Ok(Turn::AwaitsDevices(sources));
        }
        let is_task = matches!(job.work, Work::Task(..));
        if is_task && !self.take_worker(job) {
            return Ok(Turn::AwaitsWorker);
        }
        if !job.is_holding {
            for &(id, access) in &job.accesses {
                match access.reads() {
                    _ if self.data[&id].bytes == 0 => {}
                    true => self.copy_to_host(id, TO_HOST)?,
                    false => self.take_host_memory(id)?,
                }
            }
            self.hold(job);
        }
        self.start_when_clear(number, job)
    }

    fn take_worker(&mut self, job: &mut Job) -> bool {
        let crew = self.crews.entry(job.site).or_default();
        if !job.has_worker && crew.free > 0 {
            (crew.free, job.has_worker) = (crew.free - 1, true);
        }
        job.has_worker
    }

    fn hold(&mut self, job: &mut Job) {
        job.is_holding = true;
        let more = self.unheld_bytes(job);
        self.crews.entry(job.site).or_default().held_bytes += more;
        for &(id, _) in &job.accesses {
            Some(self.datum(id))
                .filter(|datum| datum.bytes > 0)
                .into_iter()
                .for_each(|it| it.at_mut(job.site).holders += 1);
        }
    }

    /// Gives a job whose replicas are held to a worker, once the work on them has run.
    fn start_when_clear(&mut self, number: u64, job: &mut Job) -> Result<Turn> {
        let hazards = self.hazards(&job.accesses, job.site);
        if !self.have_passed(&hazards) {
            return Ok(Turn::AwaitsDevices(hazards));
        }
        self.fault.clone().map_or(Ok(()), Err)?;
        let Work::Task(body, declared) = &mut job.work else { return Ok(Turn::Done(0)) };
        let (mut body, addresses) =
            (body.take().expect("it runs once"), addresses(&self.data, declared, job.site));
        let (member, uses) = (Some(job.site).filter(|&site| site != HOST), self.uses(job));
        let runtime = member.map(|site| self.streams.members[site].runtime.clone());
        // From here on, no other replica may be written over those that the body writes.
        self.note_work(&job.accesses, job.site, &Points::default());
        let (queue, post) = (self.number, self.post.clone());
        self.workers.post(Box::new(move || {
            SERVED.set(queue);
            let mut run = || call(&mut body, &Frame { member, stream: None, addresses: &addresses });
            let outcome = match runtime {
                Some(runtime) => {
                    runtime.with_mapped(&uses, run).unwrap_or_else(|error| Err(error.to_string()))
                }
                None => run(),
            };
            discard(body);
            _ = post.send(Message::Ended(number, outcome));
        }));
        Ok(Turn::OnWorker)
    }

    /// Notes reads and writes that end at `end`.
    fn note_work(&mut self, accesses: &Accesses, site: Site, end: &Points) {
        for &(id, access) in accesses {
            let datum = self.datum(id);
            datum.version += u64::from(access.writes());
            let version = datum.version;
            let replica = if datum.bytes == 0 { &mut datum.token } else { datum.at_mut(site) };
            if access == Access::Read {
                replica.read.add_all(end);
                continue;
            }
            (replica.version, replica.written, replica.read) = (version, end.clone(), Points::default());
            let address = replica.address;
            datum.spoilt = None;
            if datum.replicas.len() > 1 {
                self.drop_stale(id);
            }
            if self.rooms.get(site).is_some_and(|room| room.is_told) {
                self.streams.runtime(site).expect_change(address);
            }
        }
    }

    /// Answers whoever waits for a job that has ended, and lets go of what it owns.
    pub(super) fn conclude(&mut self, job: Job, outcome: std::result::Result<(), Arc<Error>>) {
        let first = job.accesses.first().map(|&(id, _)| id);
        let outcome = outcome.map_err(|error| Error::clone(&error));
        match (job.work, first) {
            (Work::Push(Some(reply)), Some(id)) => {
                self.publish();
                _ = reply
                    .send(outcome.map(|()| self.data[&id].at(HOST).map_or(0, |replica| replica.address)));
            }
            (Work::Push(None), Some(id)) if self.data[&id].spoilt.is_none() => {
                outcome.err().into_iter().for_each(|error| self.note_failure(&Arc::new(error)));
            }
            (Work::Destroy(reply, scope), Some(id)) => {
                for (bound, site) in scope.iter().flat_map(|scope| std::mem::take(&mut scope.lock().bound)) {
                    self.unbind(bound, site);
                }
                discard(scope);
                self.destroy(id);
                reply.into_iter().for_each(|reply| _ = reply.send(outcome.clone()));
            }
            (work, _) => discard(work),
        }
    }
}
