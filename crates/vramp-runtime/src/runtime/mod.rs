//! One device's runtime: the pager of `vramp-plan`, and a thin layer that carries out its steps.
//!
//! One lock guards the pager. Steps, the program's own calls and every wait happen outside it.

mod budget;
mod buffers;
mod cached;
mod card;
mod config;
mod declared;
mod dormant;
mod file_work;
mod filed;
mod graph_work;
mod group;
mod memory;
mod modes;
mod mover;
mod observed;
mod parts;
mod peek;
mod pins;
mod queues;
mod reduce;
mod share;
mod storage;
mod timeline;
mod transfers;
mod work;

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use buffers::{Account, Buffer, Layout};
pub use config::Config;
pub use dormant::DormantLaunch;
pub use observed::Awaited;
pub use queues::Queue;
use transfers::Transfers;
use vramp_device::{Addr, Device};
use vramp_plan::order::StreamId;
use vramp_plan::pager::{Geometry, Pager};
use vramp_plan::size::Bytes;
pub use work::Use;

use crate::files::Files;
use crate::graphs::cache::Cache;
use crate::observe::Observer;
use crate::sync::{Builder, Condvar, JoinHandle, Mutex};
use crate::{Error, Mode, Result, Stats};

/// The fewest frames that paging can work with.
const FEWEST_FRAMES: u64 = 8;

/// How long the steps that are under way get to end before the driver may shut down.
const LONGEST_LAST_STEPS: Duration = Duration::from_secs(1);

struct State {
    pager: Pager,
    queues: queues::Queues,
    unread: dormant::Unread,
    accounts: Vec<Account>,
    card: card::Card,
    /// The VRAM budget now.
    budget: u64,
    /// The part of the card's unpaged memory that is the graph cache's.
    graph_charge: u64,
    sources: filed::Sources,
    /// What messages call the spill file, and why it last could not grow.
    spill_file: Option<String>,
    full_disk: Option<vramp_io::Error>,
    /// A step's error. No step starts until a request has taken it, or upkeep tries again.
    failure: Option<Error>,
    /// How many requests have had their turn.
    turns: u64,
    /// Threads that wait, each for a bounded time, for the steps under way to end. Others wait to start more.
    finishers: u32,
    stalled: Duration,
    stopping: bool,
    is_broken: bool,
}

impl State {
    #[inline]
    fn stream_id(&mut self, queue: Queue, device: &dyn Device) -> vramp_device::Result<StreamId> {
        self.queues.id(queue, device, &mut self.pager.clocks)
    }

    fn prune_sources(&mut self) {
        self.sources.prune(&self.pager.clocks);
    }

    fn poll_streams(&mut self, device: &dyn Device) -> vramp_device::Result<()> {
        self.queues.poll(device, &mut self.pager.clocks)
    }
}

struct Shared {
    device: Arc<dyn Device>,
    config: Config,
    state: Mutex<State>,
    dormancy: dormant::Dormancy,
    turn: modes::Turn,
    wake_mover: Condvar,
    group: OnceLock<group::Membership>,
    observer: Option<Arc<Observer>>,
    graphs: Arc<Cache>,
    speeds: OnceLock<crate::placement::Speeds>,
    // Dropped before `memory`, whose frames they use.
    transfers: Mutex<vramp_device::Result<Transfers>>,
    storage: storage::Storage,
    files: Arc<Files>,
    memory: memory::Memory,
}

/// A heap on one device, kept within a budget. Dropping it unmaps every buffer, so the work that
/// uses them must have finished.
pub struct Runtime {
    shared: Arc<Shared>,
    mover: Mutex<Option<JoinHandle<()>>>,
}

