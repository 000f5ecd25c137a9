//! What the runtime uses of `parking_lot`. In a check, a lock of shuttle's comes before each real one.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::is_checking;
use super::threads::{Instant, sleep};

type Turn<'a> = shuttle::sync::MutexGuard<'a, ()>;

pub struct Mutex<T> {
    turn: shuttle::sync::Mutex<()>,
    real: parking_lot::Mutex<T>,
}

pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    real: Option<parking_lot::MutexGuard<'a, T>>,
    turn: Option<Turn<'a>>,
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Mutex::new(T::default())
    }
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Mutex { turn: shuttle::sync::Mutex::new(()), real: parking_lot::Mutex::new(value) }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        let turn = is_checking().then(|| self.turn.lock().unwrap_or_else(|poison| poison.into_inner()));
        MutexGuard { mutex: self, real: Some(self.real.lock()), turn }
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let turn = is_checking().then(|| self.turn.try_lock()).transpose().ok()?;
        Some(MutexGuard { mutex: self, real: Some(self.real.try_lock()?), turn })
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.real.get_mut()
    }
}

impl<T> MutexGuard<'_, T> {
    pub fn unlocked<U>(guard: &mut Self, call: impl FnOnce() -> U) -> U {
        (guard.real, guard.turn) = (None, None);
        let value = call();
        *guard = guard.mutex.lock();
        value
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.real.as_ref().expect("it is locked")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.real.as_mut().expect("it is locked")
    }
}

#[derive(Default)]
pub struct Condvar {
    model: shuttle::sync::Condvar,
    real: parking_lot::Condvar,
}

pub struct Waited(bool);

impl Waited {
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    pub fn new() -> Self {
        Condvar::default()
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        let Some(turn) = guard.turn.take() else { return self.real.wait(guard.real.as_mut().unwrap()) };
        guard.real = None;
        guard.turn = Some(self.model.wait(turn).unwrap_or_else(|poison| poison.into_inner()));
        guard.real = Some(guard.mutex.real.lock());
    }

    /// A nap. In a check, it always times out.
    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, limit: Duration) -> Waited {
        if !is_checking() {
            return Waited(self.real.wait_for(guard.real.as_mut().unwrap(), limit).timed_out());
        }
        MutexGuard::unlocked(guard, || sleep(limit));
        Waited(true)
    }

    /// A long wait. In a check it never times out, so that a lost wake-up is a deadlock.
    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, end: Instant) -> Waited {
        if !is_checking() {
            return self.wait_for(guard, end.0.saturating_sub(Instant::now().0));
        }
        self.wait(guard);
        Waited(false)
    }

    pub fn notify_one(&self) {
        if is_checking() { self.model.notify_one() } else { _ = self.real.notify_one() }
    }
}
