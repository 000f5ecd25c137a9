//! Making replicas current, and letting go of those that are not.

use smallvec::SmallVec;
use vramp_device::Addr;

use super::datum::Replica;
use super::dispatch::Dispatcher;
use super::job::{HOST, Job, Site, discard};
use super::streams::{IN, Lane, OUT, Points};
use super::{Access, DataId, Home};
use crate::{Operation, Result, Use};

/// Data whose host memory is yet to be released is looked at this many at a time.
const RELEASES_PER_LOOK: usize = 16;
const PIECES_PER_BUDGET: u64 = 8;

impl Dispatcher {
    /// Gives a job a replica of each of its data on its member, current if it is read. Its work goes on `lane`.
    pub(super) fn bring_in(&mut self, job: &Job, lane: Lane) -> Result<()> {
        let (site, now) = (job.site, self.rooms[job.site].begin_task());
        // First, so that none of them makes room for another.
        for &(id, _) in &job.accesses {
            self.datum(id).replicas.iter_mut().filter(|it| it.site == site).for_each(|it| it.last_use = now);
        }
        for &(id, access) in &job.accesses {
            let datum = &self.data[&id];
            let needs_copy = access.reads() && !datum.is_current_at(site);
            let lane = if needs_copy { Lane::new(site, IN) } else { lane };
            match datum.at(site) {
                None if datum.bytes == 0 => continue,
                None => self.allocate(id, lane)?,
                // A new buffer has nothing to fetch.
                Some(old) if (needs_copy || !access.reads()) && self.is_paged_out(old) => {
                    self.free(id, site, None);
                    self.allocate(id, lane)?;
                }
                Some(Replica { resident_at: None, .. }) => self.take_back(id, lane)?,
                Some(_) => {}
            }
            if needs_copy {
                self.copy_to_member(id, site)?;
            }
        }
        self.foretell_if_due(job);
        Ok(())
    }

    fn is_paged_out(&self, replica: &Replica) -> bool {
        let may_be = replica.resident_at.is_none() || self.rooms[replica.site].is_told;
        may_be && replica.graphs == 0 && self.streams.runtime(replica.site).is_away(replica.address)
    }

    /// Makes the replica at `site` current: from a peer that has it in VRAM, or else through the host.
    pub(super) fn copy_to_member(&mut self, id: DataId, site: Site) -> Result<()> {
        let (datum, peers) = (&self.data[&id], self.streams.members[site].peers);
        let reachable = datum.current().filter(|source| source.site == HOST || peers >> source.site & 1 == 1);
        let best = reachable.max_by_key(|source| (source.resident_at.is_some(), source.site == HOST));
        let source = match best.map(|source| source.site) {
            Some(source) => source,
            None => self.copy_to_host(id, OUT).map(|()| HOST)?,
        };
        self.copy(id, source, site, Lane::new(site, IN))
    }

    /// Makes the replica on the host current, by a lane of this `kind`.
    pub(super) fn copy_to_host(&mut self, id: DataId, kind: usize) -> Result<()> {
        if self.data[&id].is_current_at(HOST) {
            return Ok(());
        }
        let source = self.data[&id].current().next().expect("data that is read has a current replica").site;
        self.take_host_memory(id)?;
        self.copy(id, source, HOST, Lane::new(source, kind))
    }

    pub(super) fn take_host_memory(&mut self, id: DataId) -> Result<()> {
        self.stats.host_bytes += self.datum(id).take_host_memory()?;
        self.stats.peak_host_bytes = self.stats.peak_host_bytes.max(self.stats.host_bytes);
        // In case it never becomes current.
        self.list_for_release(id);
        Ok(())
    }

    fn copy(&mut self, id: DataId, from: Site, to: Site, lane: Lane) -> Result<()> {
        let datum = self.datum(id);
        let (mut hazards, bytes) = (datum.at_mut(to).hazards(Access::Write), datum.bytes);
        hazards.add_all(&datum.at_mut(from).written);
        let (source, target) = (datum.at_mut(from).address, datum.at_mut(to).address);
        self.streams.follow(lane, &hazards)?;

        // In pieces, so that data can leave a device whose budget has become too small for it.
        // On a full card that is no page at all, and the data is mapped from host memory.
        let limit = |site: Site| {
            let levels = self.streams.runtime(site).levels();
            levels.limit.max(levels.page_bytes)
        };
        let limit = [from, to].into_iter().filter(|&site| site != HOST).map(limit).min().unwrap_or(0);
        let piece = (limit / PIECES_PER_BUDGET).max(1).next_power_of_two();
        let queued = (0..bytes).step_by(piece as usize).try_for_each(|start| {
            self.copy_piece([(from, source + start), (to, target + start)], piece.min(bytes - start), lane)
        });
        let moved = match (from, to) {
            (HOST, _) => &mut self.stats.bytes_to_device,
            (_, HOST) => &mut self.stats.bytes_to_host,
            _ => &mut self.stats.bytes_between_devices,
        };
        *moved += if queued.is_ok() { bytes } else { 0 };

        let end = self.streams.end_of(lane);
        let datum = self.datum(id);
        let version = if queued.is_ok() { datum.version } else { 0 };
        datum.at_mut(from).read.add_all(&end);
        let target = datum.at_mut(to);
        (target.version, target.written, target.read) = (version, end, Points::default());
        queued
    }

