//! Letting the queue drive eviction: gathering enough of it, and telling it to the pagers.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::Home;
use super::dispatch::Dispatcher;
use super::job::{Job, Site, Work};
use super::queue::WINDOW;
use crate::sync::sleep;

/// A program that has sent nothing for this long is not about to.
const SILENCE: Duration = Duration::from_micros(500);
const POLL_INTERVAL: Duration = Duration::from_micros(50);
/// A pager is told anew after as many tasks as pay for that, at this many items each.
const ITEMS_PER_TASK: u64 = 128;
/// How often a pager that is not told is asked whether it is paging, in tasks.
const TASKS_PER_ASKING: u64 = 64;
/// A task is taken for at most this many launches.
const MOST_LAUNCHES: u64 = 8;

impl Dispatcher {
    /// Lets the queue grow while the program is still submitting, if victims are being chosen and the members
    /// that choose them have enough to do.
    #[inline]
    pub(super) fn await_more_future(&mut self) {
        while self.rooms.iter().any(|room| room.is_short) {
            self.read_mail();
            let queued = self.order.end() - self.order.first();
            let is_starving = |dispatcher: &mut Dispatcher, site: Site| {
                let room = &dispatcher.rooms[site];
                room.is_short
                    && room.latest.front().cloned().is_none_or(|oldest| dispatcher.have_passed(&oldest))
            };
            if queued >= WINDOW / 2
                || self.last_mail.elapsed() > SILENCE
                || (0..self.rooms.len()).any(|site| is_starving(self, site))
            {
                return;
            }
            sleep(POLL_INTERVAL);
        }
    }

    /// Tells a pager that is paging what comes next, starting with `job`.
    #[inline]
    pub(super) fn foretell_if_due(&mut self, job: &Job) {
        let (site, room) = (job.site, &self.rooms[job.site]);
        if room.now < room.look_again_at {
            return;
        }
        let (levels, (then, launches_then)) = (self.streams.runtime(site).levels(), room.looked_at);
        let mut pause = TASKS_PER_ASKING;
        if levels.is_paging {
            // Copies count as launches too, and so do the kernels of a body that the preload sees.
            let launches =
                ((levels.launches - launches_then) / (room.now - then).max(1)).clamp(1, MOST_LAUNCHES);
            pause = (self.foretell(job, launches) + levels.live / levels.page_bytes) / ITEMS_PER_TASK;
        }
        let room = &mut self.rooms[site];
        (room.looked_at, room.look_again_at) = ((room.now, levels.launches), room.now + pause);
        room.is_told |= levels.is_paging;
    }

    /// Returns how many items that took.
    fn foretell(&self, first: &Job, launches_per_task: u64) -> u64 {
        let (site, mut seen) = (first.site, FxHashSet::default());
        let (mut future, mut growth, mut grown) = (Vec::new(), Vec::new(), 0);
        for job in [first].into_iter().chain(self.order.queued()) {
            for &(id, access) in &job.accesses {
                let (datum, after) = (&self.data[&id], growth.len() as u64);
                let is_end = matches!(job.work, Work::Destroy(..));
                let replica = datum.at(site).map(|replica| replica.address..replica.address + datum.bytes);
                // Data with a home of its own makes room for itself.
                let bytes = if let Home::Temporary = datum.home { datum.bytes as i64 } else { 0 };
                if is_end && (replica.is_some() || seen.contains(&id)) {
                    grown -= bytes;
                }
                if (job.site == site || is_end) && seen.insert(id) {
                    // What is overwritten is freed instead, if it is away by then.
                    let is_use = !is_end && (access.reads() || after == 0);
                    match replica {
                        Some(replica) => future.push((after, replica, is_use)),
                        None if !is_end => grown += bytes,
                        None => {}
                    }
                }
            }
            if job.site == site {
                growth.extend((0..launches_per_task).map(|_| grown));
            }
        }
        // What the queue does not name comes after all that it does, the longest unused last.
        let (horizon, now) = (growth.len() as u64, self.rooms[site].now);
        let unnamed = self.data.iter().filter(|(id, _)| !seen.contains(id)).filter_map(|(_, datum)| {
            let replica = datum.at(site)?;
            Some((horizon + now - replica.last_use, replica.address..replica.address + datum.bytes, false))
        });
        self.streams.runtime(site).foretell(future.into_iter().chain(unnamed), growth);
        self.order.end() - self.order.first() + self.data.len() as u64
    }

    /// Lets the pagers go back to guessing, since the queue is empty.
    pub(super) fn stop_foretelling(&mut self) {
        for (site, room) in self.rooms.iter_mut().enumerate() {
            if std::mem::take(&mut room.is_told) {
                self.streams.runtime(site).foretell(std::iter::empty(), Vec::new());
                room.look_again_at = 0;
            }
        }
    }
}
