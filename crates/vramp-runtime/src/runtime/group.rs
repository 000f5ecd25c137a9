//! Runtimes of several devices that share one cap on host memory and one on disk space, and whose peaks count together.
//!
//! Each has a part of the cap as its own budget, and the parts never add up to more than the cap.

use std::sync::{Arc, Weak};
use std::time::Duration;

use vramp_plan::pager::Pager;

use super::{Runtime, Shared};
use crate::sync::{Instant, Mutex, sleep};
use crate::{Error, Result, Stats};

const POLL_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Group {
    /// Taken before any runtime's lock.
    shares: Mutex<Shares>,
    /// Taken after.
    levels: Mutex<Levels>,
}

#[derive(Default)]
struct Shares {
    members: Vec<Weak<Shared>>,
    /// The bytes of the cap that are in no budget.
    loose: u64,
}

/// Live, held and host bytes: each member's now, and the most that all have had at once.
#[derive(Default)]
struct Levels {
    now: Vec<[u64; 3]>,
    peaks: [u64; 3],
}

/// A runtime's group, and its number in it.
pub(super) type Membership = (Arc<Group>, usize);

impl Shares {
    fn members(&self) -> Vec<Arc<Shared>> {
        self.members.iter().filter_map(Weak::upgrade).collect()
    }

    fn gather(&mut self) {
        self.loose += self.members().iter().map(|member| member.lock().pager.yield_host()).sum::<u64>();
    }

    /// Gathers `bytes`, if `lender` holds them but can do without, and lets go of them soon enough.
    fn squeeze(&mut self, lender: &Shared, bytes: u64) {
        let start = Instant::now();
        while self.loose < bytes && start.elapsed() < lender.config.patience {
            let mut state = lender.lock();
            state.pager.shed_host(bytes - self.loose);
            lender.catch_up(&mut state);
            self.loose += state.pager.yield_host();
            if state.pager.spare_host() == 0 {
                return;
            }
            drop(state);
            sleep(POLL_INTERVAL);
        }
    }

    fn give(&mut self, member: &Shared, bytes: u64) {
        self.loose -= member.lock().pager.gain_host(bytes);
    }

    fn even_out(&mut self) {
        self.gather();
        for (left, member) in self.members().iter().enumerate().rev() {
            self.give(member, self.loose / (left as u64 + 1));
        }
    }
}

impl Group {
    fn admit(self: &Arc<Self>, member: &Arc<Shared>) -> Membership {
        self.shares.lock().members.push(Arc::downgrade(member));
        let levels = &mut *self.levels.lock();
        levels.now.push([0; 3]);
        (self.clone(), levels.now.len() - 1)
    }
}

impl Shared {
    /// Tells the group, if there is one, of this runtime's levels.
    #[inline]
    pub(super) fn tally(&self, pager: &Pager) {
        if let Some((group, number)) = self.group.get() {
            let (Levels { now, peaks }, counters) = (&mut *group.levels.lock(), pager.counters());
            now[*number] = [counters.live.now, counters.held.now, counters.host.now];
            for (kind, peak) in peaks.iter_mut().enumerate() {
                *peak = now.iter().map(|levels| levels[kind]).sum::<u64>().max(*peak);
            }
        }
    }
}

impl Runtime {
    /// Makes this runtime, which is new and has the same cap on host memory as `other`, share that
    /// cap with it and with all that it shares it with.
    pub fn join(&self, other: &Runtime) {
        let (group, _) = other.shared.group.get_or_init(|| Arc::<Group>::default().admit(&other.shared));
        other.shared.tally(&other.shared.lock().pager);
        self.shared.lock().pager.yield_host();
        self.shared.storage.share_cap_with(&other.shared.storage);
        self.shared.group.get_or_init(|| group.admit(&self.shared));
        group.shares.lock().even_out();
    }

    /// Answers the `error` of an allocation: if memory was full, calls `allocate` again with what the
    /// other runtimes can spare of the cap.
    #[cold]
    pub fn borrow_host<T>(&self, error: Error, allocate: impl Fn() -> Result<T>) -> Result<T> {
        let (Some((group, _)), &Error::OutOfMemory { asked, .. }) = (self.shared.group.get(), &error) else {
            return Err(error);
        };
        let shares = &mut *group.shares.lock();
        shares.gather();
        shares.give(&self.shared, shares.loose);
        let result = allocate().or_else(|error| {
            let Error::OutOfMemory { .. } = error else { return Err(error) };
            // A buffer can touch a page more at each end, and paging takes one spare frame.
            let wanted = asked.0.saturating_add(3 * self.shared.lock().pager.page_bytes());
            for lender in shares.members().iter().filter(|member| !Arc::ptr_eq(member, &self.shared)) {
                shares.squeeze(lender, wanted);
            }
            shares.give(&self.shared, shares.loose);
            allocate()
        });
        shares.even_out();
        result
    }

    /// The bytes of its host budget that another runtime could borrow.
    pub fn spare_host(&self) -> u64 {
        self.shared.lock().pager.spare_host()
    }
}

impl Stats {
    /// The figures of runtimes that have joined each other, added up. A peak is the most at one time.
    pub fn of_group<'a>(runtimes: impl IntoIterator<Item = &'a Runtime>) -> Stats {
        let each = runtimes.into_iter().map(|runtime| {
            let [live, held, host] =
                runtime.shared.group.get().map_or([0; 3], |(group, _)| group.levels.lock().peaks);
            let mut stats = runtime.stats();
            stats.peak_live_bytes = stats.peak_live_bytes.max(live);
            stats.peak_held_bytes = stats.peak_held_bytes.max(held);
            stats.peak_host_bytes = stats.peak_host_bytes.max(host);
            stats
        });
        each.reduce(beside).unwrap_or_default()
    }
}

/// Adds the figures of two runtimes, whose peaks are already those of their group.
fn beside(a: Stats, b: Stats) -> Stats {
    macro_rules! combined {
        (add $($sum:ident),*; share $($shared:ident),*) => {
            Stats { $($sum: a.$sum + b.$sum,)* $($shared: a.$shared.max(b.$shared),)* }
        };
    }
    combined!(
        add budget_bytes, allocations, launches, launches_from_host, live_bytes, held_bytes, host_bytes,
            bytes_in, bytes_out, disk_bytes, peak_disk_bytes, disk_read_bytes, disk_written_bytes, page_maps, stall_seconds,
            pinned_bytes, peak_pinned_bytes, unpaged_bytes, peak_unpaged_bytes, managed_bytes,
            peak_managed_bytes, peak_withheld_bytes, file_read_bytes, file_written_bytes, file_cached_bytes,
            gds_read_bytes, gds_written_bytes, graph_hits, graph_misses, graph_updates, graph_evictions,
            graph_nodes, graph_bytes, peak_graph_bytes;
        share host_limit_bytes, disk_limit_bytes, peak_live_bytes, peak_held_bytes, peak_host_bytes
    )
}
