//! Keeping each member's replicas within its VRAM.
//!
//! The replica that is needed last makes room. If it is current elsewhere too, or dead, it is freed. If not,
//! it moves to a peer with room, or to host memory of the program's. Those moves are in stream order, and
//! need no page to be mapped. Any other replica is left to the pager.

use std::collections::VecDeque;

use vramp_plan::tasks::{Resident, victim};

use super::datum::Replica;
use super::dispatch::Dispatcher;
use super::job::Site;
use super::streams::{IN, Lane, OUT, Points};
use super::{Access, DataId, Home};
use crate::{Layout, Result};

/// A victim is the best of this many residents.
const SAMPLE: usize = 256;
/// Data starts on a page of its own if that wastes at most this share of it.
const BYTES_PER_WASTED: u64 = 16;
/// The pages that are left for the ends of buffers, and for small ones.
const SPARE_PAGES: u64 = 2;
/// A member has enough to do while this many of its tasks have yet to run.
const BACKLOG: usize = 4;

/// What one member holds.
#[derive(Default)]
pub(super) struct Room {
    /// The data whose replicas are meant to be in VRAM, with the VRAM that each takes, and its sum.
    residents: Vec<(DataId, u64)>,
    resident_bytes: u64,
    /// The sizes of all replicas.
    live_bytes: u64,
    /// Where the next sample starts.
    cursor: usize,
    /// How many tasks it has begun, and the ends of the latest.
    pub now: u64,
    pub latest: VecDeque<Points>,
    /// Whether its last allocation had to make room.
    pub is_short: bool,
    /// Whether its pager goes by the queue, and its tasks and launches when that was last looked at.
    pub is_told: bool,
    pub looked_at: (u64, u64),
    pub look_again_at: u64,
}

impl Room {
    pub fn begin_task(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn note_task(&mut self, end: Points) {
        if self.latest.len() == BACKLOG {
            self.latest.pop_front();
        }
        self.latest.push_back(end);
    }
}

impl Dispatcher {
    /// How data of `bytes` is allocated at `site`, the VRAM that it then takes, and the VRAM that all may take.
    pub(super) fn measure(&self, site: Site, bytes: u64) -> (Layout, u64, u64) {
        let levels = self.streams.runtime(site).levels();
        let others = levels.live.saturating_sub(self.rooms[site].live_bytes).min(levels.limit / 4 * 3);
        let capacity = (levels.limit - others).saturating_sub(SPARE_PAGES * levels.page_bytes);
        // Data that shares no page leaves and arrives by itself.
        let whole = bytes.next_multiple_of(levels.page_bytes);
        let (align, taken) =
            if whole - bytes <= bytes / BYTES_PER_WASTED { (levels.page_bytes, whole) } else { (1, bytes) };
        (Layout { align, ..bytes.into() }, taken, capacity)
    }

    /// Gives data a replica on the member of `lane`, for the work that goes there next.
    pub(super) fn allocate(&mut self, id: DataId, lane: Lane) -> Result<()> {
        let (site, queue) = (lane.site(), self.streams.queue(lane));
        let (layout, taken, capacity) = self.measure(site, self.data[&id].bytes);
        self.make_room(lane, capacity.saturating_sub(taken))?;
        let runtime = self.streams.runtime(site);
        // SAFETY: the lane is the dispatcher's own, and never captures.
        let allocate = || unsafe { runtime.allocate(layout, Some(queue)) };
        let address = allocate().or_else(|error| runtime.borrow_host(error, allocate))?;
        let (written, room) = (self.streams.now(lane), &mut self.rooms[site]);
        room.live_bytes += layout.bytes;
        let last_use = room.now;
        self.datum(id).replicas.push(Replica { site, address, written, last_use, ..Replica::default() });
        self.settle_in(id, site, taken);
        Ok(())
    }

    /// Counts a replica that was left to the pager as resident again.
    pub(super) fn take_back(&mut self, id: DataId, lane: Lane) -> Result<()> {
        let (_, taken, capacity) = self.measure(lane.site(), self.data[&id].bytes);
        self.make_room(lane, capacity.saturating_sub(taken))?;
        self.settle_in(id, lane.site(), taken);
        Ok(())
    }

