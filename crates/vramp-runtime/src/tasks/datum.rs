//! One data as the dispatcher knows it: its copies, which of them are current, and its queued uses.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use smallvec::SmallVec;
use vramp_device::{Addr, Device};
use vramp_plan::size::Bytes;
use vramp_plan::tasks::History;

use super::job::{HOST, Site};
use super::streams::Points;
use super::{Access, Home};
use crate::{Error, Result};

/// Pinning less than this saves less than it costs.
const LEAST_PINNED: u64 = 256 << 10;
/// A copy's next use is looked for among this many of its data's.
const USES_IN_SIGHT: usize = 16;

/// The data's bytes, as of some version, at one site.
#[derive(Debug, Default)]
pub(super) struct Replica {
    pub site: Site,
    pub address: Addr,
    /// 0 until it is first written.
    pub version: u64,
    /// The work that writes it, and the work that has read it since.
    pub written: Points,
    pub read: Points,
    /// How many running bodies, and how many graphs, rely on its address.
    pub holders: u32,
    pub graphs: u32,
    /// Its member's count of tasks when it was last used.
    pub last_use: u64,
    /// Its place in its member's list of residents, unless it has been left to the pager.
    pub resident_at: Option<usize>,
}

impl Replica {
    /// The work that an access must follow.
    pub fn hazards(&self, access: Access) -> Points {
        let mut points = self.written.clone();
        if access.writes() {
            points.add_all(&self.read);
        }
        points
    }
}

pub(super) struct Datum {
    pub name: Arc<str>,
    pub bytes: u64,
    pub home: Home,
    /// The device that pinned its registered memory.
    pinned_by: Option<Arc<dyn Device>>,
    pub version: u64,
    /// Why it has no bytes, if a task that was to write it failed.
    pub spoilt: Option<Arc<Error>>,
    pub replicas: SmallVec<[Replica; 1]>,
    /// The work on data of no bytes, which has no replicas.
    pub token: Replica,
    pub history: History,
    /// The jobs in the queue that name it, in order.
    pub uses: VecDeque<(u64, Site, Access)>,
    /// Whether it is listed as having host memory to release, and whether it lasts only until then.
    pub is_listed: bool,
    pub is_destroyed: bool,
}

impl Datum {
    /// # Safety
    /// Registered memory must be valid for as long as the result lives.
    pub unsafe fn new(name: Arc<str>, bytes: u64, home: Home, device: &Arc<dyn Device>) -> Datum {
        let (mut replicas, mut pinned_by) = (SmallVec::new(), None);
        if let (Home::Registered(address), 1..) = (&home, bytes) {
            replicas.push(Replica { site: HOST, address: *address, version: 1, ..Replica::default() });
            // SAFETY: the memory is valid. If it is pinned already, or cannot be, copies work all the same.
            let is_pinned = bytes >= LEAST_PINNED && unsafe { device.pin_host(*address, bytes) }.is_ok();
            pinned_by = is_pinned.then(|| device.clone());
        }
        let (token, history, uses) = Default::default();
        let (version, spoilt, is_listed, is_destroyed) = (1, None, false, false);
        Datum {
            name,
            bytes,
            home,
            pinned_by,
            version,
            spoilt,
            replicas,
            token,
            history,
            uses,
            is_listed,
            is_destroyed,
        }
    }

    pub fn at(&self, site: Site) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.site == site)
    }

    /// The replica at a site that has one.
    pub fn at_mut(&mut self, site: Site) -> &mut Replica {
        self.replicas.iter_mut().find(|replica| replica.site == site).expect("the site has a replica")
    }

    pub fn remove(&mut self, site: Site) -> Replica {
        let index = self.replicas.iter().position(|replica| replica.site == site);
        self.replicas.swap_remove(index.expect("the site has a replica"))
    }

    pub fn current(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(|replica| replica.version == self.version)
    }

    pub fn is_current_at(&self, site: Site) -> bool {
        self.current().any(|replica| replica.site == site)
    }

    /// Whether its bytes will be overwritten or destroyed unread.
    pub fn is_dead(&self) -> bool {
        self.uses.front().is_some_and(|&(_, _, access)| !access.reads())
    }

    /// The next job that reads its present bytes at `site`, if one is in sight.
    pub fn next_read_at(&self, site: Site) -> Option<u64> {
        let mut uses = self.uses.iter().take(USES_IN_SIGHT);
        let &(number, at, access) = uses.find(|&&(_, at, access)| at == site || access.writes())?;
        (at == site && access.reads()).then_some(number)
    }

    /// Gives it a replica on the host, unless it has one. Returns the bytes that that took.
    pub fn take_host_memory(&mut self) -> Result<u64> {
        if self.at(HOST).is_some() {
            return Ok(0);
        }
        let (bytes, access) = (self.bytes, libc::PROT_READ | libc::PROT_WRITE);
        let address = match &mut self.home {
            Home::Callbacks(allocator) => {
                catch_unwind(AssertUnwindSafe(|| allocator.allocate(bytes))).ok().flatten()
            }
            // SAFETY: the kernel picks addresses that nothing uses.
            _ => Some(unsafe {
                libc::mmap(
                    std::ptr::null_mut(),
                    bytes as usize,
                    access,
                    libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                    -1,
                    0,
                )
            })
            .filter(|&memory| memory != libc::MAP_FAILED)
            .map(|memory| memory as Addr),
        };
        let address = address.filter(|&address| address != 0).ok_or_else(|| {
            let source = if let Home::Callbacks(_) = self.home { "its allocator" } else { "the system" };
            let (name, bytes) = (&self.name, Bytes(bytes));
            Error::BadTask(format!("{source} has no {bytes} of host memory for data {name:?}; free some"))
        })?;
        self.replicas.push(Replica { site: HOST, address, ..Replica::default() });
        Ok(bytes)
    }

    /// Gives back the memory of its replica on the host, which no work may be using. Returns the bytes that
    /// `take_host_memory` took.
    pub fn release_host_memory(&mut self) -> u64 {
        let (address, bytes) = (self.remove(HOST).address, self.bytes);
        match &mut self.home {
            Home::Callbacks(allocator) => {
                _ = catch_unwind(AssertUnwindSafe(|| allocator.release(address, bytes)))
            }
            // SAFETY: the mapping is its own, and unused.
            Home::Temporary => _ = unsafe { libc::munmap(address as *mut _, bytes as usize) },
            Home::Registered(_) => {
                if let Some(device) = self.pinned_by.take() {
                    // SAFETY: that device pinned it, and no copy of it is running.
                    _ = unsafe { device.unpin_host(address) };
                }
                return 0;
            }
        }
        bytes
    }
}