    fn copy_piece(
        &self,
        [(from, source), (to, target)]: [(Site, Addr); 2],
        bytes: u64,
        lane: Lane,
    ) -> Result<()> {
        let (streams, uses) = (&self.streams, [source, target].map(|start| Use::Bytes(start..start + bytes)));
        let device = streams.runtime(lane.site()).device();
        // SAFETY: the submissions keep replicas on members mapped, and those on the host outlast their work.
        let copy = |stream| unsafe { device.copy(target, source, bytes, stream) };
        Ok(match (from, to) {
            (HOST, _) => streams.submit((to, lane), Operation::COPY_IN, &uses, copy),
            (_, HOST) => streams.submit((from, lane), Operation::COPY_OUT, &uses, copy),
            // Every thread nests runtimes in the order of their devices.
            _ => streams.submit((from.min(to), lane), Operation::COPY_WITHIN, &uses, |_| {
                streams.submit((from.max(to), lane), Operation::COPY_WITHIN, &uses, copy)
            })?,
        }??)
    }

    /// Frees the replicas that are out of date, but for those whose address something relies on.
    pub(super) fn drop_stale(&mut self, id: DataId) {
        let datum = &self.data[&id];
        let is_free =
            |replica: &&Replica| replica.version != datum.version && replica.graphs + replica.holders == 0;
        let stale: SmallVec<[Site; 2]> =
            datum.replicas.iter().filter(is_free).map(|replica| replica.site).collect();
        for site in stale {
            if site == HOST { self.list_for_release(id) } else { self.free(id, site, None) }
        }
    }

    /// Lets go of a replica's address for a graph that has ended.
    pub(super) fn unbind(&mut self, id: DataId, site: Site) {
        if let Some(datum) = self.data.get_mut(&id).filter(|datum| !datum.is_destroyed) {
            datum.at_mut(site).graphs -= 1;
            self.drop_stale(id);
        }
    }

    /// Frees all replicas. The work on registered memory has run when this returns.
    pub(super) fn destroy(&mut self, id: DataId) {
        while let Some(site) =
            self.data[&id].replicas.iter().map(|replica| replica.site).find(|&site| site != HOST)
        {
            self.free(id, site, None);
        }
        let datum = self.datum(id);
        datum.is_destroyed = true;
        match (datum.at(HOST).map(|replica| replica.hazards(Access::Write)), &datum.home) {
            (Some(work), Home::Registered(_)) => {
                // It has passed, unless the write-back failed or was skipped.
                if !self.have_passed(&work) {
                    self.streams.drain();
                }
                self.datum(id).release_host_memory();
            }
            (Some(_), _) => return self.list_for_release(id),
            (None, _) if datum.is_listed => return,
            (None, _) => {}
        }
        discard(self.data.remove(&id));
    }

    fn list_for_release(&mut self, id: DataId) {
        let datum = self.datum(id);
        if !matches!(datum.home, Home::Registered(_)) && !std::mem::replace(&mut datum.is_listed, true) {
            self.releases.push_back(id);
        }
    }

    /// Releases the host memory of stale replicas whose work has run: a few, or `all`.
    pub(super) fn release_host_memory(&mut self, all: bool) {
        for _ in 0..self.releases.len().min(if all { usize::MAX } else { RELEASES_PER_LOOK }) {
            let id = self.releases.pop_front().expect("it was counted");
            let datum = &self.data[&id];
            let stale =
                datum.at(HOST).filter(|replica| replica.version != datum.version || datum.is_destroyed);
            if let Some((work, holders)) =
                stale.map(|replica| (replica.hazards(Access::Write), replica.holders))
            {
                if holders > 0 || !self.have_passed(&work) {
                    self.releases.push_back(id);
                    continue;
                }
                self.stats.host_bytes -= self.datum(id).release_host_memory();
            }
            self.datum(id).is_listed = false;
            if self.data[&id].is_destroyed {
                discard(self.data.remove(&id));
            }
        }
    }
}