impl Runtime {
    /// Starts a runtime. It takes memory only as buffers need it.
    pub fn new(device: Arc<dyn Device>, config: Config) -> Result<Runtime> {
        let least = FEWEST_FRAMES * device.info().granularity;
        if config.vram < least {
            return Err(Error::BudgetTooSmall { budget: Bytes(config.vram), least: Bytes(least) });
        }
        let mut geometry = Geometry::new(config.vram, config.host, device.info().granularity);
        let storage = storage::Storage::new(&config, &mut geometry)?;
        let mut pager = modes::pager(geometry, &config);
        pager.delegate_studies();
        if !device.maps_host_frames() {
            pager.forbid_host_mappings();
        }
        let files = Arc::new(Files::new(device.clone(), &config, pager.page_bytes()));
        let state = State {
            pager,
            queues: Default::default(),
            unread: Default::default(),
            accounts: Vec::new(),
            card: Default::default(),
            budget: config.vram,
            graph_charge: 0,
            sources: Default::default(),
            spill_file: storage.name(),
            full_disk: None,
            failure: None,
            turns: 0,
            finishers: 0,
            stalled: Duration::ZERO,
            stopping: false,
            is_broken: false,
        };
        let mut transfers = Transfers::new(device.clone(), config.corrupt_fetch)?;
        let mut memory = memory::Memory::new(device.clone(), geometry)?;
        // Last, so that a start which fails leaves no file behind.
        let observer = Observer::start(&device, &config);
        (transfers.observer, memory.observer) = (observer.clone(), observer.clone());
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            dormancy: dormant::Dormancy::new(observer.is_none() && config.mode != Mode::Check),
            turn: Default::default(),
            wake_mover: Condvar::new(),
            group: OnceLock::new(),
            speeds: OnceLock::new(),
            graphs: Arc::new(Cache::new(device.clone(), config.graph_cache)),
            transfers: Mutex::new(Ok(transfers)),
            storage,
            files,
            observer,
            memory,
            device,
            config,
        });
        let for_mover = shared.clone();
        let mover = Builder::new().name("vramp-mover".into()).spawn(move || for_mover.run_mover());
        let mover = mover.map_err(|error| {
            shared.observer.iter().for_each(|observer| observer.finish());
            vramp_device::Error::Unavailable(format!("cannot start a thread ({error}); raise ulimit -u"))
        })?;
        Ok(Runtime { shared, mover: Mutex::new(Some(mover)) })
    }

    /// The addresses that buffers come from.
    #[inline]
    pub fn heap(&self) -> Range<Addr> {
        self.shared.memory.heap()
    }

    /// Its limits.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// Roughly how many more bytes can be allocated before all tiers are full.
    pub fn room(&self) -> u64 {
        self.shared.lock().pager.room()
    }

    /// Its figures.
    pub fn stats(&self) -> Stats {
        let state = self.shared.lock();
        let counters = state.pager.counters();
        Stats {
            budget_bytes: state.budget,
            host_limit_bytes: self.shared.config.host,
            allocations: counters.allocations,
            launches: counters.launches + self.shared.dormancy.launches(),
            launches_from_host: counters.launches_from_host,
            live_bytes: counters.live.now,
            peak_live_bytes: counters.live.peak,
            held_bytes: counters.held.now,
            peak_held_bytes: counters.held.peak,
            host_bytes: counters.host.now,
            peak_host_bytes: counters.host.peak,
            disk_limit_bytes: self.shared.storage.cap(),
            disk_bytes: counters.disk.now,
            peak_disk_bytes: counters.disk.peak,
            pinned_bytes: counters.pinned.now,
            peak_pinned_bytes: counters.pinned.peak,
            unpaged_bytes: state.card.unpaged.now,
            peak_unpaged_bytes: state.card.unpaged.peak,
            managed_bytes: state.card.managed.now,
            peak_managed_bytes: state.card.managed.peak,
            peak_withheld_bytes: state
                .card
                .lowest_limit
                .map_or(0, |limit| state.budget.saturating_sub(limit)),
            bytes_in: counters.bytes_in,
            bytes_out: counters.bytes_out,
            disk_read_bytes: counters.disk_read,
            disk_written_bytes: counters.disk_written,
            page_maps: counters.maps,
            stall_seconds: state.stalled.as_secs_f64(),
            ..self.shared.graphs.stats(self.shared.files.stats())
        }
    }

    /// Frees the buffers of an account, and gives their frames back.
    ///
    /// # Safety
    /// No work may use them any more.
    pub unsafe fn free_account(&self, number: u32) {
        self.shared.lock().free_account(number, &self.shared);
        self.trim(0);
    }

    /// Lives through `reset`, which destroys the device's own streams, events and kernels but not its
    /// frames. Every buffer keeps its bytes.
    ///
    /// # Safety
    /// [`forget_context`](Self::forget_context) must have been told of the context that is reset.
    pub unsafe fn outlive_reset(&self, reset: impl FnOnce()) {
        let (shared, _visit) = (&*self.shared, self.shared.visit());
        let state = &mut shared.lock();
        shared.finish_steps(state, mover::LONGEST_WAIT);
        let mut transfers = shared.transfers.lock();
        *transfers = Err(vramp_device::Error::Unavailable("the device is being reset".into()));
        state.refund(shared.files.clear());
        shared.graphs.clear(true);
        let graph_charge = std::mem::take(&mut state.graph_charge);
        state.refund(graph_charge);
        reset();
        *transfers = Transfers::new(shared.device.clone(), None);
        transfers.iter_mut().for_each(|transfers| transfers.observer = shared.observer.clone());
    }

    /// Ends the background threads and completes the recording and the timeline, as before the
    /// driver shuts down. Calls still page for themselves.
    pub fn stop_background(&self) {
        self.shared.lock().stopping = true;
        self.shared.wake_mover.notify_one();
        _ = self.mover.lock().take().map(JoinHandle::join);
        self.shared.finish_steps(&mut self.shared.lock(), LONGEST_LAST_STEPS);
        self.shared.observer.iter().for_each(|observer| observer.finish());
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.stop_background();
        self.shared.graphs.clear(true);
        let state = &mut *self.shared.lock();
        state.queues.close(|_| true, &*self.shared.device, &mut state.pager.clocks);
    }
}
