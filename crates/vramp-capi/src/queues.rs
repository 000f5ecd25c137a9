//! Queues of tasks, from their making to their end or the process's.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use vramp_runtime::tasks::{Member, Tasks};
use vramp_runtime::without_signals;

use crate::abi::{fill, items, out};
use crate::devices::{self, Device, Kind};
use crate::raw_stats::RawTaskStats;
use crate::task_abi::RawTasks;
use crate::{Error, Result, callbacks};

const MOST_DEVICES: usize = 64;
const LONGEST_WAIT_AT_EXIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) struct Queue {
    pub tasks: Tasks,
    /// The number of each member.
    pub devices: &'static [c_int],
}

/// In the order of their handles.
static QUEUES: RwLock<Vec<(RawTasks, Arc<Queue>)>> = RwLock::new(Vec::new());

impl Queue {
    pub fn member(&self, device: c_int) -> Result<usize> {
        let foreign =
            || Error::invalid(format!("device {device} is not in this queue; use one of {:?}", self.devices));
        self.devices.iter().position(|&member| member == device).ok_or_else(foreign)
    }
}

fn position(queues: &[(RawTasks, Arc<Queue>)], tasks: RawTasks) -> Result<usize> {
    if tasks != 0 && callbacks::caller() == tasks {
        return Err(Error::state("a callback cannot call its own queue of tasks; make the call outside it"));
    }
    queues.binary_search_by_key(&tasks, |queue| queue.0).map_err(|_| {
        Error::invalid(format!("{tasks} is no queue of tasks: it was destroyed already, or never made"))
    })
}

#[inline]
pub(crate) fn get(tasks: RawTasks) -> Result<Arc<Queue>> {
    let queues = QUEUES.read();
    Ok(queues[position(&queues, tasks)?].1.clone())
}

/// Whether a queue of tasks has streams on this GPU.
pub fn has_tasks_on(gpu: i32) -> bool {
    let is_there = |&number: &c_int| {
        devices::get(number)
            .is_ok_and(|it| matches!(it.kind, Kind::Cuda { ordinal, .. } if ordinal as i32 == gpu))
    };
    QUEUES.read().iter().any(|(_, queue)| queue.devices.iter().any(is_there))
}

/// One lasting copy of each list, so that a task carries it at no cost.
fn lasting(numbers: &[c_int]) -> &'static [c_int] {
    static LISTS: Mutex<Vec<&'static [c_int]>> = Mutex::new(Vec::new());
    let mut lists = LISTS.lock();
    if let Some(known) = lists.iter().find(|&&known| known == numbers) {
        return known;
    }
    let list = &*numbers.to_vec().leak();
    lists.push(list);
    list
}

fn create(numbers: &[c_int]) -> Result<RawTasks> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    if numbers.len() > MOST_DEVICES || (1..numbers.len()).any(|at| numbers[..at].contains(&numbers[at])) {
        return Err(Error::invalid(format!(
            "a queue takes up to {MOST_DEVICES} devices, each once; for two on one GPU, set the option devices to 0,0"
        )));
    }
    let all = numbers.iter().map(|&number| devices::get(number)).collect::<Result<Vec<_>>>()?;
    let member = |device: &&'static Device| {
        let mut peers = 0;
        for (index, other) in all.iter().enumerate().filter(|(_, other)| other.number != device.number) {
            peers |= u64::from(device.connect(other)?) << index;
        }
        Ok(Member {
            runtime: Arc::new(device.runtime),
            peers,
            bodies_block: matches!(device.kind, Kind::Cpu { .. }),
        })
    };
    let members = all.iter().map(member).collect::<Result<_>>()?;
    let queue =
        Arc::new(Queue { tasks: without_signals(|| Tasks::new(members))?, devices: lasting(numbers) });
    let mut queues = QUEUES.write();
    let tasks = NEXT.fetch_add(1, Ordering::Relaxed);
    queues.push((tasks, queue));
    Ok(tasks)
}

fn destroy(tasks: RawTasks) -> Result<()> {
    let mut queues = QUEUES.write();
    let at = position(&queues, tasks)?;
    let (_, mut shared) = queues.remove(at);
    drop(queues);
    // Registered memory must be free on return, so the calls of other threads end first.
    loop {
        match Arc::try_unwrap(shared) {
            Ok(queue) => return Ok(queue.tasks.close()?),
            Err(still) => shared = still,
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Fails the tasks that have not begun, and gives those that have a while to end.
pub(crate) fn halt() {
    callbacks::stop();
    let Some(queues) = QUEUES.try_read_for(LONGEST_WAIT_AT_EXIT) else { return };
    // A queue whose callback is exiting would never end.
    let others = queues.iter().filter(|queue| queue.0 != callbacks::caller());
    let (others, (working, ended)) =
        (others.map(|queue| queue.1.clone()).collect::<Vec<_>>(), mpsc::channel::<()>());
    drop(queues);
    if !others.is_empty() {
        let drain = move || {
            others.iter().for_each(|queue| _ = queue.tasks.wait());
            drop(working);
        };
        _ = without_signals(|| std::thread::Builder::new().name("vramp-exit".into()).spawn(drain));
        _ = ended.recv_timeout(LONGEST_WAIT_AT_EXIT);
    }
}

exports! {
    /// Makes a queue of tasks.
    fn vramp_tasks_create(devices: *const c_int, count: usize, tasks: *mut RawTasks) {
        let (tasks, numbers) = (out(tasks, "tasks")?, items(devices, count, "devices")?);
        tasks.write(create(if numbers.is_empty() { &[0] } else { numbers })?);
    }

    /// Waits for its tasks.
    fn vramp_tasks_wait(tasks: RawTasks) {
        get(tasks)?.tasks.wait()?;
    }

    /// Waits for them, and destroys it.
    fn vramp_tasks_destroy(tasks: RawTasks) {
        destroy(tasks)?;
    }

    /// Fills as much of its statistics as the caller knows of.
    fn vramp_tasks_get_stats(tasks: RawTasks, stats: *mut RawTaskStats, size: usize) {
        fill(stats, size, "vramp_task_stats", || Ok(get(tasks)?.tasks.stats().into()))?;
    }
}