    fn settle_in(&mut self, id: DataId, site: Site, taken: u64) {
        self.datum(id).at_mut(site).resident_at = Some(self.rooms[site].residents.len());
        self.rooms[site].residents.push((id, taken));
        self.rooms[site].resident_bytes += taken;
    }

    fn move_out(&mut self, id: DataId, site: Site) {
        let Some(index) = self.datum(id).at_mut(site).resident_at.take() else { return };
        let room = &mut self.rooms[site];
        room.resident_bytes -= room.residents.swap_remove(index).1;
        if let Some(&(moved, _)) = room.residents.get(index) {
            self.datum(moved).at_mut(site).resident_at = Some(index);
        }
    }

    /// Frees a replica after its work. If `lane` has waited for all of that, its place is open to it at once.
    pub(super) fn free(&mut self, id: DataId, site: Site, lane: Option<Lane>) {
        self.move_out(id, site);
        let (bytes, replica) = (self.data[&id].bytes, self.datum(id).remove(site));
        let last = || replica.hazards(Access::Write).lane_on(site).unwrap_or(Lane::new(site, IN));
        self.rooms[site].live_bytes -= bytes;
        // SAFETY: the lane is the dispatcher's own, and the runtime has seen all work on the replica. The
        // call fails only if the program has freed the buffer itself.
        _ = unsafe {
            self.streams
                .runtime(site)
                .free(replica.address, Some(self.streams.queue(lane.unwrap_or_else(last))))
        };
    }

    /// Evicts until the residents take at most `most`, or all are in use. Their places go to `lane`.
    fn make_room(&mut self, lane: Lane, most: u64) -> Result<()> {
        let site = lane.site();
        self.rooms[site].is_short = self.rooms[site].resident_bytes > most;
        while self.rooms[site].resident_bytes > most
            && let Some(id) = self.choose_victim(site)
        {
            if self.is_safe_elsewhere(id, site)? {
                self.streams
                    .follow(lane, &self.data[&id].at(site).expect("it is resident").hazards(Access::Write))?;
                self.free(id, site, Some(lane));
            } else {
                self.move_out(id, site);
                if !self.rooms[site].is_told {
                    self.rooms[site].look_again_at = 0;
                }
            }
        }
        Ok(())
    }

    fn choose_victim(&mut self, site: Site) -> Option<DataId> {
        let room = &self.rooms[site];
        let (before, after) = room.residents.split_at(room.cursor.min(room.residents.len()));
        let candidates = after.iter().chain(before).filter_map(|&(id, _)| {
            let (datum, replica) = (&self.data[&id], self.data[&id].at(site)?);
            let idle_for =
                Some(room.now - replica.last_use).filter(|&idle| idle > 0 && replica.holders == 0)?;
            Some(Resident { id, idle_for, next_use: datum.next_read_at(site) })
        });
        let best = victim(candidates.take(SAMPLE), room.residents.len());
        self.rooms[site].cursor = (room.cursor + SAMPLE) % room.residents.len().max(1);
        best
    }

    /// Sees to it that the replica at `site` is not needed, unless only the pager can keep it.
    fn is_safe_elsewhere(&mut self, id: DataId, site: Site) -> Result<bool> {
        let datum = &self.data[&id];
        if datum.at(site).is_some_and(|replica| replica.graphs > 0) {
            return Ok(false);
        } else if datum.is_dead() || !datum.is_current_at(site) || datum.current().count() > 1 {
            return Ok(true);
        }
        let has_room = |&peer: &Site| {
            let is_open =
                peer != site && self.streams.members[peer].peers >> site & 1 == 1 && datum.at(peer).is_none();
            is_open && {
                let (_, taken, capacity) = self.measure(peer, datum.bytes);
                self.rooms[peer].resident_bytes + taken <= capacity
            }
        };
        let (peer, has_home) = ((0..self.rooms.len()).find(has_room), !matches!(datum.home, Home::Temporary));
        if let Some(peer) = peer.filter(|&peer| self.allocate(id, Lane::new(peer, IN)).is_ok()) {
            // It is the first to go when that member needs the room.
            self.datum(id).at_mut(peer).last_use = 0;
            return self.copy_to_member(id, peer).map(|()| true);
        }
        // An allocator that has no memory leaves the data to the pager.
        if !has_home || self.take_host_memory(id).is_err() {
            return Ok(false);
        }
        self.copy_to_host(id, OUT).map(|()| true)
    }
}
