//! The threads that meet in each check. Every buffer counts its uses, so a lost or misplaced one shows.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use shuttle::thread::{scope, yield_now};
use vramp_device::{Addr, Device};

use super::check;
use super::device::Lazy;
use crate::files::Workers;
use crate::tasks::{Access, DataId, Frame, Home, Member, Place, Task, Tasks};
use crate::{Config, Mode, Operation, Queue, Runtime, Use};

const PAGE: u64 = 64 << 10;
/// With its padding, such a buffer takes three pages.
const BYTES: u64 = 3 * PAGE - 512;

fn device() -> Arc<Lazy> {
    Arc::new(Lazy::new(256 * PAGE, PAGE))
}

fn start(device: &Arc<Lazy>, vram: u64, host: u64, mode: Mode) -> Runtime {
    let mut config = Config::new(vram * PAGE, host * PAGE);
    (config.mode, config.linger) = (mode, Duration::from_secs(3600));
    Runtime::new(device.clone(), config).unwrap()
}

/// Checks that a word in each page of a buffer says that it has had `uses`, and counts one more.
fn count_use(start: Addr, uses: u64) {
    for page in 0..3 {
        // SAFETY: the buffer is in place while its work runs, and no other work uses it then.
        let word = unsafe { &mut *((start + page * PAGE) as *mut u64) };
        assert!(uses == 0 || *word == uses << 8 | page, "use {uses} finds {word:#x} in page {page}");
        *word = (uses + 1) << 8 | page;
    }
}

/// One of the program's threads, with a stream of its own.
struct User<'a> {
    device: &'a Lazy,
    runtime: &'a Runtime,
    queue: Queue,
}

impl<'a> User<'a> {
    fn new(device: &'a Lazy, runtime: &'a Runtime) -> Self {
        User { device, runtime, queue: device.create_stream().unwrap().into() }
    }

    fn allocate(&self) -> Addr {
        // SAFETY: the queue is valid.
        let allocate = || unsafe { self.runtime.allocate(BYTES.into(), Some(self.queue)) };
        allocate().or_else(|error| self.runtime.borrow_host(error, allocate)).unwrap()
    }

    fn launch(&self, start: Addr, uses: u64) {
        let enqueue = || self.device.enqueue(self.queue.stream, move || count_use(start, uses)).unwrap();
        // SAFETY: the queue is valid.
        unsafe {
            match self.runtime.dormant_launch(self.queue) {
                Some(launch) => launch.run(enqueue),
                None => {
                    self.runtime.submit(self.queue, Operation::named("count"), &[Use::Buffer(start)], enqueue)
                }
            }
        }
        .unwrap();
    }

    /// Allocates buffers, has `launch` use each three times, and frees them.
    fn work_with(&self, buffers: usize, launch: impl Fn(Addr, u64)) {
        let first_use = |_| Some(self.allocate()).inspect(|&start| launch(start, 0));
        let buffers: Vec<_> = (0..buffers).filter_map(first_use).collect();
        (1..3).for_each(|uses| buffers.iter().for_each(|&start| launch(start, uses)));
        // SAFETY: the queue is valid, and no later work uses the buffers.
        unsafe {
            buffers.iter().for_each(|&start| self.runtime.free(start, Some(self.queue)).unwrap());
            self.device.synchronize(self.queue.stream).unwrap();
        }
    }

    fn work(&self, buffers: usize) {
        self.work_with(buffers, |start, uses| self.launch(start, uses));
    }
}

fn assert_clean(runtime: &Runtime) {
    let stats = runtime.stats();
    assert!(stats.live_bytes == 0 && stats.peak_held_bytes <= runtime.config().vram, "{stats:?}");
}

/// Runs `work` on another thread, and `meddle` with a count again and again until that has ended.
fn during(work: impl FnOnce() + Send, meddle: impl Fn(u64)) {
    let has_ended = AtomicBool::new(false);
    scope(|threads| {
        threads.spawn(|| (work(), has_ended.store(true, Relaxed)));
        for round in (0..).take_while(|_| !has_ended.load(Relaxed)) {
            meddle(round);
            (0..40).for_each(|_| yield_now());
        }
    });
}

fn both(first: impl FnOnce() + Send, second: impl FnOnce()) {
    scope(|threads| _ = (threads.spawn(first), second()));
}

fn launches_in(mode: Mode) {
    let device = device();
    let runtime = start(&device, 8, 32, mode);
    let work = |buffers| User::new(&device, &runtime).work(buffers);
    both(|| work(3), || work(1));
    assert!(runtime.stats().bytes_out > 0);
    assert_clean(&runtime);
}

#[test]
fn launches_and_frees_meet_the_mover() {
    check(|| launches_in(Mode::Fast));
}

#[test]
fn launches_take_turns_in_the_safe_mode() {
    check(|| launches_in(Mode::Safe));
}

