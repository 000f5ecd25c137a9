//! Each call of the driver, the host and the disk fails in turn. Every case ends in the right bytes or in
//! a clear error, and leaves nothing behind.
//!
//! A first run of a scenario finds the places that calls come from. Each place then fails once, and from then
//! on, at a seeded turn and with a seeded kind of error. `VRAMP_TEST_SWEEP=all` takes every turn with both kinds.

mod scenarios;
mod single;

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use vramp_io::faults::{self, Call, Injected};
use vramp_runtime::{Config, Error, Result};

use crate::rig::{FOREVER, Rig, config, device, eventually};
use crate::spy::{Fault, Site, Spy};

const MOST_ROUNDS: u64 = 8;
const DISK_FAULTS: [(Call, faults::Fault); 6] = [
    (Call::Read, faults::Fault::Io),
    (Call::Read, faults::Fault::Short),
    (Call::Write, faults::Fault::Io),
    (Call::Write, faults::Fault::Full),
    (Call::Reserve, faults::Fault::Io),
    (Call::Reserve, faults::Fault::Full),
];

#[derive(Clone, Debug)]
enum Case {
    Census,
    Call { site: Site, fault: Fault },
    Disk { call: Call, nth: u64, lasts: bool, fault: faults::Fault },
}

/// One run of a scenario.
pub struct Trial {
    device: Arc<Spy>,
    dir: TempDir,
    /// The disk's fault until it is healed, and whether it had struck by then.
    disk: Mutex<(Option<Injected>, bool)>,
    /// Whether the fault takes memory away, so that limits shrink until time restores them.
    withholds: bool,
}

impl Trial {
    fn has_struck(&self) -> bool {
        let disk = self.disk.lock();
        self.device.injected() > 0 || disk.1 || disk.0.as_ref().is_some_and(Injected::has_struck)
    }

    /// The value of a call, unless it failed clearly and because of the fault.
    #[track_caller]
    fn tolerate<T>(&self, result: Result<T>) -> Option<T> {
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let text = error.to_string();
        let causes = [
            "injected",
            "out of memory",
            "no room",
            "host memory",
            "a thread",
            self.dir.path().to_str().unwrap(),
        ];
        let is_clear = causes.iter().any(|cause| text.contains(cause)) && !text.contains('\n');
        assert!(self.has_struck() && is_clear && !text.contains("panicked"), "{error}");
        None
    }

    fn config(&self, vram: u64, host: u64) -> Config {
        let mut config = config(vram, host);
        config.patience = Duration::from_millis(2);
        config
    }

    fn rig(&self, config: Config) -> Option<Rig> {
        self.tolerate(Rig::on(self.device.clone(), config))
    }

    /// Makes all calls work again.
    fn heal(&self) {
        self.device.set_fault(None);
        let disk = &mut *self.disk.lock();
        disk.1 |= disk.0.take().is_some_and(|fault| fault.has_struck());
    }

    /// The value of a call after healing, which may fail only for want of room.
    #[track_caller]
    fn recover<T>(&self, result: Result<T>) -> Option<T> {
        match result {
            Err(Error::OutOfMemory { .. }) if self.withholds => None,
            other => Some(other.unwrap()),
        }
    }

    fn assert_no_leaks(&self) {
        eventually("its threads ended", || self.device.threads() == 0);
        assert_eq!((self.device.unexcused_leaks(), self.device.refused()), (vec![], vec![]));
        let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|fd| fd.path().read_link());
        assert_eq!(open.filter(|path| path.starts_with(&self.dir)).count(), 0, "files are still open");
    }
}

fn run(scenario: fn(&Trial) -> Option<()>, case: Case) -> Trial {
    let ((sender, receiver), shown) = (channel(), format!("{case:?}"));
    std::thread::spawn(move || {
        let (device, dir) = (device(1024), TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let (mut disk, mut withholds) = (None, false);
        match case {
            Case::Census => device.take_census(),
            Case::Call { site, fault } => {
                withholds = fault.as_out_of_memory;
                device.set_fault_at(site, fault);
            }
            Case::Disk { call, nth, lasts, fault } => {
                let inject = if lasts { faults::inject_from } else { faults::inject };
                (disk, withholds) =
                    (Some(inject(dir.path(), call, nth, fault)), fault == faults::Fault::Full);
            }
        }
        let trial = Trial { device, dir, disk: Mutex::new((disk, false)), withholds };
        trial.device.watch(|| scenario(&trial));
        trial.assert_no_leaks();
        _ = sender.send(trial);
    });
    receiver.recv_timeout(FOREVER).unwrap_or_else(|end| match end {
        RecvTimeoutError::Timeout => panic!("{shown} hangs"),
        RecvTimeoutError::Disconnected => panic!("{shown} failed"),
    })
}

/// Fails the calls of a scenario, which must include those that are `expected`. Timing decides how often a run
/// comes to a place, so a round can miss one, and another round follows.
fn sweep(scenario: fn(&Trial) -> Option<()>, expected: &[&str]) {
    let mut missing = expected.to_vec();
    for seed in 1..=MOST_ROUNDS {
        let struck = round(scenario, seed);
        println!("{} faults struck", struck.len());
        missing.retain(|call| !struck.contains(call));
        if missing.is_empty() {
            return;
        }
    }
    panic!("{missing:?} never failed");
}

/// Gives the call of each fault that struck.
fn round(scenario: fn(&Trial) -> Option<()>, seed: u64) -> Vec<&'static str> {
    let is_whole = std::env::var("VRAMP_TEST_SWEEP").is_ok_and(|extent| extent == "all");
    let (mut rng, mut cases) = (fastrand::Rng::with_seed(seed), Vec::new());
    for (site, count) in run(scenario, Case::Census).device.census() {
        for lasts in [false, true] {
            let turn = if rng.bool() { 0 } else { rng.u64(..count) };
            let each = (0..count).flat_map(|first| [(first, false), (first, true)]);
            for (first, as_out_of_memory) in if is_whole { each.collect() } else { vec![(turn, rng.bool())] }
            {
                let turns = first..if lasts { u64::MAX } else { first + 1 };
                cases.push(Case::Call { site, fault: Fault { call: site.call, turns, as_out_of_memory } });
            }
        }
    }
    for (call, fault) in DISK_FAULTS {
        cases.extend([false, true].map(|lasts| Case::Disk { call, nth: 1, lasts, fault }));
    }
    let (cases, struck) = (Mutex::new(cases), Mutex::new(Vec::new()));
    let take_cases = || {
        for case in std::iter::from_fn(|| cases.lock().pop()) {
            match (run(scenario, case.clone()).has_struck(), case) {
                (true, Case::Call { site, .. }) => struck.lock().push(site.call),
                (true, Case::Disk { call, nth, lasts, fault }) => {
                    struck.lock().push(["read", "write", "reserve room"][call as usize]);
                    let nth = if is_whole { nth + 1 } else { 2 * nth + u64::from(lasts) };
                    cases.lock().push(Case::Disk { call, nth, lasts, fault });
                }
                _ => {}
            }
        }
    };
    // A case mostly waits for its threads.
    std::thread::scope(|threads| (0..6).for_each(|_| _ = threads.spawn(take_cases)));
    struck.into_inner()
}
