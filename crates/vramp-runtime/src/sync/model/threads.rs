//! What the runtime uses of threads and the clock. In a check they are shuttle's, and time is counted.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::thread::LocalKey;
use std::time::Duration;

use super::{advance, is_checking};

/// What a sleep takes at least, so that polls soon reach the times at which they give up.
const SHORTEST_SLEEP: Duration = Duration::from_micros(250);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Instant(pub(super) Duration);

impl Instant {
    pub fn now() -> Instant {
        static EPOCH: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
        Instant(advance(Duration::from_micros(1)).unwrap_or_else(|| EPOCH.elapsed()))
    }

    pub fn elapsed(self) -> Duration {
        Instant::now().0 - self.0
    }
}

impl std::ops::Add<Duration> for Instant {
    type Output = Instant;

    fn add(self, later: Duration) -> Instant {
        Instant(self.0 + later)
    }
}

pub fn sleep(time: Duration) {
    match advance(time.max(SHORTEST_SLEEP)) {
        Some(_) => shuttle::thread::yield_now(),
        None => std::thread::sleep(time),
    }
}

pub fn yield_now() {
    if is_checking() { sleep(Duration::ZERO) } else { std::thread::yield_now() }
}

pub fn receive<T>(from: &Receiver<T>) -> Option<T> {
    while is_checking() {
        match from.try_recv() {
            Err(TryRecvError::Empty) => shuttle::thread::yield_now(),
            ended => return ended.ok(),
        }
    }
    from.recv().ok()
}

pub struct Builder(std::thread::Builder);

pub enum JoinHandle<T> {
    Real(std::thread::JoinHandle<T>),
    Model(shuttle::thread::JoinHandle<T>),
}

impl Builder {
    pub fn new() -> Builder {
        Builder(std::thread::Builder::new())
    }

    pub fn name(self, name: String) -> Builder {
        Builder(self.0.name(name))
    }

    pub fn stack_size(self, bytes: usize) -> Builder {
        Builder(self.0.stack_size(bytes))
    }

    pub fn spawn(self, life: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
        match is_checking() {
            true => Ok(JoinHandle::Model(shuttle::thread::spawn(life))),
            false => self.0.spawn(life).map(JoinHandle::Real),
        }
    }
}

impl<T> JoinHandle<T> {
    pub fn join(self) -> std::thread::Result<T> {
        match self {
            JoinHandle::Real(thread) => thread.join(),
            JoinHandle::Model(thread) => thread.join(),
        }
    }
}

/// A number that each thread has for itself, be it the system's or shuttle's. It starts as 0.
pub struct Local(pub &'static LocalKey<RefCell<HashMap<Option<usize>, u64>>>);

impl Local {
    fn owner() -> Option<usize> {
        is_checking().then(|| shuttle::current::me().into())
    }

    pub fn get(&self) -> u64 {
        self.0.with_borrow(|each| each.get(&Local::owner()).copied().unwrap_or(0))
    }

    pub fn set(&self, value: u64) {
        self.0.with_borrow_mut(|each| each.insert(Local::owner(), value));
    }
}

macro_rules! local {
    ($(#[$doc:meta])* $visible:vis static $name:ident: $type:ty = $zero:expr;) => {
        $(#[$doc])*
        $visible static $name: $crate::sync::Local = {
            use std::{cell::RefCell, collections::HashMap};
            std::thread_local!(static EACH: RefCell<HashMap<Option<usize>, u64>> = RefCell::default());
            $crate::sync::Local(&EACH)
        };
    };
}
pub(crate) use local as thread_local;