#[test]
fn the_mover_stops_whatever_it_is_doing() {
    check(|| {
        let device = device();
        let runtime = start(&device, 8, 32, Mode::Fast);
        let user = User::new(&device, &runtime);
        user.work_with(3, |start, uses| {
            user.launch(start, uses);
            // It has long been idle when the launch wakes it, and would not stay awake.
            super::advance(Duration::from_secs(1));
            if uses == 2 {
                runtime.stop_background();
            }
        });
        assert_clean(&runtime);
    });
}

#[test]
fn the_budget_changes_under_launches() {
    check(|| {
        let device = device();
        let runtime = start(&device, 16, 32, Mode::Fast);
        let meddle = |round| match round % 3 {
            0 => runtime.set_budget(8 * PAGE).unwrap(),
            1 => runtime.set_budget(16 * PAGE).unwrap(),
            _ => runtime.trim(0),
        };
        during(|| User::new(&device, &runtime).work(4), meddle);
        assert_clean(&runtime);
    });
}

#[test]
fn runtimes_borrow_host_memory_from_each_other() {
    check(|| {
        let device = device();
        let [first, second] = [(); 2].map(|()| start(&device, 8, 18, Mode::Fast));
        second.join(&first);
        let work = |runtime, buffers| User::new(&device, runtime).work(buffers);
        during(
            || both(|| work(&first, 6), || work(&second, 2)),
            |_| _ = crate::Stats::of_group([&first, &second]),
        );
        [first, second].iter().for_each(assert_clean);
    });
}

#[test]
fn threads_share_executables_while_the_cap_changes() {
    check(|| {
        let device = device();
        let runtime = start(&device, 64, 64, Mode::Fast);
        runtime.wake();
        let work = || {
            let user = User::new(&device, &runtime);
            user.work_with(2, |start, uses| {
                let template = device.template(1 + uses % 2, Arc::new(move || count_use(start, uses)));
                // SAFETY: the queue and the template are this thread's own.
                unsafe { runtime.launch_template(template, user.queue, &[Use::Buffer(start)]) }.unwrap();
            });
        };
        during(
            || both(work, work),
            |round| _ = (runtime.set_graph_cache((round % 4) << 20), runtime.stats()),
        );
        let stats = runtime.stats();
        assert_eq!(stats.graph_hits + stats.graph_misses, 12);
    });
}

/// Two threads take data of their own through both members and the host.
fn tasks_whose(bodies_block: bool) {
    let device = device();
    let runtimes = [(); 2].map(|()| Arc::new(start(&device, 8, 32, Mode::Fast)));
    let member = |runtime: &Arc<_>| Member { runtime: Arc::new(Arc::clone(runtime)), peers: 3, bodies_block };
    let tasks = Tasks::new(runtimes.iter().map(member).collect()).unwrap();
    let submit = |data: DataId, uses: u64, place| {
        let device = device.clone();
        let body = move |frame: &Frame<'_>| {
            let start = frame.addresses[0];
            match frame.stream {
                Some(stream) => device.enqueue(stream, move || count_use(start, uses)).unwrap(),
                None => count_use(start, uses),
            }
            Ok(())
        };
        let accesses = [(data, if uses == 0 { Access::Write } else { Access::ReadWrite })][..].into();
        tasks.submit(Task { name: "count".into(), place, accesses, body: Box::new(body) }).unwrap();
    };
    let work = |places: [Place; 3]| {
        // SAFETY: the data has no memory of the caller's.
        let data = unsafe { tasks.create("counts", BYTES, Home::Temporary) }.unwrap();
        (0..).zip(places).for_each(|(uses, place)| submit(data, uses, place));
        count_use(tasks.fetch(data).unwrap(), 3);
        tasks.destroy(data).and(tasks.wait()).unwrap();
    };
    scope(|threads| {
        threads.spawn(|| work([Place::Member(0), Place::Member(1), Place::Host]));
        threads.spawn(|| User::new(&device, &runtimes[0]).work(1));
        work([Place::Host, Place::Member(1), Place::Member(0)]);
    });
    tasks.close().unwrap();
    runtimes.iter().for_each(|runtime| assert_clean(runtime));
}

#[test]
fn threads_submit_to_a_dispatcher_that_queues_work() {
    check(|| tasks_whose(false));
}

#[test]
fn threads_submit_to_a_dispatcher_that_has_workers() {
    check(|| tasks_whose(true));
}

/// In a check, a spare worker's time is up as soon as it is idle.
#[test]
fn no_job_is_lost_to_a_worker_that_leaves() {
    check(|| {
        let (workers, (done, results)) = (Workers::new(2, || {}), std::sync::mpsc::channel());
        scope(|scope| {
            for first in [0, 4] {
                let (workers, done) = (&workers, done.clone());
                scope.spawn(move || {
                    for (job, done) in (first..first + 4).zip(std::iter::repeat(done)) {
                        workers.post(Box::new(move || done.send(job).unwrap()));
                        yield_now();
                    }
                });
            }
        });
        let mut jobs = [(); 8].map(|()| super::threads::receive(&results).unwrap());
        jobs.sort_unstable();
        assert_eq!(jobs, [0, 1, 2, 3, 4, 5, 6, 7]);
    });
}
